//! The counters behind sequences, which stand outside transactions.
//!
//! A counter's stored value runs ahead of the values handed out, so most calls write nothing and a
//! crash skips values but never repeats one. It is stored under its id as a little-endian `i64` and a
//! byte that says whether that value has been used.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use twill_catalog::{Catalog, Object, ObjectId, Sequence};
use twill_txn::{Client, Isolation, Transaction};
use twill_types::{Result, Type, bail, error};

use crate::catalog_store::{COUNTERS_PARTITION, FIRST_USER_ID};

/// A reservation doubles each time, so a busy sequence rarely waits for the disk.
const RESERVATIONS: std::ops::RangeInclusive<i64> = 32..=4096;
const OBJECT_ID_COUNTER: ObjectId = 0;

#[derive(Default)]
pub(crate) struct Sequences(RwLock<HashMap<ObjectId, Arc<Mutex<Counter>>>>);

struct Counter {
    value: i64,
    is_used: bool,
    /// How many more values the stored one covers, and the increment that this was worked out for.
    reserved: i64,
    increment: i64,
    next_reservation: i64,
}

impl Sequences {
    fn counter(&self, sequence: &Sequence, client: &Client) -> Result<Arc<Mutex<Counter>>> {
        if let Some(counter) = self.0.read().get(&sequence.counter) {
            return Ok(counter.clone());
        }
        let stored = client
            .begin(Isolation::ReadCommitted)
            .get(COUNTERS_PARTITION, &sequence.counter.to_be_bytes())?;
        let (value, is_used) = match stored.as_deref().map(<[u8]>::split_first_chunk) {
            None => (sequence.first, false),
            Some(Some((value, [is_used]))) => (i64::from_le_bytes(*value), *is_used != 0),
            Some(_) => bail!(DATA_CORRUPTED, "the counter of sequence \"{}\" is damaged", sequence.name),
        };
        let counter =
            Counter { value, is_used, reserved: 0, increment: 0, next_reservation: *RESERVATIONS.start() };
        Ok(self.0.write().entry(sequence.counter).or_insert_with(|| Arc::new(Mutex::new(counter))).clone())
    }

    pub fn next(&self, sequence: &Sequence, client: &Client) -> Result<i64> {
        Self::advance(&mut self.counter(sequence, client)?.lock(), sequence, client)
    }

    /// Up to so many values with none between them.
    pub fn take(&self, sequence: &Sequence, client: &Client, count: i64) -> Result<Range<i64>> {
        let counter = self.counter(sequence, client)?;
        let mut counter = counter.lock();
        let first = Self::advance(&mut counter, sequence, client)?;
        let more = if sequence.increment == 1 { (count - 1).min(sequence.max - first) } else { 0 };
        (0..more).try_for_each(|_| Self::advance(&mut counter, sequence, client).map(drop))?;
        Ok(first..(first + more).saturating_add(1))
    }

    /// Sees to it that the values to come are above this one.
    pub fn pass(&self, sequence: &Sequence, client: &Client, value: i64) -> Result<()> {
        let counter = self.counter(sequence, client)?;
        let mut counter = counter.lock();
        if sequence.increment != 1
            || !(counter.value..=sequence.max).contains(&value)
            || (value == counter.value && counter.is_used)
        {
            return Ok(());
        }
        let skipped = value.saturating_sub(counter.value) - i64::from(counter.is_used);
        counter.reserved = (counter.reserved - skipped).max(0);
        (counter.value, counter.is_used) = (value, false);
        Self::advance(&mut counter, sequence, client).map(drop)
    }

    fn advance(counter: &mut Counter, sequence: &Sequence, client: &Client) -> Result<i64> {
        let Sequence { increment, min, max, .. } = *sequence;
        let following = counter
            .value
            .checked_add(if counter.is_used { increment } else { 0 })
            .filter(|next| (min..=max).contains(next));
        let (restart, end, bound) = if increment > 0 { (min, max, "maximum") } else { (max, min, "minimum") };
        let Some(next) = following.or(sequence.cycle.then_some(restart)) else {
            bail!(
                SEQUENCE_EXHAUSTED,
                "nextval: reached {bound} value of sequence \"{}\" ({end})",
                sequence.name
            );
        };
        if counter.reserved == 0 || counter.increment != increment || following.is_none() {
            let steps = ((i128::from(end) - i128::from(next)) / i128::from(increment))
                .min(counter.next_reservation.into());
            store(client, sequence.counter, (i128::from(next) + steps * i128::from(increment)) as i64, true)?;
            (counter.reserved, counter.increment) = (steps as i64 + 1, increment);
            counter.next_reservation = (counter.next_reservation * 2).min(*RESERVATIONS.end());
        }
        (counter.value, counter.is_used) = (next, true);
        counter.reserved -= 1;
        Ok(next)
    }

    pub fn set(&self, sequence: &Sequence, client: &Client, value: i64, is_used: bool) -> Result<()> {
        let Sequence { name, min, max, .. } = sequence;
        if !(*min..=*max).contains(&value) {
            return Err(error!(
                NUMERIC_OUT_OF_RANGE,
                "setval: value {value} is out of bounds for sequence \"{name}\" ({min}..{max})"
            ));
        }
        let counter = self.counter(sequence, client)?;
        let mut counter = counter.lock();
        store(client, sequence.counter, value, is_used)?;
        (counter.value, counter.is_used, counter.reserved) = (value, is_used, 0);
        Ok(())
    }

    /// Its value, and whether that has been handed out.
    pub fn state(&self, sequence: &Sequence, client: &Client) -> Result<(i64, bool)> {
        let counter = self.counter(sequence, client)?;
        let counter = counter.lock();
        Ok((counter.value, counter.is_used))
    }

    /// An id that nothing has ever had, so that no leftover file can be taken for the new object's.
    pub fn new_object_id(&self, client: &Client) -> Result<ObjectId> {
        let first = FIRST_USER_ID as i64;
        let ids =
            Sequence { counter: OBJECT_ID_COUNTER, first, ..Sequence::new(0, 0, String::new(), Type::Int8) };
        self.next(&ids, client).map(i64::cast_unsigned)
    }

    /// Stores the exact values, so that a clean restart skips none.
    pub fn save(&self, client: &Client) -> Result<()> {
        for (id, counter) in self.0.read().iter() {
            let mut counter = counter.lock();
            if std::mem::take(&mut counter.reserved) > 0 {
                store(client, *id, counter.value, counter.is_used)?;
            }
        }
        Ok(())
    }

    pub fn remove_unused(txn: &Transaction, catalog: &Catalog) -> Result<()> {
        let counters = catalog.objects().filter_map(|object| {
            if let Object::Sequence(sequence) = object { Some(sequence.counter) } else { None }
        });
        let used: HashSet<_> = counters.chain([OBJECT_ID_COUNTER]).map(ObjectId::to_be_bytes).collect();
        txn.scan(COUNTERS_PARTITION, &mut |key, _| {
            if used.contains(key) { Ok(()) } else { txn.delete(COUNTERS_PARTITION, key) }
        })
    }
}

fn store(client: &Client, id: ObjectId, value: i64, is_used: bool) -> Result<()> {
    let txn = client.begin(Isolation::ReadCommitted);
    txn.put(COUNTERS_PARTITION, &id.to_be_bytes(), &[&value.to_le_bytes()[..], &[is_used.into()]].concat())?;
    txn.commit(|_| {}).map(drop)
}
