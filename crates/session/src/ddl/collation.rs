//! CREATE, ALTER and DROP COLLATION, and the collations that databases and columns are given.

use twill_catalog::{Object, ObjectId, UserCollation};
use twill_syntax::ast::{CollationChange, CollationDdl, NamedOption, ObjectName, OptionValue};
use twill_txn::TableLock;
use twill_types::{Collation, CollationDefinition, CollationRules, Error, Result, Type, bail, error};

use crate::session::State;

pub(super) fn command_of(ddl: &CollationDdl) -> &'static str {
    match ddl {
        CollationDdl::Create { .. } => "CREATE COLLATION",
        CollationDdl::Alter { change: CollationChange::Comment(_), .. } => "COMMENT",
        CollationDdl::Alter { .. } => "ALTER COLLATION",
        CollationDdl::Drop { .. } => "DROP COLLATION",
    }
}

pub(super) fn option_text<'a>(options: &'a [NamedOption], name: &str) -> Option<&'a str> {
    let option = options.iter().find(|option| option.name.text == name)?;
    Some(if let OptionValue::Text(text) = &option.value { text } else { "true" })
}

/// What the options of CREATE COLLATION or CREATE DATABASE say of the locale, if anything.
pub(super) fn locale_in(options: &[NamedOption]) -> Result<Option<CollationDefinition>> {
    let text = |name| option_text(options, name);
    let provider = text("provider").or(text("locale_provider")).unwrap_or("libc").to_ascii_lowercase();
    let own = match provider.as_str() {
        "icu" => text("icu_locale"),
        "builtin" => text("builtin_locale"),
        "libc" => text("lc_collate"),
        _ => bail!(INVALID_OBJECT_DEFINITION, "unrecognized collation provider: {provider}"),
    };
    if text("rules").or(text("icu_rules")).is_some() {
        return Err(Error::unsupported("a collation with rules of its own"));
    }
    let Some(mut definition) = own.or(text("locale")).map(CollationDefinition::of_locale).transpose()? else {
        return Ok(None);
    };
    // The operating system's locales change case a character at a time.
    if let (CollationRules::Ascii, "libc", Some(other)) =
        (definition.rules, provider.as_str(), text("lc_ctype"))
        && CollationDefinition::of_locale(other)?.rules != CollationRules::Ascii
    {
        definition = Collation::DEFAULT.get().clone();
    }
    Ok(Some(definition))
}

fn definition_in(options: &[NamedOption]) -> Result<CollationDefinition> {
    let known = ["locale", "lc_collate", "lc_ctype", "provider", "deterministic", "rules", "version"];
    if let Some(option) = options.iter().find(|option| !known.contains(&option.name.text.as_str())) {
        bail!(SYNTAX_ERROR, "collation attribute \"{}\" not recognized", option.name);
    }
    let Some(mut definition) = locale_in(options)? else {
        bail!(INVALID_OBJECT_DEFINITION, "parameter \"locale\" must be specified")
    };
    let written = option_text(options, "deterministic").unwrap_or("true");
    definition.is_deterministic =
        twill_types::text::parse(written, Type::Bool, &twill_types::Style::DEFAULT)?.is_true();
    if !definition.is_deterministic && definition.rules != CollationRules::Icu {
        bail!(FEATURE_NOT_SUPPORTED, "nondeterministic collations not supported with this provider");
    }
    Ok(definition)
}

impl State {
    /// For a column or key of this type. A named one is kept from being dropped until the transaction ends.
    pub(super) fn locked_collation(&self, name: Option<&ObjectName>, ty: Type) -> Result<Collation> {
        let Some(name) = name else { return Ok(self.default_collation_for(ty)) };
        twill_planner::check_collatable(ty).map_err(|error| error.at(name.offset))?;
        if self.dialect().is_mysql() {
            return Collation::mysql(&name.name);
        }
        self.locking(|binder| {
            binder.namespace.collation(name).map(|own| (own, vec![(own.id(), TableLock::Read)]))
        })
    }

