//! The DATE, DATETIME, TIME and TIMESTAMP families.
//!
//! All four types are computed as microseconds since 1970, so each function is written once.

mod interval;
mod part;
mod text;
mod zone;

use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, Int64Type};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};

pub(super) use self::interval::{interval_nanos, operator};
pub(in crate::googlesql) use self::interval::{interval_text, make_interval};
pub(in crate::googlesql) use self::part::Part;
pub(super) use self::part::{DAY, SECOND};
pub(super) use self::text::canonical;
use self::text::fraction;
pub(in crate::googlesql) use self::text::parse_canonical;
use self::zone::Zone;
use super::Param::{
    self, Amount, Date, DateTime, Int64, Interval, Optional, Time, Timestamp, Unit,
};
use super::call::{Call, map_rows, zip};
use super::datum::Datum;
use super::{Function, array};
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

/// The years 1 to 9999.
pub(super) const RANGE: RangeInclusive<i64> =
    -62_135_596_800 * SECOND..=253_402_300_800 * SECOND - 1;

const STRING: Param = Param::String;
const ZONED: &[Param] = &[Timestamp, Optional, STRING];

// BigQuery lets each family's functions take the others' types. A string or a NULL takes the first.
const DATE_AMOUNT: &[&[Param]] = &[&[Date, Amount], &[DateTime, Amount], &[Timestamp, Amount]];
const DATETIME_AMOUNT: &[&[Param]] = &[&[DateTime, Amount], &[Timestamp, Amount]];
const TIMESTAMP_AMOUNT: &[&[Param]] = &[&[Timestamp, Amount], &[DateTime, Amount]];
const DATES: &[Param] = &[Date, Date, Unit];
const DATETIMES: &[Param] = &[DateTime, DateTime, Unit];
const TIMESTAMPS: &[Param] = &[Timestamp, Timestamp, Unit];
const TIMESTAMP_UNIT: &[Param] = &[Timestamp, Unit, Optional, STRING];
const DATE_BUCKET: &[Param] = &[Date, Interval, Optional, Date];
const DATETIME_BUCKET: &[Param] = &[DateTime, Interval, Optional, DateTime];
const TIMESTAMP_BUCKET: &[Param] = &[Timestamp, Interval, Optional, Timestamp];
const FORMAT_ZONED: &[Param] = &[STRING, Timestamp, Optional, STRING];

