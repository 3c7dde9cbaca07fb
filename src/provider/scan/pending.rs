//! Gathers the runs of several blocks into one batch.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::compute::{concat, interleave, take};
use datafusion::error::Result;

use super::selection::Run;

/// Rows that are too few for a batch so far. Nothing is copied until there are enough.
#[derive(Default)]
pub(super) struct Pending {
    /// The settings of each segment that has rows here.
    sources: Vec<Arc<[ArrayRef]>>,
    /// A source and one of its runs.
    runs: Vec<(usize, usize)>,
    pub lengths: Vec<usize>,
    pub series: Vec<u32>,
    pub rows: usize,
    /// Stretches of rows, each with an array for each step that is wanted.
    stretches: Vec<Vec<ArrayRef>>,
}

impl Pending {
    /// `steps` begin at row `first_row` of the segment.
    pub(super) fn add(
        &mut self,
        series: u32,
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
        self.series.resize(self.runs.len(), series);
        if reversed {
            self.runs[runs_before..].reverse();
            self.lengths[runs_before..].reverse();
            self.stretches[stretches_before..].reverse();
        }
    }

    pub(super) fn setting(&self, index: usize) -> Result<ArrayRef> {
        let (source, first) = self.runs[0];
        if self.runs.iter().enumerate().all(|(place, run)| *run == (source, first + place)) {
            return Ok(self.sources[source][index].slice(first, self.runs.len()));
        }
        let sources = Vec::from_iter(self.sources.iter().map(|settings| settings[index].as_ref()));
        Ok(interleave(&sources, &self.runs)?)
    }

    pub(super) fn step(&self, index: usize, reversed: bool) -> Result<ArrayRef> {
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
