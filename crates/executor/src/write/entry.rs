//! Where a row is, and how an index entry says so.
//!
//! An entry's value is the row's key. In a covering index it is instead:
//!
//! ```text
//! | key length: u16 | key | address length: u32 | address | the covered columns, as a row |
//! ```
//!
//! Only a global index stores the address, as a local one's row is in the partition beside it.

use twill_catalog::{Index, Table};
use twill_types::{Error, PartitionId, Result, error};

#[derive(Clone, Copy)]
pub struct Locator<'a> {
    pub partition: PartitionId,
    pub key: &'a [u8],
}

impl<'a> Locator<'a> {
    /// Replaces `out` with the form that a frame holds.
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        out.clear();
        out.extend(self.partition.to_le_bytes());
        out.extend_from_slice(self.key);
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Self {
        let (partition, key) = bytes.split_first_chunk().expect("a locator starts with its partition");
        Self { partition: PartitionId::from_le_bytes(*partition), key }
    }
}

pub struct Entry<'a> {
    pub key: &'a [u8],
    pub address: &'a [u8],
    pub covered: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Appends the value of a covering index's entry.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let (key_length, address_length) = (self.key.len() as u16, self.address.len() as u32);
        for part in [
            &key_length.to_le_bytes()[..],
            self.key,
            &address_length.to_le_bytes(),
            self.address,
            self.covered,
        ] {
            out.extend_from_slice(part);
        }
    }

    #[inline]
    pub fn decode(index: &Index, value: &'a [u8]) -> Result<Self> {
        if !index.is_covering() {
            return Ok(Self { key: value, address: &[], covered: &[] });
        }
        let split = || {
            let (length, rest) = value.split_first_chunk()?;
            let (key, rest) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
            let (length, rest) = rest.split_first_chunk()?;
            let (address, covered) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some(Self { key, address, covered })
        };
        split().ok_or_else(|| error!(DATA_CORRUPTED, "an entry of index \"{}\" is damaged", index.name))
    }

    /// `beside` is the partition of the rows that a local index's entry was found beside.
    #[inline]
    pub fn locator(&self, table: &Table, index: &Index, beside: PartitionId) -> Result<Locator<'a>> {
        let partition =
            if index.is_global() { table.partitioning().locate(self.address) } else { Some(beside) };
        Ok(Locator { partition: partition.ok_or_else(|| missing_row(table))?, key: self.key })
    }
}

pub fn missing_row(table: &Table) -> Error {
    error!(DATA_CORRUPTED, "an index of table \"{}\" names a missing row", table.name)
}
