//! The command line, and what its options make.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use slotlog::datafusion::prelude::SessionContext;
use slotlog::{Access, Catalog, Policy, Prices, Retention, Store};

use crate::output::Format;
use crate::{generate, import, monitor, serve, sql, sync};

/// Keeps BigQuery's reservation and failover history for good, and runs your GoogleSQL on it.
#[derive(Debug, Parser)]
#[command(name = "slotlog", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    pub options: Options,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Make up a small history and answer a few questions about it
    ///
    /// It is kept only if --store is given.
    Demo,
    /// Add exports to the store, all of them or none
    ///
    /// The history is then known until a file was last written, or until --as-of.
    Import(import::Args),
    /// Pull new rows of --project from BigQuery
    ///
    /// It uses the token in SLOTLOG_ACCESS_TOKEN, or else Application Default Credentials.
    Sync(sync::Args),
    /// Run GoogleSQL; with no query, on a terminal, open a shell
    Sql(sql::Args),
    /// Serve GoogleSQL over Arrow Flight SQL
    ///
    /// Clients need the token in SLOTLOG_TOKEN. If there is none, one is made and printed.
    Serve(serve::Args),
    /// Run a process of an Apache Ballista cluster
    ///
    /// Ballista has no authentication: whoever reaches the process can read the whole store.
    #[cfg(feature = "ballista")]
    #[command(subcommand)]
    Cluster(crate::cluster::Role),
    /// Estimate the slot-seconds and cost of a window of time
    Bill(monitor::BillArgs),
    /// Write one page of HTML on capacity, cost, edits and failovers
    Report(monitor::ReportArgs),
    /// Print the slots that there are now, as OpenMetrics text
    Metrics {
        /// A file to replace, in place of standard output
        #[arg(long, short, value_name = "FILE", default_value = "-", hide_default_value = true)]
        output: PathBuf,
    },
    /// Make up a history, in the store or in a file
    ///
    /// It ends now, or at --as-of. --project names its main project.
    Generate(generate::Args),
    /// Show what the store holds, and its recent commits
    Status {
        /// How many commits to list
        #[arg(long, default_value_t = 10, value_name = "COUNT")]
        commits: usize,
    },
    /// Verify each of the store's files against its checksum
    Check,
    /// Merge small blocks and remove old files; imports do both as they go
    Compact,
    /// Go back to what the store held after a commit of the last seven days
    Restore {
        /// Its number, as status lists it; 0 is the empty store
        commit: u64,
    },
    /// Print a script that completes these commands in your shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Options {
    /// The store's folder, or its s3:// or gs:// URL [default: $SLOTLOG_STORE, or else ./slotlog-store]
    #[arg(long, global = true, value_name = "PLACE")]
    pub store: Option<PathBuf>,
    /// The project of a view, or of a row, that names none
    #[arg(long, global = true)]
    pub project: Option<String>,
    /// Show the history as it stood then, such as 2026-04-01 or '2026-04-01 09:30:00+02'
    #[arg(long, global = true, value_name = "TIME", value_parser = time)]
    pub as_of: Option<DateTime<Utc>>,
    /// Whether to hide what BigQuery would have forgotten [default: on, but off with --data]
    #[arg(long, global = true)]
    pub retention: Option<Switch>,
    /// The only region to cover; SQL that names another is refused, as in BigQuery
    #[arg(long, global = true, value_name = "REGION")]
    pub location: Option<String>,
    /// The IAM policy of a project or of `organization`, in JSON; with any, all else is denied
    #[arg(long, global = true, value_name = "PROJECT=FILE", value_parser = policy)]
    pub policy: Vec<(String, PathBuf)>,
    /// Who is asking, such as user:EMAIL
    #[arg(long, global = true, value_parser = Access::new)]
    pub principal: Option<Access>,
    /// Your own prices, as CSV of region,edition,plan,price [default: list prices in us and us-central1]
    #[arg(long, global = true, value_name = "FILE")]
    pub prices: Option<PathBuf>,
    /// How to write results [default: table]
    #[arg(long, global = true)]
    pub format: Option<Format>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Switch {
    On,
    Off,
}

pub(crate) const EXPECTED_TIME: &str =
    "expected a time such as 2026-04-01 or '2026-04-01 09:30:00', with an optional zone";

pub(crate) fn time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    slotlog::text::parse_timestamp(text).ok_or(EXPECTED_TIME)
}

