//! One query of a script with the values that it may name, in a form that can be sent.

use datafusion::common::ScalarValue;
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::lit;
use datafusion_proto::protobuf;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::definitions::Definitions;
use super::script::{Script, Surroundings};
use super::syntax;
use super::typed::Typed;
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PortableQuery {
    script: String,
    /// Where the query begins.
    start: u64,
    parameters: Vec<Value>,
    variables: Vec<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Value {
    name: String,
    kind: String,
    is_literal: bool,
    /// DataFusion's protobuf, in hexadecimal.
    scalar: String,
}

impl PortableQuery {
    /// The script's next statement, unless temporary tables or functions are defined.
    pub(crate) fn next_of(script: &Script, definitions: &Definitions) -> Option<Self> {
        let (sql, start) = script.next_start()?;
        (definitions.tables.is_empty() && definitions.functions.is_empty()).then_some(Self {
            script: sql.to_owned(),
            start,
            parameters: definitions.parameters.iter().map(Value::of).collect::<Option<_>>()?,
            variables: definitions.variables.iter().map(Value::of).collect::<Option<_>>()?,
        })
    }

    pub(crate) async fn plan(&self, surroundings: &dyn Surroundings) -> Result<DataFrame> {
        let unfit = || Error::Invalid("the query cannot be planned by itself".to_owned());
        let read = |values: &[Value]| {
            values.iter().map(Value::read).collect::<Option<_>>().ok_or_else(unfit)
        };
        let mut definitions = Definitions {
            parameters: read(&self.parameters)?,
            variables: read(&self.variables)?,
            ..Definitions::default()
        };
        let mut script = Script::parse(&self.script)?;
        script.skip_to(self.start);
        script.step(&mut definitions, surroundings).await?.ok_or_else(unfit)
    }
}

impl Value {
    fn of((name, value): (&String, &Typed)) -> Option<Self> {
        let scalar = protobuf::ScalarValue::try_from(value.expr.as_literal()?).ok()?;
        Some(Self {
            name: name.clone(),
            kind: value.kind.to_string(),
            is_literal: value.is_literal,
            scalar: hex::encode(scalar.encode_to_vec()),
        })
    }

    fn read(&self) -> Option<(String, Typed)> {
        let scalar =
            protobuf::ScalarValue::decode(hex::decode(&self.scalar).ok()?.as_slice()).ok()?;
        let value = Typed::new(
            lit(ScalarValue::try_from(&scalar).ok()?),
            syntax::parse_type(&self.kind).ok()?,
        );
        Some((self.name.clone(), Typed { is_literal: self.is_literal, ..value }))
    }
}
