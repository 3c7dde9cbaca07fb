//! One history in every form that people save. `tests/exports/write.py` writes them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use serde_json::json;
use slotlog::{Import, Store};

use crate::support::{archive, assert_contains, change, try_import};

pub(crate) fn exports(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/exports").join(folder);
    itertools::sorted(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The file, and what gzip and Windows make of it.
fn copies(file: &Path) -> Vec<Vec<u8>> {
    let Ok(bytes) = fs::read(file) else {
        return Vec::new();
    };
    let mut copies = vec![gzip(&bytes)];
    if let Ok(text) = std::str::from_utf8(&bytes) {
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        copies.extend([text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into()]);
    }
    copies
}

#[tokio::test]
async fn every_form_gives_the_same_rows_to_the_precision_that_it_keeps() {
    for (unit, [first, third, created, created_next, ended]) in [
        ("seconds", [""; 5]),
        ("milliseconds", [".123", ".500", ".123", ".456", ".001"]),
        ("microseconds", [".123456", ".500", ".123", ".456", ".001"]),
    ] {
        let changes = vec![
            format!(
                "2026-03-15T14:20:00{first}Z|481516234200|false|CREATE|a|b, \"c\"; 日本|{{current_slots: 0, max_slots: 400}}|[{{key: env, value: it's}}, {{key: team, value: é}}]|[g1, g2, g3]|NULL"
            ),
            "2026-03-15T14:20:01Z|NULL|true|UPDATE|NULL|NULL|[]|[]|NULL".to_owned(),
            format!(
                "2026-03-15T14:20:02{third}Z|481516234200|NULL|DELETE|google|{{current_slots: NULL, max_slots: 400}}|[{{key: env, value: prod}}]|[g1]|NULL"
            ),
        ];
        let jobs = vec![
            format!(
                "2026-03-15T14:20:00{created}Z|2026-03-15T14:20:09{ended}Z|SELECT 1 |>\n\n  WHERE '{{\"a\":1}}'|0.25|[0, 2]|12345678901234|NULL"
            ),
            format!("2026-03-15T14:20:00{created_next}Z|NULL|SELECT 2|NULL|NULL|NULL|NULL"),
        ];
        for (view, columns, expected) in [
            (
                "reservation_changes",
                "change_timestamp, project_number, ignore_idle_slots, action, user_email, autoscale, labels, reservation_group_path",
                changes,
            ),
            (
                "jobs",
                "creation_time, end_time, replace(query, chr(13), ''), job_stages[1]['wait_ratio_avg'], job_stages[2]['input_stages'], total_slot_ms",
                jobs,
            ),
        ] {
            let sql = format!("SELECT {columns}, extra FROM slotlog.{view}");
            for file in exports(&format!("{view}/{unit}")) {
                let store = Store::in_memory();
                let import = Import::new(&store).with_region("us").unwrap().add_path(&file).await;
                import.unwrap_or_else(|error| panic!("{error}")).commit().await.unwrap();
                assert_eq!(archive(&store, &sql).await, expected, "{file:?}");
                for (index, copy) in copies(&file).into_iter().enumerate() {
                    let store = Store::in_memory();
                    try_import(&store, copy)
                        .await
                        .unwrap_or_else(|error| panic!("{file:?} {index}: {error}"));
                    assert_eq!(archive(&store, &sql).await, expected, "{file:?}, copy {index}");
                }
            }
        }
    }
}

#[tokio::test]
async fn a_file_that_is_cut_short_is_refused() {
    let files = ["seconds", "milliseconds", "microseconds"]
        .map(|unit| exports(&format!("reservation_changes/{unit}")));
    for file in files.iter().flatten().filter(|file| file.is_file()) {
        let whole = fs::read(file).unwrap();
        for bytes in [gzip(&whole), whole] {
            let end = bytes.len() * 4 / 5;
            let cut = try_import(&Store::in_memory(), &bytes[..end]).await;
            assert_contains(format!("{file:?} {cut:?}"), "cut short");
        }
    }
}

#[tokio::test]
async fn what_is_not_the_rows_is_refused_with_the_way_out() {
    let pages = exports("reservation_changes/microseconds/rest_pages");
    let page = |index: usize| fs::read_to_string(&pages[index]).unwrap();
    let row = change("r", "CREATE", "2026-01-01 00:00:00").to_string();
    let deep = format!(r#"{{"new": {}{}, {}"#, "[".repeat(200), "]".repeat(200), &row[1..]);
    for (file, cause) in [
        (page(0), "only 1 of 3 rows are here"),
        (page(1), "only 2 of 3 rows are here"),
        (json!({"jobComplete": false}).to_string(), "had not finished"),
        (json!({"totalRows": "1", "rows": [{"f": []}]}).to_string(), "has no schema"),
        (json!({"error": {"message": "Denied"}}).to_string(), "the request failed with \"Denied\""),
        (
            "Error printing table: Cannot print record field \"autoscale\" in CSV format.".into(),
            "--format=json",
        ),
        (format!("[{row}]\nBigQuery error in query operation: late"), "the export failed"),
        (json!([["2026-01-01 00:00:00", "p"]]).to_string(), "names its values"),
        (deep, "limit of 127 levels"),
        (
            format!(r#"{{"columns": ["a"], "data": [["{}"]]}}"#, "x".repeat(17 << 20)),
            "limit of 16 MiB",
        ),
    ] {
        assert_contains(try_import(&Store::in_memory(), file).await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn exactly_a_hundred_rows_from_bq_get_a_warning() {
    for (count, fraction, warnings) in [(100, "", 1), (99, "", 0), (101, "", 0), (100, ".5", 0)] {
        let rows = (0..count)
            .map(|n| change(&format!("r{n}"), "CREATE", &format!("2026-01-01 00:00:00{fraction}")));
        let file = std::io::Cursor::new(json!(Vec::from_iter(rows)).to_string());
        let import = Import::new(&Store::in_memory()).with_region("us").unwrap();
        assert_eq!(import.add_reader("f", file).await.unwrap().warnings().len(), warnings);
    }
}
