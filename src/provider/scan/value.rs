//! Columns and expressions in terms of leaves, so that a scan reads only the leaves that they need
//! and computes what depends on settings alone once for each run.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StructArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::prep_null_mask_filter;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::{Expr, ExprSchemable, ident, lit, when};
use datafusion::physical_expr::PhysicalExpr;

use super::runs::RunBatch;
use crate::views::{Kind, Layout, Shape, View};

/// Something that a scan can compute for each row.
#[derive(Debug, Clone)]
pub(in crate::provider) enum Value {
    Setting(usize),
    Step(usize),
    Struct { present: usize, fields: Fields, values: Vec<Value> },
    Formula(Arc<Formula>),
}

/// An expression over other values.
#[derive(Debug)]
pub(in crate::provider) struct Formula {
    pub expr: Arc<dyn PhysicalExpr>,
    pub inputs: Vec<Value>,
    /// A field for each input.
    pub schema: SchemaRef,
}

impl Value {
    fn leaf(layout: &Layout, leaf: usize) -> Self {
        match layout.is_setting(leaf) {
            true => Self::Setting(leaf),
            false => Self::Step(leaf),
        }
    }

    /// The leaf, if the value is nothing more.
    pub(in crate::provider) fn as_leaf(&self) -> Option<usize> {
        match self {
            Self::Setting(leaf) | Self::Step(leaf) => Some(*leaf),
            _ => None,
        }
    }

    pub(super) fn field(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Struct { fields, values, .. } => Some(&values[fields.find(name)?.0]),
            _ => None,
        }
    }

    fn inputs(&self) -> &[Self] {
        match self {
            Self::Setting(_) | Self::Step(_) => &[],
            Self::Struct { values, .. } => values,
            Self::Formula(formula) => &formula.inputs,
        }
    }

    /// The leaves that some values are computed from.
    pub(in crate::provider) fn leaves<'a>(
        values: impl IntoIterator<Item = &'a Self>,
    ) -> BTreeSet<usize> {
        let mut leaves = BTreeSet::new();
        let mut pending = Vec::from_iter(values);
        while let Some(value) = pending.pop() {
            if let Self::Setting(leaf) | Self::Step(leaf) | Self::Struct { present: leaf, .. } =
                value
            {
                leaves.insert(*leaf);
            }
            pending.extend(value.inputs());
        }
        leaves
    }

    /// Whether all rows of a run have the same value.
    pub(in crate::provider) fn is_per_run(&self) -> bool {
        !matches!(self, Self::Step(_)) && self.inputs().iter().all(Self::is_per_run)
    }

    /// The value for each run. It must be [`Self::is_per_run`].
    pub(in crate::provider) fn for_runs(&self, batch: &RunBatch) -> Result<ArrayRef> {
        self.compute(batch, batch.lengths.len(), &|input| input.for_runs(batch))
    }

    /// The value for each row.
    pub(in crate::provider) fn for_rows(&self, batch: &RunBatch) -> Result<ArrayRef> {
        match self.is_per_run() {
            true => batch.expand(&self.for_runs(batch)?),
            false => self.compute(batch, batch.rows, &|input| input.for_rows(batch)),
        }
    }

    fn compute(
        &self,
        batch: &RunBatch,
        length: usize,
        input: &dyn Fn(&Self) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let inputs = self.inputs().iter().map(input).collect::<Result<Vec<_>>>()?;
        match self {
            Self::Setting(leaf) => RunBatch::leaf(&batch.settings, *leaf),
            Self::Step(leaf) => RunBatch::leaf(&batch.steps, *leaf),
            Self::Struct { present, fields, .. } => {
                let nulls = input(&Self::Setting(*present))?.logical_nulls();
                Ok(Arc::new(StructArray::try_new(fields.clone(), inputs, nulls)?))
            }
            Self::Formula(formula) => formula
                .expr
                .evaluate(&record_batch(&formula.schema, inputs, length)?)?
                .into_array(length),
        }
    }
}

/// A batch that may have rows but no columns.
pub(in crate::provider) fn record_batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// Where a filter's result is true, rather than false or NULL.
pub(super) fn passed(result: &ArrayRef) -> Result<BooleanBuffer> {
    if result.data_type().is_null() {
        return Ok(BooleanBuffer::new_unset(result.len()));
    }
    let result = as_boolean_array(result)?;
    Ok(match result.null_count() {
        0 => result.values().clone(),
        _ => prep_null_mask_filter(result).into_parts().0,
    })
}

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
            ))
        };
        !expr.is_volatile() && !expr.exists(foreign).unwrap_or(true)
    }

    /// The value of an expression over the view's columns.
    pub(in crate::provider) fn compile(&self, session: &dyn Session, expr: &Expr) -> Result<Value> {
        if let Some((_, value)) = self.reference(expr) {
            return Ok(value.clone());
        }
        let (mut fields, mut inputs) = (Vec::<Field>::new(), Vec::new());
        let mut input = |field: Field, value: Value| {
            let column = ident(field.name());
            if !fields.contains(&field) {
                fields.push(field);
                inputs.push(value);
            }
            Transformed::new(column, true, TreeNodeRecursion::Jump)
        };
        // A branch that some rows do not take must not be computed for them, so it stays whole.
        let per_run = self.is_per_run(expr);
        let hoist = !per_run
            && !expr.exists(|part| Ok(part.short_circuits() || matches!(part, Expr::Lambda(_))))?;
        let rewritten = expr.clone().transform_down(|part| {
            if let Some((field, value)) = self.reference(&part) {
                Ok(input(field, value.clone()))
            } else if hoist && part.any_column_refs() && self.is_per_run(&part) {
                let value = self.compile(session, &part)?;
                Ok(input(Field::new(part.to_string(), self.data_type(&part)?, true), value))
            } else {
                Ok(Transformed::no(part))
            }
        })?;
        let schema = Arc::new(Schema::new(fields));
        let expr = session
            .create_physical_expr(rewritten.data, &DFSchema::try_from(Arc::clone(&schema))?)?;
        Ok(Value::Formula(Arc::new(Formula { expr, inputs, schema })))
    }

    fn data_type(&self, expr: &Expr) -> Result<DataType> {
        let schema = DFSchema::try_from(self.view.archive_schema())?;
        datafusion::logical_expr::expr_rewriter::unnormalize_col(expr.clone()).get_type(&schema)
    }

    fn is_per_run(&self, expr: &Expr) -> bool {
        let mut per_run = true;
        let _ = expr.apply(|part| {
            let value = self.reference(part);
            per_run &= value.as_ref().is_none_or(|(_, value)| value.is_per_run());
            Ok(value.map_or(TreeNodeRecursion::Continue, |_| TreeNodeRecursion::Jump))
        });
        per_run
    }

    /// The column or the struct's field that an expression names.
    fn reference(&self, expr: &Expr) -> Option<(Field, &Value)> {
        match expr {
            Expr::Column(column) => {
                let (index, field) = self.view.layout().archive.column_with_name(&column.name)?;
                Some((field.clone(), &self.values[index]))
            }
            Expr::ScalarFunction(call) if call.func.inner().is::<GetFieldFunc>() => {
                let [parent, Expr::Literal(name, _)] = call.args.as_slice() else {
                    return None;
                };
                let value = self.reference(parent)?.1.field(name.try_as_str()??)?;
                Some((self.view.layout().flat.field(value.as_leaf()?).clone(), value))
            }
            _ => None,
        }
    }
}
