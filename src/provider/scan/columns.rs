//! A view's columns in terms of its leaves.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, ident, lit, when};

use super::Value;
use super::compile::Inputs;
use crate::views::{Kind, Shape, View};

/// A view's columns as values.
#[derive(Debug)]
pub(in crate::provider) struct Columns {
    pub view: &'static View,
    /// One for each column of the archive schema.
    values: Vec<Value>,
}

impl Columns {
    pub(in crate::provider) fn try_new(
        session: &dyn Session,
        view: &'static View,
        as_of: Option<DateTime<Utc>>,
    ) -> Result<Self> {
        let layout = view.layout();
        let value = |(shape, field): (&Shape, &Arc<Field>)| match (shape, field.data_type()) {
            (Shape::Struct { present, fields: leaves }, DataType::Struct(fields)) => {
                Value::Struct {
                    present: *present,
                    fields: fields.clone(),
                    values: leaves.iter().map(|&leaf| Value::leaf(layout, leaf)).collect(),
                }
            }
            (Shape::Plain(leaf) | Shape::Struct { present: leaf, .. }, _) => {
                Value::leaf(layout, *leaf)
            }
        };
        let values = layout.shapes.iter().zip(layout.archive.fields()).map(value).collect();
        let mut columns = Self { view, values };

        // An operation that ended later was still under way.
        if let (Some(as_of), Kind::Operations { state, stages, end, .. }) = (as_of, view.kind) {
            let as_of = ScalarValue::TimestampMicrosecond(
                Some(as_of.timestamp_micros()),
                Some("UTC".into()),
            );
            let until_end = |name, value: ScalarValue| {
                let expr =
                    when(ident(end).gt(lit(as_of.clone())), lit(value)).otherwise(ident(name))?;
                Result::<_>::Ok((layout.archive.index_of(name)?, columns.compile(session, &expr)?))
            };
            let begun = ScalarValue::Utf8View(Some(stages[0].to_owned()));
            for (column, value) in
                [until_end(state, begun)?, until_end(end, as_of.data_type().try_into()?)?]
            {
                columns.values[column] = value;
            }
        }
        Ok(columns)
    }

    pub(in crate::provider) fn column(&self, index: usize) -> Value {
        self.values[index].clone()
    }

    /// Whether an expression needs nothing but the row, and gives the same value each time.
    pub(in crate::provider) fn can_compile(expr: &Expr) -> bool {
        let foreign = |expr: &Expr| {
            Ok(matches!(
                expr,
                Expr::Exists(_)
                    | Expr::InSubquery(_)
                    | Expr::ScalarSubquery(_)
                    | Expr::SetComparison(_)
                    | Expr::OuterReferenceColumn(..)
                    | Expr::Lambda(_)
            ))
        };
        !expr.is_volatile() && !expr.exists(foreign).unwrap_or(true)
    }

    /// The value of an expression over the view's columns.
    pub(in crate::provider) fn compile(&self, session: &dyn Session, expr: &Expr) -> Result<Value> {
        let schema = DFSchema::try_from(self.view.archive_schema())?;
        let expr = session.create_physical_expr(unnormalize_col(expr.clone()), &schema)?;
        Inputs { values: &self.values, schema: schema.as_arrow() }.compile(&expr)
    }
}
