//! Cloud Audit Logs entries and the REST API's job resources, as rows of the audit log and of JOBS.

mod call;
mod job;

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::columns::same_name;
use super::findings::SharedFindings;
use super::objects::Objects;
use super::raw::{Parsed, RawBatch, RawColumn, too_deep};
use crate::error::InputError;

/// Whether a batch's rows are log entries or job resources.
pub(super) fn has_entries(columns: &[RawColumn]) -> bool {
    const TELLING: [&str; 4] = ["protoPayload", "protopayload_auditlog", "logName", "jobReference"];
    columns.iter().any(|column| TELLING.iter().any(|name| same_name(name, &column.name)))
}

/// A batch of calls and a batch of jobs, if there are any.
pub(super) fn rows(batch: &RawBatch, findings: &SharedFindings) -> Parsed<Vec<RawBatch>> {
    let columns = batch.columns.iter().map(|own| Ok((&own.name, own.cells.to_json()?)));
    let columns = columns.collect::<Parsed<Vec<_>>>()?;
    let [mut calls, mut jobs] = [Objects::default(), Objects::default()];
    for row in 0..batch.rows {
        let mut entry = Map::new();
        for (name, cells) in &columns {
            if let Some(json) = cells.slice(row, 1).iter().flatten().next() {
                let value = serde_json::from_str(json).map_err(|_| too_deep(json).at(row))?;
                entry.insert((*name).clone(), value);
            }
        }
        let entry = Entry(Cow::Owned(entry.into()));
        match (call::row(&entry), job::row(&entry)) {
            (Some(call), _) => calls.push(&call.to_string()),
            (_, Some(job)) => jobs.push(&job.to_string()),
            (None, None) => {
                findings.lock().other_entries += 1;
                Ok(())
            }
        }
        .map_err(|error| InputError::new(error).at(row))?;
    }
    Ok([calls.finish()?, jobs.finish()?].into_iter().filter(|own| own.rows > 0).collect())
}

/// An entry or a part of one. Its names match in any letter case, as the sinks vary them.
struct Entry<'a>(Cow<'a, Value>);

impl Entry<'_> {
    /// What is at the first of some dotted paths that has anything.
    fn get(&self, paths: &[&str]) -> Option<Entry<'_>> {
        paths.iter().find_map(|path| find(&self.0, path)).map(Entry)
    }

    fn value(&self, paths: &[&str]) -> Option<Value> {
        self.get(paths).map(|found| found.0.into_owned())
    }

    fn text(&self, paths: &[&str]) -> Option<String> {
        let text = |path: &&str| {
            Some(find(&self.0, path)?.as_str()?.to_owned()).filter(|own| !own.is_empty())
        };
        paths.iter().find_map(text)
    }

    fn payload(&self) -> Option<Entry<'_>> {
        self.get(&["protoPayload", "protopayload_auditlog"])
    }
}

fn find<'a>(value: &'a Value, path: &str) -> Option<Cow<'a, Value>> {
    if path.is_empty() {
        return Some(Cow::Borrowed(value));
    }
    let (name, rest) = path.split_once('.').unwrap_or((path, ""));
    let field = |name: &str| {
        let mut fields = value.as_object()?.iter();
        fields.find(|(own, value)| same_name(own, name) && !value.is_null()).map(|(_, value)| value)
    };
    if let Some(found) = field(name) {
        return find(found, rest);
    }
    // A BigQuery sink keeps some messages as JSON in a string.
    let inner = serde_json::from_str(field(&format!("{name}Json"))?.as_str()?).ok()?;
    Some(Cow::Owned(find(&inner, rest)?.into_owned()))
}

/// The id that follows `collection` in a resource's name, such as `projects/p/locations/us`.
fn part<'a>(name: &'a str, collection: &str) -> Option<&'a str> {
    let mut pairs = itertools::Itertools::tuples(name.split('/'));
    pairs.find(|(own, _)| *own == collection).map(|(_, id)| id)
}
