//! JSON in which one object holds all the rows: pandas' `to_json`, and saved REST replies.

mod spool;

use std::io::BufRead;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::spool::{Metered, NUMBERED, Spooled, first_keys, is_number};
use super::columns::is_time;
use super::findings::{Page, SharedFindings};
use super::json::parts_of_objects;
use super::raw::{Input, Parsed, Parts, expected};
use super::rest::RestSchema;
use crate::error::InputError;

/// Each row as a JSON object.
type Rows = Box<dyn Iterator<Item = Parsed<String>> + Send>;

/// Whether the object that `start` begins is such a document, rather than a row.
pub(super) fn begins(start: &[u8]) -> bool {
    const TELLING: [&str; 9] = [
        "schema",
        "rows",
        "jobComplete",
        "totalRows",
        "columns",
        "data",
        "jobs",
        "entries",
        "error",
    ];
    let keys = first_keys(start);
    let first_value = start.splitn(2, |&byte| byte == b':').nth(1).unwrap_or_default();
    let is_numbered = |keys: &[String]| keys.first().is_some_and(|key| is_number(key));
    let is_by_column = is_numbered(&first_keys(first_value))
        || keys.first().is_some_and(|key| is_time(key))
            && first_value.trim_ascii_start().starts_with(b"{");
    is_numbered(&keys)
        || is_by_column
        || keys.iter().any(|key| TELLING.contains(&&**key)) && !keys.iter().any(|key| is_time(key))
}

/// Reads one document after another.
pub(super) fn read(input: Input, findings: SharedFindings) -> Parts {
    let mut input = Metered::new(input);
    let mut next = move || -> Parsed<Option<Rows>> {
        loop {
            let buffer = input.input.fill_buf()?;
            match (buffer.len(), buffer.len() - buffer.trim_ascii_start().len()) {
                (0, _) => return Ok(None),
                (_, 0) => return rows(&Spooled::read(&mut input)?, &findings).map(Some),
                (_, spaces) => input.input.consume(spaces),
            }
        }
    };
    let documents = std::iter::from_fn(move || next().transpose());
    parts_of_objects(documents.flatten_ok().map(|row| row?))
}

fn rows(document: &Spooled, findings: &SharedFindings) -> Parsed<Rows> {
    let has = |name| document.member(name).is_some();
    let items = |name| -> Rows {
        Box::new(document.member(name).map(|member| document.lines(member)).into_iter().flatten())
    };
    if has("error") {
        let error = document.value("error")?;
        let said = error.get("message").unwrap_or(&error);
        Err(InputError::new(format!(
            "the request failed with {said}; mend that, and send it again"
        )))
    } else if let Some(list) = ["jobs", "entries"].into_iter().find(|name| has(name)) {
        let (token, rows) = (text(document, "nextPageToken")?, count(document, list));
        findings.lock().pages.push(Page { result: list.to_owned(), token, rows, total: None });
        Ok(items(list))
    } else if has("columns") && has("data") {
        let names = document.value("columns")?;
        let names = Vec::from_iter(names.as_array().into_iter().flatten().map(Value::to_string));
        Ok(Box::new(items("data").map(move |line| {
            let line = line?;
            let values = serde_json::from_str::<Vec<&RawValue>>(&line).ok();
            let values = values.filter(|values| values.len() == names.len());
            Ok(object(&names, values.ok_or_else(|| expected("a value for each column", &line))?))
        })))
    } else if has("schema") && has("data") {
        Ok(items("data"))
    } else if ["rows", "totalRows", "jobComplete"].into_iter().any(has) {
        let schema = reply_schema(document, findings)?;
        Ok(Box::new(items("rows").map(move |line| {
            Ok(schema.object(serde_json::from_str(&line?).map_err(InputError::new)?)?.to_string())
        })))
    } else if has(NUMBERED) && document.members.len() == 1 {
        Ok(items(NUMBERED))
    } else {
        by_column(document)
    }
}

fn text(document: &Spooled, name: &str) -> Parsed<Option<String>> {
    Ok(match document.value(name)? {
        Value::Null => None,
        Value::String(text) => Some(text).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    })
}

fn count(document: &Spooled, name: &str) -> u64 {
    document.member(name).map_or(0, |member| member.items)
}

/// Checks a reply of `jobs.query` or `getQueryResults`, and notes which page it is.
fn reply_schema(reply: &Spooled, findings: &SharedFindings) -> Parsed<RestSchema> {
    let (schema, rows) = (reply.value("schema")?, count(reply, "rows"));
    if reply.value("jobComplete")? == false {
        return Err(InputError::new(
            "this reply is of a query that had not finished; fetch its rows with getQueryResults",
        ));
    } else if schema.is_null() && rows > 0 {
        return Err(InputError::new(
            "this reply has no schema to name its values; save the whole reply of jobs.query or getQueryResults",
        ));
    }
    findings.lock().pages.push(Page {
        result: reply.value("jobReference")?["jobId"].to_string(),
        token: text(reply, "pageToken")?,
        rows,
        total: text(reply, "totalRows")?.and_then(|total| total.parse().ok()),
    });
    Ok(Option::deserialize(schema).map_err(InputError::new)?.unwrap_or_default())
}

/// pandas' default: an object for each column, with the same keys in the same order.
fn by_column(document: &Spooled) -> Parsed<Rows> {
    let members = &document.members;
    if let Some(odd) = members.iter().find(|own| !own.is_object || own.items != members[0].items) {
        let message = "expected an object with a value for each row, as pandas writes a column";
        return Err(InputError::new(message).in_column(&odd.name));
    }
    let names = Vec::from_iter(members.iter().map(|own| Value::from(&*own.name).to_string()));
    let mut columns = Vec::from_iter(members.iter().map(|own| document.lines(own).tuples()));
    Ok(Box::new((0..members.first().map_or(0, |first| first.items)).map(move |_| {
        let cells =
            columns.iter_mut().filter_map(Iterator::next).map(|(key, value)| Ok((key?, value?)));
        let (keys, values): (Vec<_>, Vec<_>) = cells.collect::<Parsed<_>>()?;
        match keys.iter().all_equal() {
            true => Ok(object(&names, values)),
            false => {
                Err(InputError::new("the columns do not list the same rows in the same order"))
            }
        }
    })))
}

/// An object of names and values that are each JSON already.
fn object(names: &[String], values: Vec<impl std::fmt::Display>) -> String {
    let entries = names
        .iter()
        .zip(values)
        .format_with(",", |(name, value), write| write(&format_args!("{name}:{value}")));
    format!("{{{entries}}}")
}
