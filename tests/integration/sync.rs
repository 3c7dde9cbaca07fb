//! Syncing from a server on this machine that follows BigQuery's documented protocol.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use slotlog::{BigQuery, Catalog, Retention, Store, SyncReport, Syncer};

use crate::program::Folder;
use crate::support::{archive, assert_contains, change, failover, googlesql, with};

const TOKEN: &str = "secret-token";

#[derive(Default)]
struct State {
    /// What BigQuery holds. It answers with slotlog's own engine.
    rows: Vec<Value>,
    /// Replies to give in place of the next ones, or `None` to answer as usual.
    failures: VecDeque<Option<(u16, &'static str)>>,
    forbidden: &'static str,
    queries: Vec<Value>,
    pages: VecDeque<Value>,
}

struct Server {
    url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    fn start(rows: &[Value]) -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let state =
            Arc::new(Mutex::new(State { rows: rows.to_vec(), forbidden: "?", ..State::default() }));
        let this =
            Self { url: format!("http://{}", server.server_addr()), state: Arc::clone(&state) };
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Runtime::new().unwrap();
            while let Ok(Some(mut request)) = server.recv_timeout(Duration::from_secs(20)) {
                let (status, body) = state.lock().unwrap().answer(&mut request, &runtime);
                request
                    .respond(
                        tiny_http::Response::from_string(body.to_string()).with_status_code(status),
                    )
                    .ok();
            }
        });
        this
    }

    async fn sync(&self, syncer: &Syncer, store: &Store) -> SyncReport {
        let bigquery = BigQuery::connect(Some(&self.url), Some(TOKEN.into())).await.unwrap();
        syncer.run(&bigquery.with_first_wait(Duration::from_millis(1)), store).await.unwrap()
    }
}

impl State {
    fn answer(
        &mut self,
        request: &mut tiny_http::Request,
        runtime: &tokio::runtime::Runtime,
    ) -> (u16, Value) {
        let error = |status, reason| {
            (
                status,
                json!({"error": {"message": format!("{reason} for {TOKEN}"), "errors": [{"reason": reason}]}}),
            )
        };
        let is_known = request.headers().iter().any(|own| own.value == *format!("Bearer {TOKEN}"));
        let (url, body) =
            (request.url().to_owned(), serde_json::from_reader::<_, Value>(request.as_reader()));
        self.queries.extend(body.as_ref().ok().cloned());
        if let Some((status, reason)) = self.failures.pop_front().flatten() {
            return error(status, reason);
        } else if !is_known || !url.starts_with("/bigquery/v2/projects/p/queries") {
            return error(401, "required");
        }
        let Ok(body) = body else {
            let asks_well =
                url.contains("/queries/job?location=US&formatOptions.useInt64Timestamp=true");
            return self
                .pages
                .pop_front()
                .filter(|_| asks_well)
                .map_or(error(404, "notFound"), |page| (200, page));
        };
        let sql = body["query"].as_str().unwrap();
        assert_eq!((&body["useLegacySql"], &body["location"]), (&json!(false), &json!("US")));
        if sql.contains(self.forbidden) {
            return error(403, "accessDenied");
        }
        let rows = runtime.block_on(self.rows_of(sql));
        let names =
            Vec::from_iter(rows.iter().take(1).flat_map(|row| row.as_object().unwrap().keys()));
        let fields = Vec::from_iter(names.iter().map(|name| json!({"name": name})));
        let cells = |row: &Value| json!({"f": Vec::from_iter(names.iter().map(|name| json!({"v": spelt(&row[name])})))});
        let page = |first: usize| {
            json!({
                "jobComplete": true, "schema": {"fields": fields}, "totalRows": rows.len().to_string(),
                "rows": Vec::from_iter(rows.iter().skip(first).take(2).map(cells)),
                "pageToken": (first + 2 < rows.len()).then(|| format!("page {first}")),
            })
        };
        self.pages = (0..rows.len().max(1)).step_by(2).map(page).collect();
        (200, json!({"jobComplete": false, "jobReference": {"jobId": "job"}}))
    }

    async fn rows_of(&self, sql: &str) -> Vec<Value> {
        let store = Store::in_memory();
        for row in &self.rows {
            crate::support::import(&store, std::slice::from_ref(row)).await;
        }
        let sql = format!("SELECT TO_JSON_STRING(t) FROM ({sql}) t");
        let rows = googlesql(&Catalog::new(&store).with_retention(Retention::Off), &sql).await;
        rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect()
    }
}

/// A scalar as the API spells it. These rows have no other values.
fn spelt(value: &Value) -> Value {
    match value {
        Value::String(text) => text
            .parse::<chrono::DateTime<chrono::Utc>>()
            .map_or(text.clone(), |time| time.timestamp_micros().to_string())
            .into(),
        Value::Number(number) => number.to_string().into(),
        _ => Value::Null,
    }
}

