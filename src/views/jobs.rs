//! JOBS: each job, as it last stood.

use super::Type::{self, Array, Bool, Float64, Int64, Json, Struct, Timestamp};
use super::permission::{LIST_ALL_JOBS, LIST_OWN_JOBS};
use super::{Clustering, Kind, LABELS, Reach, Variant, View, column};

const STRING: Type = Type::String;
const TABLE: Type = Struct(&[("project_id", STRING), ("dataset_id", STRING), ("table_id", STRING)]);
const HASHES: (&str, Type) = ("query_hashes", Struct(&[("normalized_literals", STRING)]));
#[rustfmt::skip]
pub(super) const ERROR: Type =
    Struct(&[("reason", STRING), ("location", STRING), ("debug_info", STRING), ("message", STRING)]);
#[rustfmt::skip]
pub(super) const GLOBAL_QUERY: Type =
    Struct(&[("parent_job_id", STRING), ("parent_job_location", STRING), ("remote_regions", Array(&STRING))]);
#[rustfmt::skip]
const DML: Type =
    Struct(&[("inserted_row_count", Int64), ("deleted_row_count", Int64), ("updated_row_count", Int64)]);
#[rustfmt::skip]
const OBJECT_STORAGE: Type =
    Struct(&[("cloud_provider", STRING), ("object_storage_bytes_read", Int64), ("cache_bytes_read", Int64)]);
#[rustfmt::skip]
const QUERY_INFO: Type =
    Struct(&[("resource_warning", STRING), HASHES, ("performance_insights", Json), ("optimization_details", Json)]);
const SHARED_QUERY_INFO: Type =
    Struct(&[("resource_warning", STRING), HASHES, ("performance_insights", Json)]);
#[rustfmt::skip]
const SAMPLE: Type = Struct(&[
    ("elapsed_ms", Int64), ("total_slot_ms", Int64), ("pending_units", Int64),
    ("completed_units", Int64), ("active_units", Int64), ("estimated_runnable_units", Int64),
]);
#[rustfmt::skip]
const STAGE: Type = Struct(&[
    ("name", STRING), ("id", Int64), ("start_ms", Int64), ("end_ms", Int64), ("input_stages", Array(&Int64)),
    ("wait_ratio_avg", Float64), ("wait_ms_avg", Int64), ("wait_ratio_max", Float64), ("wait_ms_max", Int64),
    ("read_ratio_avg", Float64), ("read_ms_avg", Int64), ("read_ratio_max", Float64), ("read_ms_max", Int64),
    ("compute_ratio_avg", Float64), ("compute_ms_avg", Int64), ("compute_ratio_max", Float64), ("compute_ms_max", Int64),
    ("write_ratio_avg", Float64), ("write_ms_avg", Int64), ("write_ratio_max", Float64), ("write_ms_max", Int64),
    ("shuffle_output_bytes", Int64), ("shuffle_output_bytes_spilled", Int64),
    ("records_read", Int64), ("records_written", Int64),
    ("parallel_inputs", Int64), ("completed_parallel_inputs", Int64), ("status", STRING),
    ("steps", Array(&Struct(&[("kind", STRING), ("substeps", Array(&STRING))]))),
    ("slot_ms", Int64), ("compute_mode", STRING),
]);

