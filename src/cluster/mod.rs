//! Runs queries on an Apache Ballista cluster.
//!
//! The client sends a physical plan. Our scans and functions hold closures, which cannot be sent,
//! so each is named by the [`Recipe`] of its plan and its place there, and every node makes the
//! same plan again from its own view of the store.

mod client;
mod codec;
mod recipe;
mod share;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use ballista_core::error::BallistaError;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use datafusion_proto::physical_plan::PhysicalExtensionCodec;

pub(crate) use self::client::distribute;
use self::codec::Codec;
use self::recipe::Recipe;
use crate::error::{Error, Result};
use crate::store::Store;

/// A process of a Ballista cluster, on a store that all of them can read.
///
/// Ballista has no authentication: whoever reaches a node can read the whole store. Clients use
/// [`Session::set_cluster`](crate::Session::set_cluster).
#[derive(Debug)]
pub struct ClusterNode(Arc<Codec>);

impl ClusterNode {
    /// A node that reads `store`. It needs Tokio's multi-threaded runtime.
    pub fn new(store: &Store) -> Self {
        Self(Arc::new(Codec::new(store)))
    }

    /// For the `override_physical_codec` of a scheduler or an executor that you set up yourself.
    pub fn codec(&self) -> Arc<dyn PhysicalExtensionCodec> {
        Arc::clone(&self.0) as _
    }

    /// Runs the scheduler, at an address that executors and clients can reach.
    pub async fn schedule(self, address: SocketAddr) -> Result<()> {
        let config = SchedulerConfig {
            bind_host: address.ip().to_string(),
            external_host: address.ip().to_string(),
            bind_port: address.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            override_physical_codec: Some(self.codec()),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await.map_err(failed)?;
        start_server(cluster, address, Arc::new(config)).await.map_err(failed)
    }

    /// Runs an executor, on the port of `address` and the next. Its shuffles go in `work`.
    pub async fn execute(
        self,
        address: SocketAddr,
        scheduler: SocketAddr,
        work: &Path,
    ) -> Result<()> {
        let config = ExecutorProcessConfig {
            bind_host: address.ip().to_string(),
            external_host: Some(address.ip().to_string()),
            port: address.port(),
            grpc_port: address.port().saturating_add(1),
            scheduler_host: scheduler.ip().to_string(),
            scheduler_port: scheduler.port(),
            scheduler_connect_timeout_seconds: 30,
            work_dir: Some(work.display().to_string()),
            override_physical_codec: Some(self.codec()),
            ..ExecutorProcessConfig::default()
        };
        start_executor_process(Arc::new(config)).await.map_err(failed)
    }
}

fn failed(error: BallistaError) -> Error {
    Error::Remote(error.to_string())
}
