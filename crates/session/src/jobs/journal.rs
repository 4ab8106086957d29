//! The list of jobs that `sys.jobs` shows.
//!
//! A job is stored as JSON under its id when it starts. Its transaction marks it done along with the
//! change itself, so one that is neither done nor running has been rolled back, perhaps by a crash.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use twill_catalog::ObjectId;
use twill_txn::{Isolation, Transaction};
use twill_types::{Error, Result, Type, Value, datetime, error};

use crate::catalog_store::JOBS_PARTITION;
use crate::session::State;

const KEPT_JOBS: usize = 1000;

pub(crate) const JOB_COLUMNS: &[(&str, Type)] = &[
    ("id", Type::Int8),
    ("action", Type::Text),
    ("target", Type::Text),
    ("state", Type::Text),
    ("progress", Type::Int8),
    ("rows_done", Type::Int8),
    ("rows_total", Type::Int8),
    ("pid", Type::Int8),
    ("started", Type::TIMESTAMPTZ),
    ("finished", Type::TIMESTAMPTZ),
    ("error", Type::Text),
];

/// Those that are running.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<Vec<Weak<Job>>>);

/// It counts as running for as long as it lives.
pub(crate) struct Job {
    id: ObjectId,
    record: Record,
    pub rows_done: AtomicU64,
    /// Its copy is complete, and it needs the transactions that use its tables to end.
    pub is_waiting: AtomicBool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    database: ObjectId,
    session: u32,
    action: String,
    target: String,
    rows: u64,
    started: i64,
    finished: Option<i64>,
    error: Option<String>,
}

impl Job {
    fn store(&self, txn: &Transaction, record: &Record) -> Result<()> {
        txn.put(
            JOBS_PARTITION,
            &self.id.to_be_bytes(),
            &serde_json::to_vec(record).expect("a record is plain data"),
        )
    }
}

impl State {
    /// `rows` is about how many it will read.
    pub(super) fn start_job(&self, action: &str, target: &str, rows: u64) -> Result<Arc<Job>> {
        let record = Record {
            database: self.database(),
            session: self.handle.id,
            action: action.to_owned(),
            target: target.to_owned(),
            rows,
            started: datetime::now(),
            finished: None,
            error: None,
        };
        let job = Arc::new(Job { id: self.new_id()?, record, rows_done: 0.into(), is_waiting: false.into() });
        let mut running = self.instance.jobs.0.lock();
        running.retain(|job| job.strong_count() > 0);
        running.push(Arc::downgrade(&job));
        let ids: Vec<_> = running.iter().filter_map(Weak::upgrade).map(|job| job.id).collect();
        drop(running);
        let txn = self.client.begin(Isolation::ReadCommitted);
        if self.instance.store.row_count(JOBS_PARTITION) >= 2 * KEPT_JOBS as u64 {
            let stored = stored(&txn)?;
            let old = stored.iter().rev().skip(KEPT_JOBS).filter(|(id, _)| !ids.contains(id));
            old.rev().try_for_each(|(id, _)| txn.delete(JOBS_PARTITION, &id.to_be_bytes()))?;
        }
        job.store(&txn, &job.record)?;
        txn.commit(|_| {}).map(|_| job)
    }

    /// The job is done if and when the session's transaction commits.
    pub(super) fn finish_job(&self, job: Arc<Job>) -> Result<()> {
        let record = Record {
            finished: Some(datetime::now()),
            rows: job.rows_done.load(Relaxed),
            ..job.record.clone()
        };
        job.store(&self.txn(), &record)?;
        self.transaction().schema.jobs.push(job);
        Ok(())
    }

    /// Without this note the job still shows as rolled back.
    pub(super) fn note_failure(&self, job: &Job, error: &Error) {
        let (txn, error) = (self.client.begin(Isolation::ReadCommitted), Some(error.message.clone()));
        let record = Record { finished: Some(datetime::now()), error, ..job.record.clone() };
        let _ = job.store(&txn, &record).and_then(|()| txn.commit(|_| {}));
    }

    pub fn job_rows(&self) -> Result<Vec<Vec<Value>>> {
        // A job that ends after the first look shows as done, and one that starts after it is in the second.
        let look = || self.instance.jobs.0.lock().iter().filter_map(Weak::upgrade).collect::<Vec<_>>();
        let (before, stored) = (look(), stored(&self.txn())?);
        let running = [before, look()].concat();
        let row = |(id, record): (ObjectId, Record)| {
            let (state, done) = match (running.iter().find(|job| job.id == id), &record) {
                (_, Record { finished: Some(_), error: None, rows, .. }) => ("done", *rows),
                (Some(job), Record { error: None, .. }) => (
                    if job.is_waiting.load(Relaxed) { "waiting" } else { "running" },
                    job.rows_done.load(Relaxed),
                ),
                _ => ("rolled back", 0),
            };
            let percent = if state == "done" { 100 } else { (done * 100 / record.rows.max(1)).min(99) };
            let numbers = [percent, done, record.rows.max(done), record.session.into()]
                .map(|number| Value::Int(number as i64));
            let texts = [&record.action[..], &record.target, state].map(Value::text);
            let times =
                [Some(record.started), record.finished].map(|time| time.map_or(Value::Null, Value::Int));
            [
                &[Value::Int(id as i64)][..],
                &texts,
                &numbers,
                &times,
                &[record.error.map_or(Value::Null, Value::text)],
            ]
            .concat()
        };
        Ok(stored.into_iter().filter(|(_, record)| record.database == self.database()).map(row).collect())
    }
}

fn stored(txn: &Transaction) -> Result<Vec<(ObjectId, Record)>> {
    let mut all = Vec::new();
    txn.scan(JOBS_PARTITION, &mut |key, value| {
        let job = key.try_into().ok().map(ObjectId::from_be_bytes).zip(serde_json::from_slice(value).ok());
        all.push(job.ok_or_else(|| error!(DATA_CORRUPTED, "the list of jobs is damaged"))?);
        Ok(())
    })?;
    Ok(all)
}
