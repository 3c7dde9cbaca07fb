//! A segment that is still in memory, and its encoding as two Parquet files.

use super::writer::Sizes;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use datafusion::arrow::compute::{max, min};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::basic::{Compression, Encoding, ZstdLevel};
use datafusion::parquet::file::metadata::KeyValue;
use datafusion::parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesBuilder,
};
use datafusion::parquet::schema::types::ColumnPath;

use super::codec::{Action, Codec, Settings};
use super::event::{Event, Measures, Series, Unit, from_integers};
use super::index::{self, Block, Delete, Index, RowGroup};
use super::manifest::{Extent, ScopeEntry, SegmentEntry};
use crate::error::Result;

#[derive(Default)]
pub(super) struct Draft {
    pub blocks: Vec<Block>,
    runs: Vec<Run>,
    pub times: Vec<i64>,
    measures: Vec<Measures>,
    pub settings_bytes: usize,
}

struct Run {
    settings: Arc<Settings>,
    unit: Unit,
    first_row: usize,
    rows: usize,
}

impl Draft {
    pub(super) fn begin_block(&mut self, series: &Series, first_second: &[Event]) {
        let first = &first_second[0];
        let mut tied = first_second.iter().take_while(|event| event.time == first.time);
        self.blocks.push(Block {
            series: series.clone(),
            runs: self.runs.len()..self.runs.len(),
            rows: self.times.len()..self.times.len(),
            first_time: first.time,
            last_time: first.time,
            deletes: Vec::new(),
            opens_with_tie: tied.any(|event| event.settings.action != first.settings.action),
        });
    }

    pub(super) fn push<'a>(
        &mut self,
        events: impl IntoIterator<Item = &'a Event>,
        run_rows: usize,
    ) {
        let block = self.blocks.last_mut().expect("a block was begun");
        for event in events {
            let row = self.times.len();
            let is_delete = event.settings.action == Action::Delete;
            let open_run =
                self.runs[block.runs.start..].last_mut().filter(|run| run.rows < run_rows);
            if is_delete || !open_run.is_some_and(|run| run.extend(event)) {
                if is_delete {
                    block.deletes.push(Delete { run: self.runs.len(), row, time: event.time });
                }
                self.settings_bytes += event.settings.size();
                let settings = Arc::clone(&event.settings);
                self.runs.push(Run { settings, unit: event.unit, first_row: row, rows: 1 });
            }
            self.times.push(event.time);
            self.measures.push(event.measures);
            block.first_time = block.first_time.min(event.time);
            block.last_time = block.last_time.max(event.time);
        }
        block.runs.end = self.runs.len();
        block.rows.end = self.times.len();
    }

    /// The segment's entry, runs file and steps file.
    pub(super) fn encode(
        mut self,
        codec: &Codec,
        sizes: Sizes,
    ) -> Result<(SegmentEntry, Vec<u8>, Vec<u8>)> {
        let mut steps = vec![Int64Array::from(std::mem::take(&mut self.times))];
        for index in 0..codec.layout.measures().len() {
            steps.push(self.measures.iter().map(|measures| measures.get(index)).collect());
        }
        let mut index = Index { blocks: std::mem::take(&mut self.blocks), ..Index::default() };
        let steps_file = encode_steps(codec, &steps, sizes, &mut index)?;
        let runs_file = self.encode_runs(codec, &steps, &index)?;
        let entry = SegmentEntry {
            id: uuid::Uuid::new_v4().simple().to_string(),
            view: codec.view.name().to_owned(),
            runs: Extent::of(&runs_file, 0..runs_file.len()),
            steps: Extent::of(&steps_file, 0..steps_file.len()),
            replaced: Vec::new(),
            scopes: ScopeEntry::summarise(index.blocks.iter()),
        };
        Ok((entry, runs_file, steps_file))
    }

    fn encode_runs(&self, codec: &Codec, steps: &[Int64Array], index: &Index) -> Result<Vec<u8>> {
        let runs = || self.runs.iter();
        let numbers = |of: &dyn Fn(&Run) -> Option<i64>| -> ArrayRef {
            Arc::new(runs().map(of).collect::<Int64Array>())
        };
        let mut columns = (0..codec.width())
            .map(|leaf| codec.decode(leaf, runs().map(|run| &*run.settings)))
            .collect::<Result<Vec<_>>>()?;
        columns
            .push(Arc::new(StringViewArray::from_iter_values(runs().map(|run| run.unit.name()))));
        columns.push(numbers(&|run| Some(run.first_row as i64)));
        columns.push(numbers(&|run| Some(run.rows as i64)));
        for step in steps {
            columns.push(numbers(&|run| min(&step.slice(run.first_row, run.rows))));
            columns.push(numbers(&|run| max(&step.slice(run.first_row, run.rows))));
        }

        let batch = typed(index::runs_schema(codec.layout), columns)?;
        let index = KeyValue::new(index::METADATA_KEY.to_owned(), super::to_json(index));
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_key_value_metadata(Some(vec![index]));
        let mut writer = parquet_writer(&batch, properties)?;
        writer.write(&batch)?;
        Ok(writer.into_inner()?)
    }
}

