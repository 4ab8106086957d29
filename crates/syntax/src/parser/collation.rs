//! CREATE, ALTER and DROP COLLATION.

use twill_types::Result;

use super::Parser;
use crate::ast::*;

impl Parser<'_> {
    pub(super) fn create_collation(&mut self) -> Result<CollationDdl> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.object_name()?);
        let from = self.after("from", Self::object_name)?;
        let options = if from.is_some() { Vec::new() } else { self.options()? };
        Ok(CollationDdl::Create { name, if_not_exists, from, options })
    }

    pub(super) fn alter_collation(&mut self) -> Result<CollationDdl> {
        let name = self.object_name()?;
        let change = if self.eat("rename to") {
            CollationChange::Rename(self.name()?)
        } else if self.eat("owner to") {
            CollationChange::Owner(self.label()?)
        } else if self.eat("set schema") {
            CollationChange::Schema(self.name()?)
        } else {
            self.expect("refresh version")?;
            CollationChange::RefreshVersion
        };
        Ok(CollationDdl::Alter { name, change })
    }

    pub(super) fn comment_on_collation(&mut self) -> Result<CollationDdl> {
        Ok(CollationDdl::Alter {
            name: self.object_name()?,
            change: CollationChange::Comment(self.comment_text()?),
        })
    }

    pub(super) fn comment_text(&mut self) -> Result<Option<String>> {
        self.expect("is")?;
        (!self.eat("null")).then(|| self.string()).transpose()
    }

    pub(super) fn drop_collation(&mut self) -> Result<CollationDdl> {
        let (if_exists, names) = (self.eat("if exists"), self.list(Self::object_name)?);
        Ok(CollationDdl::Drop { names, if_exists, cascade: self.cascade() })
    }
}
