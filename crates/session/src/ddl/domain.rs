//! CREATE and ALTER DOMAIN.

use std::collections::BTreeSet;
use std::sync::Arc;

use twill_catalog::{Column, Domain, DomainCheck, Object, ObjectId, Table};
use twill_planner::Declared;
use twill_syntax::ast::{CreateDomain, DomainChange, Expr, Name, ObjectName, Sourced, TypeChange};
use twill_types::{Collation, DomainUse, Result, bail, error};

use super::table::check_storable;
use crate::session::State;

/// The most domains that one may build on.
const MAX_BASES: usize = 100;

fn check_place(domain: &Domain, name: &Name) -> Result<usize> {
    let place = domain.checks.iter().position(|check| check.name == name.text);
    place.ok_or_else(|| {
        error!(UNDEFINED_OBJECT, "constraint \"{name}\" of domain \"{}\" does not exist", domain.name)
    })
}

fn is_not_null(domain: &Domain, name: &str) -> bool {
    domain.not_null.as_ref().is_some_and(|(_, own)| own == name)
}

/// For a new constraint.
fn constraint_name(domain: &Domain, given: Option<&Name>, label: &str) -> Result<String> {
    let is_free = |name: &str| !is_not_null(domain, name) && domain.checks.iter().all(|own| own.name != name);
    match given {
        Some(name) if is_free(&name.text) => Ok(name.text.clone()),
        Some(name) => {
            bail!(DUPLICATE_OBJECT, "constraint \"{name}\" for domain \"{}\" already exists", domain.name)
        }
        None => super::choose_name(&domain.name, &[], label, |name| Ok(is_free(name))),
    }
}

impl State {
    fn domain(&self, id: ObjectId) -> Option<Domain> {
        self.schema().catalog.get(id)?.as_domain().cloned()
    }

    /// The one that is named, or else the domain's.
    pub(super) fn declared_collation(
        &self,
        name: Option<&ObjectName>,
        (ty, domain): Declared,
    ) -> Result<Collation> {
        match domain.filter(|_| name.is_none()).and_then(|own| self.domain(own.id)) {
            Some(domain) => Ok(domain.collation),
            None => self.locked_collation(name, ty),
        }
    }

