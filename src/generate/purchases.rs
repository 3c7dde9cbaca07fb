//! The commitments and assignments that go with a reservation.

use chrono::{DateTime, TimeDelta, Utc};
use rand::Rng;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::reservation::Reservation;
use crate::views::ReservationChange;

/// A reservation's CREATE and DELETE rows, and its region.
fn lives(reservation: Reservation) -> (Vec<(DateTime<Utc>, ReservationChange)>, &'static str) {
    let region = reservation.region();
    let ends = reservation.filter(|change| change.settings.action != "UPDATE").map(|change| {
        let time = DateTime::from_timestamp_micros(change.time).unwrap_or_default();
        (time, ReservationChange::clone(&change.settings))
    });
    (ends.collect(), region)
}

fn row(time: DateTime<Utc>, change: &ReservationChange, region: &str, own: Value) -> Value {
    let common = json!({
        "change_timestamp": time,
        "project_id": change.project_id,
        "project_number": change.project_number,
        "region": region,
        "action": change.action,
        "user_email": change.user_email,
        "state": "ACTIVE",
    });
    [common, own]
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(k, v)| (k, v.clone()))
        .collect()
}

/// A three-year commitment for the baseline that a reservation first has, if it has one.
pub(super) fn commitments(reservation: Reservation, random: &mut StdRng) -> Vec<Value> {
    let (lives, region) = lives(reservation);
    let with_baseline = lives.first().filter(|(_, created)| created.slot_capacity > Some(0));
    Vec::from_iter(with_baseline.map(|(time, created)| {
        let own = json!({
            "capacity_commitment_id": random.random::<u64>().to_string(),
            "commitment_plan": "THREE_YEAR",
            "slot_count": created.slot_capacity,
            "commitment_start_time": time,
            "commitment_end_time": *time + TimeDelta::days(3 * 365),
            "renewal_plan": "THREE_YEAR",
            "edition": created.edition,
            "is_flat_rate": false,
        });
        row(*time, created, region, own)
    }))
}

/// One project's queries use a reservation for each of its lives.
pub(super) fn assignments(reservation: Reservation, random: &mut StdRng) -> Vec<Value> {
    let (lives, region) = lives(reservation);
    let (number, mut id) = (random.random_range(100_000_000_000_i64..999_999_999_999), 0);
    let assignment = |(time, change): &(DateTime<Utc>, ReservationChange)| {
        if change.action == "CREATE" {
            id = random.random::<u64>();
        }
        let own = json!({
            "assignment_id": id.to_string(),
            "reservation_name": change.reservation_name,
            "job_type": "QUERY",
            "assignee_id": format!("{}-jobs", change.reservation_name),
            "assignee_number": number,
            "assignee_type": "PROJECT",
            "assignment_type": "RESERVATION_SELECTION",
        });
        row(*time, change, region, own)
    };
    lives.iter().map(assignment).collect()
}
