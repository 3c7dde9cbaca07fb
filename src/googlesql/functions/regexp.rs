//! The REGEXP_ functions. The `regex` crate has RE2's syntax, but its classes know all of Unicode.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use regex::{Captures, Match, Regex};

use super::Param::{self, Int64, Optional};
use super::datum::Datum;
use super::{Function, string};
use crate::googlesql::types::Type;

const STRING: Param = Param::String;

pub(super) const FUNCTIONS: &[Function] = &[
    ("REGEXP_CONTAINS", &[&[STRING, STRING]], |call| {
        call.rows(Type::Bool, |row| Ok(compiled(&row[1])?.is_match(row[0].text()).into()))
    }),
    ("REGEXP_EXTRACT REGEXP_SUBSTR", &[&[STRING, STRING, Optional, Int64, Int64]], |call| {
        call.rows(Type::String, |row| Ok(nth_match(row)?.map(|(_, found)| found.as_str()).into()))
    }),
    ("REGEXP_INSTR", &[&[STRING, STRING, Optional, Int64, Int64, Int64]], |call| {
        call.rows(Type::Int64, instr)
    }),
    ("REGEXP_EXTRACT_ALL", &[&[STRING, STRING]], |call| {
        call.rows(Type::String.array(), |row| {
            Ok(matches(&*compiled(&row[1])?, row[0].text())?
                .map(|found| found.map_or("", |found| found.as_str()))
                .collect())
        })
    }),
    ("REGEXP_REPLACE", &[&[STRING, STRING, STRING]], |call| call.rows(Type::String, replace)),
];

/// How many compiled patterns a thread keeps.
const KEPT_PATTERNS: usize = 64;

fn compiled(pattern: &Datum) -> Result<Rc<Regex>> {
    thread_local!(static COMPILED: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        let pattern = pattern.text();
        if let Some(regex) = compiled.get(pattern) {
            return Ok(Rc::clone(regex));
        } else if compiled.len() >= KEPT_PATTERNS {
            compiled.clear();
        }
        let regex = Regex::new(&translate(pattern)).map_err(|error| {
            let cause = error.to_string();
            exec_datafusion_err!(
                "Cannot parse regular expression {pattern:?}: {}",
                cause.lines().last().unwrap_or_default()
            )
        })?;
        Ok(Rc::clone(compiled.entry(pattern.to_owned()).or_insert(Rc::new(regex))))
    })
}

/// Makes Perl's classes ASCII, and escapes what RE2 takes literally and the crate does not.
fn translate(pattern: &str) -> String {
    let mut result = String::with_capacity(pattern.len());
    // Where the open class's members begin.
    let mut class: Option<usize> = None;
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let at = pattern.len() - rest.len();
        let through = |end: &str| rest.find(end).map(|index| index + end.len());
        let (text, length) = match (first, after.chars().next()) {
            ('\\', Some('Q')) => {
                let quoted = rest[2..].split("\\E").next().unwrap_or_default();
                (regex::escape(quoted), through("\\E").unwrap_or(rest.len()))
            }
            ('\\', Some('p' | 'P' | 'x')) if rest[2..].starts_with('{') => {
                let length = through("}").unwrap_or(rest.len());
                (rest[..length].to_owned(), length)
            }
            ('\\', Some(escaped)) => (escape(escaped), 1 + escaped.len_utf8()),
            ('[', Some(':')) if class.is_some() && through(":]").is_some() => {
                let length = through(":]").unwrap_or(1);
                (rest[..length].to_owned(), length)
            }
            ('[', next) if class.is_none() => {
                class = Some(at + 1 + usize::from(next == Some('^')));
                ("[".to_owned(), 1)
            }
            (']', _) if class.is_some_and(|members| at > members) => {
                class = None;
                ("]".to_owned(), 1)
            }
            ('[' | ']' | '&' | '~', _) if class.is_some() => (format!("\\{first}"), 1),
            ('{', _) if !is_repetition(after) => ("\\{".to_owned(), 1),
            _ => (first.to_string(), first.len_utf8()),
        };
        result += &text;
        rest = &rest[length..];
    }
    result
}

