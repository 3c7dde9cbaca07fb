//! `slotlog bill`, `report` and `metrics`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use chrono::{DateTime, Utc};
use slotlog::{Bill, Grouping, Report, Retention};

use crate::args::{Options, wrong_call};
use crate::output::{self, Writer};
use crate::say;

#[derive(Debug, clap::Args)]
pub(crate) struct BillArgs {
    /// Where the window begins; a bare date is in US Pacific time, as on the invoice
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: DateTime<Utc>,
    /// Where it ends, not included
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: DateTime<Utc>,
    /// Divide the lines by day, month, reservation or consumer
    #[arg(long, value_name = "GROUP")]
    by: Option<Grouping>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ReportArgs {
    /// The file to write, or - for standard output
    #[arg(long, short, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    /// Where it begins; a bare date is in US Pacific time [default: where the history does]
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<DateTime<Utc>>,
    /// Where it ends [default: at the last export or sync]
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<DateTime<Utc>>,
}

fn time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    slotlog::text::parse_billing_time(text).ok_or(crate::args::EXPECTED_TIME)
}

pub(crate) async fn bill(options: &Options, args: &BillArgs) -> anyhow::Result<()> {
    let bill = Bill::new(args.from, args.to).map_err(wrong_call)?.by(args.by.unwrap_or_default());
    let catalog = options.catalog(&options.store()?, Retention::Off)?;
    let (lines, notes) = bill.with_prices(options.prices()?).estimate(&catalog).await?;
    let mut writer = Writer::to_stdout(lines.schema(), options.format())?;
    writer.write(&lines)?;
    writer.finish()?;
    notes.iter().for_each(|note| say(format!("note: {note}")));
    Ok(())
}

pub(crate) async fn report(options: &Options, args: &ReportArgs) -> anyhow::Result<()> {
    let mut report = Report::default();
    (report.from, report.to, report.prices) = (args.from, args.to, options.prices()?);
    write(&args.output, &report.html(&options.catalog(&options.store()?, Retention::Off)?).await?)?;
    if args.output != Path::new("-") {
        say(format!("Wrote {}", args.output.display()));
    }
    Ok(())
}

pub(crate) async fn metrics(options: &Options, output: &Path) -> anyhow::Result<()> {
    write(output, &options.catalog(&options.store()?, Retention::Off)?.metrics().await?)
}

/// Replaces a file at once, so that whatever polls it never reads half.
fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    if path == "-" {
        return output::print_text(text);
    }
    let write = || {
        let earlier = path.symlink_metadata().ok();
        if earlier.as_ref().is_some_and(|own| !own.is_file()) {
            return std::fs::write(path, text);
        }
        let beside = path.with_added_extension(format!("{}.tmp", std::process::id()));
        let mut file = File::create(&beside)?;
        // A file that only its owner could read stays so.
        earlier.map_or(Ok(()), |earlier| file.set_permissions(earlier.permissions()))?;
        file.write_all(text.as_bytes())?;
        std::fs::rename(&beside, path)
    };
    write().with_context(|| path.display().to_string())
}