pub(super) const FUNCTIONS: &[Function] = &[
    ("CURRENT_TIMESTAMP", &[&[]], |call| Ok(now(&call))),
    ("CURRENT_DATE", &[&[Optional, STRING]], |call| current(call, Type::Date)),
    ("CURRENT_DATETIME", &[&[Optional, STRING]], |call| current(call, Type::DateTime)),
    ("CURRENT_TIME", &[&[Optional, STRING]], |call| current(call, Type::Time)),
    ("DATE", &[ZONED, &[Date], &[DateTime]], |call| convert(call, Type::Date)),
    ("DATE", &[&[STRING]], |call| super::cast(call.args[0].clone(), &Type::Date, call.traits.safe)),
    ("DATE", &[&[Int64, Int64, Int64]], |call| call.rows(Type::Date, |row| Ok(date(row)?.into()))),
    ("DATETIME", &[&[STRING]], |call| {
        super::cast(call.args[0].clone(), &Type::DateTime, call.traits.safe)
    }),
    ("DATETIME", &[ZONED, &[DateTime]], |call| convert(call, Type::DateTime)),
    ("DATETIME", &[&[Date, Time]], |call| pairs(call, Type::DateTime, i64::checked_add)),
    ("DATETIME", &[&[Int64; 6]], |call| {
        call.rows(Type::DateTime, |row| Ok((date(row)? + clock(&row[3..])?).into()))
    }),
    ("TIME", &[&[Time], ZONED, &[DateTime]], |call| convert(call, Type::Time)),
    ("TIME", &[&[Int64, Int64, Int64]], |call| call.rows(Type::Time, |row| Ok(clock(row)?.into()))),
    ("TIMESTAMP", &[&[STRING, Optional, STRING]], |call| {
        call.rows(Type::Timestamp, |row| {
            let zone = row.get(1).map(|zone| Zone::parse(zone.text())).transpose()?;
            let time = parse_canonical(row[0].text(), &Type::Timestamp, zone.as_ref());
            Ok(time
                .ok_or_else(|| exec_datafusion_err!("Invalid timestamp: {:?}", row[0].text()))?
                .into())
        })
    }),
    (
        "TIMESTAMP",
        &[&[Timestamp], &[Date, Optional, STRING], &[DateTime, Optional, STRING]],
        |call| convert(call, Type::Timestamp),
    ),
    ("STRING", &[ZONED], |call| {
        call.rows(Type::String, |row| {
            Ok(canonical(row[0].int(), &Type::Timestamp, ' ', Some(&zone_in(row, 1)?))?.into())
        })
    }),
    ("DATE_ADD", DATE_AMOUNT, |call| add(call, 1)),
    ("DATE_SUB", DATE_AMOUNT, |call| add(call, -1)),
    ("DATETIME_ADD", DATETIME_AMOUNT, |call| add(call, 1)),
    ("DATETIME_SUB", DATETIME_AMOUNT, |call| add(call, -1)),
    ("TIMESTAMP_ADD", TIMESTAMP_AMOUNT, |call| add(call, 1)),
    ("TIMESTAMP_SUB", TIMESTAMP_AMOUNT, |call| add(call, -1)),
    ("TIME_ADD", &[&[Time, Amount]], |call| add(call, 1)),
    ("TIME_SUB", &[&[Time, Amount]], |call| add(call, -1)),
    ("DATE_DIFF", &[DATES, DATETIMES, TIMESTAMPS], difference),
    ("DATETIME_DIFF", &[DATETIMES, TIMESTAMPS], difference),
    ("TIMESTAMP_DIFF", &[TIMESTAMPS, DATETIMES], difference),
    ("TIME_DIFF", &[&[Time, Time, Unit]], difference),
    ("DATE_TRUNC", &[&[Date, Unit], &[DateTime, Unit], TIMESTAMP_UNIT], truncate),
    ("DATETIME_TRUNC", &[&[DateTime, Unit], TIMESTAMP_UNIT], truncate),
    ("TIMESTAMP_TRUNC", &[TIMESTAMP_UNIT, &[DateTime, Unit]], truncate),
    ("TIME_TRUNC", &[&[Time, Unit]], truncate),
    ("DATE_BUCKET", &[DATE_BUCKET, DATETIME_BUCKET, TIMESTAMP_BUCKET], bucket),
    ("DATETIME_BUCKET", &[DATETIME_BUCKET, TIMESTAMP_BUCKET], bucket),
    ("TIMESTAMP_BUCKET", &[TIMESTAMP_BUCKET, DATETIME_BUCKET], bucket),
    ("EXTRACT", &[&[Date, Unit], &[DateTime, Unit], TIMESTAMP_UNIT, &[Time, Unit]], extract),
    ("EXTRACT", &[&[Interval, Unit]], interval::extract),
    ("LAST_DAY", &[&[Date], &[DateTime]], |call| last_day(Call { part: Part::Month, ..call })),
    ("LAST_DAY", &[&[Date, Unit], &[DateTime, Unit]], last_day),
    ("UNIX_DATE", &[&[Date]], |call| count::<DAY>(call)),
    ("UNIX_SECONDS", &[&[Timestamp]], |call| count::<SECOND>(call)),
    ("UNIX_MILLIS", &[&[Timestamp]], |call| count::<1_000>(call)),
    ("UNIX_MICROS", &[&[Timestamp]], |call| count::<1>(call)),
    ("DATE_FROM_UNIX_DATE", &[&[Int64]], |call| {
        pairs(call, Type::Date, |days, _| days.checked_mul(DAY))
    }),
    ("TIMESTAMP_SECONDS", &[&[Int64]], |call| {
        pairs(call, Type::Timestamp, |seconds, _| seconds.checked_mul(SECOND))
    }),
    ("TIMESTAMP_MILLIS", &[&[Int64]], |call| {
        pairs(call, Type::Timestamp, |millis, _| millis.checked_mul(1_000))
    }),
    ("TIMESTAMP_MICROS", &[&[Int64]], |call| {
        pairs(call, Type::Timestamp, |micros, _| Some(micros))
    }),
    ("FORMAT_DATE", &[&[STRING, Date], &[STRING, DateTime], FORMAT_ZONED], format),
    ("FORMAT_DATETIME", &[&[STRING, DateTime], FORMAT_ZONED], format),
    ("FORMAT_TIMESTAMP", &[FORMAT_ZONED, &[STRING, DateTime]], format),
    ("FORMAT_TIME", &[&[STRING, Time]], format),
    ("PARSE_DATE", &[&[STRING, STRING]], |call| parse(call, Type::Date)),
    ("PARSE_DATETIME", &[&[STRING, STRING]], |call| parse(call, Type::DateTime)),
    ("PARSE_TIME", &[&[STRING, STRING]], |call| parse(call, Type::Time)),
    ("PARSE_TIMESTAMP", &[&[STRING, STRING, Optional, STRING]], |call| {
        parse(call, Type::Timestamp)
    }),
    ("GENERATE_DATE_ARRAY", &[&[Date, Date, Optional, Amount]], generate),
    ("GENERATE_TIMESTAMP_ARRAY", &[&[Timestamp, Timestamp, Amount]], generate),
];

