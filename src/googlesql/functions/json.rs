//! JSON, as the JSON type and as STRING.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Param::{self, Any, Bool, Json, More, Optional};
use super::call::Call;
use super::datum::Datum;
use super::numeric::ONE;
use super::{Function, text, time};
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

const STRING: Param = Param::String;
const PATH: &[&[Param]] = &[&[STRING, Optional, STRING], &[Json, Optional, STRING]];

/// JSON's readers hold integers exactly up to here.
const EXACT: u64 = 1 << 53;

pub(super) const FUNCTIONS: &[Function] = &[
    ("TO_JSON_STRING", &[&[Any, Optional, Bool]], |call| {
        let kind = call.kind(0);
        call.rows_with_nulls(Type::String, move |row| match row.get(1) {
            Some(Datum::Null) => Ok(Datum::Null),
            pretty => {
                Ok(relaid(&encode(&row[0], &kind, true)?, pretty.is_some_and(Datum::bool)).into())
            }
        })
    }),
    ("TO_JSON", &[&[Any]], |call| {
        let kind = call.kind(0);
        call.rows_with_nulls(Type::Json, move |row| normalised(&encode(&row[0], &kind, false)?))
    }),
    ("JSON_ARRAY", &[&[Optional, Any, More]], |call| {
        let kinds = call.kinds();
        call.rows_with_nulls(Type::Json, move |row| {
            let elements = row.iter().zip(&kinds).map(|(value, kind)| encode(value, kind, false));
            normalised(&format!("[{}]", elements.collect::<Result<Vec<_>>>()?.join(",")))
        })
    }),
    ("JSON_OBJECT", &[&[Optional, Any, More]], object),
    ("PARSE_JSON", &[&[STRING]], |call| call.rows(Type::Json, |row| normalised(row[0].text()))),
    ("JSON_VALUE JSON_EXTRACT_SCALAR", PATH, |call| {
        call.rows(Type::String, |row| Ok(find(row)?.and_then(scalar).into()))
    }),
    ("JSON_QUERY JSON_EXTRACT", PATH, |call| {
        let kind = call.kind(0);
        call.rows(kind.clone(), move |row| {
            Ok(find(row)?
                .filter(|found| kind == Type::Json || *found != "null")
                .map(|found| relaid(found, false))
                .into())
        })
    }),
    ("JSON_QUERY_ARRAY JSON_EXTRACT_ARRAY", PATH, |call| {
        let kind = call.kind(0).array();
        call.rows(kind, |row| {
            Ok(find(row)?
                .and_then(elements)
                .map(|all| Datum::from_iter(all.into_iter().map(|json| relaid(json, false))))
                .into())
        })
    }),
    ("JSON_VALUE_ARRAY JSON_EXTRACT_STRING_ARRAY", PATH, |call| {
        call.rows(Type::String.array(), |row| {
            let found = find(row)?
                .and_then(elements)
                .filter(|all| !all.iter().any(|json| json.starts_with(['{', '['])));
            Ok(found.map(|all| Datum::from_iter(all.into_iter().map(scalar))).into())
        })
    }),
];

/// `json.name`, `json['name']` or `json[0]`.
pub(in crate::googlesql) fn member(json: Typed, key: Typed) -> Planned<Typed> {
    if !matches!(key.kind, Type::String | Type::Int64) {
        refuse!("A JSON subscript must be a STRING or an INT64, not {}", key.kind);
    }
    Call::new("JSON_MEMBER", [json, key]).rows(Type::Json, |row| match &row[1] {
        Datum::Int(index) => {
            Ok(usize::try_from(*index).ok().and_then(|index| element(row[0].text(), index)).into())
        }
        name => Ok(field(row[0].text(), name.text()).into()),
    })
}

fn object(call: Call) -> Planned<Typed> {
    let kinds = call.kinds();
    if !kinds.len().is_multiple_of(2) || kinds.iter().step_by(2).any(|kind| *kind != Type::String) {
        refuse!("JSON_OBJECT is supported with pairs of a STRING key and a value");
    }
    call.rows_with_nulls(Type::Json, move |row| {
        let mut members = Vec::new();
        // The first of two equal keys wins, and the parser keeps the last.
        for (pair, kinds) in row.chunks(2).zip(kinds.chunks(2)).rev() {
            if pair[0].is_null() {
                return exec_err!("A key of JSON_OBJECT cannot be NULL");
            }
            members.push(format!(
                "{}:{}",
                Value::from(pair[0].text()),
                encode(&pair[1], &kinds[1], false)?
            ));
        }
        normalised(&format!("{{{}}}", members.join(",")))
    })
}

/// The JSON type's own form, with sorted keys.
fn normalised<'a>(json: &str) -> Result<Datum<'a>> {
    let mut value: Value = serde_json::from_str(json)
        .map_err(|error| exec_datafusion_err!("Invalid JSON: {error}"))?;
    value.sort_all_objects();
    Ok(value.to_string().into())
}

