//! The table provider for RESERVATIONS_TIMELINE.

mod columns;
mod minutes;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, StringViewArray, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::cast::as_string_view_array;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, project_schema};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, ident};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::{Itertools, izip};
use tokio::sync::OnceCell;

use self::columns::{Pools, settings_of};
use self::minutes::{Period, Replay};
use super::levels::{COMMITMENT, Level, Slots, before, committed_slots};
use crate::provider::{
    Catalog, History, Retention, ViewTable, Window, function, is_of_row, passed, record_batch,
};
use crate::views::reservations_timeline::{QUIET_MINUTES_KEPT, TIME};
use crate::views::{CAPACITY_COMMITMENT_CHANGES, MINUTE, PROJECT, REGION, SECOND, Served, region};

/// The columns that tell which reservation a row is of.
const NAMES: [&str; 3] = [PROJECT, "reservation_name", "reservation_id"];

#[derive(Debug)]
pub(super) struct TimelineTable {
    catalog: Catalog,
    changes: ViewTable,
}

impl TimelineTable {
    pub(super) fn new(catalog: Catalog, changes: ViewTable) -> Self {
        Self { catalog, changes }
    }

    /// Narrows `minutes`, which count from the epoch, to the first and last that pass `filter`.
    fn passing(
        &self,
        session: &dyn Session,
        filter: &Expr,
        minutes: Range<i64>,
    ) -> Result<Range<i64>> {
        const AT_ONCE: usize = 1 << 13;
        let schema = self.schema();
        let schema = Arc::new(schema.project(&[schema.index_of(TIME)?])?);
        let filter = session.create_physical_expr(
            unnormalize_col(filter.clone()),
            &DFSchema::try_from(Arc::clone(&schema))?,
        )?;
        let first_passing = |minutes: &mut dyn Iterator<Item = i64>| -> Result<Option<i64>> {
            for some in &minutes.chunks(AT_ONCE) {
                let times =
                    TimestampMicrosecondArray::from_iter_values(some.map(|own| own * MINUTE));
                let column = Arc::new(times.clone().with_timezone("UTC"));
                let batch = RecordBatch::try_new(Arc::clone(&schema), vec![column])?;
                let results = passed(&filter.evaluate(&batch)?.into_array(times.len())?)?;
                if let Some(row) = results.set_indices().next() {
                    return Ok(Some(times.value(row) / MINUTE));
                }
            }
            Ok(None)
        };
        let Some(first) = first_passing(&mut minutes.clone())? else {
            return Ok(minutes.start..minutes.start);
        };
        Ok(first..first_passing(&mut minutes.rev())?.unwrap_or(first) + 1)
    }
}

fn reads_only(filter: &Expr, columns: &[&str]) -> bool {
    is_of_row(filter) && filter.column_refs().iter().all(|column| columns.contains(&&*column.name))
}

/// A filter on [`NAMES`], as one on the changes.
fn on_changes(filter: &Expr) -> Result<Expr> {
    let id = function("reservation_id", vec![DataType::Utf8View; 3], DataType::Utf8View, |parts| {
        let parts: Vec<_> = parts.iter().map(|part| as_string_view_array(part)).try_collect()?;
        let ids = izip!(parts[0], parts[1], parts[2])
            .map(|(project, region, name)| Some(region::reservation_id(project?, region?, name?)));
        Ok(Arc::new(ids.collect::<StringViewArray>()))
    });
    let rewritten = filter.clone().transform_up(|expr| match &expr {
        Expr::Column(column) if column.name == "reservation_id" => {
            Ok(Transformed::yes(id([PROJECT, REGION, "reservation_name"].map(ident).into())))
        }
        _ => Ok(Transformed::no(expr)),
    });
    Ok(rewritten?.data)
}

