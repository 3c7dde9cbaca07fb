//! Cuts reservations' histories into minutes.
//!
//! A change counts from the start of its second, so exports of any precision give the same minutes.

use std::ops::Range;
use std::sync::Arc;

use crate::analysis::levels::{Settings, Slots};
use crate::provider::Runs;
use crate::views::SECOND;

/// The settings that are read, besides [`Slots::SETTINGS`].
pub(super) const SETTINGS: [&str; 3] = ["autoscale.max_slots", "max_slots", "ignore_idle_slots"];

/// A reservation between two changes.
#[derive(Debug, Clone, Copy)]
pub(super) struct State {
    /// Where its settings are: one of [`Minutes::sources`], and a run of that.
    pub source: (usize, usize),
    pub slots: Slots,
    pub autoscaled: Option<i64>,
    pub autoscale_max: Option<i64>,
    pub ignores_idle_slots: Option<bool>,
    has_cap: bool,
}

impl State {
    const NONE: Self = Self {
        source: (0, 0),
        slots: Slots::NONE,
        autoscaled: Some(0),
        autoscale_max: Some(0),
        ignores_idle_slots: None,
        has_cap: false,
    };

    fn of(settings: Settings, source: usize) -> Self {
        let slots = Slots::of(settings);
        Self {
            source: (source, settings.run),
            slots,
            autoscaled: None,
            autoscale_max: settings
                .number("autoscale.max_slots")
                .map(|max| max * i64::from(slots.exists)),
            ignores_idle_slots: settings.flag("ignore_idle_slots"),
            has_cap: settings.number("max_slots") > Some(0),
        }
    }

    fn autoscales(&self) -> bool {
        !self.slots.is_fixed()
            && (self.has_cap || self.autoscale_max > Some(0) || self.autoscaled > Some(0))
    }
}

/// One row of the timeline.
#[derive(Debug)]
pub(super) struct Minute {
    /// Its first second.
    pub start: i64,
    /// Its part of [`Minutes::spans`], which is never empty.
    pub spans: Range<usize>,
    pub has_details: bool,
}

/// Some rows of the timeline.
#[derive(Debug, Default)]
pub(super) struct Minutes {
    pub sources: Vec<Arc<Runs>>,
    pub rows: Vec<Minute>,
    /// Each is a number of seconds, and the state during them.
    pub spans: Vec<(usize, State)>,
}

/// Which minutes are wanted.
#[derive(Debug, Clone)]
pub(super) struct Period {
    /// They start on a minute, and end on one unless they end now.
    pub seconds: Range<i64>,
    /// Before this second, only the minutes that have a change.
    pub quiet_from: i64,
}

/// Goes through histories a change at a time.
pub(super) struct Replay {
    period: Period,
    batch_rows: usize,
    done: Minutes,
    /// The next run of the last source, and its rows that are left.
    next: (usize, Range<usize>),
    object: Option<u32>,
    /// By object: the microseconds at which it vanishes, but for those that have been replayed.
    vanishings: Vec<Vec<i64>>,
    state: State,
    /// The first second that is not in a span.
    clock: i64,
    /// The first span of the minute under way, and whether it has had a change.
    open: (usize, bool),
}

impl Replay {
    pub(super) fn new(period: Period, batch_rows: usize, vanishings: Vec<Vec<i64>>) -> Self {
        Self {
            clock: period.seconds.end,
            period,
            batch_rows,
            done: Minutes::default(),
            next: (0, 0..0),
            object: None,
            vanishings,
            state: State::NONE,
            open: (0, false),
        }
    }

    /// Takes more changes, once [`Self::replay`] has got through the last.
    pub(super) fn add(&mut self, runs: Runs) {
        self.next = (0, 0..runs.lengths[0]);
        self.done.sources.push(Arc::new(runs));
    }

    /// Goes through the changes. Returns false if it stopped because a batch is full.
    pub(super) fn replay(&mut self) -> bool {
        let Some(runs) = self.done.sources.last().cloned() else {
            return true;
        };
        while !self.next.1.is_empty() {
            let settings = Settings { runs: &runs, run: self.next.0 };
            if self.object != Some(settings.object()) {
                if !self.finish() {
                    return false;
                }
                (self.object, self.state) = (Some(settings.object()), State::NONE);
                self.clock = self.period.seconds.start;
            }
            let state = State::of(settings, self.done.sources.len() - 1);
            for row in self.next.1.clone() {
                let time = runs.steps[0].value(row);
                let second = time.div_euclid(SECOND);
                if !self.vanish_by(time) || !self.advance(second) {
                    return false;
                }
                self.state =
                    State { autoscaled: state.slots.autoscaled(&runs.steps[1], row), ..state };
                self.open.1 |= second >= self.clock;
                self.next.1.start += 1;
            }
            self.next.0 += 1;
            self.next.1.end += runs.lengths.get(self.next.0).unwrap_or(&0);
        }
        true
    }

    /// Takes the last reservation to the end. Returns false if it stopped because a batch is full.
    pub(super) fn finish(&mut self) -> bool {
        let end = self.period.seconds.end;
        self.vanish_by(end * SECOND) && self.advance(end)
    }

    /// Ends the object as a DELETE would, if it has vanished by a microsecond.
    fn vanish_by(&mut self, time: i64) -> bool {
        let Some(object) = self.object.map(|object| object as usize) else {
            return true;
        };
        while let Some(&gone) = self.vanishings[object].first().filter(|&&gone| gone <= time) {
            let second = gone.div_euclid(SECOND);
            if !self.advance(second) {
                return false;
            }
            self.open.1 |= self.state.slots.exists && second >= self.clock;
            self.state = State { source: self.state.source, ..State::NONE };
            self.vanishings[object].remove(0);
        }
        true
    }

    fn advance(&mut self, until: i64) -> bool {
        let minute_of = |second: i64| second.div_euclid(60) * 60;
        while self.clock < until {
            let (start, (first_span, has_change)) = (minute_of(self.clock), self.open);
            if first_span == self.done.spans.len() && self.is_full() {
                return false;
            }
            let shows_from =
                if self.state.slots.exists { self.period.quiet_from } else { i64::MAX };
            let next_shown = minute_of(until.min(shows_from));
            if !has_change && next_shown > self.clock {
                self.clock = next_shown;
                continue;
            }
            let stop = until.min(start + 60);
            self.done.spans.push(((stop - self.clock) as usize, self.state));
            self.clock = stop;
            if stop == start + 60 || stop == self.period.seconds.end {
                if has_change || start + 60 > shows_from {
                    let (spans, has_details) =
                        (first_span..self.done.spans.len(), has_change || self.state.autoscales());
                    self.done.rows.push(Minute { start, spans, has_details });
                }
                self.open = (self.done.spans.len(), false);
            }
        }
        true
    }

    fn is_full(&self) -> bool {
        self.done.rows.len() >= self.batch_rows || self.done.spans.len() >= 4 * self.batch_rows
    }

    /// The minutes so far. It is called only between two minutes.
    pub(super) fn take(&mut self) -> Minutes {
        let sources = &self.done.sources;
        let needed = [self.state.source.0, sources.len().saturating_sub(1)];
        let sources = needed.iter().filter_map(|&source| sources.get(source).cloned()).collect();
        (self.state.source.0, self.open.0) = (0, 0);
        std::mem::replace(&mut self.done, Minutes { sources, ..Minutes::default() })
    }
}
