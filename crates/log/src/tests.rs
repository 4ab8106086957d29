use std::sync::Arc;

use twill_types::{Result, SqlState};

use crate::{Disk, Log, Position, SimulatedDisk};

fn open(disk: &SimulatedDisk, from: Position) -> Result<Log> {
    Log::open(Arc::new(disk.clone()), from, 4096)
}

fn records(log: &Log, mut position: Position) -> Vec<(Position, Vec<u8>)> {
    let (mut reader, mut found) = (log.reader(), Vec::new());
    while position < log.durable() {
        let record = reader.read(position, log.durable()).unwrap();
        found.push((position, record.payload.to_vec()));
        position = record.end;
    }
    found
}

#[test]
fn a_power_cut_leaves_a_prefix_with_every_synced_record() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut disk, mut from, mut synced) = (SimulatedDisk::default(), 0, 0);
        let mut model: Vec<(Position, Vec<u8>)> = Vec::new();
        for _ in 0..5 {
            let log = open(&disk, from).unwrap();
            let found = records(&log, from);
            assert!(log.durable() >= synced && model.starts_with(&found), "seed {seed}");
            model = found;
            disk.fail_after_syncs(random.u64(0..40));
            for _ in 0..random.usize(0..120) {
                // Few sizes, so that stale records often line up with new ones.
                let payload = vec![random.u8(..); 100 * random.usize(0..4)];
                let Ok(appended) = log.append(&[&payload], |_| 0) else { break };
                model.push((appended.position, payload));
                if random.u8(..4) == 0 && log.sync(appended.end).is_ok() {
                    synced = appended.end;
                    if random.u8(..8) == 0 {
                        from = appended.position;
                        model.drain(..model.len() - 1);
                        let _ = log.trim(from);
                    }
                }
            }
            disk = disk.after_power_cut(&mut random);
        }
    }
}

#[test]
fn damage_before_the_tail_names_the_file() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let disk = SimulatedDisk::default();
        let log = open(&disk, 0).unwrap();
        for _ in 0..50 {
            log.sync(log.append(&[&[7; 168]], |_| 0).unwrap().end).unwrap();
        }
        let name = random.choice(disk.list().unwrap()).unwrap();
        let file = disk.open(&name).unwrap();
        if seed % 10 == 0 {
            disk.remove(&name).unwrap();
            assert!(
                open(&disk, 0).err().expect("the loss is noticed").message.contains(&name),
                "seed {seed}"
            );
            continue;
        }
        let (offset, mut byte) = (random.u64(..file.size().unwrap() - 232), [0]);
        file.read(&mut byte, offset).unwrap();
        file.write(&[byte[0] ^ 1 << random.u8(..8)], offset).unwrap();
        let error = open(&disk, 0).err().expect("the damage is noticed");
        assert!(error.message.contains(&name), "seed {seed}: {error}");
    }
}

#[test]
fn a_failed_sync_is_final() {
    let disk = SimulatedDisk::default();
    let log = open(&disk, 0).unwrap();
    let end = log.append(&[b"lost"], |_| 0).unwrap().end;
    disk.fail_after_syncs(0);
    assert_eq!(log.sync(end).unwrap_err().state, SqlState::IO_ERROR);
    disk.fail_after_syncs(100);
    assert!(log.sync(end).is_err() && log.append(&[b"more"], |_| 0).is_err());
}

#[test]
fn concurrent_commits_are_all_kept_in_order() {
    let disk = SimulatedDisk::default();
    let log = open(&disk, 0).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let log = &log;
            scope.spawn(move || {
                for number in 0..200 {
                    log.sync(log.append(&[&[thread, number]], |_| 0).unwrap().end).unwrap();
                }
            });
        }
    });
    let log = open(&disk.after_power_cut(&mut fastrand::Rng::with_seed(1)), 0).unwrap();
    let found = records(&log, 0);
    for thread in 0..4 {
        let numbers = found.iter().filter(|(_, bytes)| bytes[0] == thread).map(|(_, bytes)| bytes[1]);
        assert!(numbers.eq(0..200));
    }
}
