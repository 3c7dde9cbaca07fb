//! CSV with a header, and its cousins with semicolons, tabs or bars.

use std::io::{Cursor, Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder};
use datafusion::arrow::array::StringViewBuilder;

use super::columns::is_known;
use super::raw::{
    Cells, MAX_RECORD_BYTES, Parsed, Part, Parts, RawBatch, RawColumn, expected, part,
};
use super::source::not_utf8;
use crate::error::InputError;

const PART_BYTES: usize = 4 << 20;

/// How many lines of titles may stand above the header.
const MAX_TITLE_LINES: usize = 20;

/// Read as a line after the file. A quote that is never closed would otherwise pass unnoticed, and
/// take all later rows into its cell.
const END_MARK: &[u8] = b"\0end\0";

/// `start` is the first bytes of `input`, and shows where the header is.
pub(super) fn read(start: &[u8], input: Box<dyn Read + Send>) -> Parsed<Parts> {
    let (title_lines, delimiter) = find_header(start)?;
    let input: Box<dyn Read + Send> =
        Box::new(input.chain(Cursor::new([b"\n", END_MARK, b"\n"].concat())));
    let mut reader = records(delimiter, input.take(MAX_RECORD_BYTES as u64));
    let header = reader.byte_records().nth(title_lines).transpose().map_err(InputError::new)?;
    let name =
        |name| std::str::from_utf8(name).map(|name| name.trim().to_owned()).map_err(|_| not_utf8());
    let names = header.iter().flatten().map(name).collect::<Parsed<_>>()?;
    let mut file = CsvFile { reader, names, at_end: false };
    Ok(Box::new(std::iter::from_fn(move || (!file.at_end).then(|| file.next_part()))))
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
            if known > best.0 {
                best = (known, line, delimiter);
            }
        }
    }
    match best {
        (0, ..) => {
            let start = String::from_utf8_lossy(start);
            let what = "JSON, Parquet, Arrow, or CSV with a header that names a view's columns";
            Err(expected(what, start.trim_start().lines().next().unwrap_or_default()))
        }
        (_, line, delimiter) => Ok((line, delimiter)),
    }
}

struct CsvFile {
    reader: Reader<Take<Box<dyn Read + Send>>>,
    names: Vec<String>,
    at_end: bool,
}

impl CsvFile {
    fn next_part(&mut self) -> Parsed<Part> {
        let mut columns =
            Vec::from_iter(self.names.iter().map(|_| StringViewBuilder::with_capacity(0)));
        let (mut record, mut rows, mut bytes) = (ByteRecord::new(), 0, 0);
        while bytes < PART_BYTES && self.next_record(&mut record).map_err(|error| error.at(rows))? {
            for ((cell, column), name) in record.iter().zip(&mut columns).zip(&self.names) {
                let cell =
                    std::str::from_utf8(cell).map_err(|_| not_utf8().at(rows).in_column(name))?;
                column.append_option(Some(unescape_formula(cell)).filter(|cell| !cell.is_empty()));
            }
            rows += 1;
            bytes += record.as_slice().len() + record.len();
        }
        let column = |(name, mut cells): (&String, StringViewBuilder)| RawColumn {
            name: name.clone(),
            cells: Cells::Text(cells.finish()),
        };
        let columns = self.names.iter().zip(columns).map(column).collect();
        Ok(part(move || Ok(RawBatch { columns, rows })))
    }

    /// Reads the next row that has anything in it, if there is one.
    fn next_record(&mut self, record: &mut ByteRecord) -> Parsed<bool> {
        loop {
            self.reader.get_mut().set_limit(MAX_RECORD_BYTES as u64);
            self.reader.read_byte_record(record).map_err(InputError::new)?;
            let filled = record.iter().rposition(|cell| !cell.trim_ascii().is_empty());
            let problem = if record.as_slice() == END_MARK {
                self.at_end = true;
                return Ok(false);
            } else if self.reader.get_ref().limit() == 0 {
                format!("the row is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20)
            } else if self.reader.is_done()
                || record.as_slice().trim_ascii_end().ends_with(END_MARK)
            {
                "a quote is never closed, so the file may be cut short".to_owned()
            } else if filled.is_none() {
                continue;
            } else if record.len() < self.names.len() || filled >= Some(self.names.len()) {
                format!(
                    "expected {} cells, as in the header, found {}",
                    self.names.len(),
                    record.len()
                )
            } else {
                return Ok(true);
            };
            return Err(InputError::new(problem));
        }
    }
}

/// Whether a spreadsheet would run `text` as a formula, were it not for any apostrophes before it.
///
/// A CSV writer should put one apostrophe before such text. An import takes one off.
pub fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

fn unescape_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| looks_like_formula(text)).unwrap_or(cell)
}
