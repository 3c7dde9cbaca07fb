//! Runs a query, and writes its result as it comes.

mod cells;
mod lines;
mod sink;
mod table;
mod writer;

use clap::ValueEnum;
use futures::TryStreamExt;
use slotlog::datafusion::dataframe::DataFrame;
use slotlog::datafusion::logical_expr::LogicalPlan;

pub(crate) use self::sink::{PipeClosed, print_text, printable};
pub(crate) use self::writer::Writer;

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
        writer.fit(self.width);
        let mut rows = 0;
        while let Some(batch) = next {
            writer.write(&batch.slice(0, batch.num_rows().min(self.rows.saturating_sub(rows))))?;
            rows += batch.num_rows();
            next = batches.try_next().await.map_err(slotlog::Error::from)?;
        }
        writer.finish().map(|()| rows)
    }
}
