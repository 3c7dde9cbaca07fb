//! A partial aggregate that looks a group up once for each stretch of rows that share their keys.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{filter, partition, take};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use itertools::Itertools;

use super::Value;
use super::runs::RunBatch;
use super::value::record_batch;

/// From this many rows in a stretch, folding it whole beats sending each row to its group.
const LONG_STRETCH: usize = 256;

/// Below this many rows in a stretch, finding stretches costs more than it saves.
const SHORT_STRETCH: usize = 4;

/// The final aggregate can spill, so groups go to it before they take more than this.
const STATE_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(in crate::provider) struct Aggregation {
    pub keys: Vec<Value>,
    pub calls: Vec<AggregateCall>,
    /// The keys, then the state of each call.
    pub schema: SchemaRef,
}

#[derive(Debug)]
pub(in crate::provider) struct AggregateCall {
    pub function: Arc<AggregateFunctionExpr>,
    pub args: Vec<Value>,
    pub filter: Option<Value>,
}

impl Aggregation {
    pub(super) fn values(&self) -> Vec<Value> {
        let operands = self.calls.iter().flat_map(|call| call.args.iter().chain(&call.filter));
        self.keys.iter().chain(operands).cloned().collect()
    }
}

/// The groups so far.
pub(super) struct Groups {
    aggregation: Arc<Aggregation>,
    /// `None` if there are no keys, and so one group.
    keys: Option<Box<dyn GroupValues>>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    count: usize,
}

/// A batch's rows, cut wherever a key changes.
struct Stretches {
    rows: Vec<Range<usize>>,
    /// Each key, with a value for each stretch.
    keys: Vec<ArrayRef>,
}

impl Groups {
    pub(super) fn try_new(aggregation: &Arc<Aggregation>) -> Result<Self> {
        let key_fields = &aggregation.schema.fields()[..aggregation.keys.len()];
        let keys = (!key_fields.is_empty())
            .then(|| new_group_values(Arc::new(Schema::new(key_fields)), &GroupOrdering::None));
        Ok(Self {
            keys: keys.transpose()?,
            accumulators: aggregation.calls.iter().map(AggregateCall::accumulator).try_collect()?,
            aggregation: Arc::clone(aggregation),
            count: 0,
        })
    }

    pub(super) fn add(&mut self, batch: &RunBatch) -> Result<()> {
        let stretches = Stretches::of(batch, &self.aggregation.keys)?;
        let mut groups = vec![0];
        self.count = match &mut self.keys {
            Some(keys) => {
                keys.intern(&stretches.keys, &mut groups)?;
                keys.len()
            }
            None => 1,
        };
        let are_long = batch.rows >= LONG_STRETCH * groups.len();
        let mut row_groups = None;
        for (call, accumulator) in self.aggregation.calls.iter().zip(&mut self.accumulators) {
            let args: Vec<_> = call.args.iter().map(|arg| arg.for_rows(batch)).try_collect()?;
            let passed = call.filter.as_ref().map(|filter| filter.for_rows(batch)).transpose()?;
            let passed = passed.as_ref().map(AsArray::as_boolean);
            if are_long && call.folds_quickly() {
                let states = call.fold(&args, passed, &stretches.rows)?;
                accumulator.merge_batch(&states, &groups, self.count)?;
            } else {
                let groups =
                    row_groups.get_or_insert_with(|| stretches.for_rows(&groups, batch.rows));
                accumulator.update_batch(&args, groups, passed, self.count)?;
            }
        }
        Ok(())
    }

    pub(super) fn is_full(&self) -> bool {
        let states = self.accumulators.iter().map(|accumulator| accumulator.size());
        states.chain(self.keys.iter().map(|keys| keys.size())).sum::<usize>() > STATE_BYTES
    }

    /// The keys and states, unless there are none.
    pub(super) fn finish(mut self) -> Result<Option<RecordBatch>> {
        if self.count == 0 {
            return Ok(None);
        }
        let mut columns = self.keys.map_or(Ok(Vec::new()), |mut keys| keys.emit(EmitTo::All))?;
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        record_batch(&self.aggregation.schema, columns, self.count).map(Some)
    }
}