/// With `as_text`, as TO_JSON_STRING writes it: numbers that a reader would round are quoted.
fn encode(value: &Datum, kind: &Type, as_text: bool) -> Result<String> {
    let quoted = |text: &str| Value::from(text).to_string();
    Ok(match (value, kind) {
        (Datum::Null, _) => "null".to_owned(),
        (Datum::List(_), _) => {
            let values = text::members(value, kind)
                .map(|(value, kind)| encode(value, kind, as_text))
                .collect::<Result<Vec<_>>>()?;
            let Some(fields) = kind.fields() else {
                return Ok(format!("[{}]", values.join(",")));
            };
            let members = fields.iter().zip(values).map(|(field, value)| {
                format!("{}:{value}", quoted(field.name.as_deref().unwrap_or_default()))
            });
            let mut members = Vec::from_iter(members);
            if !as_text {
                members.reverse();
            }
            format!("{{{}}}", members.join(","))
        }
        (Datum::Text(text), Type::String) => quoted(text),
        (Datum::Bytes(bytes), _) => quoted(&BASE64_STANDARD.encode(bytes)),
        (Datum::Int(micros), Type::Timestamp) => {
            quoted(&(time::canonical(*micros, &Type::DateTime, 'T', None)? + "Z"))
        }
        (Datum::Int(micros), _) if kind.is_temporal() => {
            quoted(&time::canonical(*micros, kind, 'T', None)?)
        }
        (Datum::Int(int), _) if as_text && int.unsigned_abs() > EXACT => quoted(&int.to_string()),
        (Datum::Numeric(numeric), _)
            if as_text && (numeric % ONE != 0 || (numeric / ONE).unsigned_abs() > EXACT.into()) =>
        {
            quoted(&text::plain(value, kind)?)
        }
        (Datum::Float(float), _) if float.is_nan() => quoted("NaN"),
        (Datum::Float(float), _) if float.is_infinite() => {
            quoted(if *float > 0.0 { "Infinity" } else { "-Infinity" })
        }
        (Datum::Float(float), _) if !as_text => Value::from(*float).to_string(),
        (Datum::Interval(_), _) => {
            return exec_err!("Converting an INTERVAL to JSON is not supported");
        }
        _ => text::plain(value, kind)?,
    })
}

/// The same JSON with no white space, or with an indent of two. Keys and numbers stay as written.
fn relaid(json: &str, pretty: bool) -> String {
    let (mut result, mut depth) = (String::with_capacity(json.len()), 0);
    let new_line = |result: &mut String, depth: usize| {
        result.extend(pretty.then(|| format!("\n{}", "  ".repeat(depth))))
    };
    let mut characters = json.chars();
    while let Some(character) = characters.next() {
        if character.is_whitespace() {
            continue;
        }
        let closes = matches!(character, '}' | ']');
        depth -= usize::from(closes);
        if result.ends_with(['{', '[']) != closes || result.ends_with(',') {
            new_line(&mut result, depth);
        }
        result.push(character);
        match character {
            '{' | '[' => depth += 1,
            ':' if pretty => result.push(' '),
            '"' => {
                while let Some(inside) = characters.next() {
                    result.push(inside);
                    match inside {
                        '\\' => result.extend(characters.next()),
                        '"' => break,
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    result
}

/// What the path in `row[1]` names in the JSON in `row[0]`. Text that is not JSON has nothing.
fn find<'a>(row: &'a [Datum]) -> Result<Option<&'a str>> {
    let path = row.get(1).map_or("$", Datum::text);
    let invalid = || exec_datafusion_err!("Invalid or unsupported JSONPath: {path}");
    let mut found = serde_json::from_str::<&RawValue>(row[0].text()).ok().map(RawValue::get);
    let mut rest = path.strip_prefix('$').ok_or_else(invalid)?;
    while !rest.is_empty() && rest != "." {
        let between = |open: &str, close: &str| rest.strip_prefix(open)?.split_once(close);
        if let Some((name, after)) = between(".\"", "\"").or_else(|| between("['", "']")) {
            (found, rest) = (found.and_then(|json| field(json, name)), after);
        } else if let Some((index, after)) = between("[", "]") {
            let index = index.trim().parse().map_err(|_| invalid())?;
            (found, rest) = (found.and_then(|json| element(json, index)), after);
        } else {
            let after = rest.strip_prefix('.').ok_or_else(invalid)?;
            let (name, after) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            if name.is_empty() || name.contains(['*', '@']) {
                return Err(invalid());
            }
            (found, rest) = (found.and_then(|json| field(json, name)), after);
        }
    }
    Ok(found)
}

fn elements(json: &str) -> Option<Vec<&str>> {
    Some(
        serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(RawValue::get).collect(),
    )
}

fn element(json: &str, index: usize) -> Option<&str> {
    elements(json)?.get(index).copied()
}

/// The first member of an object that has the name.
fn field<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    struct Member<'n>(&'n str);
    impl<'de> Visitor<'de> for Member<'_> {
        type Value = Option<&'de RawValue>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut found = None;
            while let Some((key, value)) = map.next_entry::<String, _>()? {
                found = found.or((key == self.0).then_some(value));
            }
            Ok(found)
        }
    }
    serde_json::Deserializer::from_str(json).deserialize_map(Member(name)).ok()?.map(RawValue::get)
}

fn scalar(json: &str) -> Option<String> {
    match json.bytes().next()? {
        b'"' => serde_json::from_str(json).ok(),
        b'{' | b'[' | b'n' => None,
        _ => Some(json.to_owned()),
    }
}
