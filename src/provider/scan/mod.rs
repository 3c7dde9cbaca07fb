//! The scan. Each filter is decided at the coarsest level that can decide it:
//!
//! | Filter on | Decided for each | When |
//! |---|---|---|
//! | project, region, name | segment, then series | planning |
//! | time | block, then run, then by binary search | planning, then reading |
//! | other settings | run | reading |
//! | measures | run by its least and greatest value, then row | reading |

mod aggregate;
mod bounds;
mod columns;
mod compile;
mod ends;
mod exec;
mod history;
mod metrics;
mod order;
mod pending;
mod pipeline;
mod reader;
mod running;
mod runs;
mod selection;
mod shift;
mod split;
mod stage;
mod ties;
mod value;
mod windows;

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewArray};
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::split_conjunction;

pub(super) use self::aggregate::{AggregateCall, Aggregation};
pub(crate) use self::bounds::Window;
pub(super) use self::bounds::literals;
pub(super) use self::columns::Columns;
pub(crate) use self::columns::is_of_row;
pub(super) use self::compile::can_compile;
pub(super) use self::ends::Ends;
pub(crate) use self::exec::ScanExec;
pub(crate) use self::history::{History, Runs};
pub(super) use self::pipeline::Pipeline;
pub(super) use self::running::Fold;
use self::runs::RunBatch;
use self::selection::RowFilter;
pub(super) use self::value::Value;
pub(crate) use self::value::{passed, record_batch};
pub(super) use self::windows::SeriesWindow;
use super::Statement;
use crate::store::{BlockRef, ScopeEntry, Series};
use crate::views::{Kind, PROJECT, REGION, View};

/// The rows that a table has, whatever the query.
#[derive(Debug)]
pub(super) struct Visible {
    pub projects: Option<BTreeSet<String>>,
    pub region: Option<String>,
    pub as_of: Option<i64>,
    /// Rows whose retention clock started before this have expired.
    pub retention_cutoff: Option<i64>,
}

impl Visible {
    fn includes(&self, project: &str, region: &str) -> bool {
        self.projects.as_ref().is_none_or(|projects| projects.contains(project))
            && self.region.as_ref().is_none_or(|only| only == region)
    }
}

/// The rows that a scan reads, and the filters that are left to apply to them.
#[derive(Debug)]
pub(super) struct Scan {
    pub view: &'static View,
    /// Sorted by name, project, region and time.
    parts: Vec<Part>,
    window: Window,
    run_filters: Vec<Value>,
    row_filters: Vec<RowFilter>,
    /// The filters as they were given, to display.
    filters: Vec<Expr>,
    /// How many rows the table's projects and regions have in all.
    rows_in_scope: usize,
    /// How many of them belong to the series that passed.
    rows_in_series: usize,
    target_partitions: usize,
    /// Fewer rows than this are read sooner than another thread is woken and its rows merged.
    rows_per_partition: usize,
    /// Keeps the statement's snapshot pinned for its other scans.
    statement: Arc<Statement>,
}

/// A block, or what retention leaves of it.
#[derive(Debug, Clone)]
struct Part {
    block: BlockRef,
    /// Counts the scan's series from 0.
    series: u32,
    first_run: usize,
    first_row: usize,
}

impl Part {
    fn rows(&self) -> usize {
        self.block.rows.end - self.first_row
    }
}

