//! Function calls: their arguments, modifiers and date parts.

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, HavingBoundKind, NullTreatment,
};

use super::Planner;
use super::nodes::{contains, is_aggregate, is_window};
use super::scope::Env;
use super::subquery::Use;
use crate::error::suggestion;
use crate::googlesql::functions::aggregate::{Aggregation, SortKey};
use crate::googlesql::functions::time::Part;
use crate::googlesql::functions::{self, Param, Scalar};
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::syntax::path;
use crate::googlesql::typed::Typed;

fn unnamed(arg: &FunctionArg) -> Option<&ast::Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) = arg { Some(arg) } else { None }
}

/// A call's arguments, if it has nothing else.
pub(super) fn plain_args(call: &ast::Function) -> Option<Vec<&ast::Expr>> {
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    let plain = list.clauses.is_empty()
        && list.duplicate_treatment.is_none()
        && call.over.is_none()
        && call.null_treatment.is_none();
    list.args
        .iter()
        .map(unnamed)
        .collect::<Option<_>>()
        .filter(|_| plain && call.within_group.is_empty())
}

pub(super) fn interval_part(interval: &ast::Interval) -> Planned<Part> {
    match (&interval.leading_field, &interval.last_field) {
        (Some(unit), None) => Part::named(&unit.to_string(), None)
            .ok_or_else(|| Mistake::new(format!("Expected a date part, found {unit}"))),
        _ => Err(Mistake::unsupported("An INTERVAL with a range of parts")),
    }
}

/// `DAY`, or `WEEK(MONDAY)`.
fn date_part(expr: &ast::Expr) -> Planned<Part> {
    let part = match expr {
        ast::Expr::Identifier(name) => Part::named(&name.value, None),
        ast::Expr::Function(call) => match plain_args(call).as_deref() {
            Some([ast::Expr::Identifier(weekday)]) => {
                Part::named(&call.name.to_string(), Some(&weekday.value))
            }
            _ => None,
        },
        _ => None,
    };
    part.ok_or_else(|| Mistake::new(format!("Expected a date part, such as DAY, found {expr}")))
}

impl Planner<'_> {
    /// `safe` says that the `SAFE.` prefix has been read already.
    pub(super) fn call(&self, call: &ast::Function, safe: bool, env: Env) -> Planned<Typed> {
        let path = path(&call.name);
        let (name, safe) = match path.as_slice() {
            [name] => (name, safe),
            [prefix, name] if prefix.eq_ignore_ascii_case("SAFE") => (name, true),
            _ => refuse!("Function not found: {}", path.join(".")),
        };
        let (upper, user_function) = (name.to_ascii_uppercase(), self.definitions.function(name));
        match &call.args {
            FunctionArguments::Subquery(query) => return self.subquery(query, Use::Array, env),
            FunctionArguments::List(list)
                if !safe && user_function.is_none() && Aggregation::exists(&upper) =>
            {
                return self.aggregation(upper, call, list, env)?.build();
            }
            _ if safe && (user_function.is_some() || Aggregation::exists(&upper)) => {
                refuse!("SAFE.{name} is not supported")
            }
            _ => {}
        }
        let args =
            match (plain_args(call), user_function.is_some() || Scalar::named(&upper).is_some()) {
                (None, true) => refuse!("{name} is supported only with plain arguments"),
                (args, _) => args.unwrap_or_default(),
            };
        match user_function {
            Some(function) => self.user_call(name, function, self.exprs(args, env)?),
            None => self.scalar_call(name, &args, safe, env),
        }
    }

    pub(super) fn scalar_call(
        &self,
        name: &str,
        written: &[&ast::Expr],
        safe: bool,
        env: Env,
    ) -> Planned<Typed> {
        let Some(function) = Scalar::named(&name.to_ascii_uppercase()) else {
            let known = functions::names()
                .map(|name| -> &str { name })
                .chain(self.definitions.function_names());
            let hint = match &*name.to_ascii_uppercase() {
                "NOW" | "GETDATE" => "; did you mean CURRENT_TIMESTAMP?".to_owned(),
                _ => suggestion(name, known),
            };
            refuse!("Function not found, or not supported: {name}{hint}");
        };
        let (mut args, mut part) = (Vec::new(), None);
        for (index, arg) in written.iter().enumerate() {
            args.push(match arg {
                _ if function.takes(index, Param::Unit) => {
                    part = Some(date_part(arg)?);
                    Typed::string("")
                }
                ast::Expr::Interval(interval) if function.takes(index, Param::Amount) => {
                    let (count, unit) = self.interval(interval, env)?;
                    part = Some(unit);
                    count
                }
                _ if function.takes(index, Param::Amount) => refuse!(
                    "Expected INTERVAL, a count and a date part, as argument {} of {name}",
                    index + 1
                ),
                _ => self.expr(arg, env)?,
            });
        }
        function.call(args, part, safe, self.now)
    }

    fn aggregation(
        &self,
        name: String,
        call: &ast::Function,
        list: &ast::FunctionArgumentList,
        env: Env,
    ) -> Planned<Aggregation> {
        if !call.within_group.is_empty() {
            return Err(Mistake::unsupported("WITHIN GROUP"));
        }
        let unusable: fn(&Expr) -> bool = if call.over.is_some() {
            is_window
        } else {
            |expr| is_window(expr) || is_aggregate(expr)
        };
        let env = Env { unusable, ..env };
        let mut aggregation = Aggregation {
            distinct: list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
            ignore_nulls: call.null_treatment.map(|nulls| nulls == NullTreatment::IgnoreNulls),
            over: call.over.as_ref().map(|window| self.over(window, env)).transpose()?,
            name,
            ..Aggregation::default()
        };
        for arg in &list.args {
            aggregation.args.push(match (unnamed(arg), arg) {
                (Some(arg), _) => self.expr(arg, env)?,
                (_, FunctionArg::Unnamed(FunctionArgExpr::Wildcard))
                    if aggregation.name == "COUNT" =>
                {
                    Typed::int(1)
                }
                _ => return Err(Mistake::unsupported(format!("The argument {arg}"))),
            });
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => {
                    aggregation.ignore_nulls = Some(*nulls == NullTreatment::IgnoreNulls)
                }
                FunctionArgumentClause::OrderBy(keys) => {
                    aggregation.order = self.sort_keys(keys, &[], env)?
                }
                FunctionArgumentClause::Limit(limit) => {
                    aggregation.limit = Some(self.count(limit, env)?)
                }
                FunctionArgumentClause::Having(ast::HavingBound(kind, value)) => {
                    aggregation.having = Some(SortKey {
                        value: self.expr(value, env)?,
                        ascending: *kind == HavingBoundKind::Min,
                        nulls_first: None,
                    });
                }
                other => return Err(Mistake::unsupported(other)),
            }
        }
        let keys = aggregation.order.iter().chain(&aggregation.having).map(|key| &key.value);
        if aggregation.args.iter().chain(keys).any(|arg| contains(&arg.expr, unusable)) {
            refuse!("Aggregations of aggregations are not allowed");
        }
        Ok(aggregation)
    }
}
