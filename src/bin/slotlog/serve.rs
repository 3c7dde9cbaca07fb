//! `slotlog serve`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use slotlog::{Access, FlightServer, Retention, Session, Store};
use tokio::net::TcpListener;

use crate::args::{Options, address, duration, read_text, size, variable, wrong_call};
use crate::say;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to listen; any address but loopback needs TLS
    #[arg(long, value_name = "IP:PORT", value_parser = address, default_value = "127.0.0.1:32010")]
    listen: SocketAddr,
    /// A token for each principal, as JSON: {"user:EMAIL": "TOKEN"}
    #[arg(long, value_name = "FILE", conflicts_with = "principal")]
    tokens: Option<PathBuf>,
    /// The certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The most memory for all queries together; larger sorts and joins spill to disk
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "4G")]
    memory_limit: usize,
    /// How long a query may wait, run and be read [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// How many queries run at once; others wait [default: 16]
    #[arg(long, value_name = "COUNT")]
    max_queries: Option<NonZeroU16>,
}

pub(crate) async fn run(options: &Options, args: &Args) -> anyhow::Result<()> {
    let store = Store::open(options.store_folder()).await?;
    let mut engine = Session::with_memory_limit(slotlog::Catalog::new(&store), args.memory_limit)?;
    engine.set_prices(options.prices()?);
    let session = |options: &Options| {
        let mut session = engine.fork();
        session.set_catalog(options.catalog(&store, Retention::On)?);
        anyhow::Ok(session)
    };

    let (mut server, mut made) = (FlightServer::default(), None);
    if let Some(file) = &args.tokens {
        if options.policy.is_empty() {
            return Err(wrong_call("--tokens needs a --policy that says what each may read"));
        }
        // The parser's own message could quote a token.
        let tokens: BTreeMap<String, String> =
            serde_json::from_str(&read_text(file)?).ok().with_context(|| {
                format!(r#"{}: expected JSON such as {{"user:EMAIL": "TOKEN"}}"#, file.display())
            })?;
        for (index, (principal, token)) in tokens.iter().enumerate() {
            let access = Access::new(principal).ok().with_context(|| {
                format!(
                    "{}: key {} is not a principal such as user:EMAIL",
                    file.display(),
                    index + 1
                )
            })?;
            let own = session(&Options { principal: Some(access), ..options.clone() })?;
            server = server.with_token(token, own).context(principal.clone())?;
        }
    } else {
        let token = match variable("SLOTLOG_TOKEN") {
            Some(token) => token,
            None => made.insert(FlightServer::random_token()?).clone(),
        };
        server = server.with_token(&token, session(options)?).context("SLOTLOG_TOKEN")?;
    }
    if let Some((certificate, key)) = args.tls_cert.as_ref().zip(args.tls_key.as_ref()) {
        server = server.with_tls(&read_text(certificate)?, &read_text(key)?);
    }
    if let Some(timeout) = args.timeout {
        server = server.with_timeout(timeout);
    }
    if let Some(queries) = args.max_queries {
        server = server.with_max_queries(queries);
    }

    let listener = TcpListener::bind(args.listen).await.context(args.listen)?;
    let (address, serving) = (listener.local_addr()?, server.serve(listener)?);
    let scheme = if args.tls_cert.is_some() { "grpc+tls" } else { "grpc" };
    say(format!("Serving Flight SQL at {scheme}://{address}"));
    made.inspect(|token| say(format!("Token: {token}")));
    Ok(serving.await?)
}
