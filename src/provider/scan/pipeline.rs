//! A scan with the operators that it has taken over: what to read, and what to compute from it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::NullHandling;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::compile::Inputs;
use super::metrics::ScanMetrics;
use super::reader::Reader;
use super::runs::RunBatch;
use super::split::Split;
use super::stage::{RunStream, Stage};
use super::{Ends, Scan, Value};
use crate::store::integers;
use crate::views::Type;

#[derive(Debug, Clone)]
pub(in crate::provider) struct Pipeline {
    pub(super) scan: Arc<Scan>,
    /// Ranges of the scan's parts.
    pub(super) partitions: Vec<Range<usize>>,
    pub(super) reversed: bool,
    /// The most rows that each partition reads.
    pub(super) limit: Option<usize>,
    pub(super) ends: Option<Ends>,
    /// If set, only rows at one of the times that this reads are read.
    pub(super) times_of: Option<Arc<Pipeline>>,
    pub(super) stages: Vec<Stage>,
    pub(super) free_slot: usize,
    pub(super) outputs: Vec<Value>,
    pub(super) schema: SchemaRef,
}

impl Pipeline {
    pub(in crate::provider) fn new(
        scan: Scan,
        outputs: Vec<Value>,
        schema: SchemaRef,
        limit: Option<usize>,
    ) -> Self {
        Self {
            partitions: scan.partitions(false),
            free_slot: scan.series_slot() + 1,
            scan: Arc::new(scan),
            reversed: false,
            limit,
            ends: None,
            times_of: None,
            stages: Vec::new(),
            outputs,
            schema,
        }
    }

    /// Rows that are never made into batches, in partitions that cut no series.
    pub(super) fn of_whole_series(scan: Scan, outputs: Vec<Value>) -> Self {
        let partitions = scan.partitions(true);
        Self { partitions, ..Self::new(scan, outputs, Schema::empty().into(), None) }
    }

    /// The last row of each series. Among rows of one time, that is the store's last.
    pub(in crate::provider) fn of_last_rows(
        scan: Scan,
        outputs: Vec<Value>,
        schema: SchemaRef,
    ) -> Self {
        Self {
            partitions: scan.one_partition(),
            stages: vec![Stage::FirstOfEach { series: scan.series_slot() }],
            reversed: true,
            ends: Some(Ends { newest: true, count: 1, of_each_series: true }),
            ..Self::new(scan, outputs, schema, None)
        }
    }

