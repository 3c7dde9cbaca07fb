//! Subqueries in expressions.
//!
//! One over a single array becomes a function of that array. Any other is reduced to one value, and
//! leaves a stand-in in its expression until [`Planner::attach`] joins it to the rows that need it.

use std::sync::Arc;

use datafusion::common::Spans;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, ident, lit, try_cast,
};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, SetExpr};

use super::nodes::{
    aggregate, columns_of, contains, find, is_aggregate, is_window, join, plan_contains, project,
    replace,
};
use super::query::order_by;
use super::scope::{Env, Outer, Scope};
use super::select::{is_distinct, is_foreign, refuse_aggregates, row_of};
use super::unnest::{is_array, pass_captured};
use super::{Planner, Relation};
use crate::googlesql::functions::aggregate::{Aggregation, SortKey, array_agg};
use crate::googlesql::functions::array::{make_array, only_element};
use crate::googlesql::functions::compare::{compare, group_key};
use crate::googlesql::functions::conditional::coalesce;
use crate::googlesql::functions::elements::Elements;
use crate::googlesql::functions::{self, Call};
use crate::googlesql::mistake::Planned;
use crate::googlesql::typed::Typed;

/// What an expression wants of a subquery.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Scalar,
    Exists,
    Array,
    /// An array in any order, for IN.
    Members,
}

/// A subquery that waits to be joined. Its plan has one column, and at most one row.
#[derive(Debug, Clone)]
pub(super) struct Pending {
    pub plan: LogicalPlan,
    /// The placeholders that the stand-in's arguments give values to.
    pub placeholders: Vec<Expr>,
}

/// `value IN (query)`, where the query does not depend on the row.
pub(super) struct Membership {
    value: Typed,
    members: Relation,
}

/// The SELECT of a subquery that has one array in FROM, and nothing that needs a plan.
fn over_one_array<'a>(query: &'a ast::Query, env: Env) -> Option<&'a ast::Select> {
    let SetExpr::Select(select) = &*query.body else {
        return None;
    };
    let simple = query.with.is_none()
        && query.pipe_operators.is_empty()
        && query.fetch.is_none()
        && matches!(select.from.as_slice(), [only] if only.joins.is_empty() && is_array(&only.relation, env))
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && select.having.is_none()
        && select.qualify.is_none();
    (simple && !is_foreign(select)).then_some(select)
}

fn is_not_empty(array: Typed) -> Planned<Typed> {
    compare(Operator::Gt, functions::call("ARRAY_LENGTH", [array])?, Typed::int(0))
}

