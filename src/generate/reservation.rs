//! One reservation's changes, in time order.

use std::f64::consts::TAU;
use std::sync::Arc;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::fleet::Plan;
use super::{DAY, MINUTE, SECOND, time_of};
use crate::views::{Autoscale, Failover, Label, ReservationChange, SchedulingPolicy};

/// The autoscaler adds and removes slots in multiples of this.
pub(super) const STEP: i64 = 50;
const ADMINS: [&str; 4] = ["capacity-admin", "finops", "oncall", "terraform"];

/// A row. Its time and current slots are kept apart from the settings, which many rows share.
pub(super) struct Change {
    pub time: i64,
    pub current_slots: Option<i64>,
    pub settings: Arc<ReservationChange>,
}

pub(super) struct Reservation {
    plan: Plan,
    random: StdRng,
    /// The life under way, and how many of its rows have been made.
    life: usize,
    made: u64,
    time: i64,
    current_slots: i64,
    /// The settings as the autoscaler's rows have them.
    settings: Arc<ReservationChange>,
    next_edit: i64,
    next_failover: i64,
    failovers: Vec<Failover>,
}

impl Iterator for Reservation {
    type Item = Change;

    fn next(&mut self) -> Option<Change> {
        let (period, rows) = self.plan.lives.get(self.life)?.clone();
        let left = rows - self.made;
        let deleted = self.plan.ends_deleted || self.life + 1 < self.plan.lives.len();
        let change = if self.made == 0 {
            self.time = period.start;
            self.create()
        } else {
            let previous = self.time;
            self.advance(period.end, left);
            if left == 1 && deleted {
                self.by_hand("DELETE", |_, _| {})
            } else if self.is_replicated() && self.time >= self.next_failover {
                self.fail_over(previous)
            } else if self.time >= self.next_edit || self.settings.autoscale.is_none() {
                self.edit()
            } else {
                self.autoscale(previous)
            }
        };
        (self.life, self.made) =
            if left == 1 { (self.life + 1, 0) } else { (self.life, self.made + 1) };
        Some(change)
    }
}

impl Reservation {
    pub(super) fn new(plan: Plan, random: StdRng) -> Self {
        let (settings, failovers) = (Arc::default(), Vec::new());
        Self {
            plan,
            random,
            life: 0,
            made: 0,
            time: 0,
            current_slots: 0,
            settings,
            next_edit: 0,
            next_failover: 0,
            failovers,
        }
    }

