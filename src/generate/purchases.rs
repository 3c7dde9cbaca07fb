//! The commitments, assignments and API calls that go with a reservation.

use chrono::TimeDelta;
use rand::Rng;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::reservation::{Change, Reservation};
use super::time_of;

/// The project whose queries use a reservation.
pub(super) fn assignee(reservation: &str) -> String {
    format!("{reservation}-jobs")
}

fn row(change: &Change, region: &str, own: Value) -> Value {
    let (time, change) = (time_of(change.time), &change.settings);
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
pub(super) fn commitments(mut reservation: Reservation, random: &mut StdRng) -> Vec<Value> {
    let with_baseline = reservation.next().filter(|first| first.settings.slot_capacity > Some(0));
    Vec::from_iter(with_baseline.map(|first| {
        let (time, created) = (time_of(first.time), &first.settings);
        let own = json!({
            "capacity_commitment_id": random.random::<u64>().to_string(),
            "commitment_plan": "THREE_YEAR",
            "slot_count": created.slot_capacity,
            "commitment_start_time": time,
            "commitment_end_time": time + TimeDelta::days(3 * 365),
            "renewal_plan": "THREE_YEAR",
            "edition": created.edition,
            "is_flat_rate": false,
        });
        row(&first, reservation.region(), own)
    }))
}

/// One project's queries use a reservation for each of its lives.
pub(super) fn assignments(reservation: Reservation, random: &mut StdRng) -> Vec<Value> {
    let region = reservation.region();
    let (number, mut id) = (reservation.assignee_number(), 0);
    let assignment = |change: Change| {
        if change.settings.action == "CREATE" {
            id = random.random::<u64>();
        }
        let own = json!({
            "assignment_id": id.to_string(),
            "reservation_name": change.settings.reservation_name,
            "job_type": "QUERY",
            "assignee_id": assignee(&change.settings.reservation_name),
            "assignee_number": number,
            "assignee_type": "PROJECT",
            "assignment_type": "RESERVATION_SELECTION",
        });
        row(&change, region, own)
    };
    reservation.filter(|change| change.settings.action != "UPDATE").map(assignment).collect()
}

/// The call behind each change that the autoscaler did not make.
pub(super) fn calls(reservation: Reservation) -> Vec<Value> {
    let region = reservation.region();
    let call = |Change { time, settings, .. }: Change| {
        let action = settings.action.to_lowercase();
        json!({
            "time": time_of(time),
            "project_id": settings.project_id,
            "region": region,
            "caller": settings.user_email,
            "method": format!("{}{}Reservation", &settings.action[..1], &action[1..]),
            "object_type": "reservation",
            "object": settings.reservation_name,
            "outcome": "OK",
            "insert_id": format!("{:x}-{time:x}", crc32fast::hash(settings.reservation_name.as_bytes())),
        })
    };
    reservation
        .filter(|change| change.settings.user_email.as_deref() != Some("google"))
        .map(call)
        .collect()
}
