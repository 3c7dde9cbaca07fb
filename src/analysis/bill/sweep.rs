//! Goes through a window's changes in time order, and takes the lines of each day or month.

use std::ops::Range;
use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};

use super::ledger::Ledger;
use super::{Grouping, Line, changes, lines};
use crate::analysis::query::Queries;
use crate::error::Result;
use crate::store::{Snapshot, join};
use crate::views::{CAPACITY_COMMITMENT_CHANGES, RESERVATION_CHANGES};

/// The lines of a window that is in microseconds, not yet priced.
pub(super) async fn replay(
    by: Grouping,
    queries: &Queries,
    window: &Range<i64>,
    ledger: &mut Ledger<'_>,
) -> Result<Vec<Line>> {
    let plans = changes::plan(queries, window).await?;
    let read = |plan: changes::Plan| join(SpawnedTask::spawn(async { Ok(plan.read().await?) }));
    let mut stretches = stream::iter(plans)
        .map(read)
        .buffered(queries.state().config().target_partitions().min(8) + 1)
        .boxed();
    let (start, end) = (window.start.div_euclid(1000), window.end.div_euclid(1000));
    let mut sweep = Sweep {
        by,
        period: by.period_at(start),
        vanishings: vanishings(&queries.statement().snapshot),
        next_stop: start,
        lines: Vec::new(),
    };
    while let Some(stretch) = stretches.try_next().await? {
        let entries = Vec::from_iter(stretch.states.iter().map(|state| ledger.entry(state)));
        for change in stretch.changes {
            let time = change.time.div_euclid(1000);
            if time >= sweep.next_stop {
                sweep.pass(time, ledger);
            }
            ledger.apply(time.max(start), entries[change.state as usize], change.autoscaled());
        }
    }
    sweep.pass(end - 1, ledger);
    sweep.end_period(end, ledger);
    Ok(sweep.lines)
}

/// When each object was found to be gone, whether it is a reservation, and its project, region and name.
type Vanishing = (i64, bool, [Arc<str>; 3]);

/// Latest first.
fn vanishings(snapshot: &Snapshot) -> Vec<Vanishing> {
    let views = [(&RESERVATION_CHANGES, true), (&CAPACITY_COMMITMENT_CHANGES, false)];
    let all = views.into_iter().flat_map(|(view, is_reservation)| {
        snapshot.vanished(view).map(move |([name, project, region], time)| {
            (time.div_euclid(1000), is_reservation, [project, region, name].map(Arc::from))
        })
    });
    itertools::sorted(all).rev().collect()
}

/// What happens between changes: periods end, and objects are found to be gone.
struct Sweep {
    by: Grouping,
    /// The first day of the period under way, and the millisecond at which it ends.
    period: Option<(NaiveDate, i64)>,
    vanishings: Vec<Vanishing>,
    /// Nothing happens before this millisecond.
    next_stop: i64,
    lines: Vec<Line>,
}

impl Sweep {
    fn pass(&mut self, time: i64, ledger: &mut Ledger) {
        loop {
            let period_end = self.period.map_or(i64::MAX, |(_, end)| end);
            let vanishing = self.vanishings.last().map_or(i64::MAX, |own| own.0);
            self.next_stop = period_end.min(vanishing);
            if self.next_stop > time {
                return;
            } else if let Some((at, is_reservation, key)) =
                self.vanishings.pop_if(|_| vanishing < period_end)
            {
                ledger.end(at, is_reservation, key.each_ref());
            } else {
                self.end_period(period_end, ledger);
                self.period = self.by.period_at(period_end);
            }
        }
    }

    fn end_period(&mut self, time: i64, ledger: &mut Ledger) {
        for (place, usage) in ledger.take(time) {
            self.lines.extend(lines::of_usage(
                &place,
                usage,
                self.by,
                self.period.map(|(day, _)| day),
            ));
        }
    }
}
