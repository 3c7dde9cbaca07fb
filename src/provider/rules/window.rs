//! Has the scan compute the windows whose partitions are its series, in time order.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_window::lead_lag::WindowShift;
use datafusion::functions_window::row_number::RowNumber;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Literal, lit};
use datafusion::physical_expr::window::StandardWindowFunctionExpr;
use datafusion::physical_plan::windows::{
    BoundedWindowAggExec, PlainAggregateWindowExpr, WindowExpr, WindowUDFExpr,
};
use itertools::Itertools;

use super::{Plan, window_function};
use crate::provider::scan::{Fold, Pipeline, ScanExec, SeriesWindow, can_compile};

/// The scan holds back this many rows at most.
const LONGEST_SHIFT: usize = 1 << 10;

pub(super) fn scan_windows(plan: &Plan) -> Result<Option<Plan>> {
    let found = plan.downcast_ref::<BoundedWindowAggExec>().and_then(|node| {
        let pipeline = ScanExec::pipeline(node.input()).filter(|rows| rows.has_whole_series())?;
        let order =
            node.window_expr().iter().map(|window| window.order_by()).all_equal_value().ok()?;
        let windows = node.window_expr().iter().map(|window| of_series(pipeline, &**window));
        Some((pipeline.clone(), order, windows.collect::<Option<_>>()?))
    });
    let Some((rows, order, windows)) = found else {
        return Ok(None);
    };
    rows.with_windows(windows, order, plan.schema())?.map(ScanExec::of_rows).transpose()
}

/// The window's argument, and what it makes of that.
fn of_series(
    pipeline: &Pipeline,
    window: &dyn WindowExpr,
) -> Option<(PhysicalExprRef, SeriesWindow)> {
    let (value, kind) = match window_function(window) {
        Some(call) if call.fun().inner().is::<RowNumber>() => {
            (lit(true), SeriesWindow::Running { fold: Fold::Count, has_peers: false })
        }
        Some(call) => (Arc::clone(call.args().first()?), shift(window, call)?),
        None => (window.expressions().into_iter().exactly_one().ok()?, running(window)?),
    };
    let (time, others) = window.order_by().split_first()?;
    let (given, field) = (value.data_type(pipeline.inputs().schema).ok()?, window.field().ok()?);
    let types_suit = match kind {
        SeriesWindow::Running { fold: Fold::Count, .. } => true,
        // A sum of decimals has more digits than they do.
        SeriesWindow::Running { fold: Fold::Sum, .. } if given.is_decimal() => {
            std::mem::discriminant(&given) == std::mem::discriminant(field.data_type())
        }
        SeriesWindow::Running { fold: Fold::Extreme(_), .. }
            if given.is_floating() || given.is_nested() =>
        {
            false
        }
        _ => given == *field.data_type(),
    };
    let suits = types_suit
        && pipeline.is_time(&time.expr)
        && pipeline.is_series_key(window.partition_by())
        && others.iter().map(|key| &key.expr).chain([&value]).all(can_compile);
    suits.then_some((value, kind))
}

fn running(window: &dyn WindowExpr) -> Option<SeriesWindow> {
    // This kind's frame begins with the partition.
    let aggregate =
        window.as_any().downcast_ref::<PlainAggregateWindowExpr>()?.get_aggregate_expr();
    let fold = match aggregate.fun().name() {
        "count" => Fold::Count,
        "sum" => Fold::Sum,
        "min" => Fold::Extreme(Ordering::Less),
        "max" => Fold::Extreme(Ordering::Greater),
        // GoogleSQL's LAST_VALUE with IGNORE NULLS.
        "PRESENT[Last]" => Fold::Last,
        _ => return None,
    };
    let frame = window.get_window_frame();
    let has_peers = frame.units != WindowFrameUnits::Rows;
    // DataFusion shows a window's FILTER in no other way.
    let has_filter = !format!("{window:?}").ends_with("filter: None }");
    let suits = frame.end_bound == WindowFrameBound::CurrentRow
        && (!has_peers || window.order_by().len() == 1)
        && !aggregate.is_distinct()
        && !has_filter;
    suits.then_some(SeriesWindow::Running { fold, has_peers })
}

fn shift(window: &dyn WindowExpr, call: &WindowUDFExpr) -> Option<SeriesWindow> {
    let order = window.order_by().first().filter(|_| call.fun().inner().is::<WindowShift>())?;
    let literal = |index: usize, absent: ScalarValue| match call.args().get(index) {
        Some(arg) => Some(arg.downcast_ref::<Literal>()?.value().clone()),
        None => Some(absent),
    };
    let ScalarValue::Int64(Some(distance)) = literal(1, 1_i64.into())? else {
        return None;
    };
    let distance =
        usize::try_from(distance.unsigned_abs()).ok().filter(|&rows| rows <= LONGEST_SHIFT)?;

    // Only the rows that the function asks for tell its direction, and whether it skips NULLs.
    let row = 2 * LONGEST_SHIFT;
    let reach = call.create_evaluator().ok()?.get_range(row, 2 * row).ok()?;
    let looks_back = (reach.start < row) != order.options.descending;
    let offset = if looks_back { -(distance as isize) } else { distance as isize };
    let default = literal(2, ScalarValue::Null)?.cast_to(window.field().ok()?.data_type()).ok()?;
    (reach.len() <= distance + 1).then_some(SeriesWindow::Shift { offset, default })
}
