//! Chooses a segment's runs from its runs file alone, before any step is decoded.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{self, ScalarValue};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use super::metrics::ScanMetrics;
use super::runs::RunBatch;
use super::value::{Formula, passed};
use super::{Scan, Value};
use crate::store::{RunColumn, Segment, integers};

/// A filter that has to be computed for each row, unless a run's bounds rule it out.
#[derive(Debug)]
pub(super) struct RowFilter {
    pub value: Value,
    test: Option<(BoundsTest, Arc<Formula>)>,
}

/// How a run's least and greatest values can show that none of its rows passes.
#[derive(Debug)]
enum BoundsTest {
    /// The filter compares a step with a setting, so that if any value passes, one of these does.
    EitherPasses,
    Pruning(PruningPredicate),
}

impl RowFilter {
    pub(super) fn new(value: Value) -> Self {
        let Value::Formula(formula) = &value else {
            return Self { value, test: None };
        };
        let pruning = || {
            let builder =
                PruningPredicateBuilder::new().with_file_schema(Arc::clone(&formula.schema));
            let predicate = builder.try_build(Arc::clone(&formula.expr)).ok()?;
            (!predicate.always_true()).then_some(BoundsTest::Pruning(predicate))
        };
        let test = is_threshold(formula).then_some(BoundsTest::EitherPasses).or_else(pruning);
        Self { test: test.map(|test| (test, Arc::clone(formula))), value }
    }
}

/// Whether a formula is `step < setting`, or the like, where the step may be cast to a float.
fn is_threshold(formula: &Formula) -> bool {
    // GoogleSQL compares floats by functions with these names, since its NaN is not Arrow's.
    let call = formula.expr.downcast_ref::<ScalarFunctionExpr>().map(|call| call.name().to_owned());
    let operator = formula.expr.downcast_ref::<BinaryExpr>().map(|binary| binary.op().to_string());
    let is_input = |side: &&PhysicalExprRef| match side.downcast_ref::<CastExpr>() {
        Some(cast) => cast.cast_type().is_floating() && cast.expr().is::<Column>(),
        None => side.is::<Column>(),
    };
    call.or(operator).is_some_and(|name| matches!(&*name, "<" | "<=" | ">" | ">="))
        && formula.expr.children().iter().all(is_input)
        && matches!(&formula.inputs[..], [Value::Step(_), other] | [other, Value::Step(_)] if other.is_per_run())
}

/// The runs of one segment that a partition reads.
pub(super) struct Selection {
    /// In ascending order.
    runs: Vec<u32>,
    first_rows: Int64Array,
    lengths: Int64Array,
    first_times: Int64Array,
    last_times: Int64Array,
}

/// A run that is selected.
#[derive(Debug, Clone)]
pub(super) struct Run {
    pub number: usize,
    pub rows: Range<usize>,
    pub first_time: i64,
    pub last_time: i64,
}

impl Selection {
    /// Filters see only `candidates`, so that no row that is out of scope can make one fail.
    pub(super) async fn load(
        scan: &Scan,
        segment: &Segment,
        candidates: Vec<Range<usize>>,
        metrics: &ScanMetrics,
    ) -> Result<Self> {
        let time = scan.view.layout().time;
        let places =
            [RunColumn::FirstRow, RunColumn::Rows, RunColumn::Min(time), RunColumn::Max(time)];
        let places = segment.runs(&places).await?;
        let mut this = Self {
            runs: candidates.into_iter().flatten().map(|run| run as u32).collect(),
            first_rows: integers(&places[0])?,
            lengths: integers(&places[1])?,
            first_times: integers(&places[2])?,
            last_times: integers(&places[3])?,
        };
        this.runs.sort_unstable();

        let rows_before = this.rows();
        let (firsts, lasts) = (this.first_times.values(), this.last_times.values());
        this.runs.retain(|&run| scan.window.overlaps(firsts[run as usize], lasts[run as usize]));
        let rows_in_window = this.rows();
        metrics.skipped_by_time.add(rows_before - rows_in_window);

        for filter in &scan.run_filters {
            if !this.runs.is_empty() {
                let keep = passed(&this.compute(segment, filter).await?)?;
                this.keep(keep.iter());
            }
        }
        for (test, formula) in scan.row_filters.iter().filter_map(|filter| filter.test.as_ref()) {
            if this.runs.is_empty() {
                break;
            }
            let bounds = this.bounds(segment, formula).await?;
            match test {
                BoundsTest::EitherPasses => {
                    this.keep((&bounds.passes(0)? | &bounds.passes(1)?).iter())
                }
                // Bounds that cannot be compared only mean that nothing is skipped.
                BoundsTest::Pruning(predicate) => {
                    this.keep(predicate.prune(&bounds).into_iter().flatten())
                }
            }
        }
        metrics.skipped_by_run.add(rows_in_window - this.rows());
        Ok(this)
    }

