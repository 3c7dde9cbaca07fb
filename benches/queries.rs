//! Times queries on a generated history, and prints how many rows each decodes from a cold cache.
//!
//! `SLOTLOG_BENCH_ROWS` sets the size, which is otherwise ten million.

use criterion::Criterion;
use datafusion::physical_plan::{ExecutionPlan, collect};
use slotlog::{Catalog, Generator, Import, Retention, Session, Store};

/// Each query follows a comment that names it.
const QUERIES: &str = include_str!("queries.sql");

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let rows = std::env::var("SLOTLOG_BENCH_ROWS").map_or(Ok(10_000_000), |rows| rows.parse())?;
    let (runtime, folder) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
    runtime.block_on(async {
        let history = Generator::new(rows).with_end("2027-01-01T00:00:00Z".parse()?);
        history.add_to(Import::new(&Store::open_or_create(&folder).await?)).await?.commit().await?;
        Result::Ok(())
    })?;

    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    for (name, sql) in QUERIES.split("-- ").filter_map(|query| query.split_once('\n')) {
        let store = runtime.block_on(Store::open(&folder))?;
        let mut session = Session::new(Catalog::new(&store).with_retention(Retention::Off));
        session.set_parameter("name", "analytics-etl")?;
        let decoded = runtime.block_on(run(&mut session, sql))?;
        println!(
            "{name}: decodes {decoded} of {rows} rows ({:.2}%)",
            decoded as f64 * 100.0 / rows as f64
        );
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| runtime.block_on(run(&mut session, sql)).expect("it ran before"))
        });
    }
    criterion.final_summary();
    Ok(())
}

/// Runs a query from its text to its batches, and returns how many rows it decoded.
async fn run(session: &mut Session, sql: &str) -> Result<usize> {
    let query = session.sql(sql).await?;
    let plan = query.create_physical_plan().await?;
    std::hint::black_box(collect(std::sync::Arc::clone(&plan), query.task_ctx().into()).await?);
    Ok(decoded(plan.as_ref()))
}

fn decoded(plan: &dyn ExecutionPlan) -> usize {
    let own = plan
        .metrics()
        .and_then(|metrics| metrics.sum_by_name("rows_decoded"))
        .map_or(0, |rows| rows.as_usize());
    own + plan.children().into_iter().map(|child| decoded(child.as_ref())).sum::<usize>()
}
