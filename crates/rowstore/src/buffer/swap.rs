//! A scratch file for pages that must leave memory before the base can take them: those with
//! uncommitted rows, old versions, or changes that wait for a checkpoint. The log has all that
//! matters in it, so it is never synced and has no name.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use parking_lot::Mutex;
use twill_types::{Error, Result};

const BLOCK_BYTES: usize = 4096;

pub struct Swap {
    path: PathBuf,
    file: File,
    space: Mutex<Space>,
}

#[derive(Default)]
struct Space {
    end: u64,
    used: u64,
    /// Offsets by size.
    free: HashMap<u64, Vec<u64>>,
}

#[derive(Clone, Copy)]
pub struct Extent {
    offset: u64,
    length: usize,
}

/// Few sizes, so that freed space is used again.
fn rounded(length: usize) -> u64 {
    let blocks = length.div_ceil(BLOCK_BYTES);
    (if blocks <= 4 { blocks } else { blocks.next_power_of_two() } * BLOCK_BYTES) as u64
}

impl Swap {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(true).open(&path);
        let file = file.and_then(|file| fs::remove_file(&path).map(|()| file));
        Ok(Self { file: file.map_err(|error| Error::io(&path, &error))?, path, space: Mutex::default() })
    }

    pub fn write(&self, image: &[u8]) -> Result<Extent> {
        let size = rounded(image.len());
        let mut space = self.space.lock();
        space.used += size;
        let offset = space.free.get_mut(&size).and_then(Vec::pop).unwrap_or_else(|| {
            space.end += size;
            space.end - size
        });
        drop(space);
        let extent = Extent { offset, length: image.len() };
        self.file.write_all_at(image, offset).map(|()| extent).map_err(|error| {
            self.free(extent);
            Error::io(&self.path, &error)
        })
    }

    pub fn read(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut image = vec![0; extent.length];
        self.file.read_exact_at(&mut image, extent.offset).map_err(|error| Error::io(&self.path, &error))?;
        Ok(image)
    }

    pub fn free(&self, extent: Extent) {
        let size = rounded(extent.length);
        let mut space = self.space.lock();
        space.used -= size;
        space.free.entry(size).or_default().push(extent.offset);
        if space.used == 0 && self.file.set_len(0).is_ok() {
            *space = Space::default();
        }
    }

    pub fn used_bytes(&self) -> u64 {
        self.space.lock().used
    }
}
