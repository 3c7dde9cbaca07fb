//! Narrows a scan to the newest or the oldest rows, for a query that needs no others.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;

use super::Window;
use super::selection::Run;

/// The rows that a query needs: `count` from one end, and any that tie with them. A scan may give
/// more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::provider) struct Ends {
    pub newest: bool,
    pub count: usize,
    /// Whether that is of each series, or of all together.
    pub of_each_series: bool,
}

impl fmt::Display for Ends {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if self.newest { "newest" } else { "oldest" };
        write!(f, "{end} {}{}", self.count, if self.of_each_series { " of each" } else { "" })
    }
}

/// The best times so far, which rule out any that are worse than all of them.
pub(super) struct Cutoff {
    pub ends: Ends,
    /// As ranks, with the worst on top.
    best: BinaryHeap<Reverse<i64>>,
}

impl Cutoff {
    pub(super) fn new(ends: Ends) -> Self {
        Self { ends, best: BinaryHeap::new() }
    }

    /// A number that is greater for a better time, and its own inverse.
    fn rank(&self, time: i64) -> i64 {
        if self.ends.newest { time } else { !time }
    }

    fn at_least_as_good(&self, time: i64) -> Window {
        match self.ends.newest {
            true => Window { first: time, ..Window::ALL },
            false => Window { last: time, ..Window::ALL },
        }
    }

    /// Notes the times of rows that pass every filter, and gives the times that still matter.
    pub(super) fn offer(&mut self, times: impl Iterator<Item = i64>) -> Window {
        for time in times {
            let rank = Reverse(self.rank(time));
            if self.best.len() < self.ends.count {
                self.best.push(rank);
            } else if let Some(mut worst) = self.best.peek_mut() {
                *worst = rank.min(*worst);
            }
        }
        let worst = self.best.peek().filter(|_| self.best.len() == self.ends.count);
        worst.map_or(Window::ALL, |worst| self.at_least_as_good(self.rank(worst.0)))
    }

    /// Likewise for times in ascending order, of which only the best are looked at.
    pub(super) fn offer_sorted(&mut self, times: impl DoubleEndedIterator<Item = i64>) -> Window {
        match self.ends.newest {
            true => self.offer(times.rev().take(self.ends.count)),
            false => self.offer(times.take(self.ends.count)),
        }
    }

    /// The times that matter, as far as runs tell without being decoded. They are in ascending
    /// order, and all their rows in `window` pass.
    pub(super) fn estimate(&self, runs: &[Run], window: Window) -> Window {
        let mut rows = 0;
        let mut whole = runs.iter().filter(|run| window.covers(run.first_time, run.last_time));
        let is_enough = |run: &&Run| {
            rows += run.rows.len();
            rows >= self.ends.count
        };
        let time = match self.ends.newest {
            true => whole.rfind(is_enough).map(|run| run.first_time),
            false => whole.find(is_enough).map(|run| run.last_time),
        };
        time.map_or(Window::ALL, |time| self.at_least_as_good(time))
    }
}
