//! The scan as an `ExecutionPlan`.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr, ScalarFunctionExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput, SplitMetrics,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::{BatchSplitStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
    SortOrderPushdownResult,
};
use itertools::Itertools;

use super::metrics::ScanMetrics;
use super::reader::Reader;
use super::value::record_batch;
use super::{Scan, Value};

/// Streams a [`Scan`]'s rows, forwards or backwards.
#[derive(Debug, Clone)]
pub(in crate::provider) struct ScanExec {
    scan: Arc<Scan>,
    outputs: Arc<[Value]>,
    partitions: Vec<Range<usize>>,
    reversed: bool,
    /// The most rows that each partition gives.
    limit: Option<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(in crate::provider) fn try_new(
        scan: Arc<Scan>,
        outputs: Vec<Value>,
        schema: SchemaRef,
        limit: Option<usize>,
    ) -> Result<Self> {
        let partitions = scan.partitions();
        let properties = properties(&scan, &outputs, &schema, partitions.len(), false)?;
        let metrics = ExecutionPlanMetricsSet::new();
        Ok(Self {
            scan,
            outputs: outputs.into(),
            partitions,
            reversed: false,
            limit,
            properties,
            metrics,
        })
    }

    fn reshaped(&self, outputs: Arc<[Value]>, schema: &SchemaRef, reversed: bool) -> Result<Self> {
        let properties = properties(&self.scan, &outputs, schema, self.partitions.len(), reversed)?;
        Ok(Self { outputs, reversed, properties, ..self.clone() })
    }

    /// The output, or the field of one, that `expr` names.
    fn named(&self, expr: &dyn PhysicalExpr) -> Option<&Value> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return self.outputs.get(column.index());
        }
        let [parent, name] = ScalarFunctionExpr::try_downcast_func::<GetFieldFunc>(expr)?.args()
        else {
            return None;
        };
        self.named(parent.as_ref())?.field(name.downcast_ref::<Literal>()?.value().try_as_str()??)
    }
}

fn properties(
    scan: &Scan,
    outputs: &[Value],
    schema: &SchemaRef,
    partitions: usize,
    reversed: bool,
) -> Result<Arc<PlanProperties>> {
    let properties = PlanProperties::new(
        scan.equivalences(outputs, schema, reversed)?,
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    Ok(Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)))
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let leaves = &self.scan.view.layout().leaves;
        let read = Value::leaves(self.outputs.iter()).into_iter().map(|leaf| &leaves[leaf].name);
        let mut facts = vec![
            format!("view={}", self.scan.view.name()),
            format!("blocks={}", self.scan.parts.len()),
            format!("partitions={}", self.partitions.len()),
            format!("columns=[{}]", read.format(", ")),
        ];
        if !self.scan.filters.is_empty() {
            facts.push(format!("filters=[{}]", self.scan.filters.iter().format(", ")));
        }
        facts.extend(self.reversed.then(|| "reversed=true".to_owned()));
        facts.extend(self.limit.map(|limit| format!("limit={limit}")));
        match format {
            DisplayFormatType::TreeRender => f.write_str(&facts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), facts.join(", ")),
        }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "SlotlogScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batch_size = context.session_config().batch_size();
        let metrics = ScanMetrics::new(&self.metrics, partition, &self.scan);
        let reader = Reader::new(
            &self.scan,
            self.partitions[partition].clone(),
            &self.outputs,
            batch_size,
            metrics,
        )
        .with_reversed(self.reversed)
        .with_limit(self.limit);
        let state = (
            reader,
            Arc::clone(&self.outputs),
            self.schema(),
            BaselineMetrics::new(&self.metrics, partition),
        );
        let batches =
            futures::stream::try_unfold(state, async |(mut reader, outputs, schema, baseline)| {
                let Some(runs) = reader.next().await? else {
                    return Ok(None);
                };
                let timer = baseline.elapsed_compute().timer();
                let columns =
                    outputs.iter().map(|output| output.for_rows(&runs)).collect::<Result<_>>()?;
                let batch = record_batch(&schema, columns, runs.rows)?.record_output(&baseline);
                timer.done();
                Ok(Some((batch, (reader, outputs, schema, baseline))))
            });
        let batches = Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches));
        Ok(Box::pin(BatchSplitStream::new(
            batches,
            batch_size,
            SplitMetrics::new(&self.metrics, partition),
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let parts = args
            .partition()
            .map_or(0..self.scan.parts.len(), |partition| self.partitions[partition].clone());
        let statistics = self.scan.statistics(parts, &self.outputs, &self.schema());
        Ok(Arc::new(match self.limit {
            Some(_) => statistics.with_fetch(self.limit, 0, 1)?.to_inexact(),
            None => statistics,
        }))
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn ExecutionPlan>> {
        Some(Arc::new(Self { limit, ..self.clone() }))
    }

    fn fetch(&self) -> Option<usize> {
        self.limit
    }

    /// Takes over a projection of columns and struct fields, so that other fields are not read.
    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let outputs =
            projection.expr().iter().map(|output| self.named(output.expr.as_ref()).cloned());
        let Some(outputs) = outputs.collect() else {
            return Ok(None);
        };
        Ok(Some(Arc::new(self.reshaped(outputs, &projection.schema(), self.reversed)?)))
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> Result<SortOrderPushdownResult<Arc<dyn ExecutionPlan>>> {
        // Under a limit, the other direction would give other rows.
        if self.limit.is_none() {
            let turned =
                self.reshaped(Arc::clone(&self.outputs), &self.schema(), !self.reversed)?;
            if turned.properties.eq_properties.ordering_satisfy(order.iter().cloned())? {
                return Ok(SortOrderPushdownResult::Exact { inner: Arc::new(turned) });
            }
        }
        Ok(SortOrderPushdownResult::Unsupported)
    }
}
