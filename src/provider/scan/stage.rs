//! Operators that a scan has taken over, because they cost less on runs than on rows.

use std::collections::BTreeSet;
use std::fmt;

use datafusion::arrow::array::{Array, AsArray, BooleanBufferBuilder, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::UInt32Type;
use datafusion::common::NullHandling;
use datafusion::error::Result;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::Value;
use super::running::Running;
use super::runs::RunBatch;
use super::shift::Shift;
use super::split::Split;
use super::ties::SortTies;

pub(super) type RunStream = BoxStream<'static, Result<RunBatch>>;

#[derive(Debug, Clone)]
pub(super) enum Stage {
    /// Puts each value in its slot.
    Compute(Vec<(usize, Value)>),
    Filter(Value),
    /// Repeats each run for each element of a setting that is an array.
    Unnest {
        array: usize,
        element: usize,
        nulls: NullHandling,
    },
    /// Keeps the first row of each series, which the slot `series` tells apart.
    FirstOfEach {
        series: usize,
    },
    Running(Running),
    Shift(Shift),
    SortTies(SortTies),
    Split(Split),
}

impl Stage {
    /// The slots that must be filled before the stage, if `after` must be filled after it.
    pub(super) fn needs(&self, after: &BTreeSet<usize>) -> BTreeSet<usize> {
        let (mut read, filled) = match self {
            Self::Compute(values) => (
                Value::slots(values.iter().map(|(_, value)| value)),
                values.iter().map(|(slot, _)| *slot).collect(),
            ),
            Self::FirstOfEach { series } => ([*series].into(), Vec::new()),
            Self::SortTies(ties) => {
                let keys = Value::slots(ties.keys.iter().map(|(key, _)| key));
                (&keys | &[ties.time, ties.series].into(), Vec::new())
            }
            Self::Split(split) => ([split.time].into(), vec![split.slot]),
            Self::Filter(condition) => (Value::slots([condition]), Vec::new()),
            Self::Unnest { array, element, .. } => ([*array].into(), vec![*element]),
            Self::Running(running) => {
                let mut read = Value::slots([&running.value]);
                read.extend(running.peers.into_iter().chain([running.series]));
                (read, vec![running.slot])
            }
            Self::Shift(shift) => {
                (&Value::slots([&shift.value]) | &[shift.series].into(), vec![shift.slot])
            }
        };
        read.extend(after.iter().filter(|slot| !filled.contains(slot)));
        read
    }

    /// Suits the stage to rows that come newest first.
    pub(super) fn reverse(&mut self) {
        match self {
            Self::Shift(shift) => shift.offset = -shift.offset,
            Self::SortTies(ties) => ties.keys.iter_mut().for_each(|(_, order)| *order = !*order),
            _ => {}
        }
    }

    /// `wanted` are the slots that anything later reads.
    pub(super) fn apply(self, input: RunStream, wanted: BTreeSet<usize>) -> RunStream {
        match self {
            Self::Compute(values) => input.map(move |batch| compute(batch?, &values)).boxed(),
            Self::Filter(condition) => {
                without_empty(input.map(move |batch| batch?.filter(&condition, &wanted)))
            }
            Self::Unnest { array, element, nulls } => input
                .map(move |batch| unnest(batch?, array, element, nulls, &wanted).map(stream::iter))
                .try_flatten()
                .boxed(),
            Self::FirstOfEach { series } => {
                let mut last = None;
                without_empty(input.map(move |batch| first_of_each(batch?, series, &mut last)))
            }
            Self::Running(running) => running.apply(input),
            Self::Shift(shift) => shift.apply(input),
            Self::SortTies(ties) => input.map(move |batch| ties.apply(batch?)).boxed(),
            Self::Split(split) => input.map(move |batch| split.apply(batch?, &wanted)).boxed(),
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compute(_) => f.write_str("compute"),
            Self::Split(_) => f.write_str("split"),
            Self::FirstOfEach { .. } => f.write_str("first of each"),
            Self::SortTies(_) => f.write_str("sort ties"),
            Self::Filter(_) => f.write_str("filter"),
            Self::Unnest { .. } => f.write_str("unnest"),
            Self::Running(_) => f.write_str("running"),
            Self::Shift(shift) => write!(f, "shift({})", shift.offset),
        }
    }
}

fn without_empty(batches: impl Stream<Item = Result<RunBatch>> + Send + 'static) -> RunStream {
    batches.try_filter(|batch| std::future::ready(batch.rows > 0)).boxed()
}

/// `last` is the series of the row before.
fn first_of_each(batch: RunBatch, slot: usize, last: &mut Option<u32>) -> Result<RunBatch> {
    let series = RunBatch::slot(&batch.settings, slot)?;
    let mut keep = BooleanBufferBuilder::new(batch.rows);
    for (&series, length) in series.as_primitive::<UInt32Type>().values().iter().zip(&batch.lengths)
    {
        keep.append(last.replace(series) != Some(series));
        keep.append_n(length - 1, false);
    }
    batch.keep_rows(&keep.finish())
}

fn compute(mut batch: RunBatch, values: &[(usize, Value)]) -> Result<RunBatch> {
    for (slot, value) in values {
        match value.is_per_run() {
            true => batch.set_setting(*slot, value.for_runs(&batch)?),
            false => batch.set_step(*slot, value.for_rows(&batch)?),
        }
    }
    Ok(batch)
}

/// A batch for the first elements, one for the second, and so on. Runs mostly have arrays of one
/// length, and these batches then share their rows with no copy.
fn unnest(
    mut batch: RunBatch,
    array: usize,
    element: usize,
    nulls: NullHandling,
    wanted: &BTreeSet<usize>,
) -> Result<impl Iterator<Item = Result<RunBatch>> + use<>> {
    let arrays = RunBatch::slot(&batch.settings, array)?.as_list::<i32>().clone();
    batch.retain(wanted);
    let longest = arrays.offsets().lengths().max().unwrap_or(0);
    let batches = (0..longest.max(1)).map(move |place| {
        let has_element =
            |run: usize| arrays.is_valid(run) && place < arrays.value_length(run) as usize;
        let has_null = |run: usize| match nulls {
            NullHandling::Drop => false,
            NullHandling::Preserve => place == 0 && arrays.is_null(run),
            NullHandling::PreserveAndExpandEmpty => place == 0,
        };
        let index = |run| has_element(run).then(|| arrays.offsets()[run] as u32 + place as u32);
        let indices = UInt32Array::from_iter((0..arrays.len()).map(index));
        let mut batch = batch.clone();
        batch.set_setting(element, take(arrays.values(), &indices, None)?);
        batch.keep_runs(&BooleanBuffer::collect_bool(arrays.len(), |run| {
            has_element(run) || has_null(run)
        }))
    });
    Ok(batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.rows == 0)))
}
