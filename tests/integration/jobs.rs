//! JOBS and JOBS_TIMELINE, and their scopes.

use serde_json::{Value, json};
use slotlog::{Access, Catalog, Generator, Import, Policy, Retention, Store};

use crate::support::{
    archive, assert_contains, change, googlesql, import, store_of, time, try_googlesql, with,
};

const VIEWS: [(&str, &str); 2] = [("JOBS", "creation_time"), ("JOBS_TIMELINE", "period_start")];

fn job(time_column: &str, project: &str, id: &str, user: &str) -> Value {
    json!({time_column: "2026-01-01 00:00:00", "project_id": project, "job_id": id, "user_email": user})
}

/// The administration project `p`, and jobs in `x` and `y`.
async fn catalog() -> Catalog {
    let store = store_of(&[change("r", "CREATE", "2026-01-01 00:00:00")]).await;
    for (_, column) in VIEWS {
        let jobs = [
            ["x", "1", "Ana@example.com"],
            ["x", "two", "bo@example.com"],
            ["y", "3", "ana@example.com"],
        ];
        import(&store, &jobs.map(|[project, id, user]| job(column, project, id, user))).await;
    }
    Catalog::new(&store).with_as_of(time("2026-02-01T00:00:00Z"))
}

async fn ids(catalog: &Catalog, project: &str, view: &str) -> slotlog::Result<String> {
    let sql =
        format!("SELECT job_id FROM {project}`region-us`.INFORMATION_SCHEMA.{view} ORDER BY 1");
    Ok(try_googlesql(catalog, &sql).await?.join(" "))
}

#[tokio::test]
async fn each_scope_has_its_own_rows() {
    let catalog = catalog().await;
    let of_ana = catalog.clone().with_caller("user:ana@example.com");
    for (view, _) in VIEWS {
        for (project, scope, expected) in [
            ("x.", "", "1 two"),
            ("y.", "_BY_PROJECT", "3"),
            ("", "", ""),
            ("x.", "_BY_USER", "1"),
            ("", "_BY_ORGANIZATION", "1 3 two"),
            ("y.", "_by_organization", "1 3 two"),
        ] {
            assert_eq!(ids(&of_ana, project, &format!("{view}{scope}")).await.unwrap(), expected);
        }
        let refusal =
            async |scope| ids(&catalog, "x.", &format!("{view}{scope}")).await.unwrap_err();
        assert_contains(refusal("_BY_USER").await, "--principal");
        assert_contains(refusal("_BY_FOLDER").await, &format!("{view}_BY_FOLDER is not supported"));
        // Another user's id would fail this cast, and show in the error.
        let filtered = format!("{view}_BY_USER WHERE CAST(job_id AS INT64) = 1");
        assert_eq!(ids(&of_ana, "x.", &filtered).await.unwrap(), "1");
        for (now, expected) in [("2026-06-30T00:00:00Z", "3"), ("2026-06-30T00:00:01Z", "")] {
            assert_eq!(
                ids(&catalog.clone().with_as_of(time(now)), "y.", view).await.unwrap(),
                expected
            );
        }
    }
    // Projects that only run jobs leave the administration project the only choice.
    let sql = "SELECT reservation_name FROM `region-us`.INFORMATION_SCHEMA.RESERVATIONS";
    assert_eq!(googlesql(&catalog, sql).await, ["r"]);
}

#[tokio::test]
async fn each_scope_has_its_own_permission() {
    let catalog = catalog().await;
    let policy = |role: &str| {
        let binding =
            json!({"role": format!("roles/bigquery.{role}"), "members": ["user:ana@example.com"]});
        Policy::from_json(&json!({"bindings": [binding]}).to_string()).unwrap()
    };
    let ana = || Access::new("user:ana@example.com").unwrap();
    for (access, expected) in [
        (ana().with_policy("x", policy("jobUser")), [false, false, false]),
        (ana().with_policy("x", policy("user")), [false, true, false]),
        (
            ana().with_policy("x", policy("admin")).with_policy("y", policy("admin")),
            [true, true, false],
        ),
        (ana().with_organization_policy(policy("user")), [false, false, false]),
        (ana().with_organization_policy(policy("resourceViewer")), [false, false, true]),
    ] {
        let catalog = catalog.clone().with_access(access.clone());
        for (view, _) in VIEWS {
            for (scope, expected) in ["", "_BY_USER", "_BY_ORGANIZATION"].into_iter().zip(expected)
            {
                match ids(&catalog, "x.", &format!("{view}{scope}")).await {
                    Ok(_) => assert!(expected, "{view}{scope} with {access:?}"),
                    Err(error) if expected => panic!("{error}"),
                    Err(error) => assert_contains(error, "Access Denied"),
                }
            }
            let archive = try_googlesql(&catalog, &format!("SELECT * FROM slotlog.{view}")).await;
            assert_eq!(archive.is_ok(), expected[0]);
        }
    }
}

