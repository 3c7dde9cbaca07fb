//! Billing days and months, which are those of US Pacific time for every customer.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveTime, TimeZone, Utc};
use chrono_tz::America::Los_Angeles;

use super::Grouping;

/// Reads a bound of a bill. A bare date is midnight in US Pacific time, as on the invoice. Anything
/// else is read as a TIMESTAMP is, in UTC unless it names a zone.
pub fn parse_billing_time(text: &str) -> Option<DateTime<Utc>> {
    text.trim().parse().map_or_else(|_| crate::googlesql::parse_timestamp(text), midnight)
}

pub(super) fn midnight(day: NaiveDate) -> Option<DateTime<Utc>> {
    Some(Los_Angeles.from_local_datetime(&day.and_time(NaiveTime::MIN)).earliest()?.to_utc())
}

impl Grouping {
    /// The first day of the group that has a millisecond, and the millisecond at which it ends.
    pub(super) fn period_at(self, time: i64) -> Option<(NaiveDate, i64)> {
        let day = DateTime::from_timestamp_millis(time)?.with_timezone(&Los_Angeles).date_naive();
        let (first, next) = match self {
            Self::Day => (day, day.succ_opt()?),
            Self::Month => (day.with_day(1)?, day.with_day(1)?.checked_add_months(Months::new(1))?),
            Self::Total | Self::Reservation | Self::Consumer => return None,
        };
        Some((first, midnight(next)?.timestamp_millis()))
    }
}
