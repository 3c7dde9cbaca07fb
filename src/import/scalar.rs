//! Reads single values in each spelling that BigQuery's clients and spreadsheets give them.

use chrono::Utc;
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;

use super::raw::{Parsed, expected};

/// BigQuery's TIMESTAMP: the years 1 to 9999.
pub(super) const TIMESTAMP_RANGE: std::ops::RangeInclusive<i64> =
    -62_135_596_800_000_000..=253_402_300_799_999_999;

pub(super) fn boolean(text: &str) -> Parsed<bool> {
    match text {
        "1" => Ok(true),
        "0" => Ok(false),
        _ if text.eq_ignore_ascii_case("true") => Ok(true),
        _ if text.eq_ignore_ascii_case("false") => Ok(false),
        _ => Err(expected("true or false", text)),
    }
}

pub(super) fn integer(text: &str) -> Parsed<i64> {
    // pandas writes 100.0 in a column that has NULLs. A spreadsheet's 1.000 may mean a thousand.
    let whole = text.strip_suffix(".0").or_else(|| text.strip_suffix(".00")).unwrap_or(text);
    whole.parse().map_err(|_| match text.contains("E+") {
        true => expected("an integer with all its digits (a spreadsheet has rounded this one; import the original file)", text),
        false => expected("an integer", text),
    })
}

pub(super) fn float(text: &str) -> Parsed<f64> {
    text.parse()
        .ok()
        .filter(|float: &f64| float.is_finite())
        .ok_or_else(|| expected("a number", text))
}

/// Microseconds since the epoch. A time with no zone is in UTC.
pub(crate) fn timestamp(text: &str) -> Parsed<i64> {
    const TO_THE_SECOND: usize = "2026-03-15 14:20:00".len();
    let micros = match text.as_bytes().get(4) {
        // A time cut to the minute or the day would not match the event's other copies.
        Some(b'-') if text.len() < TO_THE_SECOND => None,
        Some(b'-') => {
            let text = text.strip_suffix(" UTC").unwrap_or(text);
            string_to_datetime(&Utc, text).ok().map(|time| time.timestamp_micros())
        }
        _ => epoch(text),
    };
    micros.filter(|micros| TIMESTAMP_RANGE.contains(micros)).ok_or_else(|| {
        expected(
            "a timestamp with the year first and with seconds, such as 2026-03-15 14:20:00 UTC (a spreadsheet changes them; import the original file)",
            text,
        )
    })
}

/// A count since the epoch, in the unit that puts it between 1973 and 5138.
///
/// It is read as a decimal, since a float would lose the last microseconds. The exponent of a
/// spreadsheet, `E+12`, is refused, because it comes with rounding.
fn epoch(text: &str) -> Option<i64> {
    let (number, exponent) = text.split_once(['E', 'e']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if whole.starts_with('0') || !digits().chain(exponent.bytes()).all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let digits_of_micros = match whole.len() + usize::from(exponent.parse::<u8>().ok()?) {
        length @ 9..=11 => length + 6,
        length @ 12..=14 => length + 3,
        length @ 15..=17 => length,
        length @ 18..=20 => length - 3,
        _ => return None,
    };
    let digits = digits().chain(std::iter::repeat(b'0')).take(digits_of_micros);
    Some(digits.fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_spelling_of_a_timestamp() {
        const SECOND: i64 = 1_773_584_400_000_000;
        for (text, fraction) in [
            ("2026-03-15 14:20:00", 0),
            ("2026-03-15 14:20:00 UTC", 0),
            ("2026-03-15 14:20:00.1 UTC", 100_000),
            ("2026-03-15T14:20:00.123456Z", 123_456),
            ("2026-03-15T14:20:00.123456000000Z", 123_456),
            ("2026-03-15 07:20:00.340-07", 340_000),
            ("2026-03-15 14:20:00.123456+00:00", 123_456),
            ("1.773584400123456E9", 123_456),
            ("1.7735844E9", 0),
            ("1773584400.5", 500_000),
            ("1773584400123", 123_000),
            ("1773584400123456", 123_456),
            ("1773584400123456000", 123_456),
        ] {
            assert_eq!(timestamp(text), Ok(SECOND + fraction), "{text}");
        }
    }

    #[test]
    fn refuses_times_that_are_ambiguous_or_rounded() {
        for text in [
            "03/04/2026 14:20:00",
            "2026-03-15",
            "2026-03-15 14:20",
            "46096.597",
            "1.77358E+12",
            "20260315",
        ] {
            assert!(timestamp(text).is_err(), "{text}");
        }
    }
}
