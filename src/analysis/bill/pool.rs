//! Google's segment rule, for the slots of one project, region and edition.
//!
//! A segment lasts from one change to the next, and is rounded up to whole seconds by itself.

use std::sync::Arc;

use super::share;
use crate::analysis::levels::Sum;

/// Slot-seconds. `None` if a level was unknown for some of the time.
pub(super) type Amount = Option<i128>;

/// Adds `seconds` at `level`.
fn add(amount: &mut Amount, level: Option<i64>, seconds: i64) {
    if seconds > 0 {
        *amount =
            amount.zip(level).map(|(sum, level)| sum + i128::from(level) * i128::from(seconds));
    }
}

/// Counts the seconds of the segment under way. Its times are in milliseconds.
#[derive(Debug)]
struct Meter {
    start: i64,
    counted: i64,
}

impl Meter {
    /// The seconds that have begun since the last count.
    fn count(&mut self, time: i64) -> i64 {
        let seconds = ((time - self.start).max(0) + 999) / 1000;
        seconds - std::mem::replace(&mut self.counted, seconds)
    }

    fn restart(&mut self, time: i64) {
        *self = Self { start: time.max(self.start), counted: 0 };
    }
}

/// The commitments of one plan.
#[derive(Debug)]
struct Plan {
    name: Option<Arc<str>>,
    meter: Meter,
    slots: Sum,
    amount: Amount,
}

/// One reservation, while it is of the pool's edition.
#[derive(Debug)]
struct Member {
    name: Arc<str>,
    baseline: Option<i64>,
    autoscaled: Option<i64>,
    /// The pool's `seconds` and `uncovered_share` when its amounts were last brought up to date.
    settled: (i64, f64),
    autoscale: Amount,
    /// Its part of the uncovered baseline, before that is made whole.
    uncovered: f64,
}

#[derive(Debug)]
pub(super) struct Pool {
    /// Nothing is billed from this millisecond on.
    end: i64,
    start: i64,
    meter: Meter,
    baseline: Sum,
    committed: Sum,
    /// The baseline that commitments do not cover, and what part of all the baseline that is.
    uncovered_level: (Option<i64>, f64),
    /// All the seconds so far, and the same with each weighed by that part.
    seconds: i64,
    uncovered_share: f64,
    uncovered: Amount,
    plans: Vec<Plan>,
    members: Vec<Member>,
}

/// What a pool was billed for, since it was last asked.
pub(super) struct Usage {
    pub committed: Vec<(Option<Arc<str>>, Amount)>,
    /// Each reservation, with its uncovered baseline and its autoscaling.
    pub reservations: Vec<(Arc<str>, [Amount; 2])>,
}

impl Pool {
    pub(super) fn new(start: i64, end: i64) -> Self {
        Self {
            start,
            end,
            meter: Meter { start, counted: 0 },
            baseline: Sum::default(),
            committed: Sum::default(),
            uncovered_level: (Some(0), 0.0),
            seconds: 0,
            uncovered_share: 0.0,
            uncovered: Some(0),
            plans: Vec::new(),
            members: Vec::new(),
        }
    }

    pub(super) fn add_member(&mut self, name: Arc<str>) -> usize {
        let (baseline, autoscaled, settled) =
            (Some(0), Some(0), (self.seconds, self.uncovered_share));
        self.members.push(Member {
            name,
            baseline,
            autoscaled,
            settled,
            autoscale: Some(0),
            uncovered: 0.0,
        });
        self.members.len() - 1
    }

    pub(super) fn plan(&mut self, name: &Option<Arc<str>>) -> usize {
        self.plans.iter().position(|plan| plan.name == *name).unwrap_or_else(|| {
            let meter = Meter { start: self.start, counted: 0 };
            self.plans.push(Plan {
                name: name.clone(),
                meter,
                slots: Sum::default(),
                amount: Some(0),
            });
            self.plans.len() - 1
        })
    }

    pub(super) fn is_autoscaled(&self, member: usize) -> bool {
        self.members[member].autoscaled != Some(0)
    }

    pub(super) fn set_member(
        &mut self,
        time: i64,
        member: usize,
        baseline: Option<i64>,
        autoscaled: Option<i64>,
    ) {
        self.end_segment(time);
        let member = &mut self.members[member];
        member.settle((self.seconds, self.uncovered_share));
        member.autoscaled = autoscaled;
        if member.baseline != baseline {
            self.baseline.swap(std::mem::replace(&mut member.baseline, baseline), baseline);
            self.level();
        }
    }

    pub(super) fn swap_commitment(
        &mut self,
        time: i64,
        plan: usize,
        old: Option<i64>,
        new: Option<i64>,
    ) {
        self.end_segment(time);
        let (plan, time) = (&mut self.plans[plan], time.min(self.end));
        plan.count(time);
        plan.meter.restart(time);
        plan.slots.swap(old, new);
        self.committed.swap(old, new);
        self.level();
    }

    fn level(&mut self) {
        let both = self.baseline.get().zip(self.committed.get());
        let level = both.map(|(baseline, committed)| baseline.saturating_sub(committed).max(0));
        let part = level
            .zip(self.baseline.get())
            .map(|(level, baseline)| level as f64 / baseline.max(1) as f64);
        self.uncovered_level = (level, part.unwrap_or(0.0));
    }

    fn end_segment(&mut self, time: i64) {
        self.count(time);
        self.meter.restart(time.min(self.end));
    }

    fn count(&mut self, time: i64) {
        let seconds = self.meter.count(time.min(self.end));
        self.seconds += seconds;
        self.uncovered_share += seconds as f64 * self.uncovered_level.1;
        add(&mut self.uncovered, self.uncovered_level.0, seconds);
    }

    /// Ends a group at `time`, but no segment: a second belongs to the group in which it began.
    pub(super) fn take(&mut self, time: i64) -> Usage {
        self.count(time);
        let time = time.min(self.end);
        let committed = self.plans.iter_mut().map(|plan| {
            plan.count(time);
            (plan.name.clone(), plan.amount.replace(0))
        });
        self.members
            .iter_mut()
            .for_each(|member| member.settle((self.seconds, self.uncovered_share)));
        let weights =
            Vec::from_iter(self.members.iter_mut().map(|own| std::mem::take(&mut own.uncovered)));
        let shares = self.uncovered.replace(0).map(|total| share(total, &weights));
        let reservations = self.members.iter_mut().enumerate().map(|(index, member)| {
            let uncovered = shares.as_ref().map(|shares| shares[index]);
            (Arc::clone(&member.name), [uncovered, member.autoscale.replace(0)])
        });
        Usage { committed: committed.collect(), reservations: reservations.collect() }
    }
}

impl Plan {
    fn count(&mut self, time: i64) {
        add(&mut self.amount, self.slots.get(), self.meter.count(time));
    }
}

impl Member {
    fn settle(&mut self, now: (i64, f64)) {
        let (seconds, share) = std::mem::replace(&mut self.settled, now);
        add(&mut self.autoscale, self.autoscaled, now.0 - seconds);
        self.uncovered += self.baseline.unwrap_or(0) as f64 * (now.1 - share);
    }
}
