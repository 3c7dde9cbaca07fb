//! The slots that jobs used.

use std::ops::Range;

use serde::Deserialize;

use super::query::Queries;
use crate::error::Result;

/// What one project used of one reservation, in one step of time.
#[derive(Debug, Deserialize)]
pub(super) struct SlotUse {
    pub project_id: String,
    /// In lower case.
    pub reservation_id: String,
    pub edition: Option<String>,
    /// Counts steps from 0.
    pub point: usize,
    pub slot_ms: f64,
}

/// `window` and `step` are in microseconds.
pub(super) async fn slot_use(
    queries: &Queries,
    window: &Range<i64>,
    step: i64,
) -> Result<Vec<SlotUse>> {
    let parameters = [("start", window.start), ("end", window.end), ("step", step.max(1))];
    queries.rows(include_str!("slot_use.sql"), &parameters).await
}
