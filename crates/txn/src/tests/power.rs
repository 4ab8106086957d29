//! Power cuts for a real folder.
//!
//! The library of the base has no file-system trait, so this test binary defines `fsync` and
//! `fdatasync` itself. On a thread that has a [`Watch`], they note what became durable: a file's
//! bytes, or a folder's names. A power cut is a copy of that, with a random part of all the rest.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsString, c_int};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const SECTOR_BYTES: usize = 512;

type Names = BTreeMap<OsString, u64>;

struct Inode {
    /// Keeps a deleted file readable, and its number from being used again.
    handle: File,
    synced_bytes: Vec<u8>,
    synced_names: Names,
}

struct Disk {
    folder: PathBuf,
    root: u64,
    inodes: HashMap<u64, Inode>,
    random: fastrand::Rng,
    cuts: Vec<TempDir>,
    /// The chances that a sync is preceded by a power cut, and that it fails.
    cut_chance: f32,
    failure_chance: f32,
}

thread_local!(static DISK: RefCell<Option<Disk>> = const { RefCell::new(None) });

/// Watches this thread's syncs within a folder that starts out empty.
pub struct Watch;

impl Watch {
    pub fn start(root: &Path, seed: u64, cut_chance: f32, failure_chance: f32) -> Self {
        let (inodes, random) = (HashMap::new(), fastrand::Rng::with_seed(seed));
        let folder = root.canonicalize().unwrap();
        let mut disk = Disk { folder, root: 0, inodes, random, cuts: Vec::new(), cut_chance, failure_chance };
        disk.root = disk.inode(root);
        DISK.set(Some(disk));
        Self
    }

    /// Visits what a power cut might leave now, and what those since the last call left.
    pub fn visit_cuts(&self, visit: impl Fn(&Path)) {
        let mut disk = DISK.take().unwrap();
        disk.cut();
        disk.cuts.drain(..).for_each(|cut| visit(cut.path()));
        DISK.set(Some(disk));
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        DISK.take();
    }
}

fn path_of(descriptor: c_int) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}

impl Disk {
    fn inode(&mut self, path: &Path) -> u64 {
        let handle = File::open(path).unwrap();
        let number = handle.metadata().unwrap().ino();
        self.inodes.entry(number).or_insert(Inode {
            handle,
            synced_bytes: Vec::new(),
            synced_names: Names::new(),
        });
        number
    }

    fn names(&mut self, folder: &Path) -> Names {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| (entry.file_name(), self.inode(&entry.path()))).collect()
    }

    fn sync(&mut self, path: &Path) -> bool {
        if !fs::read_link(path).unwrap().starts_with(&self.folder) {
            return true;
        }
        if self.random.f32() < self.cut_chance {
            self.cut();
        }
        if self.random.f32() < self.failure_chance {
            return false;
        }
        let number = self.inode(path);
        let (names, bytes) = (self.names(path), fs::read(path).unwrap_or_default());
        let inode = self.inodes.get_mut(&number).unwrap();
        (inode.synced_names, inode.synced_bytes) = (names, bytes);
        true
    }

    fn cut(&mut self) {
        let (copy, survival) = (TempDir::new().unwrap(), self.random.f32() * 1.4 - 0.2);
        self.copy(self.root, copy.path(), survival);
        self.cuts.push(copy);
    }

    /// Each unsynced sector and each unsynced change of a name survives by itself.
    fn copy(&mut self, number: u64, to: &Path, survival: f32) {
        let inode = &self.inodes[&number];
        let path = path_of(inode.handle.as_raw_fd());
        if path.is_dir() {
            fs::create_dir_all(to).unwrap();
            let (synced, current) = (inode.synced_names.clone(), self.names(&path));
            for name in synced.keys().chain(current.keys()).collect::<BTreeSet<_>>() {
                let names = if self.random.f32() < survival { &current } else { &synced };
                if let Some(&child) = names.get(name) {
                    self.copy(child, &to.join(name), survival);
                }
            }
            return;
        }
        let (mut bytes, current) = (inode.synced_bytes.clone(), fs::read(path).unwrap());
        if self.random.f32() < survival {
            let torn = self.random.usize(bytes.len().min(current.len())..=current.len());
            bytes.resize(if self.random.bool() { torn } else { current.len() }, 0);
        }
        for (old, new) in bytes.chunks_mut(SECTOR_BYTES).zip(current.chunks(SECTOR_BYTES)) {
            if self.random.f32() < survival {
                let length = old.len().min(new.len());
                old[..length].copy_from_slice(&new[..length]);
            }
        }
        fs::write(to, bytes).unwrap();
    }
}

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
}

/// No test outlives a real power cut, so nothing is passed on to the kernel.
#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    const EIO: c_int = 5;
    if DISK.with_borrow_mut(|disk| disk.as_mut().is_none_or(|disk| disk.sync(&path_of(descriptor)))) {
        return 0;
    }
    // SAFETY: the C library gives the address of this thread's `errno`.
    unsafe { *__errno_location() = EIO };
    -1
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    fsync(descriptor)
}
