//! Times as text: the canonical forms, and the FORMAT_ and PARSE_ functions' elements.

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, NaiveDate};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;

use super::part::{DAY, HOUR, SECOND, civil, micros};
use super::zone::Zone;
use super::{RANGE, keep, overflow};
use crate::googlesql::types::Type;

/// The elements that chrono treats as GoogleSQL does, by what they show.
const DATE_ELEMENTS: &str = "AaBbhCDdeGgjmUuVWwxy";
const TIME_ELEMENTS: &str = "HIklMPpRrSTX";

/// No digits, three or six: as few as show the time exactly.
pub(super) fn fraction(micros: i64) -> String {
    match micros.rem_euclid(SECOND) {
        0 => String::new(),
        fraction if fraction % 1_000 == 0 => format!(".{:03}", fraction / 1_000),
        fraction => format!(".{fraction:06}"),
    }
}

/// An offset from UTC: its sign, hours and minutes.
fn offset_parts(offset: i64) -> (char, i64, i64) {
    (if offset < 0 { '-' } else { '+' }, offset.abs() / HOUR, offset.abs() / SECOND / 60 % 60)
}

/// The offset in whole minutes, which is all that text can show of it.
fn shown_offset(zone: &Zone, instant: i64) -> i64 {
    zone.offset(instant) / (60 * SECOND) * (60 * SECOND)
}

pub(in crate::googlesql::functions) fn canonical(
    time: i64,
    kind: &Type,
    separator: char,
    zone: Option<&Zone>,
) -> Result<String> {
    let offset = zone.map_or(0, |zone| shown_offset(zone, time));
    let local = civil(time + offset).ok_or_else(|| overflow(kind))?;
    let (date, clock) =
        (local.format("%Y-%m-%d"), format!("{}{}", local.format("%H:%M:%S"), fraction(time)));
    Ok(match (kind, offset_parts(offset)) {
        (Type::Date, _) => date.to_string(),
        (Type::Time, _) => clock,
        (Type::DateTime, _) => format!("{date}{separator}{clock}"),
        (_, (sign, hours, 0)) => format!("{date}{separator}{clock}{sign}{hours:02}"),
        (_, (sign, hours, minutes)) => {
            format!("{date}{separator}{clock}{sign}{hours:02}:{minutes:02}")
        }
    })
}

/// Takes `prefix` and a number with a count of digits in `lengths` from the start of `text`.
fn take_number(
    text: &mut &str,
    prefix: &str,
    lengths: std::ops::RangeInclusive<usize>,
) -> Option<i64> {
    let rest = text.strip_prefix(prefix)?;
    let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    digits.parse().ok().filter(|_| lengths.contains(&digits.len()))
}

/// Takes `.digits`, if they come next, as microseconds.
fn take_fraction(text: &mut &str, most_digits: usize) -> Option<i64> {
    let Some(rest) = text.strip_prefix('.') else {
        return Some(0);
    };
    let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    format!("{digits:0<6.6}").parse().ok().filter(|_| (1..=most_digits).contains(&digits.len()))
}

/// Reads a time as CAST does. `zone` is for a TIMESTAMP that names none.
pub(in crate::googlesql) fn parse_canonical(
    mut text: &str,
    kind: &Type,
    zone: Option<&Zone>,
) -> Option<i64> {
    let text = &mut text;
    let mut time = 0;
    let mut has_clock = *kind == Type::Time;
    if !has_clock {
        let (year, month, day) = (
            take_number(text, "", 4..=5)?,
            take_number(text, "-", 1..=2)?,
            take_number(text, "-", 1..=2)?,
        );
        time = micros(NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?);
        if let Some(clock) = text.strip_prefix([' ', 'T', 't']).filter(|_| *kind != Type::Date) {
            (*text, has_clock) = (clock, true);
        }
    }
    if has_clock {
        let (hour, minute, second) = (
            take_number(text, "", 1..=2)?,
            take_number(text, ":", 1..=2)?,
            take_number(text, ":", 1..=2)?,
        );
        let fraction = take_fraction(text, 6)?;
        // A leap second is the start of the next minute.
        time +=
            hour * HOUR + (minute * 60 + second) * SECOND + if second == 60 { 0 } else { fraction };
        if hour > 23 || minute > 59 || second > 60 {
            return None;
        }
    }
    let time = match (kind, *text) {
        (Type::Timestamp, "") => zone.unwrap_or(&Zone::UTC).instant(time),
        (_, "") => keep(time, kind),
        (Type::Timestamp, "Z" | "z") if has_clock && zone.is_none() => time,
        (Type::Timestamp, named) if has_clock && zone.is_none() => {
            // An offset follows at once, and a name after a space.
            let zone = named.strip_prefix(' ').filter(|name| !name.starts_with(['+', '-']));
            Zone::try_parse(zone.or(named.starts_with(['+', '-']).then_some(named))?)?.instant(time)
        }
        _ => return None,
    };
    RANGE.contains(&time).then_some(time)
}

