//! Generated rows as record batches.

use std::sync::Arc;

use datafusion::arrow::array::{
    AsArray, Int64Array, RecordBatch, StructArray, TimestampMicrosecondArray, UInt32Array,
};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::ReaderBuilder;
use serde::Serialize;

use super::reservation::Change;
use crate::store::Unit;
use crate::views::{FAILOVER_HISTORY, Failover, RESERVATION_CHANGES, View};

const BATCH_ROWS: usize = 1 << 14;
const FITS: &str = "generated rows fit their view";

/// The next batch of changes, if any are left.
pub(super) fn changes(rows: &mut impl Iterator<Item = Change>) -> Option<RecordBatch> {
    let rows = Vec::from_iter(rows.take(BATCH_ROWS));
    (!rows.is_empty()).then(|| changes_batch(&rows).expect(FITS))
}

fn changes_batch(rows: &[Change]) -> Result<RecordBatch, ArrowError> {
    let (mut settings, mut indices) = (Vec::new(), Vec::new());
    for run in rows.chunk_by(|a, b| Arc::ptr_eq(&a.settings, &b.settings)) {
        indices.resize(indices.len() + run.len(), settings.len() as u32);
        settings.push(&*run[0].settings);
    }
    let batch =
        take_record_batch(&archive(&RESERVATION_CHANGES, &settings), &UInt32Array::from(indices))?;

    let (schema, mut columns, _) = batch.into_parts();
    let times = TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| row.time));
    columns[schema.index_of("change_timestamp")?] = Arc::new(times.with_timezone("UTC"));
    let autoscale = &mut columns[schema.index_of("autoscale")?];
    let (fields, mut values, nulls) = autoscale.as_struct().clone().into_parts();
    values[0] = Arc::new(rows.iter().map(|row| row.current_slots).collect::<Int64Array>());
    *autoscale = Arc::new(StructArray::try_new(fields, values, nulls)?);
    RecordBatch::try_new(schema, columns)
}

pub(super) fn failovers(rows: &[Failover]) -> RecordBatch {
    #[derive(Serialize)]
    struct Located<'a> {
        #[serde(flatten)]
        row: &'a Failover,
        region: &'a str,
    }
    archive(
        &FAILOVER_HISTORY,
        &Vec::from_iter(rows.iter().map(|row| Located { row, region: &row.to_location })),
    )
}

/// Typed rows in the view's archive schema.
pub(super) fn archive<T: Serialize>(view: &View, rows: &[T]) -> RecordBatch {
    #[derive(Serialize)]
    struct Exact<'a, T> {
        #[serde(flatten)]
        row: &'a T,
        time_unit: &'static str,
    }
    let convert = || {
        let time_unit = Unit::Microseconds.name();
        let mut decoder = ReaderBuilder::new(view.archive_schema())
            .with_batch_size(rows.len())
            .build_decoder()?;
        decoder.serialize(&Vec::from_iter(rows.iter().map(|row| Exact { row, time_unit })))?;
        decoder.flush()
    };
    convert().ok().flatten().expect(FITS)
}
