//! `slotlog sync`.

use std::time::{Duration, Instant};

use slotlog::{BigQuery, Store, Syncer};

use crate::args::{Options, wrong_call};
use crate::{import, say};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The regions to pull, such as us eu; a failover shows only in the one that it went to
    #[arg(long, required = true, num_args = 1.., value_delimiter = ',')]
    region: Vec<String>,
    /// A job view to pull too, such as JOBS or JOBS_TIMELINE_BY_ORGANIZATION
    #[arg(long, value_delimiter = ',')]
    view: Vec<String>,
    /// Go on pulling this often, such as 60s, 15m or 6h
    #[arg(long, value_name = "DURATION", value_parser = crate::args::duration)]
    every: Option<Duration>,
    /// The project that runs the queries, and pays for them [default: --project]
    #[arg(long, value_name = "PROJECT")]
    billing_project: Option<String>,
    /// Another server than BigQuery's
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
}

pub(crate) async fn run(options: &Options, args: &Args) -> anyhow::Result<()> {
    let project = options
        .project
        .as_ref()
        .ok_or_else(|| wrong_call("name the project to pull with --project"))?;
    let mut syncer = Syncer::new(project, &args.region).map_err(wrong_call)?;
    for view in &args.view {
        syncer = syncer.with_view(view).map_err(wrong_call)?;
    }
    if let Some(project) = &args.billing_project {
        syncer = syncer.with_billing_project(project).map_err(wrong_call)?;
    }
    let bigquery =
        BigQuery::connect(args.endpoint.as_deref(), crate::args::variable("SLOTLOG_ACCESS_TOKEN"))
            .await?;
    let store = options.store_to_write()?;
    loop {
        let (started, outcome) = (Instant::now(), pull(&syncer, &bigquery, &store).await);
        let Some(every) = args.every else {
            return outcome;
        };
        outcome.unwrap_or_else(|error| say(format!("error: {error:#}")));
        tokio::time::sleep(every.saturating_sub(started.elapsed())).await;
    }
}

async fn pull(syncer: &Syncer, bigquery: &BigQuery, store: &Store) -> anyhow::Result<()> {
    let report = syncer.run(bigquery, store).await?;
    import::report_counts(&report.imported);
    if report.imported.is_empty() && report.failures.is_empty() {
        say("There are no new rows.");
    }
    report.warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
    report.failures.iter().for_each(|(view, error)| say(format!("error: {view}: {error}")));
    anyhow::ensure!(
        report.failures.is_empty(),
        "{} of the views could not be pulled",
        report.failures.len()
    );
    Ok(())
}
