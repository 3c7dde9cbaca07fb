//! Cuts sorted rows into runs, blocks and segments, and writes the segments' files.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;

use super::codec::Codec;
use super::draft::Draft;
use super::event::{Event, Series};
use super::manifest::{SegmentEntry, runs_path, steps_path};
use super::storage::Storage;
use crate::error::Result;
use crate::views::Clustering;

/// The sizes at which things are cut. Readers depend on none of them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    /// Rows in a run and in a page: how closely a time range is found without decoding.
    pub run_rows: usize,
    /// Rows in a block and, roughly, a row group: what a merge rewrites and a read fetches.
    pub block_rows: usize,
    pub segment_rows: usize,
    /// Bytes of settings in a segment, whose runs file is read whole.
    pub segment_settings: usize,
    /// Bytes of rows that an import holds in memory before it spills them.
    pub staged_bytes: usize,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            run_rows: 1 << 10,
            block_rows: 1 << 14,
            segment_rows: 1 << 20,
            segment_settings: 16 << 20,
            staged_bytes: 384 << 20,
        }
    }
}

/// The files that a commit has begun to write.
pub(super) type Begun = Arc<parking_lot::Mutex<Vec<object_store::path::Path>>>;

/// Writes one view's rows, which arrive sorted by series and time.
pub(super) struct Writer {
    codec: Arc<Codec>,
    storage: Arc<Storage>,
    sizes: Sizes,
    begun: Begun,
    draft: Draft,
    /// Whether the draft's last block takes more rows.
    block_open: bool,
    /// The open block's rows, in a view whose blocks are put in order of key as they end.
    unsorted: Vec<Event>,
    unsorted_bytes: usize,
    /// The last full segment, which is encoded while the next one fills.
    writing: Option<SpawnedTask<Result<SegmentEntry>>>,
    written: Vec<SegmentEntry>,
}

impl Writer {
    pub(super) fn new(
        codec: Arc<Codec>,
        storage: Arc<Storage>,
        sizes: Sizes,
        begun: Begun,
    ) -> Self {
        Self {
            codec,
            storage,
            sizes,
            begun,
            draft: Draft::default(),
            block_open: false,
            unsorted: Vec::new(),
            unsorted_bytes: 0,
            writing: None,
            written: Vec::new(),
        }
    }

    /// Adds whole seconds of `series`. Call [`Self::end_block`] before another series.
    pub(super) async fn write(&mut self, series: &Series, events: &[Event]) -> Result<()> {
        for second in events.chunk_by(|a, b| a.second() == b.second()) {
            let rows = self.draft.blocks.last().map_or(0, |block| block.rows.len());
            if !self.block_open
                || rows + self.unsorted.len() >= self.sizes.block_rows
                || self.draft.settings_bytes.max(self.unsorted_bytes) >= self.sizes.segment_settings
            {
                self.end_block();
                if self.draft.settings_bytes >= self.sizes.segment_settings
                    || self.draft.times.len() >= self.sizes.segment_rows
                {
                    self.end_segment().await?;
                }
                self.draft.begin_block(series, second);
                self.block_open = true;
            }
            match self.codec.view.clustering {
                Clustering::ByKey => self.draft.push(second, self.sizes.run_rows),
                Clustering::ByTime => {
                    self.unsorted_bytes +=
                        second.iter().map(|event| event.settings.size()).sum::<usize>();
                    self.unsorted.extend_from_slice(second);
                }
            }
        }
        Ok(())
    }

    /// Makes the next row start a block, because other rows lie between it and the last.
    pub(super) fn end_block(&mut self) {
        (self.block_open, self.unsorted_bytes) = (false, 0);
        let mut places = datafusion::common::HashMap::new();
        let mut by_key: Vec<Vec<&Event>> = Vec::new();
        for event in &self.unsorted {
            let place = *places.entry(self.codec.key(event)).or_insert(by_key.len());
            by_key.resize_with(by_key.len().max(place + 1), Vec::new);
            by_key[place].push(event);
        }
        by_key.into_iter().for_each(|own| self.draft.push(own, self.sizes.run_rows));
        drop(places);
        self.unsorted.clear();
    }

    pub(super) async fn finish(mut self) -> Result<Vec<SegmentEntry>> {
        self.end_block();
        if !self.draft.blocks.is_empty() {
            self.end_segment().await?;
        }
        self.await_written().await?;
        Ok(self.written)
    }

    async fn end_segment(&mut self) -> Result<()> {
        self.await_written().await?;
        let draft = std::mem::take(&mut self.draft);
        let (codec, storage, sizes) =
            (Arc::clone(&self.codec), Arc::clone(&self.storage), self.sizes);
        let begun = Arc::clone(&self.begun);
        self.writing = Some(SpawnedTask::spawn(async move {
            let (entry, runs, steps) = super::blocking(move || draft.encode(&codec, sizes)).await?;
            let (runs_path, steps_path) = (runs_path(&entry.id), steps_path(&entry.id));
            begun.lock().extend([runs_path.clone(), steps_path.clone()]);
            // Neither is left under way when the other fails, so that both can be removed.
            let written =
                futures::join!(storage.write(&runs_path, runs), storage.write(&steps_path, steps));
            written.0.and(written.1)?;
            Ok(entry)
        }));
        Ok(())
    }

    async fn await_written(&mut self) -> Result<()> {
        if let Some(task) = self.writing.take() {
            self.written.push(super::join(task).await?);
        }
        Ok(())
    }
}
