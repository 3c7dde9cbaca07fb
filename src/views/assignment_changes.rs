//! ASSIGNMENT_CHANGES: an assignment's state after each change.

use super::Type::{self, Int64, Struct, Timestamp};
use super::{CAPACITY_READERS, Kind, Permission, View, column};

const STRING: Type = Type::String;
const POLICY: Type = Struct(&[("max_slots", Int64), ("concurrency", Int64)]);

/// One row for each change to which reservation a project, folder or organization uses.
#[rustfmt::skip]
pub static ASSIGNMENT_CHANGES: View = View {
    name: "ASSIGNMENT_CHANGES",
    columns: &[
        column("change_timestamp", Timestamp, "When the change happened"),
        column("project_id", STRING, "The administration project"),
        column("project_number", Int64, "That project's number"),
        column("assignment_id", STRING, "The assignment's id"),
        column("reservation_name", STRING, "The reservation that the assignee uses"),
        column("job_type", STRING, "The jobs that it is for, such as QUERY or PIPELINE"),
        column("assignee_id", STRING, "The project, folder or organization"),
        column("assignee_number", Int64, "The assignee's number"),
        column("assignee_type", STRING, "PROJECT, FOLDER or ORGANIZATION"),
        column("action", STRING, "CREATE, UPDATE or DELETE"),
        column("user_email", STRING, "Who made the change: `google` for Google, NULL if unknown"),
        column("state", STRING, "PENDING or ACTIVE"),
        column("assignment_type", STRING, "RESERVATION_SELECTION or SCHEDULING_POLICY"),
        column("scheduling_policy", POLICY, "The assignee's own caps, in a SCHEDULING_POLICY"),
    ],
    key: "assignment_id",
    time: "change_timestamp",
    measures: &[],
    located_by: None,
    kind: Kind::Changes { action: "action" },
    retention_days: 41,
    permission: &Permission { name: "bigquery.reservationAssignments.list", roles: CAPACITY_READERS },
};
