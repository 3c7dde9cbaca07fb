//! One event, one row: what to keep when exports overlap.
//!
//! Exports drop columns, cut times to seconds or milliseconds, and hold values that Google later
//! revises, so neither a row's values nor its exact time can identify it. Rows are instead weighed
//! against the others of their object and second. `docs/import.md` states the rules.

use std::collections::{BTreeMap, HashSet, VecDeque};

use datafusion::common::HashMap;
use itertools::Itertools;

use super::codec::{Action, Codec};
use super::event::{Event, Unit};
use crate::error::Result;
use crate::views::{Clustering, Kind, Type};

/// What became of imported rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RowCounts {
    /// Rows of events that the store lacked.
    pub new: u64,
    /// Rows that gave a stored event a finer time, more values or a later state.
    pub updated: u64,
    /// Rows that added nothing.
    pub known: u64,
}

impl std::ops::AddAssign for RowCounts {
    fn add_assign(&mut self, other: Self) {
        self.new += other.new;
        self.updated += other.updated;
        self.known += other.known;
    }
}

/// Merges one object's rows, a stretch of whole seconds at a time, in time order.
pub(super) struct Merger<'a> {
    codec: &'a Codec,
    rule: Rule,
    /// Whether the object exists after the rows so far.
    pub alive: bool,
    pub counts: RowCounts,
    /// Whether incoming rows have left UPDATEs that only finer times could put in order.
    pub has_ties: bool,
}

enum Rule {
    Changes { action: usize },
    Operations(Progress),
}

/// The leaves and cells that tell operations apart, and how far each has got.
struct Progress {
    identity: Vec<usize>,
    state: usize,
    stages: Vec<Vec<u8>>,
}

impl<'a> Merger<'a> {
    pub(super) fn try_new(codec: &'a Codec) -> Result<Self> {
        let leaf = |name: &str| codec.layout.leaf(name);
        let rule = match codec.view.kind {
            Kind::Changes { action } => Rule::Changes { action: leaf(action) },
            Kind::Operations { identity, state, stages } => Rule::Operations(Progress {
                identity: identity.iter().copied().map(leaf).collect(),
                state: leaf(state),
                stages: Result::from_iter(stages.iter().map(|s| codec.cell(leaf(state), s.0)))?,
            }),
        };
        let counts = RowCounts::default();
        Ok(Self { codec, rule, alive: false, counts, has_ties: false })
    }

    /// The rows that result, and whether they differ from `stored`. Both inputs are sorted by time.
    pub(super) fn merge(
        &mut self,
        mut stored: &[Event],
        incoming: Vec<Event>,
    ) -> Result<(Vec<Event>, bool)> {
        if stored.is_empty() && incoming.is_sorted_by(|a, b| a.second() < b.second()) {
            self.counts.new += incoming.len() as u64;
            self.note_last(&incoming);
            return Ok((incoming, true));
        }
        let before = stored;
        let mut incoming = incoming.as_slice();
        let mut merged = Vec::with_capacity(stored.len().max(incoming.len()));
        let heads = |a: &[Event], b: &[Event]| {
            a.first().into_iter().chain(b.first()).map(Event::second).min()
        };
        while let Some(second) = heads(stored, incoming) {
            let (old, new) = (take_second(&mut stored, second), take_second(&mut incoming, second));
            match (old, new) {
                ([only], []) => merged.push(only.clone()),
                ([], [only]) => {
                    self.counts.new += 1;
                    merged.push(only.clone());
                }
                ([old], [new]) if identical(old, new) => {
                    self.counts.known += 1;
                    merged.push(old.clone());
                }
                _ => merged.extend(self.merge_second(old, new)?),
            }
            self.note_last(&merged);
        }
        let unchanged =
            merged.len() == before.len() && merged.iter().zip(before).all(|(a, b)| identical(a, b));
        Ok((merged, !unchanged))
    }

    fn note_last(&mut self, rows: &[Event]) {
        if let Some(last) = rows.last() {
            self.alive = last.settings.action != Action::Delete;
        }
    }

