//! Joins a view to a table of the host's own, in DataFusion's SQL and then in GoogleSQL.
//!
//! Run it with `cargo run --example embed`.

use datafusion::prelude::SessionContext;
use slotlog::{Catalog, Generator, Import, Session, Store};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = SessionContext::new();
    let budgets = "CREATE TABLE budgets (reservation TEXT, slots BIGINT)
                   AS VALUES ('analytics-etl', 500), ('marketing-adhoc', 2000)";
    context.sql(budgets).await?;

    // A real host would use `Store::open("slotlog-store")`.
    let store = Store::in_memory();
    let history = Generator::new(5_000).with_project("admin");
    history.add_to(Import::new(&store)).await?.commit().await?;

    let catalog = Catalog::new(&store);
    catalog.register(&context)?;
    let peaks = r#"
        SELECT reservation, slots AS budget, max(autoscale['current_slots']) AS peak
        FROM budgets JOIN admin."region-us".reservation_changes ON reservation_name = reservation
        GROUP BY 1, 2 ORDER BY 1"#;
    context.sql(peaks).await?.show().await?;

    let over_budget = "
        SELECT reservation, COUNTIF(autoscale.current_slots > slots) / COUNT(*) AS share_over_budget
        FROM budgets JOIN admin.`region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES
          ON reservation_name = reservation
        GROUP BY 1 ORDER BY 1";
    Session::with_context(catalog, &context).sql(over_budget).await?.show().await?;
    Ok(())
}
