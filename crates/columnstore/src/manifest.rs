//! Saved copies: a Parquet file for each chunk, and one manifest that names them all.
//!
//! The manifest is replaced whole, after the files that it names are durable, and gives each shard's
//! log position from which to bring them up to date. Segments that it does not name are garbage. All of
//! this can be derived again from the row store, so damage only costs a rebuild.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures_executor::block_on;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use twill_types::{Error, Result, bail, error};

use crate::build::in_parallel;
use crate::chunk::{Definition, Schema};
use crate::copy::{ColumnCopy, Pieces};
use crate::piece::Piece;
use crate::{CHUNK_ROWS, Strings, segment_file};

const MANIFEST: &str = "manifest.json";
const FORMAT_VERSION: u32 = 2;
/// A table with more copies than this saves no small ones, whose files would cost more than a rebuild.
const FEW_COPIES: usize = 64;
const SMALL_COPY_ROWS: usize = CHUNK_ROWS / 16;

#[derive(Deserialize)]
struct Stamp {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    /// Of `manifest` as compact JSON.
    checksum: u32,
    manifest: Manifest,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// By shard, for those that have copies.
    pub(crate) log_positions: Vec<Option<[u8; 16]>>,
    next_file: u64,
    pub(crate) tables: Vec<SavedTable>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedTable {
    pub(crate) definition: Definition,
    pub(crate) copies: Vec<SavedCopy>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedCopy {
    pub(crate) partition: u64,
    pub(crate) through: u64,
    segment_count: usize,
    /// The segments, then the delta.
    pieces: Vec<SavedPiece>,
}

impl SavedCopy {
    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }
}

#[derive(Serialize, Deserialize)]
struct SavedPiece {
    file: SavedFile,
    /// The words of the bitmap that are not zero, with their places.
    dead: Vec<(usize, u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedFile {
    name: String,
    checksum: u32,
}

/// A copy as it was at one log position.
pub(crate) struct Frozen {
    copy: Arc<ColumnCopy>,
    through: u64,
    pieces: Pieces,
}

impl Frozen {
    pub(crate) fn new(copy: Arc<ColumnCopy>, through: u64) -> Self {
        let pieces = copy.pieces.lock().clone();
        Self { through, pieces, copy }
    }

    pub(crate) fn schema(&self) -> &Arc<Schema> {
        &self.copy.schema
    }

    fn is_small(&self) -> bool {
        self.pieces.iter().map(Piece::live_rows).sum::<usize>() < SMALL_COPY_ROWS
    }
}

pub(crate) struct Folder {
    path: PathBuf,
    objects: Box<dyn ObjectStore>,
    next_file: AtomicU64,
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<(Self, Option<Manifest>)> {
        let io_error = |error| Error::io(path, &error);
        std::fs::create_dir_all(path).map_err(io_error)?;
        // The library stages an upload as "name#1", and does not list those that a crash leaves behind.
        for entry in std::fs::read_dir(path).map_err(io_error)?.flatten() {
            let name = entry.file_name();
            let staged =
                name.to_str().and_then(|name| name.split_once('#')).filter(|(_, suffix)| is_number(suffix));
            if staged.is_some_and(|(name, _)| name == MANIFEST || is_segment(name)) {
                std::fs::remove_file(entry.path()).map_err(io_error)?;
            }
        }
        let objects = LocalFileSystem::new_with_prefix(path).map_err(|error| failure(path, error))?;
        let folder =
            Self { path: path.into(), objects: Box::new(objects.with_fsync(true)), next_file: 0.into() };
        let manifest = folder.read_manifest()?;
        folder.next_file.store(manifest.as_ref().map_or(0, |manifest| manifest.next_file), Relaxed);
        Ok((folder, manifest))
    }

    fn read_manifest(&self) -> Result<Option<Manifest>> {
        let Ok(bytes) = self.get(MANIFEST) else { return Ok(None) };
        if let Ok(Stamp { version }) = serde_json::from_slice(&bytes)
            && version > FORMAT_VERSION
        {
            let path = self.path.join(MANIFEST);
            bail!(
                FEATURE_NOT_SUPPORTED,
                "\"{}\" has format version {version}, and this Twill reads up to {FORMAT_VERSION}",
                path.display()
            );
        }
        let envelope = serde_json::from_slice::<Envelope>(&bytes).ok();
        Ok(envelope.filter(|e| e.checksum == checksum(&e.manifest)).map(|envelope| envelope.manifest))
    }

    /// Returns how many segment files it wrote.
    pub(crate) fn save(&self, log_positions: Vec<Option<[u8; 16]>>, mut frozen: Vec<Frozen>) -> Result<u64> {
        let first_file = self.next_file.load(Relaxed);
        frozen.sort_by_key(|frozen| (Arc::as_ptr(frozen.schema()), frozen.copy.partition));
        let save_table = |all: &[Frozen]| {
            let (definition, dictionaries) =
                (all[0].schema().definition.clone(), all[0].schema().dictionaries());
            let kept = all.iter().filter(|frozen| all.len() <= FEW_COPIES || !frozen.is_small());
            let copies = kept.map(|frozen| self.save_copy(frozen, &dictionaries)).collect::<Result<_>>()?;
            Ok(SavedTable { definition, copies })
        };
        let tables = frozen.chunk_by(|a, b| Arc::ptr_eq(a.schema(), b.schema()));
        let tables = tables.map(save_table).collect::<Result<_>>()?;
        let manifest = Manifest { log_positions, next_file: self.next_file.load(Relaxed), tables };
        let envelope = Envelope { version: FORMAT_VERSION, checksum: checksum(&manifest), manifest };
        self.put(MANIFEST, serde_json::to_vec(&envelope).map_err(|error| failure(&self.path, error))?)?;

        let pieces =
            envelope.manifest.tables.iter().flat_map(|table| &table.copies).flat_map(|copy| &copy.pieces);
        let named: foldhash::HashSet<_> = pieces.map(|piece| piece.file.name.as_str()).collect();
        let listing = block_on(self.objects.list_with_delimiter(None)).map_err(|e| failure(&self.path, e))?;
        for object in listing.objects {
            let name = object.location.as_ref();
            if is_segment(name) && !named.contains(name) {
                block_on(self.objects.delete(&object.location)).map_err(|e| failure(&self.path, e))?;
            }
        }
        Ok(envelope.manifest.next_file - first_file)
    }

    fn save_copy(
        &self,
        Frozen { copy, through, pieces }: &Frozen,
        dictionaries: &[Arc<Strings>],
    ) -> Result<SavedCopy> {
        let save_piece = |piece: &Piece| {
            let file = match piece.file.get() {
                Some(file) => file,
                None => {
                    let name = format!("{}-{}.parquet", copy.partition, self.next_file.fetch_add(1, Relaxed));
                    let bytes = when_idle(|| segment_file::write(&copy.schema, &piece.chunk, dictionaries))
                        .map_err(|error| failure(&self.path.join(&name), error))?;
                    let checksum = crc32fast::hash(&bytes);
                    self.put(&name, bytes)?;
                    piece.file.get_or_init(|| SavedFile { name, checksum })
                }
            };
            let words = piece.dead.words().iter().copied().enumerate();
            Ok(SavedPiece { file: file.clone(), dead: words.filter(|(_, word)| *word != 0).collect() })
        };
        Ok(SavedCopy {
            partition: copy.partition,
            through: *through,
            segment_count: pieces.segments.len(),
            pieces: pieces.iter().map(save_piece).collect::<Result<_>>()?,
        })
    }

    /// Leaves out the copies that have a damaged file.
    pub(crate) fn restore(&self, schema: &Arc<Schema>, saved: &[&SavedCopy]) -> Vec<ColumnCopy> {
        let all: Vec<_> = saved.iter().flat_map(|copy| &copy.pieces).collect();
        let read = in_parallel(all.len(), |place| Ok(self.restore_piece(schema, all[place]).ok()));
        let mut read = read.unwrap_or_default().into_iter();
        let copy = |saved: &&SavedCopy| {
            let mut segments: Vec<_> = read.by_ref().take(saved.pieces.len()).flatten().collect();
            let delta =
                (segments.len() == saved.pieces.len()).then(|| segments.split_off(saved.segment_count))?;
            let mut copy =
                ColumnCopy::new(saved.partition, schema.clone(), Pieces::new(segments, delta), saved.through);
            copy.restored = true;
            Some(copy)
        };
        saved.iter().filter_map(copy).collect()
    }

    fn restore_piece(&self, schema: &Schema, SavedPiece { file, dead }: &SavedPiece) -> Result<Piece> {
        let (path, bytes) = (self.path.join(&file.name), self.get(&file.name)?);
        if crc32fast::hash(&bytes) != file.checksum {
            return Err(failure(&path, "its checksum is wrong"));
        }
        let mut piece = Piece::new(segment_file::read(schema, bytes).map_err(|e| failure(&path, e))?);
        let words = Arc::make_mut(&mut piece.dead).words_mut();
        dead.iter().for_each(|&(place, word)| words[place] = word);
        piece.dead_rows = piece.dead.count();
        piece.file = Arc::new(file.clone().into());
        Ok(piece)
    }

    fn get(&self, name: &str) -> Result<Bytes> {
        let read = async { self.objects.get(&name.into()).await?.bytes().await };
        block_on(read).map_err(|error| failure(&self.path.join(name), error))
    }

    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let written = block_on(self.objects.put(&name.into(), bytes.into()));
        written.map(drop).map_err(|error| failure(&self.path.join(name), error))
    }
}

/// Runs work on a thread that gets only the time that nothing else wants. The work must take no lock that
/// others need, the file system's included, since it may be held up for long.
fn when_idle<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let work = || {
        #[cfg(target_os = "linux")]
        // SAFETY: the call only reads the parameter, of which all zeros is the value that this policy needs.
        unsafe {
            libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed());
        }
        work()
    };
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The folder may also hold files that are not ours, which must be left alone.
fn is_segment(name: &str) -> bool {
    let numbers = name.strip_suffix(".parquet").and_then(|stem| stem.split_once('-'));
    numbers.is_some_and(|(partition, file)| is_number(partition) && is_number(file))
}

fn is_number(text: &str) -> bool {
    text.parse::<u64>().is_ok()
}

fn checksum(manifest: &Manifest) -> u32 {
    crc32fast::hash(&serde_json::to_vec(manifest).expect("a manifest is plain data"))
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> Error {
    error!(IO_ERROR, "could not access \"{}\": {cause}", path.display())
}
