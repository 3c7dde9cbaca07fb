//! Reads a segment: only the columns and rows asked for, through the cache.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::reader::{ChunkReader, Length};
use object_store::path::Path;
use tokio::sync::OnceCell;

use super::cache::{Cache, Decoded, Key};
use super::codec::Codec;
use super::event::{Event, Measures, Unit, integers};
use super::index::{self, Block, Index, RunColumn};
use super::manifest::{Extent, SegmentEntry, runs_path, steps_path};
use super::storage::Storage;
use crate::error::{Error, Result};
use crate::views::{Layout, View};

/// An immutable pair of files, laid out as [`super::index`] describes.
#[derive(Debug)]
pub(crate) struct Segment {
    pub view: &'static View,
    /// Stands for the segment in cache keys.
    pub number: u64,
    runs_path: Path,
    steps_path: Path,
    runs_extent: Extent,
    storage: Arc<Storage>,
    cache: Arc<Cache>,
    opened: OnceCell<Opened>,
    steps_metadata: OnceCell<ArrowReaderMetadata>,
}

#[derive(Debug)]
struct Opened {
    index: Arc<Index>,
    runs_metadata: ArrowReaderMetadata,
}

/// Some columns of steps, and the work that it took to get them.
pub(crate) struct Steps {
    pub columns: Vec<ArrayRef>,
    pub rows_decoded: usize,
}

impl Segment {
    pub(super) fn try_new(
        entry: &SegmentEntry,
        storage: &Arc<Storage>,
        cache: &Arc<Cache>,
    ) -> Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let runs_path = runs_path(&entry.id);
        let unknown = |_| Error::damaged(&runs_path, "this version does not know its view");
        Ok(Self {
            view: View::named(&entry.view).map_err(unknown)?,
            number: OPENED.fetch_add(1, Ordering::Relaxed),
            runs_path,
            steps_path: steps_path(&entry.id),
            runs_extent: entry.runs,
            storage: Arc::clone(storage),
            cache: Arc::clone(cache),
            opened: OnceCell::new(),
            steps_metadata: OnceCell::new(),
        })
    }

    fn layout(&self) -> &'static Layout {
        self.view.layout()
    }

    pub(crate) async fn index(&self) -> Result<&Arc<Index>> {
        Ok(&self.open().await?.index)
    }

    async fn open(&self) -> Result<&Opened> {
        let open = || async {
            let file = self.read(&self.runs_path, self.runs_extent).await?;
            let runs_metadata = metadata(&file, index::runs_schema(self.layout()))
                .map_err(|error| Error::damaged(&self.runs_path, error))?;
            let pairs = runs_metadata.metadata().file_metadata().key_value_metadata();
            let pair = pairs.into_iter().flatten().find(|pair| pair.key == index::METADATA_KEY);
            let json = pair.and_then(|pair| pair.value.as_deref()).unwrap_or_default();
            let index = serde_json::from_str(json)
                .map_err(|error| Error::damaged(&self.runs_path, error))?;
            Ok(Opened { index, runs_metadata })
        };
        self.opened.get_or_try_init(open).await
    }

    /// Whole columns of the runs file.
    pub(crate) async fn runs(&self, columns: &[RunColumn]) -> Result<Vec<ArrayRef>> {
        let key = |&column: &RunColumn| Key::Runs { segment: self.number, column };
        let cached = Vec::from_iter(columns.iter().map(|column| self.cache.get(key(column))));
        if cached.iter().all(Option::is_some) {
            return Ok(cached.into_iter().flatten().map(|found| found.values).collect());
        }

        let position = |column: &RunColumn| column.position(self.layout());
        let missing = columns.iter().zip(&cached).filter(|(_, found)| found.is_none());
        let missing = Vec::from_iter(missing.map(|(column, _)| position(column)));
        let metadata = &self.open().await?.runs_metadata;
        let file = self.read(&self.runs_path, self.runs_extent).await?;
        let rows = metadata.metadata().file_metadata().num_rows() as usize;
        let batch = decode(file, metadata, 0, &missing, 0..rows)
            .map_err(|error| Error::damaged(&self.runs_path, error))?;

        let resolve = |(column, found): (&RunColumn, Option<Decoded>)| match found {
            Some(found) => found.values,
            None => {
                let values = Arc::clone(&batch[metadata.schema().field(position(column)).name()]);
                self.cache.put(
                    key(column),
                    Decoded { first_row: 0, values: Arc::clone(&values) },
                    0,
                );
                values
            }
        };
        Ok(columns.iter().zip(cached).map(resolve).collect())
    }

    /// Some of one block's rows, for the given leaves of steps, out of `rows_in_all` that are read.
    pub(crate) async fn steps(
        &self,
        leaves: &[usize],
        rows: Range<usize>,
        rows_in_all: usize,
    ) -> Result<Steps> {
        let index = self.index().await?;
        let row_group = index.row_groups.partition_point(|group| group.first_row <= rows.start) - 1;
        let key = |leaf| Key::Steps { segment: self.number, row_group, leaf };

        // A cached stretch grows to take in each new request, so a row group ends up decoded whole
        // only if queries have wanted both of its ends.
        let (mut columns, mut missing, mut wanted) = (Vec::new(), Vec::new(), rows.clone());
        for &leaf in leaves {
            let found = self.cache.get(key(leaf));
            let held =
                found.as_ref().map(|found| found.first_row..found.first_row + found.values.len());
            let held = held.unwrap_or(rows.clone());
            let found = found.filter(|_| held.start <= rows.start && rows.end <= held.end);
            if found.is_none() {
                wanted = wanted.start.min(held.start)..wanted.end.max(held.end);
                missing.push(leaf - self.layout().time);
            }
            columns.push(found.map(|found| found.steps(&rows)));
        }
        if missing.is_empty() {
            return Ok(Steps { columns: columns.into_iter().flatten().collect(), rows_decoded: 0 });
        }

        let metadata = self.steps_metadata(index).await?;
        let group = &index.row_groups[row_group];
        let bytes = self.read(&self.steps_path, group.extent).await?;
        let within = wanted.start - group.first_row..wanted.end - group.first_row;
        let batch = decode(bytes, metadata, row_group, &missing, within)
            .map_err(|error| Error::damaged(&self.steps_path, error))?;
        let resolve = |(&leaf, found): (&usize, Option<ArrayRef>)| {
            found.unwrap_or_else(|| {
                let values = &batch[&self.layout().leaves[leaf].name];
                self.cache.put(key(leaf), Decoded::of_steps(wanted.start, values), rows_in_all);
                values.slice(rows.start - wanted.start, rows.len())
            })
        };
        let columns = leaves.iter().zip(columns).map(resolve).collect();
        Ok(Steps { columns, rows_decoded: wanted.len() })
    }

    async fn steps_metadata(&self, index: &Index) -> Result<&ArrowReaderMetadata> {
        let load = || async {
            let unlisted = || Error::damaged(&self.runs_path, "its index is incomplete");
            let footer =
                self.read(&self.steps_path, index.steps_footer.ok_or_else(unlisted)?).await?;
            metadata(&footer, index::steps_schema(self.layout()))
                .map_err(|error| Error::damaged(&self.steps_path, error))
        };
        self.steps_metadata.get_or_try_init(load).await
    }

    /// A block's rows in time order, for merging.
    pub(super) async fn events(&self, codec: &Codec, block: &Block) -> Result<Vec<Event>> {
        let layout = self.layout();
        let columns = (0..layout.time).map(RunColumn::Setting).chain([RunColumn::Rows]);
        let mut runs = self.runs(&Vec::from_iter(columns)).await?;
        for column in &mut runs {
            *column = column.slice(block.runs.start, block.runs.len());
        }
        let settings = codec.encode(&runs[..codec.width()])?;
        let units = runs[layout.time_unit()].as_string_view();
        let lengths = integers(&runs[layout.time])?;

        let steps = self.steps(&Vec::from_iter(layout.steps()), block.rows.clone(), 0).await?;
        let steps = steps.columns.iter().map(integers).collect::<Result<Vec<_>>>()?;
        let mut events = Vec::with_capacity(block.rows.len());
        for (run, settings) in settings.iter().enumerate() {
            let unknown = || Error::damaged(&self.runs_path, "it has an unknown time_unit");
            let unit = Unit::named(units.value(run)).ok_or_else(unknown)?;
            let rows = events.len()..events.len() + lengths.value(run) as usize;
            events.extend(rows.map(|row| Event {
                time: steps[0].value(row),
                settings: Arc::clone(settings),
                measures: Measures::at(&steps[1..], row),
                unit,
                source: 0,
            }));
        }
        events.sort_by_key(|event| event.time);
        Ok(events)
    }

    async fn read(&self, path: &Path, extent: Extent) -> Result<FilePart> {
        let bytes = self.storage.read(path, extent).await?;
        Ok(FilePart { offset: extent.offset, bytes })
    }
}

