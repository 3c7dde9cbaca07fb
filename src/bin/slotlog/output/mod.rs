//! Writes results, a batch at a time.

mod cells;
mod table;

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::ValueEnum;
use futures::TryStreamExt;
use slotlog::datafusion::arrow::array::{RecordBatch, StructArray};
use slotlog::datafusion::arrow::datatypes::{Field, SchemaRef};
use slotlog::datafusion::arrow::ipc::writer::StreamWriter;
use slotlog::datafusion::arrow::json::writer::make_encoder;
use slotlog::datafusion::dataframe::DataFrame;
use slotlog::datafusion::logical_expr::LogicalPlan;
use slotlog::datafusion::parquet::arrow::ArrowWriter;
use slotlog::datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use slotlog::datafusion::parquet::basic::{Compression, ZstdLevel};
use slotlog::datafusion::parquet::file::properties::WriterProperties;
use slotlog::text::looks_like_formula;

use self::cells::{Cells, Style};
use self::table::Table;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// As bq draws it, with times cut to the second
    Table,
    /// The same, with a block of lines for each row
    Vertical,
    /// With a header, and nested values as JSON
    Csv,
    /// An array of objects
    Json,
    /// An object on each line
    Jsonl,
    /// Compressed with zstd
    Parquet,
    /// An IPC stream
    Arrow,
}

impl Format {
    /// Whether a reader could not tell where one result ended and another began.
    pub(crate) fn holds_one_result(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }
}

/// Whoever reads our output wants no more of it.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub(crate) struct PipeClosed;

pub(crate) async fn print(query: DataFrame, format: Format) -> anyhow::Result<()> {
    Screen { rows: usize::MAX, width: usize::MAX }.print(query, format).await.map(drop)
}

/// How much of a result there is room for.
#[derive(Clone, Copy)]
pub(crate) struct Screen {
    pub rows: usize,
    /// A wider table is drawn as a block for each row.
    pub width: usize,
}

impl Screen {
    /// Returns the number of rows, which is one more than there is room for if some were left out.
    pub(crate) async fn show(
        self,
        query: DataFrame,
        format: Option<Format>,
    ) -> anyhow::Result<usize> {
        let query = match query.logical_plan() {
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => query,
            _ => query.limit(0, Some(self.rows + 1))?,
        };
        match format {
            Some(format) => Self { width: usize::MAX, ..self }.print(query, format).await,
            None => self.print(query, Format::Table).await,
        }
    }

    async fn print(self, query: DataFrame, format: Format) -> anyhow::Result<usize> {
        let mut batches = query.execute_stream().await.map_err(slotlog::Error::from)?;
        // Most failures come before the first row, and should leave no header behind.
        let mut next = batches.try_next().await.map_err(slotlog::Error::from)?;
        let mut writer = Writer::to_stdout(batches.schema(), format)?;
        if let Encoding::Table(table, _) = &mut writer.encoding {
            table.fit(self.width);
        }
        let mut rows = 0;
        while let Some(batch) = next {
            writer.write(&batch.slice(0, batch.num_rows().min(self.rows.saturating_sub(rows))))?;
            rows += batch.num_rows();
            next = batches.try_next().await.map_err(slotlog::Error::from)?;
        }
        writer.finish().map(|()| rows)
    }
}

pub(crate) fn print_text(text: &str) -> anyhow::Result<()> {
    let text =
        if io::IsTerminal::is_terminal(&io::stdout()) { printable(text) } else { text.into() };
    io::stdout().write_all(text.as_bytes()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => PipeClosed.into(),
        _ => error.into(),
    })
}

/// Text with no control character but the line feed, which a terminal could not be made to obey.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_hidden = |c: char| c.is_control() && c != '\n';
    match text.contains(is_hidden) {
        true => text
            .chars()
            .map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() })
            .collect(),
        false => text.into(),
    }
}

type Output = BufWriter<Sink>;

/// Notes a closed pipe, which each format's library would wrap in an error of its own.
struct Sink {
    inner: Box<dyn Write + Send>,
    closed: Arc<AtomicBool>,
}

impl Sink {
    fn noting<T>(&self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| {
            self.closed.store(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed)
        })
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.inner.write(bytes);
        self.noting(result)
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.inner.flush();
        self.noting(result)
    }
}

/// Standard output, made [`printable`] a line at a time. It holds the line that is under way.
struct Terminal(Vec<u8>);

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (lines, rest) = bytes.split_at(memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1));
        if !lines.is_empty() {
            self.0.extend(lines);
            self.flush()?;
        }
        self.0.extend(rest);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let text = std::mem::take(&mut self.0);
        io::stdout().write_all(printable(&String::from_utf8_lossy(&text)).as_bytes())
    }
}

pub(crate) struct Writer {
    encoding: Encoding,
    closed: Arc<AtomicBool>,
}

enum Encoding {
    Table(Table, Output),
    Csv(Box<csv::Writer<Output>>),
    Json { output: Output, as_array: bool, rows: usize },
    Parquet(Box<ArrowWriter<Output>>),
    Arrow(Box<StreamWriter<Output>>),
}

