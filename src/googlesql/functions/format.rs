//! FORMAT.

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;

use super::Function;
use super::Param::{self, Any, More, Optional};
use super::datum::Datum;
use super::numeric::{self, Rounding};
use super::text;
use crate::googlesql::limits;
use crate::googlesql::types::Type;

pub(super) const FUNCTIONS: &[Function] =
    &[("FORMAT", &[&[Param::String, Optional, Any, More]], |call| {
        let kinds = call.kinds();
        call.rows_with_nulls(Type::String, move |row| match &row[0] {
            Datum::Null => Ok(Datum::Null),
            pattern => Ok(format(pattern.text(), row.iter().zip(&kinds).skip(1))?.into()),
        })
    })];

/// The most digits that Rust's formatting takes.
const MAX_PRECISION: usize = u16::MAX as usize - 1;

/// `%[flags][width][.precision]letter`.
struct Specifier<'a> {
    flags: &'a str,
    width: i64,
    precision: Option<usize>,
    letter: char,
}

/// The text, or `None` where a NULL argument makes the result NULL.
fn format<'a>(
    mut pattern: &str,
    mut args: impl Iterator<Item = (&'a Datum<'a>, &'a Type)>,
) -> Result<Option<String>> {
    let mut result = Some(String::new());
    let mut append =
        |text: Option<&str>| result = result.take().zip(text).map(|(result, text)| result + text);
    let mut next =
        || args.next().ok_or_else(|| exec_datafusion_err!("Too few arguments to FORMAT"));
    while let Some((plain, rest)) = pattern.split_once('%') {
        append(Some(plain));
        pattern = rest.trim_start_matches(['-', '+', ' ', '#', '0', '\'']);
        let flags = &rest[..rest.len() - pattern.len()];
        let mut number = |pattern: &mut &str| -> Result<i64> {
            if let Some(rest) = pattern.strip_prefix('*') {
                *pattern = rest;
                let (value, _) = next()?;
                append((!value.is_null()).then_some(""));
                return Ok(value.int());
            }
            let (digits, rest) = pattern
                .split_at(pattern.find(|c: char| !c.is_ascii_digit()).unwrap_or(pattern.len()));
            *pattern = rest;
            Ok(digits.parse().unwrap_or(if digits.is_empty() { 0 } else { i64::MAX }))
        };
        let width = number(&mut pattern)?;
        let mut precision = None;
        if let Some(rest) = pattern.strip_prefix('.') {
            pattern = rest;
            precision = usize::try_from(number(&mut pattern)?).ok();
        }
        if width.unsigned_abs() > limits::STRING_BYTES as u64 || precision > Some(MAX_PRECISION) {
            return exec_err!("FORMAT's width or precision is too large");
        }
        let letter = pattern
            .chars()
            .next()
            .ok_or_else(|| exec_datafusion_err!("FORMAT's pattern ends in %"))?;
        pattern = &pattern[letter.len_utf8()..];
        match letter {
            '%' => append(Some("%")),
            _ => {
                let (value, kind) = next()?;
                append(
                    Specifier { flags, width, precision, letter }.apply(value, kind)?.as_deref(),
                );
            }
        }
    }
    append(Some(pattern));
    if next().is_ok() { exec_err!("Too many arguments to FORMAT") } else { Ok(result) }
}

impl Specifier<'_> {
    fn apply(&self, value: &Datum, kind: &Type) -> Result<Option<String>> {
        let text = match (self.letter, value) {
            ('t', _) => text::readable(value, kind)?,
            ('T', _) => text::literal(value, kind)?,
            (_, Datum::Null) => return Ok(None),
            ('s', Datum::Text(text)) if *kind == Type::String => text.to_string(),
            _ => return self.number(value, kind).map(Some),
        };
        let text: String = text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        Ok(Some(self.pad("", &text, false)))
    }

    fn number(&self, value: &Datum, kind: &Type) -> Result<String> {
        let decimals = self.precision.unwrap_or(6);
        let float = match value {
            Datum::Numeric(numeric) => numeric::to_float(*numeric),
            Datum::Int(int) => *int as f64,
            other => other.float(),
        };
        let (int, alternate) = (value.int().unsigned_abs(), self.flags.contains('#'));
        let least_digits = |digits: String| format!("{digits:0>0$}", self.precision.unwrap_or(0));
        let (radix, digits) = match (self.letter.to_ascii_lowercase(), kind) {
            ('d' | 'i', Type::Int64) => ("", self.group(least_digits(int.to_string()))),
            ('x' | 'o', Type::Int64) if self.flags.contains('\'') => {
                return exec_err!("FORMAT's flag ' is not supported with %{}", self.letter);
            }
            ('x', Type::Int64) => {
                (if alternate && int > 0 { "0x" } else { "" }, least_digits(format!("{int:x}")))
            }
            ('o', Type::Int64) => {
                (if alternate && int > 0 { "0" } else { "" }, least_digits(format!("{int:o}")))
            }
            ('f' | 'e' | 'g', _) if alternate => {
                return exec_err!("FORMAT's flag # is not supported with %{}", self.letter);
            }
            ('f', Type::Numeric) => {
                let rounded =
                    numeric::round(value.numeric().abs(), decimals as i64, Rounding::HalfAway);
                (
                    "",
                    self.group(numeric::to_fixed(
                        rounded.ok_or_else(|| exec_datafusion_err!("NUMERIC overflow"))?,
                        decimals,
                    )),
                )
            }
            ('f', Type::Float64 | Type::Int64) => {
                ("", self.group(format!("{:.decimals$}", float.abs()).to_ascii_lowercase()))
            }
            ('e', Type::Float64 | Type::Int64) => ("", text::scientific(float.abs(), decimals)),
            ('g', Type::Float64 | Type::Int64) => {
                ("", self.group(text::general(float.abs(), decimals)))
            }
            _ => return exec_err!("FORMAT cannot show {kind} with %{}", self.letter),
        };
        let negative = float < 0.0;
        let sign = if negative {
            "-"
        } else {
            ["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or("")
        };
        let zeros = self.flags.contains('0')
            && float.is_finite()
            && (self.precision.is_none() || "fFeEgG".contains(self.letter));
        let text = self.pad(&format!("{sign}{radix}"), &digits, zeros);
        Ok(if self.letter.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text })
    }

    /// Puts commas between the thousands, if the flags ask.
    fn group(&self, mut number: String) -> String {
        if self.flags.contains('\'') {
            let whole = number.find(|c: char| !c.is_ascii_digit()).unwrap_or(number.len());
            (1..whole)
                .rev()
                .filter(|index| (whole - index) % 3 == 0)
                .for_each(|index| number.insert(index, ','));
        }
        number
    }

    fn pad(&self, prefix: &str, text: &str, zeros: bool) -> String {
        let missing = (self.width.unsigned_abs() as usize)
            .saturating_sub(prefix.len() + text.chars().count());
        if self.width < 0 || self.flags.contains('-') {
            [prefix, text, &" ".repeat(missing)].concat()
        } else if zeros {
            [prefix, &"0".repeat(missing), text].concat()
        } else {
            [&" ".repeat(missing), prefix, text].concat()
        }
    }
}
