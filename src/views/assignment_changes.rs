//! ASSIGNMENT_CHANGES: an assignment's state after each change.

use super::Type::{self, Int64, Timestamp};
use super::permission::LIST_ASSIGNMENTS;
use super::{Clustering, Kind, SCHEDULING_POLICY, Variant, View, column};

const STRING: Type = Type::String;

/// One row for each change to which reservation a project, folder or organization uses.
#[rustfmt::skip]
pub static ASSIGNMENT_CHANGES: View = View {
    name: "ASSIGNMENT_CHANGES",
    meaning: "An assignment's state after each change",
    columns: &[
        column("change_timestamp", Timestamp, "When the change happened"),
        column("project_id", STRING, "The administration project"),
        column("project_number", Int64, "That project's number"),
        column("assignment_id", STRING, "The assignment's id"),
        column("reservation_name", STRING, "The reservation that the assignee uses"),
        column("job_type", STRING, "The jobs that it is for, such as QUERY or PIPELINE").keyword(),
        column("assignee_id", STRING, "The project, folder or organization"),
        column("assignee_number", Int64, "The assignee's number"),
        column("assignee_type", STRING, "PROJECT, FOLDER or ORGANIZATION").keyword(),
        column("action", STRING, "CREATE, UPDATE or DELETE").keyword(),
        column("user_email", STRING, "Who made the change: `google` for Google, NULL if unknown"),
        column("state", STRING, "PENDING or ACTIVE").keyword(),
        column("assignment_type", STRING, "RESERVATION_SELECTION or SCHEDULING_POLICY"),
        column("scheduling_policy", SCHEDULING_POLICY, "The assignee's own caps, in a SCHEDULING_POLICY"),
    ],
    key: "assignment_id",
    time: "change_timestamp",
    measures: &[],
    located_by: None,
    kind: Kind::Changes { action: "action" },
    clustering: Clustering::ByKey,
    retention_days: 41,
    permission: &LIST_ASSIGNMENTS,
    variants: &[Variant::BY_PROJECT],
};
