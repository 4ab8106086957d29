//! CREATE, ALTER and DROP TYPE, each from after those words.

use twill_types::Result;

use super::Parser;
use crate::ast::{TypeChange, TypeDdl};

impl Parser<'_> {
    pub(super) fn create_type(&mut self) -> Result<TypeDdl> {
        let name = self.object_name()?;
        if self.eat("as enum") {
            let labels = if self.eat("( )") { Vec::new() } else { self.parenthesized_list(Self::string)? };
            return Ok(TypeDdl::CreateEnum { name, labels });
        }
        if !self.at("as (") {
            return Err(self.unsupported("a type other than an enum or composite"));
        }
        self.advance();
        let fields = if self.eat("( )") { Vec::new() } else { self.column_definitions()? };
        Ok(TypeDdl::CreateComposite { name, fields })
    }

    pub(super) fn alter_type(&mut self) -> Result<TypeDdl> {
        let name = self.object_name()?;
        let change = if self.eat("add value") {
            let (if_not_exists, label) = (self.eat("if not exists"), self.string()?);
            let side = self.choose(&[("before", false), ("after", true)]);
            let neighbor = side.map(|after| self.string().map(|label| (after, label))).transpose()?;
            TypeChange::AddLabel { label, if_not_exists, neighbor }
        } else if self.eat("rename value") {
            let from = self.string()?;
            self.expect("to")?;
            TypeChange::RenameLabel { from, to: self.string()? }
        } else if self.eat("rename to") {
            TypeChange::Rename(self.name()?)
        } else if self.eat("owner to") {
            TypeChange::Owner(self.label()?)
        } else {
            return Err(self.unsupported("this form of ALTER TYPE"));
        };
        Ok(TypeDdl::Alter { name, change })
    }

    pub(super) fn drop_type(&mut self) -> Result<TypeDdl> {
        Ok(TypeDdl::Drop {
            if_exists: self.eat("if exists"),
            names: self.list(Self::object_name)?,
            cascade: self.cascade(),
        })
    }
}
