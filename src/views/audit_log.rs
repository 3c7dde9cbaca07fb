//! The calls to the Reservation API that Cloud Audit Logs recorded. BigQuery has no such view.

use super::Type::{self, Array, Json, Timestamp};
use super::permission::LIST_LOG_ENTRIES;
use super::{Clustering, Kind, View, column};

const STRING: Type = Type::String;

/// One row for each call that changed, or failed to change, a reservation, commitment or assignment.
#[rustfmt::skip]
pub static AUDIT_LOG: View = View {
    name: "AUDIT_LOG",
    meaning: "Each call that tried to change a reservation, a commitment or an assignment",
    columns: &[
        column("time", Timestamp, "When the call was made"),
        column("project_id", STRING, "The administration project"),
        column("caller", STRING, "Who made it"),
        column("method", STRING, "Such as UpdateReservation"),
        column("object_type", STRING, "`reservation`, `commitment` or `assignment`"),
        column("object", STRING, "The object's name or id"),
        column("outcome", STRING, "OK, or an error such as PERMISSION_DENIED"),
        column("error_message", STRING, "What the error said"),
        column("changed_fields", Array(&STRING), "The fields that an update named, such as `slot_capacity`"),
        column("request", Json, "The request, as JSON"),
        column("response", Json, "The response, if it was logged"),
        column("caller_ip", STRING, "Where the call came from"),
        column("insert_id", STRING, "The log entry's id"),
    ],
    key: "insert_id",
    time: "time",
    measures: &[],
    located_by: None,
    kind: Kind::Operations { identity: &[], state: "outcome", stages: &[] },
    clustering: Clustering::ByTime,
    retention_days: 400,
    permission: &LIST_LOG_ENTRIES,
    variants: &[],
};
