//! The store's small files, each replaced whole: the count of shards, and each shard's pin and
//! manifest of its last checkpoint.
//!
//! ```text
//! | "twill rows\0\0" | version: u32 | content | CRC-32 of all before it: u32 |
//! ```

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use twill_types::{Error, Result, error};

use crate::codec::{Input, put_bytes, put_number};
use crate::{FeedPosition, PartitionId, Timestamp};

const MAGIC: &[u8; 12] = b"twill rows\0\0";
/// It also covers the content of log records and the keys of the base.
const VERSION: u32 = 3;

/// The base has every commit before `position`, and may have some later ones.
#[derive(Default)]
pub struct Manifest {
    pub position: FeedPosition,
    pub clock: Timestamp,
    pub partitions: Vec<SavedPartition>,
}

#[derive(Default)]
pub struct SavedPartition {
    pub id: PartitionId,
    pub rows: u64,
    pub changes: u64,
    pub last_commit: Timestamp,
    /// Empty if it has no base.
    pub folder: String,
    /// Not 0 if it shares that folder with others.
    pub moved_in: u64,
    pub landmark_bits: u32,
    pub landmarks: Vec<Box<[u8]>>,
}

impl Manifest {
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut out = Vec::new();
        for number in [self.position.next, self.position.start, self.clock] {
            put_number(&mut out, number);
        }
        for saved in &self.partitions {
            let (bits, count) = (saved.landmark_bits.into(), saved.landmarks.len() as u64);
            for number in
                [saved.id, saved.rows, saved.changes, saved.last_commit, saved.moved_in, bits, count]
            {
                put_number(&mut out, number);
            }
            saved.landmarks.iter().for_each(|key| put_bytes(&mut out, key));
            put_bytes(&mut out, saved.folder.as_bytes());
        }
        write_file(path, &out)
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(content) = read_file(path)? else { return Ok(None) };
        let mut input = Input(&content);
        let position = FeedPosition { next: input.number()?, start: input.number()? };
        let mut manifest = Self { position, clock: input.number()?, partitions: Vec::new() };
        while !input.0.is_empty() {
            manifest.partitions.push(SavedPartition {
                id: input.number()?,
                rows: input.number()?,
                changes: input.number()?,
                last_commit: input.number()?,
                moved_in: input.number()?,
                landmark_bits: input.number()? as u32,
                landmarks: (0..input.number()?)
                    .map(|_| input.bytes().map(Into::into))
                    .collect::<Result<_>>()?,
                folder: String::from_utf8_lossy(input.bytes()?).into_owned(),
            });
        }
        Ok(Some(manifest))
    }
}

pub fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).map_err(|error| Error::io(path, &error))
}

pub fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), content].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    let draft = path.with_extension("new");
    let written =
        File::create(&draft).and_then(|mut file| file.write_all(&bytes).and_then(|()| file.sync_all()));
    written.and_then(|()| fs::rename(&draft, path)).map_err(|error| Error::io(path, &error))?;
    sync_folder(path.parent().expect("the file is in the data folder"))
}

pub fn read_file(path: &Path) -> Result<Option<Vec<u8>>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| Error::io(path, &error))?,
    };
    let checked = bytes.split_last_chunk().filter(|(rest, sum)| crc32fast::hash(rest).to_le_bytes() == **sum);
    let stamped = checked.and_then(|(rest, _)| rest.strip_prefix(MAGIC)?.split_first_chunk());
    let (version, content) = stamped.ok_or_else(|| damaged(path))?;
    match u32::from_le_bytes(*version) {
        VERSION => Ok(Some(content.to_vec())),
        other => Err(error!(
            FEATURE_NOT_SUPPORTED,
            "\"{}\" has format version {other}, and this Twill reads version {VERSION}",
            path.display()
        )
        .hint("Use the version of Twill that wrote it, or a newer one.")),
    }
}

pub fn damaged(path: &Path) -> Error {
    error!(DATA_CORRUPTED, "\"{}\" is damaged or missing", path.display())
        .hint("Restore the data folder from a backup.")
}
