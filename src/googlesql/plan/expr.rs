//! Expressions, but for calls and subqueries.

use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast::{self, AccessExpr, CastKind, Ident, Spanned};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::Planner;
use super::call::{interval_part, plain_args};
use super::literal::{literal, typed_literal};
use super::operator::negated_if;
use super::scope::Env;
use super::subquery::Use;
use crate::googlesql::functions::compare::{self, compare};
use crate::googlesql::functions::{self, array, json, time};
use crate::googlesql::limits;
use crate::googlesql::mistake::{Mistake, Planned, refuse};
use crate::googlesql::simplify::fold_constants;
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

/// Where to put the caret for an expression. sqlparser finds an expression's whole span by recursion,
/// which a long chain of operators is too deep for.
fn place(mut expr: &ast::Expr) -> Span {
    loop {
        expr = match expr {
            ast::Expr::BinaryOp { right: inner, .. }
            | ast::Expr::Nested(inner)
            | ast::Expr::UnaryOp { expr: inner, .. }
            | ast::Expr::Cast { expr: inner, .. }
            | ast::Expr::InList { expr: inner, .. }
            | ast::Expr::InSubquery { expr: inner, .. }
            | ast::Expr::InUnnest { expr: inner, .. }
            | ast::Expr::Between { expr: inner, .. }
            | ast::Expr::Like { expr: inner, .. }
            | ast::Expr::CompoundFieldAccess { root: inner, .. } => inner,
            ast::Expr::Function(call) => return call.name.span(),
            ast::Expr::Case { case_token, .. } => return case_token.0.span,
            ast::Expr::Identifier(_)
            | ast::Expr::CompoundIdentifier(_)
            | ast::Expr::Value(_)
            | ast::Expr::TypedString(_) => return expr.span(),
            _ => return Span::empty(),
        }
    }
}

/// The name that an expression gives its column if it has no alias.
pub(super) fn implicit_name(expr: &ast::Expr) -> Option<String> {
    match expr {
        ast::Expr::Identifier(name) => {
            Some(name.value.clone()).filter(|name| !name.starts_with('@') && !is_current(name))
        }
        ast::Expr::CompoundIdentifier(path) => path.last().map(|name| name.value.clone()),
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Dot(field) => implicit_name(field),
            AccessExpr::Subscript(_) => None,
        },
        ast::Expr::Nested(inner) => implicit_name(inner),
        _ => None,
    }
}

/// Whether this names a function that needs no parentheses.
fn is_current(name: &str) -> bool {
    ["CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_DATETIME", "CURRENT_TIME"]
        .iter()
        .any(|function| function.eq_ignore_ascii_case(name))
}

