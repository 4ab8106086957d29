//! CREATE, ALTER and DROP TYPE, each from after those words.

use twill_types::Result;

use super::Parser;
use crate::ast::{CreateDomain, TypeChange, TypeDdl};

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

    pub(super) fn create_domain(&mut self) -> Result<TypeDdl> {
        let name = self.object_name()?;
        self.eat("as");
        let mut domain = CreateDomain {
            name,
            base: self.type_name()?,
            not_null: false,
            default: None,
            checks: Vec::new(),
        };
        loop {
            let name = self.after("constraint", Self::name)?;
            if self.at("collate") {
                self.collation()?;
            } else if domain.default.is_none() && self.eat("default") {
                domain.default = Some(self.sourced(Self::restricted_expr)?);
            } else if self.eat("check") {
                domain.checks.push((name, self.parenthesized(|parser| parser.sourced(Self::expr))?));
            } else if self.eat("not null") {
                domain.not_null = true;
            } else if !self.eat("null") {
                return if name.is_some() {
                    Err(self.unexpected())
                } else {
                    Ok(TypeDdl::CreateDomain(Box::new(domain)))
                };
            }
        }
    }

    pub(super) fn alter_type(&mut self, is_domain: bool) -> Result<TypeDdl> {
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
            return Err(self.unsupported("this form of ALTER"));
        };
        Ok(TypeDdl::Alter { name, change, is_domain })
    }

    pub(super) fn drop_type(&mut self, is_domain: bool) -> Result<TypeDdl> {
        Ok(TypeDdl::Drop {
            is_domain,
            if_exists: self.eat("if exists"),
            names: self.list(Self::object_name)?,
            cascade: self.cascade(),
        })
    }
}
