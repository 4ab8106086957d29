//! Domains and their checks.

use twill_catalog::{Domain, Object, ObjectId};
use twill_types::{DERIVED_ARRAY, Result, Type};

use super::collations::collation_id;
use super::output::{Output, rows};
use super::procedures::io_function;
use super::scope::Scope;
use super::types::{size_of, storage_of};

impl<'a> Scope<'a> {
    fn domains(&self) -> impl Iterator<Item = &'a Domain> {
        self.objects().filter_map(Object::as_domain)
    }

    pub fn domain_types(&self, out: &mut Output) -> Result<()> {
        let default = |domain: &Domain| {
            domain
                .default
                .as_ref()
                .map(|sql| self.binder.domain_text(sql, domain.ty, true, false))
                .transpose()
        };
        rows!(out, domain in self.domains() => {
            oid: domain.id,
            typname: domain.name.as_str(),
            typnamespace: domain.schema,
            typowner: self.catalog.owner(domain.id),
            typlen: size_of(domain.ty),
            typtype: "d",
            typcategory: domain.ty.category().to_string(),
            typisdefined: true,
            typdelim: ",",
            typalign: "i",
            typstorage: storage_of(domain.ty),
            typnotnull: domain.not_null.is_some(),
            typarray: domain.id | DERIVED_ARRAY,
            typbasetype: domain.base.map_or(domain.ty.oid().into(), |base| base.oid()),
            typtypmod: if domain.base.is_some() { -1 } else { domain.ty.modifier() },
            typcollation: collation_id(domain.collation, domain.ty),
            typdefaultbin: default(domain)?,
            typdefault: default(domain)?,
        });
        Ok(())
    }

    pub fn is_held_as_type(&self, table: ObjectId) -> bool {
        let mut held = self.catalog.dependents(table).flat_map(Object::held_types);
        held.any(|ty| twill_catalog::UserType::ids_in(ty).contains(&table))
    }

    /// The arrays of domains and of tables' row types. A table's is listed only if it is in use or asked for.
    pub fn derived_arrays(&self, out: &mut Output) -> Result<()> {
        let elements = Scope { key: self.key.map(|key| key ^ DERIVED_ARRAY), ..*self };
        let is_listed = |object: &&Object| match object {
            Object::Domain(_) => true,
            Object::Table(table) => self.key.is_some() || self.is_held_as_type(table.id),
            _ => false,
        };
        rows!(out, element in elements.objects().filter(is_listed) => {
            oid: element.id() | DERIVED_ARRAY,
            typname: format!("_{}", element.name()),
            typnamespace: element.schema(),
            typowner: self.catalog.owner(element.id()),
            typlen: -1,
            typtype: "b",
            typcategory: "A",
            typisdefined: true,
            typdelim: ",",
            typelem: element.id(),
            typinput: io_function(Type::TEXT_ARRAY, "in"),
            typoutput: io_function(Type::TEXT_ARRAY, "out"),
            typreceive: io_function(Type::TEXT_ARRAY, "recv"),
            typsend: io_function(Type::TEXT_ARRAY, "send"),
            typalign: "i",
            typstorage: "x",
            typtypmod: -1,
            typcollation: element.as_domain().map_or(0, |own| collation_id(own.collation, own.ty)),
        });
        Ok(())
    }

    pub fn domain_constraints(&self, out: &mut Output) -> Result<()> {
        let constraints = self.domains().flat_map(|domain| {
            let checks = domain.checks.iter().map(|check| (check.id, &check.name, Some(check)));
            checks
                .chain(domain.not_null.iter().map(|(id, name)| (*id, name, None)))
                .map(move |own| (domain, own))
        });
        rows!(out, (domain, (id, name, check)) in constraints => {
            oid: id,
            conname: name.as_str(),
            connamespace: domain.schema,
            contype: if check.is_some() { "c" } else { "n" },
            conenforced: true,
            convalidated: check.is_none_or(|check| !check.not_valid),
            contypid: domain.id,
            confupdtype: " ",
            confdeltype: " ",
            confmatchtype: " ",
            conislocal: true,
            conbin: check.map(|check| self.binder.domain_text(&check.condition, domain.ty, false, false)).transpose()?,
        });
        Ok(())
    }

    pub fn domain_check_definition(&self, id: ObjectId, pretty: bool) -> Result<Option<String>> {
        if self.domains().any(|domain| domain.not_null.as_ref().is_some_and(|(own, _)| *own == id)) {
            return Ok(Some("NOT NULL".to_owned()));
        }
        let found = self
            .domains()
            .find_map(|domain| Some((domain, domain.checks.iter().find(|check| check.id == id)?)));
        found
            .map(|(domain, check)| {
                let validity = if check.not_valid { " NOT VALID" } else { "" };
                Ok(format!(
                    "CHECK ({}){validity}",
                    self.binder.domain_text(&check.condition, domain.ty, false, pretty)?
                ))
            })
            .transpose()
    }
}
