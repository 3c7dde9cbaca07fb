//! Reads some of a scan's parts, a batch of runs at a time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{concat, interleave, take};
use datafusion::error::Result;

use super::metrics::ScanMetrics;
use super::runs::RunBatch;
use super::selection::{Run, Selection};
use super::value::passed;
use super::{Part, Scan, Value};
use crate::store::{RunColumn, integers};

pub(in crate::provider) struct Reader {
    scan: Arc<Scan>,
    /// The parts that are left.
    parts: Range<usize>,
    reversed: bool,
    /// How many more rows are wanted.
    limit: usize,
    /// A batch is complete at this many rows.
    batch_rows: usize,
    settings: Vec<usize>,
    steps: Vec<usize>,
    /// The segments that have parts left, by number.
    segments: HashMap<u64, OpenSegment>,
    pending: Pending,
    ready: VecDeque<RunBatch>,
    metrics: ScanMetrics,
}

#[derive(Default)]
struct OpenSegment {
    /// The runs of each part that is left.
    candidates: Vec<Range<usize>>,
    parts_left: usize,
    selection: Option<Selection>,
    /// The settings that are wanted, for all runs.
    settings: Option<Arc<[ArrayRef]>>,
}

/// Rows that are too few for a batch so far. Nothing is copied until there are enough.
#[derive(Default)]
struct Pending {
    /// The settings of each segment that has rows here.
    sources: Vec<Arc<[ArrayRef]>>,
    /// A source and one of its runs.
    runs: Vec<(usize, usize)>,
    lengths: Vec<usize>,
    rows: usize,
    /// Stretches of rows, each with an array for each step that is wanted.
    stretches: Vec<Vec<ArrayRef>>,
}

impl Reader {
    pub(in crate::provider) fn new(
        scan: &Arc<Scan>,
        parts: Range<usize>,
        values: &[Value],
        batch_size: usize,
        metrics: ScanMetrics,
    ) -> Self {
        let filters = scan.row_filters.iter().map(|filter| &filter.value);
        let leaves: BTreeSet<usize> = Value::leaves(values.iter().chain(filters));
        let (settings, steps) =
            leaves.into_iter().partition(|&leaf| scan.view.layout().is_setting(leaf));
        let mut segments: HashMap<u64, OpenSegment> = HashMap::new();
        for part in &scan.parts[parts.clone()] {
            let segment = segments.entry(part.block.segment.number).or_default();
            segment.candidates.push(part.first_run..part.block.runs.end);
            segment.parts_left += 1;
        }
        Self {
            scan: Arc::clone(scan),
            parts,
            reversed: false,
            limit: usize::MAX,
            batch_rows: batch_size.div_ceil(4),
            settings,
            steps,
            segments,
            pending: Pending::default(),
            ready: VecDeque::new(),
            metrics,
        }
    }

    /// Reads from the last row to the first.
    pub(in crate::provider) fn with_reversed(self, reversed: bool) -> Self {
        Self { reversed, ..self }
    }

    pub(in crate::provider) fn with_limit(self, limit: Option<usize>) -> Self {
        Self { limit: limit.unwrap_or(usize::MAX), ..self }
    }

    pub(in crate::provider) async fn next(&mut self) -> Result<Option<RunBatch>> {
        let scan = Arc::clone(&self.scan);
        while self.ready.is_empty() && self.limit > 0 {
            let next = if self.reversed { self.parts.next_back() } else { self.parts.next() };
            match next {
                Some(part) => self.read(&scan.parts[part]).await?,
                None if self.pending.rows > 0 => self.complete_batch()?,
                None => break,
            }
            // Parts that are cached or skipped never wait, and a query must stay cancellable.
            tokio::task::coop::consume_budget().await;
        }
        Ok(self.ready.pop_front())
    }

    async fn read(&mut self, part: &Part) -> Result<()> {
        let segment = &part.block.segment;
        let mut open = self.segments.remove(&segment.number).unwrap_or_default();
        let selection = match open.selection.take() {
            Some(selection) => selection,
            None => {
                Selection::load(
                    &self.scan,
                    segment,
                    std::mem::take(&mut open.candidates),
                    &self.metrics,
                )
                .await?
            }
        };
        let runs = self.needed(selection.within(part.first_run..part.block.runs.end));
        if !runs.is_empty() {
            let settings = match &open.settings {
                Some(settings) => settings,
                None => {
                    let columns =
                        Vec::from_iter(self.settings.iter().copied().map(RunColumn::Setting));
                    open.settings.insert(segment.runs(&columns).await?.into())
                }
            };
            self.read_runs(part, runs, settings).await?;
        }
        open.parts_left -= 1;
        if open.parts_left > 0 {
            self.segments
                .insert(segment.number, OpenSegment { selection: Some(selection), ..open });
        }
        Ok(())
    }

    /// The runs in ascending order, less any that the limit will not reach.
    fn needed(&self, runs: impl DoubleEndedIterator<Item = Run>) -> Vec<Run> {
        let mut wanted = if self.scan.row_filters.is_empty() { self.limit } else { usize::MAX };
        let within_limit = |run: &Run| {
            let within = wanted > 0;
            if self.scan.window.covers(run.first_time, run.last_time) {
                wanted = wanted.saturating_sub(run.rows.len());
            }
            within
        };
        if !self.reversed {
            return runs.take_while(within_limit).collect();
        }
        let mut runs = Vec::from_iter(runs.rev().take_while(within_limit));
        runs.reverse();
        runs
    }

