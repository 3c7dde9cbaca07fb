//! Has the scan compute a partial aggregate of its rows.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use itertools::Itertools;

use super::Plan;
use crate::provider::scan::{AggregateCall, Aggregation, ScanExec, can_compile};

pub(super) fn aggregate_runs(plan: &Plan) -> Result<Option<Plan>> {
    let Some(partial) = plan.downcast_ref::<AggregateExec>() else {
        return Ok(None);
    };
    let keys = || partial.group_expr().expr().iter().map(|(key, _)| key);
    let suits = *partial.mode() == AggregateMode::Partial
        && partial.group_expr().is_single()
        && keys().chain(partial.filter_expr().iter().flatten()).all(can_compile)
        && partial.aggr_expr().iter().all(|call| {
            (call.order_bys().is_empty() || call.order_sensitivity().is_beneficial())
                && operands(call).iter().all(can_compile)
        });
    let Some(pipeline) = ScanExec::pipeline(partial.input()).filter(|_| suits) else {
        return Ok(None);
    };
    let mut pipeline = pipeline.clone();
    let keys = keys().map(|key| pipeline.compile_by_days(key)).try_collect()?;
    let compile = |expr: &PhysicalExprRef| pipeline.inputs().compile(expr);
    let calls = partial.aggr_expr().iter().zip(partial.filter_expr()).map(|(function, filter)| {
        Ok(AggregateCall {
            function: Arc::clone(function),
            args: operands(function).iter().map(compile).try_collect()?,
            filter: filter.as_ref().map(compile).transpose()?,
        })
    });
    let aggregation =
        Aggregation { keys, calls: calls.collect::<Result<_>>()?, schema: plan.schema() };
    Ok(Some(ScanExec::of_groups(pipeline, aggregation)))
}

/// What an accumulator is given: the arguments, then the keys of any ORDER BY.
fn operands(call: &AggregateFunctionExpr) -> Vec<PhysicalExprRef> {
    let order = call.order_bys().iter().map(|key| Arc::clone(&key.expr));
    call.expressions().into_iter().chain(order).collect()
}
