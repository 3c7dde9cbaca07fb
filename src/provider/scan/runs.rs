//! Rows in the form that the store keeps them: a value of each setting for each run, and of each
//! step for each row.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, ListArray, PrimitiveArray,
    UInt32Array, downcast_primitive_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{FilterBuilder, take};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;

use super::value::{Value, passed};

/// Some runs, or parts of runs. None is empty.
///
/// Its columns are in numbered *slots*: first the view's leaves, then what the scan computes.
#[derive(Debug, Clone)]
pub(in crate::provider) struct RunBatch {
    /// The number of rows in each run.
    pub lengths: Vec<usize>,
    pub rows: usize,
    /// By slot: the columns that have a value for each run.
    pub settings: Vec<Option<ArrayRef>>,
    /// By slot: the columns that have a value for each row.
    pub steps: Vec<Option<ArrayRef>>,
}

impl RunBatch {
    /// The settings of some runs, where the rows do not matter.
    pub(super) fn of_settings(runs: usize, settings: Vec<Option<ArrayRef>>) -> Self {
        Self { lengths: vec![1; runs], rows: runs, settings, steps: Vec::new() }
    }

    pub(super) fn slot(slots: &[Option<ArrayRef>], slot: usize) -> Result<ArrayRef> {
        let filled = slots.get(slot).cloned().flatten();
        filled.ok_or_else(|| internal_datafusion_err!("the scan did not fill slot {slot}"))
    }

    pub(super) fn set_setting(&mut self, slot: usize, values: ArrayRef) {
        set(&mut self.settings, slot, values);
    }

    pub(super) fn set_step(&mut self, slot: usize, values: ArrayRef) {
        set(&mut self.steps, slot, values);
    }

    /// The first row of each run.
    pub(super) fn starts(&self) -> Vec<usize> {
        let starts =
            self.lengths.iter().scan(0, |row, length| Some(std::mem::replace(row, *row + length)));
        starts.collect()
    }

    /// The run that has each of some rows, which are in ascending order.
    pub(super) fn runs_at(&self, rows: &[usize]) -> UInt32Array {
        let (mut run, mut end) = (0, self.lengths[0]);
        UInt32Array::from_iter_values(rows.iter().map(|&row| {
            while row >= end {
                run += 1;
                end += self.lengths[run];
            }
            run as u32
        }))
    }

    /// Divides the rows into runs of `lengths`, each with the settings of one of the old `runs`.
    pub(super) fn recut(&mut self, runs: &UInt32Array, lengths: Vec<usize>) -> Result<()> {
        for setting in self.settings.iter_mut().flatten() {
            *setting = take(setting, runs, None)?;
        }
        self.lengths = lengths;
        Ok(())
    }

    /// Empties the other slots, so that they are not copied.
    pub(super) fn retain(&mut self, wanted: &BTreeSet<usize>) {
        for slots in [&mut self.settings, &mut self.steps] {
            for (slot, values) in slots.iter_mut().enumerate() {
                values.take_if(|_| !wanted.contains(&slot));
            }
        }
    }

    /// The `wanted` slots of the rows that pass `condition`.
    pub(super) fn filter(mut self, condition: &Value, wanted: &BTreeSet<usize>) -> Result<Self> {
        let keep = passed(&condition.unexpanded(&self)?)?;
        self.retain(wanted);
        if condition.is_per_run() { self.keep_runs(&keep) } else { self.keep_rows(&keep) }
    }

    pub(super) fn keep_runs(self, keep: &BooleanBuffer) -> Result<Self> {
        let rows = self.expand_bits(keep);
        self.keep_rows(&rows)
    }