fn overflow(kind: &Type) -> DataFusionError {
    exec_datafusion_err!("{kind} overflow: the result is out of range")
}

fn to_micros(array: &ArrayRef) -> Result<Int64Array> {
    Ok(match array.as_primitive_opt::<Date32Type>() {
        Some(dates) => dates.unary(|days| i64::from(days).saturating_mul(DAY)),
        None => cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
    })
}

/// An array of `kind`, which is a time or INT64. A time outside the years 1 to 9999 is an error.
pub(super) fn from_micros(micros: Int64Array, kind: &Type) -> Result<ArrayRef> {
    if !kind.is_temporal() {
        return Ok(Arc::new(micros));
    }
    // A NULL may hide any number, but the quick test seldom finds one.
    let any_outside = micros.values().iter().fold(false, |any, time| any | !RANGE.contains(time));
    if any_outside && micros.iter().flatten().any(|time| !RANGE.contains(&time)) {
        return Err(overflow(kind));
    }
    Ok(match kind {
        Type::Date => Arc::new(micros.unary::<_, Date32Type>(|time| time.div_euclid(DAY) as i32)),
        _ => cast(&micros, &kind.to_arrow())?,
    })
}

/// As much of a local time as `kind` holds.
#[inline]
pub(super) fn keep(time: i64, kind: &Type) -> i64 {
    match kind {
        Type::Date => time - time.rem_euclid(DAY),
        Type::Time => time.rem_euclid(DAY),
        _ => time,
    }
}

/// A function of one or two times or integers, where `None` is an overflow.
fn pairs(
    call: Call,
    returns: Type,
    body: impl Fn(i64, i64) -> Option<i64> + Send + Sync + 'static,
) -> Planned<Typed> {
    call.arrays(returns.clone(), move |args| {
        let (first, last) =
            (to_micros(&args.arrays[0])?, to_micros(&args.arrays[args.arrays.len() - 1])?);
        from_micros(
            zip::<_, _, Int64Type>(&first, &last, &body).map_err(|_| overflow(&returns))?,
            &returns,
        )
    })
}

fn zone_in(row: &[Datum], index: usize) -> Result<Zone> {
    row.get(index).map_or(Ok(Zone::UTC), |zone| Zone::parse(zone.text()))
}

/// A function of a time and the zone that may follow it.
fn zoned(
    call: Call,
    returns: Type,
    body: impl Fn(i64, &Zone) -> Option<i64> + Send + Sync + 'static,
) -> Planned<Typed> {
    let kinds = call.kinds();
    call.arrays(returns.clone(), move |args| {
        let zone = match args.arrays.get(1) {
            None => Zone::UTC,
            Some(zone)
                if args.is_constant(1)
                    && zone.null_count() == 0
                    && args.arrays[0].null_count() < args.rows =>
            {
                Zone::parse(zone.as_string_view().value(0))?
            }
            Some(_) => {
                return map_rows(args, &kinds, &returns, &mut |row| match row
                    .iter()
                    .any(Datum::is_null)
                {
                    true => Ok(Datum::Null),
                    false => Ok(body(row[0].int(), &zone_in(row, 1)?)
                        .ok_or_else(|| overflow(&returns))?
                        .into()),
                });
            }
        };
        let times = to_micros(&args.arrays[0])?;
        from_micros(
            zip::<_, _, Int64Type>(&times, &times, |time, _| body(time, &zone))
                .map_err(|_| overflow(&returns))?,
            &returns,
        )
    })
}

