//! The tables of the schema `slotlog` that are not stored.

use serde_json::{Value, json};

use super::reference;
use super::table::{Rows, Table};
use crate::provider::{Catalog, Statement};
use crate::views::Type::{self, Array, Int64, Struct, Timestamp};
use crate::views::{Column, RESERVATION_CHANGES, column};

const STRING: Type = Type::String;
const PROJECT: Column = column("project_id", STRING, "The administration project");
const REGION: Column = column("region", STRING, "The region, in lower case");
const RESERVATION: Column = column("reservation_name", STRING, "The reservation's short name");

pub(super) static TABLES: &[&Table] =
    &[&PERIODS, &EDITS, &FAILOVERS, &GAPS, &PULLS, &reference::VIEWS, &reference::COLUMNS];

#[rustfmt::skip]
static PERIODS: Table = Table {
    name: "reservation_periods",
    meaning: "Each state of each reservation, and when it held",
    columns: || {
        let own = [
            PROJECT, REGION, RESERVATION,
            column("valid_from", Timestamp, "When the state began"),
            column("valid_to", Timestamp, "When the next began or the reservation was deleted; NULL if it still holds"),
            column("ceiling", Int64, "`max_slots`, or else the baseline and the most that can be autoscaled"),
        ];
        let is_setting = |column: &&Column| !["change_timestamp", PROJECT.name, RESERVATION.name].contains(&column.name);
        own.iter().chain(RESERVATION_CHANGES.columns().iter().filter(is_setting)).copied().collect()
    },
    rows: Rows::Periods(include_str!("../../sql/views/reservation_periods.sql")),
};

#[rustfmt::skip]
static EDITS: Table = Table {
    name: "reservation_edits",
    meaning: "Each setting that an UPDATE changed, without the autoscaler's steps",
    columns: || vec![
        column("change_timestamp", Timestamp, "When it was changed"),
        PROJECT, REGION, RESERVATION,
        column("user_email", STRING, "Who changed it"),
        column("setting", STRING, "The column or field, such as `autoscale.max_slots`"),
        column("old_value", STRING, "Its value before; JSON for an array"),
        column("new_value", STRING, "Its value after"),
    ],
    rows: Rows::TimedSql(include_str!("../../sql/views/reservation_edits.sql"), "change_timestamp"),
};

#[rustfmt::skip]
static FAILOVERS: Table = Table {
    name: "failovers",
    meaning: "Each failover, whichever way it went, and what came of it",
    columns: || vec![
        PROJECT, RESERVATION,
        column("start_time", Timestamp, "When it was requested"),
        column("end_time", Timestamp, "When a soft one finished"),
        column("duration_seconds", Int64, "How long that took"),
        column("from_region", STRING, "The old primary, in lower case"),
        column("to_region", STRING, "The new primary"),
        column("failover_mode", STRING, "SOFT or HARD"),
        column("state", STRING, "STARTED or COMPLETED, as BigQuery has it"),
        column("outcome", STRING, "`took effect` if hard; else `completed`, `under way`, or `superseded` by a later one"),
        column("original_region", STRING, "Where the reservation was created"),
    ],
    rows: Rows::Sql(include_str!("../../sql/views/failovers.sql")),
};

#[rustfmt::skip]
static GAPS: Table = Table {
    name: "history_gaps",
    meaning: "Each sign that rows are missing or doubtful",
    columns: || vec![
        column("time", Timestamp, "When it shows"),
        PROJECT, REGION,
        column("view_name", STRING, "The view that is in doubt"),
        column("object", STRING, "The reservation, commitment or assignment"),
        column("kind", STRING, "`no CREATE`, `no DELETE`, `tied UPDATEs`, `vanished`, `lapse`, `contradictory failover`, `missing failover` or `call without change`"),
        column("detail", STRING, "The same in a sentence"),
    ],
    rows: Rows::TimedSql(include_str!("../../sql/views/history_gaps.sql"), "time"),
};

#[rustfmt::skip]
static PULLS: Table = Table {
    name: "pulls",
    meaning: "The last export or sync of each capacity view, and the last sync of each job view",
    columns: || vec![
        PROJECT, REGION,
        column("view_name", STRING, "The view"),
        column("time", Timestamp, "When it was last pulled"),
        column("vanished", Array(&Struct(&[("object", STRING), ("time", Timestamp)])), "The live objects that a whole pull lacked"),
        column("lapses", Array(&Struct(&[("start_time", Timestamp), ("end_time", Timestamp)])), "Each time between two pulls that was longer than retention"),
    ],
    rows: Rows::Listed(pulls),
};

fn pulls(catalog: &Catalog, statement: &Statement) -> Vec<Value> {
    let rows = catalog.pulls(statement).map(|pull| {
        let vanished = pull.vanished.iter().filter(|(_, time)| time.timestamp_micros() <= catalog.now(statement));
        let vanished = vanished.map(|(object, time)| json!({"object": object, "time": time}));
        let lapses = pull.lapses.iter().map(|[start, end]| json!({"start_time": start, "end_time": end}));
        json!({
            "project_id": pull.project, "region": pull.region, "view_name": pull.view, "time": pull.time,
            "vanished": Value::from_iter(vanished), "lapses": Value::from_iter(lapses),
        })
    });
    rows.collect()
}