    pub(super) fn keep_rows(self, keep: &BooleanBuffer) -> Result<Self> {
        if keep.count_set_bits() == self.rows {
            return Ok(self);
        }
        let mut start = 0;
        let mut lengths = self.lengths;
        for length in &mut lengths {
            let kept = keep.inner().count_set_bits_offset(keep.offset() + start, *length);
            start += std::mem::replace(length, kept);
        }
        let settings =
            filter_all(self.settings, lengths.iter().map(|&length| length > 0).collect())?;
        lengths.retain(|&length| length > 0);
        let steps = filter_all(self.steps, keep.clone())?;
        Ok(Self { rows: lengths.iter().sum(), lengths, settings, steps })
    }

    /// A value for each row, from a value for each run.
    pub(in crate::provider) fn expand(&self, values: &ArrayRef) -> Result<ArrayRef> {
        if self.rows == self.lengths.len() {
            return Ok(Arc::clone(values));
        }
        let nulls = || values.nulls().filter(|nulls| nulls.null_count() > 0);
        let nulls = || nulls().map(|nulls| NullBuffer::new(self.expand_bits(nulls.inner())));
        let values = values.as_ref();
        Ok(downcast_primitive_array!(
            values => self.expand_primitive(values, nulls()),
            DataType::Boolean => Arc::new(BooleanArray::new(self.expand_bits(values.as_boolean().values()), nulls())),
            DataType::List(_) => self.expand_lists(values.as_list(), nulls())?,
            _ => take(values, &UInt32Array::from(self.repeat(0..self.lengths.len() as u32)), None)?,
        ))
    }

    fn expand_primitive<T: ArrowPrimitiveType>(
        &self,
        values: &PrimitiveArray<T>,
        nulls: Option<NullBuffer>,
    ) -> ArrayRef {
        let repeated = self.repeat(values.values().iter().copied());
        Arc::new(
            PrimitiveArray::<T>::new(repeated.into(), nulls)
                .with_data_type(values.data_type().clone()),
        )
    }

    /// Arrow's `take` copies lists one at a time. This takes all of their elements at once.
    fn expand_lists(&self, lists: &ListArray, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let (field, offsets, values, _) = lists.clone().into_parts();
        let repeated = OffsetBuffer::<i32>::from_lengths(self.repeat(offsets.lengths()));
        let mut elements = Vec::with_capacity(repeated[self.rows] as usize);
        for (ends, &length) in
            offsets.windows(2).zip(&self.lengths).filter(|(ends, _)| ends[0] < ends[1])
        {
            (0..length).for_each(|_| elements.extend(ends[0] as u32..ends[1] as u32));
        }
        Ok(Arc::new(ListArray::try_new(
            field,
            repeated,
            take(&values, &UInt32Array::from(elements), None)?,
            nulls,
        )?))
    }

    fn expand_bits(&self, bits: &BooleanBuffer) -> BooleanBuffer {
        let mut expanded = BooleanBufferBuilder::new(self.rows);
        bits.iter().zip(&self.lengths).for_each(|(bit, &length)| expanded.append_n(length, bit));
        expanded.finish()
    }

    fn repeat<T: Copy>(&self, values: impl Iterator<Item = T>) -> Vec<T> {
        let mut repeated = Vec::with_capacity(self.rows);
        values
            .zip(&self.lengths)
            .for_each(|(value, &length)| repeated.extend(repeat_n(value, length)));
        repeated
    }
}

fn set(slots: &mut Vec<Option<ArrayRef>>, slot: usize, values: ArrayRef) {
    slots.resize(slots.len().max(slot + 1), None);
    slots[slot] = Some(values);
}

fn filter_all(
    columns: Vec<Option<ArrayRef>>,
    keep: BooleanBuffer,
) -> Result<Vec<Option<ArrayRef>>> {
    let filter = match columns.iter().flatten().count() {
        0 => return Ok(columns),
        1 => FilterBuilder::new(&keep.into()).build(),
        _ => FilterBuilder::new(&keep.into()).optimize().build(),
    };
    columns
        .into_iter()
        .map(|column| Ok(column.map(|column| filter.filter(&column)).transpose()?))
        .collect()
}