impl Scan {
    pub(super) async fn plan(
        session: &dyn Session,
        statement: Arc<Statement>,
        columns: &Columns,
        visible: &Visible,
        filters: &[Expr],
    ) -> Result<Self> {
        let view = columns.view;
        let layout = view.layout();
        let series_leaves = BTreeSet::from_iter(
            [PROJECT, REGION].into_iter().chain(view.series_key()).map(|name| layout.leaf(name)),
        );
        let mut window = Window { last: visible.as_of.unwrap_or(i64::MAX), ..Window::ALL };
        let (mut series_filters, mut run_filters, mut row_filters) =
            (Vec::new(), Vec::new(), Vec::new());
        for filter in filters.iter().flat_map(split_conjunction) {
            if let Some(times) = Window::of(filter, view.time) {
                window = window.and(times);
                continue;
            }
            let value = columns.compile(session, filter)?;
            match value.is_per_run() {
                true if Value::slots([&value]).is_subset(&series_leaves) => {
                    series_filters.push(value)
                }
                true => run_filters.push(value),
                false => row_filters.push(RowFilter::new(value)),
            }
        }

        let names = view.series_key().and_then(|key| literals(filters, key));
        let regions = literals(filters, REGION);
        let in_scope = |scope: &ScopeEntry| visible.includes(&scope.project, &scope.region);
        let wanted = |scope: &ScopeEntry| {
            in_scope(scope)
                && regions.as_ref().is_none_or(|regions| regions.contains(&scope.region))
                && names.as_ref().is_none_or(|names| names.iter().any(|name| scope.may_hold(name)))
        };
        let mut blocks = statement.snapshot.blocks(view, wanted).await?;
        blocks.retain(|block| {
            let Series { project, region, name } = &block.series;
            visible.includes(project, region)
                && names.as_ref().is_none_or(|names| names.contains(name))
        });
        blocks.sort_by(|a, b| {
            order::series_key(a).cmp(&order::series_key(b)).then(a.first_time.cmp(&b.first_time))
        });
        let mut series = Vec::from_iter(blocks.chunk_by(|a, b| a.series == b.series));
        for filter in &series_filters {
            series = filter_series(view, series, filter)?;
        }

        let asked = window;
        if let (Some(cutoff), Kind::Operations { .. }) = (visible.retention_cutoff, view.kind) {
            window.first = window.first.max(cutoff);
        }
        let mut parts: Vec<Part> = Vec::new();
        for blocks in &series {
            let number = parts.last().map_or(0, |last| last.series + 1);
            let (kept, expired_until) = retained(view, blocks, number, visible.retention_cutoff);
            if expired_until.is_some_and(|until| asked.overlaps(blocks[0].first_time, until)) {
                statement.note(view.retention_note());
            }
            parts.extend(
                kept.filter(|part| window.overlaps(part.block.first_time, part.block.last_time)),
            );
        }

        let scopes =
            statement.snapshot.scopes().filter(|(of, scope)| *of == view && in_scope(scope));
        Ok(Self {
            view,
            parts,
            window,
            run_filters,
            row_filters,
            filters: filters.to_vec(),
            rows_in_scope: scopes.map(|(_, scope)| scope.rows as usize).sum(),
            rows_in_series: series.iter().copied().flatten().map(|block| block.rows.len()).sum(),
            target_partitions: session.config().target_partitions(),
            rows_per_partition: session.config().batch_size().min(8192) * 16,
            statement,
        })
    }
}

/// The series, each given as its blocks, that pass a filter on project, region and name.
fn filter_series<'a>(
    view: &View,
    series: Vec<&'a [BlockRef]>,
    filter: &Value,
) -> Result<Vec<&'a [BlockRef]>> {
    if series.is_empty() {
        return Ok(series);
    }
    let layout = view.layout();
    let column = |of: fn(&Series) -> &String| -> Option<ArrayRef> {
        Some(Arc::new(StringViewArray::from_iter_values(
            series.iter().map(|blocks| of(&blocks[0].series)),
        )))
    };
    let mut settings = vec![None; layout.time];
    settings[layout.leaf(PROJECT)] = column(|series| &series.project);
    settings[layout.leaf(REGION)] = column(|series| &series.region);
    settings[layout.leaf(view.key)] = column(|series| &series.name);
    let passed = value::passed(&filter.for_runs(&RunBatch::of_settings(series.len(), settings))?)?;
    Ok(passed.set_indices().map(|index| series[index]).collect())
}

/// What follows a series' last expired DELETE, and the time until which rows have expired.
fn retained<'a>(
    view: &View,
    blocks: &'a [BlockRef],
    series: u32,
    cutoff: Option<i64>,
) -> (impl Iterator<Item = Part> + use<'a>, Option<i64>) {
    let cutoff = cutoff.unwrap_or(i64::MIN);
    let last_expired = blocks.iter().enumerate().rev().find_map(|(index, block)| {
        Some((index, *block.deletes.iter().rfind(|delete| delete.time < cutoff)?))
    });
    let expired_until = match view.kind {
        Kind::Changes { .. } => last_expired.map(|(_, delete)| delete.time),
        Kind::Operations { .. } => cutoff.checked_sub(1),
    };
    let first = last_expired.map_or(0, |(index, _)| index);
    let parts = blocks.iter().enumerate().skip(first).map(move |(index, block)| {
        let (first_run, first_row) = match last_expired {
            Some((cut, delete)) if cut == index => (delete.run + 1, delete.row + 1),
            _ => (block.runs.start, block.rows.start),
        };
        Part { block: block.clone(), series, first_run, first_row }
    });
    (parts.filter(|part| part.rows() > 0), expired_until)
}
