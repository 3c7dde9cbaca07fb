//! Turns any correlated subquery into joins, where DataFusion can do so only for equalities.
//!
//! The subquery is run once for the whole *domain*: the distinct values that it reads from the outer
//! rows. The domain is joined in at the leaves, its columns are carried up through each node, and
//! the outer rows then look their results up. This is the method of Neumann and Kemper, "Unnesting
//! Arbitrary Queries" (2015).

use std::sync::Arc;

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, FetchType, Filter, JoinType, LogicalPlan, LogicalPlanBuilder, Operator,
    SkipType, Window, binary_expr, ident, lit, when,
};

use super::Planner;
use super::nodes::{
    aggregate, columns_of, extend, filter, join, join_same, plan_contains, project, replace,
};
use super::query::union_of;
use super::subquery::Pending;
use crate::googlesql::functions::aggregate::Over;
use crate::googlesql::functions::compare::all;
use crate::googlesql::functions::may_fail;
use crate::googlesql::mistake::{Mistake, Planned};

impl Planner<'_> {
    /// `plan` with the subquery's value for each row, and the column that has it. `rows` has all of
    /// the plan's values of `args`.
    pub(super) fn decorrelate(
        &self,
        plan: LogicalPlan,
        rows: &LogicalPlan,
        args: &[Expr],
        subquery: &Pending,
    ) -> Planned<(LogicalPlan, Expr)> {
        let can_fail = plan_contains(&subquery.plan, may_fail);
        let domain =
            Domain { planner: self, rows, args, placeholders: &subquery.placeholders, can_fail };
        let (results, keys) = if args.is_empty() {
            (subquery.plan.clone(), Vec::new())
        } else {
            domain.push(&subquery.plan)?
        };

        // The same subquery may be joined again, further up.
        let (value, names) = (self.fresh("subquery"), domain.fresh_names());
        let renamed = keys.into_iter().zip(&names).map(|(key, name)| key.alias(name));
        let results = project(
            results,
            renamed.chain([columns_of(&subquery.plan).remove(0).alias(&value)]).collect(),
        )?;
        let joined = match args {
            [] => join(plan, results, JoinType::Left, Some(lit(true)))?,
            _ => join_same(
                plan,
                results,
                JoinType::Left,
                args.iter().cloned().zip(names.into_iter().map(ident)).collect(),
            )?,
        };
        Ok((joined, ident(value)))
    }
}

struct Domain<'a> {
    planner: &'a Planner<'a>,
    rows: &'a LogicalPlan,
    args: &'a [Expr],
    placeholders: &'a [Expr],
    /// Whether the subquery fails on some ordinary values.
    can_fail: bool,
}

/// A plan, and its columns that have the domain's values.
type Pushed = (LogicalPlan, Vec<Expr>);

