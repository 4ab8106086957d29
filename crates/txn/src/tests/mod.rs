//! Tests of the store through transactions.

mod concurrent;
#[cfg(target_os = "linux")]
mod durability;
mod locks;
mod model;
#[cfg(target_os = "linux")]
mod power;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use twill_log::SimulatedDisk;
use twill_rowstore::{Options, Store};

use crate::{Client, Isolation, Manager, Transaction};

/// A store with no background threads and its log on a simulated disk.
struct Bench {
    manager: Arc<Manager>,
    disk: SimulatedDisk,
    options: Options,
    folder: TempDir,
}

/// So small that a few hundred rows are evicted, swapped and streamed.
fn tiny() -> Options {
    Options { memory_bytes: 96 << 10, segment_bytes: 64 << 10, part_bytes: 4 << 10, ..Options::default() }
}

impl Bench {
    fn new(options: Options) -> Self {
        Self::open(TempDir::new().unwrap(), SimulatedDisk::default(), options)
    }

    fn open(folder: TempDir, disk: SimulatedDisk, options: Options) -> Self {
        let store = Store::open_on(folder.path(), Arc::new(disk.clone()), options.clone()).unwrap();
        Self { manager: Manager::new(store), disk, options, folder }
    }

    fn after_power_cut(self, random: &mut fastrand::Rng) -> Self {
        let disk = self.disk.after_power_cut(random);
        drop(self.manager);
        Self::open(self.folder, disk, self.options)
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
