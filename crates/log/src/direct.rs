//! A log file that bypasses the kernel's cache, which saves processor time at each
//! sync. Such a file is read and written in whole, aligned blocks, so the block in which the
//! last write ended is kept for the next to complete.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use parking_lot::Mutex;

use crate::DiskFile;

const BLOCK_BYTES: usize = 4096;
/// The most that one call moves.
const STEP_BYTES: usize = 1 << 20;

pub struct DirectFile {
    file: File,

    last: Mutex<LastWrite>,
}

#[derive(Default)]
struct LastWrite {
    /// The bytes between the last block boundary and `end`.
    tail: Vec<u8>,
    end: Option<u64>,
}

impl DirectFile {
    /// Fails where the file system cannot do this.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).custom_flags(libc::O_DIRECT).open(path)?;

        Ok(Self { file, last: Mutex::default() })
    }
}

impl DiskFile for DirectFile {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut space = vec![0; buffer.len().min(STEP_BYTES) + 3 * BLOCK_BYTES];
        let skipped = space.as_ptr().align_offset(BLOCK_BYTES);
        let blocks = &mut space[skipped..];
        for (part, offset) in buffer.chunks_mut(STEP_BYTES).zip((offset..).step_by(STEP_BYTES)) {
            let before = offset as usize % BLOCK_BYTES;
            let wanted = before + part.len();
            // Only the end of the file cuts such a read short.
            if self
                .file
                .read_at(&mut blocks[..wanted.next_multiple_of(BLOCK_BYTES)], offset - before as u64)?
                < wanted
            {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            part.copy_from_slice(&blocks[before..wanted]);
        }
        Ok(())
    }

    fn write(&self, bytes: &[u8], mut offset: u64) -> io::Result<()> {
        let LastWrite { tail, end } = &mut *self.last.lock();
        for bytes in bytes.chunks(STEP_BYTES) {
            let before = offset as usize % BLOCK_BYTES;
            let (start, filled) = (offset - before as u64, before + bytes.len());
            let whole = filled.next_multiple_of(BLOCK_BYTES);
            if end.take() != Some(offset) {
                tail.resize(before, 0);
                self.read(tail, start)?;
            }
            let mut space = Vec::<u8>::with_capacity(whole + BLOCK_BYTES);
            let skipped = space.as_ptr().align_offset(BLOCK_BYTES);
            space.resize(skipped, 0);
            space.extend_from_slice(tail);
            space.extend_from_slice(bytes);
            space.resize(skipped + whole, 0);
            let blocks = &space[skipped..];
            self.file.write_all_at(blocks, start)?;
            blocks[filled - filled % BLOCK_BYTES..filled].clone_into(tail);
            offset += bytes.len() as u64;
            *end = Some(offset);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use crate::{Disk, Folder};

    #[test]
    fn appends_and_reads_need_no_alignment() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let mut model = Vec::new();
        for longest in [100, 10_000, 3 << 20, 100] {
            let file = Folder(folder.path().into()).open("file").unwrap();
            for _ in 0..(10_000 / longest).max(2) {
                let mut bytes = vec![0; random.usize(1..longest)];
                random.fill(&mut bytes);
                file.write(&bytes, model.len() as u64).unwrap();
                model.extend(bytes);
                let start = random.usize(..model.len());
                let mut found = vec![0; model.len() - start];
                file.read(&mut found, start as u64).unwrap();
                assert!(found == model[start..]);
            }
        }
    }
}
