//! Runs a script's statements in turn, stopping at each query to hand its plan over.

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::dataframe::DataFrame;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{LogicalPlanBuilder, lit};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::sql::sqlparser::ast::{self, Ident, Visit, visit_relations};
use futures::{StreamExt, TryStreamExt};

use super::definitions::{Definitions, TemporaryTable, memory_table};
use super::limits;
use super::mistake::{Mistake, Planned, refuse};
use super::plan::{Output, Planner, ResolvedTable, ResolvedTables};
use super::syntax::{self, Action, Existing, FunctionBody, Statement};
use super::typed::Typed;
use super::types::Type;

/// What one statement runs against.
#[async_trait]
pub(crate) trait Surroundings: Send + Sync {
    /// The table at a path that is neither a WITH query nor a temporary table.
    async fn table(&self, path: &[String]) -> crate::Result<ResolvedTable>;

    /// The table that a table function gives, if there is one of that name.
    fn call(
        &self,
        name: &str,
        arguments: &[ScalarValue],
    ) -> Option<crate::Result<Arc<dyn TableProvider>>>;

    /// CURRENT_TIMESTAMP.
    fn now(&self) -> DateTime<Utc>;

    fn state(&self) -> SessionState;
}

/// The statements that are left of a script.
#[derive(Debug)]
pub(crate) struct Script {
    sql: String,
    /// Last first.
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Step {
    Run(Box<Statement>),
    /// The end of the block that declared these variables.
    Forget(Vec<Ident>),
}

impl Script {
    /// Nothing runs unless the whole script parses.
    pub(crate) fn parse(sql: &str) -> crate::Result<Self> {
        limits::reserve_stack();
        let statements = syntax::parse_script(sql).map_err(|mistake| mistake.against(sql))?;
        Ok(Self {
            sql: sql.to_owned(),
            steps: statements.into_iter().rev().map(Box::new).map(Step::Run).collect(),
        })
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.steps.is_empty()
    }

    /// The script's text, and where its next statement begins if that is a query.
    #[cfg(feature = "ballista")]
    pub(super) fn next_start(&self) -> Option<(&str, u64)> {
        match self.steps.last()? {
            Step::Run(next) if matches!(next.action, Action::Query(_)) => {
                Some((&self.sql, next.span.start.column))
            }
            _ => None,
        }
    }

    /// Drops the statements before the query at `start`, or all of them if that is in a block.
    #[cfg(feature = "ballista")]
    pub(super) fn skip_to(&mut self, start: u64) {
        while self.next_start().is_none_or(|(_, own)| own != start) && self.steps.pop().is_some() {}
    }

    /// Takes one step. A query is returned, and not run. An error ends the script.
    pub(crate) async fn step(
        &mut self,
        definitions: &mut Definitions,
        surroundings: &dyn Surroundings,
    ) -> crate::Result<Option<DataFrame>> {
        match self.steps.pop() {
            Some(Step::Run(statement)) => {
                let Statement { span, action } = *statement;
                let outcome =
                    Run { definitions, surroundings, steps: &mut self.steps }.action(action).await;
                outcome.map_err(|mistake| {
                    self.steps.clear();
                    mistake.at(|| span).against(&self.sql)
                })
            }
            Some(Step::Forget(names)) => {
                names.iter().for_each(|name| {
                    drop(definitions.variables.remove(&name.value.to_lowercase()))
                });
                Ok(None)
            }
            None => Ok(None),
        }
    }
}

struct Run<'a> {
    definitions: &'a mut Definitions,
    surroundings: &'a dyn Surroundings,
    steps: &'a mut Vec<Step>,
}

