//! Real processes that race and are killed, and going back to an earlier commit.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use chrono::{DateTime, TimeDelta};
use rand::prelude::*;
use serde_json::json;
use slotlog::{Catalog, Session, Store};

use crate::program::Folder;
use crate::support::{archive, assert_contains, change, import, lines, setting};

const COUNT: &str =
    "SELECT count(*), count(DISTINCT change_timestamp) FROM slotlog.reservation_changes";

fn rows(seconds: impl Iterator<Item = u64>) -> Vec<serde_json::Value> {
    let time =
        |second| DateTime::from_timestamp(1_770_000_000 + second as i64, 0).unwrap().to_rfc3339();
    seconds.map(|second| change(&format!("r{}", second % 3), "UPDATE", &time(second))).collect()
}

/// `KILLS` sets how many times.
#[tokio::test]
async fn a_killed_import_or_compaction_leaves_all_of_its_commit_or_none() {
    let (folder, mut random) = (Folder::new(), StdRng::seed_from_u64(0));
    let (mut held, mut lengths, mut outcomes) = (0, [std::time::Duration::ZERO; 2], [0; 2]);
    for round in 0..=setting("KILLS", 16) {
        folder.write("x", json!(rows(held.max(20) - 20..held + 40)).to_string());
        let compacts = round % 4 == 3;
        let (words, all) =
            if compacts { ("compact", held) } else { ("import x --region us", held + 40) };
        let count = async || {
            let store = Store::open(folder.store()).await.unwrap();
            assert!(store.check().await.unwrap().faults.is_empty());
            archive(&store, COUNT).await.concat()
        };
        if round > 0 {
            let mut child = folder.command(words, &[]).spawn().unwrap();
            let length = lengths[usize::from(compacts)].max(lengths[0] / 2);
            std::thread::sleep(length.mul_f64(random.random_range(0.2..1.3)));
            child.kill().unwrap();
            outcomes[usize::from(child.wait().unwrap().success())] += 1;
            assert!([held, all].map(|rows| format!("{rows}|{rows}")).contains(&count().await));
        }
        let started = Instant::now();
        folder.ok(words, &[]);
        lengths[usize::from(compacts)] = started.elapsed();
        assert_eq!(count().await, format!("{all}|{all}"));
        held = all;
    }
    println!("{} were killed, and {} had ended", outcomes[0], outcomes[1]);
}

#[test]
fn four_processes_import_while_others_query_and_compact() {
    let (folder, is_over) = (Folder::new(), AtomicBool::new(false));
    let rounds = setting("RACING_ROUNDS", 4);
    let import = |name: &str, first| {
        folder.write(name, json!(rows(first..first + 30)).to_string());
        let said = folder.ok("import --region us", &[name]).stderr;
        said.split(": ").nth(1).unwrap().split(' ').next().unwrap().parse::<u64>().unwrap()
    };
    let count = || {
        let counts =
            folder.ok("sql --format csv", &[COUNT]).text().lines().last().unwrap().to_owned();
        let (rows, distinct) = counts.split_once(',').unwrap();
        assert_eq!(rows, distinct);
        rows.parse::<u64>().unwrap()
    };
    let mut new = import("first", 0);
    std::thread::scope(|scope| {
        let until_over = || std::iter::repeat(()).take_while(|()| !is_over.load(Ordering::Relaxed));
        scope.spawn(move || assert!(until_over().map(|()| count()).is_sorted()));
        let folder = &folder;
        scope.spawn(move || until_over().for_each(|()| drop(folder.ok("compact", &[]))));
        let writers = [0, 1, 2, 3].map(|writer| {
            let files =
                (0..rounds).map(move |round| import(&writer.to_string(), 40 * round + 10 * writer));
            scope.spawn(move || files.sum::<u64>())
        });
        let counts = writers.map(|writer| writer.join());
        is_over.store(true, Ordering::Relaxed);
        new += counts.into_iter().map(Result::unwrap).sum::<u64>();
    });
    assert_eq!((new, count()), (40 * rounds + 20, 40 * rounds + 20));
}

