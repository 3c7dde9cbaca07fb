//! The forms that an export may take, and what is said of a bad one.

use std::io::Cursor;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Float64Array, LargeStringArray, NullArray, RecordBatch, TimestampNanosecondArray,
};
use datafusion::parquet::arrow::ArrowWriter;
use serde_json::json;
use slotlog::{Catalog, Import, Store};

use crate::support::{archive, assert_contains, change, store_of, try_import, with};

async fn read(file: impl Into<Vec<u8>>, columns: &str) -> Vec<String> {
    let store = Store::in_memory();
    try_import(&store, file).await.unwrap();
    archive(&store, &format!("SELECT {columns} FROM slotlog.reservation_changes")).await
}

/// The error for a file, which must leave the store empty.
async fn refusal(file: impl Into<Vec<u8>>) -> String {
    let store = Store::in_memory();
    let error = try_import(&store, file).await.unwrap_err();
    assert!(Catalog::new(&store).status(10).await.unwrap().commits.is_empty());
    error.to_string()
}

const HEADER: &str = "change_timestamp,project_id,reservation_name,action,slot_capacity";

#[tokio::test]
async fn every_form_of_a_row_gives_the_same_row() {
    let strings = json!({
        "change_timestamp": "2026-03-15 14:20:00", "project_id": "p", "reservation_name": "r", "action": "CREATE",
        "ignore_idle_slots": "false", "autoscale": {"current_slots": "0", "max_slots": "400"}, "user_email": "",
        "labels": [{"key": "env", "value": "prod"}], "reservation_group_path": ["a", "b"], "primary_location": "US",
    });
    let typed = r#"{"changeTimestamp": 1773584400000, "PROJECT_ID": "p", "reservationName": "r", "action": "CREATE",
        "ignoreIdleSlots": false, "autoscale": {"currentSlots": 0, "maxSlots": 400}, "userEmail": null,
        "labels": [{"value": "prod", "key": "env"}], "reservationGroupPath": ["a", "b"], "primaryLocation": "US"}"#;
    let csv = "action,change_timestamp,project_id,reservation_name,ignore_idle_slots,autoscale,labels,reservation_group_path,primary_location\n\
        CREATE,2026-03-15 14:20:00 UTC,p,r,false,\"{\"\"autoscale\"\":\n{\"\"current_slots\"\":\"\"0\"\",\"\"max_slots\"\":400}}\",\
        \"[{\"\"key\"\":\"\"env\"\",\"\"value\"\":\"\"prod\"\"}]\",\"[\"\"a\"\",\"\"b\"\"]\",US";
    let spreadsheet = "\u{feff}Changes in March\r\n\r\n;Action; Change Timestamp ;project_id;reservation_name;ignore_idle_slots;\
        autoscale.current_slots;autoscale.max_slots;labels;reservation_group_path;primary_location\r\n\
        0;CREATE;2026-03-15T15:20:00+01:00; p;r ;FALSE;0.0;400;[{\"key\":\"env\",\"value\":\"prod\"}];[\"a\",\"b\"];US\r\n;;;;;;;;;;\r\n";
    let forms: [Vec<u8>; 7] = [
        json!([strings]).to_string().into(),
        format!("{:#}", json!([strings])).into(),
        format!("{strings}\n{strings}\n").into(),
        typed.into(),
        csv.into(),
        spreadsheet.into(),
        spreadsheet.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for form in forms {
        let columns = "change_timestamp, ignore_idle_slots, autoscale, user_email, labels, reservation_group_path, primary_location, region, time_unit, extra";
        assert_eq!(
            read(form, columns).await,
            [
                "2026-03-15T14:20:00Z|false|{current_slots: 0, max_slots: 400}|NULL|[{key: env, value: prod}]|[a, b]|US|us|seconds|NULL"
            ]
        );
    }
}

