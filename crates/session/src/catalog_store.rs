//! The catalog as stored: one row for each object, in a partition of its own.
//!
//! The key is the object's id, big-endian, and the value is its definition as JSON. The row with an
//! empty key holds the format version, which also covers the encodings of rows and keys.

use std::hash::{BuildHasher, RandomState};

use twill_catalog::{Catalog, Object, ObjectId};
use twill_txn::Transaction;
use twill_types::{Result, error};

const FORMAT_VERSION: u8 = 1;

pub(crate) const CATALOG_PARTITION: u64 = 1;
pub(crate) const COUNTERS_PARTITION: u64 = 2;
const NAME_PARTITION: u64 = 3;
pub(crate) const JOBS_PARTITION: u64 = 4;
pub(crate) const TURNS_PARTITION: u64 = 5;
/// Lower ids are kept for the system.
pub(crate) const FIRST_USER_ID: ObjectId = 16_384;

/// `None` for a store that has never been used.
pub(crate) fn load(txn: &Transaction) -> Result<Option<Catalog>> {
    match txn.get(CATALOG_PARTITION, &[])?.as_deref() {
        None => return Ok(None),
        Some([FORMAT_VERSION]) => {}
        Some(other) => {
            let found = other.first().copied().unwrap_or(0);
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "the catalog has format {found}, and this Twill reads format {FORMAT_VERSION}"
            )
            .hint("Use the newer Twill that wrote this folder."));
        }
    }
    let mut catalog = Catalog::default();
    txn.scan(CATALOG_PARTITION, &mut |key, definition| {
        if !key.is_empty() {
            catalog.put(Object::decode(definition)?);
        }
        Ok(())
    })?;
    Ok(Some(catalog))
}

pub(crate) fn stamp(txn: &Transaction) -> Result<()> {
    txn.put(CATALOG_PARTITION, &[], &[FORMAT_VERSION])
}

/// The random name under which this store keeps files in shared storage, so that it never reads or
/// removes another's.
pub(crate) fn folder_name(txn: &Transaction) -> Result<String> {
    if let Some(name) = txn.get(NAME_PARTITION, &[])? {
        return Ok(String::from_utf8_lossy(&name).into_owned());
    }
    let name = format!("twill-{:016x}", RandomState::new().hash_one(()));
    txn.put(NAME_PARTITION, &[], name.as_bytes()).map(|()| name)
}

pub(crate) fn write(txn: &Transaction, id: ObjectId, object: Option<&Object>) -> Result<()> {
    match object {
        Some(object) => txn.put(CATALOG_PARTITION, &id.to_be_bytes(), &object.encode()),
        None => txn.delete(CATALOG_PARTITION, &id.to_be_bytes()),
    }
}
