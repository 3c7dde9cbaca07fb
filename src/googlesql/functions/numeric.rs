//! NUMERIC: 38 digits, nine of them after the point, held as billionths and rounded half away
//! from zero.

use datafusion::arrow::datatypes::i256;

pub(super) const ONE: i128 = 1_000_000_000;
const SCALE: i32 = 9;
const LIMIT: i128 = 10_i128.pow(38);

/// The value, if it is in range.
pub(super) fn checked(value: i128) -> Option<i128> {
    (value.unsigned_abs() < LIMIT as u128).then_some(value)
}

/// `a * b / divisor`, rounded.
pub(super) fn scale(a: i128, b: i128, divisor: i128) -> Option<i128> {
    let (product, divisor) = (i256::from_i128(a) * i256::from_i128(b), i256::from_i128(divisor));
    let half = divisor.wrapping_abs() >> 1_u8;
    let away = if product.is_negative() { product - half } else { product + half };
    checked(away.checked_div(divisor)?.to_i128()?)
}

/// How a value loses digits.
#[derive(Debug, Clone, Copy)]
pub(super) enum Rounding {
    HalfAway,
    TowardZero,
    Down,
    Up,
}

pub(super) fn round(value: i128, digits: i64, rounding: Rounding) -> Option<i128> {
    let Some(unit) =
        10_i128.checked_pow((i64::from(SCALE) - digits.clamp(-99, SCALE.into())) as u32)
    else {
        return Some(0);
    };
    let units = match rounding {
        Rounding::HalfAway => scale(value, 1, unit)?,
        Rounding::TowardZero => value / unit,
        Rounding::Down => value.div_euclid(unit),
        Rounding::Up => -(-value).div_euclid(unit),
    };
    checked(units.checked_mul(unit)?)
}

pub(super) fn parse(text: &str) -> Option<i128> {
    let text = text.trim_ascii();
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(SCALE);
    let Ok(kept) = usize::try_from(kept) else {
        return Some(0);
    };
    let mut digits = digits().chain(std::iter::repeat(b'0')).map(|digit| i128::from(digit - b'0'));
    let value = digits
        .by_ref()
        .take(kept)
        .try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(digit))?;
    let value = checked(value.checked_add(i128::from(digits.next()? >= 5))?)?;
    Some(if number.starts_with('-') { -value } else { value })
}

pub(super) fn from_float(value: f64) -> Option<i128> {
    // Enough of the exact expansion that no digit is rounded twice.
    parse(&format!("{value:.40}"))
}

pub(super) fn to_float(value: i128) -> f64 {
    match value.unsigned_abs() < 1 << f64::MANTISSA_DIGITS {
        true => value as f64 / ONE as f64,
        false => to_string(value).parse().unwrap_or(f64::NAN),
    }
}

/// With exactly `digits` after the point, of a value that has no more than that.
pub(super) fn to_fixed(value: i128, digits: usize) -> String {
    let (sign, whole, fraction) =
        (if value < 0 { "-" } else { "" }, value.abs() / ONE, value.abs() % ONE);
    let fraction = format!("{:0<digits$.digits$}", format!("{fraction:09}"));
    format!("{sign}{whole}{}{fraction}", if digits > 0 { "." } else { "" })
}

pub(super) fn to_string(value: i128) -> String {
    to_fixed(value, SCALE as usize).trim_end_matches('0').trim_end_matches('.').to_owned()
}