impl Run<'_> {
    async fn action(&mut self, action: Action) -> Planned<Option<DataFrame>> {
        match action {
            Action::Query(query) => return Ok(Some(self.frame(self.query(&query, None).await?))),
            Action::Explain { analyze, query } => {
                let Output { plan, kinds } = self.query(&query, None).await?;
                let plan = LogicalPlanBuilder::new(plan).explain(false, analyze)?.build()?;
                return Ok(Some(self.frame(Output { plan, kinds })));
            }
            Action::Declare { names, kind, default } => {
                let value = match default {
                    Some(default) => self.evaluate(&default, kind.as_ref()).await?,
                    None => Typed::null(kind.unwrap_or(Type::Int64))?,
                };
                let value =
                    if value.kind == Type::Null { value.coerce(&Type::Int64)? } else { value };
                self.definitions
                    .variables
                    .extend(names.iter().map(|name| (name.value.to_lowercase(), value.clone())));
            }
            Action::Set { names, value } => self.set(&names, &value).await?,
            Action::CreateTable { name, existing, columns, query } => {
                if may_create(&name, existing, self.definitions.tables.contains_key(&name.value))? {
                    let table = self.table(columns, query.as_deref()).await?;
                    self.definitions.tables.insert(name.value, table);
                }
            }
            Action::Insert { name, columns, query } => self.insert(&name, &columns, &query).await?,
            Action::DropTable { name, if_exists } => {
                if self.definitions.tables.remove(&name.value).is_none() && !if_exists {
                    return Err(no_table(&name));
                }
            }
            Action::CreateFunction { name, existing, function } => {
                if may_create(
                    &name,
                    existing,
                    self.definitions.functions.contains_key(&name.value),
                )? {
                    self.planner(ResolvedTables::new()).check_function(&name.value, &function)?;
                    self.definitions.functions.insert(name.value, function);
                }
            }
            Action::Assert { condition, message } => {
                if !self.holds(&condition).await? {
                    refuse!("{}", message.as_deref().unwrap_or("Assertion failed"));
                }
            }
            Action::Block(statements) => self.enter(statements),
            Action::If(branches) => {
                for (condition, statements) in branches {
                    if self.holds(&condition).await? {
                        self.enter(statements);
                        break;
                    }
                }
            }
        }
        Ok(None)
    }

    fn enter(&mut self, block: Vec<Statement>) {
        let declared = block.iter().flat_map(|statement| {
            if let Action::Declare { names, .. } = &statement.action {
                names.clone()
            } else {
                Vec::new()
            }
        });
        self.steps.push(Step::Forget(declared.collect()));
        self.steps.extend(block.into_iter().rev().map(Box::new).map(Step::Run));
    }

    async fn set(&mut self, names: &[Ident], value: &ast::Expr) -> Planned<()> {
        let declared = |name: &Ident| {
            let variable = self
                .definitions
                .variable(&name.value)
                .map(|variable| super::types::StructField { name: None, kind: variable.kind });
            variable.ok_or_else(|| {
                Mistake::new(format!("Undeclared variable: {name}")).at(|| name.span)
            })
        };
        let fields = names.iter().map(declared).collect::<Planned<Arc<[_]>>>()?;
        let values = match &*fields {
            [only] => vec![self.evaluate(value, Some(&only.kind)).await?],
            _ => self.evaluate(value, Some(&Type::Struct(fields))).await?.fields(),
        };
        for (name, value) in names.iter().zip(values) {
            self.definitions.variables.insert(name.value.to_lowercase(), value.folded()?);
        }
        Ok(())
    }

    async fn table(
        &self,
        columns: Vec<(Ident, Type)>,
        query: Option<&ast::Query>,
    ) -> Planned<TemporaryTable> {
        let (mut names, mut kinds): (Vec<String>, Vec<Type>) =
            columns.into_iter().map(|(name, kind)| (name.value, kind)).unzip();
        let (mut batches, memory) = (Vec::new(), self.memory());
        if let Some(query) = query {
            let output = self.query(query, (!kinds.is_empty()).then_some(&kinds)).await?;
            if names.is_empty() {
                names = output
                    .plan
                    .schema()
                    .fields()
                    .iter()
                    .map(|field| field.name().clone())
                    .collect();
                kinds = output
                    .kinds
                    .iter()
                    .map(|kind| if *kind == Type::Null { Type::Int64 } else { kind.clone() })
                    .collect();
            }
            batches = self.keep(output, &memory).await?;
        }
        let fields = names
            .into_iter()
            .zip(&kinds)
            .map(|(name, kind)| Field::new(name, kind.to_arrow(), true));
        Ok(TemporaryTable {
            schema: Arc::new(Schema::new(Vec::from_iter(fields))),
            kinds,
            batches,
            memory: vec![memory],
        })
    }

    async fn insert(&mut self, name: &Ident, columns: &[Ident], query: &ast::Query) -> Planned<()> {
        let table = self.definitions.tables.get(&name.value).ok_or_else(|| no_table(name))?;
        let schema = Arc::clone(&table.schema);
        let place = |column: &Ident| {
            let found = schema
                .fields()
                .iter()
                .position(|field| field.name().eq_ignore_ascii_case(&column.value));
            found.ok_or_else(|| {
                Mistake::new(format!("Column {column} is not present in table {name}"))
                    .at(|| column.span)
            })
        };
        let places = if columns.is_empty() {
            Vec::from_iter(0..table.kinds.len())
        } else {
            columns.iter().map(place).collect::<Planned<_>>()?
        };
        let kinds = Vec::from_iter(places.iter().map(|&place| table.kinds[place].clone()));

        let (mut batches, memory) = (Vec::new(), self.memory());
        for batch in self.keep(self.query(query, Some(&kinds)).await?, &memory).await? {
            let mut columns = Vec::from_iter(
                schema
                    .fields()
                    .iter()
                    .map(|field| new_null_array(field.data_type(), batch.num_rows())),
            );
            places
                .iter()
                .zip(batch.columns())
                .for_each(|(&place, values)| columns[place] = Arc::clone(values));
            batches.push(RecordBatch::try_new(Arc::clone(&schema), columns)?);
        }
        self.definitions.tables.entry(name.value.clone()).and_modify(|table| {
            table.batches.extend(batches);
            table.memory.push(memory);
        });
        Ok(())
    }

    fn memory(&self) -> MemoryReservation {
        let state = self.surroundings.state();
        MemoryConsumer::new("TEMP table").register(&state.runtime_env().memory_pool)
    }

    async fn keep(&self, output: Output, memory: &MemoryReservation) -> Planned<Vec<RecordBatch>> {
        let batches = self.frame(output).execute_stream().await?;
        let counted = batches.map(|batch| {
            batch.and_then(|batch| {
                memory.try_grow(get_record_batch_memory_size(&batch)).map(|()| batch)
            })
        });
        Ok(counted.try_collect().await?)
    }

    async fn holds(&self, condition: &ast::Expr) -> Planned<bool> {
        Ok(self.evaluate(condition, Some(&Type::Bool)).await?.expr == lit(true))
    }

    async fn evaluate(&self, expr: &ast::Expr, kind: Option<&Type>) -> Planned<Typed> {
        let tables = self.tables(paths(expr)).await?;
        let output = self.planner(tables).expression(expr, kind)?;
        let kind = output.kinds[0].clone();
        let batches = self.frame(output).collect().await?;
        match batches.iter().find(|batch| batch.num_rows() > 0) {
            Some(row) => Ok(Typed::new(lit(ScalarValue::try_from_array(row.column(0), 0)?), kind)),
            None => Typed::null(kind),
        }
    }

    async fn query(&self, query: &ast::Query, kinds: Option<&[Type]>) -> Planned<Output> {
        let tables = self.tables(paths(query)).await?;
        self.planner(tables).statement(query, kinds)
    }

    fn planner(&self, tables: ResolvedTables) -> Planner<'_> {
        Planner::new(self.definitions, tables, self.surroundings)
    }

    fn frame(&self, output: Output) -> DataFrame {
        DataFrame::new(self.surroundings.state(), output.plan)
    }

    /// Looks up every path that may be a table, since the planner cannot wait. Those that turn out
    /// to be WITH queries or arrays leave their errors unread.
    async fn tables(&self, mut wanted: Vec<Vec<String>>) -> Planned<ResolvedTables> {
        for function in self.definitions.functions.values() {
            if let FunctionBody::Sql(body) = &function.body {
                wanted.extend(paths(body));
            }
        }
        let mut tables = ResolvedTables::new();
        for path in wanted {
            if tables.contains_key(&path) {
                continue;
            }
            let table = match self.definitions.table(&path) {
                Some(table) => {
                    let provider = Arc::new(memory_table(
                        Arc::clone(&table.schema),
                        vec![table.batches.clone()],
                    )?);
                    Ok(ResolvedTable { provider, conforms: true })
                }
                None => self.surroundings.table(&path).await,
            };
            tables.insert(path, table);
        }
        Ok(tables)
    }
}

fn paths(node: &impl Visit) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    let _ = visit_relations(node, |name| {
        paths.push(syntax::path(name));
        ControlFlow::<()>::Continue(())
    });
    paths
}

fn may_create(name: &Ident, existing: Existing, exists: bool) -> Planned<bool> {
    match (exists, existing) {
        (true, Existing::Refuse) => {
            Err(Mistake::new(format!("Already exists: {name}")).at(|| name.span))
        }
        _ => Ok(!exists || existing == Existing::Replace),
    }
}

fn no_table(name: &Ident) -> Mistake {
    Mistake::new(format!("There is no TEMP table {name}, and the views are read-only"))
        .at(|| name.span)
}
