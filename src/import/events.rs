//! Turns conformed leaves into the store's events, grouped by series.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::Schema;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::raw::expected;
use crate::error::Result;
use crate::store::{Codec, Event, Measures, Rows, Series, Unit, integers};
use crate::views::{PROJECT, REGION, TIME_UNIT, Type};

/// The rows, and the finest unit that any time needs among those that do not state theirs.
pub(super) fn events(codec: &Codec, leaves: &[ArrayRef], source: u32) -> Result<(Rows, Unit)> {
    let layout = codec.layout;
    let (distinct, indices) = distinct_settings(codec, &leaves[..codec.width()])?;
    let settings = codec.encode(&distinct)?;

    let text = |name| distinct[layout.leaf(name)].as_string_view();
    let (projects, regions, names) =
        (text(PROJECT), text(REGION), codec.view.series_key().map(text));
    let mut series: Vec<(Series, Vec<Event>)> = Vec::new();
    let mut positions = datafusion::common::HashMap::new();
    let series_of = Vec::from_iter((0..settings.len()).map(|index| {
        let key = (
            projects.value(index),
            regions.value(index),
            names.map_or("", |names| names.value(index)),
        );
        *positions.entry(key).or_insert_with(|| {
            let (project, region, name) = (key.0.into(), key.1.into(), key.2.into());
            series.push((Series { project, region, name }, Vec::new()));
            series.len() - 1
        })
    }));

    let steps = leaves[layout.steps()].iter().map(integers).collect::<Result<Vec<_>>>()?;
    let stated = leaves[layout.time_unit()].as_string_view();
    let mut finest = Unit::Seconds;
    if stated.null_count() > 0 {
        let all = distinct.iter().chain(&leaves[codec.width()..]).zip(&layout.leaves);
        for (times, _) in all.filter(|(_, leaf)| leaf.data_type == Type::Timestamp) {
            finest = integers(times)?.iter().flatten().map(Unit::needed_by).fold(finest, Unit::max);
        }
    }
    for (row, (&index, &time)) in indices.iter().zip(steps[0].values()).enumerate() {
        let mut unit = Unit::needed_by(time);
        if stated.is_valid(row) {
            let wrong = || {
                expected("seconds, milliseconds or microseconds", stated.value(row))
                    .at(row)
                    .in_column(TIME_UNIT)
            };
            unit = unit.max(Unit::named(stated.value(row)).ok_or_else(wrong)?);
        }
        let (settings, measures) = (Arc::clone(&settings[index]), Measures::at(&steps[1..], row));
        series[series_of[index]].1.push(Event { time, settings, measures, unit, source });
    }
    let settings_bytes = settings.iter().map(|settings| settings.size()).sum();
    Ok((Rows { series, settings_bytes }, finest))
}

/// The different rows of `settings`, and each row's place among them.
fn distinct_settings(codec: &Codec, settings: &[ArrayRef]) -> Result<(Vec<ArrayRef>, Vec<usize>)> {
    let schema = Schema::new(&codec.layout.flat.fields()[..settings.len()]);
    let mut groups = new_group_values(Arc::new(schema), &GroupOrdering::None)?;
    let mut indices = Vec::new();
    groups.intern(settings, &mut indices)?;
    Ok((groups.emit(EmitTo::All)?, indices))
}
