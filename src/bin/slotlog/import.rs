//! `slotlog import`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use slotlog::views::{RESERVATION_CHANGES, View};
use slotlog::{Import, Imported, RowCounts, Store};

use crate::args::{Options, wrong_call};
use crate::say;

/// A history with no change for this long is more often an old export than a quiet one.
const LONG_SILENCE: TimeDelta = TimeDelta::days(30);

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
    let mut import = Import::new(&options.store_to_write()?).with_whole_views(args.whole);
    if let Some(time) = options.as_of {
        import = import.with_export_time(time);
    }
    let imported = add(import, options, &args.origin, &args.paths).await?;
    report(options, &imported);
    let doubts = doubts(options, &imported);
    doubts.iter().for_each(|doubt| say(format!("note: {doubt}")));
    let has_effect = |scope: &Imported| {
        scope.rows.new + scope.rows.updated > 0 || !scope.vanished.is_empty() || !doubts.is_empty()
    };
    match imported.iter().find(|scope| has_effect(scope)) {
        Some(scope) => say(format!("To take this back: slotlog restore {}", scope.earlier_commit)),
        None if imported.is_empty() => say("The export has no rows."),
        None => {}
    }
    Ok(())
}

/// What in the rows could make a bill wrong, while there is still time to export again.
fn doubts(options: &Options, imported: &[Imported]) -> Vec<String> {
    let mut doubts = Vec::new();
    if let Some(scope) = imported.iter().find(|scope| scope.has_ties) {
        doubts.push(format!(
            "{} has UPDATEs at one time, whose order is unknown; to keep microseconds, export SELECT TO_JSON_STRING(t) FROM ... AS t",
            scope.view.name()
        ));
    }
    let tomorrow = Utc::now() + TimeDelta::days(1);
    if let Some(scope) = imported.iter().find(|scope| scope.newest > tomorrow) {
        let (view, day) = (scope.view.name(), scope.newest.date_naive());
        doubts.push(format!("{view} has a row of {day}, which is in the future"));
    }
    let changes = imported.iter().filter(|scope| *scope.view == RESERVATION_CHANGES);
    if let Some(Imported { newest, taken: Some(end), .. }) =
        changes.max_by_key(|scope| scope.newest).filter(|_| options.as_of.is_none())
        && *end - *newest > LONG_SILENCE
    {
        doubts.push(format!(
            "the export's newest change is of {}, and it counts as taken on {}; if it is older, bills will run on too long, so take it back and give its time with --as-of",
            newest.date_naive(),
            end.date_naive()
        ));
    }
    doubts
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
    for scopes in imported.chunk_by(|a, b| a.view == b.view) {
        let view = scopes[0].view;
        let by_project = view.is_of_capacity() || scopes.len() <= MOST_LINES;
        let mut lines: BTreeMap<_, (usize, RowCounts)> = BTreeMap::new();
        for scope in scopes {
            let (projects, rows) =
                lines.entry((by_project.then_some(&scope.project), &scope.region)).or_default();
            *projects += 1;
            *rows += scope.rows;
        }
        for ((project, region), (projects, RowCounts { new, updated, known, .. })) in lines {
            let whose =
                project.map_or(format!("{projects} of the projects"), |id| format!("project {id}"));
            say(format!(
                "{} in {whose}, region {region}: {new} new, {updated} updated, {known} already known",
                view.name()
            ));
        }
    }
    for Imported { view, project, region, vanished, .. } in imported {
        if !vanished.is_empty() {
            say(format!(
                "note: {} in project {project}, region {region} no longer has these, which now count as deleted: {}",
                view.name(),
                vanished.join(", ")
            ));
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
    let now = options.as_of.unwrap_or_else(Utc::now);
    for view in slotlog::views::ALL {
        if imported.iter().any(|scope| scope.view == *view && scope.has_expired_rows(now)) {
            say(format!("note: {}", view.retention_note()));
        }
    }
}