fn escape(escaped: char) -> String {
    match escaped {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        'w' => "[0-9A-Za-z_]".into(),
        'W' => "[^0-9A-Za-z_]".into(),
        's' => "[\\t\\n\\f\\r ]".into(),
        'S' => "[^\\t\\n\\f\\r ]".into(),
        'b' | 'B' => format!("(?-u:\\{escaped})"),
        '<' | '>' => escaped.into(),
        _ => format!("\\{escaped}"),
    }
}

/// Whether the text after a `{` is `n}`, `n,}` or `n,m}`.
fn is_repetition(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',').starts_with('}')
}

/// Each match's group, if the pattern has one, or else the match.
fn matches<'a>(regex: &Regex, text: &'a str) -> Result<impl Iterator<Item = Option<Match<'a>>>> {
    let group = regex.captures_len() - 1;
    if group > 1 {
        return exec_err!(
            "A regular expression to extract with must not have more than one capturing group"
        );
    }
    let mut start = Some(0);
    Ok(std::iter::from_fn(move || {
        let captures = regex.captures_at(text, start?)?;
        let whole = captures.get_match();
        // Unlike the crate's own iterator, RE2's finds no empty match at the very end.
        start = Some(text.ceil_char_boundary(whole.end() + usize::from(whole.is_empty())))
            .filter(|&next| next < text.len());
        Some(captures.get(group))
    }))
}

/// For `(text, pattern, position, occurrence)`: the bytes before the position, and the match.
fn nth_match<'a>(row: &'a [Datum]) -> Result<Option<(usize, Match<'a>)>> {
    let (position, occurrence) =
        (row.get(2).map_or(1, Datum::int), row.get(3).map_or(1, Datum::int));
    if position < 1 || occurrence < 1 {
        return exec_err!("The position and the occurrence must be positive");
    }
    let text = row[0].text();
    let skipped = string::first(text, position as usize - 1).len();
    let found =
        matches(&*compiled(&row[1])?, &text[skipped..])?.nth(occurrence as usize - 1).flatten();
    Ok(found.filter(|_| position == 1 || skipped < text.len()).map(|found| (skipped, found)))
}

fn instr<'a>(row: &[Datum<'a>]) -> Result<Datum<'a>> {
    let after = match row.get(4).map_or(0, Datum::int) {
        0 => false,
        1 => true,
        other => return exec_err!("REGEXP_INSTR's last argument must be 0 or 1, not {other}"),
    };
    let found = nth_match(row)?.filter(|_| !row[1].text().is_empty());
    let byte =
        found.map(|(skipped, found)| skipped + if after { found.end() } else { found.start() });
    Ok(byte.map_or(0, |byte| row[0].text()[..byte].chars().count() as i64 + 1).into())
}

fn replace<'a>(row: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (regex, text) = (compiled(&row[1])?, row[0].text());
    // Literal text, each followed by a group or by nothing.
    let (mut pieces, mut rest) = (Vec::new(), row[2].text());
    while let Some((plain, escape)) = rest.split_once('\\') {
        match escape.chars().next().map(|next| (next, next.to_digit(10))) {
            Some(('\\', _)) => pieces.push((&rest[..=plain.len()], None)),
            Some((_, Some(group))) if (group as usize) < regex.captures_len() => {
                pieces.push((plain, Some(group as usize)))
            }
            _ => {
                return exec_err!(
                    "In a replacement, a backslash must be followed by a group's number or another backslash"
                );
            }
        }
        rest = &escape[1..];
    }
    pieces.push((rest, None));

    let (mut result, mut end) = (String::new(), 0);
    for captures in regex.captures_iter(text) {
        let group = |captures: &Captures, group: Option<usize>| {
            group.and_then(|group| captures.get(group)).map_or(0..0, |found| found.range())
        };
        result += &text[end..captures.get_match().start()];
        result.extend(
            pieces.iter().flat_map(|(plain, number)| [*plain, &text[group(&captures, *number)]]),
        );
        end = captures.get_match().end();
        string::within_limit(result.len().saturating_sub(end))?;
    }
    Ok((result + &text[end..]).into())
}
