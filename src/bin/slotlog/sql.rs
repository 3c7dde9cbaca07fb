//! `slotlog sql`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Instant;

use slotlog::{Outcome, Retention, Session};

use crate::args::{Options, read_text, wrong_call};
use crate::import::Origin;
use crate::output::{self, Format};
use crate::shell::Shell;
use crate::{import, say};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A query or a script [default: standard input, or a shell on a terminal]
    #[arg(allow_hyphen_values = true, value_parser = query)]
    query: Option<String>,
    /// Read the script from a file
    #[arg(short, long, conflicts_with = "query")]
    file: Option<PathBuf>,
    /// Query an export instead of the store
    #[arg(long, value_name = "PATH")]
    data: Vec<PathBuf>,
    #[command(flatten)]
    origin: Origin,
    /// The most memory to use, such as 500M or 2G; larger sorts and joins spill to disk
    #[arg(long, value_name = "SIZE", value_parser = crate::args::size)]
    memory_limit: Option<usize>,
    /// Change a setting of the engine, such as slotlog.read_ends=false
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<[String; 2]>,
    /// A value for @NAME, or with no NAME for the next ?; an empty TYPE is STRING
    #[arg(long, alias = "parameter", value_name = "NAME:TYPE:VALUE", value_parser = parameter)]
    param: Vec<[String; 3]>,
    /// Say how long each statement took
    #[arg(long)]
    timing: bool,
    /// Run queries on the cluster whose scheduler is here
    #[cfg(feature = "ballista")]
    #[arg(long, value_name = "IP:PORT", conflicts_with_all = ["data", "policy"])]
    cluster: Option<std::net::SocketAddr>,
}

/// A script may begin with a `--` comment, but a misspelt option is not a script.
fn query(text: &str) -> Result<String, &'static str> {
    if text.starts_with('-') && !text.contains('\n') {
        Err("there is no such option")
    } else if text.ends_with(".sql") && !text.contains(char::is_whitespace) {
        Err("to run a file, put -f before its name")
    } else {
        Ok(text.to_owned())
    }
}

fn parameter(text: &str) -> Result<[String; 3], &'static str> {
    match Vec::from_iter(text.splitn(3, ':'))[..] {
        [name, kind, value] => {
            Ok([name, if kind.is_empty() { "STRING" } else { kind }, value].map(str::to_owned))
        }
        _ => Err("expected NAME:TYPE:VALUE, such as days:INT64:7"),
    }
}

fn setting(text: &str) -> Result<[String; 2], &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok([key, value].map(str::to_owned))
}

pub(crate) async fn run(options: &Options, args: &Args) -> anyhow::Result<()> {
    let script = match (&args.query, &args.file) {
        (Some(query), _) => Some(query.clone()),
        (_, Some(file)) => Some(read_text(file)?),
        _ if std::io::stdin().is_terminal() => None,
        _ => Some(read_text(Path::new("-"))?),
    };
    let (store, retention) = if args.data.is_empty() {
        if args.origin.region.is_some() || args.origin.view.is_some() {
            return Err(wrong_call(
                "--region and --view describe the export of --data; a query names its own, as in `region-us`",
            ));
        }
        (options.store()?, Retention::On)
    } else {
        (import::into_memory(options, &args.origin, &args.data).await?, Retention::Off)
    };
    let catalog = options.catalog(&store, retention)?;
    let mut session = match args.memory_limit {
        Some(bytes) => Session::with_memory_limit(catalog, bytes)?,
        None => Session::new(catalog),
    };
    session.set_prices(options.prices()?);
    #[cfg(feature = "ballista")]
    if let Some(scheduler) = args.cluster {
        session.set_cluster(scheduler);
    }
    for [key, value] in &args.set {
        session.set_option(key, value).map_err(wrong_call)?;
    }
    let mut places = (1..).map(|place: usize| place.to_string());
    for [name, kind, value] in &args.param {
        let name = &if name.is_empty() { places.next().unwrap_or_default() } else { name.clone() };
        session.parse_parameter(name, kind, value).map_err(wrong_call)?;
    }
    match script {
        Some(script) => run_script(&mut session, &script, options.format(), args.timing).await,
        None => Shell::new(session, store, options.clone(), retention).run().await,
    }
}

/// Writes each query's result or, in a format that holds only one, the last.
async fn run_script(
    session: &mut Session,
    sql: &str,
    format: Format,
    timing: bool,
) -> anyhow::Result<()> {
    let mut started = Instant::now();
    let mut script = session.script(sql)?;
    let mut last = None;
    while let Some(outcome) = script.next().await? {
        if let Outcome::Rows(query) = outcome
            && let Some(earlier) = last.replace(query)
        {
            Outcome::Rows(earlier).discard().await?;
        }
        if let Some(query) = last.take_if(|_| !format.holds_one_result() || script.is_finished()) {
            output::print(*query, format).await?;
        }
        if timing {
            say(format!("time: {:.3} ms", started.elapsed().as_secs_f64() * 1e3));
        }
        started = Instant::now();
    }
    script.notes().iter().for_each(|note| say(format!("note: {note}")));
    Ok(())
}
