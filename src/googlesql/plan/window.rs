//! OVER clauses, and the plan nodes that compute window functions.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, ident,
};
use datafusion::sql::sqlparser::ast::{
    self, Ident, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType,
};
use itertools::Itertools;

use super::Planner;
use super::nodes::{find, is_window, replace};
use super::scope::Env;
use crate::googlesql::functions::aggregate::{Over, SortKey};
use crate::googlesql::functions::compare::group_key;
use crate::googlesql::mistake::{Mistake, Planned, refuse};

/// A window, with what it takes from any that it names. A window can name only earlier ones.
fn inherited(spec: &WindowSpec, earlier: &[NamedWindowDefinition]) -> Planned<WindowSpec> {
    let Some(name) = &spec.window_name else {
        return Ok(spec.clone());
    };
    let base = named(name, earlier)?;
    Ok(WindowSpec {
        window_name: None,
        partition_by: if spec.partition_by.is_empty() {
            base.partition_by
        } else {
            spec.partition_by.clone()
        },
        order_by: if spec.order_by.is_empty() { base.order_by } else { spec.order_by.clone() },
        window_frame: spec.window_frame.clone().or(base.window_frame),
    })
}

#[recursive::recursive]
fn named(name: &Ident, windows: &[NamedWindowDefinition]) -> Planned<WindowSpec> {
    let Some(index) =
        windows.iter().position(|window| window.0.value.eq_ignore_ascii_case(&name.value))
    else {
        return Err(Mistake::new(format!("Unrecognized window alias {name}")).at(|| name.span));
    };
    match &windows[index].1 {
        NamedWindowExpr::NamedWindow(other) => named(other, &windows[..index]),
        NamedWindowExpr::WindowSpec(spec) => inherited(spec, &windows[..index]),
    }
}

impl Planner<'_> {
    pub(super) fn over(&self, window: &WindowType, env: Env) -> Planned<Over> {
        let spec = match window {
            WindowType::NamedWindow(name) => named(name, env.windows)?,
            WindowType::WindowSpec(spec) => inherited(spec, env.windows)?,
        };
        let partition =
            self.exprs(&spec.partition_by, env)?.into_iter().map(|key| Ok(group_key(key)?.expr));
        let keys = self.sort_keys(&spec.order_by, &[], env)?;
        let frame = match &spec.window_frame {
            Some(frame) => self.frame(frame, &keys, env)?,
            None => WindowFrame::new((!keys.is_empty()).then_some(false)),
        };
        let mut order = keys.iter().map(SortKey::to_sort).collect::<Planned<_>>()?;
        frame.regularize_order_bys(&mut order)?;
        Ok(Over { partition: partition.collect::<Planned<_>>()?, order, frame })
    }

    fn frame(&self, frame: &ast::WindowFrame, keys: &[SortKey], env: Env) -> Planned<WindowFrame> {
        let units = match frame.units {
            ast::WindowFrameUnits::Rows => WindowFrameUnits::Rows,
            ast::WindowFrameUnits::Range => WindowFrameUnits::Range,
            ast::WindowFrameUnits::Groups => return Err(Mistake::unsupported("A GROUPS frame")),
        };
        let offset = |offset: Option<&ast::Expr>| match (offset, keys) {
            (None, _) => Ok(ScalarValue::UInt64(None)),
            (Some(offset), _) if units == WindowFrameUnits::Rows => {
                Ok(ScalarValue::from(self.count(offset, env)? as u64))
            }
            (Some(offset), [key]) if key.value.kind.is_number() => {
                let offset = self.expr(offset, env)?.coerce(&key.value.kind)?.constant()?;
                if offset.is_null() || offset < ScalarValue::new_zero(&offset.data_type())? {
                    refuse!("The offset of a frame cannot be NULL or negative");
                }
                Ok(offset)
            }
            _ => refuse!(
                "A RANGE frame with an offset needs one ORDER BY key, which must be a number"
            ),
        };
        let bound = |bound: &ast::WindowFrameBound| -> Planned<_> {
            Ok(match bound {
                ast::WindowFrameBound::CurrentRow => WindowFrameBound::CurrentRow,
                ast::WindowFrameBound::Preceding(rows) => {
                    WindowFrameBound::Preceding(offset(rows.as_deref())?)
                }
                ast::WindowFrameBound::Following(rows) => {
                    WindowFrameBound::Following(offset(rows.as_deref())?)
                }
            })
        };
        let (start, end) = (
            bound(&frame.start_bound)?,
            frame.end_bound.as_ref().map_or(Ok(WindowFrameBound::CurrentRow), bound)?,
        );
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        match (&start, &end) {
            (Following(_), _) if start.is_unbounded() => {
                refuse!("A frame cannot start at UNBOUNDED FOLLOWING")
            }
            (_, Preceding(_)) if end.is_unbounded() => {
                refuse!("A frame cannot end at UNBOUNDED PRECEDING")
            }
            (Following(_), CurrentRow | Preceding(_)) | (CurrentRow, Preceding(_)) => {
                refuse!("A frame cannot start after it ends")
            }
            _ => Ok(WindowFrame::new_bounds(units, start, end)),
        }
    }

    /// Computes the window functions in `exprs`, which then read them as columns.
    pub(super) fn windows(
        &self,
        mut plan: LogicalPlan,
        exprs: &mut [&mut Expr],
    ) -> Planned<LogicalPlan> {
        let written = Vec::from_iter(exprs.iter().flat_map(|expr| find(expr, is_window)).unique());
        let mut calls = written.clone();
        plan = self.attach(plan, &mut calls)?;
        let names = Vec::from_iter(calls.iter().map(|_| self.fresh("window")));

        // Functions with the same partitions and order share a node, and so a sort.
        let keys = |call: &Expr| match call {
            Expr::WindowFunction(call) => {
                (call.params.partition_by.clone(), call.params.order_by.clone())
            }
            _ => Default::default(),
        };
        for shared in calls.iter().map(keys).unique() {
            let group = calls.iter().zip(&names).filter(|(call, _)| keys(call) == shared);
            plan = LogicalPlan::Window(Window::try_new(
                group.map(|(call, name)| call.clone().alias(name)).collect(),
                Arc::new(plan),
            )?);
        }
        for expr in exprs {
            replace(expr, |part| {
                written.iter().position(|call| call == part).map(|index| ident(&names[index]))
            })?;
        }
        Ok(plan)
    }
}
