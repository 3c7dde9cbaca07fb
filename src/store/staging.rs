//! Holds an import's rows until it commits, and gives them back sorted by series and time.
//!
//! Past a limit of memory the rows go to a temporary file, in sorted frames.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use bytes::{Buf, BufMut};
use parking_lot::Mutex;

use super::codec::Codec;
use super::event::{Event, Measures, Series, Unit};
use super::writer::Sizes;
use crate::error::{Error, Result};

/// Rows of one view, grouped by series.
#[derive(Debug)]
pub(crate) struct Rows {
    pub series: Vec<(Series, Vec<Event>)>,
    /// The memory that their settings take.
    pub settings_bytes: usize,
}

/// One view's staged rows.
#[derive(Debug)]
pub(crate) struct Staging {
    pub codec: Arc<Codec>,
    sizes: Sizes,
    series: BTreeMap<Series, Staged>,
    /// For each source, the unit that its rows have at least.
    units: Vec<Unit>,
    bytes: usize,
    spill: Option<Mutex<File>>,
}

#[derive(Debug, Default)]
struct Staged {
    in_memory: Vec<Event>,
    spilled: Vec<Frame>,
}

/// Sorted rows in the temporary file.
#[derive(Debug, Clone, Copy)]
struct Frame {
    first_time: i64,
    offset: u64,
    bytes: usize,
}

impl Staging {
    pub(crate) fn new(codec: Arc<Codec>, sizes: Sizes) -> Self {
        Self { codec, sizes, series: BTreeMap::new(), units: Vec::new(), bytes: 0, spill: None }
    }

    pub(crate) fn add(&mut self, rows: Rows) -> Result<()> {
        self.bytes += rows.settings_bytes;
        for (series, mut events) in rows.series {
            self.bytes += size_of_val(events.as_slice());
            self.series.entry(series).or_default().in_memory.append(&mut events);
        }
        if self.bytes > self.sizes.staged_bytes {
            self.spill().map_err(temporary_file_error)?;
        }
        Ok(())
    }

    /// Raises the unit of all rows of a source, which is known only once it has been read.
    pub(crate) fn raise_unit(&mut self, source: u32, unit: Unit) {
        let source = source as usize;
        self.units.resize(self.units.len().max(source + 1), Unit::Seconds);
        self.units[source] = self.units[source].max(unit);
    }

    pub(super) fn sort(&mut self) {
        for staged in self.series.values_mut() {
            staged.in_memory.sort_by_key(|event| event.time);
            staged.spilled.sort_by_key(|frame| frame.first_time);
        }
    }

    /// Each series in order, with its rows. Call [`Self::sort`] first.
    pub(super) fn series(&self) -> impl Iterator<Item = (&Series, Incoming<'_>)> {
        self.series.iter().map(|(series, staged)| {
            let incoming = Incoming {
                staging: self,
                in_memory: &staged.in_memory,
                spilled: &staged.spilled,
                loaded: VecDeque::new(),
            };
            (series, incoming)
        })
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
        let file = match &mut self.spill {
            Some(file) => file.get_mut(),
            none => none.insert(Mutex::new(tempfile::tempfile()?)).get_mut(),
        };
        let mut offset = file.seek(SeekFrom::End(0))?;
        for staged in self.series.values_mut() {
            for events in std::mem::take(&mut staged.in_memory).chunks(self.sizes.block_rows) {
                let bytes = encode_frame(&self.codec, events);
                file.write_all(&bytes)?;
                staged.spilled.push(Frame {
                    first_time: events[0].time,
                    offset,
                    bytes: bytes.len(),
                });
                offset += bytes.len() as u64;
            }
        }
        self.bytes = 0;
        Ok(())
    }

    fn load(&self, frame: Frame) -> io::Result<Vec<Event>> {
        let mut file = self.spill.as_ref().expect("frames lie in the spill file").lock();
        let mut bytes = vec![0; frame.bytes];
        file.seek(SeekFrom::Start(frame.offset))?;
        file.read_exact(&mut bytes)?;
        Ok(decode_frame(&self.codec, &bytes))
    }
}

/// The staged rows of one series that a merge has yet to take.
pub(super) struct Incoming<'a> {
    staging: &'a Staging,
    in_memory: &'a [Event],
    spilled: &'a [Frame],
    /// Sorted by time.
    loaded: VecDeque<Event>,
}