    pub(in crate::provider) fn inputs(&self) -> Inputs<'_> {
        Inputs { values: &self.outputs, schema: &self.schema }
    }

    /// Whether `expr` is the column by which each series is sorted.
    pub(in crate::provider) fn is_time(&self, expr: &PhysicalExprRef) -> bool {
        self.scan.is_sorted() && self.inputs().slot(expr) == Some(self.scan.view.layout().time)
    }

    /// The place of a column in the key of a series.
    pub(in crate::provider) fn key_level(&self, expr: &PhysicalExprRef) -> Option<usize> {
        let slot = self.inputs().slot(expr).filter(|_| self.scan.is_sorted())?;
        self.scan.series_leaves().iter().position(|&leaf| leaf == slot)
    }

    /// Whether rows have the same `keys` exactly if they are of the same series.
    pub(in crate::provider) fn is_series_key(&self, keys: &[PhysicalExprRef]) -> bool {
        let levels: Option<Vec<usize>> = keys.iter().map(|key| self.key_level(key)).collect();
        levels.is_some_and(|levels| {
            let keys = self.scan.series_keys().into_iter();
            keys.map(|key| Vec::from_iter(levels.iter().map(|&level| key[level]))).all_unique()
        })
    }

    /// Whether each row that is read comes out once.
    pub(super) fn keeps_rows(&self) -> bool {
        let changes_rows = |stage: &Stage| {
            matches!(stage, Stage::Filter(_) | Stage::Unnest { .. } | Stage::FirstOfEach { .. })
        };
        !self.stages.iter().any(changes_rows)
    }

    pub(in crate::provider) fn keeps_order(&self) -> bool {
        !self.stages.iter().any(|stage| matches!(stage, Stage::Unnest { .. }))
    }

    /// Whether what comes of a row does not depend on which other rows are read.
    pub(super) fn is_row_by_row(&self) -> bool {
        let windows =
            self.stages.iter().any(|stage| matches!(stage, Stage::Shift(_) | Stage::Running(_)));
        !windows && self.limit.is_none() && self.ends.is_none()
    }

    /// Whether leaving rows unread just leaves the same rows out.
    pub(super) fn can_cut(&self) -> bool {
        self.stages.iter().all(|stage| matches!(stage, Stage::Compute(_) | Stage::Split(_)))
    }

    pub(in crate::provider) fn is_narrowed(&self) -> bool {
        self.ends.is_some()
    }

    pub(super) fn new_slot(&mut self) -> usize {
        self.free_slot += 1;
        self.free_slot - 1
    }

    /// Compiles an expression in which a date of the time, or the like, is computed for each run.
    pub(in crate::provider) fn compile_by_days(&mut self, expr: &PhysicalExprRef) -> Result<Value> {
        if let Some(value) = self.inputs().named(expr) {
            return Ok(value.clone());
        }
        let (mut values, mut fields) = (self.outputs.clone(), self.schema.fields().to_vec());
        let expr = Arc::clone(expr).transform_down(|part| {
            let time = self.scan.view.layout().time;
            let takes_time =
                part.children().into_iter().any(|child| self.inputs().slot(child) == Some(time));
            let value = takes_time.then(|| self.inputs().compile(&part)).transpose()?;
            let Some(split) = value.and_then(|value| Split::of(&value, time, self.free_slot))
            else {
                return Ok(Transformed::no(part));
            };
            self.stages.push(Stage::Split(split));
            values.push(Value::Setting(self.new_slot()));
            fields.push(part.return_field(&self.schema)?);
            let column = Column::new(fields[values.len() - 1].name(), values.len() - 1);
            Ok(Transformed::new(Arc::new(column) as _, true, TreeNodeRecursion::Jump))
        })?;
        Inputs { values: &values, schema: &Schema::new(fields) }.compile(&expr.data)
    }

    /// Replaces the outputs. Each is computed once, however often later stages read it.
    pub(in crate::provider) fn project<'a>(
        mut self,
        exprs: impl IntoIterator<Item = &'a PhysicalExprRef>,
        schema: SchemaRef,
    ) -> Result<Self> {
        let mut outputs: Vec<Value> =
            exprs.into_iter().map(|expr| self.compile_by_days(expr)).try_collect()?;
        let mut computed = Vec::new();
        for output in outputs.iter_mut().filter(|output| matches!(output, Value::Formula(_))) {
            let slot = self.new_slot();
            let filled = if output.is_per_run() { Value::Setting(slot) } else { Value::Step(slot) };
            computed.push((slot, std::mem::replace(output, filled)));
        }
        self.stages.extend((!computed.is_empty()).then_some(Stage::Compute(computed)));
        Ok(Self { outputs, schema, ..self })
    }

    pub(in crate::provider) fn filter(mut self, condition: &PhysicalExprRef) -> Result<Self> {
        for condition in split_conjunction(condition) {
            self.stages.push(Stage::Filter(self.inputs().compile(condition)?));
        }
        Ok(self)
    }

    /// Whether a slot has a stored array, or something computed from one for each run.
    fn comes_of_stored_array(&self, slot: usize) -> bool {
        let layout = self.scan.view.layout();
        if let Some(leaf) = layout.leaves.get(slot) {
            return matches!(leaf.data_type, Type::Array(_));
        }
        let mut computed = self.stages.iter().flat_map(|stage| match stage {
            Stage::Compute(values) => values.as_slice(),
            _ => &[],
        });
        computed.find(|(own, _)| *own == slot).is_some_and(|(_, value)| {
            let is_stored =
                |input| input < layout.leaves.len() && self.comes_of_stored_array(input);
            value.is_per_run() && Value::slots([value]).into_iter().any(is_stored)
        })
    }

    /// Replaces an output by its elements, if it comes of a stored array. Others may be long.
    pub(in crate::provider) fn unnest(
        mut self,
        column: usize,
        nulls: NullHandling,
        schema: SchemaRef,
    ) -> Option<Self> {
        let is_list = matches!(self.schema.field(column).data_type(), DataType::List(_));
        let array = self.outputs[column]
            .as_slot()
            .filter(|&slot| is_list && self.comes_of_stored_array(slot))?;
        let element = self.new_slot();
        self.stages.push(Stage::Unnest { array, element, nulls });
        self.outputs[column] = Value::Setting(element);
        Some(Self { schema, ..self })
    }

    /// Reads only some rows at one end, if that leaves just the same rows out.
    pub(in crate::provider) fn narrowed(&self, ends: Ends) -> Option<Self> {
        let possible = self.can_cut() && self.is_row_by_row() && self.times_of.is_none();
        let mut narrowed = possible.then(|| self.clone())?;
        if self.scan.row_filters.is_empty() {
            narrowed.partitions = self.scan.one_partition();
        }
        Some(Self { ends: Some(ends), reversed: ends.newest, ..narrowed })
    }

    /// Reads only rows at the times that `other` reads, if that leaves just the same rows out.
    pub(in crate::provider) fn at_times_of(&self, other: &Self) -> Option<Self> {
        (self.is_row_by_row() && self.times_of.is_none()).then(|| Self {
            times_of: Some(Arc::new(other.clone())),
            partitions: self.scan.one_partition(),
            ..self.clone()
        })
    }

    pub(super) fn reads_some_times(&self) -> bool {
        self.times_of.is_some()
    }

    /// The slots that are needed before each stage, and then those of `values`.
    fn needs(&self, values: &[Value]) -> Vec<BTreeSet<usize>> {
        let mut needs = vec![Value::slots(values)];
        for stage in self.stages.iter().rev() {
            needs.push(stage.needs(&needs[needs.len() - 1]));
        }
        needs.reverse();
        needs
    }

    fn reader(
        &self,
        partition: usize,
        slots: BTreeSet<usize>,
        batch_size: usize,
        metrics: ScanMetrics,
    ) -> Reader {
        Reader::new(&self.scan, self.partitions[partition].clone(), slots, batch_size, metrics)
            .with_reversed(self.reversed)
            .with_limit(self.limit)
            .with_ends(self.ends)
    }

    /// The times of the rows that are read, in ascending order.
    async fn times(&self, batch_size: usize, metrics: &ScanMetrics) -> Result<Vec<i64>> {
        let (time, mut times) = (self.scan.view.layout().time, Vec::new());
        for partition in 0..self.partitions.len() {
            let mut reader =
                self.reader(partition, [time].into(), batch_size, metrics.only_decoded());
            while let Some(batch) = reader.next().await? {
                times.extend(integers(&RunBatch::slot(&batch.steps, time)?)?.values());
            }
        }
        times.sort_unstable();
        times.dedup();
        Ok(times)
    }

    /// A partition's batches, with the slots that `values` need.
    pub(super) fn run(
        &self,
        partition: usize,
        values: &[Value],
        batch_size: usize,
        metrics: &ExecutionPlanMetricsSet,
    ) -> RunStream {
        let metrics = ScanMetrics::new(metrics, partition, &self.scan);
        let mut needs = self.needs(values).into_iter();
        let reader =
            self.reader(partition, needs.next().unwrap_or_default(), batch_size, metrics.clone());
        let times_of = self.times_of.clone();
        let batches = stream::once(async move {
            let reader = match times_of {
                Some(other) => reader.with_times(other.times(batch_size, &metrics).await?),
                None => reader,
            };
            Result::<_>::Ok(stream::try_unfold(reader, async |mut reader| {
                Ok(reader.next().await?.map(|batch| (batch, reader)))
            }))
        });
        self.stages.iter().cloned().zip(needs).fold(
            batches.try_flatten().boxed(),
            |input, (mut stage, wanted)| {
                if self.reversed {
                    stage.reverse();
                }
                stage.apply(input, wanted)
            },
        )
    }

    /// What EXPLAIN shows, if `values` are computed.
    pub(super) fn facts(&self, values: &[Value]) -> Vec<String> {
        let (scan, needs) = (&self.scan, self.needs(values));
        let leaves = needs[0].iter().filter_map(|&slot| scan.view.layout().leaves.get(slot));
        let mut facts = vec![
            format!("view={}", scan.view.name()),
            format!("blocks={}", scan.parts.len()),
            format!("partitions={}", self.partitions.len()),
            format!("columns=[{}]", leaves.map(|leaf| &leaf.name).format(", ")),
        ];
        if !scan.filters.is_empty() {
            facts.push(format!("filters=[{}]", scan.filters.iter().format(", ")));
        }
        facts.extend(self.reversed.then(|| "reversed=true".to_owned()));
        facts.extend(self.limit.map(|limit| format!("limit={limit}")));
        facts.extend(self.ends.map(|ends| format!("ends={ends}")));
        facts.extend(self.times_of.as_ref().map(|_| "times=joined".to_owned()));
        if !self.stages.is_empty() {
            facts.push(format!("then=[{}]", self.stages.iter().format(", ")));
        }
        facts
    }
}