/// Takes one element, without its `%`, from the start of a format.
fn take_element<'a>(format: &mut &'a str) -> &'a str {
    let modifier = match format.strip_prefix('E') {
        Some(rest) => {
            format.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '*').len()
        }
        None => usize::from(format.starts_with(['-', 'O'])),
    };
    let (element, rest) = format.split_at(format.ceil_char_boundary(modifier + 1));
    *format = rest;
    element
}

/// For `%E<digits>S` and `%E*S`, what stands between the letters.
fn seconds_digits(element: &str) -> Option<&str> {
    element.strip_prefix('E')?.strip_suffix('S').filter(|digits| !digits.is_empty())
}

fn unsupported<T>(element: &str, kind: &Type) -> Result<T> {
    exec_err!("The format element %{element} is not supported for {kind}")
}

/// Whether chrono has the element, and the type has what it shows.
fn is_plain(element: &str, kind: &Type) -> bool {
    let letter = element.strip_prefix('-').unwrap_or(element);
    letter.len() == 1
        && (DATE_ELEMENTS.contains(letter) && *kind != Type::Time
            || TIME_ELEMENTS.contains(letter) && *kind != Type::Date)
}

pub(super) fn format(mut pattern: &str, time: i64, kind: &Type, zone: &Zone) -> Result<String> {
    let offset = shown_offset(zone, time);
    let local = civil(time + offset).ok_or_else(|| overflow(kind))?;
    let (sign, hours, minutes) = offset_parts(offset);
    let (has_date, has_clock, has_zone) =
        (*kind != Type::Time, *kind != Type::Date, *kind == Type::Timestamp);
    let mut text = String::new();
    while let Some((plain, rest)) = pattern.split_once('%') {
        text += plain;
        pattern = rest;
        let element = take_element(&mut pattern);
        let written = match (element, seconds_digits(element)) {
            ("%" | "", _) => write!(text, "%"),
            ("n", _) => writeln!(text),
            ("t", _) => write!(text, "\t"),
            ("Y", _) if has_date => write!(text, "{}", local.year()),
            ("E4Y", _) if has_date => write!(text, "{:04}", local.year()),
            ("F", _) if has_date => write!(text, "{}", local.format("%F")),
            ("Q", _) if has_date => write!(text, "{}", local.quarter()),
            ("c", _) if has_date && has_clock => {
                write!(text, "{}{}", local.format("%a %b %e %T "), local.year())
            }
            ("s", _) if has_date && has_clock => write!(text, "{}", time.div_euclid(SECOND)),
            ("z", _) if has_zone => write!(text, "{sign}{hours:02}{minutes:02}"),
            ("Ez", _) if has_zone => write!(text, "{sign}{hours:02}:{minutes:02}"),
            ("Z", _) if has_zone => match (hours, minutes) {
                (0, 0) => write!(text, "UTC"),
                (_, 0) => write!(text, "UTC{sign}{hours}"),
                _ => write!(text, "UTC{sign}{hours:02}{minutes:02}"),
            },
            (_, Some(digits)) if has_clock => {
                let all = format!("{:06}", time.rem_euclid(SECOND));
                let shown =
                    digits.parse::<u8>().map_or(all.trim_end_matches('0').to_owned(), |digits| {
                        format!("{all:0<0$.0$}", digits.into())
                    });
                write!(
                    text,
                    "{}{}{shown}",
                    local.format("%S"),
                    if shown.is_empty() { "" } else { "." }
                )
            }
            _ if is_plain(element, kind) => {
                write!(text, "{}", local.format(&format!("%{element}")))
            }
            // BigQuery leaves what the type lacks as it was written.
            _ if is_plain(element, &Type::Timestamp) || ["Z", "z", "Y", "F"].contains(&element) => {
                write!(text, "%{element}")
            }
            _ => return unsupported(element, kind),
        };
        written.or_else(|_| unsupported(element, kind))?;
    }
    Ok(text + pattern)
}

