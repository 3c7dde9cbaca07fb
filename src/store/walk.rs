//! Merges one view's staged rows with the stored blocks that they touch, a series at a time.

use std::collections::{BTreeMap, HashMap};

use chrono::DateTime;

use super::Store;
use super::codec::{Action, Codec};
use super::commit::{Change, Imported};
use super::event::{Event, Series, Unit};
use super::manifest::ScopeEntry;
use super::merge::Merger;
use super::snapshot::{BlockRef, Snapshot};
use super::staging::{Incoming, Staging};
use super::writer::Writer;
use crate::error::Result;
use crate::views::Kind;

impl Store {
    pub(super) async fn merge_view(
        &self,
        snapshot: &Snapshot,
        staging: &Staging,
        change: &mut Change,
    ) -> Result<Vec<Imported>> {
        let codec = &staging.codec;
        let mut stored = stored_blocks(snapshot, staging).await?;
        let mut writer = self.writer(codec, change);
        let mut imported: Vec<Imported> = Vec::new();
        for (series, incoming) in staging.series() {
            let mut walk = Walk {
                series,
                codec,
                incoming,
                merger: Merger::try_new(codec)?,
                writer: &mut writer,
                earliest_clock: None,
                newest: 0,
            };
            walk.run(snapshot, stored.remove(series).unwrap_or_default(), change).await?;
            let newest = DateTime::from_timestamp_micros(walk.newest).unwrap_or_default();
            match imported.last_mut() {
                Some(last) if last.project == series.project && last.region == series.region => {
                    last.rows += walk.merger.counts;
                    last.newest = last.newest.max(newest);
                    last.has_ties |= walk.merger.has_ties;
                    last.earliest_clock = earliest(last.earliest_clock, walk.earliest_clock);
                }
                _ => imported.push(Imported {
                    view: codec.view,
                    project: series.project.clone(),
                    region: series.region.clone(),
                    rows: walk.merger.counts,
                    newest,
                    taken: None,
                    has_ties: walk.merger.has_ties,
                    vanished: Vec::new(),
                    earlier_commit: snapshot.manifest.number,
                    earliest_clock: walk.earliest_clock,
                }),
            }
        }
        change.added.extend(writer.finish().await?);
        Ok(imported)
    }
}

fn earliest(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    a.into_iter().chain(b).min()
}

/// For each staged series, in time order, the stored blocks that do not end before its first
/// staged second. Rows newer than the whole store thus open none of its files.
async fn stored_blocks(
    snapshot: &Snapshot,
    staging: &Staging,
) -> Result<HashMap<Series, Vec<BlockRef>>> {
    let first_seconds: BTreeMap<&Series, i64> = staging
        .series()
        .filter_map(|(series, incoming)| Some((series, incoming.next_second()?)))
        .collect();
    let touched = |scope: &ScopeEntry| {
        let series = |name: &String| Series {
            project: scope.project.clone(),
            region: scope.region.clone(),
            name: name.clone(),
        };
        let (first, last) = (series(&scope.first_name), series(&scope.last_name));
        let mut staged = first_seconds.range::<&Series, _>(&first..=&last);
        staged.any(|(_, &second)| second <= Unit::Seconds.count(scope.last_time))
    };
    let mut blocks = snapshot.blocks(staging.codec.view, touched).await?;
    blocks.sort_by_key(|block| block.first_time);
    let mut by_series: HashMap<Series, Vec<BlockRef>> = HashMap::new();
    for block in blocks {
        let first = first_seconds.get(&block.series);
        if first.is_some_and(|&first| first <= Unit::Seconds.count(block.last_time)) {
            by_series.entry(block.series.clone()).or_default().push(block);
        }
    }
    Ok(by_series)
}

/// Goes through one series in time order, merging staged rows into and between its blocks.
struct Walk<'a> {
    series: &'a Series,
    codec: &'a Codec,
    incoming: Incoming<'a>,
    merger: Merger<'a>,
    writer: &'a mut Writer,
    earliest_clock: Option<i64>,
    /// The time of the last staged row so far.
    newest: i64,
}

