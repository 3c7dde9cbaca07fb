//! Seeded histories that could have happened, for demos, tests and benchmarks.

mod batches;
mod fleet;
mod purchases;
mod reservation;

use chrono::{DateTime, TimeDelta, Utc};
use datafusion::arrow::array::RecordBatch;
use rand::SeedableRng;
use rand::rngs::StdRng;

use self::fleet::Plan;
use self::reservation::Reservation;
use crate::error::{Error, Result};
use crate::import::Import;
use crate::views::{ASSIGNMENT_CHANGES, FAILOVER_HISTORY, RESERVATION_CHANGES, View};

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const DAY: i64 = 24 * 60 * MINUTE;

/// The longest history, in days.
const MAX_DAYS: u32 = 36_500;
const MAX_RESERVATIONS: u64 = 1_000_000;

/// Makes up the history of an organisation's reservations.
///
/// The same options, with the same [`end`](Self::with_end), give the same rows.
#[derive(Debug, Clone)]
#[must_use]
pub struct Generator {
    rows: u64,
    seed: u64,
    project: String,
    days: u32,
    reservations: Option<u64>,
    end: DateTime<Utc>,
}

impl Generator {
    /// A year that ends now, with `rows` changes to reservations and the other views' rows to match.
    pub fn new(rows: u64) -> Self {
        Self {
            rows,
            seed: 0,
            project: "admin-project".to_owned(),
            days: 365,
            reservations: None,
            end: Utc::now(),
        }
    }

    /// Sets the seed.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Names the main project. The others are named after it.
    pub fn with_project(self, project: &str) -> Self {
        Self { project: project.to_owned(), ..self }
    }

    /// Sets the history's length.
    pub fn with_days(self, days: u32) -> Self {
        Self { days, ..self }
    }

    /// Sets the number of reservation names, which otherwise grows with the rows.
    pub fn with_reservations(self, reservations: u64) -> Self {
        Self { reservations: Some(reservations), ..self }
    }

    /// Sets when the history ends.
    pub fn with_end(self, end: DateTime<Utc>) -> Self {
        Self { end, ..self }
    }

    /// A view's rows, in its [archive schema](View::archive_schema), made as they are asked for.
    pub fn batches(
        &self,
        view: &'static View,
    ) -> Result<impl Iterator<Item = RecordBatch> + Send + use<>> {
        let reservations = self.reservations()?;
        let mut random = StdRng::seed_from_u64(self.seed ^ view.name().len() as u64);
        let batches: Box<dyn Iterator<Item = RecordBatch> + Send> = if *view == RESERVATION_CHANGES
        {
            let mut changes = reservations.flatten();
            Box::new(std::iter::from_fn(move || batches::changes(&mut changes)))
        } else if *view == FAILOVER_HISTORY {
            let replicated = reservations.filter(Reservation::is_replicated);
            Box::new(replicated.filter_map(|mut reservation| {
                reservation.by_ref().for_each(drop);
                (!reservation.failovers.is_empty())
                    .then(|| batches::failovers(&reservation.failovers))
            }))
        } else {
            let make = if *view == ASSIGNMENT_CHANGES {
                purchases::assignments
            } else {
                purchases::commitments
            };
            let rows = Vec::from_iter(reservations.flat_map(|own| make(own, &mut random)));
            Box::new((!rows.is_empty()).then(|| batches::archive(view, &rows)).into_iter())
        };
        Ok(batches)
    }

    /// Adds the rows of every view to an import.
    pub async fn add_to(&self, mut import: Import) -> Result<Import> {
        for view in crate::views::ALL {
            import = import.add_batches(self.batches(view)?).await?;
        }
        Ok(import)
    }

    fn reservations(&self) -> Result<impl Iterator<Item = Reservation> + Send + use<>> {
        if !(1..=MAX_DAYS).contains(&self.days) {
            return Err(Error::Invalid(format!("a history lasts from 1 to {MAX_DAYS} days")));
        }
        let start = self.end - TimeDelta::days(self.days.into());
        let period = start.timestamp_micros()..self.end.timestamp_micros();
        let mut random = StdRng::seed_from_u64(self.seed);
        let plans: Vec<Plan> = fleet::plan(self, &period, &mut random)?;
        Ok(plans.into_iter().map(move |plan| Reservation::new(plan, StdRng::from_rng(&mut random))))
    }
}
