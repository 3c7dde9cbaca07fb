//! GROUP BY, and the plan node that computes aggregates.

use super::select::refuse_aggregates;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{Expr, GroupingSet, LogicalPlan, ident, lit};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr};
use itertools::Itertools;

use super::Planner;
use super::nodes::{contains, extend, filter, find, group, is_aggregate, is_window, replace};
use super::query::by_position;
use super::scope::{Env, Named, pick};
use crate::googlesql::functions::compare::check_groupable;
use crate::googlesql::limits;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;

/// A GROUP BY clause.
#[derive(Default)]
pub(super) struct Grouping {
    keys: Vec<Expr>,
    /// For ROLLUP, CUBE and GROUPING SETS: the keys of each set, by their place in `keys`.
    sets: Option<Vec<Vec<usize>>>,
}

impl Planner<'_> {
    pub(super) fn grouping(
        &self,
        group_by: &GroupByExpr,
        columns: &[Named],
        env: Env,
    ) -> Planned<Option<Grouping>> {
        let mut keys = Vec::new();
        let mut add = |value: Typed| -> Planned<usize> {
            refuse_aggregates(&value.expr, "GROUP BY")?;
            check_groupable(&value.kind)?;
            let key = value.expr;
            Ok(keys.iter().position(|known| *known == key).unwrap_or_else(|| {
                keys.push(key);
                keys.len() - 1
            }))
        };
        let items = match group_by {
            GroupByExpr::Expressions(items, _) if items.is_empty() => return Ok(None),
            GroupByExpr::Expressions(items, _) => items,
            GroupByExpr::All(_) => {
                let is_key = |expr: &Expr| {
                    expr.any_column_refs()
                        && !contains(expr, |part| is_aggregate(part) || is_window(part))
                };
                columns
                    .iter()
                    .filter(|column| is_key(&column.value.expr))
                    .try_for_each(|column| add(column.value.clone()).map(drop))?;
                return Ok(Some(Grouping { keys, sets: None }));
            }
        };
        // A position or a bare alias means the select list. Nothing else here does.
        let mut set = |exprs: &[ast::Expr]| -> Planned<Vec<usize>> {
            let key = |expr: &ast::Expr| {
                let alias = if let ast::Expr::Identifier(name) = expr {
                    pick(columns, &name.value)?
                } else {
                    by_position(expr, columns)?
                };
                add(alias.cloned().map_or_else(|| self.expr(expr, env), Ok)?)
            };
            exprs.iter().map(key).collect()
        };
        let mut sets = vec![Vec::new()];
        for item in items {
            let mut lists = |lists: &[Vec<ast::Expr>]| {
                lists.iter().map(|exprs| set(exprs)).collect::<Planned<Vec<_>>>()
            };
            let choices: Vec<Vec<usize>> = match item {
                ast::Expr::GroupingSets(sets) => lists(sets)?,
                ast::Expr::Rollup(levels) => lists(levels).map(|levels| {
                    (0..=levels.len()).rev().map(|depth| levels[..depth].concat()).collect()
                })?,
                ast::Expr::Cube(sides) => lists(sides)?
                    .into_iter()
                    .powerset()
                    .map(|chosen| chosen.concat())
                    .take(limits::SELECTS + 1)
                    .collect(),
                ast::Expr::Tuple(exprs) => vec![set(exprs)?],
                key => vec![set(std::slice::from_ref(key))?],
            };
            if sets.len() * choices.len() > limits::SELECTS {
                refuse!("GROUP BY has more grouping sets than the limit of {}", limits::SELECTS);
            }
            sets = sets
                .iter()
                .cartesian_product(&choices)
                .map(|(a, b)| a.iter().chain(b).copied().unique().collect())
                .collect();
        }
        let is_plain = !items.iter().any(|item| {
            matches!(item, ast::Expr::GroupingSets(_) | ast::Expr::Rollup(_) | ast::Expr::Cube(_))
        });
        Ok(Some(Grouping { keys, sets: (!is_plain).then_some(sets) }))
    }

    /// Groups the rows. `exprs` then read the keys and the aggregates as columns.
    pub(super) fn aggregate(
        &self,
        plan: LogicalPlan,
        grouping: Grouping,
        exprs: &mut [&mut Expr],
    ) -> Planned<LogicalPlan> {
        let written = Vec::from_iter(
            grouping
                .keys
                .iter()
                .cloned()
                .chain(exprs.iter().flat_map(|expr| find(expr, is_aggregate)).unique()),
        );
        let mut computed = written.clone();
        let mut plan = self.attach(plan, &mut computed)?;
        let (keys, calls) = computed.split_at_mut(grouping.keys.len());

        let mut new_columns = Vec::new();
        for key in keys.iter_mut().filter(|key| !matches!(key, Expr::Column(_))) {
            let name = self.fresh("key");
            new_columns.push(std::mem::replace(key, ident(&name)).alias(name));
        }
        if !new_columns.is_empty() {
            plan = extend(plan, new_columns)?;
        }
        let mut results = keys.to_vec();
        for call in calls.iter_mut() {
            if let Expr::AggregateFunction(call) = call
                && call.func.name() == "grouping"
            {
                replace(&mut call.params.args[0], |part| {
                    grouping
                        .keys
                        .iter()
                        .position(|key| key == part)
                        .map(|index| keys[index].clone())
                })?;
            }
            let name = self.fresh("aggregate");
            *call = std::mem::take(call).alias(&name);
            results.push(ident(name));
        }
        let keys = match &grouping.sets {
            Some(sets) => {
                let sets =
                    sets.iter().map(|set| set.iter().map(|&index| keys[index].clone()).collect());
                vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.collect()))]
            }
            None => keys.to_vec(),
        };
        let mut calls = calls.to_vec();
        let rows = self.fresh("rows");
        if keys.is_empty() && calls.is_empty() || grouping.sets.is_some() {
            calls.push(count(lit(1_i64)).alias(&rows));
        }
        let mut plan = group(plan, keys, calls)?;
        if grouping.sets.is_some() {
            // With no rows there is no grand total either.
            plan = filter(plan, ident(rows).gt(lit(0_i64)))?;
        }

        for expr in exprs {
            let is_constant = |part: &Expr| matches!(part, Expr::Literal(..));
            replace(expr, |part| {
                written
                    .iter()
                    .position(|known| known == part && !is_constant(part))
                    .map(|index| results[index].clone())
            })?;
            if let Some(column) =
                expr.column_refs().into_iter().find(|column| !plan.schema().has_column(column))
            {
                refuse!(
                    "The column {} is neither grouped nor aggregated",
                    column.name.split('#').next().unwrap_or_default()
                );
            }
        }
        Ok(plan)
    }
}
