//! ALTER, DROP and TRUNCATE.

use twill_types::Result;

use super::Parser;
use crate::ast::*;

pub(super) const KINDS: [(&str, ObjectKind); 5] = [
    ("table", ObjectKind::Table),
    ("index", ObjectKind::Index),
    ("view", ObjectKind::View),
    ("sequence", ObjectKind::Sequence),
    ("schema", ObjectKind::Schema),
];

/// How PostgreSQL's other changes to a table or column start.
const OTHER_CHANGES: [&str; 7] = ["attach", "depends", "detach", "disable", "enable", "not", "of"];

/// Scripts that can be run again start by dropping such things.
const ABSENT: [(&str, &str); 6] = [
    ("aggregate if exists", "DROP AGGREGATE"),
    ("function if exists", "DROP FUNCTION"),
    ("materialized view if exists", "DROP MATERIALIZED VIEW"),
    ("procedure if exists", "DROP PROCEDURE"),
    ("rule if exists", "DROP RULE"),
    ("trigger if exists", "DROP TRIGGER"),
];

impl Parser<'_> {
    pub(super) fn drop(&mut self) -> Result<Ddl> {
        if self.eat("collation") {
            return self.drop_collation().map(Ddl::Collation);
        }
        if self.eat("extension") {
            return self.drop_extension().map(Ddl::Extension);
        }
        if let Some(is_domain) = self.choose(&[("type", false), ("domain", true)]) {
            return self.drop_type(is_domain).map(Ddl::Type);
        }
        if self.eat("database") {
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            let force = self.eat("with ( force )") || self.eat("( force )");
            return Ok(Ddl::DropDatabase { name, if_exists, force });
        }
        if self.eat("statistics") {
            return self.drop_statistics().map(Ddl::Statistics);
        }
        if self.eat("tablegroup") {
            return Ok(Ddl::DropTableGroup { if_exists: self.eat("if exists"), name: self.name()? });
        }
        if let Some(command) = self.choose(&ABSENT) {
            while !self.at_end() {
                self.advance();
            }
            return Ok(Ddl::DropAbsent(command));
        }
        let kind = self.choose(&KINDS).ok_or_else(|| self.other_object("DROP"))?;
        let concurrently = kind == ObjectKind::Index && self.eat("concurrently");
        let if_exists = self.eat("if exists");
        let names = self.list(|parser| match parser.peek_at(1) {
            "." if kind == ObjectKind::Schema => parser.name().and_then(|_| Err(parser.unexpected())),
            _ => parser.object_name(),
        })?;
        Ok(Ddl::Drop { kind, names, concurrently, if_exists, cascade: self.cascade() })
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
        if self.eat("extension") {
            return self.alter_extension().map(Ddl::Extension);
        }
        if let Some(is_domain) = self.choose(&[("type", false), ("domain", true)]) {
            return self.alter_type(is_domain).map(Ddl::Type);
        }
        if self.eat("tablegroup") {
            let target = LayoutTarget::Group(self.name()?);
            return self.alter_layout(target, false)?.ok_or_else(|| self.unexpected());
        }
        if self.eat("statistics") {
            return self.alter_statistics().map(Ddl::Statistics);
        }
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
            ObjectKind::Schema => {
                Ok(Ddl::SchemaOwner { name, role: self.expect("owner to").and_then(|()| self.label())? })
            }
            ObjectKind::Sequence if !matches!(self.peek(), "set" | "owner") => {
                Ok(Ddl::AlterSequence { name, if_exists, options: self.sequence_options()? })
            }
            _ => {
                let actions =
                    if self.eat("rename") { vec![self.rename()?] } else { self.list(Self::table_action)? };
                Ok(Ddl::AlterTable { kind, name, if_exists, actions })
            }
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
            let (name, change) = (self.name()?, self.constraint_attributes(true)?);
            if change.not_valid {
                return Err(self.unsupported("altering a constraint to be NOT VALID"));
            }
            AlterTableAction::AlterConstraint { name, change }
        } else if self.eat("inherit") {
            AlterTableAction::Inherit(self.object_name()?)
        } else if self.eat("no inherit") {
            AlterTableAction::NoInherit(self.object_name()?)
        } else if let Some(tuning) = self.tuning()? {
            AlterTableAction::Tune(tuning)
        } else if let Some(action) = self.switch()? {
            action
        } else if self.eat("drop constraint") {
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            AlterTableAction::DropConstraint { name, if_exists, cascade: self.cascade() }
        } else if self.eat("drop column") || self.eat("drop") {
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            AlterTableAction::DropColumn { name, if_exists, cascade: self.cascade() }
        } else if self.eat("alter column") || self.eat("alter") {
            // An index's columns go by number.
            let name = match self.kind() {
                crate::lexer::Kind::Integer => {
                    Name { offset: self.offset(), text: self.advance().to_owned() }
                }
                _ => self.name()?,
            };
            match self.column_tuning()? {
                Some(tuning) => AlterTableAction::TuneColumn(name, tuning),
                None => AlterTableAction::AlterColumn { name, change: self.column_change()? },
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
        Ok(AlterTableAction::AddColumn {
            column: Box::new(self.column(&mut constraints)?),
            constraints,
            if_not_exists,
        })
    }

    /// ENABLE, DISABLE and FORCE.
    fn switch(&mut self) -> Result<Option<AlterTableAction>> {
        let security = self.choose(&[
            ("enable row level security", (false, true)),
            ("disable row level security", (false, false)),
            ("force row level security", (true, true)),
            ("no force row level security", (true, false)),
        ]);
        if let Some((force, on)) = security {
            return Ok(Some(AlterTableAction::RowSecurity { force, on }));
        }
        if self.eat("enable always trigger") || self.eat("enable replica trigger") {
            return Ok(Some(AlterTableAction::Triggers { which: Triggers::Named(self.name()?), on: true }));
        }
        let Some(on) = self.choose(&[("enable trigger", true), ("disable trigger", false)]) else {
            return Ok(None);
        };
        let which = match self.choose(&[("all", true), ("user", false)]) {
            Some(true) => Triggers::All,
            Some(false) => Triggers::User,
            None => Triggers::Named(self.name()?),
        };
        Ok(Some(AlterTableAction::Triggers { which, on }))
    }

    fn tuning(&mut self) -> Result<Option<Tuning>> {
        Ok(Some(if let Some(is_logged) = self.choose(&[("set logged", true), ("set unlogged", false)]) {
            Tuning::Logged(is_logged)
        } else if self.eat("set without cluster") {
            Tuning::ClusterOn(None)
        } else if self.eat("cluster on") {
            Tuning::ClusterOn(Some(self.name()?))
        } else if self.eat("replica identity") {
            let plain = [
                ("default", &ReplicaIdentity::Default),
                ("nothing", &ReplicaIdentity::Nothing),
                ("full", &ReplicaIdentity::Full),
            ];
            Tuning::ReplicaIdentity(match self.choose(&plain) {
                Some(identity) => identity.clone(),
                None => ReplicaIdentity::Index(self.expect("using index").and_then(|()| self.name())?),
            })
        } else if self.eat("set tablespace") {
            self.default_tablespace().map(|()| Tuning::Nothing)?
        } else if self.eat("set access method") {
            match self.label()? {
                name if matches!(name.text.as_str(), "heap" | "default") => Tuning::Nothing,
                name => twill_types::bail!(UNDEFINED_OBJECT, "access method \"{name}\" does not exist"),
            }
        } else if self.eat("set without oids") {
            Tuning::Nothing
        } else {
            return Ok(None);
        }))
    }

    fn column_tuning(&mut self) -> Result<Option<ColumnTuning>> {
        Ok(Some(if self.eat("set statistics") {
            ColumnTuning::Statistics(self.statistics_target()?)
        } else if self.eat("set storage") {
            ColumnTuning::Storage(self.label()?)
        } else if self.eat("set compression") {
            ColumnTuning::Compression(self.label()?)
        } else if self.at("set (") && self.eat("set") {
            ColumnTuning::SetOptions(self.options()?)
        } else if self.eat("reset") {
            ColumnTuning::ResetOptions(self.parenthesized_list(Self::setting_name)?)
        } else {
            return Ok(None);
        }))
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
