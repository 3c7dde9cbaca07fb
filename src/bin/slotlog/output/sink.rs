//! Where output goes: a pipe that may be closed, or a terminal that must not obey it.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whoever reads our output wants no more of it.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub(crate) struct PipeClosed;

pub(crate) fn print_text(text: &str) -> anyhow::Result<()> {
    let text =
        if io::IsTerminal::is_terminal(&io::stdout()) { printable(text) } else { text.into() };
    io::stdout().write_all(text.as_bytes()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => PipeClosed.into(),
        _ => error.into(),
    })
}

/// Text with no control character but the line feed, which a terminal could not be made to obey.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_hidden = |c: char| c.is_control() && c != '\n';
    match text.bytes().fold(false, |any, byte| any | !matches!(byte, b' '..=b'~'))
        && text.contains(is_hidden)
    {
        true => text
            .chars()
            .map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() })
            .collect(),
        false => text.into(),
    }
}

/// Notes a closed pipe, which each format's library would wrap in an error of its own.
pub(super) struct Sink {
    pub inner: Box<dyn Write + Send>,
    pub closed: Arc<AtomicBool>,
}

impl Sink {
    fn noting<T>(&self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| {
            self.closed.store(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed)
        })
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.inner.write(bytes);
        self.noting(result)
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.inner.flush();
        self.noting(result)
    }
}

/// Standard output, made [`printable`] a line at a time. It holds the line that is under way.
#[derive(Default)]
pub(super) struct Terminal(Vec<u8>);

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (lines, rest) = bytes.split_at(memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1));
        if !lines.is_empty() {
            self.0.extend(lines);
            self.flush()?;
        }
        self.0.extend(rest);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let text = std::mem::take(&mut self.0);
        io::stdout().write_all(printable(&String::from_utf8_lossy(&text)).as_bytes())
    }
}

/// Rust's own searches all that is written for the end of a line, to flush there.
pub(super) fn unbuffered_stdout() -> io::Result<impl Write + Send + 'static> {
    #[cfg(unix)]
    return std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned().map(std::fs::File::from);
    #[cfg(not(unix))]
    Ok(io::stdout())
}
