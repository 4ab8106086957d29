//! LOAD DATA.

use twill_types::{Result, error};

use crate::ast::{ExprKind, FileLayout, LoadData, LoadTarget};
use crate::lexer::Kind;
use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn load_data(&mut self) -> Result<LoadData> {
        self.choose(&[("low_priority", ()), ("concurrent", ())]);
        if self.at("infile") {
            return Err(self
                .unsupported("loading a file on the server")
                .hint("Use LOAD DATA LOCAL.")
                .number(1290));
        }
        self.expect("local infile")?;
        let file = self.string()?;
        let replaces = self.choose(&[("replace", true), ("ignore", false)]).unwrap_or(false);
        self.expect("into table")?;
        let table = self.object_name()?;
        self.refuse(&["partition"])?;
        let charset = (self.eat("character set") || self.eat("charset")).then(|| self.value()).transpose()?;
        let layout = self.file_layout()?;
        let skipped_lines = self.after("ignore", |parser| {
            let count = parser.peek().parse().map_err(|_| parser.unexpected())?;
            parser.advance();
            parser.expect_one(&[("lines", count), ("rows", count)])
        })?;
        let target = |parser: &mut Self| match parser.kind() {
            Kind::Variable => parser.user_variable().map(LoadTarget::Variable),
            _ => parser.name().map(|name| LoadTarget::Column(name.text)),
        };
        let targets =
            if !self.eat("( )") && self.at("(") { self.parenthesized_list(target)? } else { Vec::new() };
        let assignments = self.list_after("set", |parser| {
            let column = parser.name()?;
            parser.expect("=")?;
            Ok((column, parser.sourced(Self::expr)?.text))
        })?;
        let skipped_lines = skipped_lines.unwrap_or(0);
        Ok(LoadData { file, table, replaces, charset, layout, skipped_lines, targets, assignments })
    }

    fn file_layout(&mut self) -> Result<FileLayout> {
        let (field_end, line_end) = (b"\t".to_vec(), b"\n".to_vec());
        let mut layout =
            FileLayout { field_end, line_end, line_start: Vec::new(), quote: None, escape: Some(b'\\') };
        let has_fields = self.eat("fields") || self.eat("columns");
        let parts =
            [("terminated by", 0), ("enclosed by", 1), ("optionally enclosed by", 1), ("escaped by", 2)];
        while has_fields && let Some(part) = self.choose(&parts) {
            match (part, self.separator()?) {
                (0, bytes) => layout.field_end = bytes,
                (_, bytes) if bytes.len() > 1 => {
                    return Err(error!(SYNTAX_ERROR, "a quote or an escape must be one byte").number(1083));
                }
                (1, bytes) => layout.quote = bytes.first().copied(),
                (_, bytes) => layout.escape = bytes.first().copied(),
            }
        }
        let has_lines = self.eat("lines");
        while has_lines && let Some(is_end) = self.choose(&[("terminated by", true), ("starting by", false)])
        {
            *if is_end { &mut layout.line_end } else { &mut layout.line_start } = self.separator()?;
        }
        if layout.field_end.is_empty() || layout.line_end.is_empty() {
            return Err(self.unsupported("loading fields of fixed width"));
        }
        Ok(layout)
    }

    fn separator(&mut self) -> Result<Vec<u8>> {
        const MAX_BYTES: usize = 255;
        let bytes = match self.mysql_primary()?.kind {
            ExprKind::String(text) => text.into_bytes(),
            ExprKind::Bytes(bytes) => bytes,
            _ => return Err(self.unexpected()),
        };
        if bytes.len() > MAX_BYTES {
            Err(self.unsupported("a separator of more than 255 bytes"))
        } else {
            Ok(bytes)
        }
    }
}
