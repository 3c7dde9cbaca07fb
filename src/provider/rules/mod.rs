//! Physical optimizer rules that use what the store knows of its rows: that a series lies together
//! in time order, and that settings are constant over runs.
//!
//! They run before DataFusion adds sorts and repartitions.

mod aggregate;
mod ends;
mod interrupt;
mod join;
mod outer_join;
mod push;
mod spill;
mod window;

use std::sync::Arc;

use datafusion::common::config::{ConfigExtension, ConfigOptions};
use datafusion::common::extensions_options;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::windows::{
    BoundedWindowAggExec, StandardWindowExpr, WindowExpr, WindowUDFExpr,
};

pub(crate) use self::interrupt::YieldInJoins;
#[cfg(feature = "ballista")]
pub(crate) use self::outer_join::HideConstantsExec;

extensions_options! {
    /// A switch for each of slotlog's optimizer rules, such as `SET slotlog.read_ends = false`.
    /// None changes an answer.
    pub struct Optimizations {
        /// Compute projections, filters and UNNEST in the scan, once for each run where possible.
        pub push_into_scan: bool, default = true
        /// Compute LAG, LEAD and running totals over an object's history in the scan.
        pub scan_windows: bool, default = true
        /// Read only the newest or oldest rows, where a query needs no others.
        pub read_ends: bool, default = true
        /// In a join to such rows on their time, read only the rows at those times.
        pub join_times: bool, default = true
        /// Look a group up once for each stretch of rows that share their keys.
        pub aggregate_runs: bool, default = true
        /// Join by sorting, which can spill, where a hash table might take more bytes than this.
        pub largest_hash_join: Option<usize>, default = None
    }
}

impl ConfigExtension for Optimizations {
    const PREFIX: &'static str = "slotlog";
}

impl Optimizations {
    pub(crate) fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

type Plan = Arc<dyn ExecutionPlan>;

/// What replaces a node, if anything does.
type Rewrite<'a> = &'a dyn Fn(&Plan) -> Result<Option<Plan>>;

#[derive(Debug)]
struct UseRuns;

impl PhysicalOptimizerRule for UseRuns {
    fn name(&self) -> &str {
        "slotlog"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let on = Optimizations::of(config);
        let plan = rewrite(
            plan,
            &[
                (on.push_into_scan, &push::into_scan),
                (on.read_ends, &ends::read_ends),
                (on.join_times, &join::join_times),
            ],
        )?;
        // Those look through windows, aggregates and hash joins, so these have to wait.
        let plan = rewrite(
            plan,
            &[(on.scan_windows, &window::scan_windows), (on.push_into_scan, &push::into_scan)],
        )?;
        let plan = rewrite(
            plan,
            &[(on.read_ends, &ends::read_last), (on.aggregate_runs, &aggregate::aggregate_runs)],
        )?;
        let plan = match on.largest_hash_join {
            Some(bytes) => rewrite(plan, &[(true, &|plan| spill::merge_large_join(plan, bytes))])?,
            None => plan,
        };
        rewrite(plan, &[(true, &outer_join::hide_constants)])
    }
}

fn rewrite(plan: Plan, rewrites: &[(bool, Rewrite)]) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        let mut results = rewrites.iter().filter(|(on, _)| *on).map(|(_, rewrite)| rewrite(&node));
        let replacement = results.find_map(Result::transpose).transpose()?;
        Ok(replacement.map_or(Transformed::no(node), Transformed::yes))
    });
    Ok(rewritten?.data)
}

/// Adds the rules and their switches to an engine that lacks them.
pub(crate) fn with_rules(mut engine: SessionStateBuilder) -> SessionStateBuilder {
    let extensions = &mut engine.config().get_or_insert_default().options_mut().extensions;
    if extensions.get::<Optimizations>().is_none() {
        extensions.insert(Optimizations::default());
    }
    let rules = &mut engine.physical_optimizers().get_or_insert_with(PhysicalOptimizer::new).rules;
    if rules.iter().all(|rule| rule.name() != UseRuns.name()) {
        // A count that statistics answer needs no scan at all.
        let statistics = rules.iter().position(|rule| rule.name() == "aggregate_statistics");
        rules.insert(statistics.map_or(0, |place| place + 1), Arc::new(UseRuns));
    }
    engine
}

/// A reference to one of a plan's columns, if it has that many.
fn column_of(plan: &Plan, index: usize) -> Option<PhysicalExprRef> {
    Some(Arc::new(Column::new(plan.schema().fields().get(index)?.name(), index)))
}

fn column_index(expr: &PhysicalExprRef) -> Option<usize> {
    Some(expr.downcast_ref::<Column>()?.index())
}

/// The functions that a node computes, if it is a window with none but such as LAG and RANK.
fn window_calls(plan: &Plan) -> Option<Vec<(&dyn WindowExpr, &WindowUDFExpr)>> {
    let windows = plan.downcast_ref::<BoundedWindowAggExec>()?.window_expr().iter();
    windows.map(|window| Some((&**window, window_function(&**window)?))).collect()
}

fn window_function(window: &dyn WindowExpr) -> Option<&WindowUDFExpr> {
    let function = window.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
    function.as_any().downcast_ref()
}
