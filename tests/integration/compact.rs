//! Compaction leaves fewer blocks, and every row as it was.

use datafusion::arrow::array::RecordBatch;
use rand::prelude::*;
use slotlog::views::RESERVATION_CHANGES;
use slotlog::{Catalog, Generator, Import, Store};

use crate::scan::metric;
use crate::support::{archive, host, query, time};

const ALL: &str =
    "SELECT * FROM slotlog.reservation_changes ORDER BY reservation_name, change_timestamp";

/// A history in time order, in one store.
async fn history(seed: u64) -> (Store, RecordBatch) {
    let store = Store::in_memory();
    let generator = Generator::new(1_200).with_seed(seed).with_end(time("2026-03-01T00:00:00Z"));
    generator.add_to(Import::new(&store)).await.unwrap().commit().await.unwrap();
    let sql = "SELECT * FROM slotlog.reservation_changes ORDER BY change_timestamp";
    let batches = host(&Catalog::new(&store)).sql(sql).await.unwrap().collect().await.unwrap();
    let schema = RESERVATION_CHANGES.archive_schema();
    (store, datafusion::arrow::compute::concat_batches(&schema, &batches).unwrap())
}

fn pieces(rows: &RecordBatch) -> Vec<RecordBatch> {
    let piece = |row: usize| rows.slice(row, 20.min(rows.num_rows() - row));
    (0..rows.num_rows()).step_by(20).map(piece).collect()
}

async fn add(store: &Store, rows: RecordBatch) {
    Import::new(store).add_batches([rows]).await.unwrap().commit().await.unwrap();
}

async fn blocks(store: &Store) -> f64 {
    metric(&query(&host(&Catalog::new(store)), &format!("EXPLAIN {ALL}")).await.concat(), "blocks")
}

#[tokio::test]
async fn appends_compact_by_themselves_and_a_full_compaction_does_the_rest() {
    let ((whole, rows), store) = (history(0).await, Store::in_memory());
    for piece in pieces(&rows) {
        add(&store, piece).await;
    }
    assert!(blocks(&store).await <= 4.0 * blocks(&whole).await);
    let earlier =
        host(&Catalog::new(&store)).sql(ALL).await.unwrap().create_physical_plan().await.unwrap();

    store.compact().await.unwrap();
    assert!(!store.compact().await.unwrap());
    assert_eq!(blocks(&store).await, blocks(&whole).await);
    assert_eq!(archive(&store, ALL).await, archive(&whole, ALL).await);
    let batches = datafusion::physical_plan::collect(earlier, Default::default()).await.unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), rows.num_rows());
}

#[tokio::test(flavor = "multi_thread")]
async fn imports_in_any_order_lose_nothing_to_compactions_beside_them() {
    for seed in 0..3 {
        let ((whole, rows), store) = (history(seed).await, Store::in_memory().with_block_rows(32));
        let mut pieces = pieces(&rows);
        pieces.shuffle(&mut StdRng::seed_from_u64(seed));
        for (index, piece) in pieces.into_iter().enumerate() {
            tokio::join!(add(&store, piece), async {
                if index % 9 == 0 {
                    store.compact().await.unwrap();
                }
            });
        }
        assert_eq!(archive(&store, ALL).await, archive(&whole, ALL).await);
    }
}
