//! `slotlog sql`.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Instant;

use slotlog::{Outcome, Retention, Session, Store};

use crate::args::{Options, SqlArgs, read_text, wrong_call};
use crate::output::{self, Format};
use crate::{import, say};

pub(crate) async fn run(options: &Options, args: &SqlArgs) -> anyhow::Result<()> {
    let script = match (&args.query, &args.file) {
        (Some(query), _) => query.clone(),
        (_, Some(file)) => read_text(file)?,
        _ if std::io::stdin().is_terminal() => {
            return Err(wrong_call("give a query, or a file with -f, or pipe a script in"));
        }
        _ => read_text(Path::new("-"))?,
    };
    let catalog = if args.data.is_empty() {
        if args.origin.region.is_some() || args.origin.view.is_some() {
            return Err(wrong_call(
                "--region and --view describe the export of --data; a query names its own, as in `region-us`",
            ));
        }
        options.catalog(&Store::open_or_create(options.store_folder()).await?, Retention::On)?
    } else {
        let store = Store::in_memory();
        import::import(&store, options, &args.origin, &args.data).await?;
        options.catalog(&store, Retention::Off)?
    };
    let mut session = match args.memory_limit {
        Some(bytes) => Session::with_memory_limit(catalog, bytes)?,
        None => Session::new(catalog),
    };
    for [key, value] in &args.set {
        session.set_option(key, value).map_err(wrong_call)?;
    }
    for [name, kind, value] in &args.param {
        session.parse_parameter(name, kind, value).map_err(wrong_call)?;
    }
    run_script(&mut session, &script, options.format(), args.timing).await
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
            && let Some(earlier) = last.replace(*query)
        {
            earlier.collect().await.map_err(slotlog::Error::from)?;
        }
        if let Some(query) = last.take_if(|_| !format.holds_one_result() || script.is_finished()) {
            output::print(query, format).await?;
        }
        if timing {
            say(format!("time: {:.3} ms", started.elapsed().as_secs_f64() * 1e3));
        }
        started = Instant::now();
    }
    script.views_with_hidden_rows().into_iter().for_each(import::note_retention);
    Ok(())
}
