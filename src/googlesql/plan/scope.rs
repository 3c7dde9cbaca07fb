//! What names mean at some place in a query. Letter case never matters.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::sql::sqlparser::ast::{Cte, Ident, NamedWindowDefinition};
use itertools::Itertools;

use super::{Planner, Relation};
use crate::error::suggestion;
use crate::googlesql::functions::array::make_struct;
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::typed::Typed;

#[derive(Debug, Clone)]
pub(super) struct Named {
    pub name: Option<String>,
    pub value: Typed,
}

impl Named {
    pub(super) fn is(&self, name: &str) -> bool {
        self.name.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }

    /// A struct's fields. Any other value is its own one column.
    pub(super) fn fields_or_whole(&self) -> Vec<Self> {
        match self.value.kind.fields() {
            Some(fields) => fields
                .iter()
                .zip(self.value.fields())
                .map(|(field, value)| Self { name: field.name.clone(), value })
                .collect(),
            None => vec![self.clone()],
        }
    }
}

/// The one value among `candidates` that has the name.
pub(super) fn pick<'a>(candidates: &'a [Named], name: &str) -> Planned<Option<&'a Typed>> {
    let named =
        candidates.iter().filter(|candidate| candidate.is(name)).map(|candidate| &candidate.value);
    named
        .dedup()
        .at_most_one()
        .map_err(|_| Mistake::new(format!("Column name {name} is ambiguous")))
}

pub(super) fn as_struct(columns: &[Named]) -> Planned<Typed> {
    make_struct(columns.iter().map(|column| (column.name.clone(), column.value.clone())).collect())
}

/// The names that a FROM clause brings.
#[derive(Debug, Clone, Default)]
pub(super) struct Scope {
    /// In the order of `*`.
    pub columns: Vec<Named>,
    /// The aliases of tables.
    pub tables: Vec<(String, Vec<Named>)>,
    /// The aliases of array elements and value tables, and a function's parameters.
    pub values: Vec<Named>,
}

impl Scope {
    pub(super) fn of_table(alias: Option<&str>, columns: Vec<Named>) -> Self {
        Self {
            tables: Vec::from_iter(alias.map(|alias| (alias.to_owned(), columns.clone()))),
            columns,
            values: Vec::new(),
        }
    }

    pub(super) fn of_value(alias: Option<&str>, value: Typed) -> Self {
        let named = Named { name: alias.map(str::to_owned), value };
        Self { columns: named.fields_or_whole(), tables: Vec::new(), values: vec![named] }
    }

    pub(super) fn of_relation(alias: Option<&str>, relation: &Relation) -> Self {
        // What was a literal inside a subquery is a column outside it.
        let column = |column: &Named| Named {
            value: Typed { is_literal: false, ..column.value.clone() },
            ..column.clone()
        };
        match relation.is_value_table {
            true => Self::of_value(alias, column(&relation.columns[0]).value),
            false => Self::of_table(alias, relation.columns.iter().map(column).collect()),
        }
    }

    pub(super) fn table(&self, name: &str) -> Option<&[Named]> {
        self.tables
            .iter()
            .find(|(alias, _)| alias.eq_ignore_ascii_case(name))
            .map(|(_, columns)| columns.as_slice())
    }

    pub(super) fn has_alias(&self, name: &str) -> bool {
        self.table(name).is_some() || self.values.iter().any(|value| value.is(name))
    }

    pub(super) fn joined(mut self, right: Self) -> Planned<Self> {
        let aliases = right
            .tables
            .iter()
            .map(|(alias, _)| alias)
            .chain(right.values.iter().filter_map(|value| value.name.as_ref()));
        if let Some(alias) = aliases.into_iter().find(|alias| self.has_alias(alias)) {
            refuse!("Duplicate table alias {alias} in the same FROM clause");
        }
        self.columns.extend(right.columns);
        self.tables.extend(right.tables);
        self.values.extend(right.values);
        Ok(self)
    }

    /// What the first one or two names of a path mean, and how many that was.
    fn resolve(&self, path: &[&Ident]) -> Planned<Option<(Typed, usize)>> {
        let name = &path[0].value;
        match (self.table(name), path.get(1)) {
            (Some(columns), Some(column)) => match pick(columns, &column.value)? {
                Some(value) => Ok(Some((value.clone(), 2))),
                None => {
                    let hint = suggestion(
                        &column.value,
                        columns.iter().filter_map(|column| column.name.as_ref()),
                    );
                    Err(Mistake::new(format!("Name {column} not found inside {name}{hint}"))
                        .at(|| column.span))
                }
            },
            (Some(columns), None) => Ok(Some((as_struct(columns)?, 1))),
            (None, _) => match pick(&self.values, name)? {
                Some(value) => Ok(Some((value.clone(), 1))),
                None => Ok(pick(&self.columns, name)?.map(|value| (value.clone(), 1))),
            },
        }
    }
}

