//! SQL text to tree.
//!
//! The lexer finds tokens without copying them, and the parser descends over those. Both take time in
//! proportion to the text. No tree is deeper than [`MAX_DEPTH`], so its readers may recurse freely.

pub mod ast;
mod copied_file;
mod fingerprint;
mod lexer;
mod literal;
pub mod mysql_text;
mod parser;
mod split;

pub use copied_file::{CopiedFile, copied_file};
pub use fingerprint::{Literal, LiteralClass, fingerprint};
use parser::Parser;
pub use split::Splitter;
pub use twill_types::Dialect;
use twill_types::Result;

/// Counts parentheses and subqueries, and also chains of operators, joins and set operations.
pub const MAX_DEPTH: usize = 1000;

/// Any number of statements, separated by semicolons.
pub fn parse(sql: &str, dialect: Dialect) -> Result<Vec<ast::Statement>> {
    Parser::run(sql, dialect, |parser| parser.statements())
}

pub fn parse_expr(sql: &str, dialect: Dialect) -> Result<ast::Expr> {
    Parser::run(sql, dialect, |parser| parser.expr())
}

pub fn parse_query(sql: &str, dialect: Dialect) -> Result<ast::Query> {
    Parser::run(sql, dialect, |parser| parser.query())
}

/// A name given as a value, as to `nextval`. No word is reserved there.
pub fn parse_object_name(sql: &str, dialect: Dialect) -> Result<ast::ObjectName> {
    Parser::run(sql, dialect, |parser| {
        let first = parser.label()?;
        parser.object_name_from(first)
    })
}

/// How many bytes the dotted name at the start of a text takes.
pub fn name_length(text: &str, dialect: Dialect) -> Option<usize> {
    let mut lexer = lexer::Lexer::new(text, dialect);
    loop {
        let name = lexer
            .next_token()
            .ok()
            .filter(|name| matches!(name.kind, lexer::Kind::Word | lexer::Kind::QuotedName))?;
        if !lexer.next_token().is_ok_and(|next| &text[next.start..next.end] == ".") {
            return Some(name.end);
        }
    }
}

pub fn parse_type_name(text: &str, dialect: Dialect) -> Result<ast::TypeName> {
    Parser::run(text, dialect, |parser| parser.type_name())
}

/// The length and the contents of the string literal that a text starts with.
pub fn leading_string(sql: &str, dialect: Dialect) -> Option<(usize, String)> {
    let token = lexer::Lexer::new(sql, dialect)
        .next_token()
        .ok()
        .filter(|token| token.kind == lexer::Kind::String)?;
    Some((token.end, literal::string(&sql[token.start..token.end], dialect).ok()?.into_owned()))
}
