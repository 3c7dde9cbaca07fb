//! Queries that need more memory than they are allowed.

use slotlog::{Catalog, Generator, Import, Session, Store};

use crate::scan::metric;
use crate::support::{googlesql, lines};

#[tokio::test(flavor = "multi_thread")]
async fn a_large_sort_or_join_spills_and_finishes() {
    let store = Store::in_memory();
    Generator::new(200_000).add_to(Import::new(&store)).await.unwrap().commit().await.unwrap();
    let mut session = Session::with_memory_limit(Catalog::new(&store), 32 << 20).unwrap();
    for sql in [
        "SELECT user_email, edition, project_id, region, change_timestamp FROM slotlog.reservation_changes
         ORDER BY autoscale.current_slots, change_timestamp, reservation_name",
        "SELECT COUNT(*), MAX(a.user_email || b.edition), MIN(a.project_id || b.region)
         FROM slotlog.reservation_changes a JOIN slotlog.reservation_changes b USING (change_timestamp)",
    ] {
        let mut run = async |sql: &str| lines(&session.sql(sql).await.unwrap().collect().await.unwrap());
        assert!(run(sql).await == googlesql(&Catalog::new(&store), sql).await, "{sql}");
        let plan = run(&format!("EXPLAIN ANALYZE {sql}")).await.concat();
        let mut sorts = plan.split(" SortExec").skip(1);
        assert!(sorts.any(|sort| metric(sort, "spill_count") > 0.0), "{plan}");
    }
}
