//! Turns an expression into a [`Value`], so that a scan reads only the struct fields that it names
//! and computes what depends on settings alone once for each run.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef, ScalarFunctionExpr};

use super::value::{Formula, Value};

/// The columns that expressions refer to.
#[derive(Clone, Copy)]
pub(in crate::provider) struct Inputs<'a> {
    pub values: &'a [Value],
    pub schema: &'a Schema,
}

/// The inputs of a formula so far.
#[derive(Default)]
struct Operands {
    exprs: Vec<PhysicalExprRef>,
    fields: Vec<Field>,
    values: Vec<Value>,
}

impl<'a> Inputs<'a> {
    /// The column, or the struct's field, that an expression names.
    pub(in crate::provider) fn named(self, expr: &PhysicalExprRef) -> Option<&'a Value> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return self.values.get(column.index());
        }
        let [parent, name] = ScalarFunctionExpr::try_downcast_func::<GetFieldFunc>(&**expr)?.args()
        else {
            return None;
        };
        self.named(parent)?.field(name.downcast_ref::<Literal>()?.value().try_as_str()??)
    }

    /// The slot that an expression names.
    pub(in crate::provider) fn slot(self, expr: &PhysicalExprRef) -> Option<usize> {
        self.named(expr)?.as_slot()
    }

    /// `expr` must give the same value each time, and need nothing but the row.
    pub(in crate::provider) fn compile(self, expr: &PhysicalExprRef) -> Result<Value> {
        if let Some(value) = self.named(expr) {
            return Ok(value.clone());
        }
        let mut operands = Operands::default();
        let expr = self.bind(expr, !self.is_per_run(expr), false, &mut operands)?;
        let schema = Arc::new(Schema::new(operands.fields));
        Ok(Value::Formula(Arc::new(Formula { expr, inputs: operands.values, schema })))
    }

    /// `expr` over `operands`. With `hoist`, a part that is per run becomes an operand, unless it
    /// could fail and is `guarded`: in a branch that some rows do not take.
    #[recursive::recursive]
    fn bind(
        self,
        expr: &PhysicalExprRef,
        hoist: bool,
        guarded: bool,
        operands: &mut Operands,
    ) -> Result<PhysicalExprRef> {
        let is_hoisted = || {
            hoist
                && self.is_per_run(expr)
                && any_part(expr, |part| part.is::<Column>())
                && !(guarded && self.may_fail(expr))
        };
        if self.named(expr).is_some() || is_hoisted() {
            let index = operands.exprs.iter().position(|known| known == expr);
            let index = index.unwrap_or(operands.exprs.len());
            if index == operands.exprs.len() {
                let data_type = expr.data_type(self.schema)?;
                operands.fields.push(Field::new(index.to_string(), data_type, true));
                operands.values.push(self.compile(expr)?);
                operands.exprs.push(Arc::clone(expr));
            }
            return Ok(Arc::new(Column::new(operands.fields[index].name(), index)));
        }
        let children = expr.children().into_iter().enumerate().map(|(index, child)| {
            self.bind(child, hoist, guarded || index > 0 && branches(&**expr), operands)
        });
        let children = children.collect::<Result<Vec<_>>>()?;
        match children.is_empty() {
            true => Ok(Arc::clone(expr)),
            false => Arc::clone(expr).with_new_children(children),
        }
    }

    #[recursive::recursive]
    fn is_per_run(self, expr: &PhysicalExprRef) -> bool {
        match self.named(expr) {
            Some(value) => value.is_per_run(),
            None => expr.children().into_iter().all(|child| self.is_per_run(child)),
        }
    }

    #[recursive::recursive]
    fn may_fail(self, expr: &PhysicalExprRef) -> bool {
        use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
        let is_total = match expr.downcast_ref::<BinaryExpr>() {
            Some(binary) => matches!(binary.op(), And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq),
            None => is_test(&**expr) || expr.is::<Literal>(),
        };
        self.named(expr).is_none()
            && (!is_total || expr.children().into_iter().any(|child| self.may_fail(child)))
    }
}

/// Whether an expression is made only of kinds that are known to be a function of the row.
pub(in crate::provider) fn can_compile(expr: &PhysicalExprRef) -> bool {
    let is_known = |part: &dyn PhysicalExpr| {
        is_test(part)
            || part.is::<Column>()
            || part.is::<Literal>()
            || part.is::<BinaryExpr>()
            || part.is::<CaseExpr>()
            || part.is::<CastExpr>()
            || part.is::<TryCastExpr>()
            || part.is::<LikeExpr>()
            || part.is::<NegativeExpr>()
            || part.is::<ScalarFunctionExpr>()
            || part.is::<ScalarSubqueryExpr>()
    };
    !any_part(expr, |part| !is_known(part) || part.is_volatile_node())
}

fn any_part(expr: &PhysicalExprRef, wanted: impl Fn(&dyn PhysicalExpr) -> bool) -> bool {
    expr.exists(|part| Ok(wanted(&**part))).unwrap_or(true)
}

fn is_test(expr: &dyn PhysicalExpr) -> bool {
    expr.is::<IsNullExpr>()
        || expr.is::<IsNotNullExpr>()
        || expr.is::<NotExpr>()
        || expr.is::<InListExpr>()
}

/// Whether an expression may skip any of its operands but the first.
fn branches(expr: &dyn PhysicalExpr) -> bool {
    expr.is::<CaseExpr>()
        || expr.downcast_ref::<BinaryExpr>().is_some_and(|binary| binary.op().is_logic_operator())
        || expr.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| call.fun().short_circuits())
}
