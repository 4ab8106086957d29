//! Reads the shell's `\copy`, which is COPY with a file of the client's.

use crate::lexer::{Kind, Lexer};
use crate::{Dialect, literal};

pub struct CopiedFile {
    /// With STDIN or STDOUT in the file's place.
    pub statement: String,
    pub path: String,
    pub is_read: bool,
}

/// The file follows the first FROM or TO outside parentheses. It needs no quotes unless it has a space.
pub fn copied_file(command: &str) -> Option<CopiedFile> {
    let (mut lexer, mut depth) = (Lexer::new(command, Dialect::Postgres), 0_usize);
    let (direction, is_read) = loop {
        let token = lexer.next_token().ok().filter(|token| token.kind != Kind::End)?;
        match command[token.start..token.end].to_ascii_lowercase().as_str() {
            "(" => depth += 1,
            ")" => depth = depth.checked_sub(1)?,
            word @ ("from" | "to") if depth == 0 => break (token, word == "from"),
            _ => {}
        }
    };
    let (head, rest) = command.split_at(direction.end);
    let (path, options) = match rest.trim_start() {
        quoted if quoted.starts_with('\'') => {
            let token = lexer.next_token().ok()?;
            (
                literal::string(&command[token.start..token.end], Dialect::Postgres).ok()?.into_owned(),
                &command[token.end..],
            )
        }
        bare => {
            bare.split_once(' ').map_or((bare.to_owned(), ""), |(path, options)| (path.to_owned(), options))
        }
    };
    let is_file = !matches!(path.to_ascii_lowercase().as_str(), "" | "stdin" | "stdout" | "program");
    let statement = format!("{head} {} {options}", if is_read { "STDIN" } else { "STDOUT" });
    is_file.then_some(CopiedFile { statement, path, is_read })
}