impl Domain<'_> {
    fn fresh_names(&self) -> Vec<String> {
        self.args.iter().map(|_| self.planner.fresh("domain")).collect()
    }

    /// A copy of the domain, with columns of its own.
    fn plan(&self) -> Planned<Pushed> {
        let names = self.fresh_names();
        let values = project(
            self.rows.clone(),
            self.args.iter().zip(&names).map(|(arg, name)| arg.clone().alias(name)).collect(),
        )?;
        let keys = Vec::from_iter(names.into_iter().map(ident));
        Ok((aggregate(values, keys.clone(), Vec::new())?, keys))
    }

    fn depends(&self, plan: &LogicalPlan) -> bool {
        plan_contains(plan, |part| self.placeholders.contains(part))
    }

    fn bound(&self, expr: &Expr, keys: &[Expr]) -> Planned<Expr> {
        let mut expr = expr.clone();
        replace(&mut expr, |part| {
            self.placeholders
                .iter()
                .position(|placeholder| placeholder == part)
                .map(|index| keys[index].clone())
        })?;
        Ok(expr)
    }

    fn all_bound(&self, exprs: &[Expr], keys: &[Expr]) -> Planned<Vec<Expr>> {
        exprs.iter().map(|expr| self.bound(expr, keys)).collect()
    }

    /// The rows that `plan` gives for each value of the domain.
    #[recursive::recursive]
    fn push(&self, plan: &LogicalPlan) -> Planned<Pushed> {
        if !self.depends(plan) {
            let (domain, keys) = self.plan()?;
            return Ok((join(domain, plan.clone(), JoinType::Inner, None)?, keys));
        }
        if let LogicalPlan::Filter(node) = plan
            && let Some(pushed) = self.push_equalities(node)?
        {
            return Ok(pushed);
        }
        let input = match plan {
            LogicalPlan::Join(node) => return self.push_join(node),
            LogicalPlan::Union(node) => return self.push_union(node),
            LogicalPlan::Limit(node) => return self.push_limit(node),
            _ => plan.inputs()[0],
        };
        let (input, keys) = self.push(input)?;
        let plan = match plan {
            LogicalPlan::Filter(node) => filter(input, self.bound(&node.predicate, &keys)?)?,
            LogicalPlan::Projection(node) => {
                project(input, [self.all_bound(&node.expr, &keys)?, keys.clone()].concat())?
            }
            LogicalPlan::Sort(_) => input,
            LogicalPlan::Unnest(node) => LogicalPlanBuilder::new(input)
                .unnest_columns_with_options(node.exec_columns.clone(), node.options.clone())?
                .build()?,
            LogicalPlan::Window(node) => {
                let mut calls = self.all_bound(&node.window_expr, &keys)?;
                for call in &mut calls {
                    if let Expr::Alias(alias) = call
                        && let Expr::WindowFunction(call) = &mut *alias.expr
                    {
                        call.params.partition_by.extend(keys.iter().cloned());
                    }
                }
                LogicalPlan::Window(Window::try_new(calls, Arc::new(input))?)
            }
            LogicalPlan::Aggregate(node)
                if !matches!(node.group_expr.first(), Some(Expr::GroupingSet(_))) =>
            {
                let grouped = aggregate(
                    input,
                    [node.group_expr.clone(), keys.clone()].concat(),
                    self.all_bound(&node.aggr_expr, &keys)?,
                )?;
                return if node.group_expr.is_empty() {
                    self.with_empty_groups(grouped, keys, &node.aggr_expr)
                } else {
                    Ok((grouped, keys))
                };
            }
            _ => {
                return Err(Mistake::unsupported(
                    "ROLLUP, CUBE or GROUPING SETS in a correlated subquery",
                ));
            }
        };
        Ok((plan, keys))
    }

    /// Where a filter equates each outer value with a column, those columns can stand for the
    /// domain, and no join is needed.
    fn push_equalities(&self, node: &Filter) -> Planned<Option<Pushed>> {
        let conditions = split_conjunction(&node.predicate);
        let equal_column = |placeholder: &Expr| {
            conditions.iter().find_map(|condition| match condition {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
                    [(left, right), (right, left)].into_iter().find_map(|(column, other)| {
                        (matches!(**column, Expr::Column(_)) && **other == *placeholder)
                            .then(|| (*condition, Expr::clone(column)))
                    })
                }
                _ => None,
            })
        };
        let found: Option<(Vec<_>, Vec<_>)> = self.placeholders.iter().map(equal_column).collect();
        // Rows outside the domain are then computed too, and must not fail.
        let Some((equalities, columns)) =
            found.filter(|_| !self.can_fail && !self.depends(&node.input))
        else {
            return Ok(None);
        };
        let others = conditions.iter().filter(|condition| !equalities.contains(condition));
        let others = others.map(|condition| self.bound(condition, &columns));
        let present = columns.iter().map(|column| Ok(column.clone().is_not_null()));
        let condition = all(Operator::And, present.chain(others).collect::<Planned<_>>()?);
        let names = self.fresh_names();
        let keys = columns.into_iter().zip(&names).map(|(column, name)| column.alias(name));
        let plan = extend(filter(LogicalPlan::clone(&node.input), condition)?, keys)?;
        Ok(Some((plan, names.into_iter().map(ident).collect())))
    }

    /// An aggregate with no GROUP BY has a row even for no rows: 0 for a count, and otherwise NULL.
    fn with_empty_groups(
        &self,
        grouped: LogicalPlan,
        keys: Vec<Expr>,
        calls: &[Expr],
    ) -> Planned<Pushed> {
        let (domain, all_keys) = self.plan()?;
        let joined = join_same(
            domain,
            grouped,
            JoinType::Left,
            all_keys.iter().cloned().zip(keys).collect(),
        )?;
        let result = |call: &Expr| {
            let name = call.schema_name().to_string();
            Ok(match call.clone().unalias() {
                Expr::AggregateFunction(call) if call.func.name() == "count" => {
                    when(ident(&name).is_null(), lit(0_i64)).otherwise(ident(&name))?.alias(name)
                }
                _ => ident(name),
            })
        };
        let results = calls
            .iter()
            .map(result)
            .chain(all_keys.iter().cloned().map(Ok))
            .collect::<Planned<_>>()?;
        Ok((project(joined, results)?, all_keys))
    }

    fn push_limit(&self, node: &datafusion::logical_expr::Limit) -> Planned<Pushed> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (node.get_skip_type()?, node.get_fetch_type()?)
        else {
            return Err(Mistake::unsupported("A LIMIT that is not a constant"));
        };
        let mut sorted = &*node.input;
        while let LogicalPlan::Limit(inner) = sorted {
            sorted = &inner.input;
        }
        let (input, keys) = self.push(&node.input)?;
        let mut order =
            if let LogicalPlan::Sort(sort) = sorted { sort.expr.clone() } else { Vec::new() };
        for key in &mut order {
            key.expr = self.bound(&key.expr, &keys)?;
        }
        let place = self.planner.fresh("place");
        let number =
            Expr::from(Over::rows(keys.clone(), order).call(row_number_udwf(), Vec::new()))
                .alias(&place);
        let numbered = LogicalPlan::Window(Window::try_new(vec![number], Arc::new(input))?);
        let last = fetch.map_or(u64::MAX, |fetch| fetch.saturating_add(skip) as u64);
        Ok((
            filter(
                numbered,
                ident(&place).gt(lit(skip as u64)).and(ident(&place).lt_eq(lit(last))),
            )?,
            keys,
        ))
    }

    fn push_union(&self, node: &datafusion::logical_expr::Union) -> Planned<Pushed> {
        let names = self.fresh_names();
        let branch = |input: &Arc<LogicalPlan>| {
            let (pushed, keys) = self.push(input)?;
            let keys = keys.into_iter().zip(&names).map(|(key, name)| key.alias(name));
            Ok(project(pushed, columns_of(input).into_iter().chain(keys).collect())?)
        };
        let union = union_of(node.inputs.iter().map(branch).collect::<Planned<_>>()?)?;
        Ok((union, names.into_iter().map(ident).collect()))
    }

    fn push_join(&self, node: &datafusion::logical_expr::Join) -> Planned<Pushed> {
        let keeps_right = matches!(node.join_type, JoinType::Right | JoinType::Full);
        let (left, left_keys) = self.push(&node.left)?;
        let (right, right_keys) = match keeps_right || self.depends(&node.right) {
            true => self.push(&node.right)?,
            false => (LogicalPlan::clone(&node.right), Vec::new()),
        };
        // Only `join_same` gives a join keys of its own.
        let same =
            |(a, b): (&Expr, &Expr)| binary_expr(a.clone(), Operator::IsNotDistinctFrom, b.clone());
        let conditions = node
            .on
            .iter()
            .map(|(a, b)| same((a, b)))
            .chain(node.filter.clone())
            .chain(left_keys.iter().zip(&right_keys).map(same));
        let condition = self.bound(&all(Operator::And, conditions.collect()), &left_keys)?;
        let joined = join(left, right, node.join_type, Some(condition))?;
        if !keeps_right {
            return Ok((joined, left_keys));
        }
        let names = self.fresh_names();
        let either = |((left, right), name): ((Expr, Expr), &String)| {
            Ok(when(left.clone().is_null(), right).otherwise(left)?.alias(name))
        };
        let keys = left_keys
            .into_iter()
            .zip(right_keys)
            .zip(&names)
            .map(either)
            .collect::<Planned<Vec<_>>>()?;
        Ok((extend(joined, keys)?, names.into_iter().map(ident).collect()))
    }
}
