//! Reads exports into a store.
//!
//! Each format has a module that gives raw columns. [`conform`] then matches them to a view, the
//! same way for all.

mod columns;
mod conform;
mod convert;
mod csv;
mod events;
mod extra;
mod json;
mod parquet;
mod raw;
mod scalar;
mod source;

use std::io::{Cursor, Read};
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use self::conform::{Defaults, conform};
pub use self::csv::looks_like_formula;
use self::raw::{Parsed, Part, Parts};
use crate::error::{Error, InputError, Result};
use crate::store::{Codec, Imported, Rows, Staging, Store, Unit, blocking, join};
use crate::views::{self, View, region};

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
#[derive(Debug)]
#[must_use = "an import does nothing until it is committed"]
pub struct Import {
    store: Store,
    defaults: Defaults,
    /// One for each view, once anything is added.
    staged: Vec<Staging>,
    sources: u32,
}

/// One batch's rows, ready to stage.
struct Batch {
    view: usize,
    rows: Rows,
    unit: Unit,
}

impl Import {
    /// Begins an import.
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), defaults: Defaults::default(), staged: Vec::new(), sources: 0 }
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

    /// Adds a file of JSON, CSV, Parquet or Arrow, or every file under a folder.
    pub async fn add_path(mut self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        for file in blocking(move || source::files(&path)).await? {
            let name = file.display().to_string();
            self.add(&name, Unit::Seconds, move || source::read_path(&file)).await?;
        }
        Ok(self)
    }

    /// Adds a file's bytes. Errors call it `name`.
    pub async fn add_reader(
        mut self,
        name: &str,
        reader: impl Read + Send + 'static,
    ) -> Result<Self> {
        self.add(name, Unit::Seconds, || source::read(Box::new(reader), None)).await?;
        Ok(self)
    }

    /// Adds record batches, as one export. Their columns are matched and converted like a file's.
    pub async fn add_batches<I>(mut self, batches: I) -> Result<Self>
    where
        I: IntoIterator<Item = RecordBatch, IntoIter: Send + 'static>,
    {
        let batches = batches.into_iter().map(Ok);
        self.add("record batches", Unit::Seconds, || Ok(source::batches(batches))).await?;
        Ok(self)
    }

    /// Adds values that serialize as rows of one view, such as [`views::ReservationChange`].
    ///
    /// Their times are taken to be exact, so two that differ by a microsecond are two events.
    pub async fn add_events<T: Serialize>(mut self, events: &[T]) -> Result<Self> {
        let json = serde_json::to_vec(events).map_err(|error| Error::Invalid(error.to_string()))?;
        self.add("events", Unit::Microseconds, || Ok(json::read(Box::new(Cursor::new(json)))))
            .await?;
        Ok(self)
    }

    /// Merges the rows into the store. The next statement of any reader sees them.
    pub async fn commit(self) -> Result<Vec<Imported>> {
        self.store.commit(self.staged).await
    }

    /// Stages one export, whose times have at least `unit`. Its parts are parsed in parallel.
    async fn add(
        &mut self,
        name: &str,
        unit: Unit,
        open: impl FnOnce() -> Parsed<Parts> + Send + 'static,
    ) -> Result<()> {
        for view in &views::ALL[self.staged.len()..] {
            self.staged.push(Staging::new(Arc::new(Codec::try_new(view)?), self.store.sizes()));
        }
        let reader = Arc::new(Reader {
            codecs: self.staged.iter().map(|staging| Arc::clone(&staging.codec)).collect(),
            defaults: self.defaults.clone(),
            source: self.sources,
        });
        self.sources += 1;

        let mut rows_before = 0;
        let stage = async {
            let parts = blocking(|| guarded(|| Ok(open()?))).await?;
            let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(8);
            let mut parsed =
                std::pin::pin!(parse_in_parallel(parts, Arc::clone(&reader), threads + 2));
            while let Some((batches, rows)) = parsed.try_next().await? {
                rows_before += rows;
                for batch in batches {
                    let staging = &mut self.staged[batch.view];
                    staging.raise_unit(reader.source, unit.max(batch.unit));
                    staging.add(batch.rows)?;
                }
            }
            Ok(())
        };
        stage.await.map_err(|error| match after_rows(error, rows_before) {
            Error::Input(error) => InputError { file: name.to_owned(), ..error }.into(),
            other => other,
        })
    }
}

/// Each part's batches and count of rows, in order.
fn parse_in_parallel(
    parts: Parts,
    reader: Arc<Reader>,
    at_once: usize,
) -> impl futures::Stream<Item = Result<(Vec<Batch>, u64)>> {
    let parts = stream::try_unfold(parts, |mut parts| {
        blocking(move || guarded(|| Ok(parts.next().transpose()?.map(|part| (part, parts)))))
    });
    let parse = move |part: Result<Part>| {
        let reader = Arc::clone(&reader);
        join(SpawnedTask::spawn_blocking(move || guarded(|| reader.parse(part?))))
    };
    parts.map(parse).buffered(at_once)
}

/// What every part of one export is parsed with.
struct Reader {
    codecs: Vec<Arc<Codec>>,
    defaults: Defaults,
    source: u32,
}

impl Reader {
    fn parse(&self, part: Part) -> Result<(Vec<Batch>, u64)> {
        let (mut batches, mut rows_before) = (Vec::new(), 0);
        for raw in part {
            let raw = raw.map_err(|error| after_rows(error.into(), rows_before))?;
            let rows = raw.rows as u64;
            if rows > 0 {
                batches.push(self.batch(raw).map_err(|error| after_rows(error, rows_before))?);
            }
            rows_before += rows;
        }
        Ok((batches, rows_before))
    }

    fn batch(&self, raw: raw::RawBatch) -> Result<Batch> {
        let (view, leaves) = conform(raw, &self.defaults)?;
        let view = self
            .codecs
            .iter()
            .position(|codec| codec.view == view)
            .expect("every view has a codec");
        let (rows, unit) = events::events(&self.codecs[view], &leaves, self.source)?;
        Ok(Batch { view, rows, unit })
    }
}

/// Counts an error's row from further back.
fn after_rows(mut error: Error, rows: u64) -> Error {
    if let Error::Input(InputError { row: Some(row), .. }) = &mut error {
        *row += rows;
    }
    error
}

/// The Parquet and Arrow decoders panic on some kinds of damage, which is bad input all the same.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    outcome.unwrap_or_else(|_| {
        Err(InputError::new("the file is damaged: it cannot be decoded").into())
    })
}
