//! JOBS_TIMELINE: each second of each job.

use super::Type::{self, Array, Bool, Float64, Int64, Json, Timestamp};
use super::jobs::{ERROR, GLOBAL_QUERY};
use super::permission::{LIST_ALL_JOBS, LIST_OWN_JOBS};
use super::{Clustering, Kind, LABELS, Reach, Variant, View, column};

const STRING: Type = Type::String;

/// One row for each job and second.
#[rustfmt::skip]
pub static JOBS_TIMELINE: View = View {
    name: "JOBS_TIMELINE",
    meaning: "Each second of each job",
    columns: &[
        column("period_start", Timestamp, "When the second began"),
        column("period_slot_ms", Int64, "The slot-milliseconds used in it; a thousand make a slot"),
        column("project_id", STRING, "The project that ran the job"),
        column("project_number", Int64, "That project's number"),
        column("folder_numbers", Array(&Int64), "That project's folders, the nearest first"),
        column("user_email", STRING, "Who ran the job"),
        column("principal_subject", STRING, "The same, as an IAM principal"),
        column("job_id", STRING, "The job's id"),
        column("job_type", STRING, "QUERY, LOAD, EXTRACT or COPY; NULL for a background job").keyword(),
        column("labels", LABELS, "The job's labels"),
        column("statement_type", STRING, "SELECT, INSERT and so on; a SCRIPT repeats its children's use").keyword(),
        column("priority", STRING, "INTERACTIVE or BATCH").keyword(),
        column("parent_job_id", STRING, "The script that the job is part of"),
        column("job_creation_time", Timestamp, "When the job was submitted"),
        column("job_start_time", Timestamp, "When it left PENDING"),
        column("job_end_time", Timestamp, "When it became DONE"),
        column("state", STRING, "PENDING, RUNNING or DONE, at the end of the second").keyword(),
        column("reservation_id", STRING, "The job's reservation, as `project:LOCATION.name`; NULL on demand"),
        column("reservation_group_path", Array(&STRING), "That reservation's groups"),
        column("edition", STRING, "That reservation's edition").keyword(),
        column("total_bytes_billed", Int64, "The whole job's billed bytes, once it is done"),
        column("total_bytes_processed", Int64, "The whole job's processed bytes, once it is done"),
        column("error_result", ERROR, "Why the job failed, if it did"),
        column("cache_hit", Bool, "True if its result came from the cache"),
        column("period_shuffle_ram_usage_ratio", Float64, "The share of shuffle memory in use"),
        column("period_estimated_runnable_units", Int64, "The work that more slots could have begun"),
        column("transaction_id", STRING, "The transaction that the job ran in"),
        column("global_query_info", GLOBAL_QUERY, "Its part in a query that spans regions"),
        column("copy_job_statistics", Json, "What a copy job copied"),
    ],
    key: "job_id",
    time: "period_start",
    measures: &["period_slot_ms", "period_shuffle_ram_usage_ratio", "period_estimated_runnable_units"],
    located_by: None,
    kind: Kind::Operations {
        identity: &[],
        state: "state",
        stages: &[("PENDING", "job_creation_time"), ("RUNNING", "job_start_time"), ("DONE", "job_end_time")],
    },
    clustering: Clustering::ByTime,
    retention_days: 180,
    permission: &LIST_ALL_JOBS,
    variants: &[
        Variant { reach: Reach::Project, without: &["folder_numbers"], narrowed: &[] },
        Variant { reach: Reach::User(&LIST_OWN_JOBS), without: &["folder_numbers"], narrowed: &[] },
        Variant { reach: Reach::Organization, without: &["labels", "transaction_id"], narrowed: &[] },
    ],
};
