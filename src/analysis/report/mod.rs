//! One page of HTML on capacity, cost, edits and failovers.

mod chart;
mod facts;
mod page;

use chrono::{DateTime, Utc};

use self::page::Page;
use super::query::Queries;
use super::span::Span;
use super::{Bill, Grouping, Prices};
use crate::error::{Error, Result};
use crate::provider::Catalog;

/// A page that needs no other file, no script and no network. It is made from the whole archive.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Report {
    /// Where it begins, if later than the history does.
    pub from: Option<DateTime<Utc>>,
    /// Where it ends, if before the last export or sync.
    pub to: Option<DateTime<Utc>>,
    /// What its costs are estimated at.
    pub prices: Prices,
}

/// The heading, the table and the columns of each list of events.
#[rustfmt::skip]
const EVENTS: [(&str, &str, &[facts::Shown]); 3] = [
    ("Edits", "reservation_edits", &[
        ("Time (UTC)", "change_timestamp"), ("Reservation", "reservation_name"), ("Project", "project_id"), ("Region", "region"),
        ("Setting", "setting"), ("Old", "old_value"), ("New", "new_value"), ("By", "user_email"),
    ]),
    ("Failovers", "failovers", &[
        ("Time (UTC)", "start_time"), ("Reservation", "reservation_name"), ("Project", "project_id"), ("From", "from_region"),
        ("To", "to_region"), ("Mode", "failover_mode"), ("Outcome", "outcome"), ("Seconds", "duration_seconds"),
    ]),
    ("Gaps in the history", "history_gaps", &[
        ("Time (UTC)", "time"), ("Object", "object"), ("Project", "project_id"), ("Region", "region"), ("Kind", "kind"), ("Detail", "detail"),
    ]),
];

impl Report {
    /// The page, for the catalog's project or else for all.
    pub async fn html(&self, catalog: &Catalog) -> Result<String> {
        let queries = Queries::begin(catalog).await?;
        let (from, to) = self.window(&queries).await?;
        let bill = Bill::new(from, to)?.by(Grouping::Day).with_prices(self.prices.clone());
        let window = from.timestamp_micros()..to.timestamp_micros();
        let (bill, reservations) =
            (bill.lines(&queries).await?, facts::reservations(&queries, &window).await?);
        let mut events = Vec::new();
        for (heading, table, columns) in EVENTS {
            match facts::events(&queries, &window, table, columns).await {
                Err(Error::AccessDenied(cause)) => {
                    queries.statement().note(format!("{table} is left out: {cause}"))
                }
                found => events.push((heading, found?)),
            }
        }
        Ok(Page { window, bill, reservations, events, notes: queries.statement().notes() }.html())
    }

    async fn window(&self, queries: &Queries) -> Result<(DateTime<Utc>, DateTime<Utc>)> {
        let known = Span::of(queries).await?;
        let window = known.0.map(|(first, last)| {
            (self.from.unwrap_or(first).max(first), self.to.unwrap_or(last).min(last))
        });
        window.filter(|(from, to)| from < to).ok_or_else(|| {
            Error::NotFound(format!("Any history in the window of the report; {known}"))
        })
    }
}
