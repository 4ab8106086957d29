//! Tests of the store through transactions.

mod concurrent;
#[cfg(target_os = "linux")]
mod durability;
mod forks;
mod locks;
mod model;
#[cfg(target_os = "linux")]
mod power;
mod shards;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use twill_log::{Disk, SimulatedDisk};
use twill_rowstore::{Options, Store};
use twill_types::{Result, SqlState};

use crate::{Client, Isolation, Manager, Transaction};

/// A store with no background threads and each log on a simulated disk.
struct Bench {
    manager: Arc<Manager>,
    disks: Vec<SimulatedDisk>,
    options: Options,
    folder: TempDir,
}

/// So small that a few hundred rows are evicted, swapped and streamed.
fn tiny() -> Options {
    Options { memory_bytes: 96 << 10, segment_bytes: 64 << 10, part_bytes: 4 << 10, ..Options::default() }
}

fn open_store(folder: &TempDir, disks: &[SimulatedDisk], options: &Options) -> Result<Arc<Store>> {
    Store::open_on(folder.path(), &|shard| Arc::new(disks[shard].clone()), options.clone())
}

impl Bench {
    fn new(options: Options) -> Self {
        let disks = (0..options.shards.unwrap_or(1)).map(|_| SimulatedDisk::default()).collect();
        Self::open(TempDir::new().unwrap(), disks, options)
    }

    fn open(folder: TempDir, disks: Vec<SimulatedDisk>, options: Options) -> Self {
        let store = open_store(&folder, &disks, &options).unwrap();
        Self { manager: Manager::new(store), disks, options, folder }
    }

    fn after_power_cut(self, random: &mut fastrand::Rng) -> Self {
        self.after_power_cuts(0, random)
    }

    /// The power also fails during `more` attempts to recover.
    fn after_power_cuts(self, more: usize, random: &mut fastrand::Rng) -> Self {
        let mut disks: Vec<_> = self.disks.iter().map(|disk| disk.after_power_cut(random)).collect();
        drop(self.manager);
        for _ in 0..more {
            disks[random.usize(..disks.len())].fail_after_syncs(random.u64(..7));
            let store = open_store(&self.folder, &disks, &self.options);
            assert!(store.as_ref().err().is_none_or(|error| error.state == SqlState::IO_ERROR));
            disks = disks.iter().map(|disk| disk.after_power_cut(random)).collect();
        }
        Self::open(self.folder, disks, self.options)
    }

    /// Some disks keep all that was written, also where a sync was reported to have failed.
    fn write_back_some(&self, random: &mut fastrand::Rng) {
        for disk in self.disks.iter().filter(|_| random.bool()) {
            disk.fail_after_syncs(u64::MAX);
            disk.list().unwrap().iter().for_each(|name| disk.open(name).unwrap().sync().unwrap());
        }
    }

    fn store(&self) -> &Arc<Store> {
        self.manager.store()
    }

    fn metric(&self, name: &str) -> u64 {
        let mut all = self.store().metrics().into_iter().chain(self.manager.metrics());
        all.find(|(own, _)| *own == name).unwrap().1
    }

    /// A transaction on a client of its own, which fails with 55P03 where it would wait.
    fn begin(&self, isolation: Isolation) -> Transaction {
        let client = Client::new(self.manager.clone(), Arc::default());
        client.set_lock_timeout(Some(Duration::ZERO));
        client.begin(isolation)
    }

    fn commit(&self, work: impl FnOnce(&Transaction)) {
        let transaction = self.begin(Isolation::ReadCommitted);
        work(&transaction);
        transaction.commit(|_| ()).unwrap();
    }
}
