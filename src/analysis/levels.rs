//! How many slots there were over time, replayed from the changes.

use std::collections::BTreeMap;

use datafusion::arrow::array::{Array, AsArray, Int64Array};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ident, lit};
use futures::TryStreamExt;

use crate::provider::{History, Runs, ViewTable};
use crate::views::{SECOND, timestamp};

/// The filter for changes made before `time`.
pub(super) fn before(time: i64) -> Expr {
    ident("change_timestamp").lt(lit(timestamp(Some(time))))
}

/// The settings of one run.
#[derive(Clone, Copy)]
pub(super) struct Settings<'a> {
    pub runs: &'a Runs,
    pub run: usize,
}

impl<'a> Settings<'a> {
    /// Each run, with its rows.
    pub(super) fn each(runs: &'a Runs) -> impl Iterator<Item = (Self, std::ops::Range<usize>)> {
        runs.lengths.iter().enumerate().scan(0, move |row, (run, length)| {
            *row += length;
            Some((Self { runs, run }, *row - length..*row))
        })
    }

    fn value(self, name: &str) -> Option<&'a dyn Array> {
        Some(self.runs.settings[name].as_ref()).filter(|values| values.is_valid(self.run))
    }

    pub(super) fn text(self, name: &str) -> Option<&'a str> {
        Some(self.value(name)?.as_string_view().value(self.run))
    }

    pub(super) fn number(self, name: &str) -> Option<i64> {
        Some(self.value(name)?.as_primitive::<Int64Type>().value(self.run))
    }

    pub(super) fn flag(self, name: &str) -> Option<bool> {
        Some(self.value(name)?.as_boolean().value(self.run))
    }

    pub(super) fn object(self) -> u32 {
        self.runs.objects.value(self.run)
    }

    pub(super) fn exists(self) -> bool {
        self.text("action") != Some("DELETE")
    }
}

/// What a run of a reservation's changes says of its slots. `None` is unknown.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slots {
    pub exists: bool,
    pub baseline: Option<i64>,
    /// The autoscaled slots of a row that has none.
    otherwise: Option<i64>,
}

impl Slots {
    pub(super) const SETTINGS: [&str; 4] = ["action", "slot_capacity", "autoscale", "scaling_mode"];
    pub(super) const NONE: Self = Self { exists: false, baseline: Some(0), otherwise: Some(0) };

    /// A DELETE row keeps the last numbers, which no longer hold.
    pub(super) fn of(settings: Settings) -> Self {
        if !settings.exists() {
            return Self::NONE;
        }
        let cannot_scale = settings.flag("autoscale") == Some(false)
            || settings.text("scaling_mode") == Some("IDLE_SLOTS_ONLY");
        let baseline = settings.number("slot_capacity");
        Self { exists: true, baseline, otherwise: cannot_scale.then_some(0) }
    }

    pub(super) fn autoscaled(self, current_slots: &Int64Array, row: usize) -> Option<i64> {
        match self.exists && current_slots.is_valid(row) {
            true => Some(current_slots.value(row)),
            false => self.otherwise,
        }
    }

    /// Whether it is known that the reservation has no autoscaler.
    pub(super) fn is_fixed(self) -> bool {
        self.otherwise.is_some()
    }
}

/// The settings that [`committed_slots`] reads.
pub(super) const COMMITMENT: [&str; 3] = ["action", "state", "slot_count"];

/// An export without `state` is taken to hold the active commitments.
pub(super) fn is_active(settings: Settings) -> bool {
    settings.text("state").is_none_or(|state| state == "ACTIVE")
}

pub(super) fn committed_slots(settings: Settings) -> Option<i64> {
    match settings.exists() && is_active(settings) {
        true => settings.number("slot_count"),
        false => Some(0),
    }
}

/// A sum over time: each second at which it changed, and what it became. `None` is unknown.
#[derive(Debug)]
pub(super) struct Level(Vec<(i64, Option<i64>)>);

impl Level {
    pub(super) const NONE: Self = Self(Vec::new());

    /// For each region, the sum over its objects of what `slots` makes of their settings.
    pub(super) async fn by_region(
        history: &History,
        slots: fn(Settings) -> Option<i64>,
    ) -> Result<BTreeMap<String, Self>> {
        let mut changes: BTreeMap<String, BTreeMap<i64, Sum>> = BTreeMap::new();
        let (objects, vanishings) = (history.objects(), history.vanishings());
        // By object: each time at which its slots change, and what to.
        let ends = |times: &Vec<i64>| Vec::from_iter(times.iter().map(|&time| (time, Some(0))));
        let mut steps = Vec::from_iter(vanishings.iter().map(ends));
        for partition in 0..history.partitions() {
            let mut batches = history.read(partition);
            while let Some(runs) = batches.try_next().await? {
                for (settings, rows) in Settings::each(&runs) {
                    let (object, new) = (settings.object() as usize, slots(settings));
                    // An object may vanish and come back within one run.
                    let count = if vanishings[object].is_empty() { 1 } else { rows.len() };
                    let times = &runs.steps[0].values()[rows][..count];
                    steps[object].extend(times.iter().map(|&time| (time, new)));
                }
            }
        }
        for ([.., region], mut steps) in objects.into_iter().zip(steps) {
            steps.sort_by_key(|&(time, _)| time);
            let (changes, mut old) = (changes.entry(region.to_owned()).or_default(), Some(0));
            for (time, new) in steps {
                if old != new {
                    changes.entry(time.div_euclid(SECOND)).or_default().swap(old, new);
                }
                old = new;
            }
        }
        let level = |changes: BTreeMap<i64, Sum>| {
            let sums = changes.into_iter().scan(Sum::default(), |sum, (second, change)| {
                *sum += change;
                Some((second, sum.get()))
            });
            Self(sums.collect())
        };
        Ok(changes.into_iter().map(|(region, changes)| (region, level(changes))).collect())
    }

    /// The history that [`Self::by_region`] needs, for some whole seconds.
    pub(super) async fn history(
        table: &ViewTable,
        session: &dyn Session,
        settings: &[&str],
        seconds: &std::ops::Range<i64>,
    ) -> Result<History> {
        table
            .history(session, &[before(seconds.end * SECOND)], settings, seconds.start * SECOND)
            .await
    }

    /// Its value in each of `count` seconds from `first`.
    pub(super) fn during(&self, first: i64, count: usize) -> impl Iterator<Item = Option<i64>> {
        let mut next = self.0.partition_point(|&(second, _)| second <= first);
        (first..).take(count).map(move |second| {
            next += usize::from(self.0.get(next).is_some_and(|&(from, _)| from == second));
            next.checked_sub(1).map_or(Some(0), |last| self.0[last].1)
        })
    }
}

/// A sum of terms of which some may be unknown, or a change to one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Sum {
    known: i128,
    unknown: i64,
}

impl Sum {
    pub(super) fn swap(&mut self, old: Option<i64>, new: Option<i64>) {
        self.known += i128::from(new.unwrap_or(0)) - i128::from(old.unwrap_or(0));
        self.unknown += i64::from(new.is_none()) - i64::from(old.is_none());
    }

    pub(super) fn get(self) -> Option<i64> {
        i64::try_from(self.known).ok().filter(|_| self.unknown == 0)
    }
}

impl std::ops::AddAssign for Sum {
    fn add_assign(&mut self, change: Self) {
        self.known += change.known;
        self.unknown += change.unknown;
    }
}
