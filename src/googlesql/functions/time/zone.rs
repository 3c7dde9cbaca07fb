//! Time zones: a name from the tz database, or an offset from UTC.

use std::cell::Cell;

use chrono::{Offset, TimeZone};
use chrono_tz::Tz;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;

use super::part::{DAY, HOUR, SECOND, civil};

#[derive(Debug, Clone)]
pub(in crate::googlesql) enum Zone {
    /// Microseconds ahead of UTC.
    Fixed(i64),
    Named {
        rules: Tz,
        /// An hour with no change of offset, and that offset. Rows mostly come in time order.
        recent: Cell<(i64, i64)>,
    },
}

impl Zone {
    pub(super) const UTC: Self = Self::Fixed(0);

    pub(super) fn parse(text: &str) -> Result<Self> {
        Self::try_parse(text).ok_or_else(|| exec_datafusion_err!("Invalid time zone: {text}"))
    }

    pub(super) fn try_parse(text: &str) -> Option<Self> {
        let offset = text.strip_prefix("UTC").unwrap_or(text);
        let Some(digits) = offset.strip_prefix(['+', '-']) else {
            return match text {
                "UTC" | "utc" => Some(Self::UTC),
                _ => Some(Self::Named {
                    rules: text.parse().ok()?,
                    recent: Cell::new((i64::MIN, 0)),
                }),
            };
        };
        let (hours, minutes) = digits
            .split_once(':')
            .or_else(|| digits.split_at_checked(2).filter(|_| digits.len() == 4))
            .unwrap_or((digits, "0"));
        let number = |digits: &str| {
            digits
                .parse::<u8>()
                .ok()
                .filter(|_| digits.len() <= 2 && !digits.starts_with('+'))
                .map(i64::from)
        };
        let minutes = number(hours)? * 60 + number(minutes).filter(|minutes| *minutes < 60)?;
        (minutes <= 14 * 60).then(|| {
            Self::Fixed(minutes * 60 * SECOND * if offset.starts_with('-') { -1 } else { 1 })
        })
    }

    /// How far local time is ahead of UTC at an instant.
    #[inline]
    pub(super) fn offset(&self, instant: i64) -> i64 {
        match self {
            Self::Fixed(offset) => *offset,
            Self::Named { recent, .. } if recent.get().0 == instant.div_euclid(HOUR) => {
                recent.get().1
            }
            Self::Named { rules, recent } => {
                let at = |instant| {
                    civil(instant).map_or(0, |time| {
                        i64::from(rules.offset_from_utc_datetime(&time).fix().local_minus_utc())
                            * SECOND
                    })
                };
                let hour = instant.div_euclid(HOUR);
                let offset = at(hour.saturating_mul(HOUR));
                if offset != at(hour.saturating_mul(HOUR).saturating_add(HOUR - 1)) {
                    return at(instant);
                }
                recent.set((hour, offset));
                offset
            }
        }
    }

    #[inline]
    pub(super) fn local(&self, instant: i64) -> i64 {
        instant.saturating_add(self.offset(instant))
    }

    /// A local time that is skipped or repeated is read with the offset from before the change.
    pub(super) fn instant(&self, local: i64) -> i64 {
        let (before, after) =
            (self.offset(local.saturating_sub(DAY)), self.offset(local.saturating_add(DAY)));
        let fits = |offset: i64| self.offset(local.saturating_sub(offset)) == offset;
        local.saturating_sub(if before != after && !fits(before) && fits(after) {
            after
        } else {
            before
        })
    }
}
