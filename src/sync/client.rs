//! The two calls of BigQuery's REST API that run a query and page through its rows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::import::RestSchema;

const ENDPOINT: &str = "https://bigquery.googleapis.com";
const SCOPES: &[&str] = &["https://www.googleapis.com/auth/bigquery"];

/// The reasons for which Google's own clients send a request again.
const PASSING_REASONS: [&str; 7] = [
    "rateLimitExceeded",
    "backendError",
    "internalError",
    "badGateway",
    "jobBackendError",
    "jobInternalError",
    "jobRateLimitExceeded",
];

/// With a wait that doubles, these take about a minute.
const TRIES: u32 = 8;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_QUERY: Duration = Duration::from_secs(60 * 60);

/// A connection to BigQuery's REST API.
#[derive(Clone)]
#[must_use]
pub struct BigQuery {
    http: Client,
    endpoint: Url,
    credentials: Credentials,
    first_wait: Duration,
}

#[derive(Clone)]
enum Credentials {
    Token(String),
    Default(Arc<dyn gcp_auth::TokenProvider>),
}

impl std::fmt::Debug for BigQuery {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BigQuery")
            .field("endpoint", &self.endpoint.as_str())
            .finish_non_exhaustive()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    job_complete: bool,
    job_reference: Option<JobReference>,
    schema: Option<RestSchema>,
    #[serde(default)]
    rows: Vec<Value>,
    page_token: Option<String>,
    total_rows: Option<String>,
    #[serde(default)]
    errors: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobReference {
    job_id: String,
}

/// Why a request failed, and whether another try could do better.
struct Failure {
    error: Error,
    may_pass: bool,
}

impl BigQuery {
    /// Connects to `endpoint`, or else to Google's, with `token`, or else with Application Default
    /// Credentials. Those go only to Google's own hosts, and plain HTTP only to this machine.
    pub async fn connect(endpoint: Option<&str>, token: Option<String>) -> Result<Self> {
        let invalid =
            |cause: &dyn std::fmt::Display| Error::Invalid(format!("the endpoint {cause}"));
        let endpoint = Url::parse(endpoint.unwrap_or(ENDPOINT))
            .map_err(|error| invalid(&format!("is not a URL: {error}")))?;
        let is_local = match endpoint.host() {
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.is_loopback(),
            _ => endpoint.domain() == Some("localhost"),
        };
        if endpoint.scheme() != "https" && !(endpoint.scheme() == "http" && is_local) {
            return Err(invalid(&"must begin with https://, unless it is on this machine"));
        }
        let is_googles = endpoint.domain().is_some_and(|host| host.ends_with(".googleapis.com"));
        let credentials = match token {
            Some(token) => Credentials::Token(token.trim().to_owned()),
            None if is_googles => {
                Credentials::Default(gcp_auth::provider().await.map_err(no_credentials)?)
            }
            None => {
                return Err(invalid(
                    &"is not Google's, so it needs a token in SLOTLOG_ACCESS_TOKEN",
                ));
            }
        };
        let http = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(20))
            .timeout(Duration::from_secs(240))
            .user_agent(concat!("slotlog/", env!("CARGO_PKG_VERSION"), " (gzip)"));
        let http = if is_local { http.no_proxy() } else { http };
        let http = http.build().map_err(|error| Error::Remote(error.to_string()))?;
        Ok(Self { http, endpoint, credentials, first_wait: FIRST_WAIT })
    }

    /// Sets the wait before a request is first sent again. It doubles with each try.
    pub fn with_first_wait(self, first_wait: Duration) -> Self {
        Self { first_wait, ..self }
    }

