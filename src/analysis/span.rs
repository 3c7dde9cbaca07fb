//! From when until when the history of capacity is known.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::Deserialize;

use super::query::Queries;
use crate::error::Result;

/// The first row's time and the last pull's, in the projects and regions that an analysis covers.
pub(super) struct Span(pub Option<(DateTime<Utc>, DateTime<Utc>)>);

impl Span {
    pub(super) async fn of(queries: &Queries) -> Result<Self> {
        #[derive(Deserialize)]
        struct Ends {
            first: Option<DateTime<Utc>>,
            last: Option<DateTime<Utc>>,
        }
        let ends = queries.rows::<Ends>(include_str!("span.sql"), &[]).await?.pop();
        Ok(Self(ends.and_then(|own| own.first.zip(own.last))))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.map(|(first, last)| (first.date_naive(), last.date_naive())) {
            Some((first, last)) => write!(f, "the history is from {first} until {last}"),
            None => f.write_str("the store has no reservations or commitments there"),
        }
    }
}
