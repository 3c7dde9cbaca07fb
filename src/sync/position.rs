//! Which rows a sync asks for, and where the next begins.
//!
//! The position follows the rows' own times, so a wrong clock on this machine loses none.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde_json::Value;

use crate::store::Position;
use crate::views::{Kind, SECOND, View};

/// How late a row may show up, in seconds after a newer one has.
const OVERLAP: i64 = 60 * 60;

/// The columns of when a row began and, if it can change, of when it ended.
fn span(view: &View) -> (&'static str, Option<&'static str>) {
    match view.kind {
        Kind::Operations { stages: [(_, begun), .., (_, ended)], .. } => (begun, Some(ended)),
        _ => (view.time, None),
    }
}

/// The condition for the rows that may be new or changed. Its bounds are whole seconds, since a
/// merge weighs all the rows of a second together.
pub(super) fn condition(view: &View, from: Position) -> String {
    let since = |column, second| {
        let time = DateTime::from_timestamp(second, 0).unwrap_or_default();
        format!("{column} >= TIMESTAMP '{}'", time.format("%F %T+00"))
    };
    match span(view) {
        (begun, None) => since(begun, from.since),
        (begun, Some(ended)) => {
            format!(
                "{} AND ({ended} IS NULL OR {})",
                since(begun, from.oldest),
                since(ended, from.since)
            )
        }
    }
}

/// The times of the rows that a sync has read.
pub(super) struct Seen {
    view: &'static View,
    newest: Option<i64>,
    /// For each hour in which operations ended, when the first of them began.
    begun_by_end: BTreeMap<i64, i64>,
}

impl Seen {
    pub(super) fn new(view: &'static View) -> Self {
        Self { view, newest: None, begun_by_end: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, row: &Value) {
        let second =
            |column| Some(crate::import::timestamp(row[column].as_str()?).ok()?.div_euclid(SECOND));
        let (begun, ended) = span(self.view);
        self.newest = self.newest.max(second(self.view.time));
        if let (Some(begun), Some(ended)) = (second(begun), ended) {
            let hour = second(ended).map_or(i64::MAX, |end| end.div_euclid(3600));
            let first = self.begun_by_end.entry(hour).or_insert(begun);
            *first = begun.min(*first);
        }
    }

    /// The position after a sync that began at `time`, from `from`.
    pub(super) fn position(&self, from: Option<Position>, time: DateTime<Utc>) -> Position {
        let since = self.newest.map(|newest| newest.min(time.timestamp()) - OVERLAP);
        let since = since.max(from.map(|from| from.since)).unwrap_or(0);
        let unfinished = self.begun_by_end.range(since.div_euclid(3600)..);
        Position { time, since, oldest: unfinished.map(|(_, begun)| *begun).fold(since, i64::min) }
    }
}
