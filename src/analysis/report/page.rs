//! The report as HTML. `maud` escapes whatever is put into it.

use std::ops::Range;

use chrono::{DateTime, NaiveTime};
use itertools::{Itertools, MinMaxResult};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::{Chart, Series};
use super::facts::{Events, POINTS, Point, Reservation};
use crate::analysis::bill::{Kind, Line};
use crate::views::DAY;

/// These keep the page under 5 MB, whatever the history.
const MOST_CHARTS: usize = 200;
const MOST_ROWS: usize = 2000;
const MOST_BARS: i64 = 1500;

pub(super) struct Page {
    pub window: Range<i64>,
    pub bill: Vec<Line>,
    pub reservations: Vec<Reservation>,
    /// Each with its heading.
    pub events: Vec<(&'static str, Events)>,
    pub notes: Vec<String>,
}

impl Page {
    pub(super) fn html(&self) -> String {
        let time = |micros| {
            DateTime::from_timestamp_micros(micros).unwrap_or_default().format("%F %R").to_string()
        };
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "BigQuery capacity" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { "BigQuery capacity" }
                    p { "From " (time(self.window.start)) " to " (time(self.window.end)) " UTC" }
                    (self.cost())
                    (self.capacity())
                    (self.summary())
                    @for (heading, events) in &self.events { (table_of(heading, events)) }
                    h2 #notes { "Notes" }
                    ul { @for note in &self.notes { li { (note) } } }
                }
            }
        };
        page.into_string()
    }

    fn cost(&self) -> Markup {
        let days = self.bill.iter().filter_map(|line| line.day).minmax();
        let (first, last) = match days {
            MinMaxResult::NoElements => return html! { h2 { "Cost" } p { "Nothing was billed." } },
            MinMaxResult::OneElement(day) => (day, day),
            MinMaxResult::MinMax(first, last) => (first, last),
        };
        let unpriced = self.bill.iter().filter(|line| line.cost.is_none()).count();
        let in_slot_hours = unpriced == self.bill.len();
        let amount = |line: &Line| match in_slot_hours {
            true => line.slot_seconds.unwrap_or(0) as f64 / 3600.0,
            false => line.cost.unwrap_or(0) as f64 / 1e9,
        };
        let count = (last - first).num_days() + 1;
        let days_per_bar = (count - 1) / MOST_BARS + 1;
        // Each kind is drawn as its sum with those before it, from the last to the first.
        let series = Kind::ALL.map(|kind| {
            let mut values = vec![0.0; ((count - 1) / days_per_bar + 1) as usize];
            for line in self.bill.iter().filter(|line| line.kind <= kind) {
                let day = line.day.map_or(0, |day| (day - first).num_days());
                values[(day / days_per_bar) as usize] += amount(line) / days_per_bar as f64;
            }
            Series {
                class: kind.name(),
                is_area: true,
                values: values.into_iter().map(Some).collect(),
            }
        });
        let start = first.and_time(NaiveTime::MIN).and_utc().timestamp_micros();
        let y_label = if in_slot_hours { "Slot-hours a day" } else { "Cost a day" };
        let (window, series) =
            (&(start..start + count * DAY), &series.into_iter().rev().collect_vec());
        let total =
            |kind| number(self.bill.iter().filter(|line| line.kind == kind).map(amount).sum(), 0);
        html! {
            h2 { @if in_slot_hours { "Billed slot-hours" } @else { "Estimated cost" } " by day and kind" }
            p {
                @for kind in Kind::ALL { span class={ "key " (kind.name()) } { (kind.name()) " " (total(kind)) } " " }
                @if unpriced > 0 { "Some slots have no price or are unknown, and are left out. " }
                a href="#notes" { "Notes" }
            }
            (Chart { title: y_label, width: 1100.0, window, x_label: "Day, in US Pacific time", y_label, series }.draw())
        }
    }

    fn capacity(&self) -> Markup {
        let chart = |reservation: &Reservation| {
            let series = |class, is_area, value: fn(&Point) -> Option<f64>| {
                let mut values = vec![None; POINTS];
                reservation.0.iter().for_each(|point| values[point.point] = value(point));
                Series { class, is_area, values }
            };
            let series = &[
                series("autoscale", true, |point| point.slots),
                series("baseline", true, |point| point.baseline),
                series("ceiling", false, |point| point.ceiling),
                series("use", false, |point| Some(point.used_slot_hours? / point.hours)),
            ];
            let title = short(&reservation.0[0].reservation_name);
            Chart {
                title,
                width: 540.0,
                window: &self.window,
                x_label: "Time, in UTC",
                y_label: "Slots",
                series,
            }
            .draw()
        };
        let keys = [
            ("baseline", "baseline"),
            ("autoscale", "autoscaled"),
            ("ceiling", "ceiling"),
            ("use", "mean use, where jobs are known"),
        ];
        html! {
            h2 { "Capacity over time" }
            p {
                @for (class, meaning) in keys { span class={ "key " (class) } { (meaning) } " " }
                "Each point shows the peak of its stretch."
                (first_of(MOST_CHARTS, self.reservations.len(), "largest"))
            }
            div.charts {
                @for reservation in self.reservations.iter().take(MOST_CHARTS) {
                    @let own = &reservation.0[0];
                    figure {
                        figcaption { b { (short(&own.reservation_name)) } " " span { (short(&own.project_id)) ", " (short(&own.region)) } }
                        (chart(reservation))
                    }
                }
            }
        }
    }

    fn summary(&self) -> Markup {
        let titles = [
            "Reservation",
            "Project",
            "Region",
            "Slot-hours",
            "Peak slots",
            "Hours at the ceiling",
            "Idle baseline slot-hours",
        ];
        let with_share = |part: f64, whole: f64| match whole > 0.0 {
            true => format!("{} ({:.1}%)", number(part, 1), 100.0 * part / whole),
            false => number(part, 1),
        };
        html! {
            h2 { "Time at the ceiling, and idle baseline" }
            p {
                "Idle baseline is known where jobs are. It is at least this much, since use is averaged over each point."
                (first_of(MOST_ROWS, self.reservations.len(), "largest"))
            }
            div.table { table.numbers {
                tr { @for title in titles { th { (title) } } }
                @for reservation in self.reservations.iter().take(MOST_ROWS) {
                    @let own = &reservation.0[0];
                    tr {
                        td { (short(&own.reservation_name)) } td { (short(&own.project_id)) } td { (short(&own.region)) }
                        td { (number(reservation.sum(|point| point.slot_hours), 0)) }
                        td { (number(reservation.0.iter().filter_map(|point| point.slots).fold(0.0, f64::max), 0)) }
                        td { (with_share(reservation.sum(|point| point.hours_at_ceiling), reservation.sum(|point| point.hours))) }
                        td { (reservation.idle_baseline().map_or("unknown".to_owned(), |(held, idle)| with_share(idle, held))) }
                    }
                }
            } }
        }
    }
}

fn table_of(heading: &str, Events { titles, rows, count }: &Events) -> Markup {
    html! {
        h2 { (heading) }
        @if rows.is_empty() {
            p { "There are none." }
        } @else {
            p { (first_of(rows.len(), *count as usize, "newest")) }
            div.table { table {
                tr { @for title in titles { th { (title) } } }
                @for row in rows { tr { @for title in titles { td { (row.get(*title).and_then(|own| own.as_str()).unwrap_or_default()) } } } }
            } }
        }
    }
}

fn first_of(shown: usize, count: usize, which: &str) -> String {
    if count > shown {
        format!(" These are the {which} {shown} of {}.", number(count as f64, 0))
    } else {
        String::new()
    }
}

fn short(name: &str) -> &str {
    &name[..name.floor_char_boundary(100)]
}

/// With commas between the thousands.
pub(super) fn number(value: f64, decimals: usize) -> String {
    let mut text = format!("{:.decimals$}", value + 0.0);
    let (first_digit, point) = (usize::from(value < 0.0), text.find('.').unwrap_or(text.len()));
    (first_digit + 1..point).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
    text
}