#[tokio::test]
async fn each_view_has_the_documented_columns_and_describes_them() {
    let catalog = catalog().await.with_project("x").with_caller("user:ana@example.com");
    for (view, count) in [
        ("RESERVATION_CHANGES", 19),
        ("FAILOVER_HISTORY", 10),
        ("RESERVATIONS", 17),
        ("RESERVATIONS_TIMELINE", 19),
        ("CAPACITY_COMMITMENT_CHANGES", 15),
        ("CAPACITY_COMMITMENTS", 10),
        ("ASSIGNMENT_CHANGES", 14),
        ("ASSIGNMENTS", 11),
        ("JOBS", 49),
        ("JOBS_BY_USER", 49),
        ("JOBS_BY_ORGANIZATION", 47),
        ("JOBS_TIMELINE", 28),
        ("JOBS_TIMELINE_BY_USER", 28),
        ("JOBS_TIMELINE_BY_ORGANIZATION", 27),
    ] {
        let schema = catalog.table(None, Some("us"), view).await.unwrap().schema();
        let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
        let described = format!(
            "SELECT column_name FROM slotlog.columns WHERE table_name = '{view}' ORDER BY ordinal_position"
        );
        assert_eq!((names.len(), &names), (count, &googlesql(&catalog, &described).await));
        googlesql(
            &catalog,
            &format!("SELECT * FROM `region-us`.INFORMATION_SCHEMA.{view} LIMIT 9"),
        )
        .await;
    }
}

#[tokio::test]
async fn nested_values_are_kept_whole_and_wider_scopes_hide_the_query() {
    let more = json!({
        "query": "\n  SELECT 1 ",
        "query_info": {"query_hashes": {"normalized_literals": "h", "new": 1}, "optimization_details": {"secret": [1]}},
        "search_statistics": {"index_usage_mode": "UNUSED"},
        "job_stages": [{"id": "0", "wait_ratio_avg": "0.25"}, {"id": "1", "steps": [{"substeps": ["a"]}], "novel": true}],
        "global_query_info": null,
        "location": "US",
    });
    let store = store_of(&[with(job("creation_time", "x", "1", "a"), more)]).await;
    let catalog = Catalog::new(&store).with_retention(Retention::Off);
    let sql = "SELECT query, JSON_VALUE(search_statistics, '$.index_usage_mode'), query_info.optimization_details, \
        job_stages[0].wait_ratio_avg, job_stages[1].steps[0].substeps, global_query_info IS NULL, error_result IS NULL, extra FROM slotlog.jobs";
    assert_eq!(
        googlesql(&catalog, sql).await,
        [
            "\n  SELECT 1 |UNUSED|{\"secret\":[1]}|0.25|[a]|true|true|{\"job_stages.novel\":[null,true],\"location\":\"US\",\"query_info.query_hashes.new\":1}"
        ]
    );
    let wide = "FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_ORGANIZATION j";
    let row = googlesql(&catalog, &format!("SELECT TO_JSON_STRING(j) {wide}")).await.concat();
    assert!(
        row.contains("normalized_literals") && !row.contains("secret") && !row.contains("SELECT"),
        "{row}"
    );
    let probe = format!("SELECT COUNT(*) {wide} WHERE TO_JSON_STRING(query_info) LIKE '%secret%'");
    assert_eq!(googlesql(&catalog, &probe).await, ["0"]);
}

#[tokio::test]
async fn as_of_shows_a_job_as_it_then_stood() {
    let more = json!({"start_time": "2026-01-01 00:00:10", "end_time": "2026-01-01 00:00:20", "state": "DONE"});
    let store = store_of(&[with(job("creation_time", "x", "1", "a"), more)]).await;
    for (second, expected) in
        [("05", "PENDING|false|false"), ("10", "RUNNING|true|false"), ("20", "DONE|true|true")]
    {
        let catalog = Catalog::new(&store).with_as_of(time(&format!("2026-01-01T00:00:{second}Z")));
        let sql = "SELECT state, start_time IS NOT NULL, end_time IS NOT NULL FROM slotlog.jobs";
        assert_eq!(googlesql(&catalog, sql).await, [expected]);
    }
}

#[tokio::test]
async fn generated_jobs_use_the_slots_that_the_autoscaler_added() {
    let (store, end) = (Store::in_memory(), time("2026-03-01T00:00:00Z"));
    let generator = Generator::new(3_000).with_days(2).with_job_seconds(30_000).with_end(end);
    generator.add_to(Import::new(&store)).await.unwrap().commit().await.unwrap();
    let catalog = Catalog::new(&store).with_project("admin-project").with_as_of(end);
    let sql = "WITH used AS (SELECT reservation_id, period_start AS start_time, SUM(period_slot_ms) / 1000 AS slots \
            FROM `region-*`.INFORMATION_SCHEMA.JOBS_TIMELINE_BY_ORGANIZATION GROUP BY 1, 2), \
        held AS (SELECT reservation_id, s.start_time, s.slots_assigned + s.autoscale_current_slots AS slots, s.autoscale_current_slots AS added \
            FROM `region-*`.INFORMATION_SCHEMA.RESERVATIONS_TIMELINE, UNNEST(per_second_details) s WHERE period_start >= '2026-02-28 23:00:00') \
        SELECT COUNTIF(added > 0) > 3000, COUNTIF(used.slots > held.slots OR added > 0 AND used.slots <= held.slots - 50) \
        FROM used JOIN held USING (reservation_id, start_time)";
    assert_eq!(googlesql(&catalog, sql).await, ["true|0"]);
    let totals = "SELECT count(*) > 500, count(*) FILTER (WHERE total_slot_ms IS DISTINCT FROM used) FROM slotlog.jobs \
        RIGHT JOIN (SELECT job_id, sum(period_slot_ms) AS used FROM slotlog.jobs_timeline GROUP BY 1) USING (job_id)";
    assert_eq!(archive(&store, totals).await, ["true|0"]);
}
