//! One SELECT, in the order that its clauses take effect.

use datafusion::logical_expr::{Expr, LogicalPlan, Operator, ident};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, OrderByExpr, SelectItem, SelectItemQualifiedWildcardKind as Qualifier,
    ValueTableMode,
};

use super::expr::implicit_name;
use super::nodes::{contains, filter, group, is_aggregate, is_window, project, replace};
use super::operator::operands;
use super::scope::{Env, Named, as_struct, pick};
use super::{Planner, Relation};
use crate::googlesql::functions::aggregate::SortKey;
use crate::googlesql::functions::compare::{all, check_groupable, guarded};
use crate::googlesql::limits;
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::simplify::use_time_ranges;

pub(super) fn refuse_aggregates(expr: &Expr, clause: &str) -> Planned<()> {
    if contains(expr, |part| is_aggregate(part) || is_window(part)) {
        refuse!("Aggregate and window functions are not allowed in {clause}");
    }
    Ok(())
}

/// Whether a SELECT has a clause that only other dialects have.
pub(super) fn is_foreign(select: &ast::Select) -> bool {
    let lists = [
        select.lateral_views.len(),
        select.connect_by.len(),
        select.cluster_by.len(),
        select.distribute_by.len(),
        select.sort_by.len(),
    ];
    select.top.is_some()
        || select.into.is_some()
        || select.prewhere.is_some()
        || select.exclude.is_some()
        || matches!(select.distinct, Some(ast::Distinct::On(_)))
        || lists.iter().any(|length| *length > 0)
}

pub(super) fn is_distinct(select: &ast::Select) -> bool {
    select.distinct == Some(ast::Distinct::Distinct)
        || matches!(
            select.value_table_mode,
            Some(ValueTableMode::DistinctAsStruct | ValueTableMode::DistinctAsValue)
        )
}

/// The columns of a SELECT, or the one value that AS STRUCT or AS VALUE makes of them.
pub(super) fn row_of(select: &ast::Select, columns: Vec<Named>) -> Planned<Vec<Named>> {
    match select.value_table_mode {
        Some(ValueTableMode::AsStruct | ValueTableMode::DistinctAsStruct) => {
            Ok(vec![Named { name: None, value: as_struct(&columns)? }])
        }
        Some(_) if columns.len() != 1 => refuse!("SELECT AS VALUE must have exactly one column"),
        _ => Ok(columns),
    }
}