/// One row for each job.
#[rustfmt::skip]
pub static JOBS: View = View {
    name: "JOBS",
    meaning: "Each job, as it last stood",
    columns: &[
        column("bi_engine_statistics", Json, "How BI Engine sped it up"),
        column("cache_hit", Bool, "True if the result came from the cache; NULL for a script"),
        column("copy_job_statistics", Json, "What a copy job copied"),
        column("creation_time", Timestamp, "When it was submitted"),
        column("destination_table", TABLE, "Where its result went"),
        column("dml_statistics", DML, "The rows that a DML statement changed"),
        column("end_time", Timestamp, "When it became DONE"),
        column("error_result", ERROR, "Why it failed, if it did"),
        column("global_query_info", GLOBAL_QUERY, "Its part in a query that spans regions"),
        column("job_creation_reason", Struct(&[("code", STRING)]), "Why the query was given a job"),
        column("job_id", STRING, "The job's id"),
        column("job_stages", Array(&STAGE), "The stages of its plan"),
        column("job_type", STRING, "QUERY, LOAD, EXTRACT or COPY; NULL for a background job").keyword(),
        column("labels", LABELS, "The job's labels"),
        column("object_storage_stats", Array(&OBJECT_STORAGE), "What it read from object storage"),
        column("parent_job_id", STRING, "The script that it is part of"),
        column("priority", STRING, "INTERACTIVE or BATCH").keyword(),
        column("project_id", STRING, "The project that ran it"),
        column("project_number", Int64, "That project's number"),
        column("query", STRING, "Its SQL").verbatim(),
        column("referenced_tables", Array(&TABLE), "The tables that it read"),
        column("referenced_logical_views", Array(&TABLE), "The views that it read"),
        column("reservation_id", STRING, "Its reservation, as `project:LOCATION.name`; NULL on demand"),
        column("reservation_group_path", Array(&STRING), "That reservation's groups"),
        column("edition", STRING, "That reservation's edition").keyword(),
        column("session_info", Struct(&[("session_id", STRING)]), "The session that it ran in"),
        column("start_time", Timestamp, "When it left PENDING"),
        column("state", STRING, "PENDING, RUNNING or DONE").keyword(),
        column("statement_type", STRING, "SELECT, INSERT and so on; a SCRIPT repeats its children's totals").keyword(),
        column("timeline", Array(&SAMPLE), "Samples of its progress"),
        column("total_bytes_billed", Int64, "The bytes that on-demand pricing charges for"),
        column("total_bytes_processed", Int64, "The bytes that it processed"),
        column("total_modified_partitions", Int64, "The partitions that it changed"),
        column("total_slot_ms", Int64, "The slot-milliseconds that it used"),
        column("total_services_sku_slot_ms", Int64, "The slot-milliseconds of external services"),
        column("transaction_id", STRING, "The transaction that it ran in"),
        column("user_email", STRING, "Who ran it"),
        column("principal_subject", STRING, "The same, as an IAM principal"),
        column("query_info", QUERY_INFO, "Warnings, hashes and insights about the query"),
        column("transferred_bytes", Int64, "The bytes that it moved between clouds"),
        column("materialized_view_statistics", Json, "The materialized views that it considered"),
        column("metadata_cache_statistics", Json, "Its use of the metadata cache"),
        column("search_statistics", Json, "Its use of search indexes"),
        column("query_dialect", STRING, "GOOGLE_SQL or LEGACY_SQL, after DEFAULT_ if it named none"),
        column("continuous", Bool, "True for a continuous query"),
        column("continuous_query_info", Struct(&[("output_watermark", Timestamp)]), "How far that has got"),
        column("vector_search_statistics", Json, "Its use of vector indexes"),
        column("external_service_costs", Array(&Json), "What each external service used"),
        column("ml_statistics", Struct(&[("model_type", STRING)]), "The model that it trained or used"),
    ],
    key: "job_id",
    time: "creation_time",
    measures: &["start_time", "end_time"],
    located_by: None,
    kind: Kind::Operations {
        identity: &[],
        state: "state",
        stages: &[("PENDING", "creation_time"), ("RUNNING", "start_time"), ("DONE", "end_time")],
    },
    clustering: Clustering::ByTime,
    retention_days: 180,
    permission: &LIST_ALL_JOBS,
    variants: &[
        Variant::BY_PROJECT,
        Variant {
            reach: Reach::User(&LIST_OWN_JOBS),
            without: &[],
            narrowed: &[("query_info", SHARED_QUERY_INFO)],
        },
        Variant {
            reach: Reach::Organization,
            without: &["query", "dml_statistics"],
            narrowed: &[("query_info", SHARED_QUERY_INFO)],
        },
    ],
};
