//! Commits, races and damage.

use std::fs;
use std::path::{Path, PathBuf};

use slotlog::{Catalog, Error, Store};

use crate::support::{archive, assert_contains, change, host, import, try_query};

fn file_ending(store: &Path, folder: &str, ending: &str) -> PathBuf {
    let mut files = fs::read_dir(store.join(folder)).unwrap().map(|entry| entry.unwrap().path());
    files.find(|file| file.to_str().unwrap().ends_with(ending)).unwrap()
}

async fn folder_with_one_row() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open_or_create(folder.path()).await.unwrap();
    import(&store, &[change("r", "CREATE", "2026-01-01 00:00:00")]).await;
    folder
}

#[tokio::test]
async fn only_a_commit_creates_a_store() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("a b%é/../new store");
    fs::create_dir(parent.path().join("a b%é")).unwrap();
    assert!(matches!(Store::open(&folder).await, Err(Error::NoStore { .. })));
    let store = Store::open_or_create(&folder).await.unwrap();
    assert!(!folder.exists());
    import(&store, &[change("r", "CREATE", "2026-01-01 00:00:00")]).await;
    assert_eq!(
        archive(
            &Store::open(&folder).await.unwrap(),
            "SELECT action FROM slotlog.reservation_changes"
        )
        .await,
        ["CREATE"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_lose_nothing_and_double_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let writers = (0..4).map(|writer| {
        let folder = folder.path().to_owned();
        tokio::spawn(async move {
            let store = Store::open_or_create(folder).await.unwrap();
            let mut new = 0;
            for round in 0..5 {
                let seconds = (0..8).map(|row| round * 10 + writer + row);
                let rows = seconds
                    .map(|second| change("r", "UPDATE", &format!("2026-01-01 00:00:{second:02}")));
                new += import(&store, &Vec::from_iter(rows)).await[0].rows.new;
            }
            new
        })
    });
    let new: u64 = futures::future::try_join_all(writers).await.unwrap().into_iter().sum();
    let store = Store::open(folder.path()).await.unwrap();
    let sql = "SELECT count(*), count(DISTINCT change_timestamp) FROM slotlog.reservation_changes";
    assert_eq!((new, archive(&store, sql).await), (51, vec!["51|51".to_owned()]));
}

#[tokio::test]
async fn an_import_that_adds_nothing_writes_no_data_but_is_recorded() {
    let folder = folder_with_one_row().await;
    let store = Store::open(folder.path()).await.unwrap();
    let pulled = async || Catalog::new(&store).status(0).await.unwrap().holdings[0].pulled;
    let first = pulled().await;
    assert_eq!(
        import(&store, &[change("r", "CREATE", "2026-01-01 00:00:00")]).await[0].rows.known,
        1
    );
    assert!(
        pulled().await > first && fs::read_dir(folder.path().join("data")).unwrap().count() == 2
    );
}

#[tokio::test]
async fn a_damaged_file_is_an_error_that_names_it() {
    let damages: [fn(&Path); 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, &fs::read(file).unwrap()[..10]).unwrap(),
        |file| {
            let mut bytes = fs::read(file).unwrap();
            bytes[30] ^= 1;
            fs::write(file, bytes).unwrap();
        },
    ];
    for (ending, damage) in itertools::iproduct!(["runs.parquet", "steps.parquet"], damages) {
        let folder = folder_with_one_row().await;
        let file = file_ending(folder.path(), "data", ending);
        damage(&file);
        let context = host(&Catalog::new(&Store::open(folder.path()).await.unwrap()));
        let error =
            try_query(&context, "SELECT * FROM slotlog.reservation_changes").await.unwrap_err();
        assert_contains(error, &format!("{} is damaged", file.file_name().unwrap().display()));
    }
}

#[tokio::test]
async fn a_changed_manifest_or_a_newer_format_does_not_open() {
    for (from, to, expected) in [
        ("\"rows\":1", "\"rows\":2", "checksum"),
        ("\"format\":1", "\"format\":2", "format version 2"),
    ] {
        let folder = folder_with_one_row().await;
        let manifest = file_ending(folder.path(), "manifests", ".json");
        fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replace(from, to)).unwrap();
        assert_contains(Store::open(folder.path()).await.unwrap_err(), expected);
    }
}

/// The store beside its exports is never written again: a later format adds a folder of its own.
#[test]
fn a_store_of_format_1_opens_whole_and_takes_more() {
    let (folder, kept) =
        (crate::program::Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores"));
    for part in ["data", "manifests"] {
        fs::create_dir_all(folder.store().join(part)).unwrap();
        for file in fs::read_dir(kept.join("format-1").join(part)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.store().join(part).join(file.file_name())).unwrap();
        }
    }
    let exports =
        Vec::from_iter(fs::read_dir(kept.join("exports")).unwrap().map(|own| own.unwrap().path()));
    assert_eq!(exports.len(), 7);
    let has_every_row = || {
        folder.ok("check", &[]);
        for export in &exports {
            let rows = |text: &str| {
                Vec::<serde_json::Value>::from_iter(text.lines().map(|row| row.parse().unwrap()))
            };
            let sql = format!("SELECT * FROM slotlog.{}", export.file_stem().unwrap().display());
            let mut stored = rows(folder.ok("sql --format jsonl", &[&sql]).text());
            stored.retain(|row| !row["project_id"].as_str().unwrap().starts_with("later"));
            let expected = rows(&fs::read_to_string(export).unwrap());
            assert_eq!(stored.len(), expected.len(), "{export:?}");
            // A later version may have more columns.
            for row in expected.iter().map(|row| row.as_object().unwrap()) {
                assert!(
                    stored
                        .iter()
                        .any(|own| row.iter().all(|(column, value)| own[column] == *value)),
                    "{row:?}"
                );
            }
        }
    };
    has_every_row();
    folder
        .ok("generate --rows 50 --project later --view reservation_changes --output more.csv", &[]);
    folder.ok("import more.csv", &[]);
    folder.ok("compact", &[]);
    has_every_row();
}
