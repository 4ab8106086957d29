//! Collations, built in and the user's.

use twill_catalog::{Object, ObjectId, Role};
use twill_types::{Collation, CollationDefinition, CollationRules, Result, Type, quote_identifier};

use super::output::{Output, rows};
use super::scope::{CATALOG_SCHEMA, Scope};
use super::types::collation_of;

pub(super) fn provider_of(definition: &CollationDefinition) -> &'static str {
    match definition.rules {
        CollationRules::Icu | CollationRules::Mysql => "i",
        CollationRules::Full => "b",
        _ => "c",
    }
}

/// The id of the collation that a column or key was given, or else its type's.
pub(super) fn collation_id(collation: Collation, ty: Type) -> ObjectId {
    if collation.is_default() { collation_of(ty) } else { collation.id() }
}

impl Scope<'_> {
    pub fn collations(&self, out: &mut Output) -> Result<()> {
        let built_in = CollationDefinition::built_in().map(|(name, own)| (CATALOG_SCHEMA, name, own));
        let own = self
            .objects()
            .filter_map(Object::as_collation)
            .map(|own| (own.schema, own.name.as_str(), own.collation.get()));
        let all = built_in.chain(own).map(|(schema, name, own)| {
            (schema, name, own, if own.id == Collation::DEFAULT.id() { "d" } else { provider_of(own) })
        });
        rows!(out, (schema, name, own, provider) in all.filter(|(_, _, own, _)| self.wants(own.id)) => {
            oid: own.id,
            collname: name,
            collnamespace: schema,
            collowner: if schema == CATALOG_SCHEMA { Role::BOOTSTRAP } else { self.catalog.owner(own.id) },
            collprovider: provider,
            collisdeterministic: own.is_deterministic,
            collencoding: -1,
            collcollate: (provider == "c").then_some(&own.locale),
            collctype: (provider == "c").then_some(&own.locale),
            colllocale: matches!(provider, "i" | "b").then_some(&own.locale),
        });
        Ok(())
    }

    /// As SQL would name it.
    pub fn collation_text(&self, id: ObjectId) -> Option<String> {
        let (schema, name) = self.catalog.collation_name(id)?;
        Some(match schema.filter(|_| !self.is_collation_visible(id)) {
            Some(schema) => self.binder.qualified(schema, name),
            None => quote_identifier(name).into_owned(),
        })
    }

    pub fn is_collation_visible(&self, id: ObjectId) -> bool {
        self.catalog.collation_name(id).is_some_and(|(_, name)| {
            let name = twill_syntax::ast::ObjectName {
                database: None,
                schema: None,
                name: name.to_owned(),
                only: false,
                offset: 0,
            };
            self.binder.namespace.collation(&name).is_ok_and(|found| found.id() == id)
        })
    }
}
