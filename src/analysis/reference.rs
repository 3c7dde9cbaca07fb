//! `slotlog.views` and `slotlog.columns`: the definitions, as tables.

use serde_json::{Value, json};

use super::table::{Rows, Table};
use super::tables::TABLES;
use crate::views::Type::{self, Int64};
use crate::views::{self, ARCHIVE_COLUMNS, Column, Served, column};

const STRING: Type = Type::String;

#[rustfmt::skip]
pub(super) static VIEWS: Table = Table {
    name: "views",
    meaning: "Each view and table that can be queried",
    columns: || vec![
        column("table_schema", STRING, "INFORMATION_SCHEMA or slotlog"),
        column("table_name", STRING, "Its name"),
        column("permission", STRING, "What it takes to read it under a policy"),
        column("meaning", STRING, "What a row is"),
    ],
    rows: Rows::Listed(|_, _| views()),
};

#[rustfmt::skip]
pub(super) static COLUMNS: Table = Table {
    name: "columns",
    meaning: "Each column of each view and table",
    columns: || vec![
        column("table_schema", STRING, "INFORMATION_SCHEMA or slotlog"),
        column("table_name", STRING, "The view or table"),
        column("ordinal_position", Int64, "The column's place, from 1"),
        column("column_name", STRING, "Its name"),
        column("data_type", STRING, "Its GoogleSQL type"),
        column("meaning", STRING, "What it holds"),
    ],
    rows: Rows::Listed(|_, _| columns()),
};

struct Entry {
    schema: &'static str,
    name: String,
    permission: Option<&'static str>,
    meaning: String,
    columns: Vec<Column>,
}

fn entries() -> impl Iterator<Item = Entry> {
    let served = Served::all().map(|view| Entry {
        schema: "INFORMATION_SCHEMA",
        name: view.name(),
        permission: Some(view.permission().name),
        meaning: view.meaning(),
        columns: view.columns(),
    });
    let archives = views::ALL.iter().map(|view| Entry {
        schema: "slotlog",
        name: view.name().to_ascii_lowercase(),
        permission: Some(view.permission.name),
        meaning: view.meaning.to_owned(),
        columns: [view.columns(), &ARCHIVE_COLUMNS].concat(),
    });
    let analyses = TABLES.iter().map(|table| Entry {
        schema: "slotlog",
        name: table.name.to_owned(),
        permission: None,
        meaning: table.meaning.to_owned(),
        columns: (table.columns)(),
    });
    served.chain(archives).chain(analyses)
}

fn views() -> Vec<Value> {
    let rows = entries().map(|Entry { schema, name, permission, meaning, .. }| {
        json!({"table_schema": schema, "table_name": name, "permission": permission, "meaning": meaning})
    });
    rows.collect()
}

fn columns() -> Vec<Value> {
    let rows = entries().flat_map(|Entry { schema, name, columns, .. }| {
        columns.into_iter().zip(1..).map(move |(column, position)| {
            json!({
                "table_schema": schema,
                "table_name": name,
                "ordinal_position": position,
                "column_name": column.name,
                "data_type": column.data_type.to_string(),
                "meaning": column.meaning,
            })
        })
    });
    rows.collect()
}
