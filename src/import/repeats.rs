//! Finds the rows of a batch that are alike, so that each is converted only once.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::{partition, take_arrays};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::raw::Parsed;
use crate::error::InputError;

pub(super) struct Repeats {
    /// The first row of each kind, in ascending order.
    pub first_rows: UInt32Array,
    /// Each row's place in `first_rows`.
    pub of_rows: Vec<u32>,
}

impl Repeats {
    /// Rows are alike if they are equal in all of `columns`, of which there is at least one.
    pub(super) fn of(columns: &[ArrayRef]) -> Parsed<Self> {
        // Neighbours are often alike, and are compared for less than it takes to hash them.
        let runs = partition(columns)?.ranges();
        let starts = UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32));
        let heads = match runs.len() == columns[0].len() {
            true => columns.to_vec(),
            false => take_arrays(columns, &starts, None)?,
        };
        let fields = heads.iter().map(|column| Field::new("", column.data_type().clone(), true));
        let (schema, mut groups) = (Arc::new(Schema::new(Vec::from_iter(fields))), Vec::new());
        new_group_values(schema, &GroupOrdering::None)
            .and_then(|mut known| known.intern(&heads, &mut groups))
            .map_err(InputError::new)?;

        let (mut first_rows, mut of_rows) = (Vec::new(), Vec::with_capacity(columns[0].len()));
        let mut places = vec![None; runs.len()];
        for (run, group) in runs.into_iter().zip(groups) {
            let place = *places[group].get_or_insert_with(|| {
                first_rows.push(run.start as u32);
                first_rows.len() as u32 - 1
            });
            of_rows.resize(run.end, place);
        }
        Ok(Self { first_rows: first_rows.into(), of_rows })
    }

    /// Turns an error that blames a place in `first_rows` into one that blames that row.
    pub(super) fn blame(&self, error: InputError) -> InputError {
        match error.row {
            Some(place) => error.at(self.first_rows.value(place as usize - 1) as usize),
            None => error,
        }
    }
}
