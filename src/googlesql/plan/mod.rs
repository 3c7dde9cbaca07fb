//! From sqlparser's tree to DataFusion's logical plan.
//!
//! DataFusion's own `SqlToRel` resolves names and types by PostgreSQL's rules, and passes over what
//! it does not know. Here each construct is either given GoogleSQL's meaning, in DataFusion's plan
//! nodes and expressions, or refused.
//!
//! Every column that we make has a name that no other in the statement has, such as `total#3`. So
//! DataFusion never resolves a name, and a plan may carry columns that no [`Scope`] shows.

mod call;
mod decorrelate;
mod expr;
mod from;
mod grouping;
mod literal;
mod nodes;
mod operator;
mod query;
mod scope;
mod select;
mod spool;
mod subquery;
mod unnest;
mod user_function;
mod window;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast;

use self::nodes::project;
use self::scope::{Env, Named, Scope};
use super::definitions::Definitions;
use super::limits;
use super::mistake::{Planned, refuse};
use super::script::Surroundings;
use super::typed::Typed;
use super::types::Type;

/// What each path that a statement may name as a table stands for.
pub(super) type ResolvedTables = HashMap<Vec<String>, crate::Result<ResolvedTable>>;

#[derive(Debug, Clone)]
pub(crate) struct ResolvedTable {
    pub provider: Arc<dyn TableProvider>,
    /// Whether it is known to have only the Arrow types that we use, and NULL fields in NULL structs.
    pub conforms: bool,
}

/// A statement's plan, whose columns have the names that BigQuery gives them.
pub(super) struct Output {
    pub plan: LogicalPlan,
    pub kinds: Vec<Type>,
}

/// Plans one statement.
pub(super) struct Planner<'a> {
    definitions: &'a Definitions,
    tables: RefCell<ResolvedTables>,
    surroundings: &'a dyn Surroundings,
    /// When the statement began, in microseconds.
    now: i64,
    /// Subqueries that have a stand-in in some expression, by its name.
    subqueries: RefCell<HashMap<String, subquery::Pending>>,
    names_made: Cell<usize>,
    depth: Cell<usize>,
    terms: Cell<usize>,
    selects: Cell<usize>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        definitions: &'a Definitions,
        tables: ResolvedTables,
        surroundings: &'a dyn Surroundings,
    ) -> Self {
        let [names_made, depth, terms, selects] = Default::default();
        Self {
            definitions,
            tables: tables.into(),
            surroundings,
            now: surroundings.now().timestamp_micros(),
            subqueries: RefCell::default(),
            names_made,
            depth,
            terms,
            selects,
        }
    }

    /// A query, with its columns converted to `kinds` if those are given.
    pub(super) fn statement(&self, query: &ast::Query, kinds: Option<&[Type]>) -> Planned<Output> {
        let relation = match &*query.body {
            ast::SetExpr::Values(values) => self.values(values, kinds)?,
            _ => self.query(query, Env::new(&Scope::default()))?,
        };
        let mut columns = relation.star();
        if let Some(kinds) = kinds {
            if kinds.len() != columns.len() {
                refuse!("Expected {} columns, and the query has {}", kinds.len(), columns.len());
            }
            for (column, kind) in columns.iter_mut().zip(kinds) {
                column.value = column.value.clone().coerce(kind)?;
            }
        }
        self.output(relation.plan, columns)
    }

    /// An expression, as a query of one row and one column.
    pub(super) fn expression(&self, expr: &ast::Expr, kind: Option<&Type>) -> Planned<Output> {
        let mut value = self.expr(expr, Env::new(&Scope::default()))?;
        if let Some(kind) = kind {
            value = value.coerce(kind)?;
        }
        select::refuse_aggregates(&value.expr, "a script's expression")?;
        let plan = self.attach(nodes::one_row(), [&mut value.expr])?;
        self.output(plan, vec![Named { name: None, value }])
    }

    fn output(&self, plan: LogicalPlan, columns: Vec<Named>) -> Planned<Output> {
        let (mut anonymous, mut taken) = (0.., HashSet::new());
        let kinds = columns.iter().map(|column| column.value.kind.clone()).collect();
        let exprs = columns.into_iter().map(|Named { name, value }| {
            let name =
                name.unwrap_or_else(|| format!("f{}_", anonymous.next().unwrap_or_default()));
            let mut names =
                std::iter::once(name.clone()).chain((1..).map(|copy| format!("{name}_{copy}")));
            value
                .expr
                .alias(names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default())
        });
        Ok(Output { plan: project(plan, exprs.collect())?, kinds })
    }

    /// A name that nothing else in the statement has.
    fn fresh(&self, hint: &str) -> String {
        self.names_made.set(self.names_made.get() + 1);
        format!("{hint}#{}", self.names_made.get())
    }

    /// Plans something one level further in.
    #[recursive::recursive]
    fn deeper<T>(&self, plan: impl FnOnce() -> Planned<T>) -> Planned<T> {
        if self.depth.get() >= limits::DEPTH {
            refuse!("The statement is nested deeper than the limit of {}", limits::DEPTH);
        }
        self.depth.set(self.depth.get() + 1);
        let planned = plan();
        self.depth.set(self.depth.get() - 1);
        planned
    }

    /// Counts an expression's terms against the limit. Some constructs repeat an operand, so nesting
    /// them doubles the size at each level.
    fn charge(&self, expr: &Expr) -> Planned<()> {
        expr.apply(|_| {
            self.terms.set(self.terms.get() + 1);
            Ok(if self.terms.get() > limits::TERMS {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        })?;
        if self.terms.get() > limits::TERMS {
            refuse!(
                "The statement is too complex: it expands past the limit of {} terms",
                limits::TERMS
            );
        }
        Ok(())
    }
}

/// A planned query.
#[derive(Debug, Clone)]
struct Relation {
    plan: LogicalPlan,
    columns: Vec<Named>,
    /// Whether each row is the value of the one column, as after SELECT AS STRUCT.
    is_value_table: bool,
    /// Its ORDER BY, over the plan's columns.
    order: Vec<super::functions::aggregate::SortKey>,
}

impl Relation {
    /// The columns that `*` stands for.
    fn star(&self) -> Vec<Named> {
        match self.is_value_table {
            true => Named::fields_or_whole(&self.columns[0]),
            false => self.columns.clone(),
        }
    }

    /// The one column of a subquery that stands for a value.
    fn only_column(&self) -> Planned<Typed> {
        match self.columns.as_slice() {
            [only] => Ok(only.value.clone()),
            _ => {
                refuse!("This subquery must have one column; SELECT AS STRUCT makes one of several")
            }
        }
    }
}
