//! A query: WITH, set operations, ORDER BY and LIMIT.

use std::sync::Arc;

use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Sort, Union, ident,
};
use datafusion::sql::sqlparser::ast::{
    self, LimitClause, OrderByExpr, OrderByKind, SetExpr, SetOperator, SetQuantifier,
};

use super::nodes::{columns_of, group, join_same, one_row, project};
use super::scope::{Env, Named, Scope, With};
use super::{Planner, Relation};
use crate::googlesql::functions::aggregate::SortKey;
use crate::googlesql::functions::compare::check_groupable;
use crate::googlesql::limits;
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::typed::{Typed, supertype};
use crate::googlesql::types::Type;

pub(super) fn order_by(query: &ast::Query) -> Planned<&[OrderByExpr]> {
    match query.order_by.as_ref().map(|order| &order.kind) {
        None => Ok(&[]),
        Some(OrderByKind::Expressions(keys)) => Ok(keys),
        Some(OrderByKind::All(_)) => Err(Mistake::unsupported("ORDER BY ALL")),
    }
}

/// The column that `1`, `2`, ... stands for in GROUP BY or ORDER BY.
pub(super) fn by_position<'a>(
    expr: &ast::Expr,
    columns: &'a [Named],
) -> Planned<Option<&'a Typed>> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), span }) = expr
    else {
        return Ok(None);
    };
    match digits.parse::<usize>().ok().and_then(|position| columns.get(position.checked_sub(1)?)) {
        Some(column) => Ok(Some(&column.value)),
        None if columns.is_empty() => Ok(None),
        None => Err(Mistake::new(format!(
            "Column number {digits} is out of range: the query has {}",
            columns.len()
        ))
        .at(|| *span)),
    }
}

