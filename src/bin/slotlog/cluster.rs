//! `slotlog cluster`.

use std::net::SocketAddr;
use std::path::PathBuf;

use slotlog::{ClusterNode, Store};

use crate::args::{Options, wrong_call};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Role {
    /// Take queries and deal their tasks out
    Scheduler {
        /// Where executors and clients reach it
        #[arg(long, value_name = "IP:PORT", default_value = SCHEDULER)]
        listen: SocketAddr,
    },
    /// Run tasks
    Executor {
        /// Where the others reach it; it takes the next port too
        #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:50051")]
        listen: SocketAddr,
        /// The scheduler's address
        #[arg(long, value_name = "IP:PORT", default_value = SCHEDULER)]
        scheduler: SocketAddr,
        /// Where to make its temporary folder [default: the system's]
        #[arg(long, value_name = "FOLDER")]
        work: Option<PathBuf>,
    },
}

const SCHEDULER: &str = "127.0.0.1:50050";

pub(crate) async fn run(options: &Options, role: Role) -> anyhow::Result<()> {
    if !options.policy.is_empty() {
        return Err(wrong_call(
            "a cluster cannot keep to a --policy, since Ballista does not know who asks",
        ));
    }
    let node = ClusterNode::new(&Store::open(options.store_folder()).await?);
    match role {
        Role::Scheduler { listen } => node.schedule(listen).await?,
        Role::Executor { listen, scheduler, work } => {
            // Ballista empties the folder that it is given.
            let own = tempfile::tempdir_in(work.unwrap_or_else(std::env::temp_dir))?;
            node.execute(listen, scheduler, own.path()).await?
        }
    }
    Ok(())
}
