//! Turns JSON objects into a column for each key.
//!
//! Most of an object's members are those of the one before, to the byte. Such a member is passed
//! over with one comparison, and `serde_json` reads only the keys and values that are new.

use std::collections::HashMap;

use datafusion::arrow::array::{ArrayBuilder, AsArray, StringViewBuilder, UInt32Array};
use datafusion::arrow::compute::take;
use serde::Deserialize;
use serde::de::{Error as _, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Error};

use super::raw::{Cells, MAX_COLUMNS, Parsed, RawBatch, RawColumn, too_wide};

#[derive(Default)]
pub(super) struct Objects {
    columns: Vec<Column>,
    positions: HashMap<String, usize>,
    rows: usize,
}

struct Column {
    name: String,
    /// Each value that differed from the one before, after a first that is NULL.
    values: StringViewBuilder,
    /// Each row's place in `values`, up to the last row that had the key.
    of_rows: Vec<u32>,
    /// The last member as it was written, and where its value begins.
    member: String,
    value_start: usize,
}

/// Why an object cannot be read.
enum Fault {
    Syntax,
    Other(String),
}

impl Objects {
    pub(super) fn push(&mut self, object: &str) -> serde_json::Result<()> {
        self.read(object).map_err(|fault| match fault {
            Fault::Other(message) => Error::custom(message),
            // Only a reading of the whole can say where the mistake is.
            Fault::Syntax => (serde_json::from_str::<HashMap<String, IgnoredAny>>(object).err())
                .unwrap_or_else(|| Error::custom("expected an object")),
        })
    }

    pub(super) fn finish(self) -> Parsed<RawBatch> {
        let column = |Column { name, mut values, mut of_rows, .. }| {
            of_rows.resize(self.rows, 0);
            let cells = take(&values.finish(), &UInt32Array::from(of_rows), None)?;
            Ok(RawColumn { name, cells: Cells::Json(cells.as_string_view().clone()) })
        };
        Ok(RawBatch {
            columns: self.columns.into_iter().map(column).collect::<Parsed<_>>()?,
            rows: self.rows,
        })
    }

    fn read(&mut self, object: &str) -> Result<(), Fault> {
        let (mut rest, mut likely) = (after('{', object)?, 0);
        while likely == 0 && !rest.starts_with('}') || likely > 0 && rest.starts_with(',') {
            let member = if likely == 0 { rest } else { after(',', rest)? };
            let (position, length) = self.member(member, likely)?;
            (rest, likely) = (member[length..].trim_ascii_start(), position + 1);
        }
        self.rows += 1;
        after('}', rest)?.is_empty().then_some(()).ok_or(Fault::Syntax)
    }

    /// Reads the member that `text` begins with, and gives its column and its length. The column
    /// is most often `likely`.
    fn member(&mut self, text: &str, likely: usize) -> Result<(usize, usize), Fault> {
        let position = match self.columns.get(likely) {
            Some(column) if column.is_repeated_by(text) => likely,
            Some(column) if text.starts_with(&column.member[..column.value_start]) => {
                let start = column.value_start;
                self.columns[likely].read_value(text, start)?;
                likely
            }
            _ => {
                let (key, length) = first::<String>(text)?;
                let position = self.position(key)?;
                self.columns[position]
                    .read_value(text, text.len() - after(':', &text[length..])?.len())?;
                position
            }
        };
        let column = &mut self.columns[position];
        if column.of_rows.len() > self.rows {
            return Err(Fault::Other(format!("the key {:?} appears twice", column.name)));
        }
        column.of_rows.resize(self.rows, 0);
        column.of_rows.push(column.values.len() as u32 - 1);
        Ok((position, column.member.len()))
    }

    fn position(&mut self, key: String) -> Result<usize, Fault> {
        if let Some(&position) = self.positions.get(&key) {
            return Ok(position);
        } else if self.columns.len() == MAX_COLUMNS {
            return Err(Fault::Other(too_wide().message));
        }
        let mut values = StringViewBuilder::with_capacity(0);
        values.append_null();
        self.positions.insert(key.clone(), self.columns.len());
        self.columns.push(Column {
            name: key,
            values,
            of_rows: Vec::new(),
            member: String::new(),
            value_start: 0,
        });
        Ok(self.columns.len() - 1)
    }
}

impl Column {
    /// What follows must end the value, since `"a":1` begins `"a":12` too.
    fn is_repeated_by(&self, text: &str) -> bool {
        text.strip_prefix(&self.member)
            .is_some_and(|rest| matches!(rest.bytes().next(), Some(b',' | b'}' | b'\n' | b'\r')))
    }

    fn read_value(&mut self, member: &str, start: usize) -> Result<(), Fault> {
        let (value, length) = first::<&RawValue>(&member[start..])?;
        self.values.append_option(Some(value.get()).filter(|value| *value != "null"));
        member[..start + length].clone_into(&mut self.member);
        self.value_start = start;
        Ok(())
    }
}

/// What follows a `mark` that must come next, less any spaces around it.
fn after(mark: char, text: &str) -> Result<&str, Fault> {
    Ok(text.trim_ascii_start().strip_prefix(mark).ok_or(Fault::Syntax)?.trim_ascii_start())
}

/// The value that `text` begins with, and where it ends.
fn first<'a, T: Deserialize<'a>>(text: &'a str) -> Result<(T, usize), Fault> {
    let mut values = Deserializer::from_str(text).into_iter();
    Ok((values.next().and_then(Result::ok).ok_or(Fault::Syntax)?, values.byte_offset()))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::{Map, Value};

    use super::*;

    /// Objects and near misses, each after another that it has much in common with.
    #[test]
    fn reads_just_what_serde_json_does() {
        const MEMBERS: [&str; 10] = [
            r#""a":1"#,
            r#""a":12"#,
            r#""a" : 1 "#,
            r#""b":null"#,
            r#""b":"x,}""#,
            r#""\u0062":[1,{}]"#,
            r#""c":{"a":1}"#,
            r#""c":1e"#,
            r#""c""#,
            "",
        ];
        let random = &mut StdRng::seed_from_u64(0);
        for _ in 0..5_000 {
            let (mut objects, mut expected) = (Objects::default(), Vec::new());
            for _ in 0..3 {
                let members = Vec::from_iter(
                    (0..random.random_range(0..4)).map(|_| *MEMBERS.choose(random).unwrap()),
                );
                let text = format!(
                    "{{{}{}",
                    members.join(","),
                    ["}", "}", "}", " } ", "", "}}"].choose(random).unwrap()
                );
                let count = members.iter().filter(|member| !member.is_empty()).count();
                let parsed =
                    serde_json::from_str::<Map<_, _>>(&text).ok().filter(|own| own.len() == count);
                assert_eq!(objects.push(&text).is_ok(), parsed.is_some(), "{text}");
                expected.push(parsed);
                if expected.contains(&None) {
                    break;
                }
            }
            let Some(expected) = expected.into_iter().collect::<Option<Vec<_>>>() else { continue };
            for RawColumn { name, cells } in objects.finish().unwrap().columns {
                let cells = cells.to_json().unwrap();
                let found = cells
                    .iter()
                    .map(|cell| serde_json::from_str::<Value>(cell.unwrap_or("null")).unwrap());
                assert!(
                    found
                        .eq(expected.iter().map(|row| row.get(&name).cloned().unwrap_or_default()))
                );
            }
        }
    }
}