fn parquet() -> Vec<u8> {
    let text = |text: &str| Arc::new(LargeStringArray::from(vec![text; 2])) as ArrayRef;
    let batch = RecordBatch::try_from_iter([
        (
            "change_timestamp",
            Arc::new(TimestampNanosecondArray::from(vec![
                1_773_584_400_000_000_000,
                1_773_584_401_500_000_000,
            ])) as _,
        ),
        ("project_id", text("p")),
        ("reservation_name", text("r")),
        ("action", text("UPDATE")),
        ("slot_capacity", Arc::new(Float64Array::from(vec![Some(100.0), None])) as _),
        ("autoscale", Arc::new(NullArray::new(2)) as _),
        ("score", Arc::new(Float64Array::from(vec![None, Some(0.5)])) as _),
    ]);
    let batch = batch.unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn parquet_columns_are_converted_and_share_their_files_unit() {
    assert_eq!(
        read(parquet(), "change_timestamp, slot_capacity, autoscale, time_unit, extra").await,
        [
            "2026-03-15T14:20:00Z|100|NULL|milliseconds|NULL",
            r#"2026-03-15T14:20:01.500Z|NULL|NULL|milliseconds|{"score":0.5}"#
        ]
    );
}

#[tokio::test]
async fn unknown_columns_and_fields_are_kept() {
    let more = json!({"autoscale": {"max_slots": 1, "fluid": true}, "tier": {"a": [1]}, "action": "PAUSE"});
    let store = store_of(&[with(change("r", "", "2026-03-15 14:20:00"), more)]).await;
    assert_eq!(
        archive(&store, "SELECT action, extra FROM slotlog.reservation_changes").await,
        [r#"PAUSE|{"autoscale.fluid":true,"tier":{"a":[1]}}"#]
    );
}

#[tokio::test]
async fn an_error_names_the_file_the_row_the_column_and_what_was_expected() {
    let good = change("r", "UPDATE", "2026-03-15 14:20:00");
    for (bad, message) in [
        (
            json!({"slot_capacity": "lots"}),
            "column slot_capacity: expected an integer, found \"lots\"",
        ),
        (json!({"slot_capacity": 1.5}), "column slot_capacity: expected an integer, found \"1.5\""),
        (
            json!({"project_number": "4.81516E+11"}),
            "column project_number: expected an integer with all its digits",
        ),
        (json!({"ignore_idle_slots": "maybe"}), "column ignore_idle_slots: expected true or false"),
        (
            json!({"change_timestamp": "03/04/2026 10:00:00"}),
            "column change_timestamp: expected a timestamp",
        ),
        (
            json!({"autoscale": {"max_slots": "x"}}),
            "column autoscale.max_slots: expected an integer",
        ),
        (
            json!({"autoscale": 5}),
            "column autoscale: expected STRUCT<current_slots INT64, max_slots INT64>",
        ),
        (
            json!({"labels": [{"key": "a"}, "b"]}),
            "column labels: expected STRUCT<key STRING, value STRING>",
        ),
        (json!({"edition": ["x"]}), "column edition: expected a string"),
        (json!({"action": null}), "column action: expected a value"),
        (json!({"reservation_name": ""}), "column reservation_name: expected a value"),
        (json!({"project_id": null}), "column project_id: the row does not say its project"),
        (json!({"region": "u s"}), "column region: expected one region"),
    ] {
        let file = json!([good, good, with(good.clone(), bad)]).to_string();
        assert_contains(refusal(file).await, &format!("export, row 3, {message}"));
    }
}

#[tokio::test]
async fn rows_are_counted_across_the_parts_of_a_large_file() {
    let padded =
        with(change("r", "UPDATE", "2026-03-15 14:20:00"), json!({"user_email": "x".repeat(3000)}));
    let file = format!("{padded}\n").repeat(2000)
        + &with(padded, json!({"slot_capacity": "x"})).to_string();
    assert_contains(refusal(file).await, "row 2001, column slot_capacity");
}

#[tokio::test]
async fn a_damaged_or_ambiguous_file_is_refused_with_its_cause() {
    let row = change("r", "UPDATE", "2026-03-15 14:20:00");
    let line = "2026-03-15 14:20:00,p,r,UPDATE";
    let cases: [(Vec<u8>, &str); _] = [
        ("".into(), "the file is empty"),
        (format!("[{row},").into(), "row 2: the file is cut short"),
        (format!("{row}\n{{\"a\":").into(), "row 2: the file is cut short"),
        (format!("{row}\nWarning!").into(), "row 2: expected a JSON object that names its values, found \"Warning!\""),
        (format!("{HEADER}\n{line},1\n{line}").into(), "row 2: expected 5 cells"),
        (format!("{HEADER}\n{line},\"1\n{line},2\n").into(), "row 1: a quote is never closed"),
        (format!("{line},1\n").into(), "expected a header"),
        ("BigQuery error in query operation: denied".into(), "failed with \"BigQuery error"),
        (
            format!("{HEADER},current_slots,max_slots\n{line},1,2,3").into(),
            "could be the column max_slots or the field autoscale.max_slots",
        ),
        (format!("{HEADER},assignee_id,job_type\n{line},1,2,QUERY").into(), "ASSIGNMENT_CHANGES needs the columns change_timestamp and assignment_id"),
("ddl,project_id,reservation_name,slot_capacity\nx,p,r,1".into(), "export RESERVATION_CHANGES instead"),
("ddl,project_id,reservation_name,assignment_id\nx,p,r,1".into(), "export ASSIGNMENT_CHANGES instead"),
("change_timestamp,project_id,capacity_commitment_id,action\n2026-01-01 00:00:00,p,1.29541E+19,CREATE".into(), "export it as text"),
        ("period_start,project_id,reservation_id,slots_assigned\n1,p,r,1".into(), "export RESERVATION_CHANGES instead"),
        (parquet()[..300].into(), "damaged or cut short"),
        (format!("{{\"a\": \"{}\"}}", "x".repeat(17 << 20)).into(), "limit of 16 MiB"),
    ];
    for (file, cause) in cases {
        assert_contains(refusal(file).await, cause);
    }
}

#[tokio::test]
async fn project_and_region_come_from_the_rows_or_the_caller_and_are_never_guessed() {
    let store = Store::in_memory();
    let file = || {
        Cursor::new(
            "change_timestamp,reservation_name,action,region\n2026-03-15 14:20:00,a,CREATE,region-EU\n2026-03-15 14:20:00,b,CREATE,",
        )
    };
    let import = || Import::new(&store).with_project("given");
    assert_contains(import().add_reader("f", file()).await.unwrap_err(), "f, row 2, column region");
    let imported = import()
        .with_region("US")
        .unwrap()
        .add_reader("f", file())
        .await
        .unwrap()
        .commit()
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(imported.iter().map(|scope| format!("{} {}", scope.project, scope.region))),
        ["given eu", "given us"]
    );
}

#[tokio::test]
async fn keywords_in_lower_case_keep_their_meaning() {
    let rows = [("a", "create", "01"), ("b", "Create", "01"), ("a", " delete", "02")];
    let rows = rows.map(|(name, action, day)| {
        crate::support::change(name, action, &format!("2026-01-{day} 00:00:00"))
    });
    let catalog = slotlog::Catalog::new(&crate::support::store_of(&rows).await);
    let sql = "SELECT reservation_name FROM `region-us`.INFORMATION_SCHEMA.RESERVATIONS";
    assert_eq!(crate::support::googlesql(&catalog, sql).await, ["b"]);
}
