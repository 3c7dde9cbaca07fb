//! Runs the real program, in a folder of its own.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub(crate) struct Folder(TempDir);

#[derive(Debug)]
pub(crate) struct Ran {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Ran {
    pub(crate) fn text(&self) -> &str {
        std::str::from_utf8(&self.stdout).unwrap()
    }
}

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    /// `words` are split at spaces, and `more` are not.
    pub(crate) fn command(&self, words: &str, more: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_slotlog"));
        command
            .args(words.split(' '))
            .args(more)
            .current_dir(self.0.path())
            .env_remove("SLOTLOG_STORE")
            .env_remove("SLOTLOG_ACCESS_TOKEN");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run_with_input(&self, words: &str, more: &[&str], input: &[u8]) -> Ran {
        let mut child = self.command(words, more).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        Ran {
            code: output.status.code().unwrap(),
            stdout: output.stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub(crate) fn run(&self, words: &str, more: &[&str]) -> Ran {
        self.run_with_input(words, more, b"")
    }

    #[track_caller]
    pub(crate) fn ok(&self, words: &str, more: &[&str]) -> Ran {
        let ran = self.run(words, more);
        assert_eq!(ran.code, 0, "{words} {more:?}\n{}", ran.stderr);
        ran
    }

    pub(crate) fn path(&self) -> &std::path::Path {
        self.0.path()
    }

    pub(crate) fn store(&self) -> std::path::PathBuf {
        self.path().join("slotlog-store")
    }

    pub(crate) fn has_store(&self) -> bool {
        self.store().exists()
    }
}
