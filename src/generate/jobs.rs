//! The jobs that a reservation ran lately, which used the slots that it had.

use std::ops::Range;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::purchases::assignee;
use super::reservation::{Change, Reservation, STEP};
use super::{MINUTE, SECOND, time_of};
use crate::views::{ReservationChange, region};

/// How many jobs a reservation runs at once, in the stretch that the timeline covers.
pub(super) const LANES: i64 = 3;

/// BigQuery's limit on a query's time.
const LONGEST: i64 = 6 * 60 * MINUTE / SECOND;

/// When jobs ran, in seconds. Long ones come first, and the timeline has only those that follow.
#[derive(Debug, Clone)]
pub(super) struct Stretches {
    pub long: Range<i64>,
    pub short: Range<i64>,
}

#[derive(Debug, Clone)]
pub(super) struct Job {
    reservation: Arc<ReservationChange>,
    assignee_number: i64,
    /// Decides its id, its user and its use in each second.
    seed: u64,
    pub seconds: Range<i64>,
    /// The slot-milliseconds that it may use in a second.
    slot_ms: Range<i64>,
    /// Whether it stands for the script that has one such job as its only statement.
    is_script: bool,
    pub is_in_timeline: bool,
}

/// A reservation's jobs, in the order of their starts but for the lanes.
pub(super) fn jobs(reservation: Reservation, stretches: &Stretches) -> Vec<Job> {
    let assignee_number = reservation.assignee_number();
    let mut random = StdRng::seed_from_u64(assignee_number as u64);
    let (mut jobs, mut changes) = (Vec::new(), reservation.peekable());
    while let Some(Change { time, current_slots, settings }) = changes.next() {
        let until = changes.peek().map_or(i64::MAX, |next| next.time / SECOND);
        let (added, baseline) = (current_slots.unwrap_or(0), settings.slot_capacity.unwrap_or(0));
        if until <= stretches.long.start || settings.action == "DELETE" || added + baseline == 0 {
            continue;
        }
        // The autoscaler adds the fewest steps that cover the demand.
        let slot_ms = match added {
            0 => baseline * 300..baseline * 900,
            _ => (baseline + added - STEP + 1) * 1000..(baseline + added) * 1000,
        };
        for (stretch, lanes) in [(&stretches.long, 1), (&stretches.short, LANES)] {
            for _ in 0..lanes {
                let (mut start, end) =
                    (stretch.start.max(time / SECOND + 1), stretch.end.min(until));
                while start < end {
                    let length = if lanes == 1 { LONGEST } else { 1 << random.random_range(1..8) };
                    let length = random.random_range(length / 2..=length).min(end - start);
                    let job = Job {
                        reservation: Arc::clone(&settings),
                        assignee_number,
                        seed: random.random(),
                        seconds: start..start + length,
                        slot_ms: slot_ms.start / lanes..slot_ms.end / lanes,
                        is_script: false,
                        is_in_timeline: lanes > 1,
                    };
                    jobs.extend(job.has_script().then(|| Job { is_script: true, ..job.clone() }));
                    jobs.push(job);
                    start += length;
                }
            }
        }
    }
    jobs
}

impl Job {
    fn has_script(&self) -> bool {
        self.seed.is_multiple_of(32)
    }

    /// What it used in each of its seconds.
    pub(super) fn use_by_second(&self) -> impl Iterator<Item = i64> {
        let mut random = StdRng::seed_from_u64(self.seed);
        self.seconds.clone().map(move |_| random.random_range(self.slot_ms.clone()))
    }

    /// Its columns in both views, but those that change with the second.
    pub(super) fn row(&self) -> Value {
        let (own, mut random) = (&self.reservation, StdRng::seed_from_u64(!self.seed));
        let region = own.region.as_deref().unwrap_or_default();
        let id = |kind: &str| format!("{kind}_{:016x}", self.seed);
        let (user, statement, query) = *[
            ("scheduler", "MERGE", "MERGE sales.orders USING staging.orders USING (id) WHEN NOT MATCHED THEN INSERT ROW"),
            ("scheduler", "INSERT", "INSERT sales.daily SELECT day, SUM(total) FROM sales.orders GROUP BY day"),
            ("dashboards", "SELECT", "SELECT day, total FROM sales.daily ORDER BY day DESC LIMIT 90"),
            ("analyst", "SELECT", "SELECT country, COUNT(*) FROM sales.orders GROUP BY country"),
        ]
        .choose(&mut random)
        .expect("there are some");
        let slot_ms: i64 = match self.is_in_timeline {
            true => self.use_by_second().sum(),
            false => {
                random.random_range(self.slot_ms.clone()) * (self.seconds.end - self.seconds.start)
            }
        };
        let bytes = slot_ms * random.random_range(2_000..40_000);
        let start = self.seconds.start * SECOND;
        let created = time_of(start - 1000 * random.random_range(20..900));
        let (start, end) = (time_of(start), time_of(self.seconds.end * SECOND - 1000));
        let reservation = region::reservation_id(&own.project_id, region, &own.reservation_name);
        json!({
            "region": region,
            "project_id": assignee(&own.reservation_name),
            "project_number": self.assignee_number,
            "job_id": id(if self.is_script { "script" } else { "job" }),
            "parent_job_id": (self.has_script() && !self.is_script).then(|| id("script")),
            "user_email": format!("{user}@example.com"),
            "job_type": "QUERY",
            "priority": if user == "scheduler" { "BATCH" } else { "INTERACTIVE" },
            "statement_type": if self.is_script { "SCRIPT" } else { statement },
            "query": query,
            "labels": [{"key": "tool", "value": user}],
            "reservation_id": (!self.is_script).then_some(reservation),
            "edition": own.edition.as_ref().filter(|_| !self.is_script),
            "cache_hit": (!self.is_script).then_some(false),
            "creation_time": created, "job_creation_time": created,
            "start_time": start, "job_start_time": start,
            "end_time": end, "job_end_time": end,
            "state": "DONE",
            "total_slot_ms": slot_ms,
            "total_bytes_processed": bytes,
            "total_bytes_billed": ((bytes >> 20) + 1).max(10) << 20,
        })
    }
}