impl Incoming<'_> {
    /// The second of the next row.
    pub(super) fn next_second(&self) -> Option<i64> {
        let loaded = self.loaded.front().map(Event::second);
        loaded.into_iter().chain(self.next_unloaded_second()).min()
    }

    fn next_unloaded_second(&self) -> Option<i64> {
        let spilled = self.spilled.first().map(|frame| Unit::Seconds.count(frame.first_time));
        spilled.into_iter().chain(self.in_memory.first().map(Event::second)).min()
    }

    /// Whether the next second has several rows.
    pub(super) fn opens_with_burst(&mut self) -> Result<bool> {
        let first = self.next_second();
        while first.is_some() && self.next_unloaded_second() == first {
            self.load_next()?;
        }
        Ok(self.loaded.get(1).is_some_and(|next| Some(next.second()) == first))
    }

    /// The rows of some whole seconds before second `end`, or `None` once there are no more.
    pub(super) fn take_before(&mut self, end: i64) -> Result<Option<Vec<Event>>> {
        while self.next_second().is_some_and(|second| second < end) {
            let complete = self.next_unloaded_second().map_or(end, |second| second.min(end));
            let ready = self.loaded.partition_point(|event| event.second() < complete);
            if ready == self.loaded.len() && ready > 0 {
                return Ok(Some(std::mem::take(&mut self.loaded).into()));
            } else if ready > 0 {
                return Ok(Some(self.loaded.drain(..ready).collect()));
            }
            self.load_next()?;
        }
        Ok(None)
    }

    fn load_next(&mut self) -> Result<()> {
        let before_memory =
            |frame: &&Frame| self.in_memory.first().is_none_or(|e| frame.first_time < e.time);
        let mut events = if let Some(frame) = self.spilled.first().filter(before_memory) {
            self.spilled = &self.spilled[1..];
            self.staging.load(*frame).map_err(temporary_file_error)?
        } else {
            let count = self.in_memory.len().min(self.staging.sizes.block_rows);
            let (next, rest) = self.in_memory.split_at(count);
            self.in_memory = rest;
            next.to_vec()
        };
        for event in &mut events {
            if let Some(&unit) = self.staging.units.get(event.source as usize) {
                event.unit = event.unit.max(unit);
            }
        }
        if self.loaded.is_empty() {
            self.loaded = events.into();
        } else {
            self.loaded.extend(events);
            self.loaded.make_contiguous().sort_by_key(|event| event.time);
        }
        Ok(())
    }
}

fn temporary_file_error(cause: io::Error) -> Error {
    Error::io(std::env::temp_dir(), cause)
}

/// Writes each row with the number of its settings, which follow it the first time.
fn encode_frame(codec: &Codec, events: &[Event]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(size_of_val(events));
    let mut numbers = datafusion::common::HashMap::new();
    for run in events.chunk_by(|a, b| Arc::ptr_eq(&a.settings, &b.settings)) {
        let next = numbers.len() as u32;
        let number = *numbers.entry(Arc::as_ptr(&run[0].settings)).or_insert(next);
        bytes.put_u32_le(number);
        for cell in run[0].settings.cells().take_while(|_| number == next) {
            bytes.put_u32_le(cell.len() as u32);
            bytes.put_slice(cell);
        }
        bytes.put_u32_le(run.len() as u32);
        for event in run {
            bytes.put_i64_le(event.time);
            bytes.put_u32_le(event.source);
            bytes.put_u8(event.unit as u8);
            for measure in (0..codec.view.measures.len()).map(|index| event.measures.get(index)) {
                bytes.put_u8(measure.is_some().into());
                measure.into_iter().for_each(|value| bytes.put_i64_le(value));
            }
        }
    }
    bytes
}

fn decode_frame(codec: &Codec, mut bytes: &[u8]) -> Vec<Event> {
    let (mut events, mut known) = (Vec::new(), Vec::new());
    while bytes.has_remaining() {
        let number = bytes.get_u32_le() as usize;
        if number == known.len() {
            let cells = Vec::from_iter((0..codec.width()).map(|_| {
                let length = bytes.get_u32_le() as usize;
                let (cell, rest) = bytes.split_at(length);
                bytes = rest;
                cell
            }));
            known.push(codec.settings(cells.into_iter()));
        }
        for _ in 0..bytes.get_u32_le() {
            let (time, source) = (bytes.get_i64_le(), bytes.get_u32_le());
            let unit = Unit::ALL[usize::from(bytes.get_u8())];
            let mut measures = Measures::default();
            for index in 0..codec.view.measures.len() {
                if bytes.get_u8() != 0 {
                    measures.set(index, bytes.get_i64_le());
                }
            }
            events.push(Event {
                time,
                settings: Arc::clone(&known[number]),
                measures,
                unit,
                source,
            });
        }
    }
    events
}
