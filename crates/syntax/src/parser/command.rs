//! Cursors, LOCK, NOTIFY, SET CONSTRAINTS and COMMENT.

use twill_types::{Result, bail};

use super::{Parser, to_object_name};
use crate::ast::*;
use crate::lexer::Kind;

impl Parser<'_> {
    pub(super) fn name_unless(&mut self, everything: &str) -> Result<Option<Name>> {
        (!self.eat(everything)).then(|| self.name()).transpose()
    }

    pub(super) fn declare(&mut self) -> Result<StatementKind> {
        let (name, mut scroll, mut binary) = (self.name()?, None, false);
        while !self.eat("cursor") {
            if self.eat("binary") {
                binary = true;
            } else if !self.eat("insensitive") && !self.eat("asensitive") {
                let said = self.expect_one(&[("scroll", true), ("no scroll", false)])?;
                if scroll.replace(said) == Some(!said) {
                    bail!(INVALID_CURSOR_DEFINITION, "cannot specify both SCROLL and NO SCROLL");
                }
            }
        }
        let hold = !self.eat("without hold") && self.eat("with hold");
        self.expect("for")?;
        let query = self.query()?;
        if !query.locks.is_empty() && (hold || scroll == Some(true)) {
            return Err(self.unsupported("a cursor with HOLD or SCROLL that locks rows"));
        }
        let query = RowStatement::Query(Box::new(Query { is_cursor: !hold, ..query }));
        Ok(StatementKind::Declare(Box::new(Declare { name, scroll, hold, binary, query })))
    }

    pub(super) fn fetch_rows(&mut self, returns_rows: bool) -> Result<StatementKind> {
        let is_only_name = matches!(self.peek_at(1), "" | ";");
        let motion = if is_only_name { Motion::Through(1) } else { self.motion()? };
        let _ = self.eat("from") || self.eat("in");
        Ok(StatementKind::Fetch { cursor: self.name()?, motion, returns_rows })
    }

    fn motion(&mut self) -> Result<Motion> {
        let words = [
            ("next", Motion::Through(1)),
            ("prior", Motion::Through(-1)),
            ("first", Motion::Absolute(1)),
            ("last", Motion::Absolute(-1)),
        ];
        if let Some(motion) = self.choose(&words) {
            return Ok(motion);
        }
        if let Some(motion) = self
            .choose::<fn(i64) -> Motion>(&[("absolute", Motion::Absolute), ("relative", Motion::Relative)])
        {
            return self.bigint().map(motion);
        }
        let sign = self.choose(&[("forward", 1), ("backward", -1)]).unwrap_or(1);
        let count = match self.peek() {
            "all" if self.eat("all") => i64::MAX,
            next if matches!(next, "-" | "+") || self.kind() == Kind::Integer => self.bigint()?,
            _ => 1,
        };
        Ok(Motion::Through(count.saturating_mul(sign)))
    }

    pub(super) fn lock_tables(&mut self) -> Result<StatementKind> {
        use LockMode::*;
        self.eat("table");
        let tables = self.list(Self::relation)?;
        let modes = [
            ("access share mode", AccessShare),
            ("row share mode", RowShare),
            ("row exclusive mode", RowExclusive),
            ("share update exclusive mode", ShareUpdateExclusive),
            ("share mode", Share),
            ("share row exclusive mode", ShareRowExclusive),
            ("exclusive mode", Exclusive),
            ("access exclusive mode", AccessExclusive),
        ];
        let mode = self.after("in", |parser| parser.expect_one(&modes))?.unwrap_or(AccessExclusive);
        Ok(StatementKind::Lock { tables, mode, nowait: self.eat("nowait") })
    }

    pub(super) fn notify(&mut self) -> Result<StatementKind> {
        Ok(StatementKind::Notify {
            channel: self.name()?,
            payload: self.after(",", Self::string)?.unwrap_or_default(),
        })
    }

    pub(super) fn set_constraints(&mut self) -> Result<StatementKind> {
        self.expect("constraints")?;
        let names = if self.eat("all") { Vec::new() } else { self.list(Self::object_name)? };
        Ok(StatementKind::SetConstraints {
            names,
            deferred: self.expect_one(&[("deferred", true), ("immediate", false)])?,
        })
    }

    pub(super) fn comment(&mut self) -> Result<Ddl> {
        self.expect("on")?;
        if self.eat("collation") {
            return self.comment_on_collation().map(Ddl::Collation);
        }
        if self.eat("extension") {
            return self.comment_on_extension().map(Ddl::Extension);
        }
        if let Some(ddl) = self.comment_on_type()? {
            return Ok(Ddl::Type(ddl));
        }
        let target = if let Some(kind) = self.choose(&super::alter::KINDS) {
            CommentTarget::Object(kind, self.object_name()?)
        } else if self.eat("database") {
            CommentTarget::Database(self.name()?)
        } else if self.eat("role") {
            CommentTarget::Role(self.label()?)
        } else if self.eat("statistics") {
            CommentTarget::Statistics(self.object_name()?)
        } else if self.eat("policy") {
            let name = self.name()?;
            self.expect("on")?;
            CommentTarget::Policy(self.object_name()?, name)
        } else if self.eat("column") {
            let first = self.name()?;
            let mut parts = self.dotted_from(first)?;
            match parts.pop() {
                Some(column) if !parts.is_empty() => CommentTarget::Column(to_object_name(parts)?, column),
                _ => bail!(SYNTAX_ERROR, "column name must be qualified"),
            }
        } else if self.eat("constraint") {
            let name = self.name()?;
            self.expect("on")?;
            CommentTarget::Constraint(self.object_name()?, name)
        } else {
            return Err(self.other_object("COMMENT ON"));
        };
        Ok(Ddl::Comment { target, text: self.comment_text()? })
    }
}
