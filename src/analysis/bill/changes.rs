//! Reads the changes that a bill depends on, in time order, a stretch of time at once.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use futures::TryStreamExt;

use crate::analysis::levels::{COMMITMENT, Settings, Slots, before, committed_slots, is_active};
use crate::analysis::query::Queries;
use crate::provider::History;
use crate::views::{CAPACITY_COMMITMENT_CHANGES, RESERVATION_CHANGES};

/// One change.
#[derive(Debug, Clone, Copy)]
pub(super) struct Change {
    pub time: i64,
    /// Autoscaled slots, or [`Self::UNKNOWN`].
    autoscaled: i64,
    /// One of [`Stretch::states`].
    pub state: u32,
}

impl Change {
    const UNKNOWN: i64 = i64::MIN;

    pub(super) fn autoscaled(self) -> Option<i64> {
        Some(self.autoscaled).filter(|slots| *slots != Self::UNKNOWN)
    }
}

/// What a run of changes says of its object.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct State {
    pub project: Arc<str>,
    /// The region whose view has the rows.
    pub region: Arc<str>,
    pub name: Arc<str>,
    /// The region that is billed.
    pub home: Arc<str>,
    pub edition: Option<Arc<str>>,
    pub holding: Holding,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Holding {
    Reservation { baseline: Option<i64> },
    Commitment { plan: Option<Arc<str>>, slots: Option<i64>, is_active: bool },
}

/// The changes of a stretch of time.
#[derive(Debug, Default)]
pub(super) struct Stretch {
    pub states: Vec<State>,
    pub changes: Vec<Change>,
}

/// What reads one stretch.
pub(super) struct Plan {
    reservations: History,
    commitments: History,
    /// Rows before this belong to an earlier stretch.
    from: i64,
    /// The project, region and name of every reservation that has rows.
    known: Arc<HashSet<[String; 3]>>,
}

/// Plans for the window's stretches. The first has the rows that set the opening levels too.
pub(super) async fn plan(queries: &Queries, window: &Range<i64>) -> Result<Vec<Plan>> {
    /// About how many rows a stretch has. They are sorted together, so few is quick.
    const ROWS: usize = 200_000;
    const PLACE: [&str; 3] = ["project_id", "region", "edition"];
    let reads = async |stretch: &Range<i64>| {
        let read = async |view, settings: &[&str]| {
            let table = queries.catalog().archive_source(view);
            table.history(queries.state(), &[before(stretch.end)], settings, stretch.start).await
        };
        let of_reservations = ["reservation_name", "primary_location", "original_primary_location"];
        let of_commitments = ["capacity_commitment_id", "commitment_plan"];
        Result::<_>::Ok((
            read(&RESERVATION_CHANGES, &[&PLACE[..], &Slots::SETTINGS, &of_reservations].concat())
                .await?,
            read(
                &CAPACITY_COMMITMENT_CHANGES,
                &[&PLACE[..], &COMMITMENT, &of_commitments].concat(),
            )
            .await?,
        ))
    };
    let (whole, _) = reads(window).await?;
    let known = Arc::new(
        whole
            .objects()
            .into_iter()
            .map(|[name, project, region]| [project, region, name].map(str::to_owned))
            .collect(),
    );
    let (count, first) = (
        whole.rows().div_ceil(ROWS).max(1) as i64,
        whole.first_time().unwrap_or(0).clamp(window.start, window.end),
    );
    let mut plans = Vec::new();
    let mut start = window.start;
    for left in (0..count).rev() {
        let end = window.end - (window.end - first) / count * left;
        let ((reservations, commitments), from) =
            (reads(&(start..end)).await?, if plans.is_empty() { i64::MIN } else { start });
        plans.push(Plan { reservations, commitments, from, known: Arc::clone(&known) });
        start = end;
    }
    Ok(plans)
}

impl Plan {
    pub(super) async fn read(self) -> Result<Stretch> {
        let (mut stretch, mut texts) = (Stretch::default(), Texts::default());
        for (history, is_reservation) in [(&self.reservations, true), (&self.commitments, false)] {
            for partition in 0..history.partitions() {
                let mut batches = history.read(partition);
                while let Some(runs) = batches.try_next().await? {
                    for (settings, rows) in Settings::each(&runs) {
                        let times = runs.steps[0].values();
                        let rows = rows.start
                            + times[rows.clone()].partition_point(|&time| time < self.from)
                            ..rows.end;
                        if rows.is_empty() || is_reservation && self.is_of_standby(settings) {
                            continue;
                        }
                        let state = stretch.states.len() as u32;
                        stretch.states.push(texts.state(settings, is_reservation));
                        let slots = is_reservation.then(|| Slots::of(settings));
                        stretch.changes.extend(rows.map(|row| {
                            let autoscaled =
                                slots.and_then(|slots| slots.autoscaled(&runs.steps[1], row));
                            Change {
                                time: times[row],
                                autoscaled: autoscaled.unwrap_or(Change::UNKNOWN),
                                state,
                            }
                        }));
                    }
                }
            }
        }
        // The sort is stable, which keeps each object's ties in order.
        stretch.changes.sort_by_key(|change| change.time);
        Ok(stretch)
    }

    /// Whether the rows are a replica's, and the primary's own are there too.
    fn is_of_standby(&self, settings: Settings) -> bool {
        let text = |name| settings.text(name).unwrap_or_default();
        let primary =
            settings.text("primary_location").or(settings.text("original_primary_location"));
        primary.is_some_and(|primary| {
            !primary.eq_ignore_ascii_case(text("region"))
                && self.known.contains(&[
                    text("project_id").into(),
                    primary.to_lowercase(),
                    text("reservation_name").into(),
                ])
        })
    }
}

/// Shares the few different texts among the many runs.
#[derive(Default)]
struct Texts(HashSet<Arc<str>>);

impl Texts {
    fn get(&mut self, text: &str) -> Arc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let new = Arc::from(text);
            self.0.insert(Arc::clone(&new));
            new
        })
    }

    fn state(&mut self, settings: Settings, is_reservation: bool) -> State {
        let text = |name| settings.text(name).unwrap_or_default();
        let (name, home, holding) = if is_reservation {
            let holding = Holding::Reservation { baseline: Slots::of(settings).baseline };
            (text("reservation_name"), settings.text("original_primary_location"), holding)
        } else {
            let plan = settings.text("commitment_plan").map(|plan| self.get(plan));
            let (slots, is_active) = (committed_slots(settings), is_active(settings));
            (text("capacity_commitment_id"), None, Holding::Commitment { plan, slots, is_active })
        };
        State {
            project: self.get(text("project_id")),
            region: self.get(text("region")),
            name: self.get(name),
            home: self.get(&home.unwrap_or(text("region")).to_lowercase()),
            edition: settings.text("edition").map(|edition| self.get(edition)),
            holding,
        }
    }
}