    fn merge_second(&mut self, stored: &[Event], incoming: &[Event]) -> Result<Vec<Event>> {
        if let (Clustering::ByTime, Rule::Operations(progress)) =
            (self.codec.view.clustering, &self.rule)
        {
            return progress.merge_by_key(self.codec, stored, incoming, &mut self.counts);
        }
        let by_value = |a: &Event, b: &Event| self.codec.compare(a, b);
        let mut incoming = incoming.to_vec();
        incoming.sort_by(|a, b| a.source.cmp(&b.source).then_with(|| by_value(a, b)));

        let mut rows = stored.to_vec();
        for file in incoming.chunk_by(|a, b| a.source == b.source) {
            let file = self.without_repeats(file)?;
            match &self.rule {
                Rule::Changes { action } => rows = self.merge_changes(*action, rows, file)?,
                Rule::Operations(progress) => {
                    for row in file {
                        progress.merge_by_time(self.codec, &mut rows, row)?;
                    }
                }
            }
        }
        rows.sort_by(by_value);

        let mut old = stored.to_vec();
        old.sort_by(by_value);
        let is_old = |row: &&Event| {
            let found = old.binary_search_by(|other| by_value(other, row));
            found.is_ok_and(|index| self.codec.look_alike(&old[index], row))
        };
        let read = incoming.len();
        let new = rows.len().saturating_sub(stored.len());
        let written = (rows.len() - rows.iter().filter(is_old).count()).min(read).max(new);
        self.counts += RowCounts {
            new: new as u64,
            updated: (written - new) as u64,
            known: (read - written) as u64,
        };
        if read > 0 && matches!(self.rule, Rule::Changes { .. }) {
            let updates = rows.iter().filter(|row| row.settings.action == Action::Other);
            let is_tie = |(a, b): (&Event, &Event)| a.time == b.time && a.unit < Unit::Microseconds;
            self.has_ties |= updates.tuple_windows().any(is_tie);
        }
        Ok(order_ties(rows, self.alive))
    }

    /// One file's rows, sorted by value, with those equal in every documented column made one.
    fn without_repeats(&self, file: &[Event]) -> Result<Vec<Event>> {
        let repeats = file.chunk_by(|a, b| self.codec.compare(a, b).is_eq());
        let as_one = |repeats: &[Event]| {
            let mut row = repeats[0].clone();
            for repeat in &repeats[1..] {
                self.codec.fill(&mut row, repeat)?;
            }
            Ok(row)
        };
        repeats.map(as_one).collect()
    }

    fn merge_changes(
        &self,
        action: usize,
        stored: Vec<Event>,
        file: Vec<Event>,
    ) -> Result<Vec<Event>> {
        let mut groups: BTreeMap<Vec<u8>, [Vec<Event>; 2]> = BTreeMap::new();
        for (side, rows) in [stored, file].into_iter().enumerate() {
            for row in rows {
                groups.entry(row.settings.cell(action).to_vec()).or_default()[side].push(row);
            }
        }
        let mut merged = Vec::new();
        for [stored, file] in groups.into_values() {
            let (mut winner, loser) = match self.merit(&stored) > self.merit(&file) {
                true => (stored, file),
                false => (file, stored),
            };
            match (winner.as_mut_slice(), loser.as_slice()) {
                ([a], [b]) if a.time_matches(b) => self.codec.fill(a, b)?,
                _ => {
                    let times = Times::of(&winner);
                    winner.extend(loser.into_iter().filter(|row| !times.any_matches(row)));
                }
            }
            merged.append(&mut winner);
        }
        Ok(merged)
    }

    /// More rows, then finer times, then more values, then finer units.
    fn merit(&self, side: &[Event]) -> [usize; 4] {
        let sum = |of: &dyn Fn(&Event) -> usize| side.iter().map(of).sum();
        [
            side.len(),
            sum(&|row| Unit::needed_by(row.time) as usize),
            sum(&|row| self.codec.count_values(row)),
            sum(&|row| row.unit as usize),
        ]
    }
}

impl Progress {
    /// Merges one second's rows, of which those with the same key are the same operation.
    fn merge_by_key(
        &self,
        codec: &Codec,
        stored: &[Event],
        incoming: &[Event],
        counts: &mut RowCounts,
    ) -> Result<Vec<Event>> {
        let mut rows = stored.to_vec();
        let mut places: HashMap<&[u8], usize> =
            stored.iter().map(|row| codec.key(row)).zip(0..).collect();
        places.reserve(incoming.len());
        for row in incoming {
            let place = *places.entry(codec.key(row)).or_insert(rows.len());
            let Some(kept) = rows.get_mut(place) else {
                rows.push(row.clone());
                counts.new += 1;
                continue;
            };
            let merged = self.further(codec, kept.clone(), row.clone())?;
            *if codec.look_alike(&merged, kept) {
                &mut counts.known
            } else {
                &mut counts.updated
            } += 1;
            *kept = merged;
        }
        rows.sort_by_key(|row| row.time);
        Ok(rows)
    }