impl Planner<'_> {
    pub(super) fn subquery(&self, query: &ast::Query, purpose: Use, env: Env) -> Planned<Typed> {
        if let Some(select) = over_one_array(query, env)
            && let Some(value) = self.array_subquery(query, select, purpose, env)?
        {
            return Ok(value);
        }
        let (outer, scope) = (Outer::new(env), Scope::default());
        let relation = self.query(query, outer.inside(&scope))?;
        let (placeholders, args): (Vec<_>, Vec<_>) = outer.captured.take().into_iter().unzip();
        let pend = |plan: LogicalPlan, value: Typed| {
            let name = self.fresh("subquery");
            let plan = project(plan, vec![value.expr.alias(&name)])?;
            self.subqueries
                .borrow_mut()
                .insert(name.clone(), Pending { plan, placeholders: placeholders.clone() });
            Call::new(name, args.clone()).stand_in(value.kind)
        };
        // Enough rows to tell none from one, or one from several.
        let first_rows = |plan: LogicalPlan, count| match placeholders.is_empty() {
            true => LogicalPlanBuilder::new(plan).limit(0, Some(count))?.build(),
            false => Ok(plan),
        };
        let reduce = |plan: LogicalPlan, mut value: Typed| {
            let calls = find(&value.expr, is_aggregate);
            let names = Vec::from_iter(calls.iter().map(|_| self.fresh("aggregate")));
            replace(&mut value.expr, |part| {
                calls.iter().position(|call| call == part).map(|index| ident(&names[index]))
            })?;
            pend(
                aggregate(
                    plan,
                    Vec::new(),
                    calls.into_iter().zip(names).map(|(call, name)| call.alias(name)).collect(),
                )?,
                value,
            )
        };
        let gather = |order| {
            array_agg(Aggregation {
                args: vec![relation.only_column()?],
                order,
                ..Aggregation::default()
            })
        };
        let plan = relation.plan.clone();
        match purpose {
            Use::Scalar if plan.max_rows().is_some_and(|rows| rows <= 1) => {
                pend(plan, relation.only_column()?)
            }
            Use::Scalar => only_element(reduce(first_rows(plan, 2)?, gather(Vec::new())?)?),
            Use::Exists => reduce(
                first_rows(plan, 1)?,
                Typed::bool(count_udaf().call(vec![lit(1_i64)]).gt(lit(0_i64))),
            ),
            Use::Array | Use::Members => {
                let order = if purpose == Use::Array { relation.order.clone() } else { Vec::new() };
                let none = make_array(Vec::new(), Some(&relation.only_column()?.kind))?;
                reduce(plan, coalesce(vec![gather(order)?, none])?)
            }
        }
    }

    /// The subquery as a function of its array, unless it turns out to need a plan.
    fn array_subquery(
        &self,
        query: &ast::Query,
        select: &ast::Select,
        purpose: Use,
        env: Env,
    ) -> Planned<Option<Typed>> {
        let Some(unnest) = self.unnest_in(&select.from[0].relation, env)? else {
            return Ok(None);
        };
        let mut elements = Elements::of(unnest.array.clone())?;
        let (outer, scope) =
            (Outer::new(env), unnest.scope(elements.element(), Some(elements.offset())));
        let inner = outer.inside(&scope);
        let mut filter = select
            .selection
            .as_ref()
            .map(|condition| self.condition(condition, inner))
            .transpose()?;
        filter.iter().try_for_each(|filter| refuse_aggregates(filter, "WHERE"))?;
        let columns = self.select_list(&select.projection, inner)?;
        let keys =
            self.sort_keys(order_by(query)?, &columns, Env { aliases: &columns, ..inner })?;
        let mut order = keys.iter().map(SortKey::to_sort).collect::<Planned<Vec<_>>>()?;
        let row = Relation {
            columns: row_of(select, columns)?,
            plan: super::nodes::one_row(),
            is_value_table: false,
            order: Vec::new(),
        };
        let aggregated =
            row.columns.iter().any(|column| contains(&column.value.expr, is_aggregate));
        let mut output = if purpose == Use::Exists && !aggregated && query.limit_clause.is_none() {
            elements.offset()
        } else {
            row.only_column()?
        };

        let exprs = || filter.iter().chain(order.iter().map(|key| &key.expr)).chain([&output.expr]);
        let needs_plan = exprs().any(|expr| contains(expr, is_window) || self.has_subquery(expr))
            || order.iter().any(|key| contains(&key.expr, is_aggregate))
            || aggregated
                && (purpose != Use::Scalar || query.limit_clause.is_some() || !order.is_empty());
        if needs_plan {
            return Ok(None);
        }
        pass_captured(
            &mut elements,
            &outer,
            filter.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr)),
        )?;
        elements.filter = filter;
        if aggregated {
            return self.aggregate_elements(&elements, output, &outer);
        }

        pass_captured(&mut elements, &outer, [&mut output.expr])?;
        (elements.order, elements.distinct) = (order, is_distinct(select));
        (elements.skip, elements.limit) = self.limit(query, env)?;
        let selected = if elements.distinct {
            elements.select(group_key(output)?)?
        } else {
            elements.select(output)?
        };
        Ok(Some(match purpose {
            Use::Scalar => only_element(selected)?,
            Use::Exists => is_not_empty(selected)?,
            Use::Array | Use::Members => selected,
        }))
    }

    /// `output`, with each aggregate in it computed over the elements.
    fn aggregate_elements(
        &self,
        elements: &Elements,
        mut output: Typed,
        outer: &Outer,
    ) -> Planned<Option<Typed>> {
        let (mut known, mut bare) = (Vec::new(), output.expr.clone());
        replace(&mut bare, |part| is_aggregate(part).then(Expr::default))?;
        if bare.any_column_refs() {
            return Ok(None);
        }
        for written in find(&output.expr, is_aggregate) {
            let (mut elements, mut call) = (elements.clone(), written.clone());
            pass_captured(&mut elements, outer, [&mut call])?;
            known.push((written, elements.aggregate(call)?));
        }
        known.extend(
            outer.captured.take().into_iter().map(|(placeholder, value)| (placeholder, value.expr)),
        );
        replace(&mut output.expr, |part| {
            known.iter().find(|(written, _)| written == part).map(|(_, computed)| computed.clone())
        })?;
        Ok(Some(output))
    }

    /// A condition of WHERE that can be a semi join.
    pub(super) fn membership(
        &self,
        condition: &ast::Expr,
        env: Env,
    ) -> Planned<Option<Membership>> {
        let ast::Expr::InSubquery { expr, subquery, negated: false } = condition else {
            return Ok(None);
        };
        if over_one_array(subquery, env).is_some() {
            return Ok(None);
        }
        let (outer, scope) = (Outer::new(env), Scope::default());
        let (value, members) = (self.expr(expr, env)?, self.query(subquery, outer.inside(&scope))?);
        refuse_aggregates(&value.expr, "WHERE")?;
        let independent = outer.captured.borrow().is_empty();
        Ok(independent.then_some(Membership { value, members }))
    }

    pub(super) fn semi_join(
        &self,
        plan: LogicalPlan,
        Membership { mut value, members }: Membership,
    ) -> Planned<LogicalPlan> {
        let plan = self.attach(plan, [&mut value.expr])?;
        let (mut member, mut members) = (members.only_column()?, members.plan);
        // A tuple is compared by its fields, so it need not be made.
        if let (LogicalPlan::Projection(last), Expr::Column(column)) = (&members, &member.expr)
            && member.kind.fields().is_some()
            && let made = &last.expr[last.schema.index_of_column(column)?]
            && !made.is_volatile()
        {
            member.expr = made.clone().unalias();
            members = LogicalPlan::clone(&last.input);
        }
        let condition = compare(Operator::Eq, value, member)?;
        Ok(join(plan, members, JoinType::LeftSemi, Some(condition.expr))?)
    }

    fn pending(&self, expr: &Expr) -> Option<Pending> {
        let Expr::ScalarFunction(call) = expr else {
            return None;
        };
        self.subqueries.borrow().get(call.name()).cloned()
    }

    pub(super) fn has_subquery(&self, expr: &Expr) -> bool {
        !self.subqueries.borrow().is_empty() && contains(expr, |part| self.pending(part).is_some())
    }

    /// Gives `plan` the value of each subquery in `exprs`, which then read them as columns.
    pub(super) fn attach<'e>(
        &self,
        plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Planned<LogicalPlan> {
        self.attach_if(plan, exprs, |_, _| true)
    }

    /// The same, for just the subqueries that read no columns but the plan's.
    pub(super) fn attach_where_known(
        &self,
        plan: LogicalPlan,
        expr: &mut Expr,
    ) -> Planned<LogicalPlan> {
        self.attach_if(plan, [expr], |plan, stand_in| {
            stand_in.column_refs().iter().all(|column| plan.schema().has_column(column))
        })
    }

    fn attach_if<'e>(
        &self,
        mut plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
        wanted: impl Fn(&LogicalPlan, &Expr) -> bool,
    ) -> Planned<LogicalPlan> {
        let mut exprs = Vec::from_iter(exprs);
        // The rows before any subquery is joined, from which each takes the values that it is run for.
        let mut rows: Option<LogicalPlan> = None;
        loop {
            let is_ready = |part: &Expr| match part {
                Expr::ScalarFunction(call) => {
                    self.pending(part).is_some()
                        && !call.args.iter().any(|arg| self.has_subquery(arg))
                        && wanted(&plan, part)
                }
                _ => false,
            };
            let ready = exprs
                .iter()
                .filter(|expr| self.has_subquery(expr))
                .find_map(|expr| find(expr, is_ready).pop());
            let Some((pending, Expr::ScalarFunction(stand_in))) =
                ready.and_then(|ready| Some((self.pending(&ready)?, ready)))
            else {
                return Ok(plan);
            };
            let value;
            if stand_in.args.is_empty()
                && !plan_contains(&pending.plan, |part| matches!(part, Expr::Placeholder(_)))
            {
                // DataFusion overlooks that with no row the value is NULL. A TRY_CAST may be NULL.
                let kind = pending.plan.schema().field(0).data_type().clone();
                let nullable = try_cast(columns_of(&pending.plan).remove(0), kind);
                let nullable = vec![nullable.alias(self.fresh("subquery"))];
                value = Expr::ScalarSubquery(Subquery {
                    subquery: Arc::new(project(pending.plan, nullable)?),
                    outer_ref_columns: Vec::new(),
                    spans: Spans::new(),
                });
            } else {
                let knows_args = |rows: &LogicalPlan| {
                    stand_in
                        .args
                        .iter()
                        .flat_map(Expr::column_refs)
                        .all(|column| rows.schema().has_column(column))
                };
                let known = match rows.take().filter(knows_args) {
                    Some(known) => known,
                    None => {
                        plan = super::spool::repeatable(plan, self)?;
                        plan.clone()
                    }
                };
                (plan, value) = self.decorrelate(plan, &known, &stand_in.args, &pending)?;
                rows = Some(known);
            }
            let stand_in = Expr::ScalarFunction(stand_in);
            for expr in &mut exprs {
                replace(expr, |part| (*part == stand_in).then(|| value.clone()))?;
            }
        }
    }
}
