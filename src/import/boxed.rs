//! The boxed table that `bq query` prints by default.

use std::io::{BufRead, BufReader, Read};

use unicode_width::UnicodeWidthStr;

use super::chatter::begins_remark;
use super::columns::is_time;
use super::raw::{
    Input, MAX_RECORD_BYTES, Parsed, Part, Parts, TextColumns, expected, not_utf8, part, too_long,
};
use crate::error::InputError;

pub(super) fn is_rule(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"+--")
}

pub(super) fn read(input: Input) -> Parts {
    let mut file = BoxedFile { input: BufReader::new(input), table: None };
    Box::new(std::iter::from_fn(move || file.next_part().transpose()))
}

struct BoxedFile {
    input: BufReader<Input>,
    /// The table under way.
    table: Option<Table>,
}

struct Table {
    widths: Vec<usize>,
    names: Vec<String>,
    /// The columns that are never blank in a row's first line.
    times: Vec<usize>,
    /// The cells of the last row, which the next line may go on with.
    row: Option<Vec<String>>,
}

impl BoxedFile {
    /// The next line that has anything in it.
    fn line(&mut self) -> Parsed<Option<String>> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            match (&mut self.input).take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut line)? {
                0 => return Ok(None),
                MAX_RECORD_BYTES => return Err(too_long()),
                _ => {}
            }
        }
        Ok(Some(std::str::from_utf8(line.trim_ascii()).map_err(|_| not_utf8())?.to_owned()))
    }

    /// Reads up to the first row of the next table, if there is one.
    fn header(&mut self) -> Parsed<Option<Table>> {
        let mut in_remark = false;
        while let Some(line) = self.line()? {
            if is_rule(line.as_bytes()) {
                let widths = Vec::from_iter(line.split_terminator('+').skip(1).map(str::len));
                let header = self.line()?.ok_or_else(cut_short)?;
                let names = Vec::from_iter(
                    cells(&header, &widths)?.iter().map(|name| name.trim().to_owned()),
                );
                self.line()?.filter(|rule| is_rule(rule.as_bytes())).ok_or_else(cut_short)?;
                let times = (0..names.len()).filter(|&column| is_time(&names[column])).collect();
                return Ok(Some(Table { widths, names, times, row: None }));
            }
            in_remark |= begins_remark(line.as_bytes())?;
            if !in_remark || line.starts_with('|') {
                return Err(expected("nothing after the table", &line));
            }
        }
        Ok(None)
    }

    fn next_part(&mut self) -> Parsed<Option<Part>> {
        let Some(mut table) =
            self.table.take().map_or_else(|| self.header(), |own| Ok(Some(own)))?
        else {
            return Ok(None);
        };
        let (mut columns, mut row_bytes) = (TextColumns::new(&table.names)?, 0);
        let mut is_over = false;
        while !is_over && !columns.is_full() {
            let line = match self.line().map_err(|error| error.at(columns.rows))? {
                Some(line) => line,
                // A table with no rows has no rule of its own at the end.
                None if table.row.is_none() => break,
                None => return Err(cut_short().at(columns.rows)),
            };
            is_over = is_rule(line.as_bytes());
            let next = (!is_over).then(|| cells(&line, &table.widths)).transpose();
            let next =
                next.map_err(|error| error.at(columns.rows + usize::from(table.row.is_some())))?;
            match (&mut table.row, next) {
                (Some(row), Some(more))
                    if !table.times.is_empty()
                        && table.times.iter().all(|&time| more[time].is_empty()) =>
                {
                    row_bytes += line.len();
                    if row_bytes > MAX_RECORD_BYTES {
                        return Err(too_long().at(columns.rows));
                    }
                    row.iter_mut().zip(more).for_each(|(cell, more)| cell.extend(["\n", more]));
                }
                (row, next) => {
                    let next = next.map(|cells| cells.into_iter().map(str::to_owned).collect());
                    if let Some(done) = std::mem::replace(row, next) {
                        let values = done.iter().map(|cell| cell.trim_end());
                        columns.push(
                            values
                                .map(|cell| Some(cell).filter(|cell| cell.trim_start() != "NULL")),
                        );
                    }
                    row_bytes = 0;
                }
            }
        }
        self.table = table.row.is_some().then_some(table);
        Ok(Some(part(move || Ok(columns.finish()))))
    }
}

fn cut_short() -> InputError {
    InputError::new("the file is cut short: its table has no closing line")
}

/// A line's cells, without their margins.
fn cells<'a>(line: &'a str, widths: &[usize]) -> Parsed<Vec<&'a str>> {
    let wrong =
        || expected(format!("a line of {} cells, as the table's top has", widths.len()), line);
    let mut rest = line.strip_prefix('|').ok_or_else(wrong)?;
    if rest.matches('|').count() < widths.len() {
        return Err(InputError::new("this line of the table is cut short, or has been wrapped"));
    }
    // If a value has a bar of its own, the widths tell which bars are the table's.
    let has_own_bars = rest.matches('|').count() > widths.len();
    let mut cells = Vec::with_capacity(widths.len());
    for &width in widths {
        let (mut start, mut covered) = (0, 0);
        let end = rest.match_indices('|').map(|(bar, _)| bar).find(|&bar| {
            covered += rest[std::mem::replace(&mut start, bar)..bar].width();
            !has_own_bars || covered >= width
        });
        let (cell, after) = rest.split_at(end.ok_or_else(wrong)?);
        cells.push(cell.strip_prefix(' ').unwrap_or(cell).trim_end_matches(' '));
        rest = &after[1..];
    }
    if rest.is_empty() { Ok(cells) } else { Err(wrong()) }
}
