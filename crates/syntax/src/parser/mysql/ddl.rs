//! MySQL's CREATE, ALTER, DROP, RENAME and TRUNCATE.

use twill_types::Result;

use crate::ast::*;
use crate::parser::Parser;
use crate::parser::table::placed;

const OTHER_OBJECTS: [&str; 9] =
    ["event", "function", "procedure", "trigger", "server", "tablespace", "fulltext", "spatial", "definer"];

impl Parser<'_> {
    /// `None` leaves the statement to the rules that both dialects share.
    pub(in crate::parser) fn mysql_ddl(&mut self) -> Result<Option<Ddl>> {
        let start = self.index;
        let found = match self.peek() {
            "create" if self.eat("create") => self.mysql_create()?,
            "alter" if self.eat("alter table") => Some(self.mysql_alter_table()?),
            "drop" if self.eat("drop") => self.mysql_drop()?,
            "rename" if self.eat("rename table") || self.eat("rename tables") => {
                let pair = |parser: &mut Self| {
                    Ok((parser.object_name()?, parser.expect("to").and_then(|()| parser.object_name())?))
                };
                Some(Ddl::Mysql(MysqlDdl::RenameTables(self.list(pair)?)))
            }
            "truncate" if self.eat("truncate table") || self.eat("truncate") => Some(Ddl::Truncate {
                tables: vec![self.object_name()?],
                restart_identity: true,
                cascade: false,
            }),
            _ => None,
        };
        if found.is_none() {
            self.index = start;
        }
        Ok(found)
    }

    fn mysql_create(&mut self) -> Result<Option<Ddl>> {
        if self.eat("database") || self.eat("schema") {
            let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
            let collation = self.default_collation()?;
            let _ = self.eat("default encryption = 'n'") || self.eat("encryption = 'n'");
            return Ok(Some(Ddl::Mysql(MysqlDdl::CreateDatabase { name, if_not_exists, collation })));
        }
        if let Some(temporary) = self.choose(&[("table", false), ("temporary table", true)]) {
            return self.mysql_create_table(temporary).map(|own| Some(Ddl::Mysql(own)));
        }
        if matches!(self.peek(), "unique" | "index" | "global" | "local") {
            let (unique, global) = (self.eat("unique"), self.index_scope());
            self.expect("index")?;
            let own = self.name()?;
            self.index_type()?;
            self.expect("on")?;
            let name = self.object_name()?;
            let changes = vec![self.mysql_index(&name, Some(own), unique, global)?];
            while self.building_option() {}
            return Ok(Some(Ddl::Mysql(MysqlDdl::AlterTable { name, changes })));
        }
        let or_replace = self.eat("or replace");
        self.choose(&[
            ("algorithm = undefined", ()),
            ("algorithm = merge", ()),
            ("algorithm = temptable", ()),
        ]);
        let _ = (self.eat("definer = current_user"), self.eat("( )"), self.eat("sql security definer"));
        self.refuse(&OTHER_OBJECTS)?;
        let (offset, is_invoker) = (self.offset(), self.eat("sql security invoker"));
        if !self.at("view") {
            return Ok(None);
        }
        let mut view = self.create_view(or_replace, false)?;
        if let Ddl::CreateView(view) = &mut view {
            let name = Name { text: "security_invoker".into(), offset };
            view.options.extend(is_invoker.then_some(NamedOption { name, value: OptionValue::Absent }));
        }
        Ok(Some(view))
    }

    fn mysql_create_table(&mut self, temporary: bool) -> Result<MysqlDdl> {
        let (if_not_exists, name) = (self.eat("if not exists"), placed(self.object_name()?, temporary)?);
        if let Some(is_wrapped) = self.choose(&[("like", false), ("( like", true)]) {
            let source = self.object_name()?;
            is_wrapped.then(|| self.expect(")")).transpose()?;
            return Ok(MysqlDdl::CreateTableLike { name, if_not_exists, source });
        }
        let mut changes = Vec::new();
        let has_elements = self.at("(") && !matches!(self.peek_at(1), "select" | "with" | "(");
        if has_elements {
            self.parenthesized_list(|parser| parser.table_element(&name, &mut changes))?;
        }
        let mut options = TableOptions::default();
        loop {
            if options.layout == Layout::Automatic {
                options.layout = self.layout()?;
            }
            if self.eat("tablegroup") {
                self.eat("=");
                options.group = Some(self.name()?);
            } else if self.at("with (") && self.eat("with") {
                options.with = self.options()?;
            } else if self.table_option(&mut changes)? {
                self.eat(",");
            } else {
                break;
            }
        }
        if has_elements && self.at_end() {
            return Ok(MysqlDdl::CreateTable { name, if_not_exists, changes, options });
        }
        self.refuse(&["ignore", "replace"])?;
        self.eat("as");
        let query = Box::new(self.query()?);
        if !changes.is_empty() {
            return Err(self.unsupported("CREATE TABLE with both definitions and a query"));
        }
        Ok(MysqlDdl::CreateTableAs { name, if_not_exists, options, query })
    }

    fn mysql_drop(&mut self) -> Result<Option<Ddl>> {
        if self.eat("database") || self.eat("schema") {
            return Ok(Some(Ddl::DropDatabase {
                if_exists: self.eat("if exists"),
                name: self.name()?,
                force: false,
            }));
        }
        if self.eat("index") {
            let changes = vec![TableChange::DropIndex(self.name()?)];
            let name = self.expect("on").and_then(|()| self.object_name())?;
            while self.building_option() {}
            return Ok(Some(Ddl::Mysql(MysqlDdl::AlterTable { name, changes })));
        }
        self.refuse(&OTHER_OBJECTS)?;
        let temporary = self.eat("temporary");
        let kinds = [("table", ObjectKind::Table), ("tables", ObjectKind::Table), ("view", ObjectKind::View)];
        let Some(kind) = self.choose(&kinds) else { return Ok(None) };
        let (if_exists, names) =
            (self.eat("if exists"), self.list(|parser| placed(parser.object_name()?, temporary))?);
        // MySQL reads the word and drops nothing more.
        self.cascade();
        Ok(Some(Ddl::Drop { kind, names, concurrently: false, if_exists, cascade: false }))
    }

    fn mysql_alter_table(&mut self) -> Result<Ddl> {
        let (name, mut changes) = (self.object_name()?, Vec::new());
        if let Some(ddl) = self.alter_layout(LayoutTarget::Table(name.clone()), false)? {
            return Ok(ddl);
        }
        if !self.at_end() {
            self.list(|parser| parser.table_change(&name, &mut changes))?;
        }
        Ok(Ddl::Mysql(MysqlDdl::AlterTable { name, changes }))
    }

    fn table_change(&mut self, table: &ObjectName, changes: &mut Vec<TableChange>) -> Result<()> {
        let renaming =
            |parser: &mut Self| Ok((parser.name()?, parser.expect("to").and_then(|()| parser.name())?));
        let offset = self.offset();
        let change = if self.eat("add") {
            self.eat("column");
            return match self.at("(") {
                true => self.parenthesized_list(|parser| parser.table_element(table, changes)).map(drop),
                false => self.table_element(table, changes),
            };
        } else if let Some(renames) = self.choose(&[("modify", false), ("change", true)]) {
            self.eat("column");
            let old = renames.then(|| self.name()).transpose()?;
            let column = self.column_element(table, changes)?;
            TableChange::Redefine(old.unwrap_or_else(|| column.definition.name.clone()), column)
        } else if self.eat("drop primary key") {
            TableChange::DropIndex(Name { text: "PRIMARY".into(), offset })
        } else if self.eat("drop index") || self.eat("drop key") {
            TableChange::DropIndex(self.name()?)
        } else if self.eat("drop foreign key") || self.eat("drop check") || self.eat("drop constraint") {
            TableChange::DropConstraint(self.name()?)
        } else if self.eat("drop column") || self.eat("drop") {
            let name = self.name()?;
            self.cascade();
            TableChange::DropColumn(name)
        } else if self.eat("rename column") {
            renaming(self).map(|(from, to)| TableChange::RenameColumn(from, to))?
        } else if self.eat("rename index") || self.eat("rename key") {
            renaming(self).map(|(from, to)| TableChange::RenameIndex(from, to))?
        } else if self.eat("rename to") || self.eat("rename as") || self.eat("rename") {
            TableChange::Rename(self.object_name()?)
        } else if self.eat("convert to") {
            TableChange::Convert(self.default_collation()?.ok_or_else(|| self.unexpected())?)
        } else if self.at("alter") {
            self.refuse(&["alter index", "alter check", "alter constraint"])?;
            let _ = (self.eat("alter"), self.eat("column"));
            let name = self.name()?;
            self.refuse(&["set visible", "set invisible"])?;
            let sets = self.expect_one(&[("set default", true), ("drop default", false)])?;
            TableChange::SetDefault(name, sets.then(|| self.default_value()).transpose()?)
        } else if self.building_option()
            || ["force", "enable keys", "disable keys"].iter().any(|own| self.eat(own))
        {
            return Ok(());
        } else if self.table_option(changes)? {
            while self.table_option(changes)? {}
            return Ok(());
        } else {
            self.refuse(&["order by", "remove partitioning", "discard", "import"])?;
            return Err(self.unexpected());
        };
        changes.push(change);
        Ok(())
    }

    /// ALGORITHM and LOCK, which say how MySQL is to make a change and not what it is.
    fn building_option(&mut self) -> bool {
        let is_found = self.eat("algorithm") || self.eat("lock");
        if is_found {
            self.eat("=");
            self.advance();
        }
        is_found
    }
}
