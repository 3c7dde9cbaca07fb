//! Functions in JavaScript, run by QuickJS. Only the language is there: no file, network or module.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use rquickjs::function::{Constructor, Rest, This};
use rquickjs::{Array, Coerced, Context, Ctx, Exception, Function, IntoJs, Object, Runtime, Value};

use super::call::{Call, map_rows};
use super::datum::Datum;
use super::{cast, text, time};
use crate::googlesql::limits;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

const MEMORY_BYTES: usize = 256 << 20;
const STACK_BYTES: usize = 512 << 10;
/// For one batch of rows.
const TIME: Duration = Duration::from_secs(5);

/// Checks that `body` compiles.
pub(in crate::googlesql) fn check(parameters: &[String], body: &str) -> Planned<()> {
    Ok(with_function(parameters, body, |_, _, _| Ok(()))?)
}

/// A call of `function(parameters) { body }`.
pub(in crate::googlesql) fn call(
    name: &str,
    parameters: Vec<String>,
    body: String,
    args: Vec<Typed>,
    returns: Type,
) -> Planned<Typed> {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    if args.iter().map(|arg| &arg.kind).chain([&returns]).any(|kind| !is_supported(kind)) {
        refuse!(
            "{name} has a DATETIME, TIME or INTERVAL, which JavaScript functions do not support"
        );
    }
    let call = Call::new(format!("{name}#{}", CALLS.fetch_add(1, Ordering::Relaxed)), args);
    // With no input but its arguments, only `Math.random` and `Date.now` can make a function vary.
    let call = if body.contains("random") || body.contains("Date.now") {
        call.volatile()
    } else {
        call.deferred()
    };
    let kinds = call.kinds();
    call.arrays(returns.clone(), move |args| {
        with_function(&parameters, &body, |context, function, explain| {
            map_rows(args, &kinds, &returns, &mut |row| {
                let values =
                    row.iter().zip(&kinds).map(|(value, kind)| to_js(context, value, kind));
                let result = values
                    .collect::<rquickjs::Result<Vec<_>>>()
                    .and_then(|values| function.call((Rest(values),)));
                result.and_then(|result| from_js(context, result, &returns)).map_err(explain)
            })
        })
    })
}

fn is_supported(kind: &Type) -> bool {
    let mut inner = kind
        .element()
        .into_iter()
        .chain(kind.fields().unwrap_or_default().iter().map(|field| &field.kind));
    !matches!(kind, Type::DateTime | Type::Time | Type::Interval) && inner.all(is_supported)
}

type Explain<'a> = &'a dyn Fn(rquickjs::Error) -> datafusion::error::DataFusionError;

/// Compiles the function in an engine of its own, which lasts for `work`.
fn with_function<T>(
    parameters: &[String],
    body: &str,
    work: impl for<'js> FnOnce(&Ctx<'js>, Function<'js>, Explain) -> Result<T>,
) -> Result<T> {
    let failed = |error| exec_datafusion_err!("JavaScript: {error}");
    let runtime = Runtime::new().map_err(failed)?;
    runtime.set_memory_limit(MEMORY_BYTES);
    runtime.set_max_stack_size(STACK_BYTES);
    let deadline = Instant::now() + TIME;
    runtime.set_interrupt_handler(Some(Box::new(move || Instant::now() > deadline)));

    Context::full(&runtime).map_err(failed)?.with(|context| {
        let explain = |error| match error {
            _ if Instant::now() > deadline => exec_datafusion_err!(
                "JavaScript ran longer than the limit of {TIME:?} for a batch of rows"
            ),
            rquickjs::Error::Exception => match context.catch().get::<Option<Coerced<String>>>() {
                Ok(Some(Coerced(message))) => exec_datafusion_err!("JavaScript: {message}"),
                _ => exec_datafusion_err!(
                    "JavaScript: out of memory; the limit is {} MiB",
                    MEMORY_BYTES >> 20
                ),
            },
            other => failed(other),
        };
        let compile = || {
            context
                .globals()
                .get::<_, Constructor>("Function")?
                .construct((parameters.join(","), body))
        };
        work(&context, compile().map_err(explain)?, &explain)
    })
}

