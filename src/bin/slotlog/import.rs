//! `slotlog import`.

use std::path::PathBuf;

use slotlog::{Import, Imported, Store};

use crate::args::{ImportArgs, Options, Origin, wrong_call};
use crate::say;

pub(crate) async fn run(options: &Options, args: &ImportArgs) -> anyhow::Result<()> {
    let store = Store::open_or_create(options.store_folder()).await?;
    let imported = import(&store, options, &args.origin, &args.paths).await?;
    if imported.is_empty() {
        say("The export has no rows.");
    }
    report(options, &imported);
    Ok(())
}

pub(crate) async fn import(
    store: &Store,
    options: &Options,
    origin: &Origin,
    paths: &[PathBuf],
) -> anyhow::Result<Vec<Imported>> {
    let mut import = Import::new(store);
    if let Some(project) = &options.project {
        import = import.with_project(project);
    }
    if let Some(region) = &origin.region {
        import = import.with_region(region).map_err(wrong_call)?;
    }
    if let Some(view) = origin.view {
        import = import.with_view(view);
    }
    for path in paths {
        import = match path.as_os_str() == "-" {
            true => import.add_reader("standard input", std::io::stdin()).await?,
            false => import.add_path(path).await?,
        };
    }
    Ok(import.commit().await?)
}

pub(crate) fn report(options: &Options, imported: &[Imported]) {
    for Imported { view, project, region, rows, .. } in imported {
        say(format!(
            "{} in project {project}, region {region}: {} new, {} updated, {} already known",
            view.name(),
            rows.new,
            rows.updated,
            rows.known
        ));
    }
    if let Some(unknown) = imported.iter().find(|scope| !scope.has_known_region()) {
        say(format!(
            "note: {} is not a region that slotlog knows of; check its spelling",
            unknown.region
        ));
    }
    let now = options.as_of.unwrap_or_else(chrono::Utc::now);
    for view in slotlog::views::ALL {
        if imported.iter().any(|scope| scope.view == *view && scope.has_expired_rows(now)) {
            note_retention(view);
        }
    }
}

pub(crate) fn note_retention(view: &slotlog::views::View) {
    say(format!(
        "note: retention hides rows of {} that BigQuery forgets after {} days; to see them, use --retention off or slotlog.{}",
        view.name(),
        view.retention_days(),
        view.name().to_lowercase(),
    ));
}
