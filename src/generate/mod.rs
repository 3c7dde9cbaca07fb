//! Seeded histories that could have happened, for demos, tests and benchmarks.

mod batches;
mod fleet;
mod jobs;
mod purchases;
mod reservation;

use chrono::{DateTime, TimeDelta, Utc};
use datafusion::arrow::array::RecordBatch;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::Value;

use self::batches::{Batches, archive};
use self::fleet::Plan;
use self::jobs::{Job, LANES, Stretches};
use self::reservation::Reservation;
use crate::error::{Error, Result};
use crate::import::Import;
use crate::views::{DAY, MINUTE, SECOND, View};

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
    job_seconds: u64,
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
            job_seconds: rows.min(100_000),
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

    /// Sets about how many rows JOBS_TIMELINE has. They cover the end of the history.
    pub fn with_job_seconds(self, job_seconds: u64) -> Self {
        Self { job_seconds, ..self }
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
        let stretches = self.job_stretches(reservations.len());
        let jobs = move |own| jobs::jobs(own, &stretches);
        let values = move |rows: &[Value]| archive(view, rows);
        let batches: Batches = match view.name() {
            "RESERVATION_CHANGES" => batches::of(reservations.flatten(), 1 << 14, batches::changes),
            "FAILOVER_HISTORY" => {
                batches::of(reservations.flat_map(Reservation::failovers), 1 << 10, values)
            }
            "CAPACITY_COMMITMENT_CHANGES" => {
                let rows =
                    reservations.flat_map(move |own| purchases::commitments(own, &mut random));
                batches::of(rows, 1 << 10, values)
            }
            "ASSIGNMENT_CHANGES" => {
                let rows =
                    reservations.flat_map(move |own| purchases::assignments(own, &mut random));
                batches::of(rows, 1 << 10, values)
            }
            "JOBS" => {
                batches::of(reservations.flat_map(jobs).map(|job| Job::row(&job)), 1 << 12, values)
            }
            "JOBS_TIMELINE" => {
                let jobs = reservations.flat_map(jobs).filter(|job| job.is_in_timeline);
                batches::of(jobs, 1 << 9, batches::job_seconds)
            }
            "AUDIT_LOG" => batches::of(reservations.flat_map(purchases::calls), 1 << 10, values),
            _ => Box::new(std::iter::empty()),
        };
        Ok(batches)
    }

    /// Jobs go back 30 days, or as far as some 20,000 changes do.
    fn job_stretches(&self, reservations: usize) -> Stretches {
        let (end, length) = (self.end.timestamp(), i64::from(self.days) * (DAY / SECOND));
        // About a fifth of the reservations have no slots at any one time.
        let short =
            self.job_seconds.saturating_mul(5) / (4 * LANES as u64 * reservations.max(1) as u64);
        let short = end - short.min(length as u64) as i64;
        let long = (length * 20_000 / self.rows.max(1) as i64).min(30 * DAY / SECOND);
        Stretches { long: short.min(end - long)..short, short: short..end }
    }

    /// Adds the rows of every view to an import.
    pub async fn add_to(&self, mut import: Import) -> Result<Import> {
        for view in crate::views::ALL {
            import = import.add_batches(self.batches(view)?).await?;
        }
        Ok(import)
    }

    fn reservations(&self) -> Result<impl ExactSizeIterator<Item = Reservation> + Send + use<>> {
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

fn time_of(micros: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(micros).unwrap_or_default()
}
