//! The boxed table of `bq query`, or a block for each row where that would be too wide.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use slotlog::datafusion::arrow::array::RecordBatch;
use slotlog::datafusion::arrow::datatypes::{DataType, Schema};
use tempfile::SpooledTempFile;
use unicode_width::UnicodeWidthStr;

use super::cells::{Cells, Style};
use super::printable;

/// Past this, cells wait in a temporary file for the widths to be known.
const MEMORY_BYTES: usize = 64 << 20;

/// Ends each cell that waits. No printable text has it.
const END_OF_CELL: u8 = 0;

pub(super) struct Table {
    columns: Vec<Column>,
    cells: BufWriter<SpooledTempFile>,
    rows: usize,
    /// A wider table is drawn as blocks.
    room: usize,
}

struct Column {
    name: String,
    width: usize,
    right_aligned: bool,
}

impl Table {
    pub(super) fn new(schema: &Schema, room: usize) -> Self {
        let columns = schema.fields().iter().map(|field| {
            let name = printable(&field.name().replace('\n', " ")).into_owned();
            let right_aligned =
                field.data_type().is_numeric() || *field.data_type() == DataType::Boolean;
            Column { width: name.width(), name, right_aligned }
        });
        Self {
            columns: columns.collect(),
            cells: BufWriter::new(SpooledTempFile::new(MEMORY_BYTES)),
            rows: 0,
            room,
        }
    }

    pub(super) fn fit(&mut self, room: usize) {
        self.room = self.room.min(room);
    }

    pub(super) fn add(&mut self, batch: &RecordBatch) -> anyhow::Result<()> {
        let options = Style::Bq.json_options();
        let mut values = Cells::of(batch, Style::Bq, &options)?;
        for row in 0..batch.num_rows() {
            for (values, column) in values.iter_mut().zip(&mut self.columns) {
                let text = printable(values.text(row).unwrap_or("NULL"));
                column.width = text.lines().map(width).fold(column.width, usize::max);
                self.cells.write_all(text.as_bytes())?;
                self.cells.write_all(&[END_OF_CELL])?;
            }
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    pub(super) fn draw(self, output: &mut impl Write) -> io::Result<()> {
        let rule: String = self
            .columns
            .iter()
            .map(|column| format!("+{}", "-".repeat(column.width + 2)))
            .chain(["+\n".to_owned()])
            .collect();
        if rule.trim_end().len() > self.room {
            return self.draw_blocks(output);
        }
        let spaces = vec![b' '; self.columns.iter().map(|column| column.width).max().unwrap_or(0)];
        let cell = |output: &mut dyn Write,
                    column: &Column,
                    text: &str,
                    share_on_left: fn(usize) -> usize| {
            let padding = column.width - width(text);
            let left = share_on_left(padding);
            [b"| ", &spaces[..left], text.as_bytes(), &spaces[left..padding], b" "]
                .iter()
                .try_for_each(|bytes| output.write_all(bytes))
        };

        output.write_all(rule.as_bytes())?;
        self.columns
            .iter()
            .try_for_each(|column| cell(output, column, &column.name, |padding| padding / 2))?;
        write!(output, "|\n{rule}")?;
        each_row(self.cells, self.rows, self.columns.len(), |_, row| {
            let mut lines = Vec::from_iter(
                row.split(char::from(END_OF_CELL)).map(|text| text.lines().peekable()),
            );
            loop {
                for (column, lines) in self.columns.iter().zip(&mut lines) {
                    cell(
                        output,
                        column,
                        lines.next().unwrap_or_default(),
                        if column.right_aligned { |padding| padding } else { |_| 0 },
                    )?;
                }
                output.write_all(b"|\n")?;
                if lines.iter_mut().all(|lines| lines.peek().is_none()) {
                    return Ok(());
                }
            }
        })?;
        if self.rows > 0 { output.write_all(rule.as_bytes()) } else { Ok(()) }
    }

    fn draw_blocks(self, output: &mut impl Write) -> io::Result<()> {
        let names = self.columns.iter().map(|column| width(&column.name)).max().unwrap_or(0);
        each_row(self.cells, self.rows, self.columns.len(), |index, row| {
            writeln!(output, "{:-<names$}-+", format!("-[ {} ]", index + 1))?;
            for (column, cell) in self.columns.iter().zip(row.split(char::from(END_OF_CELL))) {
                let labels = std::iter::once(column.name.as_str()).chain(std::iter::repeat(""));
                for (label, line) in labels.zip(cell.split('\n')) {
                    writeln!(output, "{label:names$} | {line}")?;
                }
            }
            Ok(())
        })
    }
}

/// Gives `draw` each row's number and cells.
fn each_row(
    cells: BufWriter<SpooledTempFile>,
    rows: usize,
    columns: usize,
    mut draw: impl FnMut(usize, &str) -> io::Result<()>,
) -> io::Result<()> {
    let mut cells = cells.into_inner()?;
    cells.rewind()?;
    let (mut cells, mut row) = (BufReader::new(cells), Vec::new());
    (0..rows).try_for_each(|index| {
        row.clear();
        (0..columns).try_for_each(|_| cells.read_until(END_OF_CELL, &mut row).map(drop))?;
        draw(index, str::from_utf8(&row).map_err(io::Error::other)?)
    })
}

fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}
