//! What reading a file tells, besides its rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use parking_lot::Mutex;

use super::raw::Parsed;
use crate::error::InputError;
use crate::store::Unit;

/// How many rows `bq query` prints unless it is told otherwise.
const BQ_ROW_LIMIT: u64 = 100;

/// How many unknown columns a warning names.
const MOST_NAMED: usize = 8;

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
    /// When it was last written, if it is a file.
    pub written: Option<DateTime<Utc>>,
    unknown_columns: BTreeSet<String>,
}

impl Findings {
    pub(super) fn note_unknown(&mut self, columns: Vec<String>) {
        self.unknown_columns.extend(columns);
        while self.unknown_columns.len() > MOST_NAMED + 1 {
            self.unknown_columns.pop_last();
        }
    }

    /// What looks wrong in the file `name`, which had so many `rows` and times of `unit`.
    pub(super) fn warnings(&self, name: &str, rows: u64, unit: Unit) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.other_entries > 0 {
            warnings.push(format!(
                "{} of the log entries in {name} are neither changes to capacity nor jobs, and are left out",
                self.other_entries
            ));
        }
        let is_of_bq = self.may_be_of_bq && (unit == Unit::Seconds || self.has_json_rows);
        if is_of_bq && rows == BQ_ROW_LIMIT {
            warnings.push(format!(
                "{name} has exactly {BQ_ROW_LIMIT} rows, which is where bq stops without a word; \
                 if bq wrote it, export again with --max_rows=100000000"
            ));
        }
        if !self.unknown_columns.is_empty() {
            let named = self.unknown_columns.iter().take(MOST_NAMED);
            warnings.push(format!(
                "{name} has columns that the view lacks, which are kept in `extra`: {}{}",
                named.map(|column| format!("{column:.60}")).format(", "),
                if self.unknown_columns.len() > MOST_NAMED { " and more" } else { "" }
            ));
        }
        warnings
    }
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
