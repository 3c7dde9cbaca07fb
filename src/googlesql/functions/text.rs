//! Values as text: as CAST gives them, and as they would be written in SQL.

use std::fmt::Write;

use datafusion::error::Result;
use itertools::Itertools;

use super::datum::Datum;
use super::{numeric, time};
use crate::googlesql::types::Type;

/// `CAST(value AS STRING)`, of a value that is neither NULL nor nested.
pub(super) fn plain(value: &Datum, kind: &Type) -> Result<String> {
    Ok(match value {
        Datum::Bool(bool) => bool.to_string(),
        Datum::Int(micros) if kind.is_temporal() => time::canonical(*micros, kind, ' ', None)?,
        Datum::Int(int) => int.to_string(),
        Datum::Numeric(numeric) => numeric::to_string(*numeric),
        Datum::Float(value) => float(*value),
        Datum::Interval(interval) => time::interval_text(*interval),
        other => other.text().to_owned(),
    })
}

/// With 15 digits if they tell it from its neighbours, and otherwise 17.
pub(super) fn float(value: f64) -> String {
    let short = general(value + 0.0, 15);
    if !value.is_finite() || short.parse() == Ok(value) { short } else { general(value, 17) }
}

/// As C's `%e`.
pub(super) fn scientific(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}");
    match text
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text.to_ascii_lowercase(),
    }
}

/// As C's `%g`.
pub(super) fn general(value: f64, digits: usize) -> String {
    let trimmed = |number: &str| {
        if number.contains('.') {
            number.trim_end_matches('0').trim_end_matches('.')
        } else {
            number
        }
        .to_owned()
    };
    let text = scientific(value, digits.saturating_sub(1));
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return text;
    };
    match exponent.parse::<isize>() {
        Ok(exponent) if (-4..digits.max(1) as isize).contains(&exponent) => {
            trimmed(&format!("{value:.*}", (digits.max(1) as isize - 1 - exponent) as usize))
        }
        _ => format!("{}e{exponent}", trimmed(mantissa)),
    }
}

/// FORMAT's `%t`: readable.
pub(super) fn readable(value: &Datum, kind: &Type) -> Result<String> {
    Ok(match (value, kind) {
        (Datum::Null, _) => "NULL".to_owned(),
        (Datum::List(_), _) => nested(value, kind, readable, "(")?,
        (Datum::Bytes(bytes), _) => escape_bytes(bytes, None),
        (Datum::Float(zero), _) if *zero == 0.0 && zero.is_sign_negative() => "-0.0".to_owned(),
        (Datum::Float(_), _) => {
            let text = plain(value, kind)?;
            if text.contains(['.', 'e', 'n']) { text } else { text + ".0" }
        }
        _ => plain(value, kind)?,
    })
}

/// FORMAT's `%T`: a literal.
pub(super) fn literal(value: &Datum, kind: &Type) -> Result<String> {
    let quote =
        |bytes: &[u8]| if bytes.contains(&b'"') && !bytes.contains(&b'\'') { '\'' } else { '"' };
    Ok(match (value, kind) {
        (Datum::List(fields), _) => {
            nested(value, kind, literal, if fields.len() < 2 { "STRUCT(" } else { "(" })?
        }
        (Datum::Bytes(bytes), _) => {
            format!("b{0}{1}{0}", quote(bytes), escape_bytes(bytes, Some(quote(bytes))))
        }
        (Datum::Text(text), _) => {
            let quote = quote(text.as_bytes());
            let escape = |c: char| {
                if c.is_ascii() { escape_bytes(&[c as u8], Some(quote)) } else { c.to_string() }
            };
            format!(
                "{}{quote}{}{quote}",
                if *kind == Type::Json { "JSON " } else { "" },
                text.chars().map(escape).join("")
            )
        }
        (Datum::Float(float), _) if !float.is_finite() => {
            format!("CAST(\"{}\" AS FLOAT64)", plain(value, kind)?)
        }
        (Datum::Interval(_), _) => format!("INTERVAL \"{}\" YEAR TO SECOND", plain(value, kind)?),
        (Datum::Int(_) | Datum::Numeric(_), _) if *kind != Type::Int64 => {
            format!("{kind} \"{}\"", plain(value, kind)?)
        }
        _ => readable(value, kind)?,
    })
}

fn nested(
    value: &Datum,
    kind: &Type,
    show: fn(&Datum, &Type) -> Result<String>,
    open_struct: &str,
) -> Result<String> {
    let (open, close) = if kind.fields().is_some() { (open_struct, ")") } else { ("[", "]") };
    let parts =
        members(value, kind).map(|(value, kind)| show(value, kind)).collect::<Result<Vec<_>>>()?;
    Ok(format!("{open}{}{close}", parts.join(", ")))
}

/// An array's elements or a struct's fields, each with its type.
pub(super) fn members<'a, 'b>(
    value: &'a Datum<'b>,
    kind: &'a Type,
) -> impl Iterator<Item = (&'a Datum<'b>, &'a Type)> {
    let fields = kind.fields().unwrap_or_default().iter().map(|field| &field.kind);
    value.list().iter().zip(fields.chain(kind.element().into_iter().cycle()))
}

fn escape_bytes(bytes: &[u8], quote: Option<char>) -> String {
    let mut text = String::new();
    for &byte in bytes {
        let _ = match byte {
            _ if byte == b'\\' || Some(char::from(byte)) == quote => {
                write!(text, "\\{}", char::from(byte))
            }
            b'\n' | b'\r' | b'\t' if quote.is_some() => write!(text, "{}", byte.escape_ascii()),
            b' '..=b'~' => write!(text, "{}", char::from(byte)),
            _ => write!(text, "\\x{byte:02x}"),
        };
    }
    text
}