    pub(super) fn default_collation_for(&self, ty: Type) -> Collation {
        match ty.contains(&|ty| ty.is_string() && ty != Type::Name) {
            true => self.schema().catalog.default_collation(self.database()),
            false => Collation::DEFAULT,
        }
    }

    pub(super) fn run_collation_ddl(&self, ddl: &CollationDdl) -> Result<()> {
        match ddl {
            CollationDdl::Create { name, if_not_exists, from, options } => {
                let mut definition =
                    match from.as_ref().map(|from| self.locked_collation(Some(from), Type::Text)) {
                        None => definition_in(options)?,
                        Some(Ok(own)) if own.is_default() => {
                            bail!(INVALID_OBJECT_DEFINITION, "collation \"default\" cannot be copied")
                        }
                        Some(own) => own?.get().clone(),
                    };
                let schema = self.locked_target_schema(name)?;
                if self.claim_collation_name(schema, &name.name, *if_not_exists)? {
                    definition.id = self.new_id()?;
                    let (name, collation) = (name.name.clone(), Collation::new(definition));
                    self.put(Object::Collation(
                        UserCollation { schema, name, collation, comment: None }.into(),
                    ));
                }
                Ok(())
            }
            CollationDdl::Alter { name, change } => {
                self.owned_collation(name, false)?.map_or(Ok(()), |own| self.alter_collation(own, change))
            }
            CollationDdl::Drop { names, if_exists, cascade } => {
                let found = names.iter().map(|name| self.owned_collation(name, *if_exists));
                let found = found.collect::<Result<Vec<_>>>()?;
                self.drop_objects(found.iter().flatten().map(|own| own.collation.id()).collect(), *cascade)
            }
        }
    }

    fn alter_collation(&self, mut own: UserCollation, change: &CollationChange) -> Result<()> {
        match change {
            CollationChange::Owner(role) => return self.give(own.collation.id(), role),
            CollationChange::RefreshVersion => return Ok(()),
            CollationChange::Comment(text) => own.comment = text.clone(),
            CollationChange::Rename(to) => own.name = to.text.clone(),
            CollationChange::Schema(to) => {
                let (schema, name) = (Some(to.text.clone()), own.name.clone());
                let name = ObjectName { database: None, schema, name, only: false, offset: to.offset };
                own.schema = self.locked_target_schema(&name)?;
            }
        }
        if !matches!(change, CollationChange::Comment(_)) {
            self.claim_collation_name(own.schema, &own.name, false)?;
        }
        self.put(Object::Collation(own.into()));
        Ok(())
    }

    pub(super) fn locked_target_schema(&self, name: &ObjectName) -> Result<ObjectId> {
        self.locking(|binder| {
            binder.namespace.target_schema(name).map(|id| (id, vec![(id, TableLock::Read)]))
        })
    }

    fn claim_collation_name(&self, schema: ObjectId, name: &str, if_not_exists: bool) -> Result<bool> {
        let is_free = self.reserve_name(UserCollation::namespace(schema), name)?;
        if !is_free {
            self.skip_or_fail(
                if_not_exists,
                error!(DUPLICATE_OBJECT, "collation \"{name}\" already exists"),
            )?;
        }
        Ok(is_free)
    }

    fn owned_collation(&self, name: &ObjectName, if_exists: bool) -> Result<Option<UserCollation>> {
        let found = self.locking(|binder| {
            let found = binder.namespace.user_collation(name);
            found.map_or(Ok(()), |object| binder.namespace.actor().require_owner(object))?;
            let locks = found.iter().map(|own| (own.id(), TableLock::Exclusive)).collect();
            Ok((found.and_then(Object::as_collation).cloned(), locks))
        })?;
        if found.is_none() {
            if self.with_binder(|binder| binder.namespace.collation(name).is_ok()) {
                bail!(INSUFFICIENT_PRIVILEGE, "collation {name} is built in");
            }
            self.skip_or_fail(if_exists, error!(UNDEFINED_OBJECT, "collation \"{name}\" does not exist"))?;
        }
        Ok(found)
    }
}