fn policy(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=')
        .map(|(project, file)| (project.to_owned(), file.into()))
        .ok_or("expected PROJECT=FILE")
}

/// An error that exits with 2, as those that clap finds do.
pub(crate) fn wrong_call(message: impl std::fmt::Display) -> anyhow::Error {
    Cli::command().error(ErrorKind::ValueValidation, message).into()
}

/// A file or standard input as text, in UTF-8 or in what its byte order mark says.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let input: Box<dyn Read> =
            if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut text = encoding_rs_io::DecodeReaderBytes::new(input).take(MAX_TEXT_BYTES);
        let read = std::io::read_to_string(&mut text)?;
        anyhow::ensure!(
            text.limit() > 0,
            "it is longer than the limit of {} MiB",
            MAX_TEXT_BYTES >> 20
        );
        Ok(read)
    };
    read().with_context(|| path.display().to_string())
}

/// Far more than any script or policy that would be accepted.
const MAX_TEXT_BYTES: u64 = 64 << 20;

impl Options {
    pub(crate) fn store_folder(&self) -> PathBuf {
        let named = self.store.clone().or_else(|| variable("SLOTLOG_STORE").map(PathBuf::from));
        named.unwrap_or_else(|| "slotlog-store".into())
    }

    pub(crate) fn store(&self) -> anyhow::Result<Store> {
        Ok(Store::at(self.store_folder())?)
    }

    pub(crate) fn store_to_write(&self) -> anyhow::Result<Store> {
        match self.policy.is_empty() {
            true => self.store(),
            false => Err(wrong_call("--policy says what may be read, and this command writes")),
        }
    }

    pub(crate) fn prices(&self) -> anyhow::Result<Prices> {
        let read = |file: &Path| {
            Prices::from_csv(&read_text(file)?).with_context(|| file.display().to_string())
        };
        self.prices.as_deref().map_or_else(|| Ok(Prices::default()), read)
    }

    pub(crate) fn format(&self) -> Format {
        self.format.unwrap_or(Format::Table)
    }

    /// `retention` applies unless --retention is given.
    pub(crate) fn catalog(&self, store: &Store, retention: Retention) -> anyhow::Result<Catalog> {
        let mut catalog = Catalog::new(store).with_retention(match self.retention {
            Some(Switch::On) => Retention::On,
            Some(Switch::Off) => Retention::Off,
            None => retention,
        });
        if let Some(project) = &self.project {
            catalog = catalog.with_project(project);
        }
        if let Some(as_of) = self.as_of {
            catalog = catalog.with_as_of(as_of);
        }
        if let Some(location) = &self.location {
            catalog = catalog.with_location(location).map_err(wrong_call)?;
        }
        if let Some(mut access) = self.principal.clone() {
            for (project, file) in &self.policy {
                let policy = Policy::from_json(&read_text(file)?)
                    .with_context(|| file.display().to_string())?;
                access = match project == "organization" || project.starts_with("organizations/") {
                    true => access.with_organization_policy(policy),
                    false => access.with_policy(project, policy),
                };
            }
            catalog = match self.policy.is_empty() {
                true => catalog.with_caller(access.principal()),
                false => catalog.with_access(access),
            };
        } else if !self.policy.is_empty() {
            return Err(wrong_call("--policy needs --principal, to say who is asking"));
        }
        Ok(catalog)
    }
}

pub(crate) fn size(text: &str) -> Result<usize, &'static str> {
    let short = text.to_ascii_uppercase();
    SessionContext::parse_capacity_limit("", short.trim_end_matches('B').trim_end_matches('I'))
        .ok()
        .filter(|&bytes| bytes > 0)
        .ok_or("expected a size such as 500M or 2G")
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [("s", 1), ("m", 60), ("h", 60 * 60), ("d", 24 * 60 * 60)];
    let seconds = units.iter().find_map(|(unit, seconds)| {
        Some(
            u64::from(text.strip_suffix(unit)?.parse::<std::num::NonZeroU32>().ok()?.get())
                * seconds,
        )
    });
    seconds.map(Duration::from_secs).ok_or("expected a duration such as 60s, 15m or 6h")
}

/// An environment variable, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn address(text: &str) -> Result<std::net::SocketAddr, &'static str> {
    text.parse().map_err(|_| "expected an IP address and a port, such as 127.0.0.1:32010")
}