/// What a PARSE_ function has read so far.
#[derive(Default)]
struct Fields {
    parsed: Parsed,
    fraction: i64,
    zone: Option<Zone>,
}

pub(super) fn parse(pattern: &str, text: &str, kind: &Type, zone: &Zone) -> Result<i64> {
    let mismatch = || {
        exec_datafusion_err!("Failed to parse input string {text:?} with the format {pattern:?}")
    };
    let (mut fields, mut pattern, mut rest) = (Fields::default(), pattern.trim(), text.trim());
    while let Some(first) = pattern.chars().next() {
        pattern = &pattern[first.len_utf8()..];
        let element = if first == '%' { take_element(&mut pattern) } else { "" };
        rest = match element {
            _ if first.is_whitespace() || element == "n" || element == "t" => rest.trim_start(),
            "" | "%" => rest.strip_prefix(first).ok_or_else(mismatch)?,
            _ => fields.read(element, rest, kind)?.ok_or_else(mismatch)?,
        };
    }
    let time = fields.finish(zone).filter(|_| rest.is_empty()).ok_or_else(mismatch)?;
    Ok(keep(time, kind))
}

impl Fields {
    /// Reads one element, and returns the rest of the text if it matched.
    fn read<'a>(&mut self, element: &str, text: &'a str, kind: &Type) -> Result<Option<&'a str>> {
        let (has_date, has_clock, has_zone) =
            (*kind != Type::Time, *kind != Type::Date, *kind == Type::Timestamp);
        let mut by_chrono = |format: &str| {
            parse_and_remainder(&mut self.parsed, text, StrftimeItems::new(format)).ok()
        };
        Ok(match element {
            "Y" | "E4Y" if has_date => by_chrono("%Y"),
            "F" if has_date => by_chrono("%F"),
            "c" | "s" if has_date && has_clock => by_chrono(&format!("%{element}")),
            "z" | "Ez" if has_zone => by_chrono("%#z"),
            "Z" if has_zone => {
                let (name, rest) =
                    text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
                self.zone = Zone::try_parse(name);
                self.zone.is_some().then_some(rest)
            }
            _ if has_clock && seconds_digits(element).is_some() => {
                by_chrono("%S").and_then(|mut rest| {
                    self.fraction =
                        take_fraction(&mut rest, if element == "E0S" { 0 } else { usize::MAX })?;
                    Some(rest)
                })
            }
            // A week names no day without more rules than are worth matching.
            _ if is_plain(element, kind)
                && !element.contains(['C', 'G', 'g', 'U', 'V', 'W', '-']) =>
            {
                by_chrono(&format!("%{element}"))
            }
            _ => return unsupported(element, kind),
        })
    }

    /// What is not given is that of 1970-01-01 00:00:00.
    fn finish(self, zone: &Zone) -> Option<i64> {
        let parsed = self.parsed;
        if let Some(seconds) = parsed.timestamp() {
            return seconds.checked_mul(SECOND);
        }
        let year = parsed
            .year()
            .or(parsed.year_mod_100().map(|year| year + if year < 69 { 2000 } else { 1900 }))
            .unwrap_or(1970);
        let date = match parsed.ordinal() {
            Some(day) => NaiveDate::from_yo_opt(year, day)?,
            None => NaiveDate::from_ymd_opt(
                year,
                parsed.month().unwrap_or(1),
                parsed.day().unwrap_or(1),
            )?,
        };
        let [half_days, hours, minutes, seconds] =
            [parsed.hour_div_12(), parsed.hour_mod_12(), parsed.minute(), parsed.second()]
                .map(|field| i64::from(field.unwrap_or(0)));
        let local = micros(date)
            + half_days * DAY / 2
            + hours * HOUR
            + (minutes * 60 + seconds) * SECOND
            + self.fraction;
        let offset = parsed.offset().map(|seconds| Zone::Fixed(i64::from(seconds) * SECOND));
        Some(offset.or(self.zone).as_ref().unwrap_or(zone).instant(local))
    }
}

/// Whether a pattern gives the same text for a time as for its date.
pub(super) fn shows_only_date(pattern: &str) -> bool {
    let is_of_date = |element: &str| element.starts_with(|letter| "YymdeFDbBaAjQ".contains(letter));
    pattern.split('%').skip(1).all(is_of_date)
}
