//! Damages good input at random, to see that our own parsers refuse it without a panic.
//!
//! `FUZZ_CASES` sets how many cases each test tries, and `FUZZ_SEED` where it begins.

use std::fs;
use std::io::Cursor;

use rand::prelude::*;
use slotlog::{Catalog, Import, Session, Store};

use crate::formats::exports;
use crate::support::setting;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\"", "'", "\\", ",", ";", "|", "\n", "\r\n", "\t", " ", "[", "]", "{", "}", "(", ")", ":", ".", "=", "+--+", "`",
    "null", "é", "日", "\0", "-", "0", "9999999999999999999", "E9", "\\u", "\\x", "'''", "--", "/*", "<", ">>", "@",
    "In session: ", "labels.key", "{\"0\":", "datetime.datetime(",
];

fn cases(seeds: Vec<Vec<u8>>) -> impl Iterator<Item = Vec<u8>> {
    let mut random = StdRng::seed_from_u64(setting("FUZZ_SEED", 0));
    (0..setting("FUZZ_CASES", 300)).map(move |_| {
        let mut bytes = seeds.choose(&mut random).unwrap().clone();
        for _ in 0..random.random_range(1..5) {
            let start = random.random_range(0..=bytes.len());
            let end = bytes.len().min(start + [0, 1, 1, 5, 40, 9999].choose(&mut random).unwrap());
            let other = seeds.choose(&mut random).unwrap();
            let new = match random.random_range(0..8) {
                0 => Vec::new(),
                1 => vec![random.random()],
                2 => bytes[start..end].repeat(3),
                3 => other
                    .iter()
                    .skip(random.random_range(0..other.len()))
                    .take(30)
                    .copied()
                    .collect(),
                _ => PIECES.choose(&mut random).unwrap().as_bytes().to_vec(),
            };
            bytes.splice(start..end, new);
        }
        bytes
    })
}

async fn import_each(files: impl Iterator<Item = Vec<u8>>) {
    let (store, mut outcomes) = (Store::in_memory(), [0, 0]);
    for file in files {
        let import = Import::new(&store).with_region("us").unwrap();
        let error = import.add_reader("f", Cursor::new(file.clone())).await.err();
        // An import turns a panic into this error.
        let panicked =
            error.as_ref().is_some_and(|error| error.to_string().contains("cannot be decoded"));
        assert!(!panicked, "{:?}", String::from_utf8_lossy(&file));
        outcomes[usize::from(error.is_some())] += 1;
    }
    assert!(
        outcomes[0] > 0 && outcomes[1] > 0,
        "the damage is too much or too little: {outcomes:?}"
    );
}

fn files(is_wanted: impl Fn(&str) -> bool) -> Vec<Vec<u8>> {
    let folders = itertools::iproduct!(["reservation_changes", "jobs"], ["", "milli", "micro"]);
    let files = folders.flat_map(|(view, unit)| exports(&format!("{view}/{unit}seconds")));
    let wanted = files.filter(|file| is_wanted(file.file_name().unwrap().to_str().unwrap()));
    wanted.map(|file| fs::read(file).unwrap()).collect()
}

#[tokio::test]
async fn json_rows() {
    import_each(cases(files(|name| {
        name.ends_with(".jsonl") || name.starts_with("bq") && name.ends_with(".json")
    })))
    .await;
}

#[tokio::test]
async fn json_documents() {
    import_each(cases(files(|name| name.starts_with("pandas_") || name == "rest.json"))).await;
}

#[tokio::test]
async fn csv_files() {
    import_each(cases(files(|name| name.ends_with("sv")))).await;
}

#[tokio::test]
async fn boxed_tables() {
    import_each(cases(files(|name| name.ends_with(".txt")))).await;
}

#[tokio::test]
async fn python_cells_and_times() {
    let seeds = [
        "1.773584400123456E9\u{1}[{'id': np.int64(1), 'input_stages': array([0, 2]), 'name': 'a\\xe9'} {'id': None}]",
        "2026-03-15 07:20:00.340-07\u{1}[{'new': datetime.datetime(2026, 3, 15, 1, 2, 3, 4, tzinfo=<UTC>), 'id': 1.}]",
        "1773584400123\u{1}[]",
    ];
    let file = |cells: Vec<u8>| {
        let cells = String::from_utf8_lossy(&cells).replace('"', "\"\"").replace('\u{1}', "\",\"");
        format!("job_id,project_id,creation_time,job_stages\nj,p,\"{cells}\"\n").into_bytes()
    };
    import_each(cases(seeds.map(Vec::from).into()).map(file)).await;
}

#[tokio::test]
async fn googlesql_scripts() {
    let seeds = [
        r#"SELECT r'''a\n''', b"\x41", 0x1F, .5e3, ARRAY<STRUCT<a INT64>>[(1)], x[SAFE_OFFSET(1)] FROM my-proj-1a.`region-us`.INFORMATION_SCHEMA.V"#,
        r"DECLARE t TIMESTAMP DEFAULT '2026-03-15 07:20:00.340-07'; IF t IS NULL THEN SET t = NULL; END IF; SELECT '\u00e9\101', t",
        r"SELECT PARSE_TIMESTAMP('%F %H:%M:%E*S%Ez', '2026-03-15 07:20:00.3+02:00'), FORMAT('%5.2f %T %s', 1.5, [1], 'é'), CAST('1-2 3 4:5:6.7' AS INTERVAL)",
        r#"SELECT JSON_VALUE('{"a":[1,{"b":2}]}', '$.a[1].b'), FORMAT_DATE('%G-%V %e', '2026-03-15'), DATETIME(TIMESTAMP '2026-01-01', '+5:30'), NUMERIC '-1.5e3'"#,
    ];
    let (catalog, mut outcomes) = (Catalog::new(&Store::in_memory()), [0, 0]);
    let mut session = Session::new(catalog);
    for script in cases(seeds.map(Vec::from).into()) {
        let script = String::from_utf8_lossy(&script);
        let planned = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(async {
            session.sql(&script).await.map(drop).map_err(|error| error.to_string())
        }));
        outcomes[usize::from(planned.await.unwrap_or_else(|_| panic!("{script:?}")).is_err())] += 1;
    }
    assert!(outcomes[0] > 0 && outcomes[1] > 0, "{outcomes:?}");
}