    /// Runs a query in `project`, and gives `take` each row as an object.
    pub(super) async fn query(
        &self,
        project: &str,
        location: &str,
        sql: &str,
        mut take: impl FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let body = json!({
            "query": sql,
            "useLegacySql": false,
            "location": location,
            "requestId": uuid::Uuid::new_v4().to_string(),
            "formatOptions": {"useInt64Timestamp": true},
        });
        let mut reply = self.send(self.http.post(self.url(project, None)).json(&body)).await?;
        let (started, mut job, mut schema, mut rows) = (Instant::now(), None, None, 0);
        let mut page = None;
        loop {
            job = reply.job_reference.map(|own| own.job_id).or(job);
            schema = reply.schema.or(schema);
            if reply.job_complete {
                let failed = || {
                    odd(reply
                        .errors
                        .first()
                        .map_or("has no schema".into(), |own| format!("says {}", own["message"])))
                };
                let schema = schema.as_ref().ok_or_else(failed)?;
                rows += reply.rows.len();
                for row in reply.rows {
                    take(
                        schema
                            .object(row)
                            .map_err(|error| odd(format!("is wrong: {}", error.message)))?,
                    )?;
                }
                let next = reply.page_token.filter(|token| !token.is_empty());
                match (next, reply.total_rows) {
                    (Some(next), _) if page.as_ref() == Some(&next) => {
                        return Err(odd("repeats a page"));
                    }
                    (Some(next), _) => page = Some(next),
                    (None, Some(total)) if total != rows.to_string() => {
                        return Err(odd(format!("has {rows} rows of {total}")));
                    }
                    (None, _) => return Ok(()),
                }
            } else if started.elapsed() > LONGEST_QUERY {
                return Err(Error::Remote("the query has not finished in an hour".to_owned()));
            } else {
                tokio::time::sleep(self.first_wait).await;
            }
            let job = job.as_deref().ok_or_else(|| odd("names no job"))?;
            let request = (self.http.get(self.url(project, Some(job))))
                .query(&[("location", location), ("formatOptions.useInt64Timestamp", "true")])
                .query(&[("pageToken", &page)]);
            reply = self.send(request).await?;
        }
    }

    fn url(&self, project: &str, job: Option<&str>) -> Url {
        let mut url = self.endpoint.clone();
        let has_prefix = url.path().trim_end_matches('/').ends_with("/bigquery/v2");
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(if has_prefix { &[][..] } else { &["bigquery", "v2"] });
            path.extend(["projects", project, "queries"]).extend(job);
        }
        url
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let mut tries = 0;
        loop {
            let token = match &self.credentials {
                Credentials::Token(token) => token.clone(),
                Credentials::Default(own) => {
                    own.token(SCOPES).await.map_err(no_credentials)?.as_str().to_owned()
                }
            };
            let copy = request.try_clone().ok_or_else(|| odd("cannot be asked for"))?;
            tries += 1;
            match send_once(copy, &token).await {
                Ok(reply) => return Ok(reply),
                Err(Failure { error, may_pass }) if !may_pass || tries == TRIES => {
                    return Err(error);
                }
                Err(_) => {
                    let wait = self.first_wait * (1 << (tries - 1));
                    tokio::time::sleep(wait.mul_f64(rand::random_range(0.5..1.0))).await;
                }
            }
        }
    }
}

async fn send_once(request: RequestBuilder, token: &str) -> Result<Reply, Failure> {
    let unreachable = |error: reqwest::Error| {
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |own| own.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Failure {
            error: Error::Remote(format!("BigQuery cannot be reached: {cause}")),
            may_pass: !error.is_builder(),
        }
    };
    let response = request.bearer_auth(token).send().await.map_err(unreachable)?;
    let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
    if status.is_success() {
        let wrong = |_| Failure { error: odd("is not the result of a query"), may_pass: false };
        return serde_json::from_slice(&body).map_err(wrong);
    }
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let may_pass = match body["error"]["errors"][0]["reason"].as_str() {
        Some(reason) => PASSING_REASONS.contains(&reason),
        None => matches!(status.as_u16(), 429 | 500 | 502 | 503),
    };
    let mut said = body["error"]["message"].as_str().unwrap_or("no reason").to_owned();
    if !token.is_empty() {
        said = said.replace(token, "[the token]");
    }
    let advice = if status == StatusCode::UNAUTHORIZED { "; renew the credentials" } else { "" };
    Err(Failure {
        error: Error::Remote(format!("BigQuery answered {status}: {said}{advice}")),
        may_pass,
    })
}

fn odd(what: impl std::fmt::Display) -> Error {
    Error::Remote(format!("BigQuery's reply {what}"))
}

fn no_credentials(error: gcp_auth::Error) -> Error {
    Error::Remote(format!(
        "no Google credentials work ({error}); run gcloud auth application-default login, or set \
         GOOGLE_APPLICATION_CREDENTIALS or SLOTLOG_ACCESS_TOKEN"
    ))
}
