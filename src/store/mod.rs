//! The store: sorted, immutable Parquet files and a numbered manifest that lists them.
//!
//! `docs/store.md` describes the format, and [`index`] the terms *run*, *block* and *segment*.

mod bucket;
mod cache;
mod codec;
mod commit;
mod compact;
mod draft;
mod event;
mod index;
mod manifest;
mod merge;
mod pull;
mod segment;
mod snapshot;
mod staging;
mod status;
mod storage;
mod upkeep;
mod vanished;
mod walk;
mod writer;

use std::path::Path;
use std::sync::Arc;

use chrono::TimeDelta;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool};
use object_store::ObjectStore;
use parking_lot::RwLock;

use self::cache::Cache;
pub(crate) use self::codec::{Codec, Extra, Settings, absent_values, extra_text};
pub use self::commit::Imported;
pub(crate) use self::event::{Event, Measures, Series, Unit, integers};
pub(crate) use self::index::RunColumn;
use self::manifest::Manifest;
pub(crate) use self::manifest::ScopeEntry;
pub use self::merge::RowCounts;
#[cfg(feature = "sync")]
pub(crate) use self::pull::{Position, Synced};
pub(crate) use self::pull::{Pull, Pulled};
pub(crate) use self::segment::Segment;
pub(crate) use self::snapshot::{BlockRef, Snapshot};
pub(crate) use self::staging::{Rows, Staging};
pub use self::status::{Commit, Holding, Status};
use self::storage::Storage;
pub use self::upkeep::Checked;
pub(crate) use self::writer::Sizes;
use crate::error::{Error, Result};

/// The most memory that a store's cache of decoded columns takes.
const CACHE_BYTES: usize = 512 << 20;

/// A history of capacity, kept for good.
///
/// Write to it with an [`Import`](crate::Import) and read it through a
/// [`Catalog`](crate::Catalog). Clones share one cache. Any number of processes may read and write
/// one store at once.
#[derive(Debug, Clone)]
pub struct Store {
    shared: Arc<Shared>,
    sizes: Sizes,
    /// For how long a commit can be gone back to, once the next is made.
    history: TimeDelta,
}

#[derive(Debug)]
struct Shared {
    storage: Arc<Storage>,
    cache: Arc<Cache>,
    latest: RwLock<Arc<Snapshot>>,
}

