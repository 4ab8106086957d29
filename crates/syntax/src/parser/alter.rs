//! ALTER, DROP and TRUNCATE.

use twill_types::Result;

use super::Parser;
use crate::ast::{AlterTableAction, ColumnChange, Ddl, LayoutTarget, ObjectKind};

pub(super) const KINDS: [(&str, ObjectKind); 5] = [
    ("table", ObjectKind::Table),
    ("index", ObjectKind::Index),
    ("view", ObjectKind::View),
    ("sequence", ObjectKind::Sequence),
    ("schema", ObjectKind::Schema),
];

/// How PostgreSQL's other changes to a table or column start.
const OTHER_CHANGES: [&str; 17] = [
    "alter", "attach", "cluster", "depends", "detach", "disable", "enable", "force", "inherit", "no", "not",
    "of", "replica", "reset", "restart", "set", "validate",
];

const HEAP_SETTINGS: [&str; 8] = [
    "set logged",
    "set unlogged",
    "set without cluster",
    "set without oids",
    "set tablespace pg_default",
    "set access method heap",
    "replica identity default",
    "replica identity full",
];

impl Parser<'_> {
    pub(super) fn drop(&mut self) -> Result<Ddl> {
        if self.eat("collation") {
            return self.drop_collation().map(Ddl::Collation);
        }
        if let Some(is_domain) = self.choose(&[("type", false), ("domain", true)]) {
            return self.drop_type(is_domain).map(Ddl::Type);
        }
        if self.eat("database") {
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            let force = self.eat("with ( force )") || self.eat("( force )");
            return Ok(Ddl::DropDatabase { name, if_exists, force });
        }
        if self.eat("tablegroup") {
            return Ok(Ddl::DropTableGroup { if_exists: self.eat("if exists"), name: self.name()? });
        }
        let kind = self.choose(&KINDS).ok_or_else(|| self.other_object("DROP"))?;
        if kind == ObjectKind::Index {
            self.eat("concurrently");
        }
        let if_exists = self.eat("if exists");
        let names = self.list(|parser| match parser.peek_at(1) {
            "." if kind == ObjectKind::Schema => parser.name().and_then(|_| Err(parser.unexpected())),
            _ => parser.object_name(),
        })?;
        Ok(Ddl::Drop { kind, names, if_exists, cascade: self.cascade() })
    }

    pub(super) fn truncate(&mut self) -> Result<Ddl> {
        self.eat("table");
        let tables = self.list(Self::relation)?;
        let restart_identity = !self.eat("continue identity") && self.eat("restart identity");
        Ok(Ddl::Truncate { tables, restart_identity, cascade: self.cascade() })
    }

    pub(super) fn alter(&mut self) -> Result<Ddl> {
        if self.eat("collation") {
            return self.alter_collation().map(Ddl::Collation);
        }
        if let Some(is_domain) = self.choose(&[("type", false), ("domain", true)]) {
            return self.alter_type(is_domain).map(Ddl::Type);
        }
        if self.eat("tablegroup") {
            let target = LayoutTarget::Group(self.name()?);
            return self.alter_layout(target, false)?.ok_or_else(|| self.unexpected());
        }
        let noun = self.peek().to_uppercase();
        let kind = self.choose(&KINDS).ok_or_else(|| self.other_object("ALTER"))?;
        let (if_exists, name) = (self.eat("if exists"), self.relation()?);
        if self.eat("rename to") {
            return Ok(Ddl::Rename { kind, name, if_exists, to: self.name()? });
        }
        if !matches!(kind, ObjectKind::Index | ObjectKind::Schema) && self.eat("set schema") {
            return Ok(Ddl::SetSchema { kind, name, if_exists, schema: self.name()? });
        }
        if matches!(kind, ObjectKind::Table | ObjectKind::Index) {
            let target = if kind == ObjectKind::Table { LayoutTarget::Table } else { LayoutTarget::Index };
            if let Some(ddl) = self.alter_layout(target(name.clone()), if_exists)? {
                return Ok(ddl);
            }
        }
        match kind {
            _ if self.at_end() => Err(self.unexpected()),
            ObjectKind::Table => {
                let actions =
                    if self.eat("rename") { vec![self.rename()?] } else { self.list(Self::table_action)? };
                Ok(Ddl::AlterTable { name, if_exists, actions })
            }
            _ if kind != ObjectKind::Index && self.eat("owner to") => {
                Ok(Ddl::OwnerTo { kind, name, if_exists, role: self.label()? })
            }
            ObjectKind::View if self.eat("rename") => {
                Ok(Ddl::AlterTable { name, if_exists, actions: vec![self.rename()?] })
            }
            ObjectKind::Sequence if !self.at("set") => {
                Ok(Ddl::AlterSequence { name, if_exists, options: self.sequence_options()? })
            }
            _ => Err(self.unsupported(format_args!("ALTER {noun} ... {}", self.peek().to_uppercase()))),
        }
    }

    fn rename(&mut self) -> Result<AlterTableAction> {
        let is_constraint = !self.eat("column") && self.eat("constraint");
        let from = self.name()?;
        self.expect("to")?;
        let to = self.name()?;
        Ok(if is_constraint {
            AlterTableAction::RenameConstraint { from, to }
        } else {
            AlterTableAction::RenameColumn { from, to }
        })
    }

    fn table_action(&mut self) -> Result<AlterTableAction> {
        Ok(if self.eat("add") {
            self.addition()?
        } else if self.eat("validate constraint") {
            AlterTableAction::ValidateConstraint(self.name()?)
        } else if self.eat("alter constraint") {
            let (name, timing) = (self.name()?, self.timing()?);
            self.refuse(&["enforced", "not enforced", "inherit", "no inherit"])?;
            AlterTableAction::AlterConstraint { name, timing }
        } else if HEAP_SETTINGS.iter().any(|phrase| self.eat(phrase)) {
            AlterTableAction::Tune(None)
        } else if self.eat("drop constraint") {
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            AlterTableAction::DropConstraint { name, if_exists, cascade: self.cascade() }
        } else if self.eat("drop column") || self.eat("drop") {
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            AlterTableAction::DropColumn { name, if_exists, cascade: self.cascade() }
        } else if self.eat("alter column") || self.eat("alter") {
            let name = self.name()?;
            if self.column_tuning()? {
                AlterTableAction::Tune(Some(name))
            } else {
                AlterTableAction::AlterColumn { name, change: self.column_change()? }
            }
        } else if self.at("set (") && self.eat("set") {
            AlterTableAction::SetOptions(self.options()?)
        } else if self.eat("reset") {
            AlterTableAction::ResetOptions(self.parenthesized_list(Self::setting_name)?)
        } else if self.eat("owner to") {
            AlterTableAction::OwnerTo(self.label()?)
        } else {
            return Err(self.other_change());
        })
    }

    fn other_change(&self) -> twill_types::Error {
        if !OTHER_CHANGES.contains(&self.peek()) {
            return self.unexpected();
        }
        self.unsupported(
            format!("ALTER TABLE ... {} {}", self.peek(), self.peek_at(1)).trim_end().to_uppercase(),
        )
    }

    fn addition(&mut self) -> Result<AlterTableAction> {
        if self.at_table_constraint() {
            return self.table_constraint().map(AlterTableAction::AddConstraint);
        }
        self.eat("column");
        let (if_not_exists, mut constraints) = (self.eat("if not exists"), Vec::new());
        Ok(AlterTableAction::AddColumn { column: self.column(&mut constraints)?, constraints, if_not_exists })
    }

    fn column_tuning(&mut self) -> Result<bool> {
        if ["set statistics", "set storage", "set compression"].iter().any(|phrase| self.eat(phrase)) {
            return self.value().map(|_| true);
        }
        if self.at("set (") || self.at("reset (") {
            self.advance();
            return self.options().map(|_| true);
        }
        Ok(false)
    }

    fn identity_changes(&mut self) -> Result<ColumnChange> {
        let (mut always, mut options) = (None, Vec::new());
        while self.at("restart") || self.eat("set") {
            match self.choose(&[("generated always", true), ("generated by default", false)]) {
                Some(said) => always = Some(said),
                None => options.push(self.sequence_option()?),
            }
        }
        Ok(ColumnChange::SetIdentity { always, options })
    }

    fn column_change(&mut self) -> Result<ColumnChange> {
        Ok(if let Some(not_null) = self.choose(&[("set not null", true), ("drop not null", false)]) {
            ColumnChange::NotNull(not_null)
        } else if self.eat("set default") {
            ColumnChange::Default(Some(self.sourced(Self::expr)?))
        } else if self.eat("drop default") {
            ColumnChange::Default(None)
        } else if self.eat("type") || self.eat("set data type") {
            let type_name = self.type_name()?;
            let collation = self.after("collate", Self::object_name)?;
            ColumnChange::Type {
                type_name,
                collation,
                using: self.after("using", |parser| parser.sourced(Self::expr))?,
            }
        } else if self.eat("add") {
            ColumnChange::AddIdentity(self.identity()?)
        } else if self.eat("drop identity") {
            ColumnChange::DropIdentity { if_exists: self.eat("if exists") }
        } else if self.eat("set expression as") {
            ColumnChange::SetExpression(self.parenthesized(|parser| parser.sourced(Self::expr))?)
        } else if self.eat("drop expression") {
            ColumnChange::DropExpression { if_exists: self.eat("if exists") }
        } else if self.at("restart") || self.at("set") {
            self.identity_changes()?
        } else {
            return Err(self.other_change());
        })
    }
}
