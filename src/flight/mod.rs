//! An Arrow Flight SQL server: GoogleSQL in, batches out.

mod auth;
mod metadata;
mod results;
mod service;
mod statement;

use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use self::auth::Tokens;
use self::results::Limits;
use self::service::Service;
use crate::error::{Error, Result};
use crate::session::Session;

/// Serves GoogleSQL over Arrow Flight SQL, to those who hold a token.
///
/// Each statement runs in a [fork](Session::fork) of its token's session, so nothing that one
/// defines is seen by another.
///
/// ```no_run
/// # use slotlog::{Catalog, FlightServer, Session, Store};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = Store::open("slotlog-store").await?;
/// let session = Session::with_memory_limit(Catalog::new(&store), 4 << 30)?;
/// let token = FlightServer::random_token()?;
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:32010").await?;
/// FlightServer::default().with_token(&token, session)?.serve(listener)?.await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct FlightServer {
    tokens: Tokens,
    limits: Limits,
    tls: Option<ServerTlsConfig>,
}

impl FlightServer {
    /// A token that cannot be guessed.
    pub fn random_token() -> Result<String> {
        let mut bytes = [0; 24];
        getrandom::getrandom(&mut bytes)
            .map_err(|cause| Error::io("the system's random numbers", cause.into()))?;
        Ok(hex::encode(bytes))
    }

    /// Lets the holder of `token`, which has at least 16 characters, read what `session` may.
    pub fn with_token(mut self, token: &str, session: Session) -> Result<Self> {
        self.tokens.add(token, session)?;
        Ok(self)
    }

    /// Limits how long a query may wait, run and be read. The default is ten minutes.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.limits.timeout = timeout;
        self
    }

    /// Limits how many queries run at once; others wait. The default is 16.
    pub fn with_max_queries(mut self, queries: std::num::NonZeroU16) -> Self {
        self.limits = Limits::new(queries.get().into(), self.limits.timeout);
        self
    }

    /// Serves TLS, with a certificate chain and its key in PEM.
    pub fn with_tls(mut self, certificate: &str, key: &str) -> Self {
        self.tls = Some(ServerTlsConfig::new().identity(Identity::from_pem(certificate, key)));
        self
    }

    /// Checks the settings, and returns a future that serves until it is dropped. Any address but
    /// loopback needs [TLS](Self::with_tls).
    pub fn serve(self, listener: TcpListener) -> Result<impl Future<Output = Result<()>>> {
        let address = listener.local_addr().map_err(|cause| Error::io("the listener", cause))?;
        // Pings find the clients that went away without a word.
        let mut server = Server::builder().http2_keepalive_interval(Some(Duration::from_secs(30)));
        if let Some(tls) = self.tls {
            server = server.tls_config(tls).map_err(|error| {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                Error::Invalid(format!("the TLS certificate and key cannot be used: {cause}"))
            })?;
        } else if !address.ip().to_canonical().is_loopback() {
            return Err(Error::Invalid(format!(
                "{address} is not a loopback address, so it needs TLS: give --tls-cert and --tls-key"
            )));
        }
        let service = FlightServiceServer::new(Service::new(self.limits));
        let router = server.add_service(InterceptedService::new(service, self.tokens));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        Ok(async move {
            let served = router.serve_with_incoming(incoming).await;
            served.map_err(|error| Error::io(address.to_string(), std::io::Error::other(error)))
        })
    }
}
