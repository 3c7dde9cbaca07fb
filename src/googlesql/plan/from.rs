//! FROM: tables, subqueries and joins.

use std::sync::Arc;

use datafusion::common::{Column, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, ident, lit,
};
use datafusion::sql::sqlparser::ast::{
    self, JoinConstraint, JoinOperator, Spanned, TableFactor, TableWithJoins,
};

use super::nodes::{extend, join, one_row, project};
use super::scope::{Env, Named, Scope, pick};
use super::select::refuse_aggregates;
use super::unnest::Unnest;
use super::{Planner, ResolvedTable};
use crate::googlesql::functions::compare::{all, compare};
use crate::googlesql::functions::conditional::coalesce;
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::typed::{Typed, supertype};
use crate::googlesql::types::Type;
use crate::googlesql::{functions, limits, syntax};

pub(super) type Source = (LogicalPlan, Scope);

pub(super) fn alias_of(alias: Option<&ast::TableAlias>) -> Planned<Option<&str>> {
    match alias {
        Some(alias) if !alias.columns.is_empty() => {
            Err(Mistake::unsupported("A list of columns after an alias").at(|| alias.name.span))
        }
        _ => Ok(alias.map(|alias| alias.name.value.as_str())),
    }
}

fn join_kind(operator: &JoinOperator) -> Planned<(JoinType, &JoinConstraint)> {
    Ok(match operator {
        JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
            (JoinType::Inner, on)
        }
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinType::Left, on),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinType::Right, on),
        JoinOperator::FullOuter(on) => (JoinType::Full, on),
        _ => return Err(Mistake::unsupported("This kind of JOIN")),
    })
}

