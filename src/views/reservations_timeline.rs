//! RESERVATIONS_TIMELINE, which is worked out from the changes and never stored.

use super::Type::{self, Array, Bool, Int64, Struct, Timestamp};
use super::reservation_changes::AUTOSCALE;
use super::{Column, DAY, LABELS, SCHEDULING_POLICY, column};

const STRING: Type = Type::String;

pub(crate) const NAME: &str = "RESERVATIONS_TIMELINE";
pub(super) const MEANING: &str = "Each minute of each reservation";
pub(crate) const TIME: &str = "period_start";

/// For how long BigQuery keeps the minutes in which nothing changed.
pub(crate) const QUIET_MINUTES_KEPT: i64 = 180 * DAY;

/// The fields of `per_second_details`.
pub(crate) const DETAILS: &[(&str, Type)] = &[
    ("start_time", Timestamp),
    ("autoscale_current_slots", Int64),
    ("autoscale_max_slots", Int64),
    ("slots_assigned", Int64),
    ("slots_max_assigned", Int64),
    ("borrowed_slots", Int64),
    ("lent_slots", Int64),
];

#[rustfmt::skip]
pub(super) static COLUMNS: &[Column] = &[
    column("autoscale", AUTOSCALE, "Slots added as the minute ends, and the most that can be"),
    column("edition", STRING, "STANDARD, ENTERPRISE or ENTERPRISE_PLUS"),
    column("ignore_idle_slots", Bool, "True if it does not borrow idle slots"),
    column("labels", LABELS, "The reservation's labels"),
    column("reservation_group_path", Array(&STRING), "Its groups, from the root to its parent"),
    column(TIME, Timestamp, "When the minute began"),
    column("per_second_details", Array(&Struct(DETAILS)), "Each second, if it autoscales or changed in the minute"),
    column("project_id", STRING, "The administration project"),
    column("project_number", Int64, "That project's number"),
    column("reservation_id", STRING, "`project:LOCATION.name`, as in the job views"),
    column("reservation_name", STRING, "The reservation's short name"),
    column("slot_capacity", Int64, "Baseline slots"),
    column("slots_assigned", Int64, "The same"),
    column("slots_max_assigned", Int64, "The baseline if it ignores idle slots, or else the project's committed slots"),
    column("max_slots", Int64, "The cap on baseline, idle and autoscaled slots together"),
    column("scaling_mode", STRING, "AUTOSCALE_ONLY, IDLE_SLOTS_ONLY or ALL_SLOTS"),
    column("period_autoscale_slot_seconds", Int64, "The sum of the autoscaled slots of each second"),
    column("is_creation_region", Bool, "False only in the region that a reservation was replicated to"),
    column("scheduling_policy", SCHEDULING_POLICY, "Default caps for each project that uses it"),
];
