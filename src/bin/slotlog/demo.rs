//! `slotlog demo`.

use slotlog::{Catalog, Import, Retention, Session, Store};

use crate::args::Options;
use crate::{generate, output, say};

const ROWS: u64 = 20_000;
const PROJECT: &str = "admin-project";

/// Each begins with its question, as a comment.
const QUERIES: [&str; 6] = [
    include_str!("../../../sql/current_state.sql"),
    include_str!("../../../sql/who_changed_what.sql"),
    include_str!("../../../sql/autoscale_slot_hours.sql"),
    include_str!("../../../sql/idle_capacity.sql"),
    include_str!("../../../sql/chargeback.sql"),
    include_str!("../../../sql/failover_durations.sql"),
];

pub(crate) async fn run(options: &Options) -> anyhow::Result<()> {
    let store = match &options.store {
        Some(folder) => Store::open_or_create(folder).await?,
        None => Store::in_memory(),
    };
    let project = options.project.as_deref().unwrap_or(PROJECT);
    let holdings = Catalog::new(&store).status(0).await?.holdings;
    if !holdings.iter().any(|holding| holding.project == project) {
        anyhow::ensure!(
            holdings.is_empty(),
            "{} holds a history already, and the demo's made-up rows would count in its bills; give --store a new folder",
            options.store_folder().display()
        );
        generate::generator(options, ROWS)
            .with_project(project)
            .add_to(Import::new(&store))
            .await?
            .commit()
            .await?;
        say(format!(
            "Made up a year of history: {ROWS} changes to reservations, with commitments, assignments, failovers and recent jobs."
        ));
    }

    let mut session = Session::new(options.catalog(&store, Retention::On)?.with_project(project));
    for query in QUERIES {
        say(format!("\n{}", query.lines().next().unwrap_or_default().trim_start_matches("-- ")));
        output::print(session.sql(query).await?, options.format()).await?;
    }
    say("\nThese queries are in the sql folder. To ask your own:");
    let folder =
        options.store.as_ref().map_or("demo-store".into(), |folder| folder.display().to_string());
    if options.store.is_none() {
        say(format!("  slotlog demo --store {folder}"));
    }
    let sql = format!("  slotlog sql --store {folder} --project {project}");
    say(format!("{sql} -f sql/current_state.sql"));
    say(format!(
        "{sql} 'SELECT * FROM `region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES LIMIT 5'"
    ));
    Ok(())
}
