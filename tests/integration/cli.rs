//! The command line.

use std::fs;

use serde_json::{Value, json};

use crate::program::Folder;
use crate::support::{assert_contains, change, failover, with};

#[test]
fn the_documented_query_on_failovers_draws_the_documented_table() {
    let row = |mode, start, end| {
        with(
            failover(mode, start, end),
            json!({"project_id": "my-admin-proj", "reservation_name": "my-reservation", "original_primary_location": "US"}),
        )
    };
    let folder = Folder::new();
    let rows = [
        row("HARD", "2026-02-10 08:15:30", None),
        row("SOFT", "2026-03-15 14:20:00", Some("2026-03-15 14:31:05")),
    ];
    folder.write("failovers.json", json!(rows).to_string());
    folder.ok("import failovers.json", &[]);
    let sql = "SELECT project_id, reservation_name, failover_mode, state, original_primary_location, from_location, to_location, start_time, end_time
        FROM `my-admin-proj.region-us`.INFORMATION_SCHEMA.FAILOVER_HISTORY
        WHERE reservation_name = 'my-reservation' ORDER BY start_time DESC;";
    assert_eq!(
        folder.ok("sql --as-of 2026-04-01", &[sql]).text(),
        "\
+---------------+------------------+---------------+-----------+---------------------------+---------------+-------------+---------------------+---------------------+
|  project_id   | reservation_name | failover_mode |   state   | original_primary_location | from_location | to_location |     start_time      |      end_time       |
+---------------+------------------+---------------+-----------+---------------------------+---------------+-------------+---------------------+---------------------+
| my-admin-proj | my-reservation   | SOFT          | COMPLETED | US                        | EU            | US          | 2026-03-15 14:20:00 | 2026-03-15 14:31:05 |
| my-admin-proj | my-reservation   | HARD          | STARTED   | US                        | EU            | US          | 2026-02-10 08:15:30 | NULL                |
+---------------+------------------+---------------+-----------+---------------------------+---------------+-------------+---------------------+---------------------+
"
    );
}

#[test]
fn the_documented_query_on_changes_runs_on_an_export_with_no_store() {
    let folder = Folder::new();
    folder.write("x", "change_timestamp,reservation_name,action\n2020-01-01 00:00:00,my-reservation,CREATE\n2020-01-02 00:00:00,my-reservation,DELETE\n2020-01-02 00:00:00,b,CREATE\n");
    let sql = "SELECT\n  *\nFROM\n  reservation-admin-project.`region-us`.\n  INFORMATION_SCHEMA.RESERVATION_CHANGES\n\
               WHERE\n  reservation_name = \"my-reservation\"\nORDER BY\n  change_timestamp DESC;";
    let ran = folder.run_with_input(
        "sql --data x --region us --project reservation-admin-project --format json --timing",
        &[],
        sql.as_bytes(),
    );
    let rows: Vec<Value> = serde_json::from_str(ran.text()).unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["action"])), ["DELETE", "CREATE"]);
    assert_eq!(
        (&rows[0]["change_timestamp"], &rows[0]["labels"], rows[0].as_object().unwrap().len()),
        (&json!("2020-01-02T00:00:00Z"), &json!([]), 19)
    );
    assert!(
        ran.stderr.starts_with("time: ") && ran.stderr.ends_with(" ms\n") && !folder.has_store(),
        "{ran:?}"
    );
}

#[test]
fn an_import_says_what_could_make_a_bill_wrong() {
    let folder = Folder::new();
    let import = |options: &str, rows: &[&str]| {
        let header = "change_timestamp,reservation_name,action,slot_capacity,baseline";
        folder.write("x.csv", [&[header], rows].concat().join("\n"));
        folder.ok(&format!("import x.csv --region us --project p {options}"), &[]).stderr
    };
    let created = ["2020-01-01 00:00:00,a,CREATE,1,", "2020-01-01 00:00:00,b,CREATE,1,"];
    assert_contains(import("--store old", &created), "newest change is of 2020-01-01");
    assert!(!import("--as-of 2020-01-02", &created).contains("note:"));
    let early = folder.run("import x.csv --region us --project p --as-of 2019-01-02", &[]);
    assert_contains(&early.stderr, "x.csv: it has a row of 2020-01-01");
    let bill = folder.ok("bill --from 2020-01-01 --to 2020-02-01", &[]);
    assert_contains(&bill.stderr, "p in us at 2020-01-02 00:00:00 UTC");

    let lacking = import("--whole --as-of 2020-01-03", &created[..1]);
    assert_contains(&lacking, "now count as deleted: b\nTo take this back");
    let tied = ["2020-01-04 00:00:00,a,UPDATE,2,", "2020-01-04 00:00:00,a,UPDATE,3,"];
    assert_contains(import("--as-of 2020-01-05", &tied), "has UPDATEs at one time");
    let odd = import("--store odd", &["2920-01-01 00:00:00,a,CREATE,,5"]);
    assert_contains(&odd, "kept in `extra`: baseline");
    assert_contains(&odd, "2920-01-01, which is in the future");

    for (call, note) in [
        ("--from 2019-01-01 --to 2019-02-01", "the history is from 2020-01-01 until 2020-01-05"),
        ("--from 2020-01-01 --to 2020-02-01 --location eu", "no reservations or commitments there"),
    ] {
        let notes = folder.ok(&format!("bill {call}"), &[]).stderr;
        assert_contains(&notes, note);
        assert!(!notes.contains("tied") || !call.contains("eu"), "{notes}");
    }
    let none = folder.ok("sql", &["SELECT * FROM `region-us`.INFORMATION_SCHEMA.ASSIGNMENTS"]);
    assert_contains(&none.stderr, "no rows of ASSIGNMENT_CHANGES were imported for project p");
}

