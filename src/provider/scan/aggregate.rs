//! A partial aggregate that looks a group up once for each stretch of rows that share their keys.

use std::borrow::Cow;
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
    /// The first row of each, or `None` if each row is a stretch.
    starts: Option<Vec<usize>>,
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
        let long =
            stretches.starts.as_ref().filter(|starts| batch.rows >= LONG_STRETCH * starts.len());
        let are_whole_runs = self.aggregation.keys.iter().all(Value::is_per_run);
        let mut row_groups = None;
        for (call, accumulator) in self.aggregation.calls.iter().zip(&mut self.accumulators) {
            let by_runs = are_whole_runs && call.needs_only_runs();
            let compute =
                |value: &Value| if by_runs { value.for_runs(batch) } else { value.for_rows(batch) };
            let args: Vec<_> = call.args.iter().map(compute).try_collect()?;
            let passed = call.filter.as_ref().map(compute).transpose()?;
            let passed = passed.as_ref().map(AsArray::as_boolean);
            if by_runs {
                accumulator.update_batch(
                    &args,
                    &stretches.for_runs(&groups, batch),
                    passed,
                    self.count,
                )?;
            } else if let Some(starts) = long.filter(|_| call.folds_quickly()) {
                accumulator.merge_batch(&call.fold(&args, passed, starts)?, &groups, self.count)?;
            } else {
                let repeated = row_groups.get_or_insert_with(|| stretches.for_rows(&groups, batch));
                accumulator.update_batch(&args, repeated, passed, self.count)?;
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

    /// Whether one row of each run gives the result that all would.
    fn needs_only_runs(&self) -> bool {
        let ignores_repeats = self.function.is_distinct()
            || matches!(self.function.fun().name(), "min" | "max" | "bool_and" | "bool_or");
        ignores_repeats && self.args.iter().chain(&self.filter).all(Value::is_per_run)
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
        starts: &[usize],
    ) -> Result<Vec<ArrayRef>> {
        let mut columns: Vec<Vec<ScalarValue>> = Vec::new();
        for (&start, &end) in starts.iter().chain([&args[0].len()]).tuple_windows() {
            let stretch = |arg: &ArrayRef| {
                let values = arg.slice(start, end - start);
                match passed {
                    Some(passed) => filter(&values, &passed.slice(start, end - start)),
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
        let values: Vec<ArrayRef> = keys.iter().map(|key| key.unexpanded(batch)).try_collect()?;
        let changes = |per_run: bool| {
            let columns = keys.iter().zip(&values).filter(|(key, _)| key.is_per_run() == per_run);
            let columns = Vec::from_iter(columns.map(|(_, values)| Arc::clone(values)));
            (!columns.is_empty()).then(|| partition(&columns)).transpose()
        };
        let (by_run, by_row) = (changes(true)?, changes(false)?);
        if by_row.as_ref().is_some_and(|by_row| by_row.len() * SHORT_STRETCH > batch.rows) {
            let for_rows = |(key, values): (&Value, ArrayRef)| match key.is_per_run() {
                true => batch.expand(&values),
                false => Ok(values),
            };
            return Ok(Self {
                starts: None,
                keys: keys.iter().zip(values).map(for_rows).try_collect()?,
            });
        }

        let [by_run, by_row] = [by_run, by_row]
            .map(|own| own.into_iter().flat_map(|own| own.ranges()).map(|same| same.start));
        let run_starts = batch.starts();
        let starts =
            Vec::from_iter(by_run.map(|run| run_starts[run]).merge(by_row).merge([0]).dedup());
        let first_rows = UInt32Array::from_iter_values(starts.iter().map(|&row| row as u32));
        let first_runs = batch.runs_at(&starts);
        let first = |(key, values): (&Value, &ArrayRef)| {
            take(values, if key.is_per_run() { &first_runs } else { &first_rows }, None)
        };
        Ok(Self { starts: Some(starts), keys: keys.iter().zip(&values).map(first).try_collect()? })
    }

    /// A group for each row, from one for each stretch.
    fn for_rows<'a>(&self, groups: &'a [usize], batch: &RunBatch) -> Cow<'a, [usize]> {
        let Some(starts) = &self.starts else {
            return groups.into();
        };
        let mut repeated = Vec::with_capacity(batch.rows);
        let ends = starts[1..].iter().chain([&batch.rows]);
        ends.zip(groups).for_each(|(&end, &group)| repeated.resize(end, group));
        repeated.into()
    }

    /// The group of each run's first row.
    fn for_runs(&self, groups: &[usize], batch: &RunBatch) -> Vec<usize> {
        let stretch = |row| {
            self.starts
                .as_ref()
                .map_or(row, |starts| starts.partition_point(|&start| start <= row) - 1)
        };
        batch.starts().into_iter().map(|row| groups[stretch(row)]).collect()
    }
}
