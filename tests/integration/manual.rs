//! The manual, against the product.

use std::fs;

use slotlog::{Catalog, Store};

use crate::program::Folder;
use crate::support::googlesql;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The text of each fenced block in one of the `languages`.
fn blocks(languages: &[&str]) -> Vec<String> {
    let pages = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|page| page.unwrap().path());
    let pages = pages.chain([format!("{ROOT}/README.md").into()]);
    let mut found = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|own| own == "md")) {
        let page = fs::read_to_string(page).unwrap();
        let fenced = page.split("```").skip(1).step_by(2).filter_map(|own| own.split_once('\n'));
        found.extend(fenced.filter(|own| languages.contains(&own.0)).map(|own| own.1.to_owned()));
    }
    assert!(!found.is_empty());
    found
}

/// Runs shell commands, in which `slotlog` is the program and the project's files are at hand.
#[cfg(unix)]
fn shell(folder: &Folder, commands: &str) -> String {
    let program = env!("CARGO_BIN_EXE_slotlog");
    let script = format!(
        "ln -sf '{ROOT}/sql' '{ROOT}/tests' .; slotlog() {{ '{program}' \"$@\"; }}\n{commands}"
    );
    let mut shell = std::process::Command::new("sh");
    let ran = shell
        .args(["-ec", &script])
        .env_remove("SLOTLOG_STORE")
        .current_dir(folder.path())
        .output()
        .unwrap();
    assert!(ran.status.success(), "{commands}\n{}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

#[cfg(unix)]
#[test]
fn a_transcript_shows_what_its_commands_print() {
    for transcript in blocks(&["console"]) {
        let (commands, shown) = transcript.split_at(transcript.find("\n+-").unwrap() + 1);
        assert_eq!(shell(&Folder::new(), &commands.replace("$ slotlog", "slotlog")), shown);
    }
}

#[cfg(unix)]
#[test]
fn the_queries_and_commands_run() {
    let folder = Folder::new();
    let made = "generate --rows 300 --days 60 --as-of 2027-01-01";
    folder.ok(made, &[]);
    for query in blocks(&["sql"]) {
        let ran =
            folder.ok("sql --project admin-project --as-of 2027-01-01 --format jsonl", &[&query]);
        assert!(!ran.stdout.is_empty(), "{query}");
    }

    // These stand in for what bq and gcloud write.
    folder.write(
        "calls.json",
        folder.ok(made, &["--view", "audit_log", "--output", "-", "--format", "json"]).stdout,
    );
    let changes =
        "SELECT * FROM `admin-project`.`region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES";
    folder.write("changes.json", folder.ok("sql --format json", &[changes]).stdout);
    folder.write("admin.json", r#"{"bindings": [{"role": "roles/bigquery.admin", "members": ["user:someone@example.com"]}]}"#);
    let lines = blocks(&["sh"]).concat().replace("\\\n", "");
    for line in lines.lines().filter(|line| line.starts_with("slotlog ")) {
        let command = line.split(" #").next().unwrap();
        if command.contains("cluster") && !cfg!(feature = "ballista") {
            continue;
        }
        // Those that would reach other machines are only parsed.
        let is_remote =
            ["sync", "serve", "cluster", "://"].iter().any(|word| command.contains(word));
        shell(&folder, &format!("{command}{}", if is_remote { " --help" } else { "" }));
    }
}

/// Set `UPDATE_MANUAL` to write the page anew.
#[tokio::test]
async fn the_reference_page_is_what_sql_says_of_the_columns() {
    let sql = r"
        WITH own AS (
          SELECT * FROM slotlog.views
          WHERE NOT REGEXP_CONTAINS(table_name, '_BY_(USER|ORGANIZATION)')
            AND (table_schema != 'slotlog' OR UPPER(table_name) NOT IN (SELECT table_name FROM slotlog.views))
        )
        SELECT FORMAT('## %s\n\n%s.\n\n| Column | Type | Meaning |\n|---|---|---|\n%s\n',
          IF(table_schema = 'slotlog', 'slotlog.', '') || table_name, own.meaning,
          STRING_AGG(FORMAT('| `%s` | `%s` | %s |', column_name, data_type, c.meaning), '\n' ORDER BY ordinal_position))
        FROM own JOIN slotlog.columns c USING (table_schema, table_name)
        GROUP BY table_schema, table_name, own.meaning
        ORDER BY table_schema, table_name";
    let sections = googlesql(&Catalog::new(&Store::in_memory()), sql).await.join("\n");
    let page = format!(
        "# Columns\n\nThe same as `SELECT * FROM slotlog.columns`. [The views](views.md) says what the archive tables add, and\nwhat the `_BY_USER` and `_BY_ORGANIZATION` views lack.\n\n{sections}"
    );
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/columns.md");
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run this test with UPDATE_MANUAL=1");
}
