//! An estimate of the bill for slots, by the rule of Google's own scripts.

mod calendar;
mod changes;
mod coverage;
mod function;
mod ledger;
mod lines;
mod notes;
mod pool;
mod prices;
mod sweep;

use std::ops::Range;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::RecordBatch;

pub use self::calendar::parse_billing_time;
use self::coverage::Coverage;
pub(crate) use self::function::{BILL_FUNCTION, bill_table};
use self::ledger::{Ledger, Place};
pub(super) use self::lines::{Kind, Line};
pub use self::prices::Prices;
use super::query::Queries;
use super::slot_use::slot_use;
use crate::error::{Error, Result};
use crate::provider::Catalog;
use crate::store::Pull;
use crate::views::{CAPACITY_COMMITMENT_CHANGES, RESERVATION_CHANGES};

/// Estimates the slot-seconds and the cost of a window of time, from the whole archive.
///
/// ```
/// # use slotlog::{Bill, Catalog, Generator, Grouping, Import, Store};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let store = Store::in_memory();
/// # Generator::new(100).add_to(Import::new(&store)).await?.commit().await?;
/// let now = chrono::Utc::now();
/// let bill = Bill::new(now - chrono::TimeDelta::days(30), now)?.by(Grouping::Reservation);
/// let (lines, notes) = bill.estimate(&Catalog::new(&store)).await?;
/// assert!(lines.num_rows() > 0 && notes[0].contains("estimate"));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Bill {
    /// In microseconds.
    window: Range<i64>,
    by: Grouping,
    prices: Prices,
}

/// What a bill's lines are divided by, besides project, region, edition, kind and plan.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Grouping {
    /// Nothing more.
    #[default]
    Total,
    /// The day in US Pacific time.
    Day,
    /// The month in US Pacific time.
    Month,
    /// The reservation. Commitments have none.
    Reservation,
    /// The project whose jobs used the slots.
    Consumer,
}

impl std::str::FromStr for Grouping {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match &*text.to_ascii_lowercase() {
            "total" => Self::Total,
            "day" => Self::Day,
            "month" => Self::Month,
            "reservation" => Self::Reservation,
            "consumer" => Self::Consumer,
            _ => {
                return Err(Error::Invalid(format!(
                    "expected day, month, reservation or consumer, found {text:?}"
                )));
            }
        })
    }
}

impl Bill {
    /// A bill from `from` until, but not including, `to`.
    pub fn new(from: DateTime<Utc>, to: DateTime<Utc>) -> Result<Self> {
        if to < from {
            return Err(Error::Invalid(format!(
                "the window ends at {to}, before it begins at {from}"
            )));
        }
        Ok(Self {
            window: from.timestamp_micros()..to.timestamp_micros(),
            by: Grouping::Total,
            prices: Prices::default(),
        })
    }

    /// Divides the lines further.
    pub fn by(self, by: Grouping) -> Self {
        Self { by, ..self }
    }

    /// Replaces the list prices.
    pub fn with_prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// The lines, for the catalog's project or else for all, and notes on what the estimate lacked.
    pub async fn estimate(&self, catalog: &Catalog) -> Result<(RecordBatch, Vec<String>)> {
        let queries = Queries::begin(catalog).await?;
        Ok((lines::to_batch(&self.lines(&queries).await?, self.by)?, queries.statement().notes()))
    }

    /// The notes are left with the statement.
    pub(super) async fn lines(&self, queries: &Queries) -> Result<Vec<Line>> {
        let (catalog, statement) = (queries.catalog(), queries.statement());
        statement.note(format!(
            "the bill is an estimate from the history, at {}; the invoice may differ",
            self.prices.origin
        ));
        let window =
            self.window.start..self.window.end.min(queries.now_micros()).max(self.window.start);
        let pulls = Vec::from_iter(catalog.pulls(statement));
        let end_of = |project: &str, region: &str| {
            known_until(&pulls, project, region).min(window.end.div_euclid(1000))
        };
        let mut ledger = Ledger::new(window.start.div_euclid(1000), &end_of);
        let (lines, gaps) = futures::join!(
            sweep::replay(self.by, queries, &window, &mut ledger),
            notes::of_gaps(queries, &window)
        );
        let mut lines = lines?;
        lines.retain(|line| catalog.allows_region(&line.place.region));

        let cut = |project: &str, region: &str| {
            let end =
                Some(end_of(project, region)).filter(|end| *end < self.window.end.div_euclid(1000));
            Some(DateTime::from_timestamp_millis(end?)?.format("%F %T UTC").to_string())
        };
        if self.by == Grouping::Consumer {
            let end =
                lines.iter().map(|line| end_of(&line.place.project, &line.place.region)).max();
            let used = window.start..end.map_or(window.start, |end| end * 1000);
            let uses = slot_use(queries, &used, used.end - used.start).await?;
            let coverage = Coverage::of(&statement.snapshot);
            let shortfall = |Place { project, region, .. }: &Place| {
                coverage.shortfall(region, window.start..end_of(project, region) * 1000)
            };
            if let Some(note) = notes::of_jobs(lines.iter().filter_map(|own| shortfall(&own.place)))
            {
                statement.note(note);
            }
            let has_all_jobs = |place: &Place| shortfall(place).is_none();
            lines = lines::by_consumer(&lines, &uses, &ledger.reservations, has_all_jobs);
        }
        if lines.is_empty() {
            statement.note(notes::of_no_lines(queries, &self.window).await?);
        }
        lines::price(&mut lines, &self.prices);
        notes::of_lines(&lines, queries, cut)
            .into_iter()
            .chain(gaps?)
            .for_each(|note| statement.note(note));
        Ok(lines)
    }
}

/// The millisecond until which the history of a project and region is known.
fn known_until(pulls: &[&Pull], project: &str, region: &str) -> i64 {
    let own =
        |view| pulls.iter().find(|pull| pull.is_of(view, project, region)).map(|pull| pull.time);
    let of_project =
        || pulls.iter().filter(|pull| pull.project == project).map(|pull| pull.time).max();
    let time =
        own(&RESERVATION_CHANGES).or_else(|| own(&CAPACITY_COMMITMENT_CHANGES)).or_else(of_project);
    time.map_or(i64::MAX, |time| time.timestamp_millis())
}

/// Whole shares of `total` that add up to it, in proportion to `weights`.
fn share(total: i128, weights: &[f64]) -> Vec<i128> {
    let sum: f64 = weights.iter().sum();
    let (mut weight_so_far, mut given) = (0.0, 0);
    let shares = weights.iter().enumerate().map(|(index, weight)| {
        weight_so_far += weight;
        let is_all = index + 1 == weights.len() || weight_so_far == sum;
        let due =
            if is_all { total } else { (total as f64 * (weight_so_far / sum)).round() as i128 };
        due - std::mem::replace(&mut given, due)
    });
    shares.collect()
}
