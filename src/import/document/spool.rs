//! Takes a JSON object of any size apart, into a temporary file.

use std::fmt;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::de::{
    DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::InputError;
use crate::import::raw::{Input, MAX_COLUMNS, MAX_RECORD_BYTES, Parsed, too_long, too_wide};
use crate::import::shared_file::SharedFile;

/// The name under which the members that are named by a number are kept together.
pub(super) const NUMBERED: &str = "0";

/// An object's members. The items of each array or object among them are lines of the file.
pub(super) struct Spooled {
    pub members: Vec<Member>,
    file: SharedFile,
}

pub(super) struct Member {
    pub name: String,
    /// Its value, if that is neither an array nor an object.
    pub scalar: Option<Value>,
    pub items: u64,
    /// Whether it is an object, whose lines are each a key and a value in turn.
    pub is_object: bool,
    start: u64,
    bytes: u64,
}

/// Some input, of which only so much may be read for one item.
pub(super) struct Metered {
    pub input: BufReader<Input>,
    left: Arc<AtomicUsize>,
}

impl Metered {
    pub(super) fn new(input: Input) -> Self {
        Self { input: BufReader::new(input), left: Arc::default() }
    }
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        let left = self.left.load(Ordering::Relaxed).checked_sub(count);
        self.left
            .store(left.ok_or_else(|| io::Error::other(too_long().message))?, Ordering::Relaxed);
        Ok(count)
    }
}

impl Spooled {
    pub(super) fn read(input: &mut Metered) -> Parsed<Self> {
        input.left.store(MAX_RECORD_BYTES, Ordering::Relaxed);
        let (file, left) = (BufWriter::new(tempfile::tempfile()?), Arc::clone(&input.left));
        let mut spool = Spool { file, written: 0, left, members: Vec::new() };
        let read =
            serde_json::Deserializer::from_reader(input).deserialize_map(Members(&mut spool));
        read.map_err(|error| match error.is_eof() {
            true => InputError::new("the file is cut short: its object has no closing }"),
            false => InputError::new(format!("invalid JSON: {error}")),
        })?;
        let file = SharedFile::new(spool.file.into_inner().map_err(io::Error::from)?)?;
        Ok(Self { members: spool.members, file })
    }

    pub(super) fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }

    /// A member's lines, each of which is JSON.
    pub(super) fn lines(
        &self,
        member: &Member,
    ) -> impl Iterator<Item = Parsed<String>> + Send + use<> {
        let own = BufReader::new(self.file.at(member.start).take(member.bytes));
        own.lines().map(|line| Ok(line?))
    }

    /// The whole of a small member, or NULL if there is none.
    pub(super) fn value(&self, name: &str) -> Parsed<Value> {
        let Some(member) = self.member(name) else {
            return Ok(Value::Null);
        };
        if member.bytes > MAX_RECORD_BYTES as u64 {
            return Err(too_long());
        }
        let parse = |line: Parsed<String>| serde_json::from_str(&line?).map_err(InputError::new);
        let items: Vec<Value> = self.lines(member).map(parse).collect::<Parsed<_>>()?;
        let entry =
            |pair: &[Value]| (pair[0].as_str().unwrap_or_default().to_owned(), pair[1].clone());
        Ok(match &member.scalar {
            Some(scalar) => scalar.clone(),
            None if member.is_object => items.chunks_exact(2).map(entry).collect(),
            None => items.into(),
        })
    }
}

struct Spool {
    file: BufWriter<std::fs::File>,
    written: u64,
    left: Arc<AtomicUsize>,
    members: Vec<Member>,
}

impl Spool {
    fn last(&mut self) -> &mut Member {
        self.members.last_mut().expect("a member was begun")
    }

    /// Adds a line to the last member. JSON has line breaks only between its tokens.
    fn write<E: serde::de::Error>(&mut self, json: &RawValue) -> Result<(), E> {
        let line = json.get().replace(['\n', '\r'], " ");
        writeln!(self.file, "{line}").map_err(E::custom)?;
        self.written += line.len() as u64 + 1;
        self.last().bytes += line.len() as u64 + 1;
        self.left.store(MAX_RECORD_BYTES, Ordering::Relaxed);
        Ok(())
    }

    fn scalar<E>(&mut self, value: impl Into<Value>) -> Result<(), E> {
        self.last().scalar = Some(value.into());
        Ok(())
    }
}

struct Members<'a>(&'a mut Spool);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self(spool) = self;
        while let Some(name) = map.next_key::<String>()? {
            let is_numbered = is_number(&name);
            if !is_numbered || spool.members.last().is_none_or(|last| last.name != NUMBERED) {
                let name = if is_numbered { NUMBERED.to_owned() } else { name };
                if spool.members.len() >= MAX_COLUMNS {
                    return Err(A::Error::custom(too_wide().message));
                } else if spool.members.iter().any(|earlier| earlier.name == name) {
                    return Err(A::Error::custom(format!("the key {name:?} appears twice")));
                }
                let start = spool.written;
                spool.members.push(Member {
                    name,
                    scalar: None,
                    items: 0,
                    is_object: false,
                    start,
                    bytes: 0,
                });
            }
            if is_numbered {
                spool.write(&map.next_value::<Box<RawValue>>()?)?;
                spool.last().items += 1;
            } else {
                map.next_value_seed(&mut *spool)?;
            }
        }
        Ok(())
    }
}

pub(super) fn is_number(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit())
}

impl<'de> DeserializeSeed<'de> for &mut Spool {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, member: D) -> Result<(), D::Error> {
        member.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Spool {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            self.write(&item)?;
            self.last().items += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.last().is_object = true;
        while let Some((key, value)) = entries.next_entry::<String, Box<RawValue>>()? {
            self.write(&serde_json::value::to_raw_value(&key).map_err(A::Error::custom)?)?;
            self.write(&value)?;
            self.last().items += 1;
        }
        Ok(())
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.scalar(())
    }
}

/// The keys of the object that `start` begins, as far as it goes.
pub(super) fn first_keys(start: &[u8]) -> Vec<String> {
    struct Keys<'a>(&'a mut Vec<String>);

    impl<'de> Visitor<'de> for Keys<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key()? {
                self.0.push(key);
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }
    let mut keys = Vec::new();
    serde_json::Deserializer::from_slice(start).deserialize_map(Keys(&mut keys)).ok();
    keys
}
