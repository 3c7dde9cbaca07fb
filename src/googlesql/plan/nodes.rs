//! DataFusion's plan nodes, made from expressions whose columns are resolved already.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, JoinConstraint, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, Filter, Join, JoinType, LogicalPlan, Projection,
};

use crate::googlesql::functions::compare::group_key;
use crate::googlesql::mistake::Planned;
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

pub(super) fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: true,
        schema: Arc::new(DFSchema::empty()),
    })
}

pub(super) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub(super) fn project(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(plan)).map(LogicalPlan::Projection)
}

/// The plan's columns, and more.
pub(super) fn extend(
    plan: LogicalPlan,
    more: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let exprs = columns_of(&plan).into_iter().chain(more).collect();
    project(plan, exprs)
}

pub(super) fn filter(plan: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
    Filter::try_new(condition, Arc::new(plan)).map(LogicalPlan::Filter)
}

pub(super) fn aggregate(
    plan: LogicalPlan,
    keys: Vec<Expr>,
    aggregates: Vec<Expr>,
) -> Result<LogicalPlan> {
    Aggregate::try_new(Arc::new(plan), keys, aggregates).map(LogicalPlan::Aggregate)
}

/// An aggregate on columns, in which all NaNs are one key.
pub(super) fn group(
    mut plan: LogicalPlan,
    keys: Vec<Expr>,
    aggregates: Vec<Expr>,
) -> Planned<LogicalPlan> {
    let used: HashSet<&Column> = keys.iter().flat_map(Expr::column_refs).collect();
    let is_float_key = |column: &Column| {
        used.contains(column) && plan.schema().data_type(column).is_ok_and(DataType::is_floating)
    };
    if used.iter().copied().any(is_float_key) {
        let canonical = |column: Column| match is_float_key(&column) {
            true => Ok(group_key(Typed::new(column.clone().into(), Type::Float64))?
                .expr
                .alias_qualified(column.relation, column.name)),
            false => Ok(column.into()),
        };
        let columns = plan.schema().columns().into_iter().map(canonical).collect::<Planned<_>>()?;
        plan = project(plan, columns)?;
    }
    Ok(aggregate(plan, keys, aggregates)?)
}

/// DataFusion finds the keys in `condition` by itself.
pub(super) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    condition: Option<Expr>,
) -> Result<LogicalPlan> {
    join_by(left, right, kind, Vec::new(), condition, NullEquality::NullEqualsNothing)
}

/// A join of the rows whose keys are not distinct.
pub(super) fn join_same(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    keys: Vec<(Expr, Expr)>,
) -> Result<LogicalPlan> {
    join_by(left, right, kind, keys, None, NullEquality::NullEqualsNull)
}

fn join_by(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    keys: Vec<(Expr, Expr)>,
    condition: Option<Expr>,
    nulls: NullEquality,
) -> Result<LogicalPlan> {
    Join::try_new(
        Arc::new(left),
        Arc::new(right),
        keys,
        condition,
        kind,
        JoinConstraint::On,
        nulls,
        false,
    )
    .map(LogicalPlan::Join)
}

/// Replaces each outermost part of `expr` for which `replacement` has one.
pub(super) fn replace(
    expr: &mut Expr,
    mut replacement: impl FnMut(&Expr) -> Option<Expr>,
) -> Result<()> {
    let replaced = std::mem::take(expr).transform_down(|part| {
        Ok(match replacement(&part) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    *expr = replaced?.data;
    Ok(())
}

/// The outermost parts of `expr` that are `wanted`.
pub(super) fn find(expr: &Expr, wanted: impl Fn(&Expr) -> bool) -> Vec<Expr> {
    let mut found = Vec::new();
    let _ = expr.apply(|part| {
        let is_wanted = wanted(part);
        if is_wanted && !found.contains(part) {
            found.push(part.clone());
        }
        Ok(if is_wanted { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    });
    found
}

pub(super) fn contains(expr: &Expr, wanted: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(wanted(part))).unwrap_or(false)
}

/// Whether any expression in a plan has a part that is `wanted`.
pub(super) fn plan_contains(plan: &LogicalPlan, wanted: impl Fn(&Expr) -> bool) -> bool {
    plan.exists(|node| Ok(node.expressions().iter().any(|expr| contains(expr, &wanted))))
        .unwrap_or(false)
}

pub(super) fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_))
}

pub(super) fn is_window(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(_))
}