impl Planner<'_> {
    /// A comma joins as CROSS JOIN does: from left to right, like all the others.
    pub(super) fn from(&self, items: &[TableWithJoins], env: Env) -> Planned<Source> {
        let mut steps = Vec::new();
        for item in items {
            steps.push((&item.relation, (JoinType::Inner, &JoinConstraint::None)));
            for join in &item.joins {
                steps.push((&join.relation, join_kind(&join.join_operator)?));
            }
        }
        let Some(((first, _), rest)) = steps.split_first() else {
            return Ok((one_row(), Scope::default()));
        };
        if self.depth.get() + rest.len() > limits::DEPTH {
            refuse!("The statement joins more tables than the limit of {}", limits::DEPTH);
        }
        let first = match self.unnest_in(first, env)? {
            Some(unnest) => {
                self.unnest((one_row(), Scope::default()), unnest, JoinType::Inner, None, env)?
            }
            None => self.table(first, env)?,
        };
        rest.iter()
            .try_fold(first, |left, (right, (kind, on))| self.join(left, right, *kind, on, env))
    }

    fn join(
        &self,
        left: Source,
        right: &TableFactor,
        kind: JoinType,
        on: &JoinConstraint,
        env: Env,
    ) -> Planned<Source> {
        let right = match self.unnest_in(right, Env { scope: &left.1, ..env })? {
            Some(unnest @ Unnest { .. }) if unnest.array.expr.any_column_refs() => {
                return match (kind, on) {
                    (JoinType::Inner | JoinType::Left, JoinConstraint::None) => {
                        self.unnest(left, unnest, kind, None, env)
                    }
                    (JoinType::Inner | JoinType::Left, JoinConstraint::On(on)) => {
                        self.unnest(left, unnest, kind, Some(on), env)
                    }
                    _ => refuse!(
                        "An array of the left side can be joined only by a comma, CROSS JOIN, JOIN ... ON or LEFT JOIN"
                    ),
                };
            }
            Some(unnest) => {
                self.unnest((one_row(), Scope::default()), unnest, JoinType::Inner, None, env)?
            }
            None => self.table(right, env)?,
        };
        let ((left, left_scope), (right, right_scope)) = (left, right);
        let (mut condition, scope, merged) = match on {
            JoinConstraint::Natural => return Err(Mistake::unsupported("NATURAL JOIN")),
            JoinConstraint::None if kind == JoinType::Inner => {
                return Ok((join(left, right, kind, None)?, left_scope.joined(right_scope)?));
            }
            JoinConstraint::None => (lit(true), left_scope.joined(right_scope)?, Vec::new()),
            JoinConstraint::On(on) => {
                let scope = left_scope.joined(right_scope)?;
                (self.condition(on, Env { scope: &scope, ..env })?, scope, Vec::new())
            }
            JoinConstraint::Using(names) => self.using(names, left_scope, right_scope, kind)?,
        };
        refuse_aggregates(&condition, "JOIN ... ON")?;
        let plan = match kind {
            JoinType::Inner => self.keep(join(left, right, kind, None)?, Some(condition))?,
            _ => {
                // Each subquery is computed on the side whose columns it reads.
                let left = self.attach_where_known(left, &mut condition)?;
                let right = self.attach_where_known(right, &mut condition)?;
                if self.has_subquery(&condition) {
                    refuse!(
                        "A subquery that reads both sides of an outer join is not supported in its ON clause"
                    );
                }
                join(left, right, kind, Some(condition))?
            }
        };
        Ok((if merged.is_empty() { plan } else { extend(plan, merged)? }, scope))
    }

    /// The condition of USING, the scope in which its columns come first and once, and any of those
    /// that have to be computed.
    fn using(
        &self,
        names: &[ast::ObjectName],
        mut left: Scope,
        mut right: Scope,
        kind: JoinType,
    ) -> Planned<(Expr, Scope, Vec<Expr>)> {
        let (mut conditions, mut shared, mut merged) = (Vec::new(), Vec::new(), Vec::new());
        for written in names {
            let name = syntax::path(written).join(".");
            let take = |scope: &mut Scope, side: &str| {
                let missing = || {
                    Mistake::new(format!(
                        "Column {name} of USING is not on the {side} side of the join"
                    ))
                    .at(|| written.span())
                };
                let value = pick(&scope.columns, &name)?.ok_or_else(missing)?.clone();
                scope.columns.retain(|column| !column.is(&name));
                // An array's element has its alias both as a column and as a value.
                scope.values.retain(|value| !value.is(&name));
                Planned::Ok(value)
            };
            let (a, b) = (take(&mut left, "left")?, take(&mut right, "right")?);
            conditions.push(compare(Operator::Eq, a.clone(), b.clone())?.expr);
            let value = match kind {
                JoinType::Full => {
                    let (column, kind) = (self.fresh(&name), supertype([&a, &b].into_iter())?);
                    merged.push(coalesce(vec![a, b])?.expr.alias(&column));
                    Typed::new(ident(column), kind)
                }
                JoinType::Right => b,
                _ => a,
            };
            shared.push(Named { name: Some(name), value });
        }
        let mut scope = left.joined(right)?;
        scope.columns.splice(0..0, shared);
        Ok((all(Operator::And, conditions), scope, merged))
    }

    fn table(&self, factor: &TableFactor, env: Env) -> Planned<Source> {
        let (alias, relation) = match factor {
            TableFactor::Table { sample: Some(_), .. }
            | TableFactor::Derived { sample: Some(_), .. } => {
                return Err(Mistake::unsupported("TABLESAMPLE"));
            }
            TableFactor::Table { version: Some(_), .. } => refuse!(
                "FOR SYSTEM_TIME AS OF is not supported; --as-of shows the history as it stood"
            ),
            TableFactor::Table { name, alias, args: Some(call), .. } => {
                let source =
                    self.call_table(&syntax::path(name), &call.args, alias_of(alias.as_ref())?);
                return source.map_err(|mistake| mistake.at(|| name.span()));
            }
            TableFactor::Table { name, alias, with_hints, .. } if with_hints.is_empty() => {
                let path = syntax::path(name);
                let alias = alias_of(alias.as_ref())?
                    .or(path.last().map(String::as_str))
                    .map(str::to_owned);
                match self.with_query(&path[0], env).filter(|_| path.len() == 1) {
                    Some(relation) => (alias, relation?),
                    None => {
                        return self
                            .scan(&path, alias.as_deref())
                            .map_err(|mistake| mistake.at(|| name.span()));
                    }
                }
            }
            TableFactor::Derived { lateral: false, subquery, alias, .. } => {
                (alias_of(alias.as_ref())?.map(str::to_owned), self.query(subquery, env)?)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.deeper(|| self.from(std::slice::from_ref(table_with_joins), env));
            }
            TableFactor::Pivot { .. } => return Err(Mistake::unsupported("PIVOT")),
            TableFactor::Unpivot { .. } => return Err(Mistake::unsupported("UNPIVOT")),
            other => {
                return Err(Mistake::unsupported(format!("{:.40}, in FROM,", other.to_string())));
            }
        };
        let mut relation = relation;
        relation.plan = self.as_columns(relation.plan, &mut relation.columns)?;
        let scope = Scope::of_relation(alias.as_deref(), &relation);
        Ok((relation.plan, scope))
    }

    /// Makes each value a column of the plan, so that an outer join can make it NULL.
    fn as_columns(&self, plan: LogicalPlan, columns: &mut [Named]) -> Planned<LogicalPlan> {
        if columns.iter().all(|column| matches!(column.value.expr, Expr::Column(_))) {
            return Ok(plan);
        }
        let exprs = columns.iter_mut().map(|column| {
            let name = self.fresh(column.name.as_deref().unwrap_or("column"));
            std::mem::replace(&mut column.value.expr, ident(&name)).alias(name)
        });
        Ok(project(plan, exprs.collect())?)
    }

    fn call_table(
        &self,
        path: &[String],
        args: &[ast::FunctionArg],
        alias: Option<&str>,
    ) -> Planned<Source> {
        let constant = |arg: &ast::FunctionArg| match arg {
            ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => {
                self.expr(expr, Env::new(&Scope::default()))?.constant()
            }
            _ => Err(Mistake::unsupported(format!("The argument {arg}"))),
        };
        let (name, arguments) =
            (path.join("."), args.iter().map(constant).collect::<Planned<Vec<_>>>());
        let unknown = || Mistake::unsupported(format!("The table function {name}"));
        // An unknown function is the first thing to tell of, whatever its arguments.
        let provider = self
            .surroundings
            .call(&name, arguments.as_deref().unwrap_or_default())
            .ok_or_else(unknown)?;
        arguments?;
        self.scan_of(ResolvedTable { provider: provider?, conforms: true }, path, alias)
    }

    fn scan(&self, path: &[String], alias: Option<&str>) -> Planned<Source> {
        let mut tables = self.tables.borrow_mut();
        match tables.get(path) {
            Some(Ok(table)) => self.scan_of(table.clone(), path, alias),
            _ => match tables.remove(path) {
                Some(Err(error)) => Err(error.into()),
                _ => refuse!("Table not found: {}", path.join(".")),
            },
        }
    }

    fn scan_of(
        &self,
        table: ResolvedTable,
        path: &[String],
        alias: Option<&str>,
    ) -> Planned<Source> {
        let ResolvedTable { provider, conforms } = table;
        let table = TableReference::bare(self.fresh(&path[path.len() - 1].to_lowercase()));
        let plan = LogicalPlanBuilder::scan(
            table.clone(),
            provider_as_source(Arc::clone(&provider)),
            None,
        )?
        .build()?;
        let mut columns = Vec::new();
        for field in provider.schema().fields() {
            let column = Expr::Column(Column::new(Some(table.clone()), field.name()));
            let value = match Type::from_arrow(field.data_type()) {
                Some(kind) if conforms => Typed::new(column, kind),
                _ => functions::from_arrow(column, field.data_type())?,
            };
            columns.push(Named { name: Some(field.name().clone()), value });
        }
        if let Some(kinds) = self.definitions.table_kinds(path) {
            columns
                .iter_mut()
                .zip(kinds)
                .for_each(|(column, kind)| column.value.kind = kind.clone());
        }
        let plan = self.as_columns(plan, &mut columns)?;
        Ok((plan, Scope::of_table(alias, columns)))
    }
}
