//! `slotlog import`.

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use slotlog::views::View;
use slotlog::{Import, Imported, Store};

use crate::args::{Options, wrong_call};
use crate::say;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Exports in any format, folders of them, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    origin: Origin,
    /// The exports have all that their views showed, so a live object that they lack was deleted
    #[arg(long)]
    whole: bool,
}

/// What an export may not say of itself.
#[derive(Debug, clap::Args)]
pub(crate) struct Origin {
    /// The region that the export came from, such as us, for rows that do not tell
    #[arg(long)]
    pub region: Option<String>,
    /// The view that the export came from [default: told by its columns]
    #[arg(long, value_parser = View::named)]
    pub view: Option<&'static View>,
}

pub(crate) async fn run(options: &Options, args: &Args) -> anyhow::Result<()> {
    let import = Import::new(&options.store_to_write()?).with_whole_views(args.whole);
    let imported = add(import, options, &args.origin, &args.paths).await?;
    report(options, &imported);
    match imported.iter().find(|scope| scope.rows.new + scope.rows.updated > 0) {
        Some(scope) => say(format!("To take this back: slotlog restore {}", scope.earlier_commit)),
        None if imported.is_empty() => say("The export has no rows."),
        None => {}
    }
    Ok(())
}

/// A store in memory with the rows of some exports.
pub(crate) async fn into_memory(
    options: &Options,
    origin: &Origin,
    paths: &[PathBuf],
) -> anyhow::Result<Store> {
    let store = Store::in_memory();
    add(Import::new(&store), options, origin, paths).await?;
    Ok(store)
}

async fn add(
    mut import: Import,
    options: &Options,
    origin: &Origin,
    paths: &[PathBuf],
) -> anyhow::Result<Vec<Imported>> {
    if let Some(project) = &options.project {
        import = import.with_project(project);
    }
    if let Some(region) = &origin.region {
        import = import.with_region(region).map_err(wrong_call)?;
    }
    if let Some(view) = origin.view {
        import = import.with_view(view);
    }
    commit(import, async |mut import| {
        for path in paths {
            import = match path.as_os_str() == "-" {
                true => import.add_reader("standard input", std::io::stdin()).await?,
                false => import.add_path(path).await?,
            };
        }
        Ok(import)
    })
    .await
}

/// Commits what `add` adds, and shows how it is going if standard error is a terminal.
pub(crate) async fn commit(
    import: Import,
    add: impl AsyncFnOnce(Import) -> slotlog::Result<Import>,
) -> anyhow::Result<Vec<Imported>> {
    let style = ProgressStyle::with_template("{spinner} {msg} {human_pos} rows ({elapsed})")?;
    let bar = ProgressBar::new_spinner()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
        .with_message("Reading");
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    let counter = bar.clone();
    let import = add(import.with_progress(move |rows| counter.inc(rows))).await?;
    bar.suspend(|| import.warnings().iter().for_each(|warning| say(format!("warning: {warning}"))));
    bar.set_message("Merging");
    Ok(import.commit().await?)
}

pub(crate) fn report_counts(imported: &[Imported]) {
    /// Jobs can be of thousands of projects.
    const MOST_LINES: usize = 10;
    for own in imported.chunk_by(|a, b| a.view == b.view) {
        let (listed, others) =
            own.split_at(if own[0].view.is_of_capacity() || own.len() <= MOST_LINES {
                own.len()
            } else {
                0
            });
        let line = |place: String, scopes: &[Imported]| {
            let sum = |count: fn(&Imported) -> u64| scopes.iter().map(count).sum::<u64>();
            let (new, updated, known) =
                (sum(|own| own.rows.new), sum(|own| own.rows.updated), sum(|own| own.rows.known));
            say(format!(
                "{} in {place}: {new} new, {updated} updated, {known} already known",
                own[0].view.name()
            ));
        };
        for scope in listed {
            line(
                format!("project {}, region {}", scope.project, scope.region),
                std::slice::from_ref(scope),
            );
        }
        for (region, scopes) in
            itertools::Itertools::into_group_map_by(others.iter().cloned(), |own| {
                own.region.clone()
            })
            .into_iter()
            .collect::<std::collections::BTreeMap<_, _>>()
        {
            line(format!("{} of the projects, region {region}", scopes.len()), &scopes);
        }
    }
    if let Some(unknown) = imported.iter().find(|scope| !scope.has_known_region()) {
        say(format!(
            "note: {} is not a region that slotlog knows of; check its spelling",
            unknown.region
        ));
    }
}

pub(crate) fn report(options: &Options, imported: &[Imported]) {
    report_counts(imported);
    let now = options.as_of.unwrap_or_else(chrono::Utc::now);
    for view in slotlog::views::ALL {
        if imported.iter().any(|scope| scope.view == *view && scope.has_expired_rows(now)) {
            say(format!("note: {}", view.retention_note()));
        }
    }
}
