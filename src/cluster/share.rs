//! Lets Ballista deal a scan's partitions out among its tasks.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::StreamingTableExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::{StreamExt, TryStreamExt};

use crate::provider::ScanExec;

pub(super) type Plan = Arc<dyn ExecutionPlan>;

/// A plan of one process, made fit for many. It is unchanged if it has no scan of ours.
pub(super) fn for_cluster(plan: Plan) -> Result<Transformed<Plan>> {
    plan.transform_up(state_window_order)?.data.transform_up(|node| {
        if node.is::<ScanExec>() || node.is::<StreamingTableExec>() {
            return ShareExec::whole(node).map(Transformed::yes);
        }
        // Ballista makes a shuffle of a repartition, and a shuffle keeps no order.
        let Some((repartition, order)) =
            node.downcast_ref::<RepartitionExec>().zip(node.output_ordering())
        else {
            return Ok(Transformed::no(node));
        };
        let shuffle = RepartitionExec::try_new(
            Arc::clone(repartition.input()),
            repartition.partitioning().clone(),
        )?;
        let sorted =
            SortExec::new(order.clone(), Arc::new(shuffle)).with_preserve_partitioning(true);
        Ok(Transformed::yes(Arc::new(sorted) as Plan))
    })
}

/// A window must know that its partitions are in order. A shuffle forgets constants and all orders
/// but one, so this states the order with a sort that moves no row.
fn state_window_order(node: Plan) -> Result<Transformed<Plan>> {
    let whole = node.downcast_ref::<WindowAggExec>().map(WindowAggExec::partition_by_sort_keys);
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::partition_by_sort_keys);
    let Some(by_keys) = whole.or(bounded).transpose()? else {
        return Ok(Transformed::no(node));
    };
    let input = node.children()[0];
    let known = input.output_ordering().into_iter().flatten().cloned();
    let Some(order) = LexOrdering::new(by_keys.into_iter().chain(known)) else {
        return Ok(Transformed::no(node));
    };
    let sorted = SortExec::new(order, Arc::clone(input)).with_preserve_partitioning(true);
    replace_children_if_necessary(node, vec![Arc::new(sorted)]).map(Transformed::yes)
}

/// Gives those partitions of a scan whose numbers its input gives.
///
/// Ballista narrows a task's input only where it comes from files or from memory, so the numbers
/// come from memory.
#[derive(Debug)]
pub(super) struct ShareExec {
    pub scan: Plan,
    numbers: Plan,
    properties: Arc<PlanProperties>,
}

impl ShareExec {
    fn whole(scan: Plan) -> Result<Plan> {
        let schema = Arc::new(Schema::new(vec![Field::new("partition", DataType::UInt64, false)]));
        let numbers = (0..scan.output_partitioning().partition_count() as u64).map(|number| {
            let column = Arc::new(UInt64Array::from(vec![number]));
            Ok(vec![RecordBatch::try_new(Arc::clone(&schema), vec![column])?])
        });
        let numbers = numbers.collect::<Result<Vec<_>>>()?;
        Ok(Self::of(scan, MemorySourceConfig::try_new_exec(&numbers, schema, None)?))
    }

    pub(super) fn of(scan: Plan, numbers: Plan) -> Plan {
        let shares =
            Partitioning::UnknownPartitioning(numbers.output_partitioning().partition_count());
        let properties =
            Arc::new(PlanProperties::clone(scan.properties()).with_partitioning(shares));
        Arc::new(Self { scan, numbers, properties })
    }
}

impl DisplayAs for ShareExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of ", self.name())?;
        self.scan.fmt_as(format, f)
    }
}

impl ExecutionPlan for ShareExec {
    fn name(&self) -> &str {
        "ShareExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.numbers]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::of(Arc::clone(&self.scan), Arc::clone(&children[0])))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        share: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (numbers, scan) =
            (self.numbers.execute(share, Arc::clone(&context))?, Arc::clone(&self.scan));
        let partitions = numbers.map(move |batch| {
            let number = batch?.column(0).as_primitive::<UInt64Type>().value(0);
            scan.execute(number as usize, Arc::clone(&context))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), partitions.try_flatten())))
    }
}
