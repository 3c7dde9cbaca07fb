//! What the report shows.

use std::collections::HashMap;
use std::ops::Range;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::analysis::query::Queries;
use crate::analysis::slot_use::slot_use;
use crate::error::{Error, Result};

/// How many points a chart of capacity has.
pub(super) const POINTS: usize = 360;

/// One reservation in one step of time.
#[derive(Debug, Deserialize)]
pub(super) struct Point {
    pub project_id: String,
    pub region: String,
    pub reservation_name: String,
    pub point: usize,
    pub baseline: Option<f64>,
    pub slots: Option<f64>,
    pub ceiling: Option<f64>,
    pub hours: f64,
    pub baseline_slot_hours: f64,
    pub slot_hours: f64,
    pub hours_at_ceiling: f64,
    /// `None` where no jobs are known.
    #[serde(skip)]
    pub used_slot_hours: Option<f64>,
}

/// One reservation's points, in time order. There is at least one.
pub(super) struct Reservation(pub Vec<Point>);

impl Reservation {
    pub(super) fn sum(&self, of: impl Fn(&Point) -> f64) -> f64 {
        self.0.iter().map(of).sum()
    }

    /// The baseline slot-hours while jobs are known, and those of them that were not used.
    pub(super) fn idle_baseline(&self) -> Option<(f64, f64)> {
        let known =
            self.0.iter().filter_map(|own| Some((own.baseline_slot_hours, own.used_slot_hours?)));
        known
            .map(|(held, used)| (held, (held - used).max(0.0)))
            .reduce(|a, b| (a.0 + b.0, a.1 + b.1))
    }
}

/// The largest first.
pub(super) async fn reservations(
    queries: &Queries,
    window: &Range<i64>,
) -> Result<Vec<Reservation>> {
    let step = (window.end - window.start - 1) / POINTS as i64 + 1;
    let parameters = [("start", window.start), ("end", window.end), ("step", step)];
    let mut points: Vec<Point> =
        queries.since(window.start).rows(include_str!("capacity.sql"), &parameters).await?;
    points.retain(|point| queries.catalog().allows_region(&point.region));
    let uses = match slot_use(queries, window, step).await {
        Err(Error::AccessDenied(cause)) => {
            queries.statement().note(format!("use is not shown: {cause}"));
            Vec::new()
        }
        uses => uses?,
    };
    let (mut used, mut known) = (HashMap::new(), HashMap::new());
    for own in &uses {
        *used.entry((&*own.reservation_id, own.point)).or_insert(0.0) += own.slot_ms / 3.6e6;
        // Jobs are exported by region, so a reservation with none is idle while others there have some.
        let place = own.reservation_id.rsplit_once('.').map_or("", |(place, _)| place);
        let (first, last) = known.entry(place).or_insert((own.point, own.point));
        (*first, *last) = (own.point.min(*first), own.point.max(*last));
    }
    let mut reservations: Vec<Reservation> = Vec::new();
    for mut point in points {
        let place = format!("{}:{}", point.project_id, point.region).to_lowercase();
        if known.get(&*place).is_some_and(|(first, last)| (first..=last).contains(&&point.point)) {
            let id = format!("{place}.{}", point.reservation_name.to_lowercase());
            point.used_slot_hours = Some(used.get(&(&*id, point.point)).copied().unwrap_or(0.0));
        }
        let key = |own: &Point| {
            [own.project_id.clone(), own.region.clone(), own.reservation_name.clone()]
        };
        match reservations.last_mut().filter(|last| key(&last.0[0]) == key(&point)) {
            Some(last) => last.0.push(point),
            None => reservations.push(Reservation(vec![point])),
        }
    }
    reservations.sort_by_cached_key(|own| -own.sum(|point| point.slot_hours) as i64);
    Ok(reservations)
}

/// The newest rows of a table of events, and how many there are.
pub(super) struct Events {
    pub titles: Vec<&'static str>,
    pub rows: Vec<Map<String, Value>>,
    pub count: u64,
}

/// A column's title, and its name.
pub(super) type Shown = (&'static str, &'static str);

/// The first of `columns` is the time.
pub(super) async fn events(
    queries: &Queries,
    window: &Range<i64>,
    table: &str,
    columns: &[Shown],
) -> Result<Events> {
    const MOST: usize = 200;
    let (time, others) = (
        columns[0].1,
        columns[1..]
            .iter()
            .map(|(title, sql)| format!("LEFT(CAST({sql} AS STRING), 200) AS `{title}`")),
    );
    // A failover shows in the region that it went to.
    let region = if table == "failovers" { "to_region" } else { "region" };
    let sql = format!(
        "SELECT FORMAT_TIMESTAMP('%F %T', {time}) AS `{}`, {}, COUNT(*) OVER () AS count FROM slotlog.{table} \
         WHERE {time} >= TIMESTAMP_MICROS(@start) AND {time} < TIMESTAMP_MICROS(@end) \
           AND IFNULL({region} = @location, TRUE) \
         ORDER BY {time} DESC, 2, 3, 4, 5 LIMIT {MOST}",
        columns[0].0,
        itertools::join(others, ", "),
    );
    let rows: Vec<Map<_, _>> =
        queries.rows(&sql, &[("start", window.start), ("end", window.end)]).await?;
    let count = rows.first().and_then(|row| row["count"].as_u64()).unwrap_or(0);
    Ok(Events { titles: columns.iter().map(|column| column.0).collect(), rows, count })
}
