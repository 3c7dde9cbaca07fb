//! Functions of strings. Positions count characters from 1.

use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::{Operator, binary_expr};

use super::Param::{self, Any, Bytes, Int64, More, Optional};
use super::call::Call;
use super::datum::Datum;
use super::{Function, cast};
use crate::googlesql::limits;
use crate::googlesql::mistake::Planned;
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

const STRING: Param = Param::String;
const ONE: &[&[Param]] = &[&[STRING]];
const TWO: &[&[Param]] = &[&[STRING, STRING]];
const COUNTED: &[&[Param]] = &[&[STRING, Int64]];
const TRIMMED: &[&[Param]] = &[&[STRING, Optional, STRING]];
const PADDED: &[&[Param]] = &[&[STRING, Int64, Optional, STRING]];

/// What begins a word for INITCAP, besides white space.
const WORD_BREAKS: &str = "[](){}/|\\<>!?@\"^#$&~_,.:;*%+-";

pub(super) const FUNCTIONS: &[Function] = &[
    ("CONCAT", &[&[STRING, More]], concat),
    ("CONCAT", &[&[Bytes, More]], |call| {
        call.rows(Type::Bytes, |row| {
            Ok(row.iter().flat_map(Datum::bytes).copied().collect::<Vec<_>>().into())
        })
    }),
    ("CONCAT", &[&[Any, More]], concat),
    ("LENGTH CHAR_LENGTH CHARACTER_LENGTH", ONE, |call| {
        call.native(Type::Int64, unicode::character_length())
    }),
    ("LENGTH", &[&[Bytes]], byte_length),
    ("BYTE_LENGTH OCTET_LENGTH", &[&[STRING], &[Bytes]], byte_length),
    ("UPPER", ONE, |call| call.native(Type::String, string::upper())),
    ("LOWER", ONE, |call| call.native(Type::String, string::lower())),
    ("REVERSE", ONE, |call| call.native(Type::String, unicode::reverse())),
    ("STRPOS", TWO, |call| call.native(Type::Int64, unicode::strpos())),
    ("STARTS_WITH", TWO, |call| {
        call.rows(Type::Bool, |row| Ok(row[0].text().starts_with(row[1].text()).into()))
    }),
    ("ENDS_WITH", TWO, |call| {
        call.rows(Type::Bool, |row| Ok(row[0].text().ends_with(row[1].text()).into()))
    }),
    ("CONTAINS_SUBSTR", TWO, |call| call.rows(Type::Bool, contains_substr)),
    ("INSTR", &[&[STRING, STRING, Optional, Int64, Int64]], |call| call.rows(Type::Int64, instr)),
    ("SUBSTR SUBSTRING", &[&[STRING, Int64, Optional, Int64]], |call| {
        call.rows(Type::String, substr)
    }),
    ("LEFT", COUNTED, |call| {
        call.rows(Type::String, |row| Ok(first(row[0].text(), length(&row[1])?).into()))
    }),
    ("RIGHT", COUNTED, |call| {
        call.rows(Type::String, |row| Ok(last(row[0].text(), length(&row[1])?).into()))
    }),
    ("TRIM", TRIMMED, |call| {
        call.rows(Type::String, |row| Ok(row[0].text().trim_matches(trimmed(row)).into()))
    }),
    ("LTRIM", TRIMMED, |call| {
        call.rows(Type::String, |row| Ok(row[0].text().trim_start_matches(trimmed(row)).into()))
    }),
    ("RTRIM", TRIMMED, |call| {
        call.rows(Type::String, |row| Ok(row[0].text().trim_end_matches(trimmed(row)).into()))
    }),
    ("LPAD", PADDED, |call| {
        call.rows(Type::String, |row| pad(row).map(|(text, padding)| (padding + text).into()))
    }),
    ("RPAD", PADDED, |call| {
        call.rows(Type::String, |row| {
            pad(row).map(|(text, padding)| (text.to_owned() + &padding).into())
        })
    }),
    ("REPEAT", COUNTED, |call| {
        call.rows(Type::String, |row| {
            within_limit(row[0].text().len().saturating_mul(length(&row[1])?))?;
            Ok(row[0].text().repeat(length(&row[1])?).into())
        })
    }),
    ("REPLACE", &[&[STRING, STRING, STRING]], |call| call.rows(Type::String, replace)),
    ("TRANSLATE", &[&[STRING, STRING, STRING]], |call| call.rows(Type::String, translate)),
    ("INITCAP", TRIMMED, |call| call.rows(Type::String, initcap)),
    ("SPLIT", TRIMMED, |call| {
        call.rows(Type::String.array(), |row| {
            match (row[0].text(), row.get(1).map_or(",", Datum::text)) {
                (text, "") if !text.is_empty() => Ok(text.chars().map(String::from).collect()),
                ("", _) => Ok([""].into_iter().collect()),
                (text, delimiter) => Ok(text.split(delimiter).collect()),
            }
        })
    }),
    ("ASCII", ONE, |call| {
        call.rows(Type::Int64, |row| match row[0].text().chars().next().unwrap_or_default() {
            first if first.is_ascii() => Ok((first as i64).into()),
            first => exec_err!("The argument of ASCII begins with {first:?}, which is not ASCII"),
        })
    }),
    ("UNICODE", ONE, |call| {
        call.rows(Type::Int64, |row| {
            Ok((row[0].text().chars().next().unwrap_or_default() as i64).into())
        })
    }),
    ("CHR", &[&[Int64]], |call| {
        call.rows(Type::String, |row| {
            match u32::try_from(row[0].int()).ok().and_then(char::from_u32) {
                Some(character) => Ok(character.to_string().into()),
                None => exec_err!("Invalid codepoint {}", row[0].int()),
            }
        })
    }),
];

