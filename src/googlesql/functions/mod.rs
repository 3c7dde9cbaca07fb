//! GoogleSQL's functions and operators, by family. A function that is not listed here is refused.

pub(super) mod aggregate;
pub(super) mod arithmetic;
pub(super) mod array;
mod call;
mod cast;
pub(super) mod compare;
pub(super) mod conditional;
mod datum;
pub(super) mod elements;
mod encoding;
mod format;
#[cfg(feature = "javascript")]
pub(super) mod javascript;
pub(super) mod json;
mod kernel;
mod math;
mod numeric;
mod present;
mod quantiles;
mod regexp;
mod sliding;
mod string;
mod text;
pub(super) mod time;
pub(super) mod window;

use itertools::Itertools;

pub(super) use self::call::Call;
pub(super) use self::cast::{cast, from_arrow, parse_integer};
pub(super) use self::kernel::{may_fail, time_range};
use self::time::Part;
use super::mistake::{Planned, refuse};
use super::typed::{Typed, supertype};
use super::types::Type;

/// What a signature takes in one place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Param {
    Bool,
    Int64,
    Numeric,
    Float64,
    String,
    Bytes,
    Date,
    DateTime,
    Time,
    Timestamp,
    Interval,
    Json,
    Array,
    Any,
    /// Any type, so long as it is the same for all such arguments.
    Same,
    /// A date part, such as `DAY`.
    Unit,
    /// `INTERVAL n unit`, which the function gets as an INT64 and a date part.
    Amount,
    /// Not an argument: those after it may be left out.
    Optional,
    /// Not an argument: the one before may repeat.
    More,
}

type Build = fn(Call) -> Planned<Typed>;

