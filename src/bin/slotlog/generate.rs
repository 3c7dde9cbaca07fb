//! `slotlog generate`.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, bail};
use clap::ValueEnum;
use slotlog::views::RESERVATION_CHANGES;
use slotlog::{Catalog, Generator, Import, Store};

use crate::args::{GenerateArgs, Options, wrong_call};
use crate::import;
use crate::output::{Format, Writer};

pub(crate) async fn run(options: &Options, args: &GenerateArgs) -> anyhow::Result<()> {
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
        let store = Store::open_or_create(options.store_folder()).await?;
        if options.store.is_none() && !Catalog::new(&store).status().await?.holdings.is_empty() {
            bail!(
                "{} holds a history already; to add made-up rows to it, name it with --store",
                options.store_folder().display()
            );
        }
        import::report(options, &generator.add_to(Import::new(&store)).await?.commit().await?);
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
