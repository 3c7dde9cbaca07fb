//! The manifest: a numbered, immutable list of everything that the store holds after one commit.

use chrono::{DateTime, Utc};
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::index::Block;
use super::pull::Pull;
use crate::error::{Error, Result};

/// The version of the store's format that this code writes, and the newest that it reads.
pub(super) const FORMAT_VERSION: u32 = 1;

pub(super) const FOLDER: &str = "manifests";
pub(super) const DATA_FOLDER: &str = "data";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// Counts commits from 1. The empty store is 0.
    pub number: u64,
    /// Lets a writer recognise its own commit when the reply to it was lost.
    pub id: String,
    pub time: DateTime<Utc>,
    pub summary: String,
    pub segments: Vec<SegmentEntry>,
    pub pulls: Vec<Pull>,
}

/// One segment: a pair of Parquet files that hold rows of one view.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SegmentEntry {
    pub id: String,
    pub view: String,
    pub runs: Extent,
    pub steps: Extent,
    /// Blocks that later segments have replaced, in ascending order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<usize>,
    /// What the other blocks hold.
    pub scopes: Vec<ScopeEntry>,
}

impl SegmentEntry {
    pub(super) fn files(&self) -> [(Path, Extent); 2] {
        [(runs_path(&self.id), self.runs), (steps_path(&self.id), self.steps)]
    }
}

pub(super) fn runs_path(id: &str) -> Path {
    Path::from(format!("{DATA_FOLDER}/{id}.runs.parquet"))
}

pub(super) fn steps_path(id: &str) -> Path {
    Path::from(format!("{DATA_FOLDER}/{id}.steps.parquet"))
}

/// Some bytes of a file, and their checksum.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extent {
    #[serde(default)]
    pub offset: u64,
    pub bytes: u64,
    pub crc32: u32,
}

impl Extent {
    pub(super) fn of(file: &[u8], range: std::ops::Range<usize>) -> Self {
        Self {
            offset: range.start as u64,
            bytes: range.len() as u64,
            crc32: crc32fast::hash(&file[range]),
        }
    }
}

/// A segment's rows in one project and region.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ScopeEntry {
    pub project: String,
    pub region: String,
    pub rows: u64,
    pub first_name: String,
    pub last_name: String,
    pub first_time: i64,
    pub last_time: i64,
}

impl ScopeEntry {
    /// Summarises blocks that are sorted by series.
    pub(super) fn summarise<'a>(blocks: impl Iterator<Item = &'a Block>) -> Vec<Self> {
        let mut scopes: Vec<Self> = Vec::new();
        for block in blocks {
            let series = &block.series;
            match scopes.last_mut() {
                Some(scope) if scope.project == series.project && scope.region == series.region => {
                    scope.rows += block.rows.len() as u64;
                    scope.last_name.clone_from(&series.name);
                    scope.first_time = scope.first_time.min(block.first_time);
                    scope.last_time = scope.last_time.max(block.last_time);
                }
                _ => scopes.push(Self {
                    project: series.project.clone(),
                    region: series.region.clone(),
                    rows: block.rows.len() as u64,
                    first_name: series.name.clone(),
                    last_name: series.name.clone(),
                    first_time: block.first_time,
                    last_time: block.last_time,
                }),
            }
        }
        scopes
    }

    /// Whether the scope may hold rows of the object.
    pub(crate) fn may_hold(&self, name: &str) -> bool {
        (self.first_name.as_str()..=self.last_name.as_str()).contains(&name)
    }
}

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    crc32: u32,
    #[serde(borrow)]
    commit: &'a RawValue,
}

impl Manifest {
    /// The commit that follows number `base`.
    pub(super) fn after(
        base: u64,
        summary: String,
        segments: Vec<SegmentEntry>,
        pulls: Vec<Pull>,
    ) -> Self {
        let id = uuid::Uuid::new_v4().simple().to_string();
        Self { number: base + 1, id, time: Utc::now(), summary, segments, pulls }
    }

    pub(super) fn path(number: u64) -> Path {
        Path::from(format!("{FOLDER}/{number:020}.json"))
    }

    /// The number of the manifest with this file name.
    pub(super) fn number_of(file_name: &str) -> Option<u64> {
        file_name.strip_suffix(".json")?.parse().ok()
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let commit = super::to_json(self);
        let crc32 = crc32fast::hash(commit.as_bytes());
        format!("{{\"format\":{FORMAT_VERSION},\"crc32\":{crc32},\"commit\":{commit}}}\n").into()
    }

    pub(super) fn from_bytes(number: u64, bytes: &[u8]) -> Result<Self> {
        let file = Self::path(number);
        let damaged = |error| Error::damaged(&file, error);
        let Versioned { format: version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > FORMAT_VERSION {
            let file = file.to_string();
            return Err(Error::NewerFormat { file, version });
        }
        let Envelope { crc32, commit } = serde_json::from_slice(bytes).map_err(damaged)?;
        if crc32fast::hash(commit.get().as_bytes()) != crc32 {
            return Err(Error::damaged(&file, "its checksum is wrong"));
        }
        let manifest: Self = serde_json::from_str(commit.get()).map_err(damaged)?;
        if manifest.number != number {
            return Err(Error::damaged(&file, "it holds another commit"));
        }
        Ok(manifest)
    }
}
