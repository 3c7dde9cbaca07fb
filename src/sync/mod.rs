//! Pulls new rows from BigQuery into a store.

mod client;
mod position;

use std::fs::File;
use std::io::{BufWriter, Seek, Write};

use chrono::Utc;

pub use self::client::BigQuery;
use self::position::{Seen, condition};
use crate::error::{Error, Result};
use crate::import::Import;
use crate::store::{Imported, Snapshot, Store, Synced};
use crate::views::{self, Reach, Served, View, region};

/// Pulls a project's views from BigQuery, each time from where the last pull ended.
///
/// ```no_run
/// # async fn example(store: &slotlog::Store) -> slotlog::Result<()> {
/// let bigquery = slotlog::BigQuery::connect(None, None).await?;
/// let report = slotlog::Syncer::new("admin-project", &["us", "eu"])?.run(&bigquery, store).await?;
/// assert!(report.failures.is_empty());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Syncer {
    project: String,
    billing_project: String,
    regions: Vec<String>,
    views: Vec<Served>,
}

/// What one pull did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct SyncReport {
    /// What became of the rows.
    pub imported: Vec<Imported>,
    /// Each view that could not be pulled, with why. It is pulled from the same place next time.
    pub failures: Vec<(String, Error)>,
    /// Where BigQuery may have forgotten rows since the last pull.
    pub warnings: Vec<String>,
}

impl Syncer {
    /// Pulls the reservation, failover, commitment and assignment views of each region.
    pub fn new(project: &str, regions: &[impl AsRef<str>]) -> Result<Self> {
        let project = checked(project)?;
        let regions = regions.iter().map(|own| region::parse(own.as_ref()).map_err(Error::Invalid));
        let regions =
            itertools::Itertools::unique(Result::<Vec<_>>::from_iter(regions)?.into_iter())
                .collect();
        let views = Served::all()
            .filter(|own| matches!(own, Served::Stored(view, _) if view.is_of_capacity()));
        Ok(Self { billing_project: project.clone(), project, regions, views: views.collect() })
    }

    /// Pulls another stored view too, such as `JOBS` or `JOBS_TIMELINE_BY_ORGANIZATION`.
    pub fn with_view(mut self, name: &str) -> Result<Self> {
        View::named(name)?;
        let view = Served::named(name)?;
        self.views.retain(|own| own.name() != view.name());
        self.views.push(view);
        Ok(self)
    }

    /// Runs the queries in another project than the one that is pulled.
    pub fn with_billing_project(self, project: &str) -> Result<Self> {
        Ok(Self { billing_project: checked(project)?, ..self })
    }

    /// Pulls once. The rows and the new positions are one commit.
    pub async fn run(&self, bigquery: &BigQuery, store: &Store) -> Result<SyncReport> {
        let (snapshot, mut all, mut report) =
            (store.snapshot().await?, Import::new(store), SyncReport::default());
        for &view in views::ALL {
            let mut import = Ok(Import::new(store).with_view(view));
            let asked = Vec::from_iter(self.views.iter().filter(|own| own.source() == view));
            for (&served, region) in itertools::iproduct!(asked, &self.regions) {
                let name = format!("{} in region {region}", served.name());
                match self.fetch(bigquery, &snapshot, served, region, &mut report.warnings).await {
                    Ok(fetched) => import = self.add(import, &name, fetched).await,
                    Err(error) => report.failures.push((name, error)),
                }
            }
            match import {
                Ok(import) => all.absorb(import),
                Err(error) => report.failures.push((view.name().to_owned(), error)),
            }
        }
        if !all.pulled.synced.is_empty() {
            report.imported = all.commit().await?;
        }
        Ok(report)
    }

    async fn add(
        &self,
        import: Result<Import>,
        name: &str,
        (rows, synced): (File, Synced),
    ) -> Result<Import> {
        let mut import = import?.with_project(&self.project).with_region(&synced.region)?;
        import.add_exact(name, rows).await?;
        import.pulled.synced.push(synced);
        Ok(import)
    }

    /// A view's new rows, as JSON lines in a temporary file, so that a failure leaves none staged.
    async fn fetch(
        &self,
        bigquery: &BigQuery,
        snapshot: &Snapshot,
        served: Served,
        region: &str,
        warnings: &mut Vec<String>,
    ) -> Result<(File, Synced)> {
        let (view, name, project, now) =
            (served.source(), served.name(), self.project.clone(), Utc::now());
        let last = snapshot
            .pulls()
            .iter()
            .find(|own| (&own.view, &own.project, &*own.region) == (&name, &project, region));
        let from = last.and_then(|last| last.position);
        let gap = last.filter(|last| last.is_overdue(view, now)).map(|last| last.time);
        if let Some(time) = gap {
            warnings.push(format!(
                "{name} in region {region} was last pulled on {}, and BigQuery forgets rows after {} days, so some may be lost",
                time.date_naive(),
                view.retention_days(),
            ));
        }
        // After so long, only the whole view tells which objects were deleted unseen.
        let condition = from.filter(|_| gap.is_none()).map(|from| condition(view, from));
        let filter = condition.as_ref().map_or(String::new(), |own| format!(" WHERE {own}"));
        let sql = format!(
            "SELECT * FROM `{project}`.`region-{region}`.INFORMATION_SCHEMA.{name}{filter}"
        );

        let failed = |cause| Error::io(std::env::temp_dir(), cause);
        let (mut file, mut seen) =
            (BufWriter::new(tempfile::tempfile().map_err(failed)?), Seen::new(view));
        let take = |row| {
            seen.add(&row);
            writeln!(file, "{row}").map_err(failed)
        };
        bigquery.query(&self.billing_project, region::location(region), &sql, take).await?;
        let mut file = file.into_inner().map_err(|error| failed(error.into()))?;
        file.rewind().map_err(failed)?;
        let is_whole = condition.is_none()
            && matches!(served, Served::Stored(_, own) if matches!(own.reach, Reach::Project));
        let (to, region) = (seen.position(from, now), region.to_owned());
        Ok((file, Synced { view, name, project, region, from, to, is_whole }))
    }
}

/// A project's id, which is then safe to put between backticks.
fn checked(project: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    match project.starts_with(|c: char| c.is_ascii_alphanumeric())
        && project.chars().all(is_allowed)
    {
        true => Ok(project.to_owned()),
        false => Err(Error::Invalid(format!(
            "expected a project's id, such as my-project, found {project:?}"
        ))),
    }
}
