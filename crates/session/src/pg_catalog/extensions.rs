//! The extensions that Twill has, and those that the database has created.

use twill_catalog::{Extension, Object};
use twill_functions::EXTENSIONS;
use twill_types::Result;

use super::output::{Output, rows};
use super::scope::Scope;

impl Scope<'_> {
    pub fn created(&self, name: &str) -> Option<&Object> {
        self.catalog.find(Extension::namespace(self.database()), name)
    }

    pub fn extensions(&self, out: &mut Output) -> Result<()> {
        rows!(out, (known, own) in EXTENSIONS.iter().filter_map(|known| Some((known, self.created(known.name)?))) => {
            oid: own.id(),
            extname: known.name,
            extowner: self.catalog.owner(own.id()),
            extnamespace: own.schema(),
            extrelocatable: true,
            extversion: known.version,
        });
        Ok(())
    }

    pub fn available_extensions(&self, out: &mut Output) -> Result<()> {
        rows!(out, known in &EXTENSIONS => {
            name: known.name,
            default_version: known.version,
            installed_version: self.created(known.name).map(|_| known.version),
            comment: known.comment,
        });
        Ok(())
    }
}