impl Planner<'_> {
    /// The relation's `order` is planned, and left for the caller to apply.
    pub(super) fn select(
        &self,
        select: &ast::Select,
        order_by: &[OrderByExpr],
        env: Env,
    ) -> Planned<Relation> {
        self.selects.set(self.selects.get() + 1);
        if self.selects.get() > limits::SELECTS {
            refuse!(
                "The statement is too complex: it expands past the limit of {} SELECTs",
                limits::SELECTS
            );
        }
        self.plan_select(select, order_by, env)
            .map_err(|mistake| mistake.at(|| select.select_token.0.span))
    }

    fn plan_select(
        &self,
        select: &ast::Select,
        order_by: &[OrderByExpr],
        env: Env,
    ) -> Planned<Relation> {
        if is_foreign(select) {
            refuse!("This SELECT has a clause that GoogleSQL does not");
        }
        let (mut plan, scope) = self.from(&select.from, env)?;
        let env = Env { scope: &scope, windows: &select.named_window, ..env };
        if let Some(condition) = &select.selection {
            plan = self.where_clause(plan, condition, env)?;
        }

        let mut columns = self.select_list(&select.projection, env)?;
        let grouping = self.grouping(&select.group_by, &columns, env)?;
        let late = Env { aliases: &columns, ..env };
        let mut having =
            select.having.as_ref().map(|having| self.condition(having, late)).transpose()?;
        let mut qualify =
            select.qualify.as_ref().map(|qualify| self.condition(qualify, late)).transpose()?;
        let mut order = self.sort_keys(order_by, &columns, late)?;
        if having.as_ref().is_some_and(|having| contains(having, is_window)) {
            refuse!("Window functions are not allowed in HAVING; use QUALIFY");
        }

        let has_having = having.is_some();
        let mut exprs = Vec::from_iter(
            expressions(&mut columns, &mut order).chain(&mut qualify).chain(&mut having),
        );
        if grouping.is_some() || exprs.iter().any(|expr| contains(expr, is_aggregate)) {
            plan = self.aggregate(plan, grouping.unwrap_or_default(), &mut exprs)?;
        } else if has_having {
            refuse!("HAVING needs GROUP BY or an aggregate");
        }
        plan = self.keep(plan, having)?;
        plan = self.windows(
            plan,
            &mut Vec::from_iter(expressions(&mut columns, &mut order).chain(&mut qualify)),
        )?;
        plan = self.keep(plan, qualify)?;
        plan = self.attach(plan, expressions(&mut columns, &mut order))?;

        plan = self.project(plan, &mut columns, &mut order, is_distinct(select))?;
        Ok(Relation {
            plan,
            columns: row_of(select, columns)?,
            is_value_table: select.value_table_mode.is_some(),
            order,
        })
    }

    /// The rows that pass a condition.
    pub(super) fn keep(&self, plan: LogicalPlan, condition: Option<Expr>) -> Planned<LogicalPlan> {
        let Some(mut condition) = condition else {
            return Ok(plan);
        };
        let plan = self.attach(plan, [&mut condition])?;
        Ok(filter(plan, use_time_ranges(condition)?)?)
    }

    /// Conditions with no subquery go first, so that a subquery is run for as few rows as can be.
    fn where_clause(
        &self,
        mut plan: LogicalPlan,
        condition: &ast::Expr,
        env: Env,
    ) -> Planned<LogicalPlan> {
        let (mut plain, mut with_subqueries, mut memberships) =
            (Vec::new(), Vec::new(), Vec::new());
        for condition in operands(condition, &BinaryOperator::And) {
            if let Some(membership) = self.membership(condition, env)? {
                memberships.push(membership);
                continue;
            }
            let condition = self.condition(condition, env)?;
            refuse_aggregates(&condition, "WHERE")?;
            if self.has_subquery(&condition) { &mut with_subqueries } else { &mut plain }
                .push(condition);
        }
        let joined = |conditions: Vec<Expr>| {
            (!conditions.is_empty()).then(|| all(Operator::And, guarded(Operator::And, conditions)))
        };
        plan = self.keep(plan, joined(plain))?;
        for membership in memberships {
            plan = self.semi_join(plan, membership)?;
        }
        self.keep(plan, joined(with_subqueries))
    }

    pub(super) fn select_list(&self, items: &[SelectItem], env: Env) -> Planned<Vec<Named>> {
        let mut columns = Vec::new();
        for item in items {
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    columns.push(Named { name: implicit_name(expr), value: self.expr(expr, env)? })
                }
                SelectItem::ExprWithAlias { expr, alias } => columns
                    .push(Named { name: Some(alias.value.clone()), value: self.expr(expr, env)? }),
                SelectItem::Wildcard(options) => {
                    columns.extend(self.star(env.scope.columns.clone(), options, env)?)
                }
                SelectItem::QualifiedWildcard(qualifier, options) => {
                    columns.extend(self.star(self.qualified(qualifier, env)?, options, env)?)
                }
                SelectItem::ExprWithAliases { .. } => return Err(Mistake::unsupported(item)),
            }
        }
        if columns.is_empty() {
            refuse!("The SELECT has no columns");
        }
        Ok(columns)
    }

    /// The columns of `table.*` or `struct.*`.
    fn qualified(&self, qualifier: &Qualifier, env: Env) -> Planned<Vec<Named>> {
        let value = match qualifier {
            Qualifier::Expr(expr) => self.expr(expr, env)?,
            Qualifier::ObjectName(name) => {
                let path = Vec::from_iter(name.0.iter().filter_map(ast::ObjectNamePart::as_ident));
                match env.scope.table(&path[0].value) {
                    Some(columns) if path.len() == 1 => return Ok(columns.to_vec()),
                    _ => self.path(&path, env)?,
                }
            }
        };
        if value.kind.fields().is_none() {
            refuse!("Dot-star is not supported for type {}", value.kind);
        }
        Ok(Named { name: None, value }.fields_or_whole())
    }

    fn star(
        &self,
        mut columns: Vec<Named>,
        options: &ast::WildcardAdditionalOptions,
        env: Env,
    ) -> Planned<Vec<Named>> {
        let missing = |name: &ast::Ident| {
            Mistake::new(format!("Column {name} is not among those of *")).at(|| name.span)
        };
        for name in options.opt_except.iter().flat_map(|except| {
            std::iter::once(&except.first_element).chain(&except.additional_elements)
        }) {
            columns.iter().find(|column| column.is(&name.value)).ok_or_else(|| missing(name))?;
            columns.retain(|column| !column.is(&name.value));
        }
        for item in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let name = &item.column_name;
            pick(&columns, &name.value)?;
            columns
                .iter_mut()
                .find(|column| column.is(&name.value))
                .ok_or_else(|| missing(name))?
                .value = self.expr(&item.expr, env)?;
        }
        columns.iter().try_for_each(|column| self.charge(&column.value.expr))?;
        Ok(columns)
    }

    /// Computes the columns and the sort keys, which then are columns of the plan.
    fn project(
        &self,
        plan: LogicalPlan,
        columns: &mut [Named],
        order: &mut [SortKey],
        distinct: bool,
    ) -> Planned<LogicalPlan> {
        let mut computed: Vec<(Expr, String)> = Vec::new();
        for column in columns.iter_mut() {
            if distinct {
                check_groupable(&column.value.kind)?;
            }
            let name = self.fresh(column.name.as_deref().unwrap_or("column"));
            // A literal stays one, since a UNION may yet give it another type.
            let expr = match column.value.expr {
                Expr::Literal(..) if column.value.is_literal => column.value.expr.clone(),
                _ => std::mem::replace(&mut column.value.expr, ident(&name)),
            };
            column.value.is_literal &= matches!(expr, Expr::Literal(..));
            computed.push((expr, name));
        }
        for key in order {
            let known = |computed: &[(Expr, String)], part: &Expr| {
                computed.iter().find(|(expr, _)| expr == part).map(|(_, name)| ident(name))
            };
            if distinct {
                replace(&mut key.value.expr, |part| known(&computed, part))?;
                if key
                    .value
                    .expr
                    .column_refs()
                    .iter()
                    .any(|column| !computed.iter().any(|(_, name)| *name == column.name))
                {
                    refuse!(
                        "After SELECT DISTINCT, ORDER BY can use only the columns that are selected"
                    );
                }
            } else {
                let column = known(&computed, &key.value.expr).unwrap_or_else(|| {
                    computed.push((key.value.expr.clone(), self.fresh("order")));
                    ident(&computed[computed.len() - 1].1)
                });
                key.value.expr = column;
            }
        }
        let keys = Vec::from_iter(computed.iter().map(|(_, name)| ident(name)));
        let plan =
            project(plan, computed.into_iter().map(|(expr, name)| expr.alias(name)).collect())?;
        Ok(if distinct { group(plan, keys, Vec::new())? } else { plan })
    }
}

fn expressions<'a>(
    columns: &'a mut [Named],
    order: &'a mut [SortKey],
) -> impl Iterator<Item = &'a mut Expr> {
    columns
        .iter_mut()
        .map(|column| &mut column.value.expr)
        .chain(order.iter_mut().map(|key| &mut key.value.expr))
}