    /// Adds a row to one object's rows of one second, or updates the one whose time it matches.
    fn merge_by_time(&self, codec: &Codec, rows: &mut Vec<Event>, row: Event) -> Result<()> {
        // A column that an export lacks cannot disagree.
        let agrees = |other: &Event, leaf: usize| {
            let both = codec.value(other, leaf).zip(codec.value(&row, leaf));
            both.is_none_or(|(a, b)| a == b)
        };
        let mut same = rows.iter_mut().filter(|other| {
            other.time_matches(&row) && self.identity.iter().all(|&leaf| agrees(other, leaf))
        });
        match (same.next(), same.next()) {
            (Some(stored), None) => *stored = self.further(codec, stored.clone(), row)?,
            // Too coarse to say which of several it repeats.
            (Some(_), Some(_)) => {}
            (None, _) => rows.push(row),
        }
        Ok(())
    }

    /// The further of two rows of one operation, with the finer times and the values of both.
    fn further(&self, codec: &Codec, stored: Event, row: Event) -> Result<Event> {
        let stage =
            |row: &Event| self.stages.iter().position(|s| s == row.settings.cell(self.state));
        let (mut winner, loser) = match (stage(&stored), stored.unit) > (stage(&row), row.unit) {
            true => (stored, row),
            false => (row, stored),
        };
        if loser.unit > winner.unit {
            (winner.time, winner.unit) = (loser.time, loser.unit);
        }
        for (index, leaf) in codec.layout.measures().enumerate() {
            if let (Some(kept), Some(other)) =
                (winner.measures.get(index), loser.measures.get(index))
                && codec.layout.leaves[leaf].data_type == Type::Timestamp
                && Unit::needed_by(kept).count(other) == Unit::needed_by(kept).count(kept)
            {
                winner.measures.set(index, other);
            }
        }
        codec.fill(&mut winner, &loser)?;
        Ok(winner)
    }
}

fn identical(a: &Event, b: &Event) -> bool {
    a.unit == b.unit && a.same_values(b)
}

fn take_second<'a>(rows: &mut &'a [Event], second: i64) -> &'a [Event] {
    let count = rows.iter().take_while(|row| row.second() == second).count();
    let (taken, rest) = rows.split_at(count);
    *rows = rest;
    taken
}

/// The times of some rows, for finding a match in constant time.
struct Times(HashSet<(Unit, Unit, i64)>);

impl Times {
    fn of(rows: &[Event]) -> Self {
        let in_each_unit =
            |row: &Event| Unit::ALL.map(|unit| (row.unit, unit, unit.count(row.time)));
        Self(rows.iter().flat_map(in_each_unit).collect())
    }

    fn any_matches(&self, row: &Event) -> bool {
        Unit::ALL.into_iter().any(|theirs| {
            let coarser = theirs.min(row.unit);
            self.0.contains(&(theirs, coarser, coarser.count(row.time)))
        })
    }
}

/// Orders rows with equal times so that the object's lives make sense: while it lives, UPDATE and
/// then DELETE; otherwise CREATE first. `rows` is sorted by time and value.
fn order_ties(rows: Vec<Event>, mut alive: bool) -> Vec<Event> {
    let mut ordered = Vec::with_capacity(rows.len());
    for tied in rows.chunk_by(|a, b| a.time == b.time) {
        let mut waiting: [VecDeque<&Event>; 3] = Default::default();
        for row in tied {
            waiting[row.settings.action as usize].push_back(row);
        }
        while let Some(next) = match alive {
            true => [Action::Other, Action::Delete, Action::Create],
            false => [Action::Create, Action::Other, Action::Delete],
        }
        .into_iter()
        .find_map(|action| waiting[action as usize].pop_front())
        {
            alive = next.settings.action != Action::Delete;
            ordered.push(next.clone());
        }
    }
    ordered
}
