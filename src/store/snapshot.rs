//! What the store holds as of one commit.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use super::cache::Cache;
use super::index::{Block, Index};
use super::manifest::{Manifest, ScopeEntry, SegmentEntry};
use super::pull::Pull;
use super::segment::Segment;
use super::storage::Storage;
use crate::error::Result;
use crate::views::View;

#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub(super) manifest: Manifest,
    /// One for each of the manifest's entries.
    segments: Vec<Arc<Segment>>,
    /// Tells every process that the files are in use.
    _lock: Option<std::fs::File>,
}

/// A block of a segment.
#[derive(Debug, Clone)]
pub(crate) struct BlockRef {
    pub segment: Arc<Segment>,
    index: Arc<Index>,
    /// Its place among the segment's blocks.
    pub position: usize,
}

impl Deref for BlockRef {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.index.blocks[self.position]
    }
}

impl Snapshot {
    /// Its commit's number and id.
    #[cfg(feature = "ballista")]
    pub(crate) fn commit(&self) -> (u64, String) {
        (self.manifest.number, self.manifest.id.clone())
    }

    /// The snapshot of a later manifest. Segments that stay keep what they have loaded.
    pub(super) fn advance(
        &self,
        manifest: Manifest,
        storage: &Arc<Storage>,
        cache: &Arc<Cache>,
    ) -> Result<Self> {
        let open: HashMap<_, _> =
            self.segments().map(|(entry, segment)| (&entry.id, segment)).collect();
        let segment = |entry: &SegmentEntry| match open.get(&entry.id) {
            Some(segment) => Ok(Arc::clone(segment)),
            None => Segment::try_new(entry, storage, cache).map(Arc::new),
        };
        let segments = manifest.segments.iter().map(segment).collect::<Result<_>>()?;
        Ok(Self { _lock: storage.hold(manifest.number), manifest, segments })
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = (&SegmentEntry, &Arc<Segment>)> {
        self.manifest.segments.iter().zip(&self.segments)
    }

    /// The name, project and region of each object that a whole pull lacked, and its microsecond.
    pub(crate) fn vanished(&self, view: &View) -> impl Iterator<Item = ([&str; 3], i64)> {
        self.pulls().iter().filter(move |pull| pull.view == view.name()).flat_map(|pull| {
            pull.vanished.iter().map(|(name, time)| {
                ([name, &*pull.project, &*pull.region], time.timestamp_micros())
            })
        })
    }

    /// When each view was last exported or synced, in each project and region.
    pub(crate) fn pulls(&self) -> &[Pull] {
        &self.manifest.pulls
    }

    /// What each segment holds of each project and region.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = (&'static View, &ScopeEntry)> {
        self.segments()
            .flat_map(|(entry, segment)| entry.scopes.iter().map(|scope| (segment.view, scope)))
    }

    /// The live blocks of the view's segments that have a wanted scope, in no particular order.
    pub(crate) async fn blocks(
        &self,
        view: &View,
        wanted: impl Fn(&ScopeEntry) -> bool,
    ) -> Result<Vec<BlockRef>> {
        let mut loads = Vec::new();
        for (entry, segment) in self.segments() {
            if segment.view == view && entry.scopes.iter().any(&wanted) {
                loads.push(live_blocks(entry, segment));
            }
        }
        Ok(futures::future::try_join_all(loads).await?.into_iter().flatten().collect())
    }
}

pub(super) async fn live_blocks(
    entry: &SegmentEntry,
    segment: &Arc<Segment>,
) -> Result<Vec<BlockRef>> {
    let index = segment.index().await?;
    let live =
        (0..index.blocks.len()).filter(|position| entry.replaced.binary_search(position).is_err());
    let block =
        |position| BlockRef { segment: Arc::clone(segment), index: Arc::clone(index), position };
    Ok(live.map(block).collect())
}
