//! BigQuery's REST replies, whose rows have no names and only strings as values.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::raw::{Parsed, expected};

/// The `schema` of a reply, or one of its fields.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct RestSchema {
    name: String,
    fields: Vec<RestSchema>,
}

impl RestSchema {
    /// A row or a struct, `{"f": [{"v": ...}, ...]}`, as an object.
    pub(crate) fn object(&self, mut row: Value) -> Parsed<Value> {
        let cells = row.get_mut("f").and_then(Value::as_array_mut);
        let Some(cells) = cells.filter(|cells| cells.len() == self.fields.len()) else {
            let what = format!("a row of {} values, as the reply's schema has", self.fields.len());
            return Err(expected(what, &row.to_string()));
        };
        let entry =
            |(field, cell): (&Self, &mut Value)| Ok((field.name.clone(), field.value(cell)?));
        Ok(self.fields.iter().zip(cells).map(entry).collect::<Parsed<Map<_, _>>>()?.into())
    }

    fn value(&self, cell: &mut Value) -> Parsed<Value> {
        match cell.get_mut("v").map(Value::take) {
            Some(Value::Array(mut cells)) => {
                cells.iter_mut().map(|cell| self.value(cell)).collect()
            }
            Some(record @ Value::Object(_)) => self.object(record),
            Some(scalar) => Ok(scalar),
            None => Err(expected(r#"a value as {"v": ...}"#, &cell.to_string())),
        }
    }
}
