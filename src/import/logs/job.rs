//! A job as a log entry or the REST API has it, as a row of JOBS.
//!
//! Each list of paths has those of the current log format, the old one and the API, where they differ.

use serde_json::{Value, json};

use super::{Entry, part};
use crate::views::region;

/// `None` unless the entry has a job.
pub(super) fn row(entry: &Entry) -> Option<Value> {
    let payload = entry.payload();
    let logged = payload.as_ref().and_then(|payload| {
        payload.get(&[
            "metadata.jobChange.job",
            "metadata.jobInsertion.job",
            "serviceData.jobCompletedEvent.job",
            "servicedata_v1_bigquery.jobCompletedEvent.job",
        ])
    });
    let job = logged.or_else(|| entry.get(&["jobReference"]).and(entry.get(&[""])))?;
    let name = job.text(&["jobName"]).unwrap_or_default();
    let identity = |collection, field| {
        let paths = [&*format!("jobName.{field}"), &format!("jobReference.{field}")];
        part(&name, collection).map(str::to_owned).or_else(|| job.text(&paths))
    };
    let under = |parents: &[&str], fields: &[&str]| {
        itertools::iproduct!(parents, fields)
            .find_map(|(parent, field)| job.value(&[&format!("{parent}.{field}")]))
    };
    let statistic = |fields: &[&str]| under(&["jobStats", "jobStatistics", "statistics"], fields);
    let setting =
        |fields: &[&str]| under(&["jobConfig", "jobConfiguration", "configuration"], fields);
    let of_query = |fields: &[&str]| {
        under(&["jobConfig.queryConfig", "jobConfiguration.query", "configuration.query"], fields)
    };
    let text = |value: Option<Value>| Some(value?.as_str()?.to_owned());

    let kinds =
        [("query", "QUERY"), ("load", "LOAD"), ("extract", "EXTRACT"), ("tableCopy", "COPY")];
    let kind =
        kinds.iter().find(|(field, _)| setting(&[field]).is_some()).map(|kind| kind.1.to_owned());
    let kind = text(setting(&["type", "jobType"])).or(kind).map(|kind| match &*kind {
        "IMPORT" => "LOAD".to_owned(),
        "EXPORT" => "EXTRACT".to_owned(),
        _ => kind,
    });
    let reservation = text(statistic(&["reservation", "reservation_id"]))
        .filter(|own| own != "unreserved")
        .map(|own| {
            let id = || {
                Some(region::reservation_id(
                    part(&own, "projects")?,
                    &part(&own, "locations")?.to_lowercase(),
                    part(&own, "reservations")?,
                ))
            };
            id().unwrap_or(own)
        });
    let labels = match setting(&["labels"]) {
        Some(Value::Object(labels)) => {
            Some(labels.iter().map(|(key, value)| json!({"key": key, "value": value})).collect())
        }
        pairs => pairs,
    };
    let error = under(&["jobStatus", "status"], &["errorResult", "error"])
        .filter(|own| own["message"].is_string());
    let parent = text(statistic(&["parentJobName", "parentJobId"]));
    let is_cut = of_query(&["queryTruncated"]).is_some_and(|own| own == true);
    let caller =
        payload.as_ref().and_then(|payload| payload.text(&["authenticationInfo.principalEmail"]));
    Some(json!({
        "job_id": identity("jobs", "jobId"),
        "project_id": identity("projects", "projectId"),
        "region": identity("locations", "location").or_else(|| entry.text(&["resource.labels.location"])),
        "creation_time": statistic(&["createTime", "creationTime"]).or_else(|| entry.value(&["timestamp"])),
        "start_time": statistic(&["startTime"]),
        "end_time": statistic(&["endTime"]),
        "state": job.text(&["jobStatus.jobState", "jobStatus.state", "status.state", "state"]),
        "error_result": error.map(|own| json!({"reason": own["reason"], "location": own["location"], "message": own["message"]})),
        "user_email": job.text(&["user_email"]).or(caller),
        "principal_subject": job.text(&["principal_subject"]),
        "job_type": kind,
        "labels": labels,
        "query": of_query(&["query"]).filter(|_| !is_cut),
        "statement_type": of_query(&["statementType"]).or_else(|| statistic(&["query.statementType"])),
        "priority": text(of_query(&["priority", "queryPriority"])).map(|own| own.trim_start_matches("QUERY_").to_owned()),
        "parent_job_id": parent.as_deref().and_then(|name| name.rsplit('/').next()),
        "reservation_id": reservation,
        "edition": statistic(&["edition"]),
        "total_slot_ms": statistic(&["totalSlotMs", "query.totalSlotMs"]),
        "total_bytes_processed": statistic(&["queryStats.totalProcessedBytes", "totalProcessedBytes", "totalBytesProcessed", "query.totalBytesProcessed"]),
        "total_bytes_billed": statistic(&["queryStats.totalBilledBytes", "totalBilledBytes", "query.totalBytesBilled"]),
        "cache_hit": statistic(&["queryStats.cacheHit", "query.cacheHit"]),
    }))
}