/// `||` is NULL if either side is, as CONCAT should be.
fn concat(call: Call) -> Planned<Typed> {
    let mut parts = call
        .args
        .into_iter()
        .map(|arg| Ok(cast(arg, &Type::String, false)?.expr))
        .collect::<Planned<Vec<_>>>()?;
    while parts.len() > 1 {
        let pairs = parts.chunks(2).filter_map(|pair| {
            pair.iter().cloned().reduce(|a, b| binary_expr(a, Operator::StringConcat, b))
        });
        parts = pairs.collect();
    }
    Ok(Typed::new(parts.remove(0), Type::String))
}

fn byte_length(call: Call) -> Planned<Typed> {
    call.rows(Type::Int64, |row| Ok((row[0].bytes().len() as i64).into()))
}

fn length(value: &Datum) -> Result<usize> {
    usize::try_from(value.int())
        .or_else(|_| exec_err!("A length cannot be negative: {}", value.int()))
}

pub(super) fn within_limit(bytes: usize) -> Result<()> {
    match bytes > limits::STRING_BYTES {
        true => {
            exec_err!("The string would be longer than the limit of {} bytes", limits::STRING_BYTES)
        }
        false => Ok(()),
    }
}

pub(super) fn first(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

fn last(text: &str, count: usize) -> &str {
    text.char_indices().rev().take(count).last().map_or("", |(start, _)| &text[start..])
}

fn substr<'a>(row: &[Datum<'a>]) -> Result<Datum<'a>> {
    let text = row[0].text();
    let rest = match row[1].int() {
        position @ ..0 => last(text, position.unsigned_abs() as usize),
        position => &text[first(text, (position as usize).saturating_sub(1)).len()..],
    };
    Ok(first(rest, row.get(2).map_or(Ok(usize::MAX), length)?).into())
}

fn instr<'a>(row: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (text, sought) = (row[0].text(), row[1].text());
    let (position, occurrence) =
        (row.get(2).map_or(1, Datum::int), row.get(3).map_or(1, Datum::int));
    if position == 0 || occurrence < 1 {
        return exec_err!("INSTR's position must not be 0, and its occurrence must be positive");
    }
    let starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    let found = Vec::from_iter(
        (1_i64..)
            .zip(starts)
            .filter(|(_, start)| text[*start..].starts_with(sought))
            .map(|(place, _)| place),
    );
    let (skip, end) = (occurrence as usize - 1, text.chars().count() as i64 + 1 + position.min(0));
    let found = match position > 0 {
        true => found.iter().filter(|&&place| place >= position).nth(skip),
        false => found.iter().rev().filter(|&&place| place <= end).nth(skip),
    };
    Ok(found.copied().unwrap_or(0).into())
}

/// BigQuery compares after Unicode normalisation, which leaves ASCII as it is.
fn contains_substr<'a>(row: &[Datum<'a>]) -> Result<Datum<'a>> {
    let found = row[0].text().to_lowercase().contains(&row[1].text().to_lowercase());
    match row.iter().all(|text| text.text().is_ascii()) {
        true => Ok(found.into()),
        false => {
            exec_err!("CONTAINS_SUBSTR is supported only for ASCII text; use LOWER and STRPOS")
        }
    }
}

fn trimmed<'a>(row: &'a [Datum]) -> impl Fn(char) -> bool + 'a {
    |character| row.get(1).map_or(character.is_whitespace(), |set| set.text().contains(character))
}

/// The text, cut to the length, and the padding that it lacks.
fn pad<'a>(row: &'a [Datum]) -> Result<(&'a str, String)> {
    let (wanted, pattern) = (length(&row[1])?, row.get(2).map_or(" ", Datum::text));
    within_limit(wanted)?;
    if pattern.is_empty() {
        return exec_err!("The pattern to pad with cannot be empty");
    }
    let text = first(row[0].text(), wanted);
    Ok((text, pattern.chars().cycle().take(wanted - text.chars().count()).collect()))
}

fn replace<'a>(row: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (text, old, new) = (row[0].text(), row[1].text(), row[2].text());
    if old.is_empty() {
        return Ok(row[0].clone());
    } else if new.len() > old.len() {
        within_limit(text.matches(old).count() * (new.len() - old.len()))?;
    }
    Ok(text.replace(old, new).into())
}

fn translate<'a>(row: &[Datum<'a>]) -> Result<Datum<'a>> {
    let mut targets = std::collections::HashMap::new();
    for (source, target) in
        row[1].text().chars().zip(row[2].text().chars().map(Some).chain(std::iter::repeat(None)))
    {
        if targets.insert(source, target).is_some() {
            return exec_err!("Duplicate character {source:?} in TRANSLATE's source characters");
        }
    }
    Ok(row[0]
        .text()
        .chars()
        .filter_map(|c| targets.get(&c).copied().unwrap_or(Some(c)))
        .collect::<String>()
        .into())
}

fn initcap<'a>(row: &[Datum<'a>]) -> Result<Datum<'a>> {
    let is_break = |c: char| {
        row.get(1).map_or(c.is_whitespace() || WORD_BREAKS.contains(c), |breaks| {
            breaks.text().contains(c)
        })
    };
    let (mut result, mut begins_word) = (String::new(), true);
    for character in row[0].text().chars() {
        match (is_break(character), begins_word) {
            (true, _) => result.push(character),
            (_, true) => result.push(
                itertools::Itertools::exactly_one(character.to_uppercase()).unwrap_or(character),
            ),
            (_, false) => result.extend(character.to_lowercase().next()),
        }
        begins_word = is_break(character);
    }
    Ok(result.into())
}
