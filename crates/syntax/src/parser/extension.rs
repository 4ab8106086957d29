//! CREATE, ALTER and DROP EXTENSION.

use twill_types::Result;

use super::Parser;
use crate::ast::*;

impl Parser<'_> {
    pub(super) fn create_extension(&mut self) -> Result<ExtensionDdl> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
        self.eat("with");
        let mut schema = None;
        while !self.at_end() {
            if self.eat("schema") {
                schema = Some(self.name()?);
            } else if self.after("version", Self::value)?.is_none() {
                self.expect("cascade")?;
            }
        }
        Ok(ExtensionDdl::Create { name, if_not_exists, schema })
    }

    pub(super) fn alter_extension(&mut self) -> Result<ExtensionDdl> {
        let (name, schema) = (self.name()?, self.after("set schema", Self::name)?);
        if schema.is_none() {
            self.refuse(&["add", "drop"])?;
            self.expect("update")?;
            self.after("to", Self::value)?;
        }
        Ok(ExtensionDdl::Alter { name, schema })
    }

    pub(super) fn comment_on_extension(&mut self) -> Result<ExtensionDdl> {
        Ok(ExtensionDdl::Comment { name: self.name()?, text: self.comment_text()? })
    }

    pub(super) fn drop_extension(&mut self) -> Result<ExtensionDdl> {
        let (if_exists, names) = (self.eat("if exists"), self.list(Self::name)?);
        Ok(ExtensionDdl::Drop { names, if_exists, cascade: self.cascade() })
    }
}
