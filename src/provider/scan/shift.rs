//! LAG and LEAD within a series, as a slice that is shifted.
//!
//! A setting of the neighbouring row is a setting too, once each run's edge is cut off as a run of
//! its own. What is shifted is then a value for each run, and all that follows stays once for each.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::{concat, interleave};
use datafusion::arrow::datatypes::UInt32Type;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt};

use super::Value;
use super::runs::RunBatch;
use super::stage::RunStream;

/// Fills `slot` with `value` as it is `offset` rows later in the same series.
#[derive(Debug, Clone)]
pub(super) struct Shift {
    pub value: Value,
    pub offset: isize,
    /// For a row that has no such neighbour.
    pub default: ScalarValue,
    /// The slot that tells series apart.
    pub series: usize,
    pub slot: usize,
}

/// Consecutive values of one series.
struct Stretch {
    series: u32,
    values: ArrayRef,
}

struct Shifter {
    shift: Shift,
    input: RunStream,
    /// The batches that have been read, each with its number of stretches.
    waiting: VecDeque<(RunBatch, usize)>,
    /// Those of the batches that wait, after `behind` that went out already.
    stretches: VecDeque<Stretch>,
    behind: usize,
}

impl Shift {
    pub(super) fn is_per_run(&self) -> bool {
        self.value.is_per_run() && self.offset.abs() == 1
    }

    pub(super) fn apply(self, input: RunStream) -> RunStream {
        let (waiting, stretches) = Default::default();
        let shifter =
            Shifter { shift: self, input: input.fuse().boxed(), waiting, stretches, behind: 0 };
        futures::stream::try_unfold(shifter, async |mut shifter| {
            Ok(shifter.next().await?.map(|batch| (batch, shifter)))
        })
        .boxed()
    }
}

impl Shifter {
    async fn next(&mut self) -> Result<Option<RunBatch>> {
        while self.must_look_ahead()
            && let Some(batch) = self.input.try_next().await?
        {
            self.push(batch)?;
        }
        let Some((mut batch, count)) = self.waiting.pop_front() else {
            return Ok(None);
        };
        let mut pieces = Vec::new();
        for stretch in self.behind..self.behind + count {
            self.shifted(stretch, &mut pieces)?;
        }
        let shifted = concat(&Vec::from_iter(pieces.iter().map(AsRef::as_ref)))?;
        match self.shift.is_per_run() {
            true => self.cut_edges(&mut batch, &shifted)?,
            false => batch.set_step(self.shift.slot, shifted),
        }

        let behind = self.behind + count;
        let mut rows = 0;
        let within_reach = self.stretches.range(..behind).rev().take_while(|stretch| {
            let is_needed = rows < -self.shift.offset;
            rows += stretch.values.len() as isize;
            is_needed
        });
        self.behind = within_reach.count();
        self.stretches.drain(..behind - self.behind);
        Ok(Some(batch))
    }

    /// Gives the row at one edge of each run the `neighbours` value, and the others the run's own.
    fn cut_edges(&self, batch: &mut RunBatch, neighbours: &ArrayRef) -> Result<()> {
        const OWN: usize = 0;
        const NEIGHBOUR: usize = 1;
        let own = RunBatch::slot(&batch.settings, self.shift.slot)?;
        let (mut sources, mut lengths) = (Vec::new(), Vec::new());
        for (run, &length) in batch.lengths.iter().enumerate() {
            let (edge, rest) = ((NEIGHBOUR, 1), (OWN, length - 1));
            let pieces = if self.shift.offset < 0 { [edge, rest] } else { [rest, edge] };
            for (source, length) in pieces.into_iter().filter(|&(_, length)| length > 0) {
                sources.push((source, run));
                lengths.push(length);
            }
        }
        batch.recut(&sources.iter().map(|&(_, run)| run as u32).collect(), lengths)?;
        batch.set_setting(self.shift.slot, interleave(&[&own, neighbours], &sources)?);
        Ok(())
    }

    fn must_look_ahead(&self) -> bool {
        let ahead: usize = self.waiting.iter().skip(1).map(|(batch, _)| batch.rows).sum();
        self.waiting.is_empty() || (ahead as isize) < self.shift.offset
    }

    fn push(&mut self, mut batch: RunBatch) -> Result<()> {
        let (Shift { value, slot, .. }, by_runs) = (&self.shift, self.shift.is_per_run());
        let values = if by_runs { value.for_runs(&batch)? } else { value.for_rows(&batch)? };
        if by_runs {
            batch.set_setting(*slot, Arc::clone(&values));
        }
        let series = RunBatch::slot(&batch.settings, self.shift.series)?;
        let (before, mut run, mut row) = (self.stretches.len(), 0, 0);
        for runs in series.as_primitive::<UInt32Type>().values().chunk_by(|a, b| a == b) {
            let lengths = &batch.lengths[run..run + runs.len()];
            let rows = if by_runs { lengths.len() } else { lengths.iter().sum() };
            self.stretches.push_back(Stretch { series: runs[0], values: values.slice(row, rows) });
            (run, row) = (run + runs.len(), row + rows);
        }
        self.waiting.push_back((batch, self.stretches.len() - before));
        Ok(())
    }

    /// Adds the result for one stretch to `pieces`.
    fn shifted(&self, own: usize, pieces: &mut Vec<ArrayRef>) -> Result<()> {
        let Stretch { series, values } = &self.stretches[own];
        let is_same = |stretch: &&Stretch| stretch.series == *series;
        let length = |stretch: &Stretch| stretch.values.len() as isize;
        let earlier = Vec::from_iter(self.stretches.range(..own).rev().take_while(is_same));
        let later = self.stretches.range(own..).take_while(is_same);

        // Places count from the stretch's own first row.
        let (mut next, end) = (self.shift.offset, self.shift.offset + values.len() as isize);
        let mut start = -earlier.iter().copied().map(length).sum::<isize>();
        let defaults = |count: isize| self.shift.default.to_array_of_size(count as usize);
        if next < start {
            pieces.push(defaults(start.min(end) - next)?);
            next = start.min(end);
        }
        for stretch in earlier.into_iter().rev().chain(later) {
            let stop = end.min(start + length(stretch));
            if next < stop {
                pieces.push(stretch.values.slice((next - start) as usize, (stop - next) as usize));
                next = stop;
            }
            start += length(stretch);
        }
        if next < end {
            pieces.push(defaults(end - next)?);
        }
        Ok(())
    }
}
