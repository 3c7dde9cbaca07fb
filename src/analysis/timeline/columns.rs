//! The timeline's columns, each built only if it is read.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, Int64Array, Int64Builder, ListArray, StringViewArray,
    StructArray, TimestampMicrosecondArray, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::error::Result;
use itertools::Itertools;

use super::minutes::{Minute, Minutes, State};
use crate::analysis::levels::{Level, Settings};
use crate::views::reservations_timeline::DETAILS;
use crate::views::{SECOND, arrow_fields, region};

/// The settings that a column is made from, besides those that are always read.
pub(super) fn settings_of(column: &str) -> Vec<&str> {
    match column {
        "reservation_id" => vec!["project_id", "reservation_name"],
        "is_creation_region" => vec!["original_primary_location"],
        "period_start" | "per_second_details" | "period_autoscale_slot_seconds" => Vec::new(),
        "slots_assigned" | "slots_max_assigned" => Vec::new(),
        copied => vec![copied],
    }
}

/// The project's committed slots and the sum of its baselines, by region.
#[derive(Debug, Default)]
pub(super) struct Pools {
    pub committed: BTreeMap<String, Level>,
    pub baselines: BTreeMap<String, Level>,
}

impl Minutes {
    pub(super) fn column(&self, field: &Field, pools: &Pools) -> Result<ArrayRef> {
        let states = || self.rows.iter().map(|minute| self.last_state(minute));
        Ok(match field.name().as_str() {
            "period_start" => times(self.rows.iter().map(|minute| minute.start)),
            "slot_capacity" | "slots_assigned" => numbers(states().map(|own| own.slots.baseline)),
            "slots_max_assigned" => numbers(self.rows.iter().map(|minute| {
                let state = self.last_state(minute);
                let committed = self.level(&pools.committed, state).during(minute.start + 59, 1);
                most_assigned(state, committed.last().flatten())
            })),
            "period_autoscale_slot_seconds" => numbers(self.rows.iter().map(|minute| {
                self.spans[minute.spans.clone()].iter().try_fold(0_i64, |sum, (seconds, state)| {
                    sum.checked_add(state.autoscaled?.checked_mul(*seconds as i64)?)
                })
            })),
            "autoscale" => self.autoscale(field.data_type())?,
            "per_second_details" => self.details(pools)?,
            "reservation_id" => self.of_runs::<_, StringViewArray>(|own| {
                let id =
                    |project, region, name| Some(region::reservation_id(project?, region?, name?));
                id(own.text("project_id"), own.text("region"), own.text("reservation_name"))
            })?,
            "is_creation_region" => self.of_runs::<_, BooleanArray>(|own| {
                let (created_in, here) =
                    (own.text("original_primary_location"), own.text("region")?);
                Some(created_in.is_none_or(|region| region.eq_ignore_ascii_case(here)))
            })?,
            copied => {
                let sources = self.sources.iter().map(|runs| runs.settings[copied].as_ref());
                self.spread(&concat(&Vec::from_iter(sources))?)?
            }
        })
    }

    fn last_state(&self, minute: &Minute) -> &State {
        &self.spans[minute.spans.end - 1].1
    }

