//! Moves projections, filters and UNNEST into the scan below them.

use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};

use super::{Plan, column_of};
use crate::provider::scan::{Pipeline, ScanExec, can_compile};

pub(super) fn into_scan(plan: &Plan) -> Result<Option<Plan>> {
    let Some(pipeline) = plan.children().first().and_then(|input| ScanExec::pipeline(input)) else {
        return Ok(None);
    };
    extended(pipeline, plan)?.map(ScanExec::of_rows).transpose()
}

fn extended(pipeline: &Pipeline, plan: &Plan) -> Result<Option<Pipeline>> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>()
        && let exprs = projection.expr().iter().map(|output| &output.expr)
        && exprs.clone().all(can_compile)
    {
        pipeline.clone().project(exprs, plan.schema()).map(Some)
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>()
        && can_compile(filter.predicate())
        && plan.fetch().is_none()
    {
        let column = |index| column_of(filter.input(), index);
        let kept: Vec<PhysicalExprRef> = match filter.projection() {
            Some(kept) => kept.iter().copied().filter_map(column).collect(),
            None => (0..).map_while(column).collect(),
        };
        pipeline.clone().filter(filter.predicate())?.project(&kept, plan.schema()).map(Some)
    } else if let Some(unnest) = plan.downcast_ref::<UnnestExec>()
        && let [ListUnnest { index_in_input_schema: column, depth: 1 }] =
            *unnest.list_column_indices()
        && unnest.struct_column_indices().is_empty()
    {
        Ok(pipeline.clone().unnest(column, unnest.options().null_handling, plan.schema()))
    } else {
        Ok(None)
    }
}