#[test]
fn a_console_cell_is_unwrapped_under_a_header_in_another_case() {
    let folder = Folder::new();
    let row =
        r#"2026-01-01 00:00:00,r,CREATE,"{""labels"": [{""key"": ""k"", ""value"": ""v""}]}""#;
    folder.write("x.csv", format!("CHANGE_TIMESTAMP,RESERVATION_NAME,ACTION,LABELS\n{row}\n"));
    let sql = "SELECT labels[0].value AS v FROM slotlog.reservation_changes";
    let ran = folder.ok("sql --data x.csv --region us --project p --format csv", &[sql]);
    assert_eq!(ran.text(), "v\nv\n");
}

#[test]
fn the_archive_in_any_format_imports_again_with_nothing_lost() {
    let folder = Folder::new();
    folder.ok("generate --rows 300 --job-seconds 200", &[]);
    let odd = json!({"user_email": "=cmd|'/c x'!A0", "edition": "'+a,\"b\"\nc", "new": [1.5], "autoscale": {}, "labels": [{"key": "", "value": null}]});
    folder.write("odd.json", with(change("-r", "PAUSE", "2026-01-01 00:00:00"), odd).to_string());
    folder.ok("import odd.json --region eu", &[]);
    for view in slotlog::views::ALL {
        let all = format!("SELECT * FROM slotlog.{view:?}");
        let original = folder.ok("sql --format jsonl", &[&all]);
        for format in ["csv", "json", "jsonl", "parquet", "arrow"] {
            let exported = folder.ok("sql --format", &[format, &all]).stdout;
            assert_eq!(
                folder.run_with_input("import - --store", &[format], &exported).code,
                0,
                "{format}"
            );
            assert_eq!(
                folder.ok("sql --format jsonl --store", &[format, &all]).text(),
                original.text(),
                "{format}"
            );
        }
    }
}

#[test]
fn each_format_spells_values_as_documented() {
    let sql = r"SELECT -1 AS n, 1 / 2 AS x, NUMERIC '1.50' AS d, TRUE AS b, CAST(NULL AS STRING) AS none, '=1+1' AS f, 'a\x1b\nbé' AS s,
                TIMESTAMP '2026-01-02 03:04:05.678' AS t, [STRUCT(1 AS a)] AS l";
    let output = |format| Folder::new().ok("sql --format", &[format, sql]).text().to_owned();
    assert_eq!(
        output("jsonl"),
        "{\"n\":-1,\"x\":0.5,\"d\":1.5,\"b\":true,\"none\":null,\"f\":\"=1+1\",\"s\":\"a\\u001b\\nbé\",\"t\":\"2026-01-02T03:04:05.678Z\",\"l\":[{\"a\":1}]}\n"
    );
    assert_eq!(
        output("csv"),
        "n,x,d,b,none,f,s,t,l\n-1,0.5,1.5,true,,'=1+1,\"a\x1b\nbé\",2026-01-02T03:04:05.678Z,\"[{\"\"a\"\":1}]\"\n"
    );
    assert_contains(
        output("table"),
        "| -1 | 0.5 | 1.5 | true | NULL | =1+1 | a\\u{1b} | 2026-01-02 03:04:05 | [{\"a\":\"1\"}] |\n\
         |    |     |     |      |      |      | bé      |                     |             |\n",
    );
}

#[test]
fn an_import_is_all_of_its_files_or_none_and_says_what_it_did() {
    let folder = Folder::new();
    folder.write(
        "good.json",
        json!([
            change("r", "CREATE", "2020-01-01 00:00:00"),
            change("r", "DELETE", "2020-01-02 00:00:00")
        ])
        .to_string(),
    );
    folder.write("bad.json", change("r", "UPDATE", "soon").to_string());
    let failed = folder.run("import good.json bad.json --region us", &[]);
    assert_contains(
        &failed.stderr,
        "bad.json, row 1, column change_timestamp: expected a timestamp",
    );
    assert!(failed.code == 1 && !folder.has_store());

    let imported = folder.ok("import good.json good.json --region us", &[]);
    assert_contains(
        &imported.stderr,
        "RESERVATION_CHANGES in project p, region us: 2 new, 0 updated, 2 already known",
    );
    assert_contains(&imported.stderr, "retention hides rows");
    assert_contains(
        folder.ok("status --format csv", &[]).text(),
        "project_id,region,view,rows,first,last,pulled\np,us,RESERVATION_CHANGES,2,2020-01-01T00:00:00Z,2020-01-02T00:00:00Z,20",
    );

    let count = "SELECT COUNT(*) AS n FROM `region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES";
    let (hidden, shown) = (
        folder.ok("sql --format csv", &[count]),
        folder.ok("sql --format csv --retention off", &[count]),
    );
    assert_eq!((hidden.text(), shown.text(), shown.stderr.as_str()), ("n\n0\n", "n\n2\n", ""));
    assert_contains(&hidden.stderr, "--retention off");
    assert_contains(folder.run("generate", &[]).stderr, "holds a history already");
}

