//! CREATE, ALTER and DROP TYPE, each from after those words.

use twill_types::Result;

use super::Parser;
use crate::ast::{CreateDomain, DomainChange, FieldChange, Name, TypeChange, TypeDdl, TypeName};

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
        let fields =
            if self.eat("( )") { Vec::new() } else { self.parenthesized_list(Self::field_definition)? };
        Ok(TypeDdl::CreateComposite { name, fields })
    }

    pub(super) fn create_domain(&mut self) -> Result<TypeDdl> {
        let name = self.object_name()?;
        self.eat("as");
        let mut domain = CreateDomain {
            name,
            base: self.type_name()?,
            collation: None,
            not_null: None,
            default: None,
            checks: Vec::new(),
        };
        let mut says_null = false;
        loop {
            let name = self.after("constraint", Self::name)?;
            if self.at("collate") {
                domain.collation = Some(self.collation()?);
            } else if domain.default.is_none() && self.eat("default") {
                domain.default = Some(self.sourced(Self::restricted_expr)?);
            } else if self.eat("check") {
                domain.checks.push((name, self.parenthesized(|parser| parser.sourced(Self::expr))?));
            } else if self.eat("not null") {
                domain.not_null = Some(name);
            } else if self.eat("null") {
                says_null = true;
            } else if says_null && domain.not_null.is_some() {
                twill_types::bail!(SYNTAX_ERROR, "conflicting NULL/NOT NULL constraints");
            } else {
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
        } else if self.eat("set schema") {
            TypeChange::SetSchema(self.name()?)
        } else if is_domain {
            TypeChange::Domain(Box::new(self.domain_change()?))
        } else {
            self.refuse(&["set ("])?;
            TypeChange::Fields(self.list(Self::field_change)?)
        };
        Ok(TypeDdl::Alter { name, change, is_domain })
    }

    fn field_definition(&mut self) -> Result<(Name, TypeName)> {
        Ok((self.name()?, self.field_type()?))
    }

    fn field_type(&mut self) -> Result<TypeName> {
        let ty = self.type_name()?;
        if self.at("collate") { Err(self.unsupported("COLLATE on a field")) } else { Ok(ty) }
    }

    /// Its CASCADE is about typed tables, of which there are none.
    fn field_change(&mut self) -> Result<FieldChange> {
        let change = if self.eat("add attribute") {
            self.field_definition().map(|(name, ty)| FieldChange::Add(name, ty))?
        } else if self.eat("drop attribute") {
            FieldChange::Drop { if_exists: self.eat("if exists"), name: self.name()? }
        } else if self.eat("rename attribute") {
            self.renaming().map(|(from, to)| FieldChange::Rename { from, to })?
        } else {
            let name = self.expect("alter attribute").and_then(|()| self.name())?;
            self.eat("set data");
            FieldChange::Retype(name, self.expect("type").and_then(|()| self.field_type())?)
        };
        self.cascade();
        Ok(change)
    }

    fn renaming(&mut self) -> Result<(Name, Name)> {
        Ok((self.name()?, self.expect("to").and_then(|()| self.name())?))
    }

    fn domain_change(&mut self) -> Result<DomainChange> {
        Ok(if self.eat("set not null") {
            DomainChange::AddNotNull(None)
        } else if self.eat("drop not null") {
            DomainChange::DropNotNull
        } else if self.at("set default") || self.eat("drop default") {
            DomainChange::Default(self.after("set default", |parser| parser.sourced(Self::expr))?)
        } else if self.eat("drop constraint") {
            let change = DomainChange::DropCheck { if_exists: self.eat("if exists"), name: self.name()? };
            self.cascade();
            change
        } else if self.eat("rename constraint") {
            self.renaming().map(|(from, to)| DomainChange::RenameCheck { from, to })?
        } else if self.eat("validate constraint") {
            DomainChange::Validate(self.name()?)
        } else {
            let name = self.expect("add").and_then(|()| self.after("constraint", Self::name))?;
            if self.eat("not null") {
                return Ok(DomainChange::AddNotNull(name));
            }
            self.expect("check")?;
            let condition = self.parenthesized(|parser| parser.sourced(Self::expr))?;
            DomainChange::AddCheck { name, condition, not_valid: self.eat("not valid") }
        })
    }

    /// From after COMMENT ON, if it is about a type.
    pub(super) fn comment_on_type(&mut self) -> Result<Option<TypeDdl>> {
        let is_on_check =
            self.at("constraint") && self.peek_at(3) == "domain" && !matches!(self.peek_at(4), "is" | ".");
        let constraint = if is_on_check { self.after("constraint", Self::name)? } else { None };
        if is_on_check {
            self.expect("on")?;
        }
        let Some(is_domain) = self.choose(&[("type", false), ("domain", true)]) else {
            return Ok(None);
        };
        let name = self.object_name()?;
        Ok(Some(TypeDdl::Alter {
            name,
            change: TypeChange::Comment { constraint, text: self.comment_text()? },
            is_domain,
        }))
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
