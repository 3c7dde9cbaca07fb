//! What reading a file tells, besides its rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::raw::Parsed;
use crate::error::InputError;

pub(super) type SharedFindings = Arc<Mutex<Findings>>;

#[derive(Debug, Default)]
pub(super) struct Findings {
    /// Whether it is in a format that `bq query` writes.
    pub may_be_of_bq: bool,
    /// Whether each row was one cell of JSON, which keeps the times that `bq` would cut.
    pub has_json_rows: bool,
    pub pages: Vec<Page>,
    /// How many of its log entries are about neither reservations nor jobs.
    pub other_entries: u64,
}

/// One of a result's REST replies.
#[derive(Debug)]
pub(super) struct Page {
    /// The job whose result it is.
    pub result: String,
    /// What asks for the next page, if there is one.
    pub token: Option<String>,
    pub rows: u64,
    /// How many rows all the pages have.
    pub total: Option<u64>,
}

/// Refuses a result of which only some pages are there. Each page comes with its file's name.
pub(super) fn check_pages(pages: &[(String, Page)]) -> Parsed<()> {
    let mut results: BTreeMap<&str, BTreeMap<Option<&str>, u64>> = BTreeMap::new();
    for (_, page) in pages {
        let rows =
            results.entry(&page.result).or_default().entry(page.token.as_deref()).or_default();
        *rows = page.rows.max(*rows);
    }
    for (file, page) in pages {
        let result = &results[&*page.result];
        let rows: u64 = result.values().sum();
        if !result.contains_key(&None) || page.total > Some(rows) {
            let total = page.total.map_or(String::new(), |total| format!(" of {total}"));
            let message = format!(
                "this is a page of a longer reply, and only {rows}{total} rows are here; follow \
                 each page token and import all the pages together, or use slotlog sync"
            );
            return Err(InputError { file: file.clone(), ..InputError::new(message) });
        }
    }
    Ok(())
}
