//! A description of what a store holds.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::{Snapshot, Store};
use crate::error::Result;
use crate::views::View;

/// What a store holds, and its recent commits.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Status {
    /// One entry for each view, project and region that has rows.
    pub holdings: Vec<Holding>,
    /// The newest commits, newest first.
    pub commits: Vec<Commit>,
}

/// The rows of one view in one project and region.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Holding {
    /// The view.
    pub view: &'static View,
    /// The project.
    pub project: String,
    /// The region, in lower case.
    pub region: String,
    /// How many rows there are, whatever retention hides.
    pub rows: u64,
    /// The time of the earliest row.
    pub first: DateTime<Utc>,
    /// The time of the latest row.
    pub last: DateTime<Utc>,
    /// When it was last exported or synced. Jobs have this only from a sync of their own project.
    pub pulled: Option<DateTime<Utc>>,
}

/// One commit.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Commit {
    /// Its number, counted from 1.
    pub number: u64,
    /// When it was made.
    pub time: DateTime<Utc>,
    /// What it did.
    pub summary: String,
}

impl Snapshot {
    pub(crate) fn holdings(&self) -> Vec<Holding> {
        let time = |micros| DateTime::from_timestamp_micros(micros).unwrap_or_default();
        let mut holdings = BTreeMap::new();
        for (view, scope) in self.scopes() {
            let (first, last) = (time(scope.first_time), time(scope.last_time));
            let key = (&scope.project, &scope.region, view.name());
            let holding = holdings.entry(key).or_insert_with(|| Holding {
                view,
                project: scope.project.clone(),
                region: scope.region.clone(),
                rows: 0,
                first,
                last,
                pulled: self
                    .pulls()
                    .iter()
                    .find(|pull| pull.is_of(view, &scope.project, &scope.region))
                    .map(|pull| pull.time),
            });
            holding.rows += scope.rows;
            holding.first = holding.first.min(first);
            holding.last = holding.last.max(last);
        }
        holdings.into_values().collect()
    }
}

impl Store {
    /// The commits that led to `snapshot`, newest first.
    pub(crate) async fn recent_commits(
        &self,
        snapshot: &Snapshot,
        count: usize,
    ) -> Result<Vec<Commit>> {
        let mut commits = Vec::new();
        for number in (1..=snapshot.manifest.number).rev().take(count) {
            let Some(manifest) = self.shared.storage.manifest(number).await? else {
                break;
            };
            commits.push(Commit { number, time: manifest.time, summary: manifest.summary });
        }
        Ok(commits)
    }
}