impl AggregateCall {
    fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        let function = Arc::clone(&self.function);
        if function.groups_accumulator_supported() {
            return function.create_groups_accumulator();
        }
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())))
    }

    /// Whether the function has a kernel for a whole array, and a small state.
    fn folds_quickly(&self) -> bool {
        matches!(self.function.fun().name(), "count" | "sum" | "avg" | "min" | "max")
            && !self.function.is_distinct()
    }

    /// The columns of the function's state, with a row for each stretch.
    fn fold(
        &self,
        args: &[ArrayRef],
        passed: Option<&BooleanArray>,
        stretches: &[Range<usize>],
    ) -> Result<Vec<ArrayRef>> {
        let mut columns: Vec<Vec<ScalarValue>> = Vec::new();
        for rows in stretches {
            let stretch = |arg: &ArrayRef| {
                let values = arg.slice(rows.start, rows.len());
                match passed {
                    Some(passed) => filter(&values, &passed.slice(rows.start, rows.len())),
                    None => Ok(values),
                }
            };
            let mut accumulator = self.function.create_accumulator()?;
            accumulator.update_batch(&args.iter().map(stretch).collect::<Result<Vec<_>, _>>()?)?;
            let state = accumulator.state()?;
            columns.resize(state.len(), Vec::new());
            columns.iter_mut().zip(state).for_each(|(column, value)| column.push(value));
        }
        columns.into_iter().map(ScalarValue::iter_to_array).collect()
    }
}

impl Stretches {
    fn of(batch: &RunBatch, keys: &[Value]) -> Result<Self> {
        let own_form = |key: &Value| match key.is_per_run() {
            true => key.for_runs(batch),
            false => key.for_rows(batch),
        };
        let values: Vec<ArrayRef> = keys.iter().map(own_form).try_collect()?;
        let changes = |per_run: bool| {
            let columns = keys.iter().zip(&values).filter(|(key, _)| key.is_per_run() == per_run);
            match Vec::from_iter(columns.map(|(_, values)| Arc::clone(values))) {
                columns if columns.is_empty() => Result::<_>::Ok(Vec::new()),
                columns => Ok(partition(&columns)?.ranges()),
            }
        };
        let (by_run, by_row) = (changes(true)?, changes(false)?);
        if by_row.len() * SHORT_STRETCH > batch.rows {
            let for_rows = |(key, values): (&Value, ArrayRef)| match key.is_per_run() {
                true => batch.expand(&values),
                false => Ok(values),
            };
            let keys = keys.iter().zip(values).map(for_rows).try_collect()?;
            return Ok(Self { rows: (0..batch.rows).map(|row| row..row + 1).collect(), keys });
        }

        let run_starts =
            batch.lengths.iter().scan(0, |row, length| Some(std::mem::replace(row, *row + length)));
        let run_starts = Vec::from_iter(run_starts);
        let starts = by_run.iter().map(|runs| run_starts[runs.start]);
        let starts = starts.merge(by_row.iter().map(|rows| rows.start)).merge([0]).dedup();
        let first_rows = UInt32Array::from_iter_values(starts.map(|row| row as u32));
        let run_of =
            |row: u32| run_starts.partition_point(|&start| start <= row as usize) as u32 - 1;
        let first_runs: UInt32Array = first_rows.unary(run_of);
        let first = |(key, values): (&Value, &ArrayRef)| {
            take(values, if key.is_per_run() { &first_runs } else { &first_rows }, None)
        };
        let bounds = first_rows.values().iter().map(|&row| row as usize).chain([batch.rows]);
        Ok(Self {
            rows: bounds.tuple_windows().map(|(start, end)| start..end).collect(),
            keys: keys.iter().zip(&values).map(first).try_collect()?,
        })
    }

    /// A group for each row, from one for each stretch.
    fn for_rows(&self, groups: &[usize], rows: usize) -> Vec<usize> {
        let mut repeated = Vec::with_capacity(rows);
        self.rows.iter().zip(groups).for_each(|(rows, &group)| repeated.resize(rows.end, group));
        repeated
    }
}