    /// The selected runs among `runs`.
    pub(super) fn within(&self, runs: Range<usize>) -> impl DoubleEndedIterator<Item = Run> {
        let place = |run: usize| self.runs.partition_point(|&other| (other as usize) < run);
        self.runs[place(runs.start)..place(runs.end)].iter().map(|&number| {
            let number = number as usize;
            let first_row = self.first_rows.value(number) as usize;
            Run {
                number,
                rows: first_row..first_row + self.lengths.value(number) as usize,
                first_time: self.first_times.value(number),
                last_time: self.last_times.value(number),
            }
        })
    }

    fn rows(&self) -> usize {
        self.runs.iter().map(|&run| self.lengths.value(run as usize) as usize).sum()
    }

    fn keep(&mut self, mut keep: impl Iterator<Item = bool>) {
        self.runs.retain(|_| keep.next().unwrap_or(true));
    }

    /// Some columns of the runs file, for the runs that are still selected.
    async fn read(&self, segment: &Segment, columns: &[RunColumn]) -> Result<Vec<ArrayRef>> {
        let columns = segment.runs(columns).await?;
        let (first, count) = (self.runs[0] as usize, self.runs.len());
        if self.runs[count - 1] as usize == first + count - 1 {
            return Ok(columns.iter().map(|column| column.slice(first, count)).collect());
        }
        let runs = UInt32Array::from(self.runs.clone());
        columns.iter().map(|column| Ok(take(column, &runs, None)?)).collect()
    }

    async fn compute(&self, segment: &Segment, value: &Value) -> Result<ArrayRef> {
        let leaves = Value::slots([value]);
        let columns = Vec::from_iter(leaves.iter().copied().map(RunColumn::Setting));
        let mut settings = vec![None; segment.view.layout().time];
        for (leaf, column) in leaves.into_iter().zip(self.read(segment, &columns).await?) {
            settings[leaf] = Some(column);
        }
        value.for_runs(&RunBatch::of_settings(self.runs.len(), settings))
    }

    async fn bounds<'a>(&self, segment: &Segment, formula: &'a Formula) -> Result<Bounds<'a>> {
        let mut inputs = Vec::new();
        for input in &formula.inputs {
            inputs.push(match input {
                Value::Step(leaf) => {
                    Some(self.read(segment, &[RunColumn::Min(*leaf), RunColumn::Max(*leaf)]).await?)
                }
                _ if input.is_per_run() => Some(vec![self.compute(segment, input).await?; 2]),
                _ => None,
            });
        }
        Ok(Bounds { formula, inputs, runs: self.runs.len() })
    }
}

/// The least and greatest value of each of a formula's inputs, in each run.
struct Bounds<'a> {
    formula: &'a Formula,
    inputs: Vec<Option<Vec<ArrayRef>>>,
    runs: usize,
}

impl Bounds<'_> {
    /// The runs for which the formula is true of the least values (0), or of the greatest (1).
    fn passes(&self, end: usize) -> Result<BooleanBuffer> {
        let inputs = self.inputs.iter().flatten().map(|ends| Arc::clone(&ends[end]));
        passed(&self.formula.evaluate(inputs.collect(), self.runs)?)
    }

    fn of(&self, column: &common::Column, end: usize) -> Option<ArrayRef> {
        let input = self.formula.schema.index_of(&column.name).ok()?;
        Some(Arc::clone(&self.inputs[input].as_ref()?[end]))
    }
}

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, column: &common::Column) -> Option<ArrayRef> {
        self.of(column, 0)
    }

    fn max_values(&self, column: &common::Column) -> Option<ArrayRef> {
        self.of(column, 1)
    }

    fn num_containers(&self) -> usize {
        self.runs
    }

    fn null_counts(&self, _: &common::Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &common::Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
