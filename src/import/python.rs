//! The nested cells of pandas' `to_csv`, which are what Python and NumPy print, not JSON.

use chrono::{NaiveDate, TimeDelta};
use serde_json::{Map, Value};

use super::raw::MAX_DEPTH;

/// The value as JSON, unless `text` is not such a cell.
pub(super) fn to_json(text: &str) -> Option<String> {
    let mut parser = Parser { rest: text };
    let value = parser.value(0)?;
    parser.rest.trim().is_empty().then(|| value.to_string())
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// Calls `item` for each item before `end`. NumPy puts no commas between them.
    fn items(&mut self, end: char, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        while !self.eat(end) {
            item(self)?;
            self.eat(',');
        }
        Some(())
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        let depth = Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        if self.eat('[') {
            let mut elements = Vec::new();
            self.items(']', |own| own.value(depth).map(|element| elements.push(element)))?;
            return Some(elements.into());
        } else if self.eat('{') {
            let mut fields = Map::new();
            self.items('}', |own| {
                let name = own.string().filter(|_| own.eat(':'))?;
                fields.insert(name, own.value(depth)?).is_none().then_some(())
            })?;
            return Some(fields.into());
        } else if self.rest.starts_with(['\'', '"']) {
            return self.string().map(Value::from);
        }
        match self.word()? {
            // NumPy has left elements out.
            "..." => None,
            name if self.eat('(') => self.call(name, depth),
            "None" | "nan" | "NaT" | "<NA>" | "null" => Some(Value::Null),
            "True" | "np.True_" => Some(true.into()),
            "False" | "np.False_" => Some(false.into()),
            // NumPy writes `1.` for `1.0`, and the console once wrote strings with no quotes.
            word => Some(match word.trim_end_matches('.').parse::<serde_json::Number>() {
                Ok(number) => number.into(),
                Err(_) => word.into(),
            }),
        }
    }

    fn word(&mut self) -> Option<&'a str> {
        let is_end = |c: char| c.is_whitespace() || ",=()[]{}'\"".contains(c);
        let (word, rest) = self.rest.split_at(self.rest.find(is_end).unwrap_or(self.rest.len()));
        self.rest = rest;
        Some(word).filter(|word| !word.is_empty())
    }

    /// Such as `array([1], dtype=object)` or `np.int64(1)`, which stand for their first argument.
    fn call(&mut self, name: &str, depth: usize) -> Option<Value> {
        let (mut arguments, mut zone) = (Vec::new(), None);
        self.items(')', |own| {
            let argument = own.value(depth)?;
            if own.eat('=') {
                let value = own.value(depth)?;
                // `key` is ZoneInfo's name for its zone.
                zone = zone.take().or((argument == "tzinfo" || argument == "key").then_some(value));
            } else {
                arguments.push(argument);
            }
            Some(())
        })?;
        if name != "datetime.datetime" {
            return Some(arguments.into_iter().next().or(zone).unwrap_or(name.into()));
        }
        let is_utc = |zone: &Value| zone.to_string().to_ascii_uppercase().contains("UTC");
        let part = |index: usize| {
            arguments.get(index).map_or(Some(0), |own| u32::try_from(own.as_u64()?).ok())
        };
        let day = NaiveDate::from_ymd_opt(part(0)?.try_into().ok()?, part(1)?, part(2)?)?;
        let time = day.and_hms_opt(part(3)?, part(4)?, part(5)?)?;
        let time = time.checked_add_signed(TimeDelta::microseconds(part(6)?.into()))?;
        zone.as_ref().is_none_or(is_utc).then(|| time.and_utc().to_rfc3339().into())
    }

    fn string(&mut self) -> Option<String> {
        let mut chars = self.rest.trim_start().chars();
        let quote = chars.next().filter(|quote| ['\'', '"'].contains(quote))?;
        let mut text = String::new();
        loop {
            let next = match chars.next()? {
                end if end == quote => break,
                '\\' => match chars.next()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    kind @ ('x' | 'u' | 'U') => {
                        let count = if kind == 'x' {
                            2
                        } else if kind == 'u' {
                            4
                        } else {
                            8
                        };
                        let digits: String = chars.by_ref().take(count).collect();
                        char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                    }
                    other => other,
                },
                other => other,
            };
            text.push(next);
        }
        self.rest = chars.as_str();
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::to_json;

    #[test]
    fn reads_what_python_and_numpy_print() {
        for (text, json) in [
            ("{'a': None, 'b': 400, 'c': True}", r#"{"a":null,"b":400,"c":true}"#),
            (
                "[{'key': \"it's\"}\n {'key': 'a\\\\\\n\\xe9'}]",
                r#"[{"key":"it's"},{"key":"a\\\né"}]"#,
            ),
            (
                "{'a': array(['x', 'y'], dtype=object), 'b': np.int64(-3)}",
                r#"{"a":["x","y"],"b":-3}"#,
            ),
            ("[ 1. 20.]", "[1,20]"),
            ("[g1,g-2]", r#"["g1","g-2"]"#),
            (
                "[datetime.datetime(2026, 3, 15, 14, 20, 0, 500, tzinfo=zoneinfo.ZoneInfo(key='UTC'))]",
                r#"["2026-03-15T14:20:00.000500+00:00"]"#,
            ),
        ] {
            assert_eq!(to_json(text).as_deref(), Some(json));
        }
        for text in ["['a' ... 'z']", "{'a': 1", "[1] x", &"[".repeat(9999)] {
            assert_eq!(to_json(text), None);
        }
    }
}
