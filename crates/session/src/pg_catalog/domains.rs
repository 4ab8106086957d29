//! Domains and their checks.

use twill_catalog::{Domain, Object, ObjectId};
use twill_types::Result;

use super::output::{Output, rows};
use super::scope::Scope;
use super::types::{collation_of, size_of, storage_of};

impl<'a> Scope<'a> {
    fn domains(&self) -> impl Iterator<Item = &'a Domain> {
        self.objects().filter_map(Object::as_domain)
    }

    pub fn domain_types(&self, out: &mut Output) -> Result<()> {
        let default = |domain: &Domain| {
            domain.default.as_ref().map(|sql| self.binder.domain_text(sql, domain.ty)).transpose()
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
            typnotnull: domain.not_null,
            typbasetype: domain.ty.oid(),
            typtypmod: domain.ty.modifier(),
            typcollation: collation_of(domain.ty),
            typdefaultbin: default(domain)?,
            typdefault: default(domain)?,
        });
        Ok(())
    }

    pub fn domain_constraints(&self, out: &mut Output) -> Result<()> {
        let checks = self.domains().flat_map(|domain| domain.checks.iter().map(move |check| (domain, check)));
        rows!(out, (domain, check) in checks => {
            oid: check.id,
            conname: check.name.as_str(),
            connamespace: domain.schema,
            contype: "c",
            conenforced: true,
            convalidated: true,
            contypid: domain.id,
            confupdtype: " ",
            confdeltype: " ",
            confmatchtype: " ",
            conislocal: true,
            conbin: self.binder.domain_text(&check.condition, domain.ty)?,
        });
        Ok(())
    }

    pub fn domain_check_definition(&self, id: ObjectId) -> Result<Option<String>> {
        let found = self
            .domains()
            .find_map(|domain| Some((domain, domain.checks.iter().find(|check| check.id == id)?)));
        found
            .map(|(domain, check)| {
                Ok(format!("CHECK ({})", self.binder.domain_text(&check.condition, domain.ty)?))
            })
            .transpose()
    }
}
