//! FAILOVER_HISTORY: each failover of a reservation to its secondary location.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Type::{self, Int64, Timestamp};
use super::permission::LIST_RESERVATIONS;
use super::{Clustering, Kind, Variant, View, column};

const STRING: Type = Type::String;

/// One row for each failover, shown in the region that it went to.
#[rustfmt::skip]
pub static FAILOVER_HISTORY: View = View {
    name: "FAILOVER_HISTORY",
    meaning: "Each failover of a reservation",
    columns: &[
        column("project_id", STRING, "The administration project"),
        column("project_number", Int64, "That project's number"),
        column("reservation_name", STRING, "The reservation's short name"),
        column("start_time", Timestamp, "When the failover was requested"),
        column("original_primary_location", STRING, "Where the reservation was created"),
        column("from_location", STRING, "The old primary, which becomes the secondary"),
        column("to_location", STRING, "The old secondary, which becomes the primary"),
        column("end_time", Timestamp, "When a soft failover finished; always NULL for a hard one"),
        column("failover_mode", STRING, "SOFT or HARD").keyword(),
        column("state", STRING, "STARTED or COMPLETED; a hard failover stays STARTED").keyword(),
    ],
    key: "reservation_name",
    time: "start_time",
    measures: &["end_time"],
    located_by: Some("to_location"),
    kind: Kind::Operations {
        identity: &["failover_mode"],
        state: "state",
        stages: &[("STARTED", "start_time"), ("COMPLETED", "end_time")],
    },
    clustering: Clustering::ByKey,
    retention_days: 180,
    permission: &LIST_RESERVATIONS,
    variants: &[Variant::BY_PROJECT],
};

/// A row of [`FAILOVER_HISTORY`], for [`Import::add_events`](crate::Import::add_events).
///
/// The fields are the view's columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the view describes each column")]
pub struct Failover {
    pub project_id: String,
    pub project_number: Option<i64>,
    pub reservation_name: String,
    pub start_time: DateTime<Utc>,
    pub original_primary_location: Option<String>,
    pub from_location: Option<String>,
    pub to_location: String,
    pub end_time: Option<DateTime<Utc>>,
    pub failover_mode: Option<String>,
    pub state: Option<String>,
}
