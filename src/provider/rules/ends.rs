//! Finds the operators that need only the newest or the oldest rows, and narrows the scan below.
//!
//! The operators stay, so the scan need only give at least the rows that they would choose.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, IsNotNullExpr, Literal};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr, split_conjunction};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use itertools::Itertools;

use super::{Plan, column_index, window_calls};
use crate::provider::scan::{Ends, Pipeline, ScanExec};

pub(super) fn read_ends(plan: &Plan) -> Result<Option<Plan>> {
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        for (rank, count) in
            split_conjunction(filter.predicate()).into_iter().filter_map(upper_bound)
        {
            if let Some(input) = for_ranks(filter.input(), rank, count)? {
                return with_input(plan, input);
            }
        }
        return Ok(None);
    }
    narrow_input(plan, |pipeline| match plan.downcast_ref::<SortExec>() {
        Some(sort) => {
            let newest = is_newest_first(pipeline, sort.expr())?;
            Some(Ends { newest, count: sort.fetch()?, of_each_series: false })
        }
        None => for_aggregate(pipeline, plan.downcast_ref()?),
    })
}

/// For `LEAD(time) IS NULL`, once the scan has taken over both the window and the filter.
pub(super) fn read_last(plan: &Plan) -> Result<Option<Plan>> {
    ScanExec::pipeline(plan).and_then(Pipeline::narrowed_to_last).map(ScanExec::of_rows).transpose()
}

fn with_input(plan: &Plan, input: Plan) -> Result<Option<Plan>> {
    replace_children_if_necessary(Arc::clone(plan), vec![input]).map(Some)
}

fn narrow_input(plan: &Plan, ends: impl FnOnce(&Pipeline) -> Option<Ends>) -> Result<Option<Plan>> {
    let pipeline = plan.children().first().and_then(|input| ScanExec::pipeline(input));
    match pipeline.and_then(|rows| rows.narrowed(ends(rows).filter(|ends| ends.count > 0)?)) {
        Some(narrowed) => with_input(plan, ScanExec::of_rows(narrowed)?),
        None => Ok(None),
    }
}

/// `None` unless the order begins with the time.
fn is_newest_first(pipeline: &Pipeline, order: &[PhysicalSortExpr]) -> Option<bool> {
    order.first().filter(|key| pipeline.is_time(&key.expr)).map(|key| key.options.descending)
}

/// The ends for groups that are made of whole series.
fn of_groups<'a>(
    pipeline: &Pipeline,
    keys: impl IntoIterator<Item = &'a PhysicalExprRef>,
    newest: bool,
    count: usize,
) -> Option<Ends> {
    let levels: Vec<_> =
        keys.into_iter().map(|key| pipeline.key_level(key)).collect::<Option<_>>()?;
    Some(Ends { newest, count, of_each_series: !levels.is_empty() })
}

/// From `x <= 3` and the like: `x`, and the most that it can be.
fn upper_bound(condition: &PhysicalExprRef) -> Option<(&PhysicalExprRef, usize)> {
    let compared = condition.downcast_ref::<BinaryExpr>()?;
    let (value, operator, bound) = match compared.right().downcast_ref::<Literal>() {
        Some(bound) => (compared.left(), *compared.op(), bound),
        None => (compared.right(), compared.op().swap()?, compared.left().downcast_ref()?),
    };
    let bound = match bound.value() {
        ScalarValue::Int64(bound) => usize::try_from((*bound)?).ok()?,
        ScalarValue::UInt64(bound) => usize::try_from((*bound)?).ok()?,
        _ => return None,
    };
    match operator {
        Operator::Eq | Operator::LtEq => Some((value, bound)),
        Operator::Lt => Some((value, bound.checked_sub(1)?)),
        _ => None,
    }
}

/// `plan` over a narrowed scan, if `rank` is a rank by time and only `count` of them are wanted.
#[recursive::recursive]
fn for_ranks(plan: &Plan, rank: &PhysicalExprRef, count: usize) -> Result<Option<Plan>> {
    let rank = match rank.downcast_ref::<CastExpr>() {
        Some(cast) if *cast.cast_type() == DataType::Int64 => cast.expr(),
        _ => rank,
    };
    let Some(column) = column_index(rank) else {
        return Ok(None);
    };
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let input = for_ranks(projection.input(), &projection.expr()[column].expr, count)?;
        return input.map_or(Ok(None), |input| with_input(plan, input));
    }
    narrow_input(plan, |pipeline| {
        let calls = window_calls(plan)?;
        let (own, _) = calls.get(column.checked_sub(pipeline.inputs().values.len())?)?;
        let depends_on_better_rows_only = calls.iter().all(|(window, call)| {
            let name = call.fun().name();
            (matches!(name, "row_number" | "rank") || name == "dense_rank" && count == 1)
                && (window.partition_by(), window.order_by())
                    == (own.partition_by(), own.order_by())
        });
        let newest = is_newest_first(pipeline, own.order_by())?;
        of_groups(pipeline, own.partition_by(), newest, count)
            .filter(|_| depends_on_better_rows_only)
    })
}

fn for_aggregate(pipeline: &Pipeline, aggregate: &AggregateExec) -> Option<Ends> {
    if *aggregate.mode() != AggregateMode::Partial || !aggregate.group_expr().is_single() {
        return None;
    }
    let passes_all = |filter: &PhysicalExprRef| {
        filter.downcast_ref::<IsNotNullExpr>().is_some_and(|test| pipeline.is_time(test.arg()))
    };
    let keys = || aggregate.group_expr().expr().iter().map(|(key, _)| key);
    let is_constant = |arg: &PhysicalExprRef| arg.is::<Literal>() || keys().contains(arg);
    let calls = aggregate.aggr_expr().iter().filter(|call| {
        !(matches!(call.fun().name(), "min" | "max") && call.expressions().iter().all(is_constant))
    });
    let ends: Vec<bool> = calls.map(|call| takes_newest(pipeline, call)).collect::<Option<_>>()?;
    let newest = *ends.first().unwrap_or(&true);
    let suits = ends.iter().all_equal() && aggregate.filter_expr().iter().flatten().all(passes_all);
    of_groups(pipeline, keys(), newest, 1).filter(|_| suits)
}

/// Whether an aggregate takes its value from the newest row or from the oldest, if from either.
fn takes_newest(pipeline: &Pipeline, call: &AggregateFunctionExpr) -> Option<bool> {
    match call.fun().name() {
        name @ ("min" | "max") => {
            pipeline.is_time(call.expressions().first()?).then_some(name == "max")
        }
        "first_value" if !call.ignore_nulls() => is_newest_first(pipeline, call.order_bys()),
        "last_value" if !call.ignore_nulls() => Some(!is_newest_first(pipeline, call.order_bys())?),
        _ => None,
    }
}
