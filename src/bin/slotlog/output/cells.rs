//! Values as text, and as JSON.

use std::fmt::Write;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, SecondsFormat};
use slotlog::datafusion::arrow::array::{Array, AsArray, RecordBatch};
use slotlog::datafusion::arrow::buffer::NullBuffer;
use slotlog::datafusion::arrow::datatypes::{
    DataType, FieldRef, Float64Type, IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use slotlog::datafusion::arrow::error::ArrowError;
use slotlog::datafusion::arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder,
};
use slotlog::datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// How to spell values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// With nothing lost, and with JSON's own numbers and booleans.
    Exact,
    /// As bq does: a TIMESTAMP to the second, and only strings in JSON.
    Bq,
}

/// Appends one row's value to some text.
type Spell<'a> = Box<dyn FnMut(usize, &mut String) + 'a>;

impl Style {
    pub(super) fn json_options(self) -> EncoderOptions {
        EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(self))
    }

    /// For an array of any type that is not nested.
    fn speller(self, array: &dyn Array) -> Result<Spell<'_>, ArrowError> {
        const PLAIN: &FormatOptions = &FormatOptions::new();
        let formatter = ArrayFormatter::try_new(array, PLAIN)?;
        Ok(match array.data_type() {
            DataType::Timestamp(_, Some(_)) => {
                let times = array.as_primitive::<TimestampMicrosecondType>();
                Box::new(move |row, text| {
                    let time =
                        DateTime::from_timestamp_micros(times.value(row)).unwrap_or_default();
                    let exact = time.to_rfc3339_opts(SecondsFormat::AutoSi, true);
                    match self {
                        Self::Exact => text.push_str(&exact),
                        Self::Bq => text.extend([&exact[..10], " ", &exact[11..19]]),
                    }
                })
            }
            DataType::Utf8View => {
                let texts = array.as_string_view();
                Box::new(|row, text| text.push_str(texts.value(row)))
            }
            DataType::Float64 => {
                Box::new(move |row, text| match array.as_primitive::<Float64Type>().value(row) {
                    f64::INFINITY => text.push_str("Infinity"),
                    f64::NEG_INFINITY => text.push_str("-Infinity"),
                    _ => drop(write!(text, "{}", formatter.value(row))),
                })
            }
            DataType::Decimal128(..) => Box::new(move |row, text| {
                text.push_str(
                    formatter.value(row).to_string().trim_end_matches('0').trim_end_matches('.'),
                )
            }),
            DataType::Binary => Box::new(|row, text| {
                BASE64_STANDARD.encode_string(array.as_binary::<i32>().value(row), text)
            }),
            DataType::Interval(_) => Box::new(|row, text| {
                text.push_str(&slotlog::text::format_interval(
                    array.as_primitive::<IntervalMonthDayNanoType>().value(row),
                ))
            }),
            _ => Box::new(move |row, text| drop(formatter.value(row).write(text))),
        })
    }
}

impl EncoderFactory for Style {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let bare = match array.data_type() {
            DataType::List(_) | DataType::Struct(_) | DataType::Utf8View => return Ok(None),
            DataType::Int64 | DataType::Boolean if *self == Self::Exact => return Ok(None),
            DataType::Float64 | DataType::Decimal128(..) => *self == Self::Exact,
            // GoogleSQL's JSON type.
            DataType::LargeUtf8 => true,
            _ => false,
        };
        let encoder = Spelt { spell: self.speller(array)?, text: String::new(), bare };
        Ok(Some(NullableEncoder::new(Box::new(encoder), array.logical_nulls())))
    }
}

struct Spelt<'a> {
    spell: Spell<'a>,
    text: String,
    bare: bool,
}

impl Encoder for Spelt<'_> {
    fn encode(&mut self, row: usize, json: &mut Vec<u8>) {
        self.text.clear();
        (self.spell)(row, &mut self.text);
        match self.bare && !["NaN", "Infinity", "-Infinity"].contains(&self.text.as_str()) {
            true => json.extend(self.text.bytes()),
            false => drop(serde_json::to_writer(json, &self.text)),
        }
    }
}

/// One column's values as text, with nested ones in JSON.
pub(super) struct Cells<'a> {
    nulls: Option<&'a NullBuffer>,
    /// Whether the values are someone's text, rather than our spelling of a number or a time.
    pub is_text: bool,
    spell: Spell<'a>,
    text: String,
}

impl<'a> Cells<'a> {
    /// `options` are those of `style`.
    pub(super) fn of(
        batch: &'a RecordBatch,
        style: Style,
        options: &'a EncoderOptions,
    ) -> Result<Vec<Self>, ArrowError> {
        let mut columns = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let spell: Spell = if field.data_type().is_nested() {
                let (mut encoder, mut json) = (make_encoder(field, array, options)?, Vec::new());
                Box::new(move |row, text| {
                    json.clear();
                    encoder.encode(row, &mut json);
                    text.push_str(str::from_utf8(&json).unwrap_or_default());
                })
            } else {
                style.speller(array)?
            };
            let kind = array.data_type();
            let is_text =
                kind.is_string() || kind.is_binary() || matches!(kind, DataType::Interval(_));
            columns.push(Self { nulls: array.nulls(), is_text, spell, text: String::new() });
        }
        Ok(columns)
    }

    /// `None` for NULL.
    pub(super) fn text(&mut self, row: usize) -> Option<&str> {
        self.nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| {
            self.text.clear();
            (self.spell)(row, &mut self.text);
            self.text.as_str()
        })
    }
}
