//! `slotlog status`.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use slotlog::datafusion::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray,
};
use slotlog::{Retention, Store};

use crate::args::Options;
use crate::output::{Format, Writer};

pub(crate) async fn run(options: &Options, commits: usize) -> anyhow::Result<()> {
    let store = Store::open(options.store_folder()).await?;
    let status = options.catalog(&store, Retention::Off)?.status(commits).await?;
    let holdings = || {
        status.holdings.iter().filter(|holding| {
            options.project.as_ref().is_none_or(|project| *project == holding.project)
        })
    };
    let holdings = [
        ("project_id", texts(holdings().map(|holding| holding.project.as_str()))),
        ("region", texts(holdings().map(|holding| holding.region.as_str()))),
        ("view", texts(holdings().map(|holding| holding.view.name()))),
        ("rows", counts(holdings().map(|holding| holding.rows))),
        ("first", times(holdings().map(|holding| Some(holding.first)))),
        ("last", times(holdings().map(|holding| Some(holding.last)))),
        ("pulled", times(holdings().map(|holding| holding.pulled))),
    ];
    print(holdings, options.format())?;

    // The other formats are for programs, which expect one table.
    if options.format() == Format::Table && !status.commits.is_empty() {
        let commits = || status.commits.iter();
        let commits = [
            ("commit", counts(commits().map(|commit| commit.number))),
            ("time", times(commits().map(|commit| Some(commit.time)))),
            ("summary", texts(commits().map(|commit| commit.summary.as_str()))),
        ];
        print(commits, Format::Table)?;
    }
    Ok(())
}

fn print<const N: usize>(columns: [(&str, ArrayRef); N], format: Format) -> anyhow::Result<()> {
    let batch = RecordBatch::try_from_iter(columns)?;
    let mut writer = Writer::to_stdout(batch.schema(), format)?;
    writer.write(&batch)?;
    writer.finish()
}

fn texts<'a>(values: impl Iterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

fn counts(values: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.map(|count| count as i64)))
}

fn times(values: impl Iterator<Item = Option<DateTime<Utc>>>) -> ArrayRef {
    Arc::new(
        TimestampMicrosecondArray::from_iter(values.map(|time| Some(time?.timestamp_micros())))
            .with_timezone("UTC"),
    )
}
