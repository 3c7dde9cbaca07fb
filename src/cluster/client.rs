//! Sends a query to the scheduler, and gives its rows as a `DataFrame`.

use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::dataframe::DataFrame;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType, UNNAMED_TABLE};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{TryStreamExt, stream};

use super::Recipe;
use super::codec::Codec;
use super::share::Plan;
use crate::analysis::Tables;
use crate::error::Result;
use crate::googlesql::PortableQuery;
use crate::provider::PortableCatalog;
use crate::store::Store;

/// The query as the cluster runs it, or `None` and a note if it cannot travel.
pub(crate) async fn distribute(
    query: Option<PortableQuery>,
    Tables { catalog, statement, state, .. }: &Tables,
    scheduler: SocketAddr,
) -> Result<Option<DataFrame>> {
    let remote = match query.zip(PortableCatalog::of(catalog, statement)) {
        Some((query, options)) => {
            job(&Recipe::new(query, options, state), &catalog.store, scheduler).await?
        }
        None => None,
    };
    let Some(job) = remote else {
        statement.note("a query could not travel to the cluster, and ran here");
        return Ok(None);
    };
    let table = Arc::new(StreamingTable::try_new(Arc::clone(&job.schema), vec![Arc::new(job)])?);
    let scan = LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(table), None)?;
    Ok(Some(DataFrame::new(state.clone(), scan.build()?)))
}

async fn job(recipe: &Recipe, store: &Store, scheduler: SocketAddr) -> Result<Option<Job>> {
    // It fails on a host's table, for one.
    let Ok(query) = recipe.query(store).await else {
        return Ok(None);
    };
    if !travels(query.logical_plan())? {
        return Ok(None);
    }
    let codec = Arc::new(Codec::new(store));
    let plan = query.create_physical_plan().await?;
    if repeats_an_array(&plan)? {
        return Ok(None);
    }
    let Ok(Some(plan)) = codec.learn(recipe, plan) else {
        return Ok(None);
    };
    let config = recipe.config()?.set_bool("ballista.planner.adaptive.enabled", false);
    let config = config.set_u64("ballista.scheduler.max_partitions_per_task", 1);
    Ok(Some(Job { schema: plan.schema(), plan, codec, config, scheduler }))
}

fn travels(plan: &LogicalPlan) -> Result<bool> {
    let walk = plan.apply_with_subqueries(|node| {
        let stays = match node {
            // A temporary table's rows, and a bill's, are made in planning, which every node would repeat.
            LogicalPlan::TableScan(scan) => {
                source_as_provider(&scan.source)?.table_type() == TableType::Temporary
            }
            // DataFusion's protobuf drops a window's filter.
            LogicalPlan::Window(window) => window.window_expr.iter().any(|call| {
                matches!(call.clone().unalias(), Expr::WindowFunction(call) if call.params.filter.is_some())
            }),
            other => matches!(other, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)),
        };
        Ok(if stays { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(walk != TreeNodeRecursion::Stop)
}

/// Ballista makes a join of each scalar subquery. If that is an array, as it is for some `IN`
/// subqueries, the join copies all of it to every row.
fn repeats_an_array(plan: &Plan) -> Result<bool> {
    let is_one_array = |node: &Plan| {
        let is_total =
            node.downcast_ref::<AggregateExec>().is_some_and(|own| own.group_expr().is_empty());
        let is_array = |field: &FieldRef| matches!(field.data_type(), DataType::List(_));
        Ok(is_total && node.schema().fields().iter().any(is_array))
    };
    Ok(plan.exists(|node| {
        Ok((node.is::<CrossJoinExec>() || node.is::<NestedLoopJoinExec>())
            && node.exists(is_one_array)?)
    })?)
}

#[derive(Debug, Clone)]
struct Job {
    schema: SchemaRef,
    plan: Plan,
    codec: Arc<Codec>,
    config: SessionConfig,
    scheduler: SocketAddr,
}

impl PartitionStream for Job {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Self { schema, plan, codec, config, scheduler } = self.clone();
        let rows = stream::once(async move {
            let (url, session) = (format!("http://{scheduler}"), uuid::Uuid::new_v4().to_string());
            let ballista = config.ballista_config();
            execute_physical_plan::<PhysicalPlanNode>(
                url, &ballista, plan, &*codec, session, config,
            )
            .await
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, rows.try_flatten()))
    }
}