impl Writer {
    pub(crate) fn to_stdout(schema: SchemaRef, format: Format) -> anyhow::Result<Self> {
        if !io::IsTerminal::is_terminal(&io::stdout()) {
            return Self::new(io::stdout(), schema, format);
        }
        anyhow::ensure!(
            !format.holds_one_result(),
            "this format is not text; send the output to a file or a pipe"
        );
        Self::new(Terminal(Vec::new()), schema, format)
    }

    pub(crate) fn new(
        output: impl Write + Send + 'static,
        schema: SchemaRef,
        format: Format,
    ) -> anyhow::Result<Self> {
        let closed = Arc::<AtomicBool>::default();
        let output = BufWriter::with_capacity(
            1 << 16,
            Sink { inner: Box::new(output), closed: Arc::clone(&closed) },
        );
        let encoding =
            Encoding::new(output, schema, format).map_err(|error| explain(error, &closed))?;
        Ok(Self { encoding, closed })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> anyhow::Result<()> {
        self.encoding.write(batch).map_err(|error| explain(error, &self.closed))
    }

    pub(crate) fn finish(self) -> anyhow::Result<()> {
        self.encoding.finish().map_err(|error| explain(error, &self.closed))
    }
}

fn explain(error: anyhow::Error, closed: &AtomicBool) -> anyhow::Error {
    if closed.load(Ordering::Relaxed) {
        PipeClosed.into()
    } else {
        error.context("cannot write the result")
    }
}

impl Encoding {
    fn new(output: Output, schema: SchemaRef, format: Format) -> anyhow::Result<Self> {
        Ok(match format {
            Format::Table => Self::Table(Table::new(&schema, usize::MAX), output),
            Format::Vertical => Self::Table(Table::new(&schema, 0), output),
            Format::Json | Format::Jsonl => {
                Self::Json { output, as_array: format == Format::Json, rows: 0 }
            }
            Format::Arrow => Self::Arrow(Box::new(StreamWriter::try_new(output, &schema)?)),
            Format::Csv => {
                let mut writer = csv::Writer::from_writer(output);
                writer.write_record(
                    schema.fields().iter().map(|field| inert(field.name()).into_owned()),
                )?;
                Self::Csv(Box::new(writer))
            }
            Format::Parquet => {
                // Without Arrow's own schema, readers that lack its string views can open the file.
                let properties = WriterProperties::builder()
                    .set_compression(Compression::ZSTD(ZstdLevel::default()));
                let options = ArrowWriterOptions::new()
                    .with_properties(properties.build())
                    .with_skip_arrow_metadata(true);
                Self::Parquet(Box::new(ArrowWriter::try_new_with_options(output, schema, options)?))
            }
        })
    }

    fn write(&mut self, batch: &RecordBatch) -> anyhow::Result<()> {
        match self {
            Self::Table(table, _) => table.add(batch)?,
            Self::Parquet(writer) => writer.write(batch)?,
            Self::Arrow(writer) => writer.write(batch)?,
            Self::Csv(writer) => {
                let options = Style::Exact.json_options();
                let mut columns = Cells::of(batch, Style::Exact, &options)?;
                for row in 0..batch.num_rows() {
                    for column in &mut columns {
                        let is_text = column.is_text();
                        let cell = column.text(row).unwrap_or_default();
                        writer.write_field(
                            if is_text { inert(cell) } else { cell.into() }.as_bytes(),
                        )?;
                    }
                    writer.write_record(None::<&[u8]>)?;
                }
            }
            Self::Json { output, as_array, rows } => {
                let field =
                    Arc::new(Field::new_struct("row", batch.schema().fields().clone(), false));
                let (objects, options) =
                    (StructArray::from(batch.clone()), Style::Exact.json_options());
                let (mut encoder, mut line) =
                    (make_encoder(&field, &objects, &options)?, Vec::new());
                for row in 0..batch.num_rows() {
                    line.clear();
                    line.extend(
                        if !*as_array {
                            ""
                        } else if *rows == 0 {
                            "[\n"
                        } else {
                            ",\n"
                        }
                        .bytes(),
                    );
                    encoder.encode(row, &mut line);
                    line.extend((!*as_array).then_some(b'\n'));
                    output.write_all(&line)?;
                    *rows += 1;
                }
            }
        }
        Ok(())
    }

    fn finish(self) -> anyhow::Result<()> {
        let mut output = match self {
            Self::Csv(mut writer) => return Ok(writer.flush()?),
            Self::Parquet(writer) => writer.into_inner()?,
            Self::Arrow(writer) => writer.into_inner()?,
            Self::Table(table, mut output) => table.draw(&mut output).map(|()| output)?,
            Self::Json { mut output, as_array, rows } => {
                output.write_all(
                    if !as_array {
                        ""
                    } else if rows == 0 {
                        "[]\n"
                    } else {
                        "\n]\n"
                    }
                    .as_bytes(),
                )?;
                output
            }
        };
        Ok(output.flush()?)
    }
}

/// Text that a spreadsheet will not run.
fn inert(text: &str) -> Cow<'_, str> {
    if looks_like_formula(text) { format!("'{text}").into() } else { text.into() }
}
