//! A disk in memory for tests of recovery. It keeps only what was synced for certain, and can be
//! told to break down.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Disk, DiskFile};

/// The unit that is written whole or not at all. Smaller than a real one, to tear small records too.
const SECTOR_BYTES: usize = 64;

#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    files: Vec<Content>,
    /// Every sync fails once this reaches 0.
    syncs_left: Option<u64>,
}

#[derive(Clone, Default)]
struct Content {
    current: Vec<u8>,
    synced: Vec<u8>,
}

struct SimulatedFile(SimulatedDisk, usize);

impl SimulatedDisk {
    pub fn fail_after_syncs(&self, count: u64) {
        self.0.lock().syncs_left = Some(count);
    }

    /// What might be found after a power cut now: any of the unsynced sectors, in any combination.
    #[must_use]
    pub fn after_power_cut(&self, random: &mut fastrand::Rng) -> Self {
        let state = self.0.lock();
        let names = if random.bool() { &state.names } else { &state.synced_names };
        let mut files = vec![Content::default(); state.files.len()];
        for &file in names.values() {
            let Content { current, synced } = &state.files[file];
            let mut bytes = synced.clone();
            bytes.resize(random.usize(synced.len()..=current.len()), 0);
            let survival = random.f32() * 1.2;
            for (old, new) in bytes.chunks_mut(SECTOR_BYTES).zip(current.chunks(SECTOR_BYTES)) {
                if random.f32() < survival {
                    old.copy_from_slice(&new[..old.len()]);
                }
            }
            files[file] = Content { current: bytes.clone(), synced: bytes };
        }
        let state = State { names: names.clone(), synced_names: names.clone(), files, syncs_left: None };
        Self(Arc::new(Mutex::new(state)))
    }
}

impl State {
    fn start_sync(&mut self) -> io::Result<()> {
        if let Some(left) = &mut self.syncs_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("simulated failure of a sync"))?;
        }
        Ok(())
    }
}

impl Disk for SimulatedDisk {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let State { names, files, .. } = &mut *self.0.lock();
        let file = *names.entry(name.to_owned()).or_insert_with(|| {
            files.push(Content::default());
            files.len() - 1
        });
        Ok(Arc::new(SimulatedFile(self.clone(), file)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let names = &mut self.0.lock().names;
        let file = names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        names.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().names.remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.lock();
        state.start_sync()?;
        state.synced_names = state.names.clone();
        Ok(())
    }
}

impl DiskFile for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.0.lock().files[self.1].current.len() as u64)
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let state = self.0.0.lock();
        let range = offset as usize..offset as usize + buffer.len();
        buffer.copy_from_slice(state.files[self.1].current.get(range).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let current = &mut self.0.0.lock().files[self.1].current;
        let end = offset as usize + bytes.len();
        current.resize(end.max(current.len()), 0);
        current[offset as usize..end].copy_from_slice(bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.0.lock();
        state.start_sync()?;
        let content = &mut state.files[self.1];
        content.synced.clone_from(&content.current);
        Ok(())
    }
}
