//! The window functions that a pipeline can take over, where their partitions are its series.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use itertools::Itertools;

use super::running::Running;
use super::shift::Shift;
use super::stage::Stage;
use super::ties::SortTies;
use super::{Ends, Fold, Pipeline, Value};

/// What a window makes of a value, within each series.
pub(in crate::provider) enum SeriesWindow {
    /// The value `offset` rows later in time, or else the default.
    Shift { offset: isize, default: ScalarValue },
    /// Its fold up to the row or, with peers, up to the last that has the row's time.
    Running { fold: Fold, has_peers: bool },
}

impl Pipeline {
    /// Puts each series in `order`, which begins with the time, or in the reverse of it.
    fn sort_ties(mut self, order: &[PhysicalSortExpr]) -> Result<Self> {
        if let [time, others @ ..] = order
            && !others.is_empty()
        {
            let key = |key: &PhysicalSortExpr| {
                let options = if time.options.descending { !key.options } else { key.options };
                self.inputs().compile(&key.expr).map(|value| (value, options))
            };
            let keys = others.iter().map(key).try_collect()?;
            let (time, series) = (self.scan.view.layout().time, self.scan.series_slot());
            self.stages.push(Stage::SortTies(SortTies { keys, time, series }));
        }
        Ok(self)
    }

    /// Adds an output for each window, whose `order` begins with the time. It is `None` if they
    /// need the rows in the other direction than an earlier one does.
    pub(in crate::provider) fn with_windows(
        self,
        windows: Vec<(PhysicalExprRef, SeriesWindow)>,
        order: &[PhysicalSortExpr],
        schema: SchemaRef,
    ) -> Result<Option<Self>> {
        let mut this = self.sort_ties(order)?;
        let (series, time) = (this.scan.series_slot(), this.scan.view.layout().time);
        for (expr, window) in windows {
            let (value, slot) = (this.inputs().compile(&expr)?, this.new_slot());
            let (stage, is_per_run) = match window {
                SeriesWindow::Shift { offset, default } => {
                    let shift = Shift { value, offset, default, series, slot };
                    let is_per_run = shift.is_per_run();
                    (Stage::Shift(shift), is_per_run)
                }
                SeriesWindow::Running { fold, has_peers } => {
                    if this.has_direction() && this.reversed != order[0].options.descending {
                        return Ok(None);
                    }
                    this.reversed = order[0].options.descending;
                    let data_type = schema.field(this.outputs.len()).data_type().clone();
                    let peers = has_peers.then_some(time);
                    (Stage::Running(Running { fold, value, data_type, peers, series, slot }), false)
                }
            };
            this.stages.push(stage);
            this.outputs.push(if is_per_run { Value::Setting(slot) } else { Value::Step(slot) });
        }
        Ok(Some(Self { schema, partitions: this.scan.partitions(true), ..this }))
    }

    /// Whether the rows must be read in the direction that they are.
    pub(super) fn has_direction(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage, Stage::Running(_)))
    }

    /// Whether each partition could give every row of its series, in order.
    pub(in crate::provider) fn has_whole_series(&self) -> bool {
        self.keeps_order() && self.limit.is_none() && self.ends.is_none()
    }

    /// Reads only each series' newest rows, if a filter passes none but those that no row follows.
    pub(in crate::provider) fn narrowed_to_last(&self) -> Option<Self> {
        let time = self.scan.view.layout().time;
        let (mut next_times, mut has_all_rows) = (Vec::new(), true);
        for stage in self.stages.iter().take_while(|_| self.has_whole_series()) {
            match stage {
                Stage::Shift(shift) if shift.offset > 0 => {
                    let is_next_time = shift.value.as_slot() == Some(time) && shift.offset == 1;
                    next_times.extend((is_next_time && has_all_rows).then_some(shift.slot));
                }
                Stage::Filter(test)
                    if next_times.iter().any(|&slot| test.is_null_test_of(slot)) =>
                {
                    let ends = Some(Ends { newest: true, count: 1, of_each_series: true });
                    return (!self.has_direction()).then(|| Self {
                        ends,
                        reversed: true,
                        ..self.clone()
                    });
                }
                Stage::Filter(_) => has_all_rows = false,
                Stage::Compute(_) | Stage::Split(_) | Stage::SortTies(_) => {}
                _ => break,
            }
        }
        None
    }
}
