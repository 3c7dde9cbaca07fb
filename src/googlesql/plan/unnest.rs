//! Arrays in FROM.

use datafusion::common::{Column, NullHandling, UnnestOptions};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlanBuilder, ident};
use datafusion::sql::sqlparser::ast::{self, TableFactor};

use super::Planner;
use super::from::{Source, alias_of};
use super::nodes::{extend, replace};
use super::scope::{Env, Named, Outer, Scope};
use super::select::refuse_aggregates;
use crate::googlesql::functions::array::{element_type, expect_array, make_struct};
use crate::googlesql::functions::elements::Elements;
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::typed::Typed;

/// `UNNEST(array) AS alias WITH OFFSET AS offset`, or a path to an array.
pub(super) struct Unnest {
    pub array: Typed,
    alias: Option<String>,
    offset: Option<String>,
}

impl Unnest {
    /// The names that it brings, given the element and its offset.
    pub(super) fn scope(&self, element: Typed, offset: Option<Typed>) -> Scope {
        let mut scope = Scope::of_value(self.alias.as_deref(), element);
        scope.columns.extend(
            self.offset.clone().zip(offset).map(|(name, value)| Named { name: Some(name), value }),
        );
        scope
    }
}

/// Whether an item of FROM is an array rather than a table.
pub(super) fn is_array(factor: &TableFactor, env: Env) -> bool {
    match factor {
        TableFactor::UNNEST { .. } => true,
        TableFactor::Table { name, .. } => {
            name.0.len() > 1 && name.0[0].as_ident().is_some_and(|first| env.knows(&first.value))
        }
        _ => false,
    }
}

/// Has `elements` take from its own row each value that the placeholders in `exprs` stand for.
pub(super) fn pass_captured<'a>(
    elements: &mut Elements,
    outer: &Outer,
    exprs: impl IntoIterator<Item = &'a mut Expr>,
) -> Planned<()> {
    let captured = outer.captured.borrow();
    for expr in exprs {
        replace(expr, |part| {
            captured
                .iter()
                .find(|(placeholder, _)| placeholder == part)
                .map(|(_, value)| elements.pass(value.clone()))
        })?;
    }
    Ok(())
}

impl Planner<'_> {
    pub(super) fn unnest_in(&self, factor: &TableFactor, env: Env) -> Planned<Option<Unnest>> {
        let (array, alias, offset) = match factor {
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset,
                with_offset_alias,
                with_ordinality,
            } => {
                let ([array], false) = (array_exprs.as_slice(), with_ordinality) else {
                    return Err(Mistake::unsupported(
                        "UNNEST of several arrays, or WITH ORDINALITY,",
                    ));
                };
                let offset = with_offset
                    .then(|| with_offset_alias.as_ref().map_or("offset", |alias| &alias.value));
                (self.expr(array, env)?, alias_of(alias.as_ref())?, offset)
            }
            TableFactor::Table { name, alias, .. } if is_array(factor, env) => {
                let path = Vec::from_iter(name.0.iter().filter_map(ast::ObjectNamePart::as_ident));
                (
                    self.path(&path, env)?,
                    alias_of(alias.as_ref())?.or(path.last().map(|name| name.value.as_str())),
                    None,
                )
            }
            _ => return Ok(None),
        };
        Ok(Some(Unnest {
            array: expect_array(array)?,
            alias: alias.map(str::to_owned),
            offset: offset.map(str::to_owned),
        }))
    }

    /// Joins each row to the elements of its own array.
    pub(super) fn unnest(
        &self,
        (plan, left): Source,
        unnest: Unnest,
        kind: JoinType,
        on: Option<&ast::Expr>,
        env: Env,
    ) -> Planned<Source> {
        // A LEFT JOIN keeps a row with no match, so its condition has to thin the array first.
        let (thinning, after) = if kind == JoinType::Left { (on, None) } else { (None, on) };
        let mut array = unnest.array.clone();
        refuse_aggregates(&array.expr, "FROM")?;
        let with_offsets = unnest.offset.is_some() || thinning.is_some();
        if with_offsets {
            let mut elements = Elements::of(array)?;
            if let Some(on) = thinning {
                let (outer, scope) = (
                    Outer::new(Env { scope: &left, ..env }),
                    unnest.scope(elements.element(), Some(elements.offset())),
                );
                let mut condition = self.condition(on, outer.inside(&scope))?;
                if self.has_subquery(&condition) {
                    refuse!(
                        "A subquery over a table is not supported in the ON clause of LEFT JOIN UNNEST"
                    );
                }
                pass_captured(&mut elements, &outer, [&mut condition])?;
                elements.filter = Some(condition);
            }
            let pair = make_struct(vec![(None, elements.element()), (None, elements.offset())])?;
            array = elements.select(pair)?;
        }

        let name = self.fresh(unnest.alias.as_deref().unwrap_or("element"));
        let plan = self.attach(plan, [&mut array.expr])?;
        let element = Typed::new(ident(&name), element_type(&array));
        let nulls = if kind == JoinType::Left {
            NullHandling::PreserveAndExpandEmpty
        } else {
            NullHandling::Drop
        };
        let plan = LogicalPlanBuilder::new(extend(plan, [array.expr.alias(&name)])?)
            .unnest_columns_with_options(
                vec![Column::new_unqualified(name)],
                UnnestOptions::new().with_null_handling(nulls),
            )?
            .build()?;

        let scope = left.joined(match with_offsets {
            true => unnest.scope(element.fields().remove(0), element.fields().pop()),
            false => unnest.scope(element, None),
        })?;
        let condition =
            after.map(|on| self.condition(on, Env { scope: &scope, ..env })).transpose()?;
        Ok((self.keep(plan, condition)?, scope))
    }
}
