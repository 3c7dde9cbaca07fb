//! Reads some of a scan's parts, a batch of runs at a time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::error::Result;

use super::ends::Cutoff;
use super::metrics::ScanMetrics;
use super::pending::Pending;
use super::runs::RunBatch;
use super::selection::{Run, Selection};
use super::{Ends, Part, Scan, Value, Window};
use crate::store::{RunColumn, integers};

pub(in crate::provider) struct Reader {
    scan: Arc<Scan>,
    /// The parts that are left.
    parts: Range<usize>,
    reversed: bool,
    /// How many more rows are wanted.
    limit: usize,
    /// The times that are wanted of the series that is being read.
    window: Window,
    series: u32,
    /// About how many rows the whole scan decodes.
    rows_in_all: usize,
    cutoff: Option<Cutoff>,
    /// If set, the only times that are wanted, in ascending order.
    times: Option<Vec<i64>>,
    /// The slots that are wanted once the filters have run.
    wanted: BTreeSet<usize>,
    /// A batch is complete at this many rows.
    batch_rows: usize,
    /// The slots that are read.
    slots: BTreeSet<usize>,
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

impl Reader {
    pub(in crate::provider) fn new(
        scan: &Arc<Scan>,
        parts: Range<usize>,
        wanted: BTreeSet<usize>,
        batch_size: usize,
        metrics: ScanMetrics,
    ) -> Self {
        let slots = &wanted | &Value::slots(scan.row_filters.iter().map(|filter| &filter.value));
        let leaves = slots.range(..scan.series_slot());
        let (settings, steps) = leaves.partition(|&&leaf| scan.view.layout().is_setting(leaf));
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
            window: scan.window,
            series: 0,
            rows_in_all: scan.parts.iter().map(|part| scan.rows_in_window(part)).sum(),
            cutoff: None,
            times: None,
            wanted,
            slots,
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

    pub(super) fn with_ends(mut self, ends: Option<Ends>) -> Self {
        let Some(ends) = ends else {
            return self;
        };
        let time = self.scan.view.layout().time;
        self.wanted.insert(time);
        if self.slots.insert(time) {
            self.steps.push(time);
        }
        Self { cutoff: Some(Cutoff::new(ends)), rows_in_all: 0, ..self }
    }

    pub(super) fn with_times(self, times: Vec<i64>) -> Self {
        Self { times: Some(times), rows_in_all: 0, ..self }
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
        if part.series != std::mem::replace(&mut self.series, part.series)
            && let Some(cutoff) = self.cutoff.as_mut().filter(|cutoff| cutoff.ends.of_each_series)
        {
            (*cutoff, self.window) = (Cutoff::new(cutoff.ends), self.scan.window);
        }
        let segment = &part.block.segment;
        let mut open = self.segments.remove(&segment.number).unwrap_or_default();
        let mut runs = Vec::new();
        if self.wants(part.block.first_time, part.block.last_time) {
            let selection = match &open.selection {
                Some(selection) => selection,
                None => {
                    let candidates = std::mem::take(&mut open.candidates);
                    let loaded = Selection::load(&self.scan, segment, candidates, &self.metrics);
                    open.selection.insert(loaded.await?)
                }
            };
            runs = self.needed(selection.within(part.first_run..part.block.runs.end));
        }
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
            self.segments.insert(segment.number, open);
        }
        Ok(())
    }

    /// Whether any time from `first` to `last` is wanted.
    fn wants(&self, first: i64, last: i64) -> bool {
        let has_one = |times: &Vec<i64>| !between(times, first, last).is_empty();
        self.window.overlaps(first, last) && self.times.as_ref().is_none_or(has_one)
    }

    /// Whether every row in the window, of a run that is selected, is one of the results.
    fn all_pass(&self) -> bool {
        self.scan.row_filters.is_empty() && self.times.is_none()
    }

    /// The runs in ascending order, less any that cannot have a row that is wanted.
    fn needed(&mut self, runs: impl Iterator<Item = Run>) -> Vec<Run> {
        let mut runs = Vec::from_iter(runs);
        if let Some(cutoff) = self.cutoff.as_ref().filter(|_| self.all_pass()) {
            self.window = self.window.and(cutoff.estimate(&runs, self.window));
        }
        let mut window = self.window;
        if self.limit < usize::MAX && self.all_pass() && self.scan.is_sorted() {
            let first = Ends { newest: self.reversed, count: self.limit, of_each_series: false };
            window = window.and(Cutoff::new(first).estimate(&runs, window));
        }
        runs.retain(|run| {
            window.overlaps(run.first_time, run.last_time)
                && self.wants(run.first_time, run.last_time)
        });
        runs
    }

