//! Commits staged rows: merges them with the blocks that they touch, writes the result as new
//! segments, and publishes the next manifest. A writer that loses the race starts again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Store;
use super::compact::Reach;
use super::event::{Action, Codec, Event, Series, Unit};
use super::manifest::{Manifest, ScopeEntry, SegmentEntry};
use super::merge::{Merger, RowCounts};
use super::pull::{Pull, Pulled};
use super::snapshot::{BlockRef, Snapshot, live_blocks};
use super::staging::{Incoming, Staging};
use super::writer::{Begun, Writer};
use crate::error::{Error, Result};
use crate::views::{Kind, View};

/// What an import did to one view in one project and region.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Imported {
    /// The view.
    pub view: &'static View,
    /// The project.
    pub project: String,
    /// The region, in lower case.
    pub region: String,
    /// What became of the rows.
    pub rows: RowCounts,
    /// The commit before the import, to [go back to](Store::restore).
    pub earlier_commit: u64,
    /// The earliest time from which retention counts for any of the rows.
    earliest_clock: Option<i64>,
}

impl Imported {
    /// Whether the region is one that Google documents. It adds more, but a typo is likelier.
    pub fn has_known_region(&self) -> bool {
        crate::views::region::KNOWN.contains(&self.region.as_str())
    }

    /// Whether BigQuery would have forgotten some of the rows by `now`, so that retention hides
    /// them from the INFORMATION_SCHEMA view.
    pub fn has_expired_rows(&self, now: chrono::DateTime<chrono::Utc>) -> bool {
        let cutoff = self.view.retention_cutoff(now.timestamp_micros());
        !self.view.variants.is_empty() && self.earliest_clock.is_some_and(|start| start < cutoff)
    }
}

/// The difference between one manifest and the next.
#[derive(Default)]
pub(super) struct Change {
    pub added: Vec<SegmentEntry>,
    pub replaced: Vec<BlockRef>,
    /// What replaces the record of imports and syncs, if anything does.
    pub pulls: Option<Vec<Pull>>,
    pub begun: Begun,
}

impl Store {
    pub(crate) async fn commit(
        &self,
        mut views: Vec<Staging>,
        pulled: &Pulled,
    ) -> Result<Vec<Imported>> {
        views.iter_mut().for_each(Staging::sort);
        loop {
            let snapshot = self.snapshot().await?;
            let (mut change, mut imported) = (Change::default(), Vec::new());
            let merged = async {
                for staging in &views {
                    imported.extend(self.merge_view(&snapshot, staging, &mut change).await?);
                }
                pulled.record(&snapshot, &views).await
            };
            change.pulls = Some(match merged.await {
                Ok(pulls) => pulls,
                Err(error) => return Err(self.abandon(&change, error).await),
            });
            let mut total = RowCounts::default();
            imported.iter().for_each(|scope| total += scope.rows);
            let by = if pulled.synced.is_empty() { "import" } else { "sync" };
            let summary = format!("{by}: {} new, {} updated", total.new, total.updated);
            // One that adds no row still tells until when the history is known.
            if self.publish(&snapshot, &change, summary).await? {
                // The rows are safe, and a later commit tries these again.
                if !change.added.is_empty() {
                    self.compact_some(Reach::Recent).await.ok();
                }
                self.clean_daily(&snapshot.manifest).await.ok();
                return Ok(imported);
            }
            self.discard(&change).await;
        }
    }

    /// Publishes the manifest that follows `base`, unless another writer has.
    pub(super) async fn publish(
        &self,
        base: &Snapshot,
        change: &Change,
        summary: String,
    ) -> Result<bool> {
        let mut replaced: HashMap<u64, Vec<usize>> = HashMap::new();
        for block in &change.replaced {
            replaced.entry(block.segment.number).or_default().push(block.position);
        }
        let mut segments = Vec::new();
        for (entry, segment) in base.segments() {
            let mut entry = entry.clone();
            if let Some(positions) = replaced.get(&segment.number) {
                entry.replaced.extend(positions);
                entry.replaced.sort_unstable();
                let live = live_blocks(&entry, segment).await?;
                entry.scopes = ScopeEntry::summarise(live.iter().map(|block| &**block));
            }
            if !entry.scopes.is_empty() {
                segments.push(entry);
            }
        }
        segments.extend(change.added.iter().cloned());
        let pulls = change.pulls.as_ref().unwrap_or(&base.manifest.pulls).clone();
        self.publish_manifest(Manifest::after(base.manifest.number, summary, segments, pulls)).await
    }

    pub(super) async fn publish_manifest(&self, manifest: Manifest) -> Result<bool> {
        let published = self.shared.storage.publish(&manifest).await?;
        if published {
            self.advance(Some(manifest))?;
        }
        Ok(published)
    }

    /// Removes the files of a change that lost its race.
    pub(super) async fn discard(&self, change: &Change) {
        let files = std::mem::take(&mut *change.begun.lock());
        for file in files {
            self.shared.storage.discard(&file).await;
        }
    }

    /// Gives back the space of a change that failed before it was published.
    pub(super) async fn abandon(&self, change: &Change, error: Error) -> Error {
        self.discard(change).await;
        error
    }

    pub(super) fn writer(&self, codec: &Arc<Codec>, change: &Change) -> Writer {
        let (storage, begun) = (Arc::clone(&self.shared.storage), Arc::clone(&change.begun));
        Writer::new(Arc::clone(codec), storage, self.sizes(), begun)
    }

    async fn merge_view(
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
            };
            walk.run(snapshot, stored.remove(series).unwrap_or_default(), change).await?;
            match imported.last_mut() {
                Some(last) if last.project == series.project && last.region == series.region => {
                    last.rows += walk.merger.counts;
                    last.earliest_clock = earliest(last.earliest_clock, walk.earliest_clock);
                }
                _ => imported.push(Imported {
                    view: codec.view,
                    project: series.project.clone(),
                    region: series.region.clone(),
                    rows: walk.merger.counts,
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
