//! `slotlog sql` on a terminal.

mod editor;

use std::time::Instant;

use anyhow::{anyhow, bail};
use clap::ValueEnum;
use slotlog::{Outcome, Retention, Session, Store};

use self::editor::Editor;
use crate::args::{Options, Switch, time};
use crate::output::{self, Format, Screen};
use crate::say;

const HELP: &str = r"End a statement with ; to run it. Tab completes, Ctrl-C cancels and Ctrl-D leaves.

\d              list the views
\d VIEW         describe a view's columns
\project [ID]   set the project of a view that names none, or unset it
\as-of [TIME]   show the history as it stood then, or as it stands
\retention on|off
\format [NAME]  table, vertical, csv, json or jsonl; with none, a table if it fits
\x              switch to a block for each row, or back
\rows N         show at most N rows of a result
\timing on|off
\help
\q
";

const VIEWS: &str = "SELECT table_schema || '.' || table_name AS view, meaning FROM slotlog.views";
const COLUMNS: &str = "SELECT column_name, data_type, meaning FROM slotlog.columns
    WHERE table_schema || '.' || table_name = (
      SELECT MIN(table_schema || '.' || table_name) FROM slotlog.views
      WHERE ENDS_WITH(LOWER('.' || table_schema || '.' || table_name), LOWER('.' || @view)))
    ORDER BY ordinal_position";

pub(crate) struct Shell {
    session: Session,
    store: Store,
    options: Options,
    /// What applies until `options` say otherwise.
    retention: Retention,
    screen: Screen,
    timing: bool,
}

impl Shell {
    pub(crate) fn new(
        session: Session,
        store: Store,
        options: Options,
        retention: Retention,
    ) -> Self {
        let screen = Screen { rows: 40, width: usize::MAX };
        Self { session, store, options, retention, screen, timing: true }
    }

    pub(crate) async fn run(mut self) -> anyhow::Result<()> {
        let mut editor = Editor::new(&self.session).await?;
        say(format!(r"slotlog {}. \help lists the commands.", env!("CARGO_PKG_VERSION")));
        while let Some(input) = editor.read()? {
            if is_quit(&input) {
                break;
            }
            self.screen.width = editor.width();
            let outcome = tokio::select! {
                biased;
                _ = tokio::signal::ctrl_c() => Err(anyhow!("cancelled")),
                outcome = self.obey(input.trim_end()) => outcome,
            };
            outcome.unwrap_or_else(|error| say(format!("error: {error:#}")));
        }
        Ok(())
    }

    async fn obey(&mut self, input: &str) -> anyhow::Result<()> {
        let Some(command) = input.trim_start().strip_prefix('\\') else {
            return self.run_script(input).await;
        };
        let command = command.trim_end_matches(';');
        let (name, argument) = command.split_once(' ').unwrap_or((command, ""));
        let argument =
            Some(argument.trim().trim_matches(['\'', '"', '`'])).filter(|own| !own.is_empty());
        let switch = || {
            Switch::from_str(argument.unwrap_or_default(), true)
                .map_err(|_| anyhow!("expected on or off"))
        };
        let mut options = self.options.clone();
        match name {
            "help" | "h" | "?" => output::print_text(HELP)?,
            "d" => self.describe(argument).await?,
            "project" => options.project = argument.map(str::to_owned),
            "as-of" => {
                options.as_of = argument.map(time).transpose().map_err(anyhow::Error::msg)?
            }
            "retention" => options.retention = Some(switch()?),
            "timing" => self.timing = matches!(switch()?, Switch::On),
            "x" => {
                options.format =
                    (options.format != Some(Format::Vertical)).then_some(Format::Vertical)
            }
            "rows" => match argument.map(str::parse::<std::num::NonZeroU32>) {
                Some(Ok(rows)) => self.screen.rows = rows.get() as usize,
                _ => bail!("expected a number of rows"),
            },
            "format" => match argument.map(|name| Format::from_str(name, true)).transpose() {
                Ok(format) if !format.is_some_and(Format::holds_one_result) => {
                    options.format = format
                }
                _ => bail!("expected table, vertical, csv, json or jsonl"),
            },
            _ => bail!(r"there is no command \{name}; \help lists them"),
        }
        self.session.set_catalog(options.catalog(&self.store, self.retention)?);
        self.options = options;
        Ok(())
    }

    async fn run_script(&mut self, sql: &str) -> anyhow::Result<()> {
        let started = Instant::now();
        let mut script = self.session.script(sql)?;
        let mut summary = Vec::new();
        while let Some(outcome) = script.next().await? {
            if let Outcome::Rows(query) = outcome {
                summary.push(match self.screen.show(*query, self.options.format).await? {
                    1 => "1 row".to_owned(),
                    rows if rows <= self.screen.rows => format!("{rows} rows"),
                    _ => format!(r"the first {} rows (\rows N shows more)", self.screen.rows),
                });
            }
        }
        script.notes().iter().for_each(|note| say(format!("note: {note}")));
        summary.extend(self.timing.then(|| format!("{:.1?}", started.elapsed())));
        say(summary.join(", "));
        Ok(())
    }

    async fn describe(&self, view: Option<&str>) -> anyhow::Result<()> {
        let mut session = self.session.fork();
        session.set_parameter("view", view.unwrap_or_default())?;
        let query = session.sql(if view.is_some() { COLUMNS } else { VIEWS }).await?;
        if query.clone().count().await? == 0 {
            bail!(r"there is no such view; \d lists them");
        }
        Screen { rows: 1000, ..self.screen }.show(query, self.options.format).await.map(drop)
    }
}

fn is_quit(input: &str) -> bool {
    matches!(input.trim().trim_end_matches(';'), r"\q" | "quit" | "exit")
}
