//! A window over each row and all before it in its series, such as a running total.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray, UInt32Array,
    downcast_primitive_array, make_comparator, new_null_array,
};
use datafusion::arrow::compute::{SortOptions, cast, concat, is_not_null, take};
use datafusion::arrow::datatypes::{DataType, UInt32Type};
use datafusion::common::internal_err;
use datafusion::error::Result;
use futures::StreamExt;

use super::Value;
use super::runs::RunBatch;
use super::stage::RunStream;
use crate::store::integers;

/// What is made of the values so far that are not NULL.
#[derive(Debug, Clone, Copy)]
pub(in crate::provider) enum Fold {
    Count,
    Sum,
    Last,
    /// The one that compares so with the others.
    Extreme(Ordering),
}

/// Fills `slot` with the fold of `value`, over the series up to each row.
#[derive(Debug, Clone)]
pub(super) struct Running {
    pub fold: Fold,
    pub value: Value,
    pub data_type: DataType,
    /// The slot of the time, if each row's frame has the rows that tie with it too.
    pub peers: Option<usize>,
    /// The slot that tells series apart.
    pub series: usize,
    pub slot: usize,
}

impl Running {
    pub(super) fn apply(self, input: RunStream) -> RunStream {
        let mut carried = (None, new_null_array(&self.data_type, 1));
        input.map(move |batch| self.fill(batch?, &mut carried)).boxed()
    }

    /// `carried` is the series of the row before, and its result.
    fn fill(&self, mut batch: RunBatch, carried: &mut (Option<u32>, ArrayRef)) -> Result<RunBatch> {
        let mut values = self.value.for_rows(&batch)?;
        if let Fold::Count = self.fold {
            values = Arc::new(is_not_null(&values)?);
        }
        let values = cast(&values, &self.data_type)?;
        // The result so far goes first, as one more value.
        let values = concat(&[&carried.1, &values])?;
        let series = RunBatch::slot(&batch.settings, self.series)?;
        let mut lengths = vec![1];
        for (&series, length) in
            series.as_primitive::<UInt32Type>().values().iter().zip(&batch.lengths)
        {
            match (carried.0.replace(series) == Some(series), lengths.last_mut()) {
                (true, Some(last)) => *last += length,
                _ => lengths.push(*length),
            }
        }

        let values = values.as_ref();
        let mut results = match self.fold {
            Fold::Count | Fold::Sum => downcast_primitive_array!(
                values => totals(values, &lengths),
                other => return internal_err!("{other} cannot be added"),
            ),
            Fold::Last => chosen(values, &lengths, |_, _| true)?,
            Fold::Extreme(wanted) => {
                let compare = make_comparator(values, values, SortOptions::default())?;
                chosen(values, &lengths, |row, best| compare(row, best) == wanted)?
            }
        };
        if let Some(time) = self.peers {
            results = of_last_peers(results, &RunBatch::slot(&batch.steps, time)?, &lengths)?;
        }
        carried.1 = results.slice(batch.rows, 1);
        batch.set_step(self.slot, results.slice(1, batch.rows));
        Ok(batch)
    }
}

/// `step` of each row and the result before it, starting anew with each of the `lengths`.
fn scan<T: ArrowPrimitiveType>(
    lengths: &[usize],
    step: impl Fn(usize, Option<T::Native>) -> Option<T::Native>,
) -> PrimitiveArray<T> {
    let (mut results, mut start) = (PrimitiveArray::builder(lengths.iter().sum()), 0);
    for length in lengths {
        let mut result = None;
        for row in start..start + length {
            result = step(row, result);
            results.append_option(result);
        }
        start += length;
    }
    results.finish()
}

fn totals<T: ArrowPrimitiveType>(values: &PrimitiveArray<T>, lengths: &[usize]) -> ArrayRef {
    let add = |row, total: Option<T::Native>| match values.is_valid(row) {
        true => Some(total.unwrap_or_default().add_wrapping(values.value(row))),
        false => total,
    };
    Arc::new(scan::<T>(lengths, add).with_data_type(values.data_type().clone()))
}

fn chosen(
    values: &dyn Array,
    lengths: &[usize],
    beats: impl Fn(usize, usize) -> bool,
) -> Result<ArrayRef> {
    let nulls = values.logical_nulls();
    let choose = |row, best: Option<u32>| {
        let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        if is_valid && best.is_none_or(|best| beats(row, best as usize)) {
            Some(row as u32)
        } else {
            best
        }
    };
    Ok(take(values, &scan::<UInt32Type>(lengths, choose), None)?)
}

/// Gives tied rows, which are always in one batch, the result of the last of them. `results` and
/// `lengths` begin with the carried row, which has no time.
fn of_last_peers(results: ArrayRef, times: &ArrayRef, lengths: &[usize]) -> Result<ArrayRef> {
    let times = integers(times)?;
    let times = times.values();
    if !times.iter().zip(&times[1..]).fold(false, |any, (a, b)| any | (a == b)) {
        return Ok(results);
    }
    let (mut last_peers, mut end) = (vec![0], 0);
    for length in lengths {
        end += length;
        for peers in times[last_peers.len() - 1..end - 1].chunk_by(|a, b| a == b) {
            let after = last_peers.len() + peers.len();
            last_peers.resize(after, after as u32 - 1);
        }
    }
    Ok(take(&results, &UInt32Array::from(last_peers), None)?)
}