/// A name (or several, parted by spaces), its signatures in order of preference, and its meaning.
type Function = (&'static str, &'static [&'static [Param]], Build);

const FAMILIES: &[&[Function]] = &[
    arithmetic::FUNCTIONS,
    array::FUNCTIONS,
    conditional::FUNCTIONS,
    encoding::FUNCTIONS,
    format::FUNCTIONS,
    json::FUNCTIONS,
    math::FUNCTIONS,
    regexp::FUNCTIONS,
    string::FUNCTIONS,
    time::FUNCTIONS,
];

/// The name of every function: scalar, aggregate and window.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let scalar = FAMILIES.iter().copied().flatten().map(|(names, ..)| *names);
    let others = aggregate::FUNCTIONS.iter().chain(window::FUNCTIONS).map(|(names, ..)| *names);
    scalar.chain(others).flat_map(|names| names.split(' ')).unique()
}

fn is_named(names: &str, name: &str) -> bool {
    names.split(' ').any(|own| own == name)
}

/// A scalar function, under a name in capitals.
pub(super) struct Scalar {
    name: String,
    overloads: Vec<(&'static [Param], Build)>,
}

impl Scalar {
    pub(super) fn named(name: &str) -> Option<Self> {
        let functions =
            FAMILIES.iter().copied().flatten().filter(|(names, ..)| is_named(names, name));
        let overloads = Vec::from_iter(functions.flat_map(|(_, signatures, build)| {
            signatures.iter().map(|signature| (*signature, *build))
        }));
        (!overloads.is_empty()).then(|| Self { name: name.to_owned(), overloads })
    }

    /// Whether the argument in a place is a [`Param::Unit`] or a [`Param::Amount`], as asked.
    pub(super) fn takes(&self, index: usize, param: Param) -> bool {
        self.overloads.iter().any(|(signature, _)| places(signature).nth(index) == Some(param))
    }

    /// `args` has a stand-in where the unit was written.
    pub(super) fn call(
        &self,
        args: Vec<Typed>,
        part: Option<Part>,
        safe: bool,
        now: i64,
    ) -> Planned<Typed> {
        let (index, args) =
            resolve(&self.name, self.overloads.iter().map(|(signature, _)| *signature), args)?;
        let name = part.map_or_else(|| self.name.clone(), |part| format!("{}[{part}]", self.name));
        let call = Call { part: part.unwrap_or(Part::Day), now, ..Call::new(name, args) };
        self.overloads[index].1(if safe { call.safe() } else { call })
    }
}

/// Calls a scalar function on behalf of an operator or another function.
pub(super) fn call(name: &str, args: impl Into<Vec<Typed>>) -> Planned<Typed> {
    match Scalar::named(name) {
        Some(function) => function.call(args.into(), None, false, 0),
        None => refuse!("Function not found: {name}"),
    }
}

/// What a signature takes in each place, without end if it has [`Param::More`].
fn places(signature: &[Param]) -> impl Iterator<Item = Param> {
    let listed =
        signature.iter().copied().filter(|param| !matches!(param, Param::Optional | Param::More));
    let repeated = listed.clone().next_back().filter(|_| signature.ends_with(&[Param::More]));
    listed.chain(repeated.into_iter().cycle())
}

/// The first signature that the arguments fit, and the arguments converted to it.
fn resolve<'a>(
    name: &str,
    signatures: impl Iterator<Item = &'a [Param]> + Clone,
    args: Vec<Typed>,
) -> Planned<(usize, Vec<Typed>)> {
    // A float literal becomes a NUMERIC only beside one.
    let beside_numeric = args.iter().any(|arg| arg.kind == Type::Numeric);
    let fit = |signature: &[Param]| {
        let required = signature
            .iter()
            .take_while(|param| !matches!(param, Param::Optional | Param::More))
            .count();
        let pairs = Vec::from_iter(args.iter().zip(places(signature)));
        let same =
            supertype(pairs.iter().filter(|(_, param)| *param == Param::Same).map(|(arg, _)| *arg))
                .ok()?;
        let target = |&(arg, param): &(&Typed, Param)| {
            let target = param.target(&arg.kind, &same)?;
            let is_literal = arg.is_literal && (arg.kind != Type::Float64 || beside_numeric);
            arg.kind.coerces_to(&target, is_literal).then_some(target)
        };
        let targets = pairs.iter().map(target).collect::<Option<Vec<_>>>()?;
        (required <= args.len() && targets.len() == args.len()).then_some(targets)
    };
    let Some((index, signature, targets)) = signatures
        .clone()
        .enumerate()
        .find_map(|(index, signature)| Some((index, signature, fit(signature)?)))
    else {
        let given = args.iter().map(|arg| &arg.kind).join(", ");
        let supported =
            signatures.map(|signature| format!("{name}({})", describe(signature))).join("; ");
        refuse!("No matching signature for {name}({given}). Supported: {supported}");
    };
    let converted = args
        .into_iter()
        .zip(targets)
        .zip(places(signature))
        .filter(|(_, param)| *param != Param::Unit);
    Ok((index, converted.map(|((arg, target), _)| arg.coerce(&target)).collect::<Planned<_>>()?))
}

impl Param {
    /// The type that an argument of type `given` has to become.
    fn target(self, given: &Type, same: &Type) -> Option<Type> {
        Some(match self {
            Self::Bool => Type::Bool,
            Self::Int64 | Self::Amount => Type::Int64,
            Self::Numeric => Type::Numeric,
            Self::Float64 => Type::Float64,
            Self::String => Type::String,
            Self::Bytes => Type::Bytes,
            Self::Date => Type::Date,
            Self::DateTime => Type::DateTime,
            Self::Time => Type::Time,
            Self::Timestamp => Type::Timestamp,
            Self::Interval => Type::Interval,
            Self::Json => Type::Json,
            Self::Array if *given == Type::Null => Type::Null.array(),
            Self::Array => given.element().map(|_| given.clone())?,
            Self::Any | Self::Unit => given.clone(),
            Self::Same => same.clone(),
            Self::Optional | Self::More => return None,
        })
    }
}

fn describe(signature: &[Param]) -> String {
    let name = |param: &Param| match param {
        Param::Same => "T".to_owned(),
        Param::Unit => "date part".to_owned(),
        Param::Amount => "INTERVAL n date part".to_owned(),
        Param::More => "...".to_owned(),
        other => format!("{other:?}").to_ascii_uppercase(),
    };
    let mut groups = signature
        .split(|param| *param == Param::Optional)
        .map(|group| group.iter().map(name).join(", "));
    groups
        .next()
        .into_iter()
        .filter(|required| !required.is_empty())
        .chain(groups.map(|optional| format!("[{optional}]")))
        .join(", ")
}
