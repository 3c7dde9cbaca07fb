//! RESERVATION_CHANGES: a reservation's state after each change.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Type::{self, Array, Bool, Int64, Struct, Timestamp};
use super::permission::LIST_RESERVATIONS;
use super::{Clustering, Kind, LABELS, SCHEDULING_POLICY, Variant, View, column};

const STRING: Type = Type::String;
pub(super) const AUTOSCALE: Type = Struct(&[("current_slots", Int64), ("max_slots", Int64)]);

/// One row for each change to a reservation, the autoscaler's steps included.
#[rustfmt::skip]
pub static RESERVATION_CHANGES: View = View {
    name: "RESERVATION_CHANGES",
    meaning: "A reservation's state after each change",
    columns: &[
        column("change_timestamp", Timestamp, "When the change happened"),
        column("project_id", STRING, "The administration project"),
        column("project_number", Int64, "That project's number"),
        column("reservation_name", STRING, "The reservation's short name"),
        column("ignore_idle_slots", Bool, "True if it does not borrow idle slots"),
        column("action", STRING, "CREATE, UPDATE or DELETE").keyword(),
        column("slot_capacity", Int64, "Baseline slots"),
        column("user_email", STRING, "Who made the change: `google` for Google, NULL if unknown"),
        column("target_job_concurrency", Int64, "Queries to run at once; 0 is automatic"),
        column("autoscale", AUTOSCALE, "Slots added to the baseline now, and the most that can be"),
        column("edition", STRING, "STANDARD, ENTERPRISE or ENTERPRISE_PLUS").keyword(),
        column("primary_location", STRING, "The primary replica, under disaster recovery"),
        column("secondary_location", STRING, "The secondary replica, under disaster recovery"),
        column("original_primary_location", STRING, "Where it was created, under disaster recovery"),
        column("labels", LABELS, "The reservation's labels"),
        column("reservation_group_path", Array(&STRING), "Its groups, from the root to its parent"),
        column("max_slots", Int64, "The cap on baseline, idle and autoscaled slots together"),
        column("scaling_mode", STRING, "AUTOSCALE_ONLY, IDLE_SLOTS_ONLY or ALL_SLOTS").keyword(),
        column("scheduling_policy", SCHEDULING_POLICY, "Default caps for each project that uses it"),
    ],
    key: "reservation_name",
    time: "change_timestamp",
    measures: &["autoscale.current_slots"],
    located_by: None,
    kind: Kind::Changes { action: "action" },
    clustering: Clustering::ByKey,
    retention_days: 41,
    permission: &LIST_RESERVATIONS,
    variants: &[Variant::BY_PROJECT],
};

/// A row of [`RESERVATION_CHANGES`], for [`Import::add_events`](crate::Import::add_events).
///
/// The fields are the view's columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the view describes each column")]
pub struct ReservationChange {
    pub change_timestamp: DateTime<Utc>,
    pub project_id: String,
    pub project_number: Option<i64>,
    pub reservation_name: String,
    pub ignore_idle_slots: Option<bool>,
    pub action: String,
    pub slot_capacity: Option<i64>,
    pub user_email: Option<String>,
    pub target_job_concurrency: Option<i64>,
    pub autoscale: Option<Autoscale>,
    pub edition: Option<String>,
    pub primary_location: Option<String>,
    pub secondary_location: Option<String>,
    pub original_primary_location: Option<String>,
    #[serde(default)]
    pub labels: Vec<Label>,
    #[serde(default)]
    pub reservation_group_path: Vec<String>,
    pub max_slots: Option<i64>,
    pub scaling_mode: Option<String>,
    pub scheduling_policy: Option<SchedulingPolicy>,
    /// The region whose view shows the row. If `None`, the import must name one.
    pub region: Option<String>,
}

/// The `autoscale` column. Neither figure includes the baseline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Autoscale {
    /// Slots added now.
    pub current_slots: Option<i64>,
    /// The most that can be added.
    pub max_slots: Option<i64>,
}

/// An element of the `labels` column.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    /// The label's name.
    pub key: String,
    /// Its value, which may be empty.
    pub value: String,
}

/// The `scheduling_policy` column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulingPolicy {
    /// The most slots that one project may use.
    pub max_slots: Option<i64>,
    /// The most jobs that one project may run at once.
    pub concurrency: Option<i64>,
}
