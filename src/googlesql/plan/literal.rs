//! Values that are written out.

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, Value};

use crate::googlesql::functions::{self};
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

pub(super) fn literal(value: &Value) -> Planned<Typed> {
    Ok(match value {
        Value::Number(digits, false) => number(digits)?,
        Value::SingleQuotedString(text) => Typed::string(text),
        Value::HexStringLiteral(digits) => {
            Typed::literal(ScalarValue::Binary(hex::decode(digits).ok()), Type::Bytes)
        }
        Value::Boolean(truth) => Typed::literal((*truth).into(), Type::Bool),
        Value::Null => Typed::literal(ScalarValue::Int64(None), Type::Null),
        Value::Placeholder(_) => refuse!("A parameter is written @name or ?"),
        other => return Err(Mistake::unsupported(format!("The literal {other}"))),
    })
}

pub(super) fn number(digits: &str) -> Planned<Typed> {
    let parsed = match digits.contains("0x") || !digits.contains(['.', 'e', 'E']) {
        true => functions::parse_integer(digits).map(Typed::int),
        false => digits
            .parse()
            .ok()
            .filter(|float: &f64| float.is_finite())
            .map(|float| Typed::literal(float.into(), Type::Float64)),
    };
    parsed.ok_or_else(|| Mistake::new(format!("Invalid or out of range number: {digits}")))
}

/// `DATE '2026-03-15'`, and the like.
pub(super) fn typed_literal(written: &ast::TypedString) -> Planned<Typed> {
    let text = literal(&written.value.value)?;
    match Type::from_sql(&written.data_type)? {
        Type::Json => functions::call("PARSE_JSON", [text])?.folded(),
        kind => functions::cast(text, &kind, false)?.folded(),
    }
}
