//! Cuts runs where the day, the month or the like changes, which makes that a setting too.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, TimestampMicrosecondArray, UInt32Array};
use datafusion::arrow::compute::{partition, take};
use datafusion::error::Result;
use datafusion::logical_expr::sort_properties::SortProperties;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr, ScalarFunctionExpr};
use itertools::Itertools;

use super::runs::RunBatch;
use super::value::{Formula, Value};

/// Into how many pieces each round of the search cuts a stretch.
const FAN_OUT: usize = 8;

/// Fills `slot` with a function of the time that never goes back, and seldom changes.
#[derive(Debug, Clone)]
pub(super) struct Split {
    formula: Arc<Formula>,
    pub time: usize,
    pub slot: usize,
}

impl Split {
    /// `None` unless `value` is such a function.
    pub(super) fn of(value: &Value, time: usize, slot: usize) -> Option<Self> {
        let Value::Formula(formula) = value else {
            return None;
        };
        let is_call = formula.expr.is::<ScalarFunctionExpr>() || formula.expr.is::<CastExpr>();
        if !is_call || !matches!(formula.inputs[..], [Value::Step(input)] if input == time) {
            return None;
        }
        let column = Arc::new(Column::new(formula.schema.field(0).name(), 0));
        let order = [[PhysicalSortExpr::new_default(column)]];
        let known = EquivalenceProperties::new_with_orderings(Arc::clone(&formula.schema), order);
        let order = known.get_expr_properties(Arc::clone(&formula.expr)).sort_properties;

        // Any two days tell whether it changes more often than daily.
        let hours = (0..48).map(|hour| (500_000 + hour) * 3_600_000_000);
        let hours = TimestampMicrosecondArray::from_iter_values(hours).with_timezone("UTC");
        let is_coarse = || {
            partition(&[formula.evaluate(vec![Arc::new(hours)], 48).ok()?])
                .ok()
                .map(|days| days.len() <= 3)
        };
        (matches!(order, SortProperties::Ordered(_)) && is_coarse()?).then(|| Self {
            formula: Arc::clone(formula),
            time,
            slot,
        })
    }

    fn at(&self, times: &ArrayRef, rows: &[usize]) -> Result<ArrayRef> {
        let indices = UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32));
        self.formula.evaluate(vec![take(times, &indices, None)?], rows.len())
    }

    /// Searches all runs at once, so that each round is one call of the function.
    pub(super) fn apply(&self, mut batch: RunBatch, wanted: &BTreeSet<usize>) -> Result<RunBatch> {
        let times = RunBatch::slot(&batch.steps, self.time)?;
        batch.retain(wanted);
        let mut starts = batch.starts();
        // Each holds a change, if its first row and the row at its end differ.
        let mut open: Vec<Range<usize>> = starts
            .iter()
            .zip(&batch.lengths)
            .map(|(&start, length)| start..start + length - 1)
            .collect();
        open.retain(|rows| !rows.is_empty());
        while !open.is_empty() {
            let (mut probes, mut is_first) = (Vec::new(), Vec::new());
            for rows in open.drain(..) {
                is_first.push(true);
                probes.extend(rows.clone().step_by(rows.len().div_ceil(FAN_OUT)).chain([rows.end]));
                is_first.resize(probes.len(), false);
            }
            for same in partition(&[self.at(&times, &probes)?])?.ranges() {
                match same.start {
                    probe if is_first[probe] => {}
                    probe if probes[probe - 1] + 1 == probes[probe] => starts.push(probes[probe]),
                    probe => open.push(probes[probe - 1]..probes[probe]),
                }
            }
        }
        starts.sort_unstable();
        if starts.len() > batch.lengths.len() {
            let lengths = starts.iter().chain([&batch.rows]).tuple_windows().map(|(a, b)| b - a);
            let lengths = lengths.collect();
            batch.recut(&batch.runs_at(&starts), lengths)?;
        }
        batch.set_setting(self.slot, self.at(&times, &starts)?);
        Ok(batch)
    }
}
