//! Date parts, and the calendar arithmetic of a time with no zone, in microseconds.

use std::fmt;

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, Weekday};

pub(in crate::googlesql) const SECOND: i64 = 1_000_000;
pub(super) const HOUR: i64 = 3_600 * SECOND;
pub(in crate::googlesql) const DAY: i64 = 24 * HOUR;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::googlesql) enum Part {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    /// With the day on which it begins.
    Week(Weekday),
    IsoWeek,
    Month,
    Quarter,
    Year,
    IsoYear,
    DayOfWeek,
    DayOfYear,
    Date,
    DateTime,
    Time,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Week(Weekday::Sun) => f.write_str("WEEK"),
            other => f.write_str(&format!("{other:?}").to_ascii_uppercase()),
        }
    }
}

pub(super) fn civil(micros: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc())
}

pub(super) fn micros(time: impl Into<NaiveDateTime>) -> i64 {
    time.into().and_utc().timestamp_micros()
}

impl Part {
    /// `name`, or `WEEK(weekday)`.
    pub(in crate::googlesql) fn named(name: &str, weekday: Option<&str>) -> Option<Self> {
        use Part::*;
        let parts = [
            Microsecond,
            Millisecond,
            Second,
            Minute,
            Hour,
            Day,
            Week(Weekday::Sun),
            IsoWeek,
            Month,
            Quarter,
            Year,
            IsoYear,
            DayOfWeek,
            DayOfYear,
            Date,
            DateTime,
            Time,
        ];
        match (parts.into_iter().find(|part| part.to_string().eq_ignore_ascii_case(name))?, weekday)
        {
            (part, None) => Some(part),
            (Week(_), Some(weekday)) => weekday.parse().ok().map(Week),
            _ => None,
        }
    }

    /// Its length, if it is a day or less.
    pub(super) fn length(self) -> Option<i64> {
        Some(match self {
            Self::Microsecond => 1,
            Self::Millisecond => 1_000,
            Self::Second => SECOND,
            Self::Minute => 60 * SECOND,
            Self::Hour => HOUR,
            Self::Day => DAY,
            _ => return None,
        })
    }

    pub(super) fn months(self) -> Option<i64> {
        Some(match self {
            Self::Month => 1,
            Self::Quarter => 3,
            Self::Year => 12,
            _ => return None,
        })
    }

    pub(super) fn is_within_day(self) -> bool {
        self.length().is_some_and(|length| length < DAY)
    }

    /// Whether time is divided into these, as it is into weeks and not into days of the week.
    pub(super) fn is_period(self) -> bool {
        !matches!(
            self,
            Self::DayOfWeek | Self::DayOfYear | Self::Date | Self::DateTime | Self::Time
        )
    }

    /// Whether an INTERVAL can count these.
    pub(super) fn is_amount(self) -> bool {
        self.length().or(self.months()).is_some() || self == Self::Week(Weekday::Sun)
    }

    /// For a part whose periods are all equally long: that length, and when one of them begins.
    fn grid(self) -> Option<(i64, i64)> {
        let week = |first: Weekday| (7 * DAY, i64::from(first.days_since(Weekday::Thu)) * DAY);
        match self {
            Self::Week(first) => Some(week(first)),
            Self::IsoWeek => Some(week(Weekday::Mon)),
            _ => Some((self.length()?, 0)),
        }
    }

    /// The number of the period that holds `time`.
    pub(super) fn period(self, time: i64) -> Option<i64> {
        match (self.grid(), self.months()) {
            (Some((length, origin)), _) => Some(time.checked_sub(origin)?.div_euclid(length)),
            (_, Some(months)) => civil(time).map(|time| {
                (i64::from(time.year()) * 12 + i64::from(time.month0())).div_euclid(months)
            }),
            _ => Some(civil(time)?.iso_week().year().into()),
        }
    }

    /// When a period begins.
    pub(super) fn start(self, period: i64) -> Option<i64> {
        match (self.grid(), self.months()) {
            (Some((length, origin)), _) => period.checked_mul(length)?.checked_add(origin),
            (_, Some(months)) => {
                let month = period.checked_mul(months)?;
                NaiveDate::from_ymd_opt(
                    month.div_euclid(12).try_into().ok()?,
                    month.rem_euclid(12) as u32 + 1,
                    1,
                )
                .map(micros)
            }
            _ => NaiveDate::from_isoywd_opt(period.try_into().ok()?, 1, Weekday::Mon).map(micros),
        }
    }

    pub(super) fn truncate(self, time: i64) -> Option<i64> {
        self.start(self.period(time)?)
    }

    /// A month that lacks the day gives its last.
    pub(super) fn add(self, time: i64, count: i64) -> Option<i64> {
        let Some(months) = self.months() else {
            return time.checked_add(count.checked_mul(self.grid()?.0)?);
        };
        let months = Months::new(count.checked_mul(months)?.unsigned_abs().try_into().ok()?);
        if count < 0 {
            civil(time)?.checked_sub_months(months)
        } else {
            civil(time)?.checked_add_months(months)
        }
        .map(micros)
    }

    pub(super) fn extract(self, time: i64) -> Option<i64> {
        let date = || civil(time).map(|time| time.date());
        Some(match self {
            Self::Microsecond => time.rem_euclid(SECOND),
            Self::Millisecond => time.rem_euclid(SECOND) / 1_000,
            Self::Second | Self::Minute => self.period(time)?.rem_euclid(60),
            Self::Hour => time.rem_euclid(DAY) / HOUR,
            Self::Day => date()?.day().into(),
            Self::DayOfWeek => date()?.weekday().number_from_sunday().into(),
            Self::DayOfYear => date()?.ordinal().into(),
            // Days before the year's first such weekday are in week 0.
            Self::Week(first) => {
                ((date()?.ordinal0() + 7 - date()?.weekday().days_since(first)) / 7).into()
            }
            Self::IsoWeek => date()?.iso_week().week().into(),
            Self::Month => date()?.month().into(),
            Self::Quarter => date()?.quarter().into(),
            Self::Year | Self::IsoYear => self.period(time)?,
            Self::Date | Self::DateTime | Self::Time => return None,
        })
    }
}
