//! The Flight SQL server, with Arrow's own client.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::FlightInfo;
use arrow_flight::error::FlightError;
use arrow_flight::sql::client::FlightSqlServiceClient;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::TryStreamExt;
use slotlog::{Catalog, FlightServer, Session, Store};
use tokio::net::TcpListener;
use tonic::transport::{Channel, Endpoint};

use crate::program::Folder;
use crate::support::{assert_contains, change, import, lines, store_of};

const TOKENS: [&str; 2] = ["0123456789abcdef", "fedcba9876543210"];
const ENDLESS: &str = "WITH n AS (SELECT * FROM UNNEST(GENERATE_ARRAY(1, 1000)) x)
    SELECT a, b FROM (SELECT n.x AS a FROM n, n AS m WHERE m.x <= 100), (SELECT n.x AS b FROM n, n AS m WHERE m.x <= 100)";

type Client = FlightSqlServiceClient<Channel>;

/// A client for each token.
async fn serve(mut server: FlightServer, store: &Store) -> [Client; 2] {
    let session = Session::with_memory_limit(Catalog::new(store), 64 << 20).unwrap();
    for token in TOKENS {
        server = server.with_token(token, session.fork()).unwrap();
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = Endpoint::new(format!("http://{}", listener.local_addr().unwrap())).unwrap();
    tokio::spawn(server.serve(listener).unwrap());
    TOKENS.map(|token| {
        let mut client = Client::new(endpoint.connect_lazy());
        client.set_token(token.to_owned());
        client
    })
}

async fn redeem(client: &mut Client, info: &FlightInfo) -> Result<Vec<String>, FlightError> {
    let batches = client.do_get(info.endpoint[0].ticket.clone().unwrap()).await?;
    Ok(lines(&batches.try_collect::<Vec<_>>().await?))
}

async fn ask(client: &mut Client, sql: &str) -> Result<Vec<String>, FlightError> {
    let info = client.execute(sql.to_owned(), None).await?;
    redeem(client, &info).await
}

#[tokio::test]
async fn it_sees_new_commits_and_keeps_each_request_to_itself() {
    let store = store_of(&[change("a", "CREATE", "2026-01-01 00:00:00")]).await;
    let [mut first, mut second] = serve(FlightServer::default(), &store).await;
    let names = "SELECT reservation_name FROM slotlog.reservation_changes ORDER BY 1";
    assert_eq!(ask(&mut first, names).await.unwrap(), ["a"]);
    import(&store, &[change("b", "CREATE", "2026-01-01 00:00:00")]).await;
    assert_eq!(ask(&mut first, names).await.unwrap(), ["a", "b"]);

    let info = first
        .execute("CREATE TEMP TABLE t AS SELECT 7; SELECT * FROM t".into(), None)
        .await
        .unwrap();
    assert_contains(ask(&mut first, "SELECT * FROM t").await.unwrap_err(), "Not found: Table t");
    assert_contains(redeem(&mut second, &info).await.unwrap_err(), "ticket");
    assert_eq!(redeem(&mut first, &info).await.unwrap(), ["7"]);

    second.set_token("not-the-right-token".to_owned());
    assert_contains(ask(&mut second, "SELECT 1").await.unwrap_err(), "token is missing or wrong");
    assert_contains(second.get_catalogs().await.unwrap_err(), "token is missing or wrong");
}

#[tokio::test]
async fn served_sql_reaches_no_file_and_changes_nothing() {
    let folder = Folder::new();
    folder.write("own.csv", "x\n1\n");
    let [mut client, _] = serve(FlightServer::default(), &Store::in_memory()).await;
    let file = folder.path().join("own.csv").display().to_string();
    for (sql, cause) in [
        (format!("SELECT * FROM `{file}`"), "Not found"),
        (format!("COPY (SELECT 2) TO '{file}'"), "not supported"),
        (format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{file}'"), "not supported"),
        ("INSERT slotlog.reservation_changes (action) VALUES ('x')".to_owned(), "read-only"),
        ("SET datafusion.runtime.memory_limit = '1T'".to_owned(), "Expected"),
    ] {
        assert_contains(ask(&mut client, &sql).await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn parameters_go_by_name_or_else_in_order() {
    let [mut client, _] = serve(FlightServer::default(), &Store::in_memory()).await;
    for (sql, names, expected) in [
        ("SELECT @a - @b", ["b", "a"], "-9"),
        ("SELECT @a - @b", ["0", "1"], "9"),
        ("SELECT ? - ? -- or ?", ["x", "y"], "9"),
    ] {
        let mut prepared = client.prepare(sql.to_owned(), None).await.unwrap();
        assert_eq!(prepared.parameter_schema().unwrap().fields().len(), 2);
        let values = [10, 1].map(|value| Arc::new(Int64Array::from(vec![value])) as ArrayRef);
        prepared
            .set_parameters(RecordBatch::try_from_iter(names.into_iter().zip(values)).unwrap())
            .unwrap();
        let info = prepared.execute().await.unwrap();
        assert_eq!(redeem(&mut client, &info).await.unwrap(), [expected]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_gives_up_its_turn_when_its_client_goes() {
    let server = FlightServer::default().with_max_queries(NonZeroU16::MIN);
    let [mut first, mut second] = serve(server, &Store::in_memory()).await;
    let info = first.execute(ENDLESS.into(), None).await.unwrap();
    let mut rows = first.do_get(info.endpoint[0].ticket.clone().unwrap()).await.unwrap();
    assert!(rows.try_next().await.unwrap().is_some());
    let waiting = tokio::time::timeout(Duration::from_millis(300), ask(&mut second, "SELECT 1"));
    assert!(waiting.await.is_err());
    drop(rows);
    assert_eq!(ask(&mut second, "SELECT 1").await.unwrap(), ["1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn time_and_memory_have_limits() {
    let server = FlightServer::default().with_timeout(Duration::from_secs(2));
    let [mut client, _] = serve(server, &Store::in_memory()).await;
    let slow = format!("SELECT MAX(MOD(a * b, 7)) FROM ({ENDLESS})");
    assert_contains(ask(&mut client, &slow).await.unwrap_err(), "limit of 2s");

    let [mut client, _] = serve(FlightServer::default(), &Store::in_memory()).await;
    let large = "CREATE TEMP TABLE t AS SELECT REPEAT('x', 10000 + n) FROM UNNEST(GENERATE_ARRAY(1, 5000)) n";
    assert_contains(ask(&mut client, large).await.unwrap_err(), "TEMP table");
}

#[test]
fn any_address_but_loopback_needs_tls_and_a_token_must_be_long() {
    let folder = Folder::new();
    folder.ok("generate --rows 100", &[]);
    assert_contains(folder.run("serve --listen 0.0.0.0:0", &[]).stderr, "needs TLS");
    let short =
        folder.command("serve --listen 127.0.0.1:0", &[]).env("SLOTLOG_TOKEN", "short").output();
    assert_contains(String::from_utf8(short.unwrap().stderr).unwrap(), "at least 16");
}
