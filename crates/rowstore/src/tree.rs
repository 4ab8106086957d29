//! An LSM tree in a folder, with the checks that its library lacks.
//!
//! It is written only by checkpoints, in sorted runs, so it needs no memtable and no journal.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lsm_tree::checksum::ChecksummedWriter;
use lsm_tree::compaction::Leveled;
use lsm_tree::config::{BlockSizePolicy, CompressionPolicy, PinningPolicy};
use lsm_tree::{
    AbstractTree, AnyTree, Cache, CompressionType, Config, DescriptorTable, Guard, SeqNo,
    SequenceNumberCounter, Slice,
};
use twill_types::{Error, Result, bail};

use crate::manifest::{damaged, sync_folder};

const OPEN_FILES: usize = 256;

/// The block cache and open files of all trees.
pub struct Shared {
    cache: Arc<Cache>,
    files: Arc<DescriptorTable>,
}

pub struct Tree {
    path: PathBuf,
    tree: AnyTree,
    sequence: SequenceNumberCounter,
}

impl Shared {
    pub fn new(cache_bytes: usize) -> Self {
        let cache = Arc::new(Cache::with_capacity_bytes(cache_bytes as u64));
        Self { cache, files: Arc::new(DescriptorTable::new(OPEN_FILES)) }
    }
}

fn named<T>(path: &Path, result: lsm_tree::Result<T>) -> Result<T> {
    result.map_err(|error| match error {
        lsm_tree::Error::Io(error) if error.raw_os_error().is_some() => Error::io(path, &error),
        other => damaged(path).detail(other.to_string()),
    })
}

fn check_file(path: &Path, checksum: u128) -> Result<()> {
    let mut hasher = ChecksummedWriter::new(io::sink());
    match File::open(path)
        .and_then(|file| io::copy(&mut BufReader::with_capacity(256 << 10, file), &mut hasher))
    {
        Ok(_) if hasher.checksum().into_u128() == checksum => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::io(path, &error)),
        _ => Err(damaged(path)),
    }
}

impl Tree {
    /// Opens a tree that must exist, and checks all of its files.
    pub fn reopen(path: PathBuf, shared: &Shared) -> Result<Self> {
        // The library trusts its list of tables, and deletes those that are not on it. `current` has
        // that list's number and checksum.
        let current = fs::read(path.join("current")).unwrap_or_default();
        let fields =
            current.split_first_chunk().and_then(|(number, rest)| Some((number, rest.first_chunk()?)));
        let (number, checksum) = fields.ok_or_else(|| damaged(&path.join("current")))?;
        check_file(&path.join(format!("v{}", u64::from_le_bytes(*number))), u128::from_le_bytes(*checksum))
            .map_err(|error| error.detail("It does not match the file \"current\" beside it."))?;
        // Opening deletes what an older `current` needs, and this one may not be durable yet.
        sync_folder(&path)?;
        let tree = Self::open(path, shared)?;
        tree.check_tables().map(|()| tree)
    }

    fn check_tables(&self) -> Result<()> {
        self.tree
            .current_version()
            .iter_tables()
            .try_for_each(|table| check_file(&table.path, table.checksum().into_u128()))
    }

    /// The library does not say which file a failed read was in, so this looks for it.
    fn after_read<T>(&self, result: lsm_tree::Result<T>) -> Result<T> {
        named(&self.path, result).or_else(|error| self.check_tables().and(Err(error)))
    }

    /// Creates it if the folder is missing.
    pub fn open(path: PathBuf, shared: &Shared) -> Result<Self> {
        let sequence = SequenceNumberCounter::default();
        let (none, lz4) = (CompressionType::None, CompressionType::Lz4);
        let config = Config::new(&path, sequence.clone(), SequenceNumberCounter::default())
            .use_cache(shared.cache.clone())
            .use_descriptor_table(Some(shared.files.clone()))
            .data_block_size_policy(BlockSizePolicy::all(8 << 10))
            // The upper levels are rewritten often, on cores that clients want.
            .data_block_compression_policy(CompressionPolicy::new([none, none, lz4]))
            // In small blocks, indexes and filters stay within the cache's budget.
            .index_block_partitioning_policy(PinningPolicy::all(true))
            .filter_block_partitioning_policy(PinningPolicy::all(true));
        let tree = named(&path, config.open())?;
        sequence.set(tree.get_highest_seqno().map_or(1, |highest| highest + 1));
        Ok(Self { path, tree, sequence })
    }

    pub fn folder_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.tree.disk_space()
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        self.after_read(self.tree.get(key, SeqNo::MAX))
    }

    pub fn range(
        &self,
        low: &[u8],
        high: Option<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = Result<(Slice, Slice)>> + use<'_> {
        let bounds = (Bound::Included(low), high.map_or(Bound::Unbounded, Bound::Excluded));
        self.tree.range::<&[u8], _>(bounds, SeqNo::MAX, None).map(|row| self.after_read(row.into_inner()))
    }

    /// A sync that fails just after `current` was replaced leaves the library one list of tables
    /// behind the disk. Its next change would overwrite the list that `current` names.
    fn check_in_step(&self) -> Result<()> {
        let path = self.path.join("current");
        let current = fs::read(&path).map_err(|error| Error::io(&path, &error))?;
        if !current.starts_with(&self.tree.current_version().id().to_le_bytes()) {
            bail!(IO_ERROR, "a sync of \"{}\" failed, so checkpoints need a restart", path.display());
        }
        Ok(())
    }

    /// Adds one sorted run, which is durable and visible whole or not at all. `None` deletes a key.
    pub fn write(&self, changes: impl Iterator<Item = Result<(Slice, Option<Slice>)>>) -> Result<()> {
        self.check_in_step()?;
        let mut run = named(&self.path, self.tree.ingestion())?;
        for change in changes {
            let written = match change? {
                (key, Some(value)) => run.write(key, value),
                (key, None) => run.write_tombstone(key),
            };
            named(&self.path, written)?;
        }
        named(&self.path, run.finish())
    }

    /// Merges runs until the levels are in shape.
    pub fn compact(&self) -> Result<()> {
        self.check_in_step()?;
        loop {
            // Each step that does anything draws a sequence number.
            let before = self.sequence.get();
            named(&self.path, self.tree.compact(Arc::new(Leveled::default()), SeqNo::MAX))?;
            if self.sequence.get() == before {
                return Ok(());
            }
        }
    }
}
