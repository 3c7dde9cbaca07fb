//! In a join of a history to its own latest times, or the like, reads only the rows at those times.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::{Plan, column_index, column_of, window_calls};
use crate::provider::scan::{Pipeline, ScanExec};

pub(super) fn join_times(plan: &Plan) -> Result<Option<Plan>> {
    use JoinType::{Inner, Left, LeftSemi, Right, RightSemi};
    let Some(join) = plan.downcast_ref::<HashJoinExec>() else {
        return Ok(None);
    };
    // The sides whose rows matter only if they match.
    let sides: &[usize] = match join.join_type() {
        Inner | LeftSemi | RightSemi => &[0, 1],
        Right => &[0],
        Left => &[1],
        _ => &[],
    };
    let mut inputs = [join.left(), join.right()].map(Arc::clone);
    for (&side, (left, right)) in itertools::iproduct!(sides, join.on()) {
        let keys = [left, right];
        if let Some(pipeline) = ScanExec::pipeline(&inputs[side])
            && pipeline.is_time(keys[side])
            && let Some(source) = source_of_times(&inputs[1 - side], keys[1 - side])
            && let Some(narrowed) = pipeline.at_times_of(source)
        {
            inputs[side] = ScanExec::of_rows(narrowed)?;
            return replace_children_if_necessary(Arc::clone(plan), inputs.into()).map(Some);
        }
    }
    Ok(None)
}

/// The narrowed scan whose times are all the values that `expr` can have, but for NULL.
#[recursive::recursive]
fn source_of_times<'a>(plan: &'a Plan, expr: &PhysicalExprRef) -> Option<&'a Pipeline> {
    if let Some(pipeline) = ScanExec::pipeline(plan) {
        return (pipeline.is_narrowed() && pipeline.is_time(expr)).then_some(pipeline);
    }
    let index = column_index(expr)?;
    let in_input = |input: &'a Plan, index| source_of_times(input, &column_of(input, index)?);
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        source_of_times(projection.input(), &projection.expr()[index].expr)
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        in_input(filter.input(), filter.projection().as_ref().map_or(index, |kept| kept[index]))
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let partial = aggregate.input().downcast_ref::<AggregateExec>()?;
        let is_plain =
            *partial.mode() == AggregateMode::Partial && partial.group_expr().is_single();
        let call =
            partial.aggr_expr().get(index.checked_sub(partial.group_expr().expr().len())?)?;
        let is_extreme = is_plain && matches!(call.fun().name(), "min" | "max");
        source_of_times(partial.input(), call.expressions().first().filter(|_| is_extreme)?)
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        let index = join.projection.as_ref().map_or(index, |kept| kept[index]);
        match (join.join_type(), index.checked_sub(join.left().schema().fields().len())) {
            (JoinType::Inner | JoinType::Left, None) => in_input(join.left(), index),
            (JoinType::Inner | JoinType::Left, Some(index)) => in_input(join.right(), index),
            _ => None,
        }
    } else {
        window_calls(plan).and_then(|_| in_input(plan.children()[0], index))
    }
}
