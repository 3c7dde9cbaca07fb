//! A view's columns in terms of its leaves.

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Case, Expr, ident, lit, when};

use super::Value;
use super::compile::Inputs;
use crate::views::{Kind, Type, View, timestamp};

/// A view's columns as values.
#[derive(Debug)]
pub(in crate::provider) struct Columns {
    pub view: &'static View,
    /// The archive's.
    schema: DFSchema,
    /// One for each column of `schema`.
    values: Vec<Value>,
}

impl Columns {
    /// `narrowed` are the structs of which only some fields may be seen.
    pub(in crate::provider) fn try_new(
        session: &dyn Session,
        view: &'static View,
        narrowed: &[(&str, Type)],
        as_of: Option<DateTime<Utc>>,
    ) -> Result<Self> {
        let layout = view.layout();
        let mut fields = layout.archive.fields().to_vec();
        for (name, narrower) in narrowed {
            fields[layout.archive.index_of(name)?] =
                Field::new(*name, narrower.to_arrow(), true).into();
        }
        let value = |column: &FieldRef| {
            let (name, own) = (column.name(), layout.leaf(column.name()));
            let DataType::Struct(fields) = column.data_type() else {
                return Value::leaf(layout, own);
            };
            let leaves =
                fields.iter().map(|field| layout.leaf(&format!("{name}.{}", field.name())));
            let values = leaves.map(|leaf| Value::leaf(layout, leaf)).collect();
            Value::Struct { present: own, fields: fields.clone(), values }
        };
        let values = fields.iter().map(value).collect();
        let mut columns = Self { view, schema: Schema::new(fields).try_into()?, values };
        if let (Some(as_of), Kind::Operations { state, stages, .. }) = (as_of, view.kind) {
            columns.turn_back(session, state, stages, as_of)?;
        }
        Ok(columns)
    }

    /// Hides each stage that an operation reached after `as_of`.
    fn turn_back(
        &mut self,
        session: &dyn Session,
        state: &str,
        stages: &[(&str, &str)],
        as_of: DateTime<Utc>,
    ) -> Result<()> {
        let time = |micros| lit(timestamp(micros));
        let text = |stage: &(&str, &str)| lit(ScalarValue::Utf8View(Some(stage.0.to_owned())));
        let (mut earlier_states, mut replaced) = (Vec::new(), Vec::new());
        for (index, &(_, reached)) in stages.iter().enumerate().skip(1) {
            let is_later = ident(reached).gt(time(Some(as_of.timestamp_micros())));
            replaced.push((reached, when(is_later.clone(), time(None)).otherwise(ident(reached))?));
            let shows = ident(state).in_list(stages[index..].iter().map(text).collect(), false);
            earlier_states.push((is_later.and(shows).into(), text(&stages[index - 1]).into()));
        }
        if !earlier_states.is_empty() {
            let case = Case::new(None, earlier_states, Some(ident(state).into()));
            replaced.push((state, Expr::Case(case)));
        }
        let mut values = self.values.clone();
        for (name, expr) in replaced {
            values[self.schema.as_arrow().index_of(name)?] = self.compile(session, &expr)?;
        }
        self.values = values;
        Ok(())
    }

    /// The value of each column of `schema`.
    pub(in crate::provider) fn of(&self, schema: &Schema) -> Result<Vec<Value>> {
        schema.fields().iter().map(|field| self.named(field.name())).collect()
    }

    pub(in crate::provider) fn named(&self, name: &str) -> Result<Value> {
        Ok(self.values[self.schema.as_arrow().index_of(name)?].clone())
    }

    /// The value of an expression over the view's columns.
    pub(in crate::provider) fn compile(&self, session: &dyn Session, expr: &Expr) -> Result<Value> {
        let expr = session.create_physical_expr(unnormalize_col(expr.clone()), &self.schema)?;
        Inputs { values: &self.values, schema: self.schema.as_arrow() }.compile(&expr)
    }
}

/// Whether an expression needs nothing but the row, and gives the same value each time.
pub(crate) fn is_of_row(expr: &Expr) -> bool {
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
