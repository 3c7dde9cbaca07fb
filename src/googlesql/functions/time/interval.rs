//! The INTERVAL type, and `+`, `-` and `*` on times.

use datafusion::arrow::datatypes::IntervalMonthDayNano;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;

use super::part::{DAY, HOUR, Part, SECOND};
use super::{fraction, overflow};
use crate::googlesql::functions::call::Call;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

fn interval(months: i64, days: i64, micros: i64) -> Option<IntervalMonthDayNano> {
    Some(IntervalMonthDayNano::new(
        months.try_into().ok()?,
        days.try_into().ok()?,
        micros.checked_mul(1_000)?,
    ))
}

/// Months, days and microseconds.
fn parts(interval: IntervalMonthDayNano) -> [i64; 3] {
    [interval.months.into(), interval.days.into(), interval.nanoseconds / 1_000]
}

/// What intervals are compared by: a month is 30 days, and a day 24 hours.
pub(in crate::googlesql::functions) fn interval_nanos(interval: IntervalMonthDayNano) -> i128 {
    let [months, days, micros] = parts(interval).map(i128::from);
    ((months * 30 + days) * i128::from(DAY) + micros) * 1_000
}

pub(in crate::googlesql) fn interval_text(interval: IntervalMonthDayNano) -> String {
    let [months, days, micros] = parts(interval);
    let sign = |number: i64| if number < 0 { "-" } else { "" };
    let (months_sign, months, time_sign, micros) =
        (sign(months), months.abs(), sign(micros), micros.abs());
    let (hours, minutes, seconds) =
        (micros / HOUR, micros / SECOND / 60 % 60, micros / SECOND % 60);
    format!(
        "{months_sign}{}-{} {days} {time_sign}{hours}:{minutes}:{seconds}{}",
        months / 12,
        months % 12,
        fraction(micros)
    )
}

/// `INTERVAL count part`.
pub(in crate::googlesql) fn make_interval(count: Typed, part: Part) -> Planned<Typed> {
    let unit = match (part.months(), part.length()) {
        _ if !part.is_amount() => refuse!("An INTERVAL cannot count in {part}"),
        (Some(months), _) => [months, 0, 0],
        (_, Some(length @ ..DAY)) => [0, 0, length],
        (_, length) => [0, length.map_or(7, |_| 1), 0],
    };
    Call::new(format!("INTERVAL[{part}]"), [count.coerce(&Type::Int64)?])
        .rows(Type::Interval, move |row| Ok(times(unit, row[0].int())?.into()))
}

fn times([months, days, micros]: [i64; 3], factor: i64) -> Result<IntervalMonthDayNano> {
    let scaled = || {
        interval(
            months.checked_mul(factor)?,
            days.checked_mul(factor)?,
            micros.checked_mul(factor)?,
        )
    };
    scaled().ok_or_else(|| overflow(&Type::Interval))
}

pub(super) fn extract(call: Call) -> Planned<Typed> {
    let part = call.part;
    call.rows(Type::Int64, move |row| {
        let [months, days, micros] = parts(row[0].interval());
        Ok(match part {
            Part::Year => months / 12,
            Part::Month => months % 12,
            Part::Day => days,
            Part::Hour => micros / HOUR,
            _ if part.is_within_day() => {
                part.extract(micros.abs()).unwrap_or_default() * micros.signum()
            }
            _ => return exec_err!("Cannot EXTRACT {part} from an INTERVAL"),
        }
        .into())
    })
}

/// An arithmetic operator with a time or an interval on either side.
pub(in crate::googlesql::functions) fn operator(
    operator: Operator,
    left: Typed,
    right: Typed,
) -> Planned<Typed> {
    use Operator::{Minus, Multiply, Plus};
    let sign = if operator == Minus { -1 } else { 1 };
    let call = |left: Typed, right: Typed| Call::new(operator.to_string(), [left, right]);
    match (left.kind.clone(), operator, right.kind.clone()) {
        (Type::Int64 | Type::Null, Plus | Multiply, _) => self::operator(operator, right, left),
        (Type::Interval, Plus, kind) if kind.is_temporal() => self::operator(operator, right, left),
        (Type::Date, Plus | Minus, Type::Int64 | Type::Null) => {
            super::pairs(call(left, right), Type::Date, move |date, days| {
                Part::Day.add(date, days.checked_mul(sign)?)
            })
        }
        (Type::Interval, Multiply, Type::Int64 | Type::Null) => call(left, right)
            .rows(Type::Interval, |row| Ok(times(parts(row[0].interval()), row[1].int())?.into())),
        (Type::Interval, Plus | Minus, Type::Interval | Type::Null) => {
            call(left, right).rows(Type::Interval, move |row| {
                let sum = row[0].interval().checked_add(times(parts(row[1].interval()), sign)?);
                Ok(sum.ok_or_else(|| overflow(&Type::Interval))?.into())
            })
        }
        (
            kind @ (Type::Date | Type::DateTime | Type::Timestamp),
            Plus | Minus,
            Type::Interval | Type::Null,
        ) => {
            let kind = if kind == Type::Date { Type::DateTime } else { kind };
            call(left, right).rows(kind.clone(), move |row| {
                let [months, days, micros] = parts(row[1].interval()).map(|part| part * sign);
                if months != 0 && kind == Type::Timestamp {
                    return exec_err!(
                        "An INTERVAL of months or years cannot be added to a TIMESTAMP"
                    );
                }
                let sum = || {
                    Part::Day.add(Part::Month.add(row[0].int(), months)?, days)?.checked_add(micros)
                };
                Ok(sum().ok_or_else(|| overflow(&kind))?.into())
            })
        }
        (from, Minus, to) if from != Type::Interval && to != Type::Interval => {
            let (left, right) = crate::googlesql::functions::compare::comparable("-", left, right)?;
            let in_days = matches!(left.kind, Type::Date | Type::DateTime);
            call(left, right).rows(Type::Interval, move |row| {
                let micros = row[0].int() - row[1].int();
                let difference = if in_days {
                    interval(0, micros / DAY, micros % DAY)
                } else {
                    interval(0, 0, micros)
                };
                Ok(difference
                    .ok_or_else(|| {
                        exec_datafusion_err!(
                            "An INTERVAL of more than 292 years in hours is not supported"
                        )
                    })?
                    .into())
            })
        }
        (left, _, right) => refuse!("No matching signature for {left} {operator} {right}"),
    }
}
