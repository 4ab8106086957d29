//! REINDEX, CLUSTER and extended statistics.

use twill_types::Result;
use twill_types::text::parse_bool;

use super::Parser;
use crate::ast::*;

impl Parser<'_> {
    pub(super) fn reindex(&mut self) -> Result<Ddl> {
        let options = if self.at("(") { self.options()? } else { Vec::new() };
        let kinds = [
            ("index", Some(ObjectKind::Index)),
            ("table", Some(ObjectKind::Table)),
            ("schema", Some(ObjectKind::Schema)),
            ("database", None),
            ("system", None),
        ];
        let kind = self.expect_one(&kinds)?;
        let is_off =
            |value: &OptionValue| matches!(value, OptionValue::Text(text) if parse_bool(text) == Some(false));
        let concurrently = self.eat("concurrently")
            || options.iter().any(|option| option.name.text == "concurrently" && !is_off(&option.value));
        let name = (kind.is_some() || !self.at_end()).then(|| self.object_name()).transpose()?;
        Ok(Ddl::Reindex { target: kind.zip(name), concurrently })
    }

    pub(super) fn cluster(&mut self) -> Result<Ddl> {
        if self.at("(") {
            self.options()?;
        }
        self.eat("verbose");
        if self.at_end() {
            return Ok(Ddl::Cluster(None));
        }
        if self.peek_at(1) == "on" {
            let index = self.name()?;
            self.advance();
            return Ok(Ddl::Cluster(Some((self.object_name()?, Some(index)))));
        }
        Ok(Ddl::Cluster(Some((self.object_name()?, self.after("using", Self::name)?))))
    }

    pub(super) fn create_statistics(&mut self) -> Result<StatisticsDdl> {
        let if_not_exists = self.eat("if not exists");
        let name = (if_not_exists || self.is_name()).then(|| self.object_name()).transpose()?;
        let kinds = self.optional_names()?;
        self.expect("on")?;
        let keys = self.list(Self::index_column)?;
        self.expect("from")?;
        Ok(StatisticsDdl::Create { name, if_not_exists, kinds, keys, table: self.relation()? })
    }

    pub(super) fn alter_statistics(&mut self) -> Result<StatisticsDdl> {
        let (if_exists, name) = (self.eat("if exists"), self.object_name()?);
        if self.at("set schema") {
            return Err(self.unsupported("statistics outside their table's schema"));
        }
        let change = if self.eat("rename to") {
            StatisticsChange::Rename(self.name()?)
        } else if self.eat("owner to") {
            StatisticsChange::OwnerTo(self.label()?)
        } else {
            self.expect("set statistics")?;
            StatisticsChange::Target(self.statistics_target()?)
        };
        Ok(StatisticsDdl::Alter { name, if_exists, change })
    }

    pub(super) fn statistics_target(&mut self) -> Result<i64> {
        if self.eat("default") { Ok(-1) } else { self.bigint() }
    }

    pub(super) fn drop_statistics(&mut self) -> Result<StatisticsDdl> {
        let (if_exists, names) = (self.eat("if exists"), self.list(Self::object_name)?);
        self.cascade();
        Ok(StatisticsDdl::Drop { names, if_exists })
    }
}
