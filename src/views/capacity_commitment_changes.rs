//! CAPACITY_COMMITMENT_CHANGES: a commitment's state after each change.

use super::Type::{self, Bool, Int64, Struct, Timestamp};
use super::permission::LIST_COMMITMENTS;
use super::{Clustering, Kind, Variant, View, column};

const STRING: Type = Type::String;
const STATUS: Type = Struct(&[("code", Int64), ("message", STRING)]);

/// One row for each change to a capacity commitment.
///
/// Google's page lists `user_email` ninth. Its own billing script, which unions this view by
/// position, needs it thirteenth.
#[rustfmt::skip]
pub static CAPACITY_COMMITMENT_CHANGES: View = View {
    name: "CAPACITY_COMMITMENT_CHANGES",
    meaning: "A commitment's state after each change",
    columns: &[
        column("change_timestamp", Timestamp, "When the change happened"),
        column("project_id", STRING, "The administration project"),
        column("project_number", Int64, "That project's number"),
        column("capacity_commitment_id", STRING, "The commitment's id, of up to 20 digits"),
        column("commitment_plan", STRING, "ANNUAL, THREE_YEAR, MONTHLY, FLEX or another plan").keyword(),
        column("state", STRING, "PENDING, ACTIVE or FAILED").keyword(),
        column("slot_count", Int64, "The slots committed to"),
        column("action", STRING, "CREATE, UPDATE or DELETE").keyword(),
        column("commitment_start_time", Timestamp, "When the term began; NULL unless ACTIVE"),
        column("commitment_end_time", Timestamp, "When the term ends; NULL unless ACTIVE"),
        column("failure_status", STATUS, "Why it failed, if it did"),
        column("renewal_plan", STRING, "The plan that follows the term").keyword(),
        column("user_email", STRING, "Who made the change: `google` for Google, NULL if unknown"),
        column("edition", STRING, "STANDARD, ENTERPRISE or ENTERPRISE_PLUS").keyword(),
        column("is_flat_rate", Bool, "True under the legacy flat-rate model"),
    ],
    key: "capacity_commitment_id",
    time: "change_timestamp",
    measures: &[],
    located_by: None,
    kind: Kind::Changes { action: "action" },
    clustering: Clustering::ByKey,
    retention_days: 41,
    permission: &LIST_COMMITMENTS,
    variants: &[Variant::BY_PROJECT],
};