#[test]
fn an_import_with_the_wrong_region_is_taken_back_even_after_a_compaction() {
    let folder = Folder::new();
    let regions = || {
        let sql = "SELECT FORMAT('%s %d', region, COUNT(*)) FROM slotlog.reservation_changes GROUP BY region ORDER BY 1";
        Vec::from_iter(folder.ok("sql --format csv", &[sql]).text().lines().skip(1)).join(", ")
    };
    for (first, region) in [(0, "us"), (9, "us"), (18, "eu")] {
        folder.write("x", json!(rows(first..first + 9)).to_string());
        let said = folder.ok("import x --region", &[region]).stderr;
        assert_contains(said, &format!("slotlog restore {}", first / 9));
    }
    folder.ok("compact", &[]);
    let said = folder.ok("restore 2", &[]).stderr;
    assert_eq!(regions(), "us 18");
    folder.ok(said.split('`').nth(1).unwrap().strip_prefix("slotlog ").unwrap(), &[]);
    assert_eq!(regions(), "eu 9, us 18");
    folder.ok("restore 0", &[]);
    assert_eq!(regions(), "");
    assert_contains(folder.run("restore 99", &[]).stderr, "Not found: Commit 99");
}

#[test]
fn check_names_each_damaged_file_and_restore_gets_past_it() {
    let damages: [fn(&std::path::Path); 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, [&fs::read(file).unwrap()[..], b"x"].concat()).unwrap(),
        |file| fs::write(file, "").unwrap(),
    ];
    for (part, damage) in itertools::iproduct!(["data", "manifests"], damages) {
        let folder = Folder::new();
        let files = || {
            Vec::from_iter(
                fs::read_dir(folder.store().join(part)).unwrap().map(|own| own.unwrap().path()),
            )
        };
        let import = |first| {
            folder.write("x", json!(rows(first..first + 9)).to_string());
            folder.ok("import x --region us", &[]);
            files()
        };
        let earlier = import(0);
        let file = import(9).into_iter().find(|file| !earlier.contains(file)).unwrap();
        folder.ok("check", &[]);
        damage(&file);
        let checked = folder.run("check", &[]);
        assert_eq!(checked.code, 1);
        assert_contains(
            checked.stderr,
            &format!("{} is damaged", file.file_name().unwrap().display()),
        );
        folder.ok("restore 1", &[]);
        folder.ok("check", &[]);
        assert_contains(folder.ok("sql --format csv", &[COUNT]).text(), "9,9");
    }
}

#[tokio::test]
async fn old_files_go_only_when_no_reader_and_no_restore_can_need_them() {
    let folder = tempfile::tempdir().unwrap();
    let files = || fs::read_dir(folder.path().join("data")).unwrap().count();
    let writer = Store::at(&folder).unwrap();
    import(&writer, &rows(0..9)).await;
    let idle = Store::open(&folder).await.unwrap();
    let query = Session::new(Catalog::new(&idle))
        .sql("SELECT * FROM slotlog.reservation_changes")
        .await
        .unwrap();
    import(&writer, &rows(9..18)).await;
    // One that a killed writer left, and one that is not ours.
    for name in ["0123456789abcdef0123456789abcdef.runs.parquet#1", "notes.txt"] {
        fs::write(folder.path().join("data").join(name), "").unwrap();
    }
    writer.compact().await.unwrap();
    writer.compact().await.unwrap();
    assert_eq!(files(), 8);

    let later = writer.with_history(TimeDelta::zero());
    later.compact().await.unwrap();
    assert_eq!((files(), lines(&query.collect().await.unwrap()).len()), (5, 9));
    assert_eq!(archive(&idle, COUNT).await, ["18|18"]);
    later.compact().await.unwrap();
    assert_eq!(
        (files(), archive(&Store::open(&folder).await.unwrap(), COUNT).await),
        (3, vec!["18|18".into()])
    );
    assert_contains(later.restore(1).await.unwrap_err(), "cannot be restored");
}