impl Run {
    /// Takes the row if it has the run's settings.
    fn extend(&mut self, event: &Event) -> bool {
        if self.unit != event.unit {
            return false;
        }
        if !Arc::ptr_eq(&self.settings, &event.settings) {
            if self.settings != event.settings {
                return false;
            }
            // The next rows probably share this copy, which spares them the comparison.
            self.settings = Arc::clone(&event.settings);
        }
        self.rows += 1;
        true
    }
}

/// Encodes the steps file, and notes in `index` where its parts lie.
fn encode_steps(
    codec: &Codec,
    steps: &[Int64Array],
    sizes: Sizes,
    index: &mut Index,
) -> Result<Vec<u8>> {
    let columns = steps.iter().map(|step| Arc::new(step.clone()) as ArrayRef);
    let batch = typed(index::steps_schema(codec.layout), columns.collect())?;
    // Deltas and dictionary keys are bit-packed, which leaves little for a compressor.
    let time = ColumnPath::new(vec![codec.view.time.to_owned()]);
    let properties = WriterProperties::builder()
        .set_data_page_row_count_limit(sizes.run_rows)
        .set_column_dictionary_enabled(time.clone(), false)
        .set_column_encoding(time, Encoding::DELTA_BINARY_PACKED);
    let mut writer = parquet_writer(&batch, properties)?;

    let mut groups = Vec::new();
    let mut first_row = 0;
    for block in &index.blocks {
        let rows = block.rows.end - first_row;
        if rows >= sizes.block_rows / 2 || block.rows.end == batch.num_rows() {
            let start = writer.bytes_written();
            writer.write(&batch.slice(first_row, rows))?;
            writer.flush()?;
            groups.push((first_row, start..writer.bytes_written()));
            first_row = block.rows.end;
        }
    }
    let footer_start = writer.bytes_written();
    let file = writer.into_inner()?;
    let row_group = |(first_row, bytes)| RowGroup { first_row, extent: Extent::of(&file, bytes) };
    index.row_groups = groups.into_iter().map(row_group).collect();
    index.steps_footer = Some(Extent::of(&file, footer_start..file.len()));
    Ok(file)
}

/// A batch in which integers that stand for times or floats have their true type.
fn typed(schema: SchemaRef, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let typed = columns.into_iter().zip(schema.fields()).map(|(column, field)| {
        match column.as_primitive_opt() {
            Some(integers) => from_integers(integers, field.data_type()),
            None => Ok(column),
        }
    });
    Ok(RecordBatch::try_new(Arc::clone(&schema), typed.collect::<Result<_, _>>()?)?)
}

fn parquet_writer(
    batch: &RecordBatch,
    properties: WriterPropertiesBuilder,
) -> Result<ArrowWriter<Vec<u8>>> {
    // The runs file does the job of Parquet's own statistics and indexes.
    let properties = properties
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_max_row_group_row_count(None);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options)?)
}
