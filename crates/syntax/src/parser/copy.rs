//! COPY, with both of its option syntaxes.

use twill_types::Result;

use super::Parser;
use super::query::select_from;
use crate::ast::{CopyDirection, CopyStatement, Name, NamedOption, OptionValue, RowStatement};
use crate::lexer::Kind;

impl Parser<'_> {
    pub(super) fn copy(&mut self) -> Result<CopyStatement> {
        let mut options = if self.at("binary") { vec![self.old_copy_option()?] } else { Vec::new() };
        let (mut is_whole_table, mut names_table) = (false, false);
        let direction = if self.at("(") {
            let statement = self.parenthesized(Self::row_statement)?;
            self.expect("to")?;
            CopyDirection::To(statement)
        } else {
            let (table, columns) = (self.object_name()?, self.optional_names()?);
            (is_whole_table, names_table) = (columns.is_empty(), true);
            match self.expect_one(&[("from", true), ("to", false)])? {
                true => CopyDirection::From { table, columns },
                false => CopyDirection::To(RowStatement::Query(Box::new(select_from(table, columns)))),
            }
        };
        if self.kind() == Kind::String || self.at("program") {
            let refusal = self.unsupported("COPY with a file or program on the server");
            return Err(refusal.hint("Use STDIN or STDOUT, as psql's \\copy does."));
        }
        self.expect_one(&[("stdin", ()), ("stdout", ())])?;
        self.eat("with");
        if self.at("(") {
            options.extend(self.options()?);
        } else {
            while !self.at_end() && !self.at("where") {
                options.push(self.old_copy_option()?);
            }
        }
        if self.at("where") {
            return Err(self.unsupported("COPY with WHERE"));
        }
        Ok(CopyStatement { direction, is_whole_table, names_table, options })
    }

    fn old_copy_option(&mut self) -> Result<NamedOption> {
        let (offset, word) = (self.offset(), self.peek());
        let forced = [
            ("force quote", "force_quote"),
            ("force not null", "force_not_null"),
            ("force null", "force_null"),
        ];
        let (name, value) = match self.choose(&forced) {
            Some(name) if self.eat("*") => (name, OptionValue::Star),
            Some(name) => (name, OptionValue::List(self.list(Self::name)?)),
            None if self.eat("binary") || self.eat("csv") => ("format", OptionValue::Text(word.into())),
            None if self.eat("header") || self.eat("freeze") => (word, OptionValue::Absent),
            None if matches!(word, "delimiter" | "null" | "quote" | "escape" | "encoding") => {
                self.advance();
                self.eat("as");
                (word, OptionValue::Text(self.string()?))
            }
            None => return Err(self.unexpected()),
        };
        Ok(NamedOption { name: Name { text: name.into(), offset }, value })
    }
}
