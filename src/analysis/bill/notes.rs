//! What a bill says that it lacked.

use std::collections::BTreeSet;
use std::ops::Range;

use chrono::DateTime;
use itertools::Itertools;
use serde::Deserialize;

use super::lines::{Kind, Line, UNKNOWN};
use crate::analysis::query::Queries;
use crate::analysis::span::Span;
use crate::error::{Error, Result};
use crate::views::CAPACITY_COMMITMENT_CHANGES;

/// "a, b and 3 more".
fn some_of(all: impl IntoIterator<Item = String>) -> Option<String> {
    const MOST: usize = 12;
    let all = BTreeSet::from_iter(all);
    let rest = all
        .len()
        .checked_sub(MOST + 1)
        .map_or(String::new(), |more| format!("; and {} more", more + 1));
    (!all.is_empty()).then(|| all.iter().take(MOST).join("; ") + &rest)
}

pub(super) fn of_lines(
    lines: &[Line],
    queries: &Queries,
    end_of: impl Fn(&str, &str) -> Option<String>,
) -> Vec<String> {
    let pulls = Vec::from_iter(queries.catalog().pulls(queries.statement()));
    let lacks_commitments = |line: &&Line| {
        let (project, region) = (&line.place.project, &line.place.region);
        line.kind == Kind::Baseline
            && !pulls.iter().any(|pull| pull.is_of(&CAPACITY_COMMITMENT_CHANGES, project, region))
    };
    let place = |line: &Line| format!("{} in {}", line.place.project, line.place.region);
    let unknown = |kind| {
        lines.iter().filter(move |line| line.kind == kind && line.slot_seconds.is_none()).map(place)
    };
    let unpriced = lines
        .iter()
        .filter(|line| line.slot_seconds.is_some() && line.cost.is_none())
        .map(|line| {
            let edition = line.place.edition.as_deref().unwrap_or("an unknown edition");
            format!(
                "{} in {}",
                [edition].into_iter().chain(line.plan.as_deref()).join(" "),
                line.place.region
            )
        });
    let cuts = lines.iter().filter_map(|line| {
        Some(format!("{} at {}", place(line), end_of(&line.place.project, &line.place.region)?))
    });
    let notes = [
        ("the window is cut at the last export or sync", some_of(cuts)),
        (
            "commitments were never imported, so all baseline counts as uncovered",
            some_of(lines.iter().filter(lacks_commitments).map(place)),
        ),
        ("the exports lacked autoscaling, so it is NULL", some_of(unknown(Kind::Autoscale))),
        (
            "the exports lacked baselines or commitments' sizes, so those are NULL",
            some_of(unknown(Kind::Baseline).chain(unknown(Kind::Committed))),
        ),
        ("costs with no price are NULL (--prices gives your own)", some_of(unpriced)),
    ];
    notes.into_iter().filter_map(|(what, places)| Some(format!("{what}: {}", places?))).collect()
}

pub(super) fn of_jobs(shortfalls: impl Iterator<Item = String>) -> Option<String> {
    let regions = some_of(shortfalls)?;
    Some(format!("the imported jobs do not cover the window, so the rest is {UNKNOWN}: {regions}"))
}

pub(super) async fn of_no_lines(queries: &Queries, window: &Range<i64>) -> Result<String> {
    let [start, end] = [window.start, window.end]
        .map(|time| DateTime::from_timestamp_micros(time).unwrap_or_default().format("%F %T UTC"));
    let note = format!("no slots were held from {start} until {end}");
    Ok(format!("{note}; {}", Span::of(queries).await?))
}

/// A gap shows when it ends, so one that shows after the window may lie within it.
pub(super) async fn of_gaps(queries: &Queries, window: &Range<i64>) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Gaps {
        kind: String,
        count: u64,
    }
    let sql = "SELECT kind, COUNT(*) AS count FROM slotlog.history_gaps \
        WHERE view_name IN ('RESERVATION_CHANGES', 'CAPACITY_COMMITMENT_CHANGES') AND time >= TIMESTAMP_MICROS(@start) \
          AND (time < TIMESTAMP_MICROS(@end) OR kind NOT IN ('tied UPDATEs', 'call without change')) \
          AND IFNULL(region = @location, TRUE) GROUP BY kind";
    match queries.rows::<Gaps>(sql, &[("start", window.start), ("end", window.end)]).await {
        Ok(gaps) => {
            let gaps = some_of(gaps.iter().map(|own| format!("{} ({})", own.kind, own.count)));
            Ok(gaps.map(|gaps| {
                format!("slotlog.history_gaps has gaps that may lie in the window: {gaps}")
            }))
        }
        Err(Error::AccessDenied(cause)) => {
            Ok(Some(format!("the history was not checked for gaps: {cause}")))
        }
        Err(error) => Err(error),
    }
}
