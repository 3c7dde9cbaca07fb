//! The `slotlog` program: arguments in, results out. The logic is in the library.
//!
//! Results go to standard output and all else to standard error. It exits with 0 for success and
//! for a closed pipe, 1 for a failure, and 2 for a wrong call.

mod args;
#[cfg(feature = "ballista")]
mod cluster;
mod demo;
mod generate;
mod import;
mod monitor;
mod output;
mod serve;
mod shell;
mod sql;
mod status;
mod sync;
mod upkeep;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::args::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// DataFusion walks plans by recursion, and only some of its walks grow the stack.
const STACK_BYTES: usize = 64 << 20;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| {
            let outcome = runtime.block_on(run(cli));
            runtime.shutdown_background();
            outcome
        });
    match outcome.map_err(anyhow::Error::downcast::<clap::Error>) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Ok(wrong_call)) => wrong_call.exit(),
        Err(Err(error)) if error.is::<output::PipeClosed>() => ExitCode::SUCCESS,
        Err(Err(error)) => {
            say(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn run(Cli { command, options }: Cli) -> anyhow::Result<()> {
    match command {
        Command::Demo => demo::run(&options).await,
        Command::Import(args) => import::run(&options, &args).await,
        Command::Sql(args) => sql::run(&options, &args).await,
        Command::Serve(args) => serve::run(&options, &args).await,
        #[cfg(feature = "ballista")]
        Command::Cluster(role) => cluster::run(&options, role).await,
        Command::Generate(args) => generate::run(&options, &args).await,
        Command::Sync(args) => sync::run(&options, &args).await,
        Command::Status { commits } => status::run(&options, commits).await,
        Command::Bill(args) => monitor::bill(&options, &args).await,
        Command::Report(args) => monitor::report(&options, &args).await,
        Command::Metrics { output } => monitor::metrics(&options, &output).await,
        Command::Check => upkeep::check(&options).await,
        Command::Compact => upkeep::compact(&options).await,
        Command::Restore { commit } => upkeep::restore(&options, commit).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "slotlog", &mut script);
            output::print_text(&String::from_utf8(script)?.replace('\t', "    "))
        }
    }
}

/// Writes a line to standard error. It may quote a file, so control characters are escaped.
fn say(message: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", output::printable(message.as_ref()));
}