fn to_js<'js>(context: &Ctx<'js>, value: &Datum, kind: &Type) -> rquickjs::Result<Value<'js>> {
    match (value, kind) {
        (Datum::Null, _) => Ok(Value::new_null(context.clone())),
        (Datum::Bool(bool), _) => bool.into_js(context),
        (Datum::Float(float), _) => float.into_js(context),
        (Datum::Bytes(bytes), _) => BASE64_STANDARD.encode(bytes).into_js(context),
        (Datum::Text(json), Type::Json) => context.json_parse(json.as_bytes()),
        (Datum::Int(micros), Type::Date | Type::Timestamp) => context
            .globals()
            .get::<_, Constructor>("Date")?
            .construct((micros.div_euclid(1_000) as f64,)),
        (Datum::Numeric(numeric), _)
            if numeric % super::numeric::ONE == 0
                && numeric.abs() / super::numeric::ONE <= 1 << 53 =>
        {
            super::numeric::to_float(*numeric).into_js(context)
        }
        (Datum::List(_), Type::Struct(fields)) => {
            let object = Object::new(context.clone())?;
            for ((value, kind), field) in text::members(value, kind).zip(&**fields) {
                object
                    .set(field.name.as_deref().unwrap_or_default(), to_js(context, value, kind)?)?;
            }
            Ok(object.into_value())
        }
        (Datum::List(_), _) => text::members(value, kind)
            .map(|(value, kind)| to_js(context, value, kind))
            .collect::<Result<Vec<_>, _>>()?
            .into_js(context),
        // An INT64 comes as a string, as in BigQuery, since a Number cannot hold them all.
        _ => text::plain(value, kind).unwrap_or_default().into_js(context),
    }
}

fn from_js<'js>(
    context: &Ctx<'js>,
    value: Value<'js>,
    kind: &Type,
) -> rquickjs::Result<Datum<'static>> {
    let wrong = |problem: &dyn std::fmt::Display| {
        Exception::throw_type(context, &format!("cannot return this as {kind}: {problem}"))
    };
    let converted = |value: Datum<'static>, from: &Type| {
        cast::convert(&value, from, kind).map_err(|error| wrong(&error.message()))
    };
    if value.is_null() || value.is_undefined() {
        return Ok(Datum::Null);
    }
    match kind {
        Type::Bool => Ok(value.get::<Coerced<bool>>()?.0.into()),
        Type::Float64 => Ok(value.get::<Coerced<f64>>()?.0.into()),
        Type::Int64 | Type::Numeric if value.is_number() => {
            converted(value.get::<f64>()?.into(), &Type::Float64)
        }
        Type::Bytes => Ok(BASE64_STANDARD
            .decode(value.get::<String>()?)
            .map_err(|error| wrong(&error))?
            .into()),
        Type::Json => {
            Ok(context.json_stringify(value)?.map(|json| json.to_string()).transpose()?.into())
        }
        Type::Date | Type::Timestamp => {
            let date: Object = value.get()?;
            let millis: f64 = date.get::<_, Function>("getTime")?.call((This(date),))?;
            if millis.is_nan() {
                Err(wrong(&"Invalid Date"))
            } else {
                Ok(time::keep((millis as i64).saturating_mul(1_000), kind).into())
            }
        }
        Type::Array(element) => {
            let array: Array = value.get()?;
            if array.as_object().get::<_, f64>("length")? > limits::ARRAY_LENGTH as f64 {
                return Err(wrong(&"it is too long"));
            }
            array.iter().map(|value| from_js(context, value?, element)).collect()
        }
        Type::Struct(fields) => {
            let object: Object = value.get()?;
            fields
                .iter()
                .map(|field| {
                    from_js(
                        context,
                        object.get(field.name.as_deref().unwrap_or_default())?,
                        &field.kind,
                    )
                })
                .collect()
        }
        _ => converted(value.get::<Coerced<String>>()?.0.into(), &Type::String),
    }
}