    async fn read_runs(
        &mut self,
        part: &Part,
        mut runs: Vec<Run>,
        settings: &Arc<[ArrayRef]>,
    ) -> Result<()> {
        let (window, time) = (self.scan.window, self.scan.view.layout().time);
        let (first, last) = (&runs[0], &runs[runs.len() - 1]);
        let span = first.rows.start..last.rows.end;
        let crosses_window = !window.covers(first.first_time, last.last_time);
        let mut leaves = self.steps.clone();
        if crosses_window && !leaves.contains(&time) {
            leaves.push(time);
        }
        let steps = part.block.segment.steps(&leaves, span.clone()).await?;
        self.metrics.decoded.add(steps.rows_decoded);

        if let Some(times) = leaves.iter().position(|&leaf| crosses_window && leaf == time) {
            let times = integers(&steps.columns[times])?;
            let start = span.start + times.values().partition_point(|&time| time < window.first);
            let end = span.start + times.values().partition_point(|&time| time <= window.last);
            for run in &mut runs {
                let inside = run.rows.start.max(start)..run.rows.end.min(end);
                self.metrics.skipped_by_time.add(run.rows.len() - inside.len());
                run.rows = inside;
            }
            runs.retain(|run| !run.rows.is_empty());
        }

        // A large part makes a batch of its own, which needs no copy.
        let rows: usize = runs.iter().map(|run| run.rows.len()).sum();
        if rows >= self.batch_rows && self.pending.rows > 0 {
            self.complete_batch()?;
        }
        let columns = &steps.columns[..self.steps.len()];
        self.pending.add(&runs, settings, columns, span.start, self.reversed);
        if self.pending.rows >= self.batch_rows.min(self.limit) {
            self.complete_batch()?;
        }
        Ok(())
    }

    fn complete_batch(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        if pending.rows == 0 {
            return Ok(());
        }
        let layout = self.scan.view.layout();
        let mut batch = RunBatch {
            settings: vec![None; layout.time],
            steps: vec![None; layout.leaves.len()],
            lengths: Vec::new(),
            rows: pending.rows,
        };
        for (index, &leaf) in self.settings.iter().enumerate() {
            batch.settings[leaf] = Some(pending.setting(index)?);
        }
        for (index, &leaf) in self.steps.iter().enumerate() {
            batch.steps[leaf] = Some(pending.step(index, self.reversed)?);
        }
        batch.lengths = pending.lengths;

        for filter in &self.scan.row_filters {
            if batch.rows > 0 {
                let keep = passed(&filter.value.for_rows(&batch)?)?;
                batch = batch.filter(&keep)?;
            }
        }
        if batch.rows > self.limit {
            let keep = BooleanBuffer::collect_bool(batch.rows, |row| row < self.limit);
            batch = batch.filter(&keep)?;
        }
        self.limit -= batch.rows;
        self.ready.extend((batch.rows > 0).then_some(batch));
        Ok(())
    }
}

impl Pending {
    /// `steps` begin at row `first_row` of the segment.
    fn add(
        &mut self,
        runs: &[Run],
        settings: &Arc<[ArrayRef]>,
        steps: &[ArrayRef],
        first_row: usize,
        reversed: bool,
    ) {
        let source =
            self.sources.iter().position(|source| Arc::ptr_eq(source, settings)).unwrap_or_else(
                || {
                    self.sources.push(Arc::clone(settings));
                    self.sources.len() - 1
                },
            );
        let (runs_before, stretches_before) = (self.runs.len(), self.stretches.len());
        for adjacent in runs.chunk_by(|a, b| a.rows.end == b.rows.start) {
            let rows = adjacent[0].rows.start..adjacent[adjacent.len() - 1].rows.end;
            self.runs.extend(adjacent.iter().map(|run| (source, run.number)));
            self.lengths.extend(adjacent.iter().map(|run| run.rows.len()));
            self.stretches.push(
                steps.iter().map(|step| step.slice(rows.start - first_row, rows.len())).collect(),
            );
            self.rows += rows.len();
        }
        if reversed {
            self.runs[runs_before..].reverse();
            self.lengths[runs_before..].reverse();
            self.stretches[stretches_before..].reverse();
        }
    }

    fn setting(&self, index: usize) -> Result<ArrayRef> {
        let (source, first) = self.runs[0];
        if self.runs.iter().enumerate().all(|(place, run)| *run == (source, first + place)) {
            return Ok(self.sources[source][index].slice(first, self.runs.len()));
        }
        let sources = Vec::from_iter(self.sources.iter().map(|settings| settings[index].as_ref()));
        Ok(interleave(&sources, &self.runs)?)
    }

    fn step(&self, index: usize, reversed: bool) -> Result<ArrayRef> {
        let mut stretches: Vec<&dyn Array> =
            self.stretches.iter().map(|steps| steps[index].as_ref()).collect();
        if !reversed {
            return Ok(concat(&stretches)?);
        }
        stretches.reverse();
        let backwards = UInt32Array::from_iter_values((0..self.rows as u32).rev());
        Ok(take(&concat(&stretches)?, &backwards, None)?)
    }
}
