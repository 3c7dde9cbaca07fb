//! The scan as an `ExecutionPlan`.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Statistics;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation, PushedDown,
};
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
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::aggregate::Groups;
use super::value::record_batch;
use super::{Aggregation, Pipeline, Value};
use crate::provider::Optimizations;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Streams a [`Pipeline`]'s rows, or a partial aggregate of them.
#[derive(Debug)]
pub(crate) struct ScanExec {
    pipeline: Pipeline,
    aggregation: Option<Arc<Aggregation>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(in crate::provider) fn of_rows(pipeline: Pipeline) -> Result<Arc<dyn ExecutionPlan>> {
        let equivalences = match pipeline.keeps_order() {
            true => pipeline.scan.equivalences(
                &pipeline.outputs,
                &pipeline.schema,
                pipeline.reversed,
            )?,
            false => EquivalenceProperties::new(Arc::clone(&pipeline.schema)),
        };
        Ok(Self::plan(pipeline, None, equivalences))
    }

    pub(in crate::provider) fn of_groups(
        pipeline: Pipeline,
        aggregation: Aggregation,
    ) -> Arc<dyn ExecutionPlan> {
        let equivalences = EquivalenceProperties::new(Arc::clone(&aggregation.schema));
        Self::plan(pipeline, Some(Arc::new(aggregation)), equivalences)
    }

    fn plan(
        pipeline: Pipeline,
        aggregation: Option<Arc<Aggregation>>,
        equivalences: EquivalenceProperties,
    ) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            equivalences,
            Partitioning::UnknownPartitioning(pipeline.partitions.len()),
            if aggregation.is_some() { EmissionType::Final } else { EmissionType::Incremental },
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Arc::new(Self {
            pipeline,
            aggregation,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// The pipeline whose rows `plan` gives, if it is such a scan.
    pub(in crate::provider) fn pipeline(plan: &Arc<dyn ExecutionPlan>) -> Option<&Pipeline> {
        plan.downcast_ref::<Self>()?.rows()
    }

    fn rows(&self) -> Option<&Pipeline> {
        self.aggregation.is_none().then_some(&self.pipeline)
    }

    fn values(&self) -> Vec<Value> {
        self.aggregation.as_ref().map_or_else(|| self.pipeline.outputs.clone(), |own| own.values())
    }

    fn batches(&self, partition: usize, batch_size: usize, baseline: BaselineMetrics) -> Batches {
        let (values, schema) = (self.values(), self.schema());
        let runs = self.pipeline.run(partition, &values, batch_size, &self.metrics);
        let Some(aggregation) = self.aggregation.clone() else {
            let batches = runs.map(move |runs| {
                let (runs, _timer) = (runs?, baseline.elapsed_compute().timer());
                let columns = values.iter().map(|value| value.for_rows(&runs)).try_collect()?;
                Ok(record_batch(&schema, columns, runs.rows)?.record_output(&baseline))
            });
            return batches.boxed();
        };
        let state = (runs.fuse(), aggregation, baseline);
        let batches = stream::try_unfold(state, async |(mut runs, aggregation, baseline)| {
            let mut groups = Groups::try_new(&aggregation)?;
            while !groups.is_full()
                && let Some(batch) = runs.try_next().await?
            {
                let _timer = baseline.elapsed_compute().timer();
                groups.add(&batch)?;
            }
            let batch = groups.finish()?.map(|batch| batch.record_output(&baseline));
            Ok(batch.map(|batch| (batch, (runs, aggregation, baseline))))
        });
        batches.boxed()
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut facts = self.pipeline.facts(&self.values());
        facts.extend(self.aggregation.as_ref().map(|_| "aggregate=partial".to_owned()));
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
        let batches =
            self.batches(partition, batch_size, BaselineMetrics::new(&self.metrics, partition));
        Ok(Box::pin(BatchSplitStream::new(
            Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)),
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
        let pipeline @ Pipeline { scan, .. } = &self.pipeline;
        let parts =
            args.partition().map_or(0..scan.parts.len(), |own| pipeline.partitions[own].clone());
        let mut statistics = scan.statistics(parts, &pipeline.outputs, &pipeline.schema);
        let at_most = |rows: usize| statistics.num_rows.min(&Precision::Inexact(rows)).to_inexact();
        let guess = match (&self.aggregation, pipeline.ends) {
            (Some(aggregation), _) if aggregation.keys.iter().all(Value::is_per_run) => {
                at_most(scan.series_count())
            }
            (_, Some(ends)) => at_most(ends.count.saturating_mul(scan.series_count())),
            _ if pipeline.reads_some_times() => at_most(scan.series_count()),
            _ if pipeline.limit.is_some() => at_most(pipeline.limit.unwrap_or(0)),
            (None, None) if pipeline.keeps_rows() => return Ok(Arc::new(statistics)),
            _ => statistics.num_rows.to_inexact(),
        };
        statistics = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(statistics.with_num_rows(guess)))
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn ExecutionPlan>> {
        let mut pipeline = self.rows().filter(|pipeline| pipeline.can_cut())?.clone();
        pipeline.limit = limit;
        Self::of_rows(pipeline).ok()
    }

    fn fetch(&self) -> Option<usize> {
        self.rows().filter(|pipeline| pipeline.can_cut())?.limit
    }

    /// Takes over a projection of columns and struct fields, so that other fields are not read.
    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let exprs = || projection.expr().iter().map(|output| &output.expr);
        let names_all =
            |pipeline: &&Pipeline| exprs().all(|expr| pipeline.inputs().named(expr).is_some());
        let project = |pipeline: &Pipeline| {
            Self::of_rows(pipeline.clone().project(exprs(), projection.schema())?)
        };
        self.rows().filter(names_all).map(project).transpose()
    }

    /// Takes the threshold that a TopK raises as it goes, so that rows below it are never built.
    fn handle_child_pushdown_result(
        &self,
        phase: FilterPushdownPhase,
        offered: ChildPushdownResult,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let filters = offered.parent_filters.iter().map(|offer| &offer.filter);
        let mut dynamic =
            filters.filter(|filter| filter.is::<DynamicFilterPhysicalExpr>()).peekable();
        let is_on = phase == FilterPushdownPhase::Post && Optimizations::of(config).push_into_scan;
        let pipeline =
            self.rows().filter(|rows| is_on && rows.limit.is_none() && dynamic.peek().is_some());
        let filtered =
            pipeline.map(|rows| Self::of_rows(dynamic.try_fold(rows.clone(), Pipeline::filter)?));
        Ok(FilterPushdownPropagation {
            filters: vec![PushedDown::No; offered.parent_filters.len()],
            updated_node: filtered.transpose()?,
        })
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> Result<SortOrderPushdownResult<Arc<dyn ExecutionPlan>>> {
        // Under a limit, the other direction would give other rows.
        if let Some(pipeline) = self
            .rows()
            .filter(|rows| rows.limit.is_none() && !rows.is_narrowed() && !rows.has_direction())
        {
            let mut turned = pipeline.clone();
            turned.reversed ^= true;
            let turned = Self::of_rows(turned)?;
            if turned.properties().eq_properties.ordering_satisfy(order.iter().cloned())? {
                return Ok(SortOrderPushdownResult::Exact { inner: turned });
            }
        }
        Ok(SortOrderPushdownResult::Unsupported)
    }
}