/// Everything that an expression or a query can name.
#[derive(Clone, Copy)]
pub(super) struct Env<'a> {
    pub scope: &'a Scope,
    /// The select list, in the clauses that can name it. It hides the scope.
    pub aliases: &'a [Named],
    /// Aliases of this kind are passed over, where the expression cannot have one.
    pub unusable: fn(&Expr) -> bool,
    pub windows: &'a [NamedWindowDefinition],
    pub outer: Option<&'a Outer<'a>>,
    pub with: Option<&'a With<'a>>,
}

/// The query around a subquery, and what the subquery has read of it.
pub(super) struct Outer<'a> {
    env: Env<'a>,
    /// Each value, after the placeholder that stands for it in the subquery.
    pub captured: RefCell<Vec<(Expr, Typed)>>,
}

impl<'a> Outer<'a> {
    pub(super) fn new(env: Env<'a>) -> Self {
        Self { env, captured: RefCell::default() }
    }

    /// The environment just inside the subquery.
    pub(super) fn inside(&'a self, scope: &'a Scope) -> Env<'a> {
        Env { outer: Some(self), with: self.env.with, ..Env::new(scope) }
    }
}

/// The queries of a WITH clause that are known so far. Each use of one plans it anew.
pub(super) struct With<'a> {
    pub queries: &'a [Cte],
    pub env: Env<'a>,
}

impl<'a> Env<'a> {
    pub(super) fn new(scope: &'a Scope) -> Self {
        Self { scope, aliases: &[], unusable: |_| false, windows: &[], outer: None, with: None }
    }

    /// Whether a name is a column or an alias, of this query or of one around it.
    pub(super) fn knows(&self, name: &str) -> bool {
        self.scope.has_alias(name)
            || self.aliases.iter().chain(&self.scope.columns).any(|column| column.is(name))
            || self.outer.is_some_and(|outer| outer.env.knows(name))
    }

    /// The name of a column that has such a field.
    fn struct_with(&self, field: &str) -> Option<&str> {
        let has_it = |column: &&Named| {
            let mut fields = column.value.kind.fields().into_iter().flatten();
            fields.any(|own| own.name.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(field)))
        };
        self.scope.columns.iter().find(has_it)?.name.as_deref()
    }

    fn names(&self) -> Vec<&str> {
        let own = self
            .aliases
            .iter()
            .chain(&self.scope.columns)
            .chain(&self.scope.values)
            .filter_map(|column| column.name.as_deref());
        own.chain(self.outer.into_iter().flat_map(|outer| outer.env.names())).collect()
    }
}

impl Planner<'_> {
    /// What the start of a path means, and how many of its names that took.
    pub(super) fn resolve(&self, path: &[&Ident], env: Env) -> Planned<(Typed, usize)> {
        let name = &path[0].value;
        let resolved = match name.strip_prefix('@').filter(|_| path[0].quote_style.is_none()) {
            Some(parameter) => self.definitions.parameter(parameter).map(|value| (value, 1)),
            None => match self.resolve_column(path, env).transpose() {
                Some(found) => found,
                None => self.definitions.variable(name).map(|value| (value, 1)).ok_or_else(|| {
                    let known = env.names().into_iter().chain(self.definitions.variable_names());
                    let hint = match env.struct_with(name) {
                        Some(column) => format!("; did you mean {column}.{name}?"),
                        None => suggestion(name, known),
                    };
                    Mistake::new(format!("Unrecognized name: {name}{hint}"))
                }),
            },
        };
        resolved.map_err(|mistake| mistake.at(|| path[0].span))
    }

    fn resolve_column(&self, path: &[&Ident], env: Env) -> Planned<Option<(Typed, usize)>> {
        let usable = |alias: &&Typed| {
            !super::nodes::contains(&alias.expr, env.unusable)
                && (path.len() == 1
                    || alias.kind.fields().is_some()
                    || !env.scope.has_alias(&path[0].value))
        };
        if let Some(alias) = pick(env.aliases, &path[0].value)?.filter(usable) {
            return Ok(Some((Typed { is_literal: false, ..alias.clone() }, 1)));
        } else if let Some(found) = env.scope.resolve(path)? {
            return Ok(Some(found));
        }
        let Some(outer) = env.outer else {
            return Ok(None);
        };
        Ok(self
            .resolve_column(path, outer.env)?
            .map(|(value, taken)| (self.capture(outer, value), taken)))
    }

    fn capture(&self, outer: &Outer, value: Typed) -> Typed {
        if matches!(value.expr, Expr::Literal(..)) {
            return value;
        }
        let mut captured = outer.captured.borrow_mut();
        let index = captured.iter().position(|(_, known)| *known == value).unwrap_or_else(|| {
            let name = self.fresh("$outer");
            let field = Arc::new(Field::new(&name, value.kind.to_arrow(), true));
            captured.push((
                Expr::Placeholder(Placeholder::new_with_field(name, Some(field))),
                value.clone(),
            ));
            captured.len() - 1
        });
        Typed::new(captured[index].0.clone(), value.kind)
    }
}
