//! Has the scan compute LAG and LEAD, where their partitions are its series.

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_window::lead_lag::WindowShift;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::StandardWindowFunctionExpr;
use datafusion::physical_plan::windows::{WindowExpr, WindowUDFExpr};

use itertools::Itertools;

use super::{Plan, window_calls};
use crate::provider::scan::{Pipeline, ScanExec, can_compile};

/// The scan holds back this many rows at most.
const LONGEST_SHIFT: usize = 1 << 10;

pub(super) fn shift_rows(plan: &Plan) -> Result<Option<Plan>> {
    let found = window_calls(plan).and_then(|calls| {
        let pipeline = ScanExec::pipeline(plan.children()[0]).filter(|rows| rows.can_shift())?;
        let order = calls.iter().map(|(window, _)| window.order_by()).all_equal_value().ok()?;
        let shifts = calls.into_iter().map(|(window, call)| shift(pipeline, window, call));
        Some((pipeline.clone(), order, shifts.collect::<Option<_>>()?))
    });
    let Some((rows, order, shifts)) = found else {
        return Ok(None);
    };
    ScanExec::of_rows(rows.sort_ties(order)?.shift(shifts, plan.schema())?).map(Some)
}

/// The value, how many rows later in time it is taken, and the default.
fn shift(
    pipeline: &Pipeline,
    window: &dyn WindowExpr,
    call: &WindowUDFExpr,
) -> Option<(PhysicalExprRef, isize, ScalarValue)> {
    let ([order, others @ ..], value) = (window.order_by(), call.args().first()?) else {
        return None;
    };
    let data_type = window.field().ok()?.data_type().clone();
    let suits = call.fun().inner().is::<WindowShift>()
        && pipeline.is_time(&order.expr)
        && pipeline.is_series_key(window.partition_by())
        && others.iter().map(|key| &key.expr).chain([value]).all(can_compile)
        && value.data_type(pipeline.inputs().schema).ok()? == data_type;
    let literal = |index: usize, absent: ScalarValue| match call.args().get(index) {
        Some(arg) => Some(arg.downcast_ref::<Literal>()?.value().clone()),
        None => Some(absent),
    };
    let ScalarValue::Int64(Some(distance)) = literal(1, 1_i64.into()).filter(|_| suits)? else {
        return None;
    };
    let distance =
        usize::try_from(distance.unsigned_abs()).ok().filter(|&rows| rows <= LONGEST_SHIFT)?;

    // Only the rows that the function asks for tell its direction, and whether it skips NULLs.
    let row = 2 * LONGEST_SHIFT;
    let reach = call.create_evaluator().ok()?.get_range(row, 2 * row).ok()?;
    let looks_back = (reach.start < row) != order.options.descending;
    let offset = if looks_back { -(distance as isize) } else { distance as isize };
    let default = literal(2, ScalarValue::Null)?.cast_to(&data_type).ok()?;
    (reach.len() <= distance + 1).then(|| (std::sync::Arc::clone(value), offset, default))
}
