//! Calls of a script's own functions. One in SQL is planned anew for each call, which is all that
//! ANY TYPE needs.

use datafusion::sql::sqlparser::ast::Ident;

use super::Planner;
use super::expr::once;
use super::scope::{Env, Named, Scope};
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::syntax::{FunctionBody, UserFunction};
use crate::googlesql::typed::Typed;

impl Planner<'_> {
    pub(super) fn user_call(
        &self,
        name: &str,
        function: &UserFunction,
        args: Vec<Typed>,
    ) -> Planned<Typed> {
        if args.len() != function.parameters.len() {
            refuse!(
                "{name} takes {} arguments, and {} are given",
                function.parameters.len(),
                args.len()
            );
        }
        let bind = |((parameter, kind), arg): (&(Ident, Option<_>), Typed)| {
            let value = match kind {
                Some(kind) => arg.coerce(kind)?,
                None => Typed { is_literal: false, ..arg },
            };
            Ok(Named { name: Some(parameter.value.clone()), value })
        };
        let values = function.parameters.iter().zip(args).map(bind).collect::<Planned<Vec<_>>>()?;
        match &function.body {
            FunctionBody::Sql(body) => {
                values.iter().try_for_each(|arg| once(arg.value.clone(), name).map(drop))?;
                let result = self
                    .expr(body, Env::new(&Scope { values, ..Scope::default() }))
                    .map_err(Mistake::elsewhere)?;
                let kind = function.returns.clone().unwrap_or_else(|| result.kind.clone());
                result.coerce(&kind)
            }
            #[cfg(feature = "javascript")]
            FunctionBody::JavaScript(body) => {
                let Some(returns) = function.returns.clone() else {
                    refuse!("A JavaScript function needs RETURNS");
                };
                let (names, args) =
                    values.into_iter().map(|arg| (arg.name.unwrap_or_default(), arg.value)).unzip();
                crate::googlesql::functions::javascript::call(
                    name,
                    names,
                    body.clone(),
                    args,
                    returns,
                )
            }
            #[cfg(not(feature = "javascript"))]
            FunctionBody::JavaScript(_body) => {
                refuse!("LANGUAGE js needs slotlog's `javascript` feature")
            }
        }
    }

    /// Finds the mistakes in a JavaScript function before it is called.
    pub(in crate::googlesql) fn check_function(
        &self,
        name: &str,
        function: &UserFunction,
    ) -> Planned<()> {
        let FunctionBody::JavaScript(_body) = &function.body else {
            return Ok(());
        };
        let Some(args) =
            function.parameters.iter().map(|(_, kind)| Typed::null(kind.clone()?).ok()).collect()
        else {
            refuse!("A JavaScript function cannot take ANY TYPE");
        };
        self.user_call(name, function, args)?;
        #[cfg(feature = "javascript")]
        crate::googlesql::functions::javascript::check(
            &Vec::from_iter(function.parameters.iter().map(|(name, _)| name.value.clone())),
            _body,
        )?;
        Ok(())
    }
}
