//! The analyses in the schema `slotlog`, the audit log, the report and the metrics.

use std::fs::File;
use std::io::Cursor;

use itertools::Itertools;
use serde_json::{Value, json};
use slotlog::{Catalog, Generator, Import, Report, Retention, Store};

use crate::support::{
    archive, assert_contains, change, failover, googlesql, import, store_of, time, with,
};

fn at(minute: u32) -> String {
    format!("2026-01-01T00:{minute:02}:00Z")
}

fn row(action: &str, minute: u32, baseline: i64, autoscaled: i64) -> Value {
    let more = json!({"slot_capacity": baseline, "edition": "ENTERPRISE", "user_email": format!("u{minute}"), "autoscale": {"current_slots": autoscaled, "max_slots": 400}});
    with(change("r", action, &at(minute)), more)
}

/// The same from GoogleSQL and from a host's SQL.
async fn rows(store: &Store, sql: &str) -> Vec<String> {
    let rows = googlesql(&Catalog::new(store), sql).await;
    assert_eq!(archive(store, sql).await, rows);
    rows.iter().map(|row| row.replace("2026-01-01T00:", "").replace(":00Z", "")).collect()
}

#[tokio::test]
async fn periods_end_at_a_delete_and_edits_leave_the_autoscaler_out() {
    let labelled = json!({"labels": [{"key": "k", "value": "v"}]});
    let store = store_of(&[
        row("CREATE", 0, 100, 0),
        row("UPDATE", 1, 100, 50),
        with(row("UPDATE", 2, 200, 100), labelled.clone()),
        row("CREATE", 3, 7, 0),
        with(row("DELETE", 3, 200, 100), labelled),
    ])
    .await;
    import(&store, &[with(change("r", "UPDATE", &at(4)), json!({"slot_capacity": 8}))]).await;
    assert_eq!(
        rows(&store, "SELECT valid_from, valid_to, slot_capacity, ceiling FROM slotlog.reservation_periods ORDER BY 1").await,
        ["00|01|100|500", "01|02|100|500", "02|03|200|600", "03|04|7|407", "04|NULL|8|NULL"]
    );
    assert_eq!(
        rows(&store, "SELECT change_timestamp, user_email, setting, old_value, new_value FROM slotlog.reservation_edits ORDER BY 1, 3").await,
        [r#"02|u2|labels|NULL|[{"key":"k","value":"v"}]"#, "02|u2|slot_capacity|100|200", "04|NULL|slot_capacity|7|8"]
    );
    assert!(rows(&store, "SELECT kind FROM slotlog.history_gaps").await.is_empty());
}

#[tokio::test]
async fn an_analysis_from_some_time_on_is_the_end_of_the_whole() {
    let store = Store::in_memory();
    let made_up = Generator::new(3_000).with_end(time("2026-07-01T00:00:00Z"));
    made_up.add_to(Import::new(&store)).await.unwrap().commit().await.unwrap();
    let doubtful = ["UPDATE", "CREATE", "CREATE", "DELETE", "UPDATE"].iter().zip(2..);
    let doubtful =
        doubtful.map(|(action, month)| change("r", action, &format!("2026-0{month}-01 00:00:00")));
    import(&store, &Vec::from_iter(doubtful)).await;
    let catalog = Catalog::new(&store);
    for (table, column) in [
        ("reservation_periods", "valid_from"),
        ("reservation_edits", "change_timestamp"),
        ("history_gaps", "time"),
    ] {
        for day in ["2026-03-01", "2026-03-17", "2026-06-01"] {
            let sql = |filter| {
                format!("SELECT TO_JSON_STRING(t) FROM slotlog.{table} t WHERE {filter} ORDER BY 1")
            };
            let direct = googlesql(&catalog, &sql(format!("{column} >= '{day}'"))).await;
            let hidden = sql(format!("FORMAT_TIMESTAMP('%F', {column}) >= '{day}'"));
            assert!(!direct.is_empty(), "{table} {day}");
            assert_eq!(direct, googlesql(&catalog, &hidden).await, "{table} {day}");
        }
    }
}

#[tokio::test]
async fn failovers_go_both_ways_and_have_an_outcome() {
    let back = |row| with(row, json!({"from_location": "US", "to_location": "EU"}));
    let store = store_of(&[
        failover("SOFT", &at(0), Some(&at(5))),
        back(failover("SOFT", &at(10), None)),
        back(failover("HARD", &at(11), None)),
        back(failover("HARD", &at(20), Some(&at(21)))),
        back(failover("SOFT", &at(30), None)),
    ])
    .await;
    assert_eq!(
        rows(
            &store,
            "SELECT to_region, outcome, duration_seconds FROM slotlog.failovers ORDER BY start_time"
        )
        .await,
        [
            "us|completed|300",
            "eu|superseded|NULL",
            "eu|took effect|NULL",
            "eu|took effect|60",
            "eu|under way|NULL"
        ]
    );
    assert_eq!(
        rows(&store, "SELECT g.time, kind FROM slotlog.history_gaps g ORDER BY 1").await,
        ["20|contradictory failover", "30|missing failover"]
    );
}

#[tokio::test]
async fn the_history_is_known_until_an_export_was_taken() {
    let (folder, store) = (tempfile::tempdir().unwrap(), Store::in_memory());
    let day = |day: &str| time(&format!("2025-{day}T00:00:00Z"));
    let add = async |written: &str, is_whole: bool, created: &[(&str, &str)]| {
        let rows = created.iter().map(|(name, on)| change(name, "CREATE", &day(on).to_rfc3339()));
        let rows = rows.map(|row| with(row, json!({"slot_capacity": 5})));
        let path = folder.path().join(written);
        std::fs::write(&path, Value::from_iter(rows).to_string()).unwrap();
        File::options().write(true).open(&path).unwrap().set_modified(day(written).into()).unwrap();
        let import = Import::new(&store).with_region("us").unwrap().with_whole_views(is_whole);
        import.add_path(path).await.unwrap().commit().await.unwrap().remove(0)
    };
    let gaps = async || {
        let sql = "SELECT FORMAT_TIMESTAMP('%m-%d', time), kind, object FROM slotlog.history_gaps ORDER BY 1, 2";
        googlesql(&Catalog::new(&store), sql).await
    };
    let (kept, old, late) = (("kept", "01-01"), ("old", "01-01"), ("late", "05-20"));

    assert_eq!(add("06-01", false, &[kept, late]).await.taken, Some(day("06-01")));
    assert_eq!(add("03-01", false, &[kept, old]).await.taken, Some(day("03-01")));
    assert_eq!(gaps().await, ["06-01|lapse|NULL"]);

    // An export from between the two shortens the lapse, and says nothing of what came after it.
    assert_eq!(add("04-01", true, &[kept]).await.vanished, ["old"]);
    assert_eq!(gaps().await, ["04-01|vanished|old", "06-01|lapse|NULL"]);
    assert!(add("05-01", true, &[kept]).await.vanished.is_empty());
    assert!(add("03-02", true, &[kept, old]).await.vanished.is_empty());
    assert_eq!(gaps().await, ["04-01|vanished|old"]);

    // It ends the last period and the timeline, as a DELETE would.
    let catalog = Catalog::new(&store).with_retention(Retention::Off);
    let ends =
        "SELECT reservation_name, DATE(valid_to) FROM slotlog.reservation_periods ORDER BY 1";
    assert_eq!(googlesql(&catalog, ends).await, ["kept|NULL", "late|NULL", "old|2025-04-01"]);
    let minutes = "SELECT reservation_name, TIMESTAMP_DIFF(period_start, '2025-04-01', MINUTE), slots_assigned, \
        per_second_details[SAFE_OFFSET(0)].slots_assigned FROM INFORMATION_SCHEMA.RESERVATIONS_TIMELINE \
        WHERE period_start BETWEEN '2025-03-31 23:59:00' AND '2025-04-01 00:01:00' AND reservation_name = 'old' ORDER BY 2";
    assert_eq!(googlesql(&catalog, minutes).await, ["old|-1|5|NULL", "old|0|0|0"]);

    // A file's date may have been lost.
    assert_eq!(add("01-01", false, &[("new", "06-09")]).await.taken, Some(day("06-09")));
}

/// Each whole export is its day of January 2026, and the days on which it has `x` created.
#[tokio::test]
async fn whole_exports_end_the_same_lives_in_any_order() {
    type Export = (u32, &'static [u32]);
    let cases: [(&[Export], i64); 4] = [
        (&[(2, &[1]), (10, &[]), (31, &[])], 9),
        (&[(2, &[1]), (10, &[]), (31, &[15])], 9 + 16),
        (&[(2, &[1]), (10, &[]), (16, &[15]), (20, &[])], 9 + 5),
        // The newest has it, so the one that lacked it was not whole.
        (&[(2, &[1]), (10, &[]), (31, &[1])], 30),
    ];
    let day = |day: u32| format!("2026-01-{day:02}T00:00:00Z");
    let created = |name, on| with(change(name, "CREATE", &day(on)), json!({"slot_capacity": 1}));
    let days_of_x = "SELECT
        (SELECT DIV(SUM(slot_seconds), 86400) FROM slotlog_bill('2026-01-01 00:00:00', '2026-01-31 00:00:00', 'reservation')
         WHERE reservation_name = 'x'),
        (SELECT SUM(TIMESTAMP_DIFF(IFNULL(valid_to, '2026-01-31'), valid_from, DAY)) FROM slotlog.reservation_periods
         WHERE reservation_name = 'x'),
        (SELECT DIV(SUM(slots_assigned), 1440) FROM INFORMATION_SCHEMA.RESERVATIONS_TIMELINE
         WHERE reservation_name = 'x' AND period_start < '2026-01-31')";
    for (exports, days) in cases {
        for order in exports.iter().copied().permutations(exports.len()) {
            let store = Store::in_memory();
            for &(taken, creations) in &order {
                let rows = creations.iter().map(|&on| created("x", on)).chain([created("kept", 1)]);
                let import = Import::new(&store).with_region("us").unwrap().with_whole_views(true);
                let import = import.with_export_time(time(&day(taken)));
                import.add_events(&Vec::from_iter(rows)).await.unwrap().commit().await.unwrap();
            }
            let catalog = Catalog::new(&store).with_retention(Retention::Off);
            assert_eq!(
                googlesql(&catalog, days_of_x).await,
                [format!("{days}|{days}|{days}")],
                "{order:?}"
            );
        }
    }
}

#[tokio::test]
async fn what_keeps_vanishing_has_one_sample_while_it_is_there() {
    let store = Store::in_memory();
    for (day, is_there) in (1..=5).zip([true, false].into_iter().cycle()) {
        let created = [("kept", 1), ("x", day)]
            .map(|(name, day)| (name, format!("2026-01-0{day}T00:00:00Z")));
        let mut import = Import::new(&store).with_region("us").unwrap().with_whole_views(true);
        import = import.with_export_time(time(&format!("2026-01-0{day}T12:00:00Z")));
        for (name, at) in &created[..1 + usize::from(is_there)] {
            let reservation = with(change(name, "CREATE", at), json!({"slot_capacity": 1}));
            let commitment = json!({"change_timestamp": at, "project_id": "p", "capacity_commitment_id": name, "action": "CREATE", "slot_count": 1});
            import = import.add_events(&[reservation]).await.unwrap();
            import = import.add_events(&[commitment]).await.unwrap();
        }
        import.commit().await.unwrap();
        let metrics = Catalog::new(&store).metrics().await.unwrap();
        for metric in ["\nbigquery_slots_assigned{", "\nbigquery_slots_capacity_committed{"] {
            assert_eq!(
                metrics.matches(metric).count(),
                1 + usize::from(is_there),
                "{day}: {metrics}"
            );
        }
    }
}

#[tokio::test]
async fn gaps_show_missing_and_doubtful_rows() {
    let folder = tempfile::tempdir().unwrap();
    let gone = with(row("CREATE", 9, 1, 0), json!({"reservation_name": "gone"}));
    let kept = [
        row("UPDATE", 0, 1, 0),
        row("UPDATE", 1, 2, 0),
        row("UPDATE", 1, 3, 0),
        row("CREATE", 2, 1, 0),
    ];
    import(&Store::at(&folder).unwrap(), &[&kept[..], &[gone]].concat()).await;
    crate::support::edit_manifest(folder.path(), |commit| {
        commit["pulls"][0]["time"] = at(10).into()
    });
    let store = Store::at(&folder).unwrap();
    let whole = Import::new(&store).with_region("us").unwrap().with_whole_views(true);
    whole.add_events(&kept).await.unwrap().commit().await.unwrap();
    assert_eq!(
        rows(&store, "SELECT kind, object FROM slotlog.history_gaps ORDER BY 1").await,
        ["lapse|NULL", "no CREATE|r", "no DELETE|r", "tied UPDATEs|r", "vanished|gone"]
    );

    // What vanished is not there now, but was before the pull that lacked it.
    let now = Catalog::new(&store);
    for (catalog, names) in
        [(now.clone(), &["r"][..]), (now.with_as_of(at(30).parse().unwrap()), &["gone", "r"])]
    {
        let sql = "SELECT reservation_name FROM INFORMATION_SCHEMA.RESERVATIONS ORDER BY 1";
        assert_eq!(googlesql(&catalog, sql).await, names);
        let metrics = catalog.metrics().await.unwrap();
        assert_eq!(metrics.matches("\nbigquery_slots_assigned{").count(), names.len(), "{metrics}");
    }
}

fn entry(method: &str, minute: u32, more: Value) -> Value {
    let payload = json!({
        "serviceName": "bigqueryreservation.googleapis.com",
        "methodName": format!("google.cloud.bigquery.reservation.v1.ReservationService.{method}"),
        "authenticationInfo": {"principalEmail": "ana@example.com"},
        "resourceName": "projects/123/locations/US/reservations/r",
    });
    json!({"insertId": format!("id{minute}"), "logName": "projects/p/logs/activity", "timestamp": at(minute), "protoPayload": with(payload, more)})
}

#[tokio::test]
async fn calls_go_into_the_audit_log_and_not_into_the_changes() {
    let store = store_of(&[
        row("CREATE", 0, 100, 0),
        row("UPDATE", 10, 200, 0),
        row("UPDATE", 20, 200, 50),
    ])
    .await;
    let update = json!({"request": {"updateMask": "slotCapacity,autoscale.max_slots,"}});
    let entries = [
        entry(
            "CreateReservation",
            0,
            json!({"resourceName": "projects/p/locations/US", "request": {"reservationId": "r"}, "status": {}}),
        ),
        entry("UpdateReservation", 10, update.clone()),
        entry("UpdateReservation", 20, update),
        entry("DeleteReservation", 30, json!({"status": {"code": 7, "message": "No"}})),
        entry("GetReservation", 40, json!({})),
    ];
    import(&store, &entries).await;
    let sink = entries.map(|mut entry| {
        let mut payload = entry["protoPayload"].take();
        payload["requestJson"] = payload["request"].take().to_string().into();
        with(entry, json!({"protopayload_auditlog": payload})).to_string()
    });
    let import =
        Import::new(&store).add_reader("sink", Cursor::new(sink.join("\n"))).await.unwrap();
    assert_contains(&import.warnings()[0], "1 of the log entries");
    assert_eq!(import.commit().await.unwrap()[0].rows.known, 4);
    assert_eq!(
        rows(&store, "SELECT project_id, region, caller, method, object, outcome, changed_fields FROM slotlog.audit_log ORDER BY insert_id").await,
        [
            "p|us|ana@example.com|CreateReservation|r|OK|[]",
            "p|us|ana@example.com|UpdateReservation|r|OK|[slot_capacity, autoscale.max_slots]",
            "p|us|ana@example.com|UpdateReservation|r|OK|[slot_capacity, autoscale.max_slots]",
            "p|us|ana@example.com|DeleteReservation|r|PERMISSION_DENIED|[]",
        ]
    );
    assert_eq!(
        rows(&store, "SELECT g.time, kind FROM slotlog.history_gaps g").await,
        ["20|call without change"]
    );
    assert_eq!(rows(&store, "SELECT count(*) FROM slotlog.reservation_changes").await, ["3"]);
}

#[tokio::test]
async fn a_job_is_the_same_from_either_log_and_from_the_api() {
    let logged = |payload: Value| {
        let payload =
            with(payload, json!({"authenticationInfo": {"principalEmail": "ana@example.com"}}));
        json!({"logName": "projects/x/logs/data", "resource": {"labels": {"location": "EU"}}, "protoPayload": payload})
    };
    let statistics = json!({"createTime": at(1), "endTime": at(2), "totalSlotMs": "9", "reservation": "projects/p/locations/EU/reservations/r"});
    let reference = json!({"projectId": "x", "jobId": "j", "location": "EU"});
    let resource = json!({
        "kind": "bigquery#job", "jobReference": reference, "user_email": "ana@example.com", "status": {"state": "DONE"},
        "configuration": {"jobType": "QUERY", "query": {"query": "SELECT 1"}, "labels": {"k": "v"}},
        "statistics": {"creationTime": "1767225660000", "endTime": "1767225720000", "totalSlotMs": "9", "reservation_id": "p:EU.r"},
    });
    for file in [
        logged(json!({"metadata": {"jobChange": {"job": {
            "jobName": "projects/x/jobs/j", "jobStats": statistics, "jobStatus": {"jobState": "DONE"},
            "jobConfig": {"type": "QUERY", "queryConfig": {"query": "SELECT 1"}, "labels": {"k": "v"}},
        }}}})),
        logged(json!({"serviceData": {"jobCompletedEvent": {"job": {
            "jobName": reference, "jobStatistics": statistics, "jobStatus": {"state": "DONE", "error": {}},
            "jobConfiguration": {"query": {"query": "SELECT 1"}, "labels": {"k": "v"}},
        }}}})),
        json!({"kind": "bigquery#jobList", "jobs": [resource]}),
        resource,
    ] {
        let store = Store::in_memory();
        Import::new(&store)
            .add_reader("f", Cursor::new(format!("{file:#}")))
            .await
            .unwrap()
            .commit()
            .await
            .unwrap();
        let sql = "SELECT project_id, region, job_id, creation_time, end_time, state, job_type, user_email, query, labels, reservation_id, total_slot_ms, error_result, extra FROM slotlog.jobs";
        assert_eq!(
            rows(&store, sql).await,
            [
                "x|eu|j|01|02|DONE|QUERY|ana@example.com|SELECT 1|[{key: k, value: v}]|p:EU.r|9|NULL|NULL"
            ]
        );
    }
}

#[tokio::test]
async fn a_generated_history_has_no_gaps() {
    let store = Store::in_memory();
    Generator::new(2_000).add_to(Import::new(&store)).await.unwrap().commit().await.unwrap();
    assert_eq!(rows(&store, "SELECT kind, detail FROM slotlog.history_gaps").await, [""; 0]);
}

#[tokio::test]
async fn names_stay_text_in_the_report_and_the_metrics_and_a_peak_of_a_second_shows() {
    const NAME: &str = "\"><script>\\\nx";
    let spike = [("CREATE", "00", 0), ("UPDATE", "01", 350), ("UPDATE", "02", 50)].map(|(action, second, slots)| {
        let more = json!({"reservation_name": NAME, "change_timestamp": format!("2026-01-01 00:00:{second}")});
        with(row(action, 0, 100, slots), more)
    });
    let catalog = Catalog::new(&store_of(&spike).await);
    let page = Report::default().html(&catalog).await.unwrap();
    assert!(!page.contains("<script") && !page.contains("http:") && !page.contains("https:"));
    assert_contains(&page, "&quot;&gt;&lt;script&gt;");
    assert_contains(&page, "<td>450</td>");

    let metrics = catalog.metrics().await.unwrap();
    let labels =
        r#"{edition="ENTERPRISE",location="us",project_id="p",reservation="\"><script>\\\nx"}"#;
    for (metric, value) in [("assigned", 100), ("autoscaled", 50), ("max_assigned", 500)] {
        assert_contains(&metrics, &format!("\nbigquery_slots_{metric}{labels} {value}\n"));
    }
    assert_contains(
        &metrics,
        r#"slotlog_data_age_seconds{location="us",project_id="p",view="RESERVATION_CHANGES"} "#,
    );
    assert!(metrics.ends_with("\n# EOF\n"));
}
