//! The constraints of a table or column.

use twill_types::{Result, error};

use super::Parser;
use crate::ast::*;

impl Parser<'_> {
    pub(super) fn at_table_constraint(&self) -> bool {
        matches!(self.peek(), "constraint" | "check" | "unique" | "primary" | "foreign" | "not")
            || self.at("exclude (")
            || self.at("exclude using")
    }

    pub(super) fn table_constraint(&mut self) -> Result<Constraint> {
        let (offset, name) = (self.offset(), self.after("constraint", Self::name)?);
        self.constraint(name, offset, None)
    }

    /// A constraint that is written on a column names no columns of its own.
    pub(super) fn constraint(
        &mut self,
        name: Option<Name>,
        offset: usize,
        column: Option<&Name>,
    ) -> Result<Constraint> {
        let mut key = KeyOptions::default();
        let kind = if self.eat("check") {
            ConstraintKind::Check(self.parenthesized(|parser| parser.sourced(Self::expr))?)
        } else if self.eat("not null") {
            ConstraintKind::NotNull(column.map_or_else(|| self.name(), |name| Ok(name.clone()))?)
        } else if column.is_none() && self.eat("exclude") {
            ConstraintKind::Exclude(Box::new(self.exclude(&mut key)?))
        } else if self.eat("unique") {
            key.nulls_not_distinct = self.nulls_not_distinct();
            ConstraintKind::Unique(self.key_columns(column, &mut key)?)
        } else if self.eat("primary") {
            self.expect("key")?;
            ConstraintKind::PrimaryKey(self.key_columns(column, &mut key)?)
        } else {
            let columns = match column {
                Some(column) => vec![column.clone()],
                None => self.expect("foreign key").and_then(|()| self.key_names())?,
            };
            ConstraintKind::ForeignKey(self.references(columns)?)
        };
        let said = self.constraint_attributes(column.is_none())?;
        let timing = said.timing.unwrap_or(Timing::NotDeferrable);
        let (noun, is_index, is_row_test) = match kind {
            ConstraintKind::PrimaryKey(_) => ("PRIMARY KEY", true, false),
            ConstraintKind::Unique(_) => ("UNIQUE", true, false),
            ConstraintKind::Exclude(_) => ("EXCLUDE", true, false),
            ConstraintKind::ForeignKey(_) => ("FOREIGN KEY", false, false),
            ConstraintKind::Check(_) => ("CHECK", false, true),
            ConstraintKind::NotNull(_) => ("NOT NULL", false, true),
        };
        let is_always_enforced = is_index || matches!(kind, ConstraintKind::NotNull(_));
        let misplaced = [
            ("DEFERRABLE", is_row_test && timing != Timing::NotDeferrable),
            ("NOT VALID", is_index && said.not_valid),
            ("NO INHERIT", !is_row_test && said.inherit.is_some()),
            ("ENFORCED or NOT ENFORCED", is_always_enforced && said.enforced.is_some()),
        ];
        if let Some((clause, _)) = misplaced.into_iter().find(|(_, is_misplaced)| *is_misplaced) {
            return Err(match column {
                Some(_) => error!(SYNTAX_ERROR, "misplaced {clause} clause"),
                None => error!(FEATURE_NOT_SUPPORTED, "{noun} constraints cannot be marked {clause}"),
            }
            .at(offset));
        }
        let (not_enforced, no_inherit) = (said.enforced == Some(false), said.inherit == Some(false));
        Ok(Constraint {
            name,
            kind,
            timing,
            not_valid: said.not_valid,
            not_enforced,
            no_inherit,
            key,
            offset,
        })
    }

    fn exclude(&mut self, key: &mut KeyOptions) -> Result<Exclude> {
        let method = self.after("using", Self::name)?.map_or_else(|| "btree".to_owned(), |name| name.text);
        let columns = self.parenthesized_list(|parser| {
            let column = parser.index_column()?;
            parser.expect("with")?;
            let is_wrapped = parser.eat("operator ( pg_catalog .");
            if parser.is_value() || parser.at_end() || matches!(parser.peek(), "(" | ")" | ",") {
                return Err(parser.unexpected());
            }
            let operator = parser.advance().replace("!=", "<>");
            if is_wrapped {
                parser.expect(")")?;
            }
            Ok((column, operator))
        })?;
        self.index_parameters(key)?;
        let predicate =
            self.after("where", |parser| parser.parenthesized(|parser| parser.sourced(Self::expr)))?;
        Ok(Exclude { method, columns, predicate })
    }

    fn key_names(&mut self) -> Result<Vec<Name>> {
        self.parenthesized_list(|parser| {
            if !matches!(parser.peek_at(1), "," | ")") {
                parser.refuse(&["period"])?;
            }
            let name = parser.name()?;
            parser.refuse(&["without overlaps"]).map(|()| name)
        })
    }

    fn key_columns(&mut self, column: Option<&Name>, key: &mut KeyOptions) -> Result<Vec<Name>> {
        if column.is_none() && self.eat("using index") {
            key.index = Some(self.name()?);
            return Ok(Vec::new());
        }
        let columns = column.map_or_else(|| self.key_names(), |name| Ok(vec![name.clone()]))?;
        self.index_parameters(key).map(|()| columns)
    }

    fn index_parameters(&mut self, key: &mut KeyOptions) -> Result<()> {
        key.include = self.after("include", Self::names)?.unwrap_or_default();
        key.options = self.after("with", Self::options)?.unwrap_or_default();
        if self.eat("using index") {
            self.expect("tablespace")?;
            self.default_tablespace()?;
        }
        Ok(())
    }

    pub(super) fn default_tablespace(&mut self) -> Result<()> {
        match self.name()? {
            name if name.text == "pg_default" => Ok(()),
            name => Err(error!(UNDEFINED_OBJECT, "tablespace \"{name}\" does not exist")),
        }
    }

    /// They may come in any order.
    pub(super) fn constraint_attributes(&mut self, allows_not_valid: bool) -> Result<ConstraintAttributes> {
        const PAIRS: [[&str; 2]; 4] = [
            ["deferrable", "not deferrable"],
            ["initially deferred", "initially immediate"],
            ["enforced", "not enforced"],
            ["inherit", "no inherit"],
        ];
        let (mut said, mut not_valid) = ([None; PAIRS.len()], false);
        loop {
            let offset = self.offset();
            let mut pairs = PAIRS.iter().zip(&mut said);
            match pairs.find_map(|([yes, no], slot)| Some((slot, self.choose(&[(yes, true), (no, false)])?)))
            {
                Some((slot, value)) => {
                    if slot.replace(value) == Some(!value) {
                        return Err(error!(SYNTAX_ERROR, "conflicting constraint properties").at(offset));
                    }
                }
                None if allows_not_valid && self.eat("not valid") => not_valid = true,
                None => break,
            }
        }
        let [deferrable, deferred, enforced, inherit] = said;
        let timing = match (deferrable, deferred) {
            (Some(false), Some(true)) => {
                return Err(error!(
                    SYNTAX_ERROR,
                    "constraint declared INITIALLY DEFERRED must be DEFERRABLE"
                )
                .at(self.offset()));
            }
            (_, Some(true)) => Some(Timing::InitiallyDeferred),
            (Some(true), _) => Some(Timing::InitiallyImmediate),
            (None, None) => None,
            _ => Some(Timing::NotDeferrable),
        };
        Ok(ConstraintAttributes { timing, enforced, inherit, not_valid })
    }

    pub(super) fn references(&mut self, columns: Vec<Name>) -> Result<ForeignKey> {
        self.expect("references")?;
        let (table, referenced_columns) = (self.object_name()?, self.optional_names()?);
        self.refuse(&["match partial"])?;
        let match_full = !self.eat("match simple") && self.eat("match full");
        let early_update = self.action("on update")?;
        let on_delete = self.action("on delete")?.unwrap_or(ReferentialAction::NoAction);
        let sets = matches!(on_delete, ReferentialAction::SetNull | ReferentialAction::SetDefault);
        let set_columns = if sets { self.optional_names()? } else { Vec::new() };
        let on_update = if early_update.is_some() { early_update } else { self.action("on update")? };
        let on_update = on_update.unwrap_or(ReferentialAction::NoAction);
        Ok(ForeignKey { columns, table, referenced_columns, match_full, on_delete, on_update, set_columns })
    }

    fn action(&mut self, event: &str) -> Result<Option<ReferentialAction>> {
        self.after(event, |parser| {
            if event == "on update" && (parser.at("set null (") || parser.at("set default (")) {
                return Err(parser.unsupported("a column list in an ON UPDATE action"));
            }
            parser.expect_one(&[
                ("no action", ReferentialAction::NoAction),
                ("restrict", ReferentialAction::Restrict),
                ("cascade", ReferentialAction::Cascade),
                ("set null", ReferentialAction::SetNull),
                ("set default", ReferentialAction::SetDefault),
            ])
        })
    }
}
