//! The times for which jobs were imported. Outside them, slots are not known to have gone unused.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, TimeDelta, Utc};

use crate::store::Snapshot;
use crate::views::{JOBS, JOBS_TIMELINE};

/// A region may well run no job for this long.
const QUIET: TimeDelta = TimeDelta::days(1);

/// The times of the first job and the last, by region.
pub(super) struct Coverage(BTreeMap<String, [DateTime<Utc>; 2]>);

impl Coverage {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let mut regions = BTreeMap::new();
        for own in snapshot.holdings() {
            if *own.view == JOBS || *own.view == JOBS_TIMELINE {
                let [first, last] = regions.entry(own.region).or_insert([own.first, own.last]);
                (*first, *last) = (own.first.min(*first), own.last.max(*last));
            }
        }
        Self(regions)
    }

    /// What there is of a region's jobs, if that is less than all of a window in microseconds.
    pub(super) fn shortfall(&self, region: &str, window: Range<i64>) -> Option<String> {
        let Some(&[first, last]) = self.0.get(region) else {
            return Some(format!("{region} has none"));
        };
        let covers = (first - QUIET).timestamp_micros() <= window.start
            && window.end <= (last + QUIET).timestamp_micros();
        let (first, last) = (first.date_naive(), last.date_naive());
        (!covers).then(|| format!("{region} has those from {first} to {last}"))
    }
}
