//! The command line, and what its options make.

use std::path::{Path, PathBuf};

use anyhow::Context;
use chrono::{DateTime, Utc};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use slotlog::datafusion::prelude::SessionContext;
use slotlog::views::View;
use slotlog::{Access, Catalog, Policy, Retention, Store};

use crate::output::Format;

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
    Import(ImportArgs),
    /// Run GoogleSQL
    Sql(SqlArgs),
    /// Make up a history, in the store or in a file
    ///
    /// It ends now, or at --as-of. --project names its main project.
    Generate(GenerateArgs),
    /// Show what the store holds, and its recent commits
    Status,
    /// Merge small blocks; each import does so for recent ones
    Compact,
}

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// The store's folder [default: $SLOTLOG_STORE, or else ./slotlog-store]
    #[arg(long, global = true, value_name = "FOLDER")]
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
    /// Refuse to read any other region, as BigQuery does
    #[arg(long, global = true, value_name = "REGION")]
    pub location: Option<String>,
    /// The IAM policy of a project or of `organization`, in JSON; with any, all else is denied
    #[arg(long, global = true, value_name = "PROJECT=FILE", value_parser = policy, requires = "principal")]
    pub policy: Vec<(String, PathBuf)>,
    /// Who is asking, such as user:EMAIL
    #[arg(long, global = true, value_parser = Access::new)]
    pub principal: Option<Access>,
    /// How to write results [default: table]
    #[arg(long, global = true)]
    pub format: Option<Format>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Switch {
    On,
    Off,
}

#[derive(Debug, Args)]
pub(crate) struct ImportArgs {
    /// Files of JSON, CSV, Parquet or Arrow; folders of them; or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub origin: Origin,
}

/// What an export may not say of itself.
#[derive(Debug, Args)]
pub(crate) struct Origin {
    /// The region that the export came from, such as us, for rows that do not tell
    #[arg(long)]
    pub region: Option<String>,
    /// The view that the export came from [default: told by its columns]
    #[arg(long, value_parser = View::named)]
    pub view: Option<&'static View>,
}

#[derive(Debug, Args)]
pub(crate) struct SqlArgs {
    /// A query or a script [default: standard input]
    #[arg(allow_hyphen_values = true, value_parser = query)]
    pub query: Option<String>,
    /// Read the script from a file
    #[arg(short, long, conflicts_with = "query")]
    pub file: Option<PathBuf>,
    /// Query an export instead of the store
    #[arg(long, value_name = "PATH")]
    pub data: Vec<PathBuf>,
    #[command(flatten)]
    pub origin: Origin,
    /// The most memory to use, such as 500M or 2G; larger sorts and joins spill to disk
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<usize>,
    /// Change a setting of the engine, such as slotlog.read_ends=false
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub set: Vec<[String; 2]>,
    /// A value for @NAME; an empty TYPE is STRING
    #[arg(long, alias = "parameter", value_name = "NAME:TYPE:VALUE", value_parser = parameter)]
    pub param: Vec<[String; 3]>,
    /// Say how long each statement took
    #[arg(long)]
    pub timing: bool,
}

#[derive(Debug, Args)]
pub(crate) struct GenerateArgs {
    /// How many changes to reservations
    #[arg(long, default_value_t = 100_000)]
    pub rows: u64,
    /// The same seed and --as-of give the same rows
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// How long the history is
    #[arg(long, default_value_t = 365)]
    pub days: u32,
    /// How many reservations [default: more for more rows]
    #[arg(long)]
    pub reservations: Option<u64>,
    /// About how many rows of JOBS_TIMELINE [default: as many as --rows, up to 100000]
    #[arg(long, value_name = "ROWS")]
    pub job_seconds: Option<u64>,
    /// Write one view to this file, or - for standard output, in --format or as its name ends
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The view to write [default: RESERVATION_CHANGES]
    #[arg(long, value_parser = View::named, requires = "output")]
    pub view: Option<&'static View>,
}

fn time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    slotlog::text::parse_timestamp(text)
        .ok_or("expected a time such as 2026-04-01 or '2026-04-01 09:30:00', with an optional zone")
}

fn policy(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=')
        .map(|(project, file)| (project.to_owned(), file.into()))
        .ok_or("expected PROJECT=FILE")
}

/// A script may begin with a `--` comment, but a misspelt option is not a script.
fn query(text: &str) -> Result<String, &'static str> {
    if text.starts_with('-') && !text.contains('\n') {
        Err("there is no such option")
    } else {
        Ok(text.to_owned())
    }
}

fn parameter(text: &str) -> Result<[String; 3], &'static str> {
    match Vec::from_iter(text.splitn(3, ':'))[..] {
        [name, kind, value] if !name.is_empty() => {
            Ok([name, if kind.is_empty() { "STRING" } else { kind }, value].map(str::to_owned))
        }
        _ => Err("expected NAME:TYPE:VALUE, such as days:INT64:7"),
    }
}

/// An error that exits with 2, as those that clap finds do.
pub(crate) fn wrong_call(message: impl std::fmt::Display) -> anyhow::Error {
    Cli::command().error(ErrorKind::ValueValidation, message).into()
}

/// A file or standard input as text, in UTF-8 or in what its byte order mark says.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let input: Box<dyn std::io::Read> = if path == "-" {
            Box::new(std::io::stdin())
        } else {
            Box::new(std::fs::File::open(path)?)
        };
        std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(std::io::Read::take(
            input,
            MAX_TEXT_BYTES,
        )))
    };
    read().with_context(|| path.display().to_string())
}

/// Far more than any script or policy that would be accepted.
const MAX_TEXT_BYTES: u64 = 64 << 20;

impl Options {
    pub(crate) fn store_folder(&self) -> PathBuf {
        let from_environment = || {
            std::env::var_os("SLOTLOG_STORE").filter(|folder| !folder.is_empty()).map(PathBuf::from)
        };
        self.store.clone().or_else(from_environment).unwrap_or_else(|| "slotlog-store".into())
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
        }
        Ok(catalog)
    }
}

fn setting(text: &str) -> Result<[String; 2], &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok([key, value].map(str::to_owned))
}

fn size(text: &str) -> Result<usize, &'static str> {
    let short = text.to_ascii_uppercase();
    SessionContext::parse_capacity_limit("", short.trim_end_matches('B').trim_end_matches('I'))
        .ok()
        .filter(|&bytes| bytes > 0)
        .ok_or("expected a size such as 500M or 2G")
}
