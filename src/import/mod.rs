//! Reads exports into a store.
//!
//! Each format has a module that gives raw columns. [`conform`] then matches them to a view, the
//! same way for all.

mod avro;
mod boxed;
mod chatter;
mod columns;
mod conform;
mod convert;
mod csv;
mod document;
mod events;
mod extra;
mod findings;
mod json;
mod logs;
mod objects;
mod parquet;
mod parse;
mod python;
mod raw;
mod repeats;
mod rest;
mod scalar;
mod shared_file;
mod source;
mod spread;
mod wrapped;

use std::collections::BTreeSet;
use std::io::{Cursor, Read};
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use datafusion::arrow::array::RecordBatch;
use futures::TryStreamExt;
use serde::Serialize;

use self::conform::Defaults;
pub use self::csv::looks_like_formula;
use self::findings::{Page, SharedFindings, check_pages};
use self::parse::{Reader, after_rows, guarded, parse_in_parallel};
use self::raw::{Parsed, Parts};
#[cfg(feature = "sync")]
pub(crate) use self::{rest::RestSchema, scalar::timestamp};
use crate::error::{Error, InputError, Result};
use crate::store::{Codec, Imported, Pulled, Staging, Store, Unit, blocking};
use crate::views::{View, region};

/// Adds rows to a [`Store`] in one commit: all of them, or none.
///
/// Exports may overlap, and may have different columns and precision. Each event is kept once.
///
/// ```no_run
/// # async fn example(store: &slotlog::Store) -> slotlog::Result<()> {
/// let imported = slotlog::Import::new(store)
///     .with_region("us")?
///     .add_path("reservation_changes.json")
///     .await?
///     .commit()
///     .await?;
/// println!("{} new rows", imported[0].rows.new);
/// # Ok(()) }
/// ```
#[must_use = "an import does nothing until it is committed"]
pub struct Import {
    store: Store,
    defaults: Defaults,
    /// One for each view that has rows.
    staged: Vec<Staging>,
    sources: u32,
    export_time: Option<DateTime<Utc>>,
    /// The REST pages so far, each with its file's name.
    pages: Vec<(String, Page)>,
    warnings: Vec<String>,
    progress: Box<dyn Fn(u64) + Send + Sync>,
    pub(crate) pulled: Pulled,
}

impl std::fmt::Debug for Import {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Import").field("defaults", &self.defaults).finish_non_exhaustive()
    }
}

