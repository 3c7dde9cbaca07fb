//! The manual, against the product.

use std::fs;

use slotlog::{Catalog, Store};

use crate::support::googlesql;

/// Set `UPDATE_MANUAL` to write the page anew.
#[tokio::test]
async fn the_reference_page_is_what_sql_says_of_the_columns() {
    let sql = r"
        WITH own AS (
          SELECT * FROM slotlog.views
          WHERE NOT REGEXP_CONTAINS(table_name, '_BY_(USER|ORGANIZATION)')
            AND (table_schema != 'slotlog' OR UPPER(table_name) NOT IN (SELECT table_name FROM slotlog.views))
        )
        SELECT FORMAT('## %s\n\n%s.\n\n| Column | Type | Meaning |\n|---|---|---|\n%s\n',
          IF(table_schema = 'slotlog', 'slotlog.', '') || table_name, own.meaning,
          STRING_AGG(FORMAT('| `%s` | `%s` | %s |', column_name, data_type, c.meaning), '\n' ORDER BY ordinal_position))
        FROM own JOIN slotlog.columns c USING (table_schema, table_name)
        GROUP BY table_schema, table_name, own.meaning
        ORDER BY table_schema, table_name";
    let sections = googlesql(&Catalog::new(&Store::in_memory()), sql).await.join("\n");
    let page = format!(
        "# Columns\n\nThe same as `SELECT * FROM slotlog.columns`. [The views](views.md) says what the archive tables add, and\nwhat the `_BY_USER` and `_BY_ORGANIZATION` views lack.\n\n{sections}"
    );
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/columns.md");
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run this test with UPDATE_MANUAL=1");
}