fn now(call: &Call) -> Typed {
    Typed::new(
        datafusion::logical_expr::lit(ScalarValue::TimestampMicrosecond(
            Some(call.now),
            Some("UTC".into()),
        )),
        Type::Timestamp,
    )
}

fn current(mut call: Call, kind: Type) -> Planned<Typed> {
    call.args.insert(0, now(&call));
    convert(call, kind)
}

/// A time as another type, in the zone that may follow it.
pub(super) fn convert(call: Call, to: Type) -> Planned<Typed> {
    match to {
        Type::Timestamp => zoned(call, to, |local, zone| Some(zone.instant(local))),
        Type::Time => zoned(call, to, |time, zone| Some(keep(zone.local(time), &Type::Time))),
        // A zone's clock goes back each autumn, but its date does not.
        Type::DateTime if call.args.len() > 1 => {
            zoned(call, to, |time, zone| Some(zone.local(time)))
        }
        _ => zoned(call.monotone(), to, |time, zone| Some(zone.local(time))),
    }
}

fn date(row: &[Datum]) -> Result<i64> {
    let [year, month, day] = [0, 1, 2].map(|index| row[index].int());
    let date = || {
        NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?)
    };
    date().map(part::micros).ok_or_else(|| {
        exec_datafusion_err!("Input calculates to invalid date: {year:04}-{month:02}-{day:02}")
    })
}

fn clock(row: &[Datum]) -> Result<i64> {
    match [0, 1, 2].map(|index| row[index].int()) {
        [hour @ 0..24, minute @ 0..60, second @ 0..60] => {
            Ok(((hour * 60 + minute) * 60 + second) * SECOND)
        }
        [hour, minute, second] => {
            exec_err!("Input calculates to invalid time: {hour:02}:{minute:02}:{second:02}")
        }
    }
}

/// The call's part, if `allowed` and if the first argument's type has such a part.
fn checked_part(call: &Call, allowed: bool) -> Planned<Part> {
    let (part, kind) = (call.part, call.kind(0));
    if !allowed
        || kind == Type::Date && part.is_within_day()
        || kind == Type::Time && !part.is_within_day()
    {
        refuse!(
            "{} does not support the {part} date part for {kind}",
            call.name.split('[').next().unwrap_or_default()
        );
    }
    Ok(part)
}

fn add(call: Call, sign: i64) -> Planned<Typed> {
    let kind = call.kind(0);
    let part = checked_part(
        &call,
        call.part.is_amount() && (kind != Type::Timestamp || call.part.length().is_some()),
    )?;
    match (&kind, part.length()) {
        (Type::Time, Some(length)) => pairs(call, kind, move |time, count| {
            Some((time + count % (DAY / length) * sign * length).rem_euclid(DAY))
        }),
        (_, Some(length)) => pairs(call.monotone(), kind, move |time, count| {
            time.checked_add(count.checked_mul(sign * length)?)
        }),
        _ => pairs(call, kind, move |time, count| part.add(time, count.checked_mul(sign)?)),
    }
}

/// Between TIMESTAMPs, the whole parts that have passed. Between the others, the boundaries.
fn difference(call: Call) -> Planned<Typed> {
    let is_timestamp = call.kind(0) == Type::Timestamp;
    let part = checked_part(
        &call,
        call.part.is_period() && (!is_timestamp || call.part.length().is_some()),
    )?;
    match part.length().filter(|_| is_timestamp) {
        // Division by a constant is several times faster, and seconds are what queries ask for.
        Some(SECOND) => pairs(call, Type::Int64, |a, b| Some(a.wrapping_sub(b) / SECOND)),
        Some(1_000) => pairs(call, Type::Int64, |a, b| Some(a.wrapping_sub(b) / 1_000)),
        Some(length) => pairs(call, Type::Int64, move |a, b| Some(a.wrapping_sub(b) / length)),
        None => pairs(call, Type::Int64, move |a, b| part.period(a)?.checked_sub(part.period(b)?)),
    }
}

