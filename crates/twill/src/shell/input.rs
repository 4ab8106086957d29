//! Where the shell's lines come from.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::local;

pub enum Input {
    Keyboard { editor: Box<DefaultEditor>, history: Option<PathBuf> },
    Script { reader: Box<dyn BufRead>, name: Option<String>, line_number: usize },
    Commands(Cursor<String>),
}

/// Reads UTF-8 or UTF-16 by its byte order mark, and passes anything else through.
pub fn without_mark(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

impl Input {
    pub fn keyboard() -> io::Result<Self> {
        let mut editor = Box::new(DefaultEditor::new().map_err(io::Error::other)?);
        let history = local::state_folder().map(|folder| folder.join("history"));
        if let Some(path) = &history {
            // There is none the first time.
            let _ = editor.load_history(path);
        }
        Ok(Self::Keyboard { editor, history })
    }

    pub fn file(path: &Path) -> io::Result<Self> {
        if path == "-" {
            return Ok(Self::standard());
        }
        let reader = Box::new(BufReader::new(without_mark(File::open(path)?)));
        Ok(Self::Script { reader, name: Some(path.display().to_string()), line_number: 0 })
    }

    pub fn standard() -> Self {
        Self::Script {
            reader: Box::new(BufReader::new(without_mark(io::stdin()))),
            name: None,
            line_number: 0,
        }
    }

    pub fn commands(commands: &[String]) -> Self {
        Self::Commands(Cursor::new(commands.join("\n;\n")))
    }

    pub fn is_keyboard(&self) -> bool {
        matches!(self, Self::Keyboard { .. })
    }

    /// With its line break. Ctrl-C at the keyboard is an `Interrupted` error.
    pub fn line(&mut self, prompt: &str) -> io::Result<Option<String>> {
        match self {
            Self::Keyboard { editor, .. } => match editor.readline(prompt) {
                Ok(line) => Ok(Some(line + "\n")),
                Err(ReadlineError::Eof) => Ok(None),
                Err(ReadlineError::Interrupted) => Err(io::ErrorKind::Interrupted.into()),
                Err(error) => Err(io::Error::other(error)),
            },
            Self::Script { reader, line_number, .. } => {
                *line_number += 1;
                read_line(reader).map_err(|error| match error.kind() {
                    io::ErrorKind::InvalidData => {
                        io::Error::other(format!("line {line_number} is not UTF-8. Save the file as UTF-8."))
                    }
                    _ => error,
                })
            }
            Self::Commands(text) => read_line(text),
        }
    }

    /// Data for COPY follows its statement, up to a line `\.`.
    pub fn copy_data(&mut self, data: &mut Vec<u8>) -> io::Result<bool> {
        let line = self.line(">> ")?.filter(|line| line.trim_end() != "\\.");
        Ok(line.map(|line| data.extend_from_slice(line.as_bytes())).is_some())
    }

    /// A history that cannot be saved is no reason to stop.
    pub fn remember(&mut self, entry: &str) {
        if let Self::Keyboard { editor, history } = self {
            let _ = editor.add_history_entry(entry);
            let _ = history.as_ref().map(|path| editor.append_history(path));
        }
    }

    /// What goes before an error's message.
    pub fn place(&self) -> String {
        match self {
            Self::Script { name: Some(name), line_number, .. } => format!("{name}:{line_number}: "),
            _ => String::new(),
        }
    }
}

fn read_line(reader: &mut dyn BufRead) -> io::Result<Option<String>> {
    let mut line = String::new();
    Ok((reader.read_line(&mut line)? > 0).then_some(line))
}