    pub(super) fn region(&self) -> &'static str {
        self.plan.region
    }

    /// The number of the project whose queries use it.
    pub(super) fn assignee_number(&self) -> i64 {
        100_000_000_000 + i64::from(crc32fast::hash(self.plan.name.as_bytes()))
    }

    /// Goes through its changes for the failovers among them.
    pub(super) fn failovers(mut self) -> Vec<Value> {
        while self.is_replicated() && self.next().is_some() {}
        let located = |failover: &Failover| {
            let mut row = json!(failover);
            row["region"] = row["to_location"].clone();
            row
        };
        self.failovers.iter().map(located).collect()
    }

    fn is_replicated(&self) -> bool {
        self.plan.secondary.is_some()
    }

    /// How busy the hour is, from 0 at two in the morning to 1 at two in the afternoon.
    fn demand(&self) -> f64 {
        let day = (self.time + (self.plan.utc_offset_hours - 2) * 60 * MINUTE).rem_euclid(DAY);
        (1.0 - (TAU * day as f64 / DAY as f64).cos()) / 2.0
    }

    /// Moves to a whole second at least a minute on, leaving that much for each row still to come.
    fn advance(&mut self, end: i64, rows_left: u64) {
        const HOLD: i64 = MINUTE + 2 * SECOND;
        let spare = (end - self.time - rows_left as i64 * HOLD).max(0);
        // The rhythm shows only in a reservation that changes many times a day.
        let mean = spare as f64 / (rows_left + 1) as f64;
        let pace = if mean < (DAY / 12) as f64 { 0.5 + 1.5 * self.demand() } else { 1.0 };
        let wait = (mean / pace * self.random.random_range(0.0..2.0)) as i64;
        self.time = (self.time + MINUTE + wait.min(spare) + SECOND - 1).div_euclid(SECOND) * SECOND;
    }

    fn after_days(&mut self, days: std::ops::Range<i64>) -> i64 {
        self.time + self.random.random_range(days.start * DAY..days.end * DAY)
    }

    fn create(&mut self) -> Change {
        let (plan, random) = (&self.plan, &mut self.random);
        let baseline = STEP * [0, 0, 1, 2, 4, 10].choose(random).unwrap_or(&0);
        let headroom = STEP * random.random_range(4..=40);
        let edition = match plan.secondary {
            Some(_) => "ENTERPRISE_PLUS",
            None if baseline == 0
                && plan.scaling_mode.is_none()
                && headroom <= 1600
                && random.random_bool(0.4) =>
            {
                "STANDARD"
            }
            None => ["ENTERPRISE", "ENTERPRISE", "ENTERPRISE_PLUS"][random.random_range(0..3)],
        };
        let label = |key: &str, value: &str| Label { key: key.to_owned(), value: value.to_owned() };
        let environment = ["prod", "prod", "staging", "dev"][random.random_range(0..4)];
        let primary = plan.secondary.map(|_| plan.region.to_owned());
        self.settings = Arc::new(ReservationChange {
            project_id: plan.project.clone(),
            project_number: Some(plan.project_number),
            region: Some(plan.region.to_owned()),
            reservation_name: plan.name.clone(),
            ignore_idle_slots: Some(match plan.scaling_mode {
                Some(mode) => mode == "AUTOSCALE_ONLY",
                None => edition == "STANDARD" || random.random_bool(0.2),
            }),
            slot_capacity: Some(baseline),
            target_job_concurrency: Some(0),
            // Under a scaling mode the cap is max_slots, and the autoscaler's own reads 0.
            autoscale: (plan.scaling_mode != Some("IDLE_SLOTS_ONLY")).then_some(Autoscale {
                current_slots: None,
                max_slots: Some(plan.scaling_mode.map_or(headroom, |_| 0)),
            }),
            max_slots: plan.scaling_mode.map(|_| baseline + headroom),
            scaling_mode: plan.scaling_mode.map(str::to_owned),
            edition: Some(edition.to_owned()),
            secondary_location: plan.secondary.map(str::to_owned),
            original_primary_location: primary.clone(),
            primary_location: primary,
            labels: if random.random_bool(0.85) {
                vec![label("env", environment), label("team", plan.team)]
            } else {
                Vec::new()
            },
            reservation_group_path: [environment, plan.team][..random.random_range(0..=2)]
                .iter()
                .map(|name| format!("{name}-group"))
                .collect(),
            scheduling_policy: random
                .random_bool(0.1)
                .then_some(SchedulingPolicy { max_slots: Some(headroom), concurrency: None }),
            ..ReservationChange::default()
        });
        self.current_slots = 0;
        self.next_failover = self.after_days(10..40);
        self.by_hand("CREATE", |_, _| {})
    }

    /// The most slots that the autoscaler may add.
    fn ceiling(&self) -> i64 {
        let settings = &self.settings;
        let capped =
            settings.max_slots.zip(settings.slot_capacity).map(|(cap, baseline)| cap - baseline);
        capped.or(settings.autoscale.and_then(|autoscale| autoscale.max_slots)).unwrap_or(0)
    }

    /// A row that a person or their automation made, at some fraction of the second.
    fn by_hand(
        &mut self,
        action: &str,
        edit: impl FnOnce(&mut ReservationChange, &mut StdRng),
    ) -> Change {
        let mut settings = ReservationChange::clone(&self.settings);
        edit(&mut settings, &mut self.random);
        let admin = ADMINS[self.random.random_range(0..ADMINS.len())];
        let with = |action: &str, user: String| {
            Arc::new(ReservationChange {
                action: action.to_owned(),
                user_email: Some(user),
                ..settings.clone()
            })
        };
        self.settings = with("UPDATE", "google".to_owned());
        self.current_slots = self.current_slots.min(self.ceiling());
        self.time += self.random.random_range(1..SECOND);
        self.next_edit = self.after_days(2..40);
        self.row(with(action, format!("{admin}@example.com")))
    }

    fn edit(&mut self) -> Change {
        self.by_hand("UPDATE", |settings, random| {
            let standard = settings.edition.as_deref() == Some("STANDARD");
            match &mut settings.autoscale {
                // The standard edition has no baseline, and at most 1,600 slots.
                Some(autoscale)
                    if settings.max_slots.is_none() && (standard || random.random()) =>
                {
                    resize(
                        &mut autoscale.max_slots,
                        4 * STEP..=if standard { 1600 } else { 5000 },
                        random,
                    );
                }
                _ => {
                    let added = resize(&mut settings.slot_capacity, 0..=2000, random);
                    settings.max_slots = settings.max_slots.map(|cap| cap + added);
                }
            }
            if !standard && random.random_bool(0.15) {
                settings.target_job_concurrency = Some(10 * random.random_range(0..6));
            }
        })
    }

    /// Swaps the replicas. A soft failover began some time after `previous`, and ends with this row.
    fn fail_over(&mut self, previous: i64) -> Change {
        let change = self.by_hand("UPDATE", |settings, _| {
            std::mem::swap(&mut settings.primary_location, &mut settings.secondary_location);
        });
        self.next_failover = self.after_days(20..60);
        let soft = self.failovers.len() % 3 != 1;
        let duration = self.random.random_range(MINUTE..20 * MINUTE).min(self.time - previous - 1);
        let settings = &change.settings;
        self.failovers.push(Failover {
            project_id: settings.project_id.clone(),
            project_number: settings.project_number,
            reservation_name: settings.reservation_name.clone(),
            start_time: time_of(if soft { self.time - duration } else { self.time }),
            original_primary_location: settings.original_primary_location.clone(),
            from_location: settings.secondary_location.clone(),
            to_location: settings.primary_location.clone().unwrap_or_default(),
            end_time: soft.then(|| time_of(self.time)),
            failover_mode: Some(if soft { "SOFT" } else { "HARD" }.to_owned()),
            state: Some(if soft { "COMPLETED" } else { "STARTED" }.to_owned()),
        });
        change
    }

    /// A step towards the hour's demand. Slots are held for a minute, but added at once.
    fn autoscale(&mut self, previous: i64) -> Change {
        let steps = self.ceiling() / STEP;
        let wanted = steps as f64 * (0.75 * self.demand() + self.random.random_range(-0.25..0.35));
        let mut wanted = (wanted.round() as i64).clamp(0, steps) * STEP;
        if wanted == self.current_slots {
            wanted += if wanted == self.ceiling() { -STEP } else { STEP };
        }
        if wanted > self.current_slots && self.time - previous < 2 * MINUTE {
            self.time -= self.random.random_range(0..58) * SECOND;
        }
        self.current_slots = wanted;
        self.row(Arc::clone(&self.settings))
    }

    fn row(&self, settings: Arc<ReservationChange>) -> Change {
        Change {
            time: self.time,
            current_slots: settings.autoscale.map(|_| self.current_slots),
            settings,
        }
    }
}

/// Moves `slots` a few steps up or down within `range`, and returns the difference.
fn resize(
    slots: &mut Option<i64>,
    range: std::ops::RangeInclusive<i64>,
    random: &mut StdRng,
) -> i64 {
    let old = slots.unwrap_or(*range.start());
    let change = STEP * random.random_range(1..=4) * if random.random() { 1 } else { -1 };
    let change = if range.contains(&(old + change)) { change } else { -change };
    *slots = Some(old + change);
    change
}