impl Walk<'_> {
    async fn run(
        &mut self,
        snapshot: &Snapshot,
        blocks: Vec<BlockRef>,
        change: &mut Change,
    ) -> Result<()> {
        // Only the order of tied rows depends on what came before, so that is seldom looked up.
        let first_second = self.incoming.next_second().unwrap_or(i64::MAX);
        let may_tie = |block: &BlockRef| match Unit::Seconds.count(block.first_time) {
            second if second < first_second => block.opens_with_tie,
            second => second == first_second,
        };
        if blocks.first().is_some_and(may_tie) || self.incoming.opens_with_burst()? {
            self.merger.alive = self.alive_before(snapshot, first_second).await?;
        }
        for block in blocks {
            self.add_before(Unit::Seconds.count(block.first_time)).await?;
            if self.merge_block(&block).await? {
                change.replaced.push(block);
            } else {
                self.merger.alive = block.ends_alive();
                self.start_clock(block.deletes.first().map(|delete| delete.time));
                self.writer.end_block();
            }
        }
        self.add_before(i64::MAX).await?;
        self.writer.end_block();
        Ok(())
    }

    /// Whether the object exists after the last block that ends before `second`.
    async fn alive_before(&self, snapshot: &Snapshot, second: i64) -> Result<bool> {
        let series = self.series;
        let holds = |scope: &ScopeEntry| {
            scope.project == series.project
                && scope.region == series.region
                && scope.may_hold(&series.name)
        };
        let blocks = snapshot.blocks(self.codec.view, holds).await?;
        let earlier = |block: &&BlockRef| {
            block.series == *series && Unit::Seconds.count(block.last_time) < second
        };
        let last = blocks.iter().filter(earlier).max_by_key(|block| block.last_time);
        Ok(last.is_some_and(|block| block.ends_alive()))
    }

    /// Writes the staged rows before `second`, where the store has none.
    async fn add_before(&mut self, second: i64) -> Result<()> {
        while let Some(events) = self.incoming.take_before(second)? {
            let (merged, _) = self.merge(&[], events)?;
            self.writer.write(self.series, &merged).await?;
        }
        Ok(())
    }

    /// Writes the block anew if the staged rows change it, and says whether they did.
    async fn merge_block(&mut self, block: &BlockRef) -> Result<bool> {
        let end = Unit::Seconds.count(block.last_time) + 1;
        if !block.opens_with_tie && self.incoming.next_second().is_none_or(|second| second >= end) {
            return Ok(false);
        }
        let stored = block.segment.events(self.codec, block).await?;
        let (mut done, mut changed) = (0, false);
        while done < stored.len() {
            let events = self.incoming.take_before(end)?.unwrap_or_default();
            let through = events.last().map_or(end, Event::second);
            let next = stored.partition_point(|event| event.second() <= through);
            let (merged, differs) = self.merge(&stored[done..next], events)?;
            if differs && !changed {
                self.writer.write(self.series, &stored[..done]).await?;
                changed = true;
            }
            if changed {
                self.writer.write(self.series, &merged).await?;
            }
            done = next;
        }
        Ok(changed)
    }

    fn merge(&mut self, stored: &[Event], events: Vec<Event>) -> Result<(Vec<Event>, bool)> {
        self.newest = events.last().map_or(self.newest, |event| event.time);
        let (merged, differs) = self.merger.merge(stored, events)?;
        let expiring = match self.codec.view.kind {
            Kind::Changes { .. } => {
                merged.iter().find(|event| event.settings.action == Action::Delete)
            }
            Kind::Operations { .. } => merged.first(),
        };
        self.start_clock(expiring.map(|event| event.time));
        Ok((merged, differs))
    }

    fn start_clock(&mut self, time: Option<i64>) {
        self.earliest_clock = earliest(self.earliest_clock, time);
    }
}
