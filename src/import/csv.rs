//! CSV with a header, and its cousins with semicolons, tabs or bars.

use std::io::{Cursor, Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder, StringRecord};

use super::chatter::begins_remark;
use super::columns::{is_key, is_known};
use super::raw::{
    Input, MAX_RECORD_BYTES, Parsed, Part, Parts, TextColumns, expected, not_utf8, part, too_long,
};
use super::spread::Spread;
use crate::error::InputError;
use crate::views::TIME_UNIT;

/// How many lines of titles may stand above the header.
pub(super) const MAX_TITLE_LINES: usize = 40;

/// Read as a line after the file. A quote that is never closed would otherwise pass unnoticed, and
/// take all later rows into its cell.
const END_MARK: &[u8] = b"\0end\0";

/// `start` is the first bytes of `input`, and shows where the header is.
pub(super) fn read(start: &[u8], input: Input) -> Parsed<Parts> {
    let (title_lines, delimiter) = find_header(start)?;
    let input: Input = Box::new(input.chain(Cursor::new([b"\n", END_MARK, b"\n"].concat())));
    let mut reader = records(delimiter, input.take(MAX_RECORD_BYTES as u64));
    let header = reader.byte_records().nth(title_lines).transpose().map_err(InputError::new)?;
    let header =
        StringRecord::from_byte_record(header.unwrap_or_default()).map_err(|_| not_utf8())?;
    let names = Vec::from_iter(header.iter().map(|name| unescape_formula(name).trim().to_owned()));
    // The console's clipboard spells NULL. Our own files never do, and an object may be named so.
    let is_own = names.iter().any(|name| name == TIME_UNIT);
    let spells_null = names.iter().map(|name| !is_own && !is_key(name)).collect();
    let spread = Spread::new(&names);
    let mut file =
        CsvFile { reader, header, names, spells_null, spread, next: None, in_remark: false };
    file.next = file.next_line(StringRecord::new()).map_err(|error| error.at(0))?;
    Ok(Box::new(std::iter::from_fn(move || file.next.is_some().then(|| file.next_part()))))
}

fn records<R: Read>(delimiter: u8, input: R) -> Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input)
}

/// The line and delimiter that give the most names of columns.
fn find_header(start: &[u8]) -> Parsed<(usize, u8)> {
    let mut best = (0, 0, b',');
    for delimiter in *b",;\t|" {
        let lines = records(delimiter, start).into_byte_records().take(MAX_TITLE_LINES + 1);
        for (line, record) in lines.flatten().enumerate() {
            let known =
                record.iter().filter(|name| is_known(&String::from_utf8_lossy(name))).count();
            // Whole rows as JSON, under a header of any name.
            let is_json = |cell: &[u8]| cell.starts_with(b"{\"") && cell.contains(&b':');
            if known > best.0 {
                best = (known, line, delimiter);
            } else if best.0 == 0
                && line > 0
                && record.len() <= 2
                && record.iter().next_back().is_some_and(is_json)
            {
                best = (1, line - 1, delimiter);
            }
        }
    }
    let start = String::from_utf8_lossy(start);
    let first_line = start.trim_start().lines().next().unwrap_or_default();
    match best {
        (0, ..) if start.starts_with("PK\x03\x04") => Err(InputError::new(
            "this is a spreadsheet or a zip archive; save it as CSV, or unpack it",
        )),
        (0, ..) if first_line.contains([',', ';', '\t', '|']) => Err(expected(
            "a header that names a view's columns (EXPORT DATA writes one only with header=true)",
            first_line,
        )),
        (0, ..) => {
            Err(expected("JSON, CSV with a header, bq's table, Parquet, Avro or Arrow", first_line))
        }
        (_, line, delimiter) => Ok((line, delimiter)),
    }
}

struct CsvFile {
    reader: Reader<Take<Input>>,
    header: StringRecord,
    names: Vec<String>,
    /// For each column, whether the word `null` stands for NULL.
    spells_null: Vec<bool>,
    spread: Spread,
    /// The first line of the next row.
    next: Option<StringRecord>,
    in_remark: bool,
}

impl CsvFile {
    fn next_part(&mut self) -> Parsed<Part> {
        let (mut columns, mut lines) = (TextColumns::new(&self.spread.names)?, Vec::new());
        while !columns.is_full()
            && let Some(first) = self.next.take()
        {
            let (mut spare, mut bytes) = (lines.pop(), 0);
            lines.clear();
            lines.push(first);
            loop {
                let line = self.next_line(spare.take().unwrap_or_default());
                self.next = line.map_err(|error| error.at(columns.rows + 1))?;
                let Some(more) = self.next.take_if(|line| self.spread.goes_on(line)) else {
                    break;
                };
                bytes += more.as_slice().len() + 8 * more.len();
                if bytes > MAX_RECORD_BYTES {
                    return Err(too_long().at(columns.rows));
                }
                lines.push(more);
            }
            columns.push(self.spread.cells(&lines, |column, cell| match cell {
                "" => None,
                "null" | "NULL" if self.spells_null[column] => None,
                _ => Some(unescape_formula(cell)),
            }));
        }
        Ok(part(move || Ok(columns.finish())))
    }

    /// Reads the next line of values, if there is one, in the memory of `spare`.
    fn next_line(&mut self, spare: StringRecord) -> Parsed<Option<StringRecord>> {
        let (mut line, width): (ByteRecord, _) = (spare.into(), self.names.len());
        loop {
            self.reader.get_mut().set_limit(MAX_RECORD_BYTES as u64);
            self.reader.read_byte_record(&mut line).map_err(InputError::new)?;
            let filled = line.iter().rposition(|cell| !cell.trim_ascii().is_empty());
            if line.as_slice() == END_MARK {
                return Ok(None);
            } else if self.reader.get_ref().limit() == 0 {
                return Err(too_long());
            } else if self.reader.is_done() || line.as_slice().trim_ascii_end().ends_with(END_MARK)
            {
                return Err(InputError::new(
                    "a quote is never closed, so the file may be cut short",
                ));
            } else if filled.is_none() || line == *self.header.as_byte_record() {
                // Files that are joined end to end repeat their header.
                self.in_remark &= filled.is_none();
            } else if line.len() >= width && filled < Some(width) {
                return StringRecord::from_byte_record(line).map(Some).map_err(|error| {
                    not_utf8()
                        .in_column(self.names.get(error.utf8_error().field()).map_or("", |own| own))
                });
            } else if begins_remark(&line[0])? {
                self.in_remark = true;
            } else if !self.in_remark {
                let cause = if line.len() < width { "; the file may be cut short" } else { "" };
                let found = line.len();
                return Err(InputError::new(format!(
                    "expected {width} cells, as in the header, found {found}{cause}"
                )));
            }
        }
    }
}

/// Whether a spreadsheet would run `text` as a formula, were it not for any apostrophes before it.
///
/// A CSV writer should put one apostrophe before such text. An import takes one off.
pub fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r'])
}

fn unescape_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| looks_like_formula(text)).unwrap_or(cell)
}