fn counts(report: &SyncReport) -> Vec<String> {
    assert!(report.failures.is_empty(), "{report:?}");
    let line = |own: &slotlog::Imported| {
        format!("{:?} {} {} {}", own.view, own.rows.new, own.rows.updated, own.rows.known)
    };
    report.imported.iter().map(line).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sync_reads_what_is_new_or_unfinished_and_little_else() {
    let job = |id, day, end: Option<&str>| {
        let state = if end.is_some() { "DONE" } else { "RUNNING" };
        json!({"project_id": "p", "job_id": id, "creation_time": format!("2026-01-0{day} 00:00:00"), "end_time": end, "state": state})
    };
    let server = Server::start(&[
        change("r", "CREATE", "2026-01-01 00:00:00.000001"),
        change("r", "UPDATE", "2026-01-02 00:00:00"),
        change("r", "UPDATE", "2026-01-03 00:00:00.5"),
        failover("SOFT", "2026-01-01 00:00:00", None),
        failover("SOFT", "2026-01-05 00:00:00", Some("2026-01-05 00:10:00")),
        job("long", 1, None),
        job("short", 2, Some("2026-01-02 00:00:09")),
        job("last", 3, Some("2026-01-03 00:00:09")),
    ]);
    let (store, syncer) =
        (Store::in_memory(), Syncer::new("p", &["us"]).unwrap().with_view("JOBS").unwrap());
    assert_eq!(
        counts(&server.sync(&syncer, &store).await),
        ["RESERVATION_CHANGES 3 0 0", "FAILOVER_HISTORY 2 0 0", "JOBS 3 0 0"]
    );

    server.state.lock().unwrap().rows.extend([
        // It shows up after a newer one has.
        change("late", "CREATE", "2026-01-02 23:30:00"),
        failover("SOFT", "2026-01-01 00:00:00", Some("2026-01-06 00:00:00")),
        job("long", 1, Some("2026-01-04 00:00:00")),
    ]);
    let second = ["RESERVATION_CHANGES 1 0 1", "FAILOVER_HISTORY 0 1 1", "JOBS 0 1 1"];
    assert_eq!(counts(&server.sync(&syncer, &store).await), second);
    let sql = "SELECT min(change_timestamp), min(time_unit), max(time_unit) FROM slotlog.reservation_changes";
    assert_eq!(
        archive(&store, sql).await,
        ["2026-01-01T00:00:00.000001Z|microseconds|microseconds"]
    );

    // The position goes back with the rows.
    store.restore(1).await.unwrap();
    assert_eq!(counts(&server.sync(&syncer, &store).await), second);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_documented_reasons_are_tried_again_and_a_failed_view_is_pulled_whole_later() {
    let rows = Vec::from_iter(
        (1..6).map(|day| change("r", "UPDATE", &format!("2026-01-0{day} 00:00:00"))),
    );
    let (server, syncer) = (Server::start(&rows), Syncer::new("p", &["us"]).unwrap());
    let passing = [
        Some((403, "rateLimitExceeded")),
        Some((500, "backendError")),
        None,
        None,
        Some((500, "internalError")),
    ];
    server.state.lock().unwrap().failures.extend(passing);
    assert_eq!(
        counts(&server.sync(&syncer, &Store::in_memory()).await),
        ["RESERVATION_CHANGES 5 0 0"]
    );
    let ids = Vec::from_iter(
        server.state.lock().unwrap().queries.iter().map(|own| own["requestId"].clone()),
    );
    assert!(ids[0] == ids[2] && ids[2] != ids[3]);

    for failures in
        [vec![None, None, Some((403, "quotaExceeded"))], vec![Some((500, "backendError")); 8]]
    {
        let store = Store::in_memory();
        server.state.lock().unwrap().failures = failures.into();
        let report = server.sync(&syncer, &store).await;
        assert_eq!((report.failures.len(), report.imported.len()), (1, 0));
        assert_eq!(counts(&server.sync(&syncer, &store).await), ["RESERVATION_CHANGES 5 0 0"]);
    }
}

#[test]
fn a_view_that_may_not_be_read_stops_no_other_and_the_token_is_never_shown() {
    let server = Server::start(&[
        change("r", "CREATE", "2026-01-01 00:00:00"),
        failover("HARD", "2026-01-01 00:00:00", None),
    ]);
    server.state.lock().unwrap().forbidden = "RESERVATION_CHANGES";
    let folder = Folder::new();
    let mut command = folder.command("sync --project p --region us --endpoint", &[&server.url]);
    let ran = command.env("SLOTLOG_ACCESS_TOKEN", TOKEN).output().unwrap();
    let said = String::from_utf8(ran.stderr).unwrap();
    assert_contains(
        &said,
        "RESERVATION_CHANGES in region us: BigQuery answered 403 Forbidden: accessDenied",
    );
    assert_contains(&said, "FAILOVER_HISTORY in project p, region us: 1 new");
    assert!(ran.status.code() == Some(1) && !said.contains(TOKEN), "{said}");
    assert_contains(
        folder.run("sync --project p --region us --endpoint", &[&server.url]).stderr,
        "needs a token",
    );
    assert!(Syncer::new("p` UNION", &["us"]).is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sync_after_too_long_warns() {
    let (row, folder) =
        (change("r", "CREATE", "2026-01-01 00:00:00"), tempfile::tempdir().unwrap());
    let (server, syncer) =
        (Server::start(std::slice::from_ref(&row)), Syncer::new("p", &["us"]).unwrap());
    assert!(server.sync(&syncer, &Store::at(&folder).unwrap()).await.warnings.is_empty());
    crate::support::edit_manifest(folder.path(), |commit| {
        let earlier = json!({"time": chrono::Utc::now() - chrono::TimeDelta::days(42)});
        commit["pulls"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|pull| *pull = with(pull.take(), earlier.clone()));
    });
    let warnings = server.sync(&syncer, &Store::at(&folder).unwrap()).await.warnings;
    assert_eq!(warnings.len(), 3, "failovers are kept for longer: {warnings:?}");
    assert_contains(&warnings[0], "forgets rows after 41 days");
}
