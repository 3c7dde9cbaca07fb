//! A DataFusion expression with its GoogleSQL type.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{ColumnarValue, Expr, lit};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use itertools::Itertools;

use super::functions::cast;
use super::mistake::{Mistake, Planned, refuse};
use super::types::{StructField, Type, arrow_fields};
use crate::error::suggestion;

/// The expression's Arrow type is always exactly `kind.to_arrow()`, so DataFusion's own rules of
/// coercion never come into play.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Typed {
    pub expr: Expr,
    pub kind: Type,
    /// Whether it was written as a literal or a parameter.
    pub is_literal: bool,
}

impl Typed {
    pub(super) fn new(expr: Expr, kind: Type) -> Self {
        Self { expr, kind, is_literal: false }
    }

    pub(super) fn literal(value: ScalarValue, kind: Type) -> Self {
        Self { expr: lit(value), kind, is_literal: true }
    }

    pub(super) fn null(kind: Type) -> Planned<Self> {
        Ok(Self::new(lit(ScalarValue::try_new_null(&kind.to_arrow())?), kind))
    }

    pub(super) fn int(value: i64) -> Self {
        Self::literal(value.into(), Type::Int64)
    }

    pub(super) fn string(text: &str) -> Self {
        Self::literal(ScalarValue::Utf8View(Some(text.to_owned())), Type::String)
    }

    pub(super) fn bool(expr: Expr) -> Self {
        Self::new(expr, Type::Bool)
    }

    /// The result of one of DataFusion's functions, which may have a near relative of the type.
    pub(super) fn cast_from(expr: Expr, kind: Type) -> Self {
        Self::new(datafusion::logical_expr::cast(expr, kind.to_arrow()), kind)
    }

    /// Converts as GoogleSQL does with no CAST.
    pub(super) fn coerce(self, target: &Type) -> Planned<Self> {
        if !self.kind.coerces_to(target, self.is_literal) {
            refuse!("Expected {target}, found {}", self.kind);
        }
        let is_literal = self.is_literal;
        let converted = cast(self, target, false)?;
        if is_literal { converted.folded() } else { Ok(converted) }
    }

    /// The value, of an expression that needs no row.
    pub(super) fn constant(&self) -> Planned<ScalarValue> {
        if let Expr::Literal(value, _) = &self.expr {
            return Ok(value.clone());
        }
        let varies = |part: &Expr| {
            Ok(matches!(
                part,
                Expr::Column(_)
                    | Expr::Placeholder(_)
                    | Expr::AggregateFunction(_)
                    | Expr::WindowFunction(_)
            ))
        };
        if self.expr.exists(varies)? {
            refuse!("Expected a literal, a variable or a parameter");
        }
        Ok(evaluate(&self.expr)?)
    }

    pub(super) fn folded(self) -> Planned<Self> {
        Ok(Self::new(lit(self.constant()?), self.kind))
    }

    /// A count, such as a LIMIT.
    pub(super) fn count(self) -> Planned<usize> {
        match self.coerce(&Type::Int64)?.constant()? {
            ScalarValue::Int64(Some(count @ 0..)) => Ok(count as usize),
            other => refuse!("Expected an integer that is not negative, found {other}"),
        }
    }

    /// A struct's fields, in order.
    ///
    /// `get_field` ignores a NULL parent, so every struct that we read or make has NULL fields
    /// wherever it is NULL.
    pub(super) fn fields(&self) -> Vec<Self> {
        let fields = self.kind.fields().unwrap_or_default();
        let field = |(field, arrow): (&StructField, &FieldRef)| Self {
            expr: get_field(self.expr.clone(), arrow.name().as_str()),
            kind: field.kind.clone(),
            is_literal: self.is_literal,
        };
        fields.iter().zip(&arrow_fields(fields)).map(field).collect()
    }

    pub(super) fn field(&self, name: &str) -> Planned<Self> {
        let Some(fields) = self.kind.fields() else {
            refuse!("Cannot access field {name} on a value with type {}", self.kind);
        };
        let names = || fields.iter().map(|field| field.name.as_deref().unwrap_or_default());
        match names().positions(|own| own.eq_ignore_ascii_case(name)).at_most_one() {
            Ok(Some(index)) => Ok(self.fields().swap_remove(index)),
            Ok(None) => refuse!(
                "Field name {name} does not exist in {}{}",
                self.kind,
                suggestion(name, names())
            ),
            Err(_) => refuse!("Field name {name} is ambiguous"),
        }
    }
}

/// The type that all the values can have. Literals adapt to the others where they can.
pub(super) fn supertype<'a>(values: impl Iterator<Item = &'a Typed> + Clone) -> Planned<Type> {
    let mut kind = Type::Null;
    let (literals, others) = (
        values.clone().filter(|value| value.is_literal),
        values.clone().filter(|value| !value.is_literal),
    );
    for value in others.chain(literals.sorted_by_key(|value| value.kind == Type::String)) {
        let adapts =
            value.is_literal && kind.fields().is_none() && value.kind.coerces_to(&kind, true);
        match kind.supertype(&value.kind) {
            _ if adapts => {}
            Some(wider) => kind = wider,
            None if value.kind.coerces_to(&kind, value.is_literal) => {}
            None => {
                let kinds = values.map(|value| value.kind.to_string()).unique().join(", ");
                return Err(Mistake::new(format!("The types {kinds} have no common supertype")));
            }
        }
    }
    Ok(kind)
}

/// The values, all converted to their supertype.
pub(super) fn unify(values: Vec<Typed>) -> Planned<Vec<Typed>> {
    let kind = supertype(values.iter())?;
    values.into_iter().map(|value| value.coerce(&kind)).collect()
}

/// The value of an expression that reads no column.
pub(super) fn evaluate(expr: &Expr) -> Result<ScalarValue> {
    let schema = Arc::new(Schema::empty());
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::clone(&schema), Vec::new(), &options)?;
    match compile(expr, &schema)?.evaluate(&row)? {
        ColumnarValue::Scalar(value) => Ok(value),
        ColumnarValue::Array(values) => ScalarValue::try_from_array(&values, 0),
    }
}

/// An expression over `schema`, ready to evaluate.
pub(super) fn compile(expr: &Expr, schema: &Arc<Schema>) -> Result<Arc<dyn PhysicalExpr>> {
    let schema = DFSchema::try_from(Arc::clone(schema))?;
    create_physical_expr(expr, &schema, &ExecutionProps::new(), &Default::default())
}