impl Planner<'_> {
    pub(super) fn expr(&self, expr: &ast::Expr, env: Env) -> Planned<Typed> {
        let planned = self.deeper(|| self.unchecked_expr(expr, env));
        let planned = planned.and_then(|value| {
            self.charge(&value.expr)?;
            Ok(Typed { expr: fold_constants(value.expr)?, ..value })
        });
        planned.map_err(|mistake| mistake.at(|| place(expr)))
    }

    pub(super) fn exprs<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        env: Env,
    ) -> Planned<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expr(expr, env)).collect()
    }

    pub(super) fn condition(&self, expr: &ast::Expr, env: Env) -> Planned<Expr> {
        Ok(self
            .expr(expr, env)?
            .coerce(&Type::Bool)
            .map_err(|mistake| mistake.at(|| place(expr)))?
            .expr)
    }

    /// A constant that is not negative, such as a LIMIT.
    pub(super) fn count(&self, expr: &ast::Expr, env: Env) -> Planned<usize> {
        self.expr(expr, env)?.count().map_err(|mistake| mistake.at(|| place(expr)))
    }

    fn unchecked_expr(&self, expr: &ast::Expr, env: Env) -> Planned<Typed> {
        use ast::Expr as Sql;
        let plan = |expr: &Sql| self.expr(expr, env);
        let test =
            |expr: &Sql, test: fn(Expr) -> Expr| Ok(Typed::bool(test(self.condition(expr, env)?)));
        match expr {
            Sql::Nested(inner) => plan(inner),
            Sql::Identifier(name) if is_current(&name.value) && !env.knows(&name.value) => {
                self.scalar_call(&name.value, &[], false, env)
            }
            Sql::Identifier(name) => self.path(&[name], env),
            Sql::CompoundIdentifier(path) => self.path(&Vec::from_iter(path), env),
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, env),
            Sql::Value(value) => literal(&value.value),
            Sql::TypedString(written) => typed_literal(written),
            Sql::Interval(interval) => {
                let (count, part) = self.interval(interval, env)?;
                time::make_interval(count, part)
            }
            Sql::UnaryOp { op, expr } => self.unary(op, expr, env),
            Sql::BinaryOp { left, op, right } => self.binary(expr, left, op, right, env),
            Sql::IsNull(value) => Ok(Typed::bool(plan(value)?.expr.is_null())),
            Sql::IsNotNull(value) => Ok(Typed::bool(plan(value)?.expr.is_not_null())),
            Sql::IsTrue(value) => test(value, Expr::is_true),
            Sql::IsNotTrue(value) => test(value, Expr::is_not_true),
            Sql::IsFalse(value) => test(value, Expr::is_false),
            Sql::IsNotFalse(value) => test(value, Expr::is_not_false),
            Sql::IsUnknown(value) => test(value, Expr::is_null),
            Sql::IsNotUnknown(value) => test(value, Expr::is_not_null),
            Sql::IsDistinctFrom(left, right) => {
                compare::sameness(Operator::IsDistinctFrom, plan(left)?, plan(right)?)
            }
            Sql::IsNotDistinctFrom(left, right) => {
                compare::sameness(Operator::IsNotDistinctFrom, plan(left)?, plan(right)?)
            }
            Sql::Between { expr, negated, low, high } => {
                let value = once(plan(expr)?, "BETWEEN")?;
                let above = compare(Operator::GtEq, value.clone(), plan(low)?)?;
                Ok(negated_if(
                    *negated,
                    Typed::bool(above.expr.and(compare(Operator::LtEq, value, plan(high)?)?.expr)),
                ))
            }
            Sql::Like { negated, any, expr, pattern, escape_char: None } => {
                self.like(plan(expr)?, *negated, *any, pattern, env)
            }
            Sql::InList { expr, list, negated } => {
                Ok(negated_if(*negated, compare::in_list(plan(expr)?, self.exprs(list, env)?)?))
            }
            Sql::InUnnest { expr, array_expr, negated } => {
                Ok(negated_if(*negated, compare::in_array(plan(expr)?, plan(array_expr)?)?))
            }
            Sql::InSubquery { expr, subquery, negated } => Ok(negated_if(
                *negated,
                compare::in_array(plan(expr)?, self.subquery(subquery, Use::Members, env)?)?,
            )),
            Sql::Exists { subquery, negated } => {
                Ok(negated_if(*negated, self.subquery(subquery, Use::Exists, env)?))
            }
            Sql::Subquery(subquery) => self.subquery(subquery, Use::Scalar, env),
            Sql::Cast { format: Some(_), .. } => Err(Mistake::unsupported("CAST with FORMAT")),
            Sql::Cast {
                kind: kind @ (CastKind::Cast | CastKind::SafeCast),
                expr,
                data_type,
                array,
                ..
            } => {
                let target = Type::from_sql(data_type)?;
                match &**expr {
                    Sql::Array(list) if *array => {
                        array::make_array(self.exprs(&list.elem, env)?, target.element())
                    }
                    _ => functions::cast(plan(expr)?, &target, *kind == CastKind::SafeCast),
                }
            }
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), env)
            }
            Sql::Array(list) => array::make_array(self.exprs(&list.elem, env)?, None),
            Sql::Tuple(values) => array::make_struct(
                self.exprs(values, env)?.into_iter().map(|value| (None, value)).collect(),
            ),
            Sql::Struct { values, fields } => self.struct_literal(values, fields, env),
            Sql::Function(call) => self.call(call, false, env),
            Sql::Collate { .. } => Err(Mistake::unsupported("COLLATE")),
            other => Err(Mistake::unsupported(format!("The expression {:.60}", other.to_string()))),
        }
    }

    pub(super) fn path(&self, path: &[&Ident], env: Env) -> Planned<Typed> {
        check_path_length(path.len())?;
        let (value, taken) = self.resolve(path, env)?;
        path[taken..].iter().try_fold(value, |value, name| field(value, name))
    }

    /// Fields and subscripts, after a name or any other expression.
    fn access(&self, root: &ast::Expr, chain: &[AccessExpr], env: Env) -> Planned<Typed> {
        fn name(access: &AccessExpr) -> Option<&Ident> {
            if let AccessExpr::Dot(ast::Expr::Identifier(name)) = access {
                Some(name)
            } else {
                None
            }
        }
        check_path_length(chain.len())?;
        let (mut value, rest) = match (root, chain) {
            (
                ast::Expr::Identifier(prefix),
                [AccessExpr::Dot(ast::Expr::Function(call)), rest @ ..],
            ) if prefix.value.eq_ignore_ascii_case("SAFE") => (self.call(call, true, env)?, rest),
            (ast::Expr::Identifier(first), _) => {
                let path =
                    Vec::from_iter(std::iter::once(first).chain(chain.iter().map_while(name)));
                if let Some(AccessExpr::Dot(ast::Expr::Function(call))) = chain.get(path.len() - 1)
                {
                    refuse!("Function not found: {}.{}", itertools::join(path, "."), call.name);
                }
                (self.path(&path, env)?, &chain[path.len() - 1..])
            }
            _ => (self.expr(root, env)?, chain),
        };
        for access in rest {
            value = match (name(access), access) {
                (Some(name), _) => field(value, name)?,
                (_, AccessExpr::Subscript(ast::Subscript::Index { index })) => {
                    self.subscript(value, index, env)?
                }
                _ => return Err(Mistake::unsupported(access)),
            };
            self.charge(&value.expr)?;
        }
        Ok(value)
    }

    fn subscript(&self, value: Typed, index: &ast::Expr, env: Env) -> Planned<Typed> {
        if value.kind == Type::Json {
            return json::member(value, self.expr(index, env)?);
        }
        let wrapped = if let ast::Expr::Function(call) = index {
            plain_args(call).map(|args| (call.name.to_string().to_ascii_uppercase(), args))
        } else {
            None
        };
        let (index, first, safe) =
            match wrapped.as_ref().map(|(name, args)| (name.as_str(), args.as_slice())) {
                Some(("OFFSET", [index])) => (*index, 0, false),
                Some(("SAFE_OFFSET", [index])) => (*index, 0, true),
                Some(("ORDINAL", [index])) => (*index, 1, false),
                Some(("SAFE_ORDINAL", [index])) => (*index, 1, true),
                _ => (index, 0, false),
            };
        if value.kind.fields().is_none() {
            return array::subscript(value, self.expr(index, env)?, first, safe);
        }
        match self
            .count(index, env)?
            .checked_sub(first as usize)
            .and_then(|place| value.fields().into_iter().nth(place))
        {
            Some(field) => Ok(field),
            None => refuse!("{} has no field at {index}", value.kind),
        }
    }

    /// The count and the part of `INTERVAL count part`.
    pub(super) fn interval(
        &self,
        interval: &ast::Interval,
        env: Env,
    ) -> Planned<(Typed, time::Part)> {
        let part = interval_part(interval)?;
        let count = self.expr(&interval.value, env)?;
        let count = if count.is_literal && count.kind == Type::String {
            functions::cast(count, &Type::Int64, false)?.folded()?
        } else {
            count
        };
        Ok((count, part))
    }

    fn struct_literal(
        &self,
        values: &[ast::Expr],
        written: &[ast::StructField],
        env: Env,
    ) -> Planned<Typed> {
        let field = |value: &ast::Expr| match value {
            ast::Expr::Named { expr, name } => {
                Ok((Some(name.value.clone()), self.expr(expr, env)?))
            }
            _ => Ok((implicit_name(value), self.expr(value, env)?)),
        };
        let fields = values.iter().map(field).collect::<Planned<Vec<_>>>()?;
        if written.is_empty() {
            return array::make_struct(fields);
        } else if written.len() != fields.len() {
            refuse!(
                "The STRUCT type has {} fields, and {} values are given",
                written.len(),
                fields.len()
            );
        }
        let kind = Type::from_sql_fields(written)?;
        let typed = kind.fields().unwrap_or_default().iter().zip(fields);
        array::make_struct(
            typed
                .map(|(field, (_, value))| Ok((field.name.clone(), value.coerce(&field.kind)?)))
                .collect::<Planned<_>>()?,
        )
    }
}

/// Refuses a value that would differ each time that `user` computed it.
pub(super) fn once(value: Typed, user: &str) -> Planned<Typed> {
    if value.expr.is_volatile() {
        refuse!(
            "A random value is not supported as the operand of {user}; select it in a subquery first"
        );
    }
    Ok(value)
}

fn check_path_length(length: usize) -> Planned<()> {
    if length > limits::NESTING {
        refuse!("A path has more fields and subscripts than the limit of {}", limits::NESTING);
    }
    Ok(())
}

fn field(value: Typed, name: &Ident) -> Planned<Typed> {
    match value.kind {
        Type::Json => json::member(value, Typed::string(&name.value)),
        _ => value.field(&name.value).map_err(|mistake| mistake.at(|| name.span)),
    }
}
