//! A change view's rows as runs, for code that replays them.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Int64Array, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::StreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;

use super::value::record_batch;
use super::{Columns, Pipeline, Scan, Value};
use crate::store::{RunColumn, integers};

const BATCH_ROWS: usize = 1 << 15;

/// Some objects' rows, each object's together and in order, ties included.
#[derive(Debug, Clone)]
pub(crate) struct History {
    pipeline: Pipeline,
    settings: SchemaRef,
}

/// Consecutive runs of rows. Those of a run differ only in their times and measures.
#[derive(Debug)]
pub(crate) struct Runs {
    pub lengths: Vec<usize>,
    /// For each run, a number that its object alone has.
    pub objects: UInt32Array,
    /// A row for each run.
    pub settings: RecordBatch,
    /// For each row, its time and then each of the view's measures.
    pub steps: Vec<Int64Array>,
}

impl History {
    /// Each object's rows from a little before `since`, so that its state at that time is known.
    ///
    /// Each of `settings` is a column or a struct's field. A struct that holds a measure stands for
    /// [its own leaf](crate::views::Layout).
    pub(in crate::provider) async fn plan(
        mut scan: Scan,
        columns: &Columns,
        settings: &[&str],
        since: i64,
    ) -> Result<Self> {
        scan.skip_until(since).await?;
        let layout = scan.view.layout();
        let (mut values, fields): (Vec<Value>, Vec<Field>) = (settings.iter())
            .map(|&name| match (columns.named(name), layout.archive.field_with_name(name)) {
                (Ok(value), Ok(field)) if value.is_per_run() => (value, field.clone()),
                _ => (
                    Value::Setting(layout.leaf(name)),
                    layout.flat.field(layout.leaf(name)).clone(),
                ),
            })
            .unzip();
        values.push(Value::Setting(scan.series_slot()));
        values.extend(layout.steps().map(Value::Step));
        let settings = Arc::new(Schema::new(fields));
        Ok(Self { pipeline: Pipeline::of_whole_series(scan, values), settings })
    }

    /// How many shares it can be read in. Each has whole objects.
    pub(crate) fn partitions(&self) -> usize {
        self.pipeline.partitions.len()
    }

    /// About how many rows there are.
    pub(crate) fn rows(&self) -> usize {
        self.pipeline.scan.parts.iter().map(super::Part::rows).sum()
    }

    /// The name, project and region of each object.
    pub(crate) fn objects(&self) -> Vec<[&str; 3]> {
        self.pipeline.scan.series_keys()
    }

    /// By object: the microseconds at which it was found to be gone, in order. No row says so.
    pub(crate) fn vanishings(&self) -> Vec<Vec<i64>> {
        let scan = &self.pipeline.scan;
        let mut times = scan.statement.snapshot.vanished(scan.view).into_group_map();
        self.objects().iter().map(|key| times.remove(key).unwrap_or_default()).collect()
    }

    /// No row is earlier than this.
    pub(crate) fn first_time(&self) -> Option<i64> {
        self.pipeline.scan.parts.iter().map(|part| part.block.first_time).min()
    }

    pub(crate) fn read(&self, partition: usize) -> BoxStream<'static, Result<Runs>> {
        let (values, schema) = (self.pipeline.outputs.clone(), Arc::clone(&self.settings));
        let batches =
            self.pipeline.run(partition, &values, BATCH_ROWS, &ExecutionPlanMetricsSet::new());
        let runs = batches.map(move |batch| {
            let batch = batch?;
            let mut columns: Vec<_> =
                values.iter().map(|value| value.unexpanded(&batch)).try_collect()?;
            let rest = columns.split_off(schema.fields().len());
            Ok(Runs {
                objects: rest[0].as_primitive().clone(),
                settings: record_batch(&schema, columns, batch.lengths.len())?,
                steps: rest[1..].iter().map(integers).try_collect()?,
                lengths: batch.lengths,
            })
        });
        runs.boxed()
    }
}

impl Scan {
    /// Leaves out what precedes each series' last run that begins before `time`.
    pub(in crate::provider) async fn skip_until(&mut self, time: i64) -> Result<()> {
        let wanted = [RunColumn::Min(self.view.layout().time), RunColumn::FirstRow];
        let mut kept = Vec::new();
        for parts in self.parts.chunk_by(|a, b| a.series == b.series) {
            let earlier = parts.partition_point(|part| part.block.first_time < time);
            let mut parts = parts[earlier.saturating_sub(1)..].to_vec();
            let opening = &mut parts[0];
            let runs = opening.block.segment.runs(&wanted).await?;
            let starts = integers(&runs[0])?;
            let starts = &starts.values()[opening.first_run..opening.block.runs.end];
            opening.first_run += starts.partition_point(|&start| start < time).saturating_sub(1);
            opening.first_row = integers(&runs[1])?.value(opening.first_run) as usize;
            kept.append(&mut parts);
        }
        self.parts = kept;
        Ok(())
    }
}