fn truncate(call: Call) -> Planned<Typed> {
    let (kind, part) = (call.kind(0), checked_part(&call, call.part.is_period())?);
    match part.length() {
        Some(DAY) => zoned(call.monotone(), kind, |time, zone| {
            Some(zone.instant(keep(zone.local(time), &Type::Date)))
        }),
        // An hour that the clocks repeat stays two hours.
        Some(length) => zoned(call.monotone(), kind, move |time, zone| {
            Some(time - zone.local(time).rem_euclid(length))
        }),
        None => zoned(call.monotone(), kind, move |time, zone| {
            Some(zone.instant(part.truncate(zone.local(time))?))
        }),
    }
}

fn extract(call: Call) -> Planned<Typed> {
    match checked_part(&call, call.part != Part::Time || call.kind(0) != Type::Date)? {
        Part::Date => convert(call, Type::Date),
        Part::DateTime => convert(call, Type::DateTime),
        Part::Time => convert(call, Type::Time),
        Part::Year => {
            zoned(call.monotone(), Type::Int64, |time, zone| Part::Year.extract(zone.local(time)))
        }
        part => zoned(call, Type::Int64, move |time, zone| part.extract(zone.local(time))),
    }
}

fn last_day(call: Call) -> Planned<Typed> {
    let part = checked_part(&call, call.part.is_period() && call.part.length().is_none())?;
    pairs(call, Type::Date, move |time, _| Some(part.start(part.period(time)? + 1)? - DAY))
}

fn count<const UNIT: i64>(call: Call) -> Planned<Typed> {
    pairs(call.monotone(), Type::Int64, |time, _| Some(time.div_euclid(UNIT)))
}

/// The start of the bucket, counted from an origin that is 1950-01-01 unless one is given.
fn bucket(call: Call) -> Planned<Typed> {
    const DEFAULT_ORIGIN: i64 = -7_305 * DAY;
    let kind = call.kind(0);
    call.monotone().rows(kind.clone(), move |row| {
        let (time, width, origin) =
            (row[0].int(), row[1].interval(), row.get(2).map_or(DEFAULT_ORIGIN, Datum::int));
        let every = |length: i64| Some(time - (time - origin).rem_euclid(length));
        let start =
            match (i64::from(width.months), i64::from(width.days), width.nanoseconds / 1_000) {
                (0, days @ 1.., 0) => days.checked_mul(DAY).and_then(every),
                (0, 0, micros @ 1..) if kind != Type::Date => every(micros),
                (months @ 1.., 0, 0)
                    if kind != Type::Timestamp && Part::Day.extract(origin) <= Some(28) =>
                {
                    let passed = Part::Month
                        .period(time)
                        .zip(Part::Month.period(origin))
                        .map(|(time, origin)| time - origin);
                    let start = |earlier: i64| {
                        Part::Month.add(origin, (passed?.div_euclid(months) - earlier) * months)
                    };
                    start(0).filter(|start| *start <= time).or_else(|| start(1))
                }
                _ => {
                    return exec_err!(
                        "The bucket width {} is not supported for {kind} with this origin",
                        interval_text(width)
                    );
                }
            };
        Ok(start.ok_or_else(|| overflow(&kind))?.into())
    })
}

fn format(mut call: Call) -> Planned<Typed> {
    // A scan computes a function of the date once for each day.
    let pattern = call.args[0].expr.as_literal().and_then(|pattern| pattern.try_as_str()?);
    if pattern.is_some_and(text::shows_only_date)
        && call.kind(1) == Type::Timestamp
        && call.args[1].expr.any_column_refs()
        && !call.traits.safe
    {
        let date = super::call("DATE", call.args.split_off(1))?;
        call.args.push(date);
    }
    let kind = call.kind(1);
    call.rows(Type::String, move |row| {
        Ok(text::format(row[0].text(), row[1].int(), &kind, &zone_in(row, 2)?)?.into())
    })
}

fn parse(call: Call, kind: Type) -> Planned<Typed> {
    call.partial().rows(kind.clone(), move |row| {
        Ok(text::parse(row[0].text(), row[1].text(), &kind, &zone_in(row, 2)?)?.into())
    })
}

fn generate(call: Call) -> Planned<Typed> {
    let kind = call.kind(0);
    let part = checked_part(
        &call,
        call.part.is_amount() && (kind == Type::Date || call.part.length().is_some()),
    )?;
    call.rows(kind.array(), move |row| {
        array::series(row[0].int(), row[1].int(), row.get(2).map_or(1, Datum::int), |time, step| {
            part.add(time, step)
        })
    })
}
