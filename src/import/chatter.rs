//! What `bq` and `gcloud` print around their rows, or in place of them.

use super::raw::Parsed;
use crate::error::InputError;

const ERRORS: [&str; 5] =
    ["BigQuery error in", "Error in query string", "Error printing table", "ERROR: (", "FATAL "];

/// Each of these begins some lines that say nothing of the rows.
const REMARKS: [&str; 6] = [
    "Waiting on ",
    "Welcome to BigQuery",
    "Warning encountered during job execution",
    "Warnings encountered during job execution",
    "In session: ",
    "WARNING: ",
];

/// Whether `line` begins a remark. One that begins an error is an error.
pub(super) fn begins_remark(line: &[u8]) -> Parsed<bool> {
    let line = line.trim_ascii_start();
    if !ERRORS.iter().any(|start| line.starts_with(start.as_bytes())) {
        return Ok(REMARKS.iter().any(|start| line.starts_with(start.as_bytes())));
    }
    let said = String::from_utf8_lossy(&line[..line.len().min(300)]);
    let said = said.lines().next().unwrap_or_default();
    let way_out = match said.contains("in CSV format") {
        true => "export again with --format=json",
        false => "mend that, and export again",
    };
    Err(InputError::new(format!("the export failed with {said:?}; {way_out}")))
}
