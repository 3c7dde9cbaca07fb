//! Commits staged rows: merges them with the blocks that they touch, writes the result as new
//! segments, and publishes the next manifest. A writer that loses the race starts again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::Store;
use super::codec::Codec;
use super::compact::Reach;
use super::manifest::{Manifest, ScopeEntry, SegmentEntry};
use super::merge::RowCounts;
use super::pull::{Pull, Pulled};
use super::snapshot::{BlockRef, Snapshot, live_blocks};
use super::staging::Staging;
use super::writer::{Begun, Writer};
use crate::error::{Error, Result};
use crate::views::View;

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
    /// The time of the newest row that was read.
    pub newest: DateTime<Utc>,
    /// When the newest export counts as [taken](crate::Import::with_export_time). Jobs have no such time.
    pub taken: Option<DateTime<Utc>>,
    /// Whether some object has two UPDATEs at one time, whose order finer times would tell.
    pub has_ties: bool,
    /// The objects that now count as deleted, since a [whole](crate::Import::with_whole_views) export lacked them.
    pub vanished: Vec<String>,
    /// The commit before the import, to [go back to](Store::restore).
    pub earlier_commit: u64,
    /// The earliest time from which retention counts for any of the rows.
    pub(super) earliest_clock: Option<i64>,
}

impl Imported {
    fn note_pulls(&mut self, pulled: &Pulled, before: &[Pull], after: &[Pull]) {
        let [before, after] = [before, after].map(|pulls| {
            pulls.iter().find(|pull| pull.is_of(self.view, &self.project, &self.region))
        });
        let known = BTreeSet::from_iter(before.iter().flat_map(|own| own.vanished.iter()));
        let found =
            after.iter().flat_map(|own| own.vanished.iter()).filter(|own| !known.contains(own));
        self.vanished = found.map(|(name, _)| name.to_owned()).dedup().collect();
        let key = [self.view.name(), &self.project, &self.region].map(str::to_owned);
        self.taken = pulled.exported.get(&key).and_then(BTreeSet::last).copied();
    }

    /// Whether the region is one that Google documents. It adds more, but a typo is likelier.
    pub fn has_known_region(&self) -> bool {
        crate::views::region::KNOWN.contains(&self.region.as_str())
    }

    /// Whether BigQuery would have forgotten some of the rows by `now`, so that retention hides
    /// them from the INFORMATION_SCHEMA view.
    pub fn has_expired_rows(&self, now: DateTime<Utc>) -> bool {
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
            let pulls = match merged.await {
                Ok(pulls) => pulls,
                Err(error) => return Err(self.abandon(&change, error).await),
            };
            imported
                .iter_mut()
                .for_each(|scope| scope.note_pulls(pulled, snapshot.pulls(), &pulls));
            change.pulls = Some(pulls);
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
}
