//! Writes batches in each of the formats.

use super::Format;
use super::lines;
use super::sink::{PipeClosed, Sink, Terminal, unbuffered_stdout};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use slotlog::datafusion::arrow::array::RecordBatch;
use slotlog::datafusion::arrow::datatypes::SchemaRef;
use slotlog::datafusion::arrow::ipc::writer::StreamWriter;
use slotlog::datafusion::parquet::arrow::ArrowWriter;
use slotlog::datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use slotlog::datafusion::parquet::basic::{Compression, ZstdLevel};
use slotlog::datafusion::parquet::file::properties::WriterProperties;

use super::table::Table;

type Output = BufWriter<Sink>;

pub(crate) struct Writer {
    encoding: Encoding,
    closed: Arc<AtomicBool>,
}

enum Encoding {
    Table(Table, Output),
    Csv(Output),
    Jsonl(Output),
    Json { output: Output, is_empty: bool },
    Parquet(Box<ArrowWriter<Output>>),
    Arrow(Box<StreamWriter<Output>>),
}

impl Writer {
    pub(crate) fn to_stdout(schema: SchemaRef, format: Format) -> anyhow::Result<Self> {
        if !io::IsTerminal::is_terminal(&io::stdout()) {
            return Self::new(unbuffered_stdout()?, schema, format);
        }
        anyhow::ensure!(
            !format.holds_one_result(),
            "this format is not text; send the output to a file or a pipe"
        );
        Self::new(Terminal::default(), schema, format)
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

    /// Has a table that is wider than `room` drawn as a block for each row.
    pub(super) fn fit(&mut self, room: usize) {
        if let Encoding::Table(table, _) = &mut self.encoding {
            table.fit(room);
        }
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
    fn new(mut output: Output, schema: SchemaRef, format: Format) -> anyhow::Result<Self> {
        Ok(match format {
            Format::Table => Self::Table(Table::new(&schema, usize::MAX), output),
            Format::Vertical => Self::Table(Table::new(&schema, 0), output),
            Format::Json => Self::Json { output, is_empty: true },
            Format::Jsonl => Self::Jsonl(output),
            Format::Arrow => Self::Arrow(Box::new(StreamWriter::try_new(output, &schema)?)),
            Format::Csv => {
                output.write_all(&lines::csv_header(&schema)?)?;
                Self::Csv(output)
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
            Self::Csv(output) => {
                lines::in_parallel(batch, lines::csv, |text| output.write_all(text))?
            }
            Self::Jsonl(output) => lines::in_parallel(
                batch,
                |rows| lines::json(rows, "", "\n"),
                |text| output.write_all(text),
            )?,
            Self::Json { output, is_empty } => {
                lines::in_parallel(
                    batch,
                    |rows| lines::json(rows, ",\n", ""),
                    |text| {
                        // The first row has the array's bracket in place of a comma.
                        output.write_all(if std::mem::take(is_empty) { b"[" } else { b"," })?;
                        output.write_all(&text[1..])
                    },
                )?
            }
        }
        Ok(())
    }

    fn finish(self) -> anyhow::Result<()> {
        let mut output = match self {
            Self::Csv(output) | Self::Jsonl(output) => output,
            Self::Parquet(writer) => writer.into_inner()?,
            Self::Arrow(writer) => writer.into_inner()?,
            Self::Table(table, mut output) => table.draw(&mut output).map(|()| output)?,
            Self::Json { mut output, is_empty } => {
                output.write_all(if is_empty { b"[]\n" } else { b"\n]\n" }).map(|()| output)?
            }
        };
        Ok(output.flush()?)
    }
}
