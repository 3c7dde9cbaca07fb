//! Finds the objects that were deleted unseen: those that lived when a whole pull lacked them.
//!
//! Pulls may be imported in any order, so each new one is weighed against the times of the others.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::codec::{Action, Codec};
use super::event::{Event, Unit};
use super::manifest::ScopeEntry;
use super::staging::Incoming;
use super::{BlockRef, Snapshot, Staging};
use crate::error::Result;

type Times = BTreeSet<DateTime<Utc>>;

/// Every manifest repeats them.
const MOST_WHOLE_PULLS: usize = 64;

/// What the whole pulls of one view, in one project and region, have shown.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Vanished {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    whole_pulls: Times,
    /// By name: when a whole pull first lacked the object, for each life that ended so.
    #[serde(default, rename = "vanished", skip_serializing_if = "BTreeMap::is_empty")]
    objects: BTreeMap<String, Times>,
}

/// A pull that is being committed.
pub(super) struct NewPull<'a> {
    pub codec: &'a Codec,
    pub place: [&'a str; 2],
    pub time: DateTime<Utc>,
    pub is_whole: bool,
}

impl Vanished {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, DateTime<Utc>)> {
        self.objects
            .iter()
            .flat_map(|(name, times)| times.iter().map(|&time| (name.as_str(), time)))
    }

    /// Takes in a pull whose rows are among `staged`.
    pub(super) async fn add(
        &mut self,
        pull: NewPull<'_>,
        base: &Snapshot,
        staged: &[Staging],
    ) -> Result<()> {
        let NewPull { codec, place, time, is_whole } = pull;
        let is_own = |project: &str, region: &str| [project, region] == place;
        let mut objects: BTreeMap<&str, Rows> = BTreeMap::new();
        let series =
            staged.iter().filter(|own| own.codec.view == codec.view).flat_map(Staging::series);
        for (series, rows) in series.filter(|(own, _)| is_own(&own.project, &own.region)) {
            objects.entry(&series.name).or_default().staged = Some(rows);
        }
        let later = Times::from_iter(self.whole_pulls.iter().copied().filter(|&own| own > time));
        if !is_whole
            && later.is_empty()
            && !self.objects.keys().any(|name| objects.contains_key(&**name))
        {
            return Ok(());
        }
        let mut blocks =
            base.blocks(codec.view, |own: &ScopeEntry| is_own(&own.project, &own.region)).await?;
        blocks.sort_by_key(|block| block.first_time);
        for block in blocks.iter().filter(|own| is_own(&own.series.project, &own.series.region)) {
            objects.entry(&block.series.name).or_default().stored.push(block);
        }

        for (name, rows) in objects {
            let known = self.objects.remove(name).unwrap_or_default();
            let is_pulled = rows.staged.is_some();
            let mut lacked = known.clone();
            lacked.extend((is_whole && !is_pulled).then_some(time));
            if lacked.is_empty() && (later.is_empty() || !is_pulled) {
                continue;
            }
            let changes = rows.changes(codec, &(&lacked | &later)).await?;
            lacked.extend(later.iter().filter(|time| changes.is_news_at(time)));

            // A pull that had it belies those that lacked it in the same silence. Of those that
            // lacked it only the first is known, and stands for the later ones.
            let lacked_silences = Vec::from_iter(known.iter().map(|time| changes.before(time)));
            let had = later
                .difference(&lacked)
                .filter(|time| !lacked_silences.contains(&changes.before(time)));
            let had = Vec::from_iter(had.chain((is_whole && is_pulled).then_some(&time)));
            let is_belied = |time: &DateTime<Utc>| {
                had.iter().any(|&own| own >= time && changes.before(own) == changes.before(time))
            };
            let ends = lacked.iter().filter(|time| changes.may_end_at(time) && !is_belied(time));
            let ends = Times::from_iter(ends.copied().unique_by(|time| changes.before(time)));
            self.objects.extend((!ends.is_empty()).then(|| (name.to_owned(), ends)));
        }
        if is_whole {
            self.add_whole_pull(time);
        }
        Ok(())
    }

    /// Past the limit, it forgets the one that is nearest to the next.
    fn add_whole_pull(&mut self, time: DateTime<Utc>) {
        self.whole_pulls.insert(time);
        let pairs = self.whole_pulls.iter().copied().tuple_windows();
        if let Some((nearest, _)) = pairs.min_by_key(|&(own, next)| next - own)
            && self.whole_pulls.len() > MOST_WHOLE_PULLS
        {
            self.whole_pulls.remove(&nearest);
        }
    }
}

/// One object's rows.
#[derive(Default)]
struct Rows<'a> {
    /// In time order.
    stored: Vec<&'a BlockRef>,
    staged: Option<Incoming<'a>>,
}

impl Rows<'_> {
    /// Enough of them to have those on both sides of each of `times`.
    async fn changes(self, codec: &Codec, times: &Times) -> Result<Changes> {
        let change = |event: &Event, is_stored| Change {
            second: event.second(),
            action: event.settings.action,
            is_stored,
        };
        let mut changes = Vec::new();
        if let Some(mut staged) = self.staged {
            while let Some(events) = staged.take_before(i64::MAX)? {
                changes.extend(events.iter().map(|event| change(event, false)));
            }
        }
        let mut previous_end = i64::MIN;
        for block in self.stored {
            let second = Unit::Seconds.count(block.last_time);
            if times.iter().any(|time| (previous_end + 1..=second).contains(&time.timestamp())) {
                let events = block.segment.events(codec, block).await?;
                changes.extend(events.iter().map(|event| change(event, true)));
            } else {
                let action = if block.ends_alive() { Action::Other } else { Action::Delete };
                changes.push(Change { second, action, is_stored: true });
            }
            previous_end = second;
        }
        changes.sort_by_key(|change| change.second);
        Ok(Changes(changes))
    }
}

struct Change {
    second: i64,
    action: Action,
    is_stored: bool,
}

/// In time order. Within a second, the stored ones are last.
struct Changes(Vec<Change>);

impl Changes {
    /// How many precede `time`. Two times with the same count are in one *silence*.
    fn before(&self, time: &DateTime<Utc>) -> usize {
        self.0.partition_point(|change| change.second < time.timestamp())
    }

    /// Whether the object lived until `time`, and no row shows that it lived on.
    fn may_end_at(&self, time: &DateTime<Utc>) -> bool {
        let (before, after) = self.0.split_at(self.before(time));
        before.last().is_some_and(|last| last.action != Action::Delete)
            && after.first().is_none_or(|next| next.action == Action::Create)
    }

    /// Whether the store had no row of the life that the object was in at `time`. A whole pull of
    /// that time then lacked it.
    fn is_news_at(&self, time: &DateTime<Utc>) -> bool {
        let mut earlier = self.0[..self.before(time)].iter().rev();
        earlier
            .find(|own| own.is_stored || own.action == Action::Create)
            .is_none_or(|own| !own.is_stored)
    }
}
