//! The record of when each view was last exported or synced.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::vanished::{NewPull, Vanished};
use super::{Codec, Snapshot, Staging};
use crate::error::Result;
use crate::views::{Kind, View};

/// The last export or sync of one view, in one project and region.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pull {
    pub view: String,
    pub project: String,
    pub region: String,
    pub time: DateTime<Utc>,
    /// When the first was, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first: Option<DateTime<Utc>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    #[serde(flatten)]
    pub vanished: Vanished,
    /// The two ends of each time between pulls that was longer than the view's retention.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lapses: Vec<[DateTime<Utc>; 2]>,
}

impl Pull {
    /// Whether BigQuery may have forgotten, by `now`, rows that came after this pull.
    #[cfg(feature = "sync")]
    pub(crate) fn is_overdue(&self, view: &View, now: DateTime<Utc>) -> bool {
        is_lapse(view, [self.time, now])
    }

    /// Takes in a pull at `time`. An old export may fill a lapse, or open one before the first pull.
    fn add(&mut self, view: &View, time: DateTime<Utc>) {
        let first = self.first.unwrap_or(self.time);
        let cut = self.lapses.iter().flat_map(|&[start, end]| {
            let middle = time.clamp(start, end.max(start));
            [[start, middle], [middle, end]]
        });
        let stretches = [[time, first]].into_iter().chain(cut).chain([[self.time, time]]);
        self.lapses = stretches.filter(|&ends| is_lapse(view, ends)).collect();
        self.time = self.time.max(time);
        self.first = Some(first.min(time)).filter(|&first| first < self.time);
    }

    async fn find_vanished(
        &mut self,
        view: &'static View,
        time: DateTime<Utc>,
        is_whole: bool,
        base: &Snapshot,
        staged: &[Staging],
    ) -> Result<()> {
        if !matches!(view.kind, Kind::Changes { .. }) {
            return Ok(());
        }
        let (codec, place) = (&*Codec::of(view)?, [&*self.project, &*self.region]);
        self.vanished.add(NewPull { codec, place, time, is_whole }, base, staged).await
    }

    pub(crate) fn is_of(&self, view: &View, project: &str, region: &str) -> bool {
        (&*self.view, &*self.project, &*self.region) == (view.name(), project, region)
    }
}

fn is_lapse(view: &View, [start, end]: [DateTime<Utc>; 2]) -> bool {
    start.timestamp_micros() < view.retention_cutoff(end.timestamp_micros())
}

/// Where the next sync begins, in seconds since the epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    /// When the last one began.
    pub time: DateTime<Utc>,
    /// Changes from this second on are read again, and operations that had not ended before it.
    pub since: i64,
    /// None of those operations began before this second.
    pub oldest: i64,
}

/// What is known of how an import's rows were got.
#[derive(Debug, Default)]
pub(crate) struct Pulled {
    /// Whether the files have all that their views showed.
    pub is_whole: bool,
    pub synced: Vec<Synced>,
    /// By view, project and region: when each export that has rows there was taken.
    pub exported: BTreeMap<[String; 3], BTreeSet<DateTime<Utc>>>,
}

/// One query of a sync.
#[derive(Debug)]
pub(crate) struct Synced {
    pub view: &'static View,
    /// The name of the view that was asked, which may be a variant of `view`.
    pub name: String,
    pub project: String,
    pub region: String,
    /// The position that the store had when it began.
    pub from: Option<Position>,
    pub to: Position,
    pub is_whole: bool,
}

impl Pulled {
    /// The record as it is once the staged rows are committed on top of `base`.
    pub(super) async fn record(&self, base: &Snapshot, staged: &[Staging]) -> Result<Vec<Pull>> {
        let mut pulls = base.pulls().to_vec();
        for Synced { view, name, project, region, from, to, is_whole } in &self.synced {
            let pull = entry(&mut pulls, view, [name, project, region], to.time);
            // If another sync or a restore has moved it since, reading rows again is what is safe.
            if pull.position == *from {
                pull.position = Some(*to);
            }
            pull.find_vanished(view, to.time, *is_whole, base, staged).await?;
        }
        for (key, times) in self.exported.iter().filter(|_| self.synced.is_empty()) {
            let view = View::named(&key[0])?;
            for &time in times {
                let pull = entry(&mut pulls, view, key.each_ref().map(String::as_str), time);
                if times.last() == Some(&time) {
                    pull.find_vanished(view, time, self.is_whole, base, staged).await?;
                }
            }
        }
        Ok(pulls)
    }
}

fn entry<'a>(
    pulls: &'a mut Vec<Pull>,
    view: &View,
    key: [&str; 3],
    time: DateTime<Utc>,
) -> &'a mut Pull {
    let place = pulls.iter().position(|own| [&*own.view, &own.project, &own.region] == key);
    let place = place.unwrap_or_else(|| {
        let [view, project, region] = key.map(str::to_owned);
        pulls.push(Pull {
            view,
            project,
            region,
            time,
            first: None,
            position: None,
            vanished: Vanished::default(),
            lapses: Vec::new(),
        });
        pulls.len() - 1
    });
    pulls[place].add(view, time);
    &mut pulls[place]
}
