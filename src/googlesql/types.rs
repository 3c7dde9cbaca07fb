//! GoogleSQL's types, the Arrow types that hold them, and which converts to which.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo};

use super::mistake::{Mistake, Planned, refuse};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Type {
    /// The type of a bare NULL, which becomes whichever is needed, and INT64 if none is.
    Null,
    Bool,
    Int64,
    Numeric,
    Float64,
    String,
    Bytes,
    Date,
    DateTime,
    Time,
    Timestamp,
    Interval,
    Json,
    Array(Arc<Type>),
    Struct(Arc<[StructField]>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct StructField {
    pub name: Option<String>,
    pub kind: Type,
}

impl Type {
    pub(super) fn array(self) -> Self {
        Self::Array(Arc::new(self))
    }

    pub(super) fn element(&self) -> Option<&Self> {
        match self {
            Self::Array(element) => Some(element),
            _ => None,
        }
    }

    pub(super) fn fields(&self) -> Option<&[StructField]> {
        match self {
            Self::Struct(fields) => Some(fields),
            _ => None,
        }
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self, Self::Int64 | Self::Numeric | Self::Float64)
    }

    pub(super) fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::DateTime | Self::Time | Self::Timestamp)
    }

    pub(super) fn is_orderable(&self) -> bool {
        !matches!(self, Self::Json | Self::Array(_) | Self::Struct(_))
    }

    /// Whether values that are equal are also the same in Arrow, as grouping needs.
    pub(super) fn is_groupable(&self) -> bool {
        match self {
            Self::Json | Self::Interval => false,
            Self::Array(element) => element.is_groupable(),
            Self::Struct(fields) => fields.iter().all(|field| field.kind.is_groupable()),
            _ => true,
        }
    }

    pub(super) fn to_arrow(&self) -> DataType {
        match self {
            Self::Null | Self::Int64 => DataType::Int64,
            Self::Bool => DataType::Boolean,
            Self::Numeric => DataType::Decimal128(38, 9),
            Self::Float64 => DataType::Float64,
            Self::String => DataType::Utf8View,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::DateTime => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            // Text, but not the text that STRING is.
            Self::Json => DataType::LargeUtf8,
            Self::Array(element) => DataType::List(element.list_field()),
            Self::Struct(fields) => DataType::Struct(arrow_fields(fields)),
        }
    }

    /// The field of a list of this type.
    pub(super) fn list_field(&self) -> FieldRef {
        Arc::new(Field::new_list_field(self.to_arrow(), true))
    }

    /// The type that holds an Arrow type's values.
    pub(super) fn from_arrow(arrow: &DataType) -> Option<Self> {
        Some(match arrow {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Bool,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::String,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Timestamp(_, None) => Self::DateTime,
            DataType::Timestamp(_, Some(_)) => Self::Timestamp,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Interval(_) | DataType::Duration(_) => Self::Interval,
            DataType::Decimal32(_, ..=9)
            | DataType::Decimal64(_, ..=9)
            | DataType::Decimal128(_, ..=9) => Self::Numeric,
            DataType::Dictionary(_, values) => Self::from_arrow(values)?,
            DataType::List(element)
            | DataType::LargeList(element)
            | DataType::FixedSizeList(element, _) => Self::from_arrow(element.data_type())?.array(),
            DataType::Struct(fields) => {
                let field = |field: &FieldRef| {
                    Some(StructField {
                        name: Some(field.name().clone()),
                        kind: Self::from_arrow(field.data_type())?,
                    })
                };
                Self::Struct(fields.iter().map(field).collect::<Option<_>>()?)
            }
            other if other.is_integer() => Self::Int64,
            other if other.is_floating() => Self::Float64,
            other if other.is_binary() => Self::Bytes,
            _ => return None,
        })
    }

    pub(super) fn from_sql(written: &ast::DataType) -> Planned<Self> {
        use ast::DataType as Sql;
        Ok(match written {
            Sql::Array(ArrayElemTypeDef::AngleBracket(element)) => Self::from_sql(element)?.array(),
            Sql::Struct(fields, _) => Self::from_sql_fields(fields)?,
            Sql::Numeric(ExactNumberInfo::None) | Sql::Decimal(ExactNumberInfo::None) => {
                Self::Numeric
            }
            other => match other.to_string().to_ascii_uppercase().as_str() {
                "BOOL" | "BOOLEAN" => Self::Bool,
                "INT64" | "INT" | "INTEGER" | "BIGINT" | "SMALLINT" | "TINYINT" | "BYTEINT" => {
                    Self::Int64
                }
                "FLOAT64" => Self::Float64,
                "STRING" => Self::String,
                "BYTES" => Self::Bytes,
                "DATE" => Self::Date,
                "DATETIME" => Self::DateTime,
                "TIME" => Self::Time,
                "TIMESTAMP" => Self::Timestamp,
                "INTERVAL" => Self::Interval,
                "JSON" => Self::Json,
                name => return Err(Mistake::unsupported(format!("The type {name}"))),
            },
        })
    }

    pub(super) fn from_sql_fields(fields: &[ast::StructField]) -> Planned<Self> {
        if fields.is_empty() {
            refuse!("A STRUCT with no fields is not supported");
        }
        let field = |field: &ast::StructField| {
            let name = field.field_name.as_ref().map(|name| name.value.clone());
            Ok(StructField { name, kind: Self::from_sql(&field.field_type)? })
        };
        Ok(Self::Struct(fields.iter().map(field).collect::<Planned<_>>()?))
    }

    /// Whether a value converts with no CAST. A literal converts to more types than a column does.
    pub(super) fn coerces_to(&self, target: &Self, is_literal: bool) -> bool {
        match (self, target) {
            (Self::Null, _) | (Self::Int64, Self::Numeric | Self::Float64) => true,
            (Self::Numeric, Self::Float64) | (Self::Date, Self::DateTime) => true,
            (Self::Float64, Self::Numeric) => is_literal,
            (Self::String, _) if target.is_temporal() => is_literal,
            (Self::Array(from), Self::Array(to)) => from.coerces_to(to, is_literal),
            (Self::Struct(from), Self::Struct(to)) => {
                from.len() == to.len()
                    && from.iter().zip(&**to).all(|(a, b)| a.kind.coerces_to(&b.kind, is_literal))
            }
            _ => self == target,
        }
    }

    /// The narrowest type that values of both can have. Struct fields match by position.
    pub(super) fn supertype(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) => a.supertype(b).map(Self::array),
            (Self::Struct(a), Self::Struct(b)) if a.len() == b.len() => {
                let field = |(a, b): (&StructField, &StructField)| {
                    Some(StructField { name: a.name.clone(), kind: a.kind.supertype(&b.kind)? })
                };
                a.iter().zip(&**b).map(field).collect::<Option<_>>().map(Self::Struct)
            }
            _ if other.coerces_to(self, false) => Some(self.clone()),
            _ => self.coerces_to(other, false).then(|| other.clone()),
        }
    }
}

/// Arrow finds fields by name, so one with no name of its own gets BigQuery's `_field_N`.
pub(super) fn arrow_fields(fields: &[StructField]) -> Fields {
    let field = |(index, field): (usize, &StructField)| {
        let own = field
            .name
            .clone()
            .filter(|_| fields[..index].iter().all(|earlier| earlier.name != field.name));
        Field::new(
            own.unwrap_or_else(|| format!("_field_{}", index + 1)),
            field.kind.to_arrow(),
            true,
        )
    };
    fields.iter().enumerate().map(field).collect()
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Struct(fields) => {
                let field = |field: &StructField| match &field.name {
                    Some(name) => format!("{name} {}", field.kind),
                    None => field.kind.to_string(),
                };
                write!(f, "STRUCT<{}>", Vec::from_iter(fields.iter().map(field)).join(", "))
            }
            simple => f.write_str(&format!("{simple:?}").to_ascii_uppercase()),
        }
    }
}