    pub(super) fn create_domain(&self, create: &CreateDomain) -> Result<()> {
        let (schema, name) = (self.place_for_type(&create.name)?, create.name.name.clone());
        let (ty, base) = self.locked_declared(&create.base)?;
        check_storable(&name, ty)
            .map_err(|_| error!(DATATYPE_MISMATCH, "\"{ty}\" is not a valid base type for a domain"))?;
        if std::iter::successors(base, |own| self.domain(own.id)?.base).count() > MAX_BASES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "domains can be nested at most {MAX_BASES} levels deep");
        }
        let mut domain = Domain {
            id: self.new_id()?,
            schema,
            name,
            ty,
            base,
            collation: self.declared_collation(create.collation.as_ref(), (ty, base))?,
            comment: None,
            not_null: None,
            default: base.filter(|own| !own.is_array).and_then(|own| self.domain(own.id)?.default),
            checks: Vec::new(),
        };
        if let Some(name) = &create.not_null {
            self.add_domain_not_null(&mut domain, name.as_ref())?;
        }
        if create.default.is_some() {
            self.set_domain_default(&mut domain, create.default.as_ref())?;
        }
        for (name, condition) in &create.checks {
            self.add_domain_check(&mut domain, name.as_ref(), condition, false)?;
        }
        self.put_domain(domain)
    }

    /// Its checks are tested in the order of their names.
    fn put_domain(&self, mut domain: Domain) -> Result<()> {
        domain.checks.sort_by(|a, b| a.name.cmp(&b.name));
        let (ty, declared) = (domain.ty, DomainUse { id: domain.id, is_array: false });
        self.put(Object::Domain(Arc::new(domain)));
        // A check that casts to its own domain would never end.
        self.with_binder(|binder| binder.stored_rules(ty, Some(declared))).map(drop)
    }

    fn set_domain_default(&self, domain: &mut Domain, source: Option<&Sourced<Expr>>) -> Result<()> {
        let column = Column::new(domain.name.clone(), domain.ty);
        domain.default = source
            .map(|source| self.store_sql(|binder| binder.store_default(source, &column)))
            .transpose()?;
        Ok(())
    }

    fn add_domain_not_null(&self, domain: &mut Domain, name: Option<&Name>) -> Result<()> {
        if domain.not_null.is_none() {
            let name = constraint_name(domain, name, "not_null")?;
            domain.not_null = Some((self.new_id()?, name));
        }
        Ok(())
    }

    fn add_domain_check(
        &self,
        domain: &mut Domain,
        name: Option<&Name>,
        source: &Sourced<Expr>,
        not_valid: bool,
    ) -> Result<()> {
        let name = constraint_name(domain, name, "check")?;
        let condition = self.store_sql(|binder| binder.store_domain_check(source, domain.ty))?;
        domain.checks.push(DomainCheck { id: self.new_id()?, name, condition, not_valid, comment: None });
        Ok(())
    }

    pub(super) fn alter_domain(&self, mut domain: Domain, change: &TypeChange) -> Result<()> {
        match change {
            TypeChange::Rename(to) => domain.name.clone_from(&to.text),
            TypeChange::Comment { constraint: None, text } => domain.comment.clone_from(text),
            TypeChange::Comment { constraint: Some(name), text } => {
                let place = check_place(&domain, name)?;
                domain.checks[place].comment.clone_from(text);
            }
            TypeChange::Domain(change) => return self.constrain_domain(domain, change),
            _ => bail!(WRONG_OBJECT_TYPE, "{} is a domain", domain.name),
        }
        self.put_domain(domain)
    }

    fn constrain_domain(&self, mut domain: Domain, change: &DomainChange) -> Result<()> {
        let (tables, mut is_stricter) = (self.tables_using(domain.id)?, false);
        match change {
            DomainChange::Default(source) => self.set_domain_default(&mut domain, source.as_ref())?,
            DomainChange::AddNotNull(name) => {
                is_stricter = domain.not_null.is_none();
                self.add_domain_not_null(&mut domain, name.as_ref())?;
            }
            DomainChange::DropNotNull => domain.not_null = None,
            DomainChange::AddCheck { name, condition, not_valid } => {
                self.add_domain_check(&mut domain, name.as_ref(), condition, *not_valid)?;
                is_stricter = !not_valid;
            }
            DomainChange::DropCheck { name, if_exists } => match check_place(&domain, name) {
                Ok(place) => drop(domain.checks.remove(place)),
                Err(_) if is_not_null(&domain, &name.text) => domain.not_null = None,
                Err(missing) => self.skip_or_fail(*if_exists, missing)?,
            },
            DomainChange::RenameCheck { from, to } => {
                let (place, name) = (check_place(&domain, from), constraint_name(&domain, Some(to), "")?);
                match &mut domain.not_null {
                    Some((_, own)) if *own == from.text => *own = name,
                    _ => domain.checks[place?].name = name,
                }
            }
            DomainChange::Validate(name) => {
                let place = check_place(&domain, name)?;
                is_stricter = std::mem::take(&mut domain.checks[place].not_valid);
            }
        }
        self.put_domain(domain)?;
        tables.iter().filter(|_| is_stricter).try_for_each(|table| {
            self.validate_domains(table, table.live_columns().map(|(position, _)| position))
        })
    }

    /// Those that may hold values of a domain, locked.
    fn tables_using(&self, domain: ObjectId) -> Result<Vec<Arc<Table>>> {
        let (mut waiting, mut seen, mut tables) = (vec![domain], BTreeSet::new(), Vec::new());
        while let Some(id) = waiting.pop() {
            for user in self.locked_users(id)?.into_iter().filter(|user| seen.insert(user.id())) {
                match user {
                    Object::Domain(own) => waiting.push(own.id),
                    Object::Table(table) => tables.push(table),
                    _ => {}
                }
            }
        }
        Ok(tables)
    }

    /// Tests the values that these columns hold, and reads no row unless they have domains in them.
    pub(super) fn validate_domains(
        &self,
        table: &Table,
        positions: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        let mut all = Vec::new();
        for position in positions {
            let column = &table.columns[position];
            let rules = self.with_binder(|binder| binder.stored_rules(column.ty, column.domain))?;
            all.extend((!rules.is_empty()).then_some((position, rules)));
        }
        if all.is_empty() {
            return Ok(());
        }
        self.for_each_row(table, 0, &mut |frame, context| {
            all.iter().try_for_each(|(position, rules)| {
                let name = &table.columns[*position].name;
                rules.enforce(&frame.columns[*position], context).map_err(|error| {
                    error
                        .detail(format!("Column \"{name}\" of table \"{}\" holds such a value.", table.name))
                        .table(&table.name)
                        .column(name)
                })
            })
        })
    }
}
