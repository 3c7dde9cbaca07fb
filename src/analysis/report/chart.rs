//! Charts of levels over time, as inline SVG.

use std::fmt::Write;
use std::ops::Range;

use chrono::DateTime;
use maud::{Markup, html};

use crate::views::DAY;

const HEIGHT: f64 = 200.0;
const LEFT: f64 = 64.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 40.0;

/// A value for each of some equal steps of time.
pub(super) struct Series {
    /// The class that gives it its colour.
    pub class: &'static str,
    pub is_area: bool,
    pub values: Vec<Option<f64>>,
}

pub(super) struct Chart<'a> {
    pub title: &'a str,
    pub width: f64,
    /// In microseconds.
    pub window: &'a Range<i64>,
    pub x_label: &'a str,
    pub y_label: &'a str,
    /// Later ones are drawn over earlier ones.
    pub series: &'a [Series],
}

impl Chart<'_> {
    pub(super) fn draw(&self) -> Markup {
        let peak = self
            .series
            .iter()
            .flat_map(|own| own.values.iter().flatten())
            .fold(0.0, |a: f64, b| a.max(*b));
        let tick = tick_for(peak);
        let (ticks, right) = ((peak / tick).ceil().max(1.0), self.width - 36.0);
        let y = |value: f64| (BOTTOM - value.max(0.0) / (ticks * tick) * (BOTTOM - TOP)).round();
        let x = |share: f64| ((LEFT + share * (right - LEFT)) * 10.0).round() / 10.0;
        let Range { start, end } = *self.window;
        let format = if end - start < 5 * DAY { "%m-%d %H:%M" } else { "%F" };
        let time = |share: f64| {
            let micros = start + ((end - start - 1) as f64 * share) as i64;
            DateTime::from_timestamp_micros(micros).unwrap_or_default().format(format).to_string()
        };
        let marks = (self.width / 150.0) as u32;
        html! {
            svg role="img" aria-label=(self.title) viewBox=(format!("0 0 {} {HEIGHT}", self.width)) {
                @for value in (0..=ticks as u32).map(|count| f64::from(count) * tick) {
                    path.grid d=(format!("M{LEFT} {}H{right}", y(value))) {}
                    text x=(LEFT - 6.0) y=(y(value) + 4.0) text-anchor="end" { (super::page::number(value, usize::from(tick < 1.0) * 2)) }
                }
                @for series in self.series {
                    path class=(format!("{} {}", series.class, if series.is_area { "area" } else { "line" })) d=(outline(series, x, y)) {}
                }
                @for share in (0..=marks).map(|mark| f64::from(mark) / f64::from(marks)) {
                    path.grid d=(format!("M{} {BOTTOM}v4", x(share))) {}
                    text x=(x(share)) y=(BOTTOM + 17.0) text-anchor="middle" { (time(share)) }
                }
                text x=(x(0.5)) y=(HEIGHT - 5.0) text-anchor="middle" { (self.x_label) }
                text transform=(format!("translate(12 {}) rotate(-90)", (TOP + BOTTOM) / 2.0)) text-anchor="middle" { (self.y_label) }
            }
        }
    }
}

/// A round number that cuts `peak` into at most five parts.
fn tick_for(peak: f64) -> f64 {
    let least = if peak > 0.0 { (peak / 5.0).max(0.01) } else { 1.0 };
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|own| own * power)
        .into_iter()
        .find(|tick| *tick >= least)
        .unwrap_or(10.0 * power)
}

/// A path of steps, with a break wherever there is no value.
fn outline(series: &Series, x: impl Fn(f64) -> f64, y: impl Fn(f64) -> f64) -> String {
    let (mut path, mut step, mut is_open) = (String::new(), 0, false);
    let heights = Vec::from_iter(series.values.iter().map(|value| value.map(&y)).chain([None]));
    let x = |step: usize| x(step as f64 / series.values.len() as f64);
    for level in heights.chunk_by(|a, b| a == b) {
        let _ = match (level[0], is_open, series.is_area) {
            (Some(height), false, true) => write!(path, "M{} {BOTTOM}V{height}", x(step)),
            (Some(height), false, false) => write!(path, "M{} {height}", x(step)),
            (Some(height), true, _) => write!(path, "H{}V{height}", x(step)),
            (None, true, true) => write!(path, "H{}V{BOTTOM}Z", x(step)),
            (None, true, false) => write!(path, "H{}", x(step)),
            (None, false, _) => Ok(()),
        };
        (step, is_open) = (step + level.len(), level[0].is_some());
    }
    path
}
