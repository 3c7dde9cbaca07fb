//! Makes a plan give the same rows each time that it is read within a statement.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::{ExecutionPlan, collect_partitioned};
use tokio::sync::OnceCell;

use super::Planner;
use super::nodes::{columns_of, plan_contains, project};
use crate::googlesql::mistake::Planned;

/// The same rows, from a plan that can be read twice.
///
/// Limits, ties and the order in which floats are added can all differ from one run to the next, so
/// a plan that has any of those is run once and kept.
pub(super) fn repeatable(plan: LogicalPlan, planner: &Planner) -> Planned<LogicalPlan> {
    let may_vary = plan.exists(|node| {
        Ok(matches!(
            node,
            LogicalPlan::Limit(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_)
        ))
    })? || plan_contains(&plan, Expr::is_volatile_node);
    if !may_vary || plan_contains(&plan, |part| matches!(part, Expr::Placeholder(_))) {
        return Ok(plan);
    }
    let (table, columns) = (TableReference::bare(planner.fresh("spool")), plan.schema().columns());
    let names = Vec::from_iter(columns.iter().map(|_| planner.fresh("kept")));
    let renamed = columns_of(&plan)
        .into_iter()
        .zip(&names)
        .map(|(column, name)| column.alias(name))
        .collect();
    let plan = project(plan, renamed)?;
    let fields =
        plan.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let spool = Spool {
        schema: Arc::new(Schema::new(Vec::from_iter(fields))),
        plan,
        rows: OnceCell::new(),
    };

    let scan = LogicalPlanBuilder::scan(table.clone(), provider_as_source(Arc::new(spool)), None)?
        .build()?;
    let restored = |(name, own): (String, Column)| {
        Expr::Column(Column::new(Some(table.clone()), name)).alias_qualified(own.relation, own.name)
    };
    Ok(project(scan, names.into_iter().zip(columns).map(restored).collect())?)
}

#[derive(Debug)]
struct Spool {
    schema: SchemaRef,
    plan: LogicalPlan,
    rows: OnceCell<MemTable>,
}

#[async_trait]
impl TableProvider for Spool {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let run = || async {
            let partitions = collect_partitioned(
                session.create_physical_plan(&self.plan).await?,
                session.task_ctx(),
            )
            .await?;
            crate::googlesql::definitions::memory_table(self.schema(), partitions)
        };
        self.rows.get_or_try_init(run).await?.scan(session, projection, &[], None).await
    }
}