#[async_trait]
impl TableProvider for TimelineTable {
    fn schema(&self) -> SchemaRef {
        Served::Timeline.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            if reads_only(filter, &NAMES) || Window::of(filter, TIME).is_some() {
                TableProviderFilterPushDown::Exact
            } else if reads_only(filter, &[TIME]) {
                TableProviderFilterPushDown::Inexact
            } else {
                TableProviderFilterPushDown::Unsupported
            }
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = project_schema(&self.schema(), projection)?;
        let now = self.catalog.now(&*self.catalog.statement(session).await?);
        let (on_names, on_times): (Vec<_>, Vec<_>) =
            filters.iter().partition(|filter| reads_only(filter, &NAMES));
        let mut filters: Vec<_> = on_names.into_iter().map(on_changes).try_collect()?;

        let whole = self.changes.history(session, &filters, &[], i64::MIN).await?;
        let first = whole.first_time().unwrap_or(now).div_euclid(MINUTE) * MINUTE;
        let bounds = on_times.iter().filter_map(|filter| Window::of(filter, TIME));
        let window = bounds.fold(Window { first, last: now - 1 }, Window::and);
        let mut minutes = (window.first.min(now) + MINUTE - 1).div_euclid(MINUTE)
            ..window.last.max(first - 1).div_euclid(MINUTE) + 1;
        for filter in on_times {
            // A failure is left for the filter itself to report, if a row causes it.
            minutes = self.passing(session, filter, minutes.clone()).unwrap_or(minutes);
        }
        let seconds =
            minutes.start * 60..(minutes.end * 60).min((now + SECOND - 1).div_euclid(SECOND));
        let quiet_from = match self.catalog.retention {
            Retention::On => (now - QUIET_MINUTES_KEPT).div_euclid(SECOND),
            Retention::Off => seconds.start,
        };

        let wanted = schema.fields().iter().flat_map(|field| settings_of(field.name()));
        let always = Slots::SETTINGS.into_iter().chain(minutes::SETTINGS).chain([REGION]);
        let settings = Vec::from_iter(always.chain(wanted).unique());
        filters.push(before(seconds.end * SECOND));
        let changes =
            self.changes.history(session, &filters, &settings, seconds.start * SECOND).await?;
        let reads = |column| schema.index_of(column).is_ok();
        let (mut commitments, mut baselines) = (None, None);
        if reads("per_second_details") || reads("slots_max_assigned") {
            let table = self.changes.sibling(&CAPACITY_COMMITMENT_CHANGES);
            commitments = Some(Level::history(&table, session, &COMMITMENT, &seconds).await?);
        }
        if reads("per_second_details") {
            baselines =
                Some(Level::history(&self.changes, session, &Slots::SETTINGS, &seconds).await?);
        }

        let (period, pools) = (Period { seconds, quiet_from }, OnceCell::new());
        let plan = Arc::new(Plan { schema, period, changes, commitments, baselines, pools });
        let partitions = (0..plan.changes.partitions())
            .map(|number| Arc::new(Partition { plan: Arc::clone(&plan), number }) as _);
        let (schema, partitions) = (Arc::clone(&plan.schema), partitions.collect());
        Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, limit)?))
    }
}

/// What the partitions of one scan share.
#[derive(Debug)]
struct Plan {
    schema: SchemaRef,
    period: Period,
    changes: History,
    commitments: Option<History>,
    /// The changes of all the project's reservations, whichever are asked for.
    baselines: Option<History>,
    pools: OnceCell<Pools>,
}

impl Plan {
    async fn pools(&self) -> Result<&Pools> {
        let load = || async {
            let mut pools = Pools::default();
            if let Some(history) = &self.commitments {
                pools.committed = Level::by_region(history, committed_slots).await?;
            }
            if let Some(history) = &self.baselines {
                pools.baselines = Level::by_region(history, |own| Slots::of(own).baseline).await?;
            }
            Ok(pools)
        };
        self.pools.get_or_try_init(load).await
    }
}

#[derive(Debug)]
struct Partition {
    plan: Arc<Plan>,
    number: usize,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.plan.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (plan, mut batch_rows) =
            (Arc::clone(&self.plan), context.session_config().batch_size());
        if plan.baselines.is_some() {
            // The details have 60 elements in a row.
            batch_rows = batch_rows.div_ceil(32);
        }
        let replay = Replay::new(plan.period.clone(), batch_rows, plan.changes.vanishings());
        let start = (plan.changes.read(self.number).fuse(), replay, plan);
        let batches = stream::try_unfold(start, async |(mut changes, mut replay, plan)| {
            let mut is_over = false;
            while !is_over && replay.replay() {
                match changes.try_next().await? {
                    Some(runs) => replay.add(runs),
                    None if replay.finish() => is_over = true,
                    None => break,
                }
            }
            let minutes = replay.take();
            if is_over && minutes.rows.is_empty() {
                return Ok(None);
            }
            let pools = plan.pools().await?;
            let columns = plan.schema.fields().iter().map(|field| minutes.column(field, pools));
            let batch = record_batch(&plan.schema, columns.try_collect()?, minutes.rows.len())?;
            Ok(Some((batch, (changes, replay, plan))))
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.plan.schema), batches))
    }
}
