//! JSON: an array of objects, or one object after another, with values typed or all strings.

use std::io::Read;
use std::ops::Range;

use super::chatter::begins_remark;
use super::objects::Objects;
use super::raw::{
    Input, MAX_RECORD_BYTES, PART_BYTES, Parsed, Part, Parts, RawBatch, expected, not_utf8, part,
    too_long,
};
use crate::error::InputError;

pub(super) fn read(input: Input) -> Parts {
    let mut splitter =
        Splitter { input, rest: Vec::new(), open_arrays: 0, at_end: false, in_remark: false };
    Box::new(std::iter::from_fn(move || splitter.next_part().transpose()))
}

/// The parts of some rows that are each the text of an object.
pub(super) fn parts_of_objects(
    mut rows: impl Iterator<Item = Parsed<String>> + Send + 'static,
) -> Parts {
    let mut next_part = move || {
        let (mut chunk, mut records) = (Vec::new(), Vec::new());
        while chunk.len() < PART_BYTES
            && let Some(row) = rows.next().transpose()?
        {
            records.push(chunk.len()..chunk.len() + row.len());
            chunk.extend(row.bytes());
        }
        Ok((!records.is_empty()).then(|| part(move || parse(&chunk, &records))))
    };
    Box::new(std::iter::from_fn(move || next_part().transpose()))
}

/// Finds where records begin and end, so that other threads can parse them.
struct Splitter {
    input: Input,
    /// Read, but not yet in a part.
    rest: Vec<u8>,
    open_arrays: usize,
    at_end: bool,
    /// Whether `bq` has begun a remark, which lasts until more JSON begins a line.
    in_remark: bool,
}

impl Splitter {
    fn next_part(&mut self) -> Parsed<Option<Part>> {
        loop {
            self.rest.reserve(PART_BYTES);
            self.at_end =
                (&mut self.input).take(PART_BYTES as u64).read_to_end(&mut self.rest)? < PART_BYTES;
            let (records, end) = self.whole_records()?;
            let rest = self.rest.split_off(end);
            let chunk = std::mem::replace(&mut self.rest, rest);
            if !records.is_empty() {
                return Ok(Some(part(move || parse(&chunk, &records))));
            }
            let error = match self.rest.first() {
                None if !self.at_end => continue,
                None if self.open_arrays == 0 => return Ok(None),
                None => InputError::new("the file is cut short: its array has no closing ]"),
                Some(b'{') if self.rest.len() > MAX_RECORD_BYTES => too_long(),
                Some(first) if !self.at_end && (*first == b'{' || self.rest.len() < PART_BYTES) => {
                    continue;
                }
                Some(b'{') => {
                    InputError::new("the file is cut short: this object has no closing }")
                }
                Some(_) => expected(
                    "a JSON object that names its values",
                    &String::from_utf8_lossy(&self.rest),
                ),
            };
            return Err(error.at(0));
        }
    }

    /// The records at the start of `rest`, and where the first thing that is not one begins.
    fn whole_records(&mut self) -> Parsed<(Vec<Range<usize>>, usize)> {
        let (mut records, mut at) = (Vec::new(), 0);
        // Asking for the end of the line again and again in a file that has none would be quadratic.
        let mut in_lines = self.open_arrays == 0;
        while let Some(&byte) = self.rest.get(at) {
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' | b',' => {}
                b'[' => (self.open_arrays, self.in_remark) = (self.open_arrays + 1, false),
                b']' if self.open_arrays > 0 => self.open_arrays -= 1,
                b'{' => {
                    let text = &self.rest[at..];
                    let line =
                        (in_lines && self.open_arrays == 0).then(|| line_length(text)).flatten();
                    in_lines = line.is_some();
                    let Some(length) = line.or_else(|| object_length(text)) else {
                        break;
                    };
                    records.push(at..at + length);
                    (at, self.in_remark) = (at + length - 1, false);
                }
                // In a script's result, a statement with no rows leaves a sentence.
                b'"' if self.open_arrays == 1 => match sentence_length(&self.rest[at..]) {
                    Some(length) => at += length - 1,
                    None => break,
                },
                _ if self.open_arrays == 0 => {
                    let text = &self.rest[at..];
                    let length = memchr::memchr(b'\n', text).or(self.at_end.then_some(text.len()));
                    self.in_remark |= begins_remark(text)?;
                    match length.filter(|_| self.in_remark) {
                        Some(length) => at += length - 1,
                        None => break,
                    }
                }
                _ => break,
            }
            at += 1;
        }
        Ok((records, at))
    }
}

/// The length of the JSON string at the start of `text`, if it begins with a word and has more.
fn sentence_length(text: &[u8]) -> Option<usize> {
    let mut strings = serde_json::Deserializer::from_slice(text).into_iter::<String>();
    let sentence = strings.next()?.ok()?;
    (sentence.starts_with(char::is_alphabetic) && sentence.contains(' '))
        .then(|| strings.byte_offset())
}

/// The length of the line at the start of `text`, if it looks like one whole object.
fn line_length(text: &[u8]) -> Option<usize> {
    let (line, rest) = text.split_at(memchr::memchr(b'\n', text)?);
    let line = line.trim_ascii_end();
    (line.ends_with(b"}") && rest.get(1) == Some(&b'{')).then_some(line.len())
}

/// The length of the object at the start of `text`, if all of it is there.
fn object_length(text: &[u8]) -> Option<usize> {
    let mut depth = 0_usize;
    let mut bytes = text.iter();
    loop {
        match bytes.next()? {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(text.len() - bytes.len()),
            b'}' => depth -= 1,
            b'"' => {
                while *bytes.find(|byte| matches!(byte, b'"' | b'\\'))? == b'\\' {
                    bytes.next();
                }
            }
            _ => {}
        }
    }
}

fn parse(chunk: &[u8], records: &[Range<usize>]) -> Parsed<RawBatch> {
    let mut objects = Objects::default();
    for (row, record) in records.iter().enumerate() {
        if record.len() > MAX_RECORD_BYTES {
            return Err(too_long().at(row));
        }
        let text = std::str::from_utf8(&chunk[record.clone()]);
        let text = text.map_err(|_| not_utf8().at(row))?;
        objects.push(text).map_err(|error| {
            InputError::new(format!("invalid JSON: {error} of this row")).at(row)
        })?;
    }
    objects.finish()
}
