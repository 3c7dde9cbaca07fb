//! Turns conformed leaves into the store's events, grouped by series.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::common::{HashMap, HashSet};
use parking_lot::Mutex;

use super::conform::Conformed;
use super::raw::expected;
use crate::error::Result;
use crate::store::{Codec, Event, Measures, Rows, Series, Settings, Unit, integers};
use crate::views::{PROJECT, REGION, TIME_UNIT, Type};

/// Lets the parts of a file share their settings. In a file that is in no order, each part has
/// most of them, and would otherwise hold its own copies.
#[derive(Default)]
pub(super) struct RecentSettings(Mutex<(HashSet<Arc<Settings>>, usize)>);

impl RecentSettings {
    const MOST_BYTES: usize = 32 << 20;

    /// Replaces those that are known, and gives the bytes that the others take.
    fn share(&self, settings: &mut [Arc<Settings>]) -> usize {
        let (known, bytes) = &mut *self.0.lock();
        if *bytes > Self::MOST_BYTES {
            (*known, *bytes) = Default::default();
        }
        let before = *bytes;
        for own in settings {
            match known.get(own) {
                Some(earlier) => *own = Arc::clone(earlier),
                None => {
                    *bytes += own.size();
                    known.insert(Arc::clone(own));
                }
            }
        }
        *bytes - before
    }
}

/// The rows, and the finest unit that any time needs among those that do not state theirs.
pub(super) fn events(
    codec: &Codec,
    batch: &Conformed,
    source: u32,
    recent: &RecentSettings,
) -> Result<(Rows, Unit)> {
    let (layout, Conformed { repeats, settings: distinct, steps, .. }) = (codec.layout, batch);
    let mut settings = codec.encode(&distinct[..codec.width()])?;
    let settings_bytes = match codec.view.is_of_capacity() {
        true => recent.share(&mut settings),
        false => settings.iter().map(|own| own.size()).sum(),
    };

    let text = |name| distinct[layout.leaf(name)].as_string_view();
    let (projects, regions, names) =
        (text(PROJECT), text(REGION), codec.view.series_key().map(text));
    let mut series: Vec<(Series, Vec<Event>)> = Vec::new();
    let mut positions = HashMap::new();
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

    let stated = distinct[layout.time_unit()].as_string_view();
    let mut finest = Unit::Seconds;
    if stated.null_count() > 0 {
        let all = distinct.iter().chain(steps).zip(&layout.leaves);
        for (times, _) in all.filter(|(_, leaf)| leaf.data_type == Type::Timestamp) {
            finest = integers(times)?.iter().flatten().map(Unit::needed_by).fold(finest, Unit::max);
        }
    }
    let unit = |(place, name): (usize, Option<&str>)| {
        let wrong =
            || expected("seconds, milliseconds or microseconds", stated.value(place)).at(place);
        name.map_or(Some(Unit::Seconds), Unit::named)
            .ok_or_else(|| repeats.blame(wrong().in_column(TIME_UNIT)))
    };
    let units = stated.iter().enumerate().map(unit).collect::<Result<Vec<_>, _>>()?;

    let mut counts = vec![0; series.len()];
    repeats.of_rows.iter().for_each(|&place| counts[series_of[place as usize]] += 1);
    series.iter_mut().zip(counts).for_each(|((_, events), count)| events.reserve_exact(count));
    let steps = steps.iter().map(integers).collect::<Result<Vec<_>>>()?;
    for (row, (&place, &time)) in repeats.of_rows.iter().zip(steps[0].values()).enumerate() {
        let place = place as usize;
        let (settings, measures) = (Arc::clone(&settings[place]), Measures::at(&steps[1..], row));
        let unit = Unit::needed_by(time).max(units[place]);
        series[series_of[place]].1.push(Event { time, settings, measures, unit, source });
    }
    Ok((Rows { series, settings_bytes }, finest))
}
