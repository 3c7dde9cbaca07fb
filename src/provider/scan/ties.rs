//! Orders the rows of a series that share a time, for a window with more keys than the time.

use datafusion::arrow::array::{AsArray, UInt32Array};
use datafusion::arrow::compute::{LexicographicalComparator, SortColumn, SortOptions, take};
use datafusion::arrow::datatypes::UInt32Type;
use datafusion::error::Result;
use itertools::Itertools;

use super::Value;
use super::runs::RunBatch;
use crate::store::integers;

/// Tied rows are in one block, and so in one batch.
#[derive(Debug, Clone)]
pub(super) struct SortTies {
    /// As they go with ascending time.
    pub keys: Vec<(Value, SortOptions)>,
    pub time: usize,
    pub series: usize,
}

impl SortTies {
    pub(super) fn apply(&self, mut batch: RunBatch) -> Result<RunBatch> {
        let times = integers(&RunBatch::slot(&batch.steps, self.time)?)?;
        let times = times.values();
        if !times.iter().zip(&times[1..]).fold(false, |any, (a, b)| any | (a == b)) {
            return Ok(batch);
        }
        let column = |(key, options): &(Value, SortOptions)| {
            key.for_rows(&batch).map(|values| SortColumn { values, options: Some(*options) })
        };
        let columns: Vec<_> = self.keys.iter().map(column).try_collect()?;
        let keys = LexicographicalComparator::try_new(&columns)?;
        let series = Value::Setting(self.series).for_rows(&batch)?;
        let series = series.as_primitive::<UInt32Type>().values();
        let mut rows = Vec::from_iter(0..batch.rows);
        for tied in rows.chunk_by_mut(|&a, &b| (times[a], series[a]) == (times[b], series[b])) {
            tied.sort_by(|&a, &b| keys.compare(a, b));
        }
        if rows.is_sorted() {
            return Ok(batch);
        }

        // The rows that moved may be in other runs now.
        let runs = batch.runs_at(&Vec::from_iter(0..batch.rows));
        let runs = rows.iter().map(|&row| runs.value(row)).dedup_with_count();
        let (lengths, runs): (Vec<usize>, Vec<u32>) = runs.unzip();
        batch.recut(&runs.into(), lengths)?;
        let rows = UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32));
        for step in batch.steps.iter_mut().flatten() {
            *step = take(step, &rows, None)?;
        }
        Ok(batch)
    }
}
