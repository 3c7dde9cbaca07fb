//! Generated rows as record batches.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringViewArray, StructArray,
    TimestampMicrosecondArray, UInt32Array,
};
use datafusion::arrow::compute::take_record_batch;
use serde::Serialize;

use super::SECOND;
use super::jobs::Job;
use super::reservation::Change;
use crate::error::Result;
use crate::store::Unit;
use crate::views::{
    ARCHIVE_COLUMNS, JOBS_TIMELINE, RESERVATION_CHANGES, TIME_UNIT, View, batch_of,
};

pub(super) type Batches = Box<dyn Iterator<Item = RecordBatch> + Send>;

/// Makes a batch of each `count` items.
pub(super) fn of<T: 'static>(
    mut items: impl Iterator<Item = T> + Send + 'static,
    count: usize,
    batch: impl Fn(&[T]) -> Result<RecordBatch> + Send + 'static,
) -> Batches {
    Box::new(std::iter::from_fn(move || {
        let items = Vec::from_iter(items.by_ref().take(count));
        (!items.is_empty()).then(|| batch(&items).expect("generated rows fit their view"))
    }))
}

/// Rows in the view's archive schema.
pub(super) fn archive<T: Serialize>(view: &View, rows: &[T]) -> Result<RecordBatch> {
    let (_, mut columns, _) =
        batch_of(&[view.columns(), &ARCHIVE_COLUMNS].concat(), rows)?.into_parts();
    let units = std::iter::repeat_n(Unit::Microseconds.name(), rows.len());
    columns[view.archive_schema().index_of(TIME_UNIT)?] =
        Arc::new(StringViewArray::from_iter_values(units));
    Ok(RecordBatch::try_new(view.archive_schema(), columns)?)
}

/// `batch` with each row repeated, and with other values in some columns.
fn repeated(
    batch: &RecordBatch,
    counts: impl Iterator<Item = usize>,
    replaced: Vec<(&str, ArrayRef)>,
) -> Result<RecordBatch> {
    let rows = counts.zip(0..).flat_map(|(count, row)| std::iter::repeat_n(row, count));
    let (schema, mut columns, _) =
        take_record_batch(batch, &UInt32Array::from_iter_values(rows))?.into_parts();
    for (name, values) in replaced {
        match name.split_once('.') {
            None => columns[schema.index_of(name)?] = values,
            Some((name, field)) => {
                let record = &mut columns[schema.index_of(name)?];
                let (fields, mut own, nulls) = record.as_struct().clone().into_parts();
                own[fields.find(field).map_or(0, |(index, _)| index)] = values;
                *record = Arc::new(StructArray::try_new(fields, own, nulls)?);
            }
        }
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}

fn times(micros: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone("UTC"))
}

pub(super) fn changes(rows: &[Change]) -> Result<RecordBatch> {
    let runs = || rows.chunk_by(|a, b| Arc::ptr_eq(&a.settings, &b.settings));
    let settings =
        archive(&RESERVATION_CHANGES, &Vec::from_iter(runs().map(|run| &*run[0].settings)))?;
    let slots = Arc::new(rows.iter().map(|row| row.current_slots).collect::<Int64Array>());
    let times = times(rows.iter().map(|row| row.time));
    let replaced = vec![("change_timestamp", times), ("autoscale.current_slots", slots as _)];
    repeated(&settings, runs().map(<[_]>::len), replaced)
}

pub(super) fn job_seconds(jobs: &[Job]) -> Result<RecordBatch> {
    let used = Int64Array::from_iter_values(jobs.iter().flat_map(Job::use_by_second));
    let seconds =
        || jobs.iter().flat_map(|job| job.seconds.clone().map(move |second| (job, second)));
    let states = seconds()
        .map(|(job, second)| if second + 1 < job.seconds.end { "RUNNING" } else { "DONE" });
    let waiting: Int64Array = used.unary(|slot_ms| slot_ms % 97);
    let shuffled: Float64Array = used.unary(|slot_ms| (slot_ms % 41) as f64 / 100.0);
    let replaced = vec![
        ("period_start", times(seconds().map(|(_, second)| second * SECOND))),
        ("period_slot_ms", Arc::new(used) as _),
        ("period_estimated_runnable_units", Arc::new(waiting) as _),
        ("period_shuffle_ram_usage_ratio", Arc::new(shuffled) as _),
        ("state", Arc::new(StringViewArray::from_iter_values(states)) as _),
    ];
    let rows = jobs.iter().map(|job| {
        let mut row = job.row();
        row["period_start"] = row["start_time"].take();
        row
    });
    let settings = archive(&JOBS_TIMELINE, &Vec::from_iter(rows))?;
    repeated(&settings, jobs.iter().map(|job| job.seconds.clone().count()), replaced)
}
