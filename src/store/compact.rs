//! Merges the small blocks that frequent imports leave. It changes no row.

use std::collections::HashSet;

use itertools::Itertools;

use super::Store;
use super::codec::Codec;
use super::commit::Change;

use super::manifest::{ScopeEntry, SegmentEntry};
use super::snapshot::{BlockRef, Snapshot};
use crate::error::Result;
use crate::views::{self, View};

/// A segment is merged with the newer ones once it has no more than this many times their rows. A
/// greater number leaves fewer segments, and writes each row more often.
const GROWTH: u64 = 4;

/// Fewer segments than this are not worth a commit.
const FEWEST_SEGMENTS: usize = 3;

/// Which segments to write anew.
#[derive(Debug, Clone, Copy)]
pub(super) enum Reach {
    /// The newest, if they are small. The cost does not depend on the size of the store.
    Recent,
    Whole,
}

impl Store {
    /// Merges all the small blocks that can be merged, and says whether there were any. It also
    /// removes the files that nothing can need.
    ///
    /// Each import merges recent ones by itself, so this is seldom needed. Readers and writers may
    /// go on meanwhile.
    pub async fn compact(&self) -> Result<bool> {
        self.require_created(&*self.snapshot().await?)?;
        self.clean().await?;
        self.compact_some(Reach::Whole).await
    }

    pub(super) async fn compact_some(&self, reach: Reach) -> Result<bool> {
        loop {
            let (snapshot, mut change) = (self.snapshot().await?, Change::default());
            for view in views::ALL {
                if let Err(error) = self.rewrite(&snapshot, view, reach, &mut change).await {
                    return Err(self.abandon(&change, error).await);
                }
            }
            if change.added.is_empty() {
                return Ok(false);
            }
            let summary = format!("compact: {} blocks", change.replaced.len());
            if self.publish(&snapshot, &change, summary).await? {
                return Ok(true);
            }
            self.discard(&change).await;
            // The writer that won will do it.
            if matches!(reach, Reach::Recent) {
                return Ok(false);
            }
        }
    }

    async fn rewrite(
        &self,
        snapshot: &Snapshot,
        view: &'static View,
        reach: Reach,
        change: &mut Change,
    ) -> Result<()> {
        let mut segments = Vec::from_iter(snapshot.segments().filter(|(_, own)| own.view == view));
        if matches!(reach, Reach::Recent) {
            let count = self.small_tail(segments.iter().map(|(entry, _)| *entry));
            segments.drain(..segments.len() - count);
        }
        if segments.is_empty() {
            return Ok(());
        }
        let chosen: HashSet<u64> = segments.iter().map(|(_, segment)| segment.number).collect();
        let is_chosen = |block: &BlockRef| chosen.contains(&block.segment.number);
        let scopes = Vec::from_iter(segments.iter().flat_map(|(entry, _)| &entry.scopes));

        // Two blocks become one only if no other lies between them.
        let is_near = |other: &ScopeEntry| {
            scopes.iter().any(|own| {
                (&own.project, &own.region) == (&other.project, &other.region)
                    && own.first_time <= other.last_time
            })
        };
        let mut blocks = snapshot.blocks(view, is_near).await?;
        blocks.sort_by(|a, b| (&a.series, a.first_time).cmp(&(&b.series, b.first_time)));
        let has_room = |(a, b): (&BlockRef, &BlockRef)| {
            a.series == b.series && a.rows.len() + b.rows.len() <= self.sizes.block_rows
        };
        if matches!(reach, Reach::Whole) && !blocks.iter().tuple_windows().any(has_room) {
            return Ok(());
        }

        let codec = Codec::of(view)?;
        let mut writer = self.writer(&codec, change);
        for adjacent in blocks.chunk_by(|a, b| a.series == b.series && is_chosen(a) == is_chosen(b))
        {
            for block in adjacent.iter().filter(|block| is_chosen(block)) {
                writer.write(&block.series, &block.segment.events(&codec, block).await?).await?;
                change.replaced.push(block.clone());
            }
            writer.end_block();
        }
        change.added.extend(writer.finish().await?);
        Ok(())
    }

    /// How many of the last segments are due to become one.
    fn small_tail<'a>(&self, segments: impl DoubleEndedIterator<Item = &'a SegmentEntry>) -> usize {
        let mut newer = 0;
        let sizes = segments.rev().map(|entry| {
            (entry.scopes.iter().map(|scope| scope.rows).sum::<u64>(), entry.runs.bytes)
        });
        let mut settings = 0;
        let due = sizes.take_while(|&(rows, bytes)| {
            let is_small = newer == 0 || rows <= GROWTH * newer;
            (newer, settings) = (newer + rows, settings + bytes);
            is_small
                && newer <= self.sizes.segment_rows as u64
                && settings <= self.sizes.segment_settings as u64 / 8
        });
        Some(due.count()).filter(|&count| count >= FEWEST_SEGMENTS).unwrap_or(0)
    }
}
