//! Finds an import's files, and tells each one's format from its first bytes.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::chatter::begins_remark;
use super::findings::SharedFindings;
use super::raw::{Input, Parsed, Parts, batches};
use super::{avro, boxed, csv, document, json, parquet};
use crate::error::{Error, InputError, Result};

const AVRO: &[u8] = b"Obj\x01";
const PARQUET: &[u8] = b"PAR1";
const ARROW_FILE: &[u8] = b"ARROW1";
const ARROW_STREAM: &[u8] = b"\xff\xff\xff\xff";
const GZIP: &[u8] = b"\x1f\x8b";

/// Enough of a text file to hold its header.
const TEXT_START_BYTES: u64 = 64 << 10;

/// The file itself, or a folder's files at any depth, by name.
///
/// Hidden files are left out of a folder, and so are empty ones, which extracts write as shards.
pub(super) fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    list(path, &mut found).map_err(|cause| Error::io(path, cause))?;
    if found.is_empty() {
        return Err(Error::Invalid(format!("{}: the folder has no files", path.display())));
    }
    found.sort();
    Ok(found)
}

fn list(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            list(&entry.path(), found)?;
        } else if fs::metadata(entry.path())?.len() > 0 {
            found.push(entry.path());
        }
    }
    Ok(())
}

pub(super) fn read_path(path: &Path, findings: SharedFindings) -> Parsed<Parts> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let seekable = metadata.is_file().then(|| file.try_clone()).transpose()?;
    findings.lock().written =
        metadata.modified().ok().filter(|_| metadata.is_file()).map(Into::into);
    read(Box::new(file), seekable, findings)
}

/// `seekable` is the same bytes as `input`. The formats that need it get a copy if there is none.
pub(super) fn read(
    input: Input,
    seekable: Option<File>,
    findings: SharedFindings,
) -> Parsed<Parts> {
    let (magic, input) = peek(input, 8)?;
    if magic.starts_with(GZIP) {
        let (magic, input) = peek(Box::new(Unzipped(flate2::read::MultiGzDecoder::new(input))), 8)?;
        return read_plain(&magic, input, None, findings);
    }
    read_plain(&magic, input, seekable, findings)
}

fn read_plain(
    magic: &[u8],
    mut input: Input,
    seekable: Option<File>,
    findings: SharedFindings,
) -> Parsed<Parts> {
    if magic.starts_with(ARROW_STREAM) {
        let reader = StreamReader::try_new_buffered(input, None).map_err(damaged_arrow)?;
        return Ok(batches(reader.map(|batch| batch.map_err(damaged_arrow))));
    } else if magic.starts_with(AVRO) {
        return avro::read(input);
    } else if !magic.starts_with(PARQUET) && !magic.starts_with(ARROW_FILE) {
        return read_text(input, findings);
    }
    let file = match seekable {
        Some(file) => file,
        None => {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut input, &mut copy)?;
            copy
        }
    };
    match magic.starts_with(PARQUET) {
        true => parquet::read(file),
        false => Ok(batches(FileReader::try_new_buffered(file, None).map_err(damaged_arrow)?)),
    }
}

fn damaged_arrow(error: impl std::fmt::Display) -> InputError {
    InputError::new(format!("the Arrow file is damaged or cut short ({error})"))
}

fn read_text(input: Input, findings: SharedFindings) -> Parsed<Parts> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let (start, mut text) = peek(Box::new(text), TEXT_START_BYTES)?;
    if start.trim_ascii().is_empty() && (start.len() as u64) < TEXT_START_BYTES {
        return Err(InputError::new("the file is empty"));
    }
    let (mut skipped, mut may_be_json) = (0, None);
    let lines = start.split_inclusive(|&byte| byte == b'\n');
    for line in lines.take(csv::MAX_TITLE_LINES) {
        let (rest, is_blank) = (&start[skipped..], line.trim_ascii().is_empty());
        let is_json = line.trim_ascii_start().starts_with(b"{") || begins_array(rest);
        if !is_blank && (boxed::is_rule(line) || is_json && may_be_json != Some(false)) {
            io::copy(&mut (&mut text).take(skipped as u64), &mut io::sink())?;
            findings.lock().may_be_of_bq = !line.trim_ascii_start().starts_with(b"{");
            return Ok(match is_json {
                false => boxed::read(text),
                true if document::begins(rest) => document::read(text, findings),
                true => json::read(text),
            });
        }
        if !is_blank {
            // Only remarks may precede JSON, since a line of CSV can begin as JSON does.
            let is_remark = begins_remark(line)?;
            may_be_json = may_be_json.or(Some(is_remark));
        }
        skipped += line.len();
    }
    findings.lock().may_be_of_bq = true;
    match start.trim_ascii_start().first() {
        None | Some(b'[' | b'{') if may_be_json.is_none() => Ok(json::read(text)),
        _ => csv::read(&start, text),
    }
}

/// A title may begin with a bracket too.
fn begins_array(text: &[u8]) -> bool {
    let inside = text.trim_ascii_start().strip_prefix(b"[");
    inside.is_some_and(|inside| {
        !inside.trim_ascii_start().first().is_some_and(u8::is_ascii_alphabetic)
    })
}

struct Unzipped(flate2::read::MultiGzDecoder<Input>);

impl Read for Unzipped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged =
            |error| io::Error::other(format!("the gzip file is damaged or cut short ({error})"));
        self.0.read(buffer).map_err(damaged)
    }
}

/// The first bytes of `input`, and all of it.
fn peek(mut input: Input, bytes: u64) -> io::Result<(Vec<u8>, Input)> {
    let mut start = Vec::new();
    (&mut input).take(bytes).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}
