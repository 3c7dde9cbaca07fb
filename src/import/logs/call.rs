//! A call to the Reservation API, as a row of the audit log.

use serde_json::{Value, json};

use super::{Entry, part};
use crate::views::region;

#[rustfmt::skip]
const GRPC_CODES: [&str; 17] = [
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
    "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE",
    "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
];

/// For each kind of object: our name, how its methods end, its collection, and its field in a request.
const KINDS: [[&str; 4]; 3] = [
    ["assignment", "Assignment", "assignments", "assignment"],
    ["commitment", "CapacityCommitment", "capacityCommitments", "capacityCommitment"],
    ["reservation", "Reservation", "reservations", "reservation"],
];

/// `None` unless the entry is of such a call, and the call is not a read.
pub(super) fn row(entry: &Entry) -> Option<Value> {
    let payload = entry.payload()?;
    let full_method = payload.text(&["methodName"])?;
    let method = full_method.rsplit('.').next()?;
    let is_ours = full_method.contains("bigquery.reservation.")
        || payload
            .text(&["serviceName"])
            .is_some_and(|name| name.starts_with("bigqueryreservation."));
    if !is_ours || ["Get", "List", "Search", "Test"].iter().any(|read| method.starts_with(read)) {
        return None;
    }
    let kind = KINDS.iter().find(|kind| {
        method.trim_end_matches('s').ends_with(kind[1]) && !method.contains("BiReservation")
    });
    let in_request = kind.map_or(String::new(), |kind| format!("request.{}.name", kind[3]));
    let paths = ["request.name", &in_request, "response.name", "resourceName", "request.parent"];
    let names = Vec::from_iter(paths.iter().filter_map(|path| payload.text(&[path])));
    let named =
        |collection| names.iter().find_map(|name| part(name, collection)).map(str::to_owned);
    let object = kind.and_then(|kind| {
        named(kind[2]).or_else(|| payload.text(&[&format!("request.{}Id", kind[3])]))
    });

    // A resource's name may have the project's number, and a log's has its id.
    let of_log =
        entry.text(&["logName"]).and_then(|name| Some(part(&name, "projects")?.to_owned()));
    let project = of_log
        .or_else(|| entry.text(&["resource.labels.project_id"]))
        .or_else(|| named("projects"));
    let location = named("locations").or_else(|| entry.text(&["resource.labels.location"]));
    let outcome =
        match payload.value(&["status.code"]).map(|code| code.to_string().replace('"', "")) {
            None => GRPC_CODES[0].to_owned(),
            // pandas writes a column that has gaps as floats.
            Some(code) => code
                .trim_end_matches(".0")
                .parse()
                .ok()
                .and_then(|own: usize| GRPC_CODES.get(own))
                .map_or(code, |own| (*own).to_owned()),
        };
    let mask = match payload.value(&["request.updateMask.paths"]) {
        Some(Value::Array(paths)) => itertools::join(paths.iter().filter_map(Value::as_str), ","),
        _ => payload.text(&["request.updateMask"]).unwrap_or_default(),
    };
    let fields = mask.split(',').map(str::trim).filter(|field| !field.is_empty()).map(snake_case);
    let time = entry.value(&["timestamp"]);
    Some(json!({
        "insert_id": entry.text(&["insertId"]).unwrap_or_else(|| format!("{method} {object:?} {}", json!(time))),
        "time": time,
        "project_id": project,
        // A call that failed may name no place that exists.
        "region": location.and_then(|own| region::parse(&own).ok()).unwrap_or("global".to_owned()),
        "caller": payload.text(&["authenticationInfo.principalEmail", "authenticationInfo.principalSubject"]),
        "method": method,
        "object_type": kind.map(|kind| kind[0]),
        "object": object,
        "outcome": outcome,
        "error_message": payload.text(&["status.message"]),
        "changed_fields": Value::from_iter(fields),
        "request": payload.value(&["request"]),
        "response": payload.value(&["response"]),
        "caller_ip": payload.text(&["requestMetadata.callerIp"]),
    }))
}

fn snake_case(name: &str) -> String {
    let letters = name
        .chars()
        .flat_map(|c| [c.is_ascii_uppercase().then_some('_'), Some(c.to_ascii_lowercase())]);
    letters.flatten().collect()
}
