//! `slotlog generate`.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueEnum;
use slotlog::views::{RESERVATION_CHANGES, View};
use slotlog::{Catalog, Generator, Import};

use crate::args::{Options, wrong_call};
use crate::import;
use crate::output::{Format, Writer};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// How many changes to reservations
    #[arg(long, default_value_t = 100_000)]
    rows: u64,
    /// The same seed and --as-of give the same rows
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How long the history is
    #[arg(long, default_value_t = 365)]
    days: u32,
    /// How many reservations [default: more for more rows]
    #[arg(long)]
    reservations: Option<u64>,
    /// About how many rows of JOBS_TIMELINE [default: as many as --rows, up to 100000]
    #[arg(long, value_name = "ROWS")]
    job_seconds: Option<u64>,
    /// Write one view to this file, or - for standard output, in --format or as its name ends
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The view to write [default: RESERVATION_CHANGES]
    #[arg(long, value_parser = View::named, requires = "output")]
    view: Option<&'static View>,
}

pub(crate) async fn run(options: &Options, args: &Args) -> anyhow::Result<()> {
    let mut generator = generator(options, args.rows).with_seed(args.seed).with_days(args.days);
    if let Some(reservations) = args.reservations {
        generator = generator.with_reservations(reservations);
    }
    if let Some(job_seconds) = args.job_seconds {
        generator = generator.with_job_seconds(job_seconds);
    }
    let view = args.view.unwrap_or(&RESERVATION_CHANGES);
    let batches = generator.batches(view).map_err(wrong_call)?;
    let Some(path) = &args.output else {
        let store = options.store_to_write()?;
        if options.store.is_none() && !Catalog::new(&store).status(0).await?.holdings.is_empty() {
            bail!(
                "{} holds a history already; to add made-up rows to it, name it with --store",
                options.store_folder().display()
            );
        }
        let imported =
            import::commit(Import::new(&store), async |own| generator.add_to(own).await).await?;
        import::report(options, &imported);
        return Ok(());
    };

    let format = options.format.or_else(|| format_of(path));
    let format = format.ok_or_else(|| {
        wrong_call(
            "give --format, or an --output that ends in .parquet, .jsonl, .json, .csv or .arrow",
        )
    })?;
    let mut writer = match path.as_os_str() == "-" {
        true => Writer::to_stdout(view.archive_schema(), format)?,
        false => Writer::new(
            File::create(path).with_context(|| path.display().to_string())?,
            view.archive_schema(),
            format,
        )?,
    };
    batches.into_iter().try_for_each(|batch| writer.write(&batch))?;
    writer.finish()
}

/// A generator with the project and the end that the options give.
pub(crate) fn generator(options: &Options, rows: u64) -> Generator {
    let generator = Generator::new(rows).with_end(options.as_of.unwrap_or_else(chrono::Utc::now));
    match &options.project {
        Some(project) => generator.with_project(project),
        None => generator,
    }
}

fn format_of(path: &Path) -> Option<Format> {
    match path.extension()?.to_str()? {
        "ndjson" => Some(Format::Jsonl),
        extension => Format::from_str(extension, true).ok(),
    }
}