impl Planner<'_> {
    /// `env` has no columns of its own: only the queries around this one have any.
    pub(super) fn query(&self, query: &ast::Query, env: Env) -> Planned<Relation> {
        if !query.pipe_operators.is_empty() {
            return Err(Mistake::unsupported("Pipe syntax"));
        } else if query.fetch.is_some() || !query.locks.is_empty() || query.for_clause.is_some() {
            return Err(Mistake::unsupported("FETCH or FOR after a query"));
        } else if let Some(with) = query.with.as_ref().filter(|with| with.recursive) {
            return Err(Mistake::unsupported("WITH RECURSIVE").at(|| with.with_token.0.span));
        }
        let with = With { queries: query.with.as_ref().map_or(&[], |with| &with.cte_tables), env };
        let env = Env { with: Some(&with), ..env };
        let keys = order_by(query)?;
        let mut relation = self.deeper(|| match &*query.body {
            SetExpr::Select(select) => self.select(select, keys, env),
            body => {
                let mut relation = self.set_expr(body, env)?;
                if !keys.is_empty() {
                    let scope = Scope::of_relation(None, &relation);
                    relation.order =
                        self.sort_keys(keys, &relation.columns, Env { scope: &scope, ..env })?;
                    relation.plan = self.attach(
                        relation.plan,
                        relation.order.iter_mut().map(|key| &mut key.value.expr),
                    )?;
                }
                Ok(relation)
            }
        })?;
        if !keys.is_empty() {
            let expr = relation.order.iter().map(SortKey::to_sort).collect::<Planned<_>>()?;
            relation.plan =
                LogicalPlan::Sort(Sort { expr, input: Arc::new(relation.plan), fetch: None });
        }
        if let (skip, fetch @ Some(_)) | (skip @ 1.., fetch) = self.limit(query, env)? {
            relation.plan = LogicalPlanBuilder::new(relation.plan).limit(skip, fetch)?.build()?;
        }
        Ok(relation)
    }

    /// The query of a WITH clause that has the name.
    pub(super) fn with_query(&self, name: &str, env: Env) -> Option<Planned<Relation>> {
        let with = env.with?;
        let Some(index) = with
            .queries
            .iter()
            .rposition(|query| query.alias.name.value.eq_ignore_ascii_case(name))
        else {
            return self.with_query(name, with.env);
        };
        if !with.queries[index].alias.columns.is_empty() {
            return Some(Err(Mistake::unsupported("A list of columns in WITH")));
        }
        let earlier = With { queries: &with.queries[..index], env: with.env };
        Some(self.query(&with.queries[index].query, Env { with: Some(&earlier), ..with.env }))
    }

    /// The OFFSET and the LIMIT.
    pub(super) fn limit(&self, query: &ast::Query, env: Env) -> Planned<(usize, Option<usize>)> {
        let count =
            |count: Option<&ast::Expr>| count.map(|count| self.count(count, env)).transpose();
        match &query.limit_clause {
            None => Ok((0, None)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                Ok((
                    count(offset.as_ref().map(|offset| &offset.value))?.unwrap_or(0),
                    count(limit.as_ref())?,
                ))
            }
            Some(other) => Err(Mistake::unsupported(other.to_string().trim())),
        }
    }

    /// `columns` are what a number stands for, where one is not just a number.
    pub(super) fn sort_keys(
        &self,
        keys: &[OrderByExpr],
        columns: &[Named],
        env: Env,
    ) -> Planned<Vec<SortKey>> {
        let key = |key: &OrderByExpr| {
            let value = by_position(&key.expr, columns)?
                .cloned()
                .map_or_else(|| self.expr(&key.expr, env), Ok)?;
            Ok(SortKey {
                value,
                ascending: key.options.asc.unwrap_or(true),
                nulls_first: key.options.nulls_first,
            })
        };
        keys.iter().map(key).collect()
    }

    fn set_expr(&self, body: &SetExpr, env: Env) -> Planned<Relation> {
        let (operator, quantifier) = match body {
            SetExpr::Select(select) => return self.select(select, &[], env),
            SetExpr::Query(query) => return self.query(query, env),
            SetExpr::SetOperation { op, set_quantifier, .. } => (op, set_quantifier),
            other => {
                return Err(Mistake::unsupported(format!(
                    "{:.30}, as a query,",
                    other.to_string()
                )));
            }
        };
        let (mut operands, mut rest) = (Vec::new(), body);
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = rest {
            if (op, set_quantifier) != (operator, quantifier)
                || matches!(**right, SetExpr::SetOperation { .. })
            {
                refuse!(
                    "Different set operations cannot be used in the same query without parentheses"
                );
            }
            operands.push(&**right);
            rest = left;
        }
        let operands = std::iter::once(rest).chain(operands.into_iter().rev());
        let mut inputs = self.align(
            operands.map(|operand| self.set_expr(operand, env)).collect::<Planned<_>>()?,
            None,
        )?;

        let mut relation = match (operator, quantifier) {
            (SetOperator::Union, SetQuantifier::All) => return union(inputs),
            (SetOperator::Union, SetQuantifier::Distinct) => union(inputs)?,
            (SetOperator::Intersect | SetOperator::Except, SetQuantifier::Distinct)
                if inputs.len() <= limits::DEPTH =>
            {
                let kind = if *operator == SetOperator::Except {
                    JoinType::LeftAnti
                } else {
                    JoinType::LeftSemi
                };
                let mut first = inputs.remove(0);
                for other in inputs {
                    let keys =
                        columns_of(&first.plan).into_iter().zip(columns_of(&other.plan)).collect();
                    first.plan = join_same(first.plan, other.plan, kind, keys)?;
                }
                first
            }
            (_, SetQuantifier::None) => refuse!("{operator} must be followed by ALL or DISTINCT"),
            _ => {
                return Err(Mistake::unsupported(format!(
                    "{operator} {quantifier} of {} queries",
                    inputs.len()
                )));
            }
        };
        relation.columns.iter().try_for_each(|column| check_groupable(&column.value.kind))?;
        let keys = columns_of(&relation.plan);
        relation.plan = group(relation.plan, keys, Vec::new())?;
        Ok(relation)
    }

    /// The rows of an INSERT.
    pub(super) fn values(&self, values: &ast::Values, kinds: Option<&[Type]>) -> Planned<Relation> {
        let scope = Scope::default();
        let row = |row: &[ast::Expr]| {
            let mut values = self.exprs(row, Env::new(&scope))?;
            let plan = self.attach(one_row(), values.iter_mut().map(|value| &mut value.expr))?;
            let columns = values.into_iter().map(|value| Named { name: None, value }).collect();
            Ok(Relation { plan, columns, is_value_table: false, order: Vec::new() })
        };
        union(
            self.align(
                values.rows.iter().map(|values| row(values)).collect::<Planned<_>>()?,
                kinds,
            )?,
        )
    }

    /// Gives queries the same columns, by position: of `kinds`, or else of their supertypes.
    fn align(&self, inputs: Vec<Relation>, kinds: Option<&[Type]>) -> Planned<Vec<Relation>> {
        let width = kinds.map_or(inputs[0].columns.len(), <[Type]>::len);
        if let Some(other) = inputs.iter().find(|input| input.columns.len() != width) {
            refuse!(
                "Mismatched column count: one query has {width}, and another {}",
                other.columns.len()
            );
        }
        let common =
            |index: usize| supertype(inputs.iter().map(move |input| &input.columns[index].value));
        let kinds =
            kinds.map_or_else(|| (0..width).map(common).collect(), |kinds| Ok(kinds.to_vec()))?;
        let align = |input: Relation| {
            let (mut exprs, mut columns) = (Vec::new(), Vec::new());
            for (Named { name, value }, kind) in input.columns.into_iter().zip(&kinds) {
                let column = self.fresh(name.as_deref().unwrap_or("column"));
                exprs.push(value.coerce(kind)?.expr.alias(&column));
                columns.push(Named { name, value: Typed::new(ident(column), kind.clone()) });
            }
            Ok(Relation { plan: project(input.plan, exprs)?, columns, order: Vec::new(), ..input })
        };
        inputs.into_iter().map(align).collect()
    }
}

/// UNION ALL of queries that are aligned. The first one names the columns.
fn union(inputs: Vec<Relation>) -> Planned<Relation> {
    let first = inputs[0].clone();
    Ok(Relation { plan: union_of(inputs.into_iter().map(|input| input.plan).collect())?, ..first })
}

pub(super) fn union_of(mut plans: Vec<LogicalPlan>) -> Planned<LogicalPlan> {
    if plans.len() == 1 {
        return Ok(plans.remove(0));
    }
    let names = Vec::from_iter(plans[0].schema().fields().iter().map(|field| field.name().clone()));
    let renamed = plans.into_iter().map(|plan| {
        let exprs: Vec<Expr> = columns_of(&plan)
            .into_iter()
            .zip(&names)
            .map(|(column, name)| column.alias(name))
            .collect();
        project(plan, exprs).map(Arc::new)
    });
    Ok(LogicalPlan::Union(Union::try_new(renamed.collect::<Result<_, _>>()?)?))
}