#[test]
fn a_policy_is_enforced() {
    let folder = Folder::new();
    folder.ok("generate --rows 100 --project p", &[]);
    folder.write("policy.json", json!({"bindings": [{"role": "roles/bigquery.resourceViewer", "members": ["user:a@example.com"]}]}).to_string());
    let sql = "SELECT * FROM `region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES";
    let code =
        |principal| folder.run("sql --policy p=policy.json --principal", &[principal, sql]).code;
    assert_eq!((code("user:a@example.com"), code("user:b@example.com")), (0, 1));
    assert_eq!(folder.run("sql --policy p=policy.json", &[sql]).code, 2);
}

#[test]
fn the_exit_code_tells_a_failure_from_a_wrong_call() {
    let folder = Folder::new();
    for (words, code, message) in [
        ("status", 1, "there is no store"),
        ("import missing.json", 1, "missing.json"),
        ("sql SELEC", 1, "did you mean SELECT?"),
        ("sql --as-of yesterday x", 2, "expected a time"),
        ("sql --param n:INT64:x x", 2, "parameter @n"),
        ("sql --timng", 2, "--timng"),
        ("generate --output rows", 2, "--format"),
    ] {
        let ran = folder.run(words, &[]);
        assert_eq!((ran.code, ran.text()), (code, ""), "{words}");
        assert_contains(ran.stderr, message);
    }
    assert_contains(
        folder.run("sql", &["SELECT * FROM slotlog.failover_history"]).stderr,
        "there is no store",
    );
    assert!(!folder.has_store());
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::new();
    for format in ["table", "csv", "jsonl", "parquet", "arrow"] {
        let mut child =
            folder.command("generate --rows 2000 --output - --format", &[format]).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()),
            (Some(0), ""),
            "{format}"
        );
    }
}

#[test]
fn the_demo_answers_from_both_views_and_every_query_in_sql_gives_rows() {
    let folder = Folder::new();
    let demo = folder.ok("demo", &[]);
    assert!(
        demo.text().contains("analytics-etl")
            && demo.text().contains("SOFT")
            && !folder.has_store()
    );

    folder.ok("demo --store kept", &[]);
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sql")).unwrap() {
        let path = file.unwrap().path();
        if path.is_dir() {
            continue;
        }
        let ran = folder.ok("sql --store kept --project admin-project --format jsonl --param reservation::analytics-etl -f", &[path.to_str().unwrap()]);
        assert!(ran.text().lines().count() > 1, "{path:?}");
    }
}

#[test]
fn the_demo_adds_nothing_to_a_real_history() {
    let folder = Folder::new();
    folder.write("a.json", change("r", "CREATE", "2026-01-02 00:00:00").to_string());
    folder.ok("import a.json --region us --store real", &[]);
    let ran = folder.run("demo --store real", &[]);
    assert_eq!(ran.code, 1);
    assert_contains(&ran.stderr, "holds a history already");
    assert_eq!(folder.ok("status --store real --format jsonl", &[]).text().lines().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_private_report_stays_private_when_it_is_replaced() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    folder.ok("generate --rows 50", &[]);
    folder.write("report.html", "");
    let file = folder.path().join("report.html");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    folder.ok("report", &[]);
    let replaced = fs::metadata(file).unwrap();
    assert!(replaced.len() > 0 && replaced.permissions().mode() & 0o777 == 0o600);
}

#[test]
fn current_state_tells_a_name_made_again_from_one_that_came_and_went() {
    let folder = Folder::new();
    let tie = |name| {
        [
            change(name, "CREATE", "2026-01-02 00:00:00"),
            change(name, "DELETE", "2026-01-02 00:00:00"),
        ]
    };
    folder.write(
        "x",
        json!(
            [&tie("again")[..], &tie("gone"), &[change("again", "CREATE", "2026-01-01 00:00:00")]]
                .concat()
        )
        .to_string(),
    );
    let ran = folder.ok(
        "sql --data x --region us --format csv -f",
        &[concat!(env!("CARGO_MANIFEST_DIR"), "/sql/current_state.sql")],
    );
    assert_eq!(Vec::from_iter(ran.text().lines().skip(1)), ["again,,,,,2026-01-02T00:00:00Z"]);
}