    async fn read_runs(
        &mut self,
        part: &Part,
        mut runs: Vec<Run>,
        settings: &Arc<[ArrayRef]>,
    ) -> Result<()> {
        let time = self.scan.view.layout().time;
        let span = runs[0].rows.start..runs[runs.len() - 1].rows.end;
        let is_cut = !runs.iter().all(|run| self.window.covers(run.first_time, run.last_time))
            || self.cutoff.is_some()
            || self.times.is_some();
        let mut leaves = self.steps.clone();
        if is_cut && !leaves.contains(&time) {
            leaves.push(time);
        }
        let steps = part.block.segment.steps(&leaves, span.clone(), self.rows_in_all).await?;
        self.metrics.decoded.add(steps.rows_decoded);
        if let Some(times) = leaves.iter().position(|&leaf| is_cut && leaf == time) {
            let rows_before = rows_of(&runs);
            self.cut(&mut runs, integers(&steps.columns[times])?.values(), span.start);
            self.metrics.skipped_by_time.add(rows_before - rows_of(&runs));
        }

        // A large part makes a batch of its own, which needs no copy.
        if rows_of(&runs) >= self.batch_rows && self.pending.rows > 0 {
            self.complete_batch()?;
        }
        let columns = &steps.columns[..self.steps.len()];
        self.pending.add(part.series, &runs, settings, columns, span.start, self.reversed);
        let cutoff_waits = self.cutoff.is_some() && !self.all_pass();
        if cutoff_waits || self.pending.rows >= self.batch_rows.min(self.limit) {
            self.complete_batch()?;
        }
        Ok(())
    }

    /// Leaves the rows whose times are wanted. `times` begin at row `first_row` of the segment.
    fn cut(&mut self, runs: &mut Vec<Run>, times: &[i64], first_row: usize) {
        let keep = |runs: &mut Vec<Run>, window: Window| {
            runs.retain_mut(|Run { rows, .. }| {
                let own = &times[rows.start - first_row..rows.end - first_row];
                let inside = between(own, window.first, window.last);
                *rows = rows.start + inside.start..rows.start + inside.end;
                rows.start < rows.end
            });
        };
        keep(runs, self.window);
        let all_pass = self.all_pass();
        if let Some(cutoff) = self.cutoff.as_mut().filter(|_| all_pass) {
            let rows = runs.iter().flat_map(|run| run.rows.clone());
            self.window =
                self.window.and(cutoff.offer_sorted(rows.map(|row| times[row - first_row])));
            keep(runs, self.window);
        }
        if let Some(wanted) = &self.times {
            for run in std::mem::take(runs) {
                let own = &times[run.rows.start - first_row..run.rows.end - first_row];
                let near = &wanted[between(wanted, run.first_time, run.last_time)];
                let found = near.iter().map(|&time| between(own, time, time));
                runs.extend(found.filter(|rows| !rows.is_empty()).map(|rows| Run {
                    rows: run.rows.start + rows.start..run.rows.start + rows.end,
                    ..run
                }));
            }
        }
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
        if self.slots.contains(&self.scan.series_slot()) {
            batch.set_setting(self.scan.series_slot(), Arc::new(UInt32Array::from(pending.series)));
        }
        batch.lengths = pending.lengths;

        for (index, filter) in self.scan.row_filters.iter().enumerate() {
            let is_last = index + 1 == self.scan.row_filters.len();
            batch =
                batch.filter(&filter.value, if is_last { &self.wanted } else { &self.slots })?;
            if batch.rows == 0 {
                return Ok(());
            }
        }
        if let Some(cutoff) = self.cutoff.as_mut().filter(|_| !self.scan.row_filters.is_empty()) {
            let times = integers(&RunBatch::slot(&batch.steps, layout.time)?)?;
            self.window = self.window.and(cutoff.offer(times.values().iter().copied()));
        }
        if batch.rows > self.limit {
            let keep = BooleanBuffer::collect_bool(batch.rows, |row| row < self.limit);
            batch = batch.keep_rows(&keep)?;
        }
        self.limit -= batch.rows;
        self.ready.extend((batch.rows > 0).then_some(batch));
        Ok(())
    }
}

fn rows_of(runs: &[Run]) -> usize {
    runs.iter().map(|run| run.rows.len()).sum()
}

/// Where the times from `first` to `last` are, among some in ascending order.
fn between(times: &[i64], first: i64, last: i64) -> Range<usize> {
    times.partition_point(|&time| time < first)..times.partition_point(|&time| time <= last)
}