fn metadata(tail: &FilePart, schema: SchemaRef) -> ParquetResult<ArrowReaderMetadata> {
    ArrowReaderMetadata::load(tail, ArrowReaderOptions::new().with_schema(schema))
}

fn decode(
    part: FilePart,
    metadata: &ArrowReaderMetadata,
    row_group: usize,
    columns: &[usize],
    rows: Range<usize>,
) -> ParquetResult<RecordBatch> {
    let projection = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
    let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(part, metadata.clone())
        .with_row_groups(vec![row_group])
        .with_projection(projection)
        .with_offset(rows.start)
        .with_limit(rows.len())
        .with_batch_size(rows.len())
        .build()?;
    let batch = reader.next().transpose()?.filter(|batch| batch.num_rows() == rows.len());
    batch.ok_or_else(|| ParquetError::EOF("it has too few rows".into()))
}

/// The bytes of a file from `offset` on, as far as they were fetched.
struct FilePart {
    offset: u64,
    bytes: Bytes,
}

impl FilePart {
    fn locate(&self, start: u64) -> ParquetResult<u64> {
        let outside = || ParquetError::EOF("a page lies outside its row group".into());
        start.checked_sub(self.offset).ok_or_else(outside)
    }
}

impl Length for FilePart {
    fn len(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

impl ChunkReader for FilePart {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start) as usize)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.bytes.get_bytes(self.locate(start)?, length)
    }
}