impl Import {
    /// Begins an import.
    pub fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            defaults: Defaults::default(),
            staged: Vec::new(),
            sources: 0,
            export_time: None,
            pages: Vec::new(),
            warnings: Vec::new(),
            progress: Box::new(drop),
            pulled: Pulled::default(),
        }
    }

    /// Calls `progress` with a count of rows each time that some more have been read.
    pub fn with_progress(self, progress: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Says that the exports have all that BigQuery showed of their views, projects and regions.
    /// A live object that they lack must then have been deleted, which `slotlog.history_gaps` shows.
    pub fn with_whole_views(mut self, are_whole: bool) -> Self {
        self.pulled.is_whole = are_whole;
        self
    }

    /// Says when the exports added next were taken, and so until when the history is known.
    /// Otherwise it is when a file was last written, or now. A row from over a day later is refused.
    pub fn with_export_time(self, time: DateTime<Utc>) -> Self {
        Self { export_time: Some(time), ..self }
    }

    /// Says which view the rows added next belong to. Otherwise their columns tell.
    pub fn with_view(mut self, view: &'static View) -> Self {
        self.defaults.view = Some(view);
        self
    }

    /// Gives the project of those rows added next that have no `project_id`.
    pub fn with_project(mut self, project: &str) -> Self {
        self.defaults.project = Some(project.to_owned()).filter(|project| !project.is_empty());
        self
    }

    /// Gives the region, such as `us`, of those rows added next that do not tell theirs.
    pub fn with_region(mut self, region: &str) -> Result<Self> {
        self.defaults.region = Some(region::parse(region).map_err(Error::Invalid)?);
        Ok(self)
    }

    /// Adds an export in any format, or every file under a folder.
    pub async fn add_path(mut self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        if path.join("manifests").is_dir() && path.join("head").is_file() {
            return Err(Error::Invalid(format!(
                "{} is a store, not an export; open it with --store, or export a view from it with `slotlog sql --format parquet`",
                path.display()
            )));
        }
        for file in blocking(move || source::files(&path)).await? {
            let name = file.display().to_string();
            self.add(&name, Unit::Seconds, move |findings| source::read_path(&file, findings))
                .await?;
        }
        Ok(self)
    }

    /// Adds a file's bytes. Errors call it `name`.
    pub async fn add_reader(
        mut self,
        name: &str,
        reader: impl Read + Send + 'static,
    ) -> Result<Self> {
        self.add(name, Unit::Seconds, |findings| source::read(Box::new(reader), None, findings))
            .await?;
        Ok(self)
    }

    /// Adds record batches, as one export. Their columns are matched and converted like a file's.
    pub async fn add_batches<I>(mut self, batches: I) -> Result<Self>
    where
        I: IntoIterator<Item = RecordBatch, IntoIter: Send + 'static>,
    {
        let batches = batches.into_iter().map(Parsed::Ok);
        self.add("record batches", Unit::Seconds, |_| Ok(raw::batches(batches))).await?;
        Ok(self)
    }

    /// Adds values that serialize as rows of one view, such as [`ReservationChange`](crate::views::ReservationChange).
    ///
    /// Their times are taken to be exact, so two that differ by a microsecond are two events.
    pub async fn add_events<T: Serialize>(mut self, events: &[T]) -> Result<Self> {
        let json = serde_json::to_vec(events).map_err(|error| Error::Invalid(error.to_string()))?;
        self.add_exact("events", Cursor::new(json)).await?;
        Ok(self)
    }

    /// Adds JSON whose times are known to have all their microseconds.
    pub(crate) async fn add_exact(
        &mut self,
        name: &str,
        json: impl Read + Send + 'static,
    ) -> Result<()> {
        self.add(name, Unit::Microseconds, |_| Ok(json::read(Box::new(json)))).await
    }

    /// Takes over another import's rows, which are of other views than this one's.
    #[cfg(feature = "sync")]
    pub(crate) fn absorb(&mut self, mut other: Self) {
        self.staged.append(&mut other.staged);
        self.pulled.synced.append(&mut other.pulled.synced);
    }

    /// What looks wrong in the files so far, though they can be imported.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Merges the rows into the store. The next statement of any reader sees them.
    pub async fn commit(self) -> Result<Vec<Imported>> {
        check_pages(&self.pages)?;
        self.store.commit(self.staged, &self.pulled).await
    }

    /// Stages one export, whose times have at least `unit`. Its parts are parsed in parallel.
    async fn add(
        &mut self,
        name: &str,
        mut unit: Unit,
        open: impl FnOnce(SharedFindings) -> Parsed<Parts> + Send + 'static,
    ) -> Result<()> {
        let (source, findings) = (self.sources, SharedFindings::default());
        let reader = Reader {
            defaults: self.defaults.clone(),
            source,
            findings: Arc::clone(&findings),
            recent: Default::default(),
        };
        self.sources += 1;

        let (mut rows_read, mut newest, mut places) = (0, i64::MIN, BTreeSet::new());
        let stage = async {
            let findings = Arc::clone(&findings);
            let parts = blocking(|| guarded(|| Ok(open(findings)?))).await?;
            let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(8);
            let mut parsed =
                std::pin::pin!(parse_in_parallel(parts, Arc::new(reader), threads + 2));
            while let Some((batches, rows)) = parsed.try_next().await? {
                rows_read += rows;
                (self.progress)(rows);
                for batch in batches {
                    (unit, newest) = (unit.max(batch.unit), newest.max(batch.newest));
                    places.extend(batch.places());
                    let staging = self.staging(batch.codec);
                    staging.raise_unit(source, unit);
                    staging.add(batch.rows)?;
                }
            }
            Ok(())
        };
        stage.await.map_err(|error| match after_rows(error, rows_read) {
            Error::Input(error) => InputError { file: name.to_owned(), ..error }.into(),
            other => other,
        })?;

        let findings = std::mem::take(&mut *findings.lock());
        let newest = DateTime::from_timestamp_micros(newest);
        let taken = self.taken(name, newest, findings.written)?;
        for place in places {
            self.pulled.exported.entry(place).or_default().insert(taken);
        }
        self.warnings.extend(findings.warnings(name, rows_read, unit));
        self.pages.extend(findings.pages.into_iter().map(|page| (name.to_owned(), page)));
        Ok(())
    }

    /// When an export counts as taken.
    fn taken(
        &self,
        name: &str,
        newest: Option<DateTime<Utc>>,
        written: Option<DateTime<Utc>>,
    ) -> Result<DateTime<Utc>> {
        // A bare date means some time on that day.
        if let Some((stated, newest)) = self.export_time.zip(newest)
            && newest - stated > TimeDelta::days(1)
        {
            let message = format!("it has a row of {newest}, so it was not taken at {stated}");
            return Err(InputError { file: name.to_owned(), ..InputError::new(message) }.into());
        }
        let now = Utc::now();
        let taken = self.export_time.or(written).unwrap_or(now).min(now);
        Ok(newest.filter(|&newest| newest <= now).map_or(taken, |newest| newest.max(taken)))
    }

    fn staging(&mut self, codec: Arc<Codec>) -> &mut Staging {
        let place = self.staged.iter().position(|own| own.codec.view == codec.view);
        let place = place.unwrap_or_else(|| {
            self.staged.push(Staging::new(codec, self.store.sizes()));
            self.staged.len() - 1
        });
        &mut self.staged[place]
    }
}