    fn level<'a>(&self, levels: &'a BTreeMap<String, Level>, state: &State) -> &'a Level {
        static NONE: Level = Level::NONE;
        let settings = Settings { runs: &self.sources[state.source.0], run: state.source.1 };
        settings.text("region").and_then(|region| levels.get(region)).unwrap_or(&NONE)
    }

    /// A column that is computed once for each run.
    fn of_runs<T, A>(&self, value: impl Fn(Settings) -> Option<T>) -> Result<ArrayRef>
    where
        A: Array + FromIterator<Option<T>>,
    {
        let runs = self.sources.iter().flat_map(|runs| Settings::each(runs));
        self.spread(&runs.map(|(settings, _)| value(settings)).collect::<A>())
    }

    /// A value for each minute, from one for each run of each source.
    fn spread(&self, values: &dyn Array) -> Result<ArrayRef> {
        let lengths = self.sources.iter().map(|runs| runs.lengths.len());
        let starts = OffsetBuffer::<i32>::from_lengths(lengths);
        let sources = self.rows.iter().map(|minute| self.last_state(minute).source);
        let indices = sources.map(|(source, run)| starts[source] as u32 + run as u32);
        Ok(take(values, &UInt32Array::from_iter_values(indices), None)?)
    }

    fn autoscale(&self, data_type: &DataType) -> Result<ArrayRef> {
        let DataType::Struct(fields) = data_type else {
            return Ok(new_null_array(data_type, self.rows.len()));
        };
        let present =
            self.of_runs::<_, BooleanArray>(|own| own.flag("autoscale").filter(|is| *is))?;
        let states = || {
            let states = self.rows.iter().map(|minute| self.last_state(minute)).enumerate();
            states.map(|(row, state)| present.is_valid(row).then_some(state))
        };
        let values = vec![
            numbers(states().map(|state| state?.autoscaled)),
            numbers(states().map(|state| state?.autoscale_max)),
        ];
        Ok(Arc::new(StructArray::try_new(fields.clone(), values, present.logical_nulls())?))
    }

    fn details(&self, pools: &Pools) -> Result<ArrayRef> {
        let spans = |minute: &Minute| match minute.has_details {
            true => &self.spans[minute.spans.clone()],
            false => &[],
        };
        let length = |minute| spans(minute).iter().map(|(seconds, _)| seconds).sum::<usize>();
        let offsets = OffsetBuffer::<i32>::from_lengths(self.rows.iter().map(length));
        let count = offsets[self.rows.len()] as usize;
        let repeated = |value: fn(&State) -> Option<i64>| -> ArrayRef {
            let mut values = Int64Builder::with_capacity(count);
            for (seconds, state) in self.rows.iter().flat_map(spans) {
                match value(state) {
                    Some(value) => values.append_value_n(value, *seconds),
                    None => values.append_nulls(*seconds),
                }
            }
            Arc::new(values.finish())
        };
        let mut most = Int64Builder::with_capacity(count);
        for minute in &self.rows {
            let [committed, baselines] = [&pools.committed, &pools.baselines]
                .map(|levels| self.level(levels, self.last_state(minute)).during(minute.start, 60));
            let states =
                spans(minute).iter().flat_map(|(seconds, state)| repeat_n(state, *seconds));
            most.extend(states.zip(committed.zip(baselines)).map(
                |(state, (committed, baselines))| {
                    most_assigned(state, committed.zip(baselines).map(|(a, b)| a.max(b)))
                },
            ));
        }
        let mut values = vec![
            times(self.rows.iter().flat_map(|minute| (minute.start..).take(length(minute)))),
            repeated(|state| state.autoscaled),
            repeated(|state| state.autoscale_max),
            repeated(|state| state.slots.baseline),
            Arc::new(most.finish()),
        ];
        // Changes do not tell which slots were borrowed or lent.
        values.resize(DETAILS.len(), new_null_array(&DataType::Int64, count));
        let seconds = StructArray::try_new(arrow_fields(DETAILS), values, None)?;
        let field = Field::new_list_field(seconds.data_type().clone(), true);
        Ok(Arc::new(ListArray::try_new(field.into(), offsets, Arc::new(seconds), None)?))
    }
}

/// `pool` is what a reservation that borrows idle slots could have.
fn most_assigned(state: &State, pool: Option<i64>) -> Option<i64> {
    if !state.slots.exists || state.ignores_idle_slots? { state.slots.baseline } else { pool }
}

fn numbers(values: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(values.collect::<Int64Array>())
}

fn times(seconds: impl Iterator<Item = i64>) -> ArrayRef {
    let micros = seconds.map(|second| second * SECOND).collect_vec();
    Arc::new(TimestampMicrosecondArray::from(micros).with_timezone("UTC"))
}
