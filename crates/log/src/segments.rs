//! The log's files: naming, creation, recycling and trimming.
//!
//! A sync is far cheaper on blocks that were written before, so a new segment is a renamed *spare*
//! when there is one: a trimmed segment, or a file of zeros. A file gets its header and is synced
//! before it gets a segment's name, so a segment without a header is damaged.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use twill_types::{Error, Result, error};

use crate::record::{Header, SEAL};
use crate::{Disk, DiskFile, Position};

const MAGIC: &[u8; 12] = b"twill log\0\0\0";
const VERSION: u32 = 1;
const FILE_HEADER_BYTES: u64 = 16;
const MOST_SPARES: usize = 4;

#[derive(Clone)]
pub struct Segment {
    pub start: Position,
    pub file: Arc<dyn DiskFile>,
}

pub struct Segments {
    disk: Arc<dyn Disk>,
    pub segment_bytes: u64,
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    live: BTreeMap<Position, Arc<dyn DiskFile>>,
    spares: Vec<String>,
    names_used: u64,
}

impl Segment {
    pub fn offset(&self, position: Position) -> u64 {
        position - self.start + FILE_HEADER_BYTES
    }
}

fn segment_name(start: Position) -> String {
    format!("{start:016x}.log")
}

impl Segments {
    pub fn open(disk: Arc<dyn Disk>, segment_bytes: u64) -> Result<Self> {
        let this = Self { disk, segment_bytes, files: Mutex::default() };
        for name in this.named("", this.disk.list())? {
            if let Some(start) = name.strip_suffix(".log").and_then(|hex| u64::from_str_radix(hex, 16).ok()) {
                let file = this.named(&name, this.disk.open(&name))?;
                this.check_header(start, &*file)?;
                this.files.lock().live.insert(start, file);
            } else if name.ends_with(".spare") {
                // A crash may have left it half made.
                this.named(&name, this.disk.remove(&name))?;
            }
        }
        Ok(this)
    }

    fn check_header(&self, start: Position, file: &dyn DiskFile) -> Result<()> {
        let mut header = [0; FILE_HEADER_BYTES as usize];
        if self.checked(start, file.size())? >= FILE_HEADER_BYTES {
            self.checked(start, file.read(&mut header, 0))?;
        }
        if !header.starts_with(MAGIC) {
            return Err(self.damaged(start, "It does not start as a log file does."));
        }
        let version = u32::from_le_bytes(header.as_chunks().0[3]);
        if version != VERSION {
            let path = self.disk.path(&segment_name(start));
            let message = format!("log file \"{}\" has format version {version}", path.display());
            return Err(error!(FEATURE_NOT_SUPPORTED, "{message}, and this Twill reads version {VERSION}")
                .hint("Use the version of Twill that wrote it, or a newer one."));
        }
        Ok(())
    }

    fn named<T>(&self, name: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| Error::io(&self.disk.path(name), &error))
    }

    /// Names a segment in the error of an operation on it.
    pub fn checked<T>(&self, start: Position, result: io::Result<T>) -> Result<T> {
        result.or_else(|error| self.named(&segment_name(start), Err(error)))
    }

    pub fn damaged(&self, start: Position, detail: impl Into<String>) -> Error {
        let path = self.disk.path(&segment_name(start));
        error!(DATA_CORRUPTED, "log file \"{}\" is damaged or missing", path.display())
            .detail(detail)
            .hint("Restore the data folder from a backup.")
    }

    pub fn start(&self) -> Option<Position> {
        self.files.lock().live.keys().next().copied()
    }

    /// The segment that holds a position, and where the next one starts.
    pub fn find(&self, position: Position) -> Option<(Segment, Option<Position>)> {
        let files = self.files.lock();
        let (&start, file) = files.live.range(..=position).next_back()?;
        let next = files.live.range(position + 1..).next().map(|(&start, _)| start);
        Some((Segment { start, file: file.clone() }, next))
    }

    /// Starts a segment, in place of any empty one at that position. It then seals the one before, so
    /// that the loss of this one would be noticed.
    pub fn create(&self, start: Position) -> Result<Segment> {
        let spare = self.files.lock().spares.pop();
        let spare = spare.map_or_else(|| self.make_spare(0), Ok)?;
        let name = segment_name(start);
        self.checked(start, self.disk.rename(&spare, &name).and_then(|()| self.disk.sync()))?;
        let file = self.checked(start, self.disk.open(&name))?;
        self.files.lock().live.insert(start, file.clone());
        if let Some((before, _)) = start.checked_sub(1).and_then(|last| self.find(last)) {
            let seal =
                Header { length: 0, position: start, durable: start, stamp: SEAL }.encode(Default::default());
            let sealed = before.file.write(&seal, before.offset(start)).and_then(|()| before.file.sync());
            self.checked(before.start, sealed)?;
        }
        Ok(Segment { start, file })
    }

    fn spare_name(&self) -> String {
        let mut files = self.files.lock();
        files.names_used += 1;
        format!("{}.spare", files.names_used)
    }

    fn make_spare(&self, zeros: u64) -> Result<String> {
        const STEP: usize = 256 << 10;
        let name = self.spare_name();
        let made = self.disk.open(&name).and_then(|file| {
            for offset in (0..zeros).step_by(STEP) {
                file.write(&vec![0; STEP.min((zeros - offset) as usize)], offset)?;
            }
            file.write(&[&MAGIC[..], &VERSION.to_le_bytes()].concat(), 0)?;
            file.sync()
        });
        if made.is_err() {
            let _ = self.disk.remove(&name);
        }
        self.named(&name, made).map(|()| name)
    }

    pub fn ensure_spare(&self) -> Result<()> {
        if self.files.lock().spares.is_empty() {
            let name = self.make_spare(FILE_HEADER_BYTES + self.segment_bytes)?;
            self.files.lock().spares.push(name);
        }
        Ok(())
    }

    /// Gives up the segments that end at or before `position`.
    pub fn trim(&self, position: Position) -> Result<()> {
        loop {
            let mut files = self.files.lock();
            if files.live.keys().nth(1).is_none_or(|&next| next > position) {
                return Ok(());
            }
            let (start, file) = files.live.pop_first().expect("there are two segments");
            // A reader that still has the file must not see it overwritten.
            let wanted = files.spares.len() < MOST_SPARES && Arc::strong_count(&file) == 1;
            drop(files);
            if wanted && self.checked(start, file.size())? > self.segment_bytes / 2 {
                let spare = self.spare_name();
                let renamed = self.disk.rename(&segment_name(start), &spare);
                self.checked(start, renamed.and_then(|()| self.disk.sync()))?;
                self.files.lock().spares.push(spare);
            } else {
                self.checked(start, self.disk.remove(&segment_name(start)))?;
            }
        }
    }
}