impl Store {
    /// Opens the store in a folder. Fails with [`Error::NoStore`] if there is none.
    ///
    /// With the feature `cloud`, a folder may be `s3://BUCKET/PREFIX` or `gs://BUCKET/PREFIX`.
    /// Its credentials come from the `AWS_*` or `GOOGLE_*` variables.
    pub async fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let store = Self::open_or_create(&folder).await?;
        store.require_created(&store.last_seen())?;
        Ok(store)
    }

    /// Fails if the store is a folder that no commit has been made in.
    pub(crate) fn require_created(&self, snapshot: &Snapshot) -> Result<()> {
        match &self.shared.storage.location {
            Some(location) if snapshot.manifest.number == 0 => {
                Err(Error::NoStore { location: location.clone() })
            }
            _ => Ok(()),
        }
    }

    /// Opens the store in a folder. If there is none, the first commit creates it.
    pub async fn open_or_create(folder: impl AsRef<Path>) -> Result<Self> {
        let store = Self::at(folder)?;
        store.snapshot().await?;
        Ok(store)
    }

    /// The store in a folder, with nothing read yet. A damaged one can then be
    /// [restored](Self::restore).
    pub fn at(folder: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(Storage::at(folder.as_ref())?))
    }

    /// Opens the store at the root of `objects`. If there is none, the first commit creates it.
    ///
    /// `objects` must support [`PutMode::Create`](object_store::PutMode::Create), and is trusted
    /// to make writes durable. For a local folder use [`Store::open`], which syncs them.
    pub async fn open_object_store(objects: Arc<dyn ObjectStore>) -> Result<Self> {
        let store = Self::new(Storage::new(objects));
        store.snapshot().await?;
        Ok(store)
    }

    /// An empty store that lives in memory.
    pub fn in_memory() -> Self {
        Self::new(Storage::new(Arc::new(object_store::memory::InMemory::new())))
    }

    fn new(storage: Storage) -> Self {
        let shared = Shared {
            storage: Arc::new(storage),
            cache: Arc::new(Cache::new(CACHE_BYTES)),
            latest: RwLock::default(),
        };
        Self { shared: Arc::new(shared), sizes: Sizes::default(), history: TimeDelta::days(7) }
    }

    /// Cuts blocks at `rows` rows, and all else in proportion, so that a test of a few hundred rows
    /// crosses every boundary that a large history does.
    #[doc(hidden)]
    pub fn with_block_rows(mut self, rows: usize) -> Self {
        self.sizes = Sizes {
            run_rows: rows.div_ceil(2),
            block_rows: rows,
            segment_rows: rows * 8,
            staged_bytes: rows * 2048,
            ..Sizes::default()
        };
        self
    }

    /// Keeps commits for `history` rather than seven days, so that a test need not wait.
    #[doc(hidden)]
    pub fn with_history(self, history: TimeDelta) -> Self {
        Self { history, ..self }
    }

    /// Counts the cache against `pool`, if that has a limit, and keeps it to a quarter of it.
    pub(crate) fn cache_within(&self, pool: &Arc<dyn MemoryPool>) {
        if let MemoryLimit::Finite(bytes) = pool.memory_limit() {
            let reservation = MemoryConsumer::new("slotlog cache").register(pool);
            self.shared.cache.restrict(CACHE_BYTES.min(bytes / 4), reservation);
        }
    }

    pub(crate) fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// All that any process has committed so far.
    pub(crate) async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let known = self.last_seen().manifest.number;
        self.advance(self.shared.storage.newer_manifest(known).await?)
    }

    /// The store as it was after [that commit](Snapshot::commit).
    #[cfg(feature = "ballista")]
    pub(crate) async fn snapshot_of(&self, commit: &(u64, String)) -> Result<Arc<Snapshot>> {
        let (latest, Shared { storage, cache, .. }) = (self.snapshot().await?, &*self.shared);
        if latest.commit() == *commit {
            return Ok(latest);
        }
        match storage.manifest(commit.0).await? {
            Some(manifest) if manifest.id == commit.1 => {
                Ok(Arc::new(latest.advance(manifest, storage, cache)?))
            }
            _ => Err(Error::NotFound(format!(
                "The client's commit {}; give every node the same store",
                commit.0
            ))),
        }
    }

    /// The newest snapshot that can be had without waiting, for DataFusion's synchronous calls.
    /// A failure is left for the next [`Self::snapshot`] to report.
    pub(crate) fn snapshot_now(&self) -> Arc<Snapshot> {
        let known = self.last_seen();
        let newer = self.shared.storage.newer_local_manifest(known.manifest.number);
        newer.and_then(|newer| self.advance(newer.ok()?).ok()).unwrap_or(known)
    }

    fn last_seen(&self) -> Arc<Snapshot> {
        Arc::clone(&self.shared.latest.read())
    }

    fn advance(&self, newer: Option<Manifest>) -> Result<Arc<Snapshot>> {
        if let Some(manifest) = newer {
            let mut latest = self.shared.latest.write();
            if manifest.number > latest.manifest.number {
                *latest =
                    Arc::new(latest.advance(manifest, &self.shared.storage, &self.shared.cache)?);
            }
        }
        Ok(self.last_seen())
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our own types have only strings as keys")
}

/// Runs `work` on a thread that may block.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    join(SpawnedTask::spawn_blocking(work)).await
}

pub(crate) async fn join<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    let joined = task.join_unwind().await;
    joined.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}
