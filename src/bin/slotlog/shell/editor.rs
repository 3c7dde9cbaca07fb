//! Reads statements from the terminal, with history and completion.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context};
use slotlog::Session;
use slotlog::datafusion::arrow::array::AsArray;

use super::{HELP, is_quit};
use crate::args::variable;

const KEYWORDS: &str = "ALL AND ANALYZE ARRAY AS ASC BETWEEN BY CASE CAST CREATE CROSS DAY DECLARE \
    DEFAULT DESC DISTINCT ELSE END EXCEPT EXISTS EXPLAIN FALSE FROM FULL FUNCTION GROUP HAVING HOUR \
    IN INNER INTERSECT INTERVAL IS JOIN LEFT LIKE LIMIT MINUTE MONTH NOT NULL OFFSET ON OR ORDER \
    OVER PARTITION QUALIFY SECOND SELECT SET STRUCT TABLE TEMP THEN TRUE UNION UNNEST USING WHEN \
    WHERE WINDOW WITH";

/// What may follow each name and a dot; the empty name has what may stand alone.
const NAMES: &str = r"SELECT DISTINCT pair.* FROM slotlog.columns, UNNEST([
      STRUCT('' AS parent, table_schema AS name), (table_schema, table_name), ('', column_name)]) AS pair
    UNION DISTINCT
    SELECT column_name, field FROM slotlog.columns, UNNEST(REGEXP_EXTRACT_ALL(data_type, r'(\w+) [A-Z]')) AS field";

pub(super) struct Editor {
    lines: rustyline::Editor<Words, FileHistory>,
    history: Option<PathBuf>,
}

impl Editor {
    pub(super) async fn new(session: &Session) -> anyhow::Result<Self> {
        let config =
            Config::builder().completion_type(CompletionType::List).max_history_size(1000)?;
        let mut lines = rustyline::Editor::with_config(config.build())?;
        lines.set_helper(Some(Words::of(session).await?));
        let state = variable("XDG_STATE_HOME").map(PathBuf::from);
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        let folder = state.map(|state| state.join("slotlog"));
        // The shell works as well with no history.
        let folder = folder.filter(|folder| std::fs::create_dir_all(folder).is_ok());
        let history = folder.map(|folder| folder.join("history"));
        history.as_ref().and_then(|file| lines.load_history(file).ok());
        Ok(Self { lines, history })
    }

    /// The next script or command, or `None` at the end of the input.
    pub(super) fn read(&mut self) -> anyhow::Result<Option<String>> {
        loop {
            match self.lines.readline("slotlog> ") {
                Ok(input) if input.trim().is_empty() => {}
                Ok(input) => {
                    self.lines.add_history_entry(&input)?;
                    self.history.as_ref().and_then(|file| self.lines.append_history(file).ok());
                    return Ok(Some(input));
                }
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub(super) fn width(&mut self) -> usize {
        self.lines.dimensions().map_or(usize::MAX, |(columns, _)| columns.into())
    }
}

/// Each word that can be completed, after the name in lower case that it may follow with a dot.
struct Words(BTreeSet<(String, String)>);

impl Words {
    async fn of(session: &Session) -> anyhow::Result<Self> {
        let commands = HELP.split_whitespace().filter(|word| word.starts_with('\\'));
        let alone = KEYWORDS.split(' ').chain(slotlog::function_names()).chain(commands);
        let mut words = BTreeSet::from_iter(alone.map(|word| (String::new(), word.to_owned())));
        let mut add =
            |parent: &str, word: &str| words.insert((parent.to_lowercase(), word.to_owned()));
        for batch in session.fork().sql(NAMES).await?.collect().await? {
            let [parents, names] = [0, 1].map(|column| batch.column(column).as_string_view());
            for (parent, name) in parents.iter().flatten().zip(names.iter().flatten()) {
                add(parent, name);
            }
        }
        for holding in session.catalog().status(0).await?.holdings {
            add("", &holding.project);
            for region in [&holding.region, "*"].map(|region| format!("region-{region}")) {
                add("", &region);
                add(&holding.project, &region);
                add(&region, "INFORMATION_SCHEMA");
            }
        }
        Ok(Self(words))
    }
}

/// Where the name that ends `text` begins.
fn start_of_name(text: &str) -> usize {
    text.trim_end_matches(|c: char| c.is_alphanumeric() || r"_-*`\".contains(c)).len()
}

impl Completer for Words {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = start_of_name(&line[..cursor]);
        let plain = |text: &str| text.replace('`', "").to_lowercase();
        let (before, typed) = (&line[..start], plain(&line[start..cursor]));
        let mut parent = before
            .strip_suffix('.')
            .map(|own| plain(&own[start_of_name(own)..]))
            .unwrap_or_default();
        if before.trim() == r"\d" {
            parent = "information_schema".to_owned();
        } else if !self.0.iter().any(|(known, _)| *known == parent) {
            // An alias, which any column may follow.
            parent.clear();
        }
        let words = self
            .0
            .iter()
            .filter(|(own, word)| *own == parent && word.to_lowercase().starts_with(&typed));
        let spelt = words.map(|(_, word)| match word.contains('-') && !word.starts_with('\\') {
            true => format!("`{word}`"),
            false => word.clone(),
        });
        Ok((start, spelt.collect()))
    }
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input().trim();
        let is_command = input.is_empty() || input.starts_with('\\') || is_quit(input);
        Ok(match is_command || slotlog::text::is_complete(input) {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

impl rustyline::hint::Hinter for Words {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Words {}
impl rustyline::Helper for Words {}
