//! LOCK TABLE and advisory locks, made of the table locks, so that they share its timeouts and its
//! search for deadlocks.

use std::hash::BuildHasher;

use twill_catalog::{Catalog, Object, ObjectId};
use twill_functions::{AdvisoryKey, AdvisoryLock};
use twill_syntax::ast::{LockMode, ObjectName};
use twill_txn::{Isolation, TableLock, Transaction};
use twill_types::{Result, bail, error};

use crate::Severity;
use crate::schema::job_lock;
use crate::session::State;
use crate::transaction::Block;

/// Lock ids that no object has. The modes that conflict with themselves take the first of a table's,
/// and EXCLUSIVE takes the second to keep ROW SHARE out.
pub(crate) const SOLE_LOCKS: u64 = 1 << 59;
pub(crate) const ROW_SHARE_LOCKS: u64 = 1 << 58;
pub(crate) const ADVISORY_LOCKS: u64 = 1 << 57;

/// An advisory lock that outlasts transactions is held by an empty one of its own.
pub(crate) struct Held {
    _holder: Transaction,
    count: u64,
}

fn parts_of(mode: LockMode, id: ObjectId) -> Vec<(u64, TableLock)> {
    use TableLock::*;
    let (job, sole) = ((job_lock(id), Read), (id | SOLE_LOCKS, Exclusive));
    match mode {
        LockMode::AccessShare => vec![(id, Read)],
        LockMode::RowShare => vec![(id, Read), (id | ROW_SHARE_LOCKS, Read)],
        LockMode::RowExclusive => vec![(id, Write)],
        LockMode::ShareUpdateExclusive => vec![(id, Write), sole],
        LockMode::Share => vec![job, (id | SOLE_LOCKS, Read), (id, Share)],
        LockMode::ShareRowExclusive => vec![job, sole, (id, Share)],
        LockMode::Exclusive => vec![job, sole, (id, Share), (id | ROW_SHARE_LOCKS, Exclusive)],
        LockMode::AccessExclusive => vec![job, (id, Exclusive)],
    }
}

/// A view is locked with all that it reads.
fn add_with_sources(catalog: &Catalog, object: &Object, ids: &mut Vec<ObjectId>) {
    if !ids.contains(&object.lock_id()) {
        ids.push(object.lock_id());
        if let Object::View(view) = object {
            let sources = view.query.bindings.iter().filter_map(|binding| catalog.get(binding.object));
            sources
                .filter(|source| !matches!(source, Object::Sequence(_)))
                .for_each(|source| add_with_sources(catalog, source, ids));
        }
    }
}

/// Locking a view locks what it reads, which its owner must be allowed to lock.
fn require_on_sources(
    user: twill_catalog::Actor,
    wanted: twill_catalog::Privileges,
    object: &Object,
) -> Result<()> {
    let (Object::View(view), catalog) = (object, user.catalog) else { return Ok(()) };
    let is_invoker = catalog.access(view.id).is_some_and(|access| access.security_invoker);
    let actor = if is_invoker { user } else { twill_catalog::Actor { role: catalog.owner(view.id), ..user } };
    let sources = view.query.bindings.iter().filter_map(|binding| catalog.get(binding.object));
    sources.filter(|source| matches!(source.kind(), "table" | "view")).try_for_each(|source| {
        actor.require(wanted, source).and_then(|()| require_on_sources(user, wanted, source))
    })
}

impl State {
    pub fn lock_tables(&self, names: &[ObjectName], mode: LockMode, nowait: bool) -> Result<()> {
        if self.block.get() == Block::None {
            bail!(NO_ACTIVE_TRANSACTION, "LOCK TABLE can only be used in transaction blocks");
        }
        names.iter().try_for_each(|name| self.lock_table_in(&self.txn(), name, mode, nowait))
    }

    pub fn lock_table_in(
        &self,
        holder: &Transaction,
        name: &ObjectName,
        mode: LockMode,
        nowait: bool,
    ) -> Result<()> {
        loop {
            let (stamp, mut ids) = (self.current_stamp(), Vec::new());
            self.with_binder(|binder| match binder.namespace.relation(name)? {
                Object::Sequence(_) => bail!(WRONG_OBJECT_TYPE, "cannot lock relation \"{}\"", name.name),
                object => {
                    use twill_catalog::Privileges as P;
                    let wanted = P::MAINTAIN
                        | P::UPDATE
                        | P::DELETE
                        | P::TRUNCATE
                        | match mode {
                            LockMode::AccessShare => P::SELECT | P::INSERT,
                            LockMode::RowShare | LockMode::RowExclusive => P::INSERT,
                            _ => P::NONE,
                        };
                    let actor = binder.namespace.actor();
                    actor.require(wanted, object)?;
                    require_on_sources(actor, wanted, object)?;
                    add_with_sources(actor.catalog, object, &mut ids);
                    ids.extend(
                        actor
                            .catalog
                            .descendants_of(object.id())
                            .iter()
                            .filter(|_| !name.only)
                            .map(|heir| heir.id),
                    );
                    Ok(())
                }
            })?;
            for (id, lock) in ids.into_iter().flat_map(|id| parts_of(mode, id)) {
                if !holder.lock_table(id, lock, nowait)? {
                    bail!(LOCK_NOT_AVAILABLE, "could not obtain lock on relation \"{name}\"");
                }
            }
            if self.current_stamp() == stamp {
                return Ok(());
            }
        }
    }

    /// Returns false if it would have to wait and may not.
    pub fn take_advisory_lock(&self, lock: AdvisoryLock) -> Result<bool> {
        let hash = foldhash::quality::FixedState::default().hash_one((self.database(), lock.key));
        let id = (hash % ADVISORY_LOCKS) | ADVISORY_LOCKS;
        self.note_advisory_key(id, lock.key);
        let mode = if lock.shared { TableLock::Read } else { TableLock::Exclusive };
        if !lock.for_session {
            return self.txn().lock_table(id, mode, !lock.waits);
        }
        if let Some(held) = self.advisory_locks.borrow_mut().get_mut(&(lock.key, lock.shared)) {
            held.count += 1;
            return Ok(true);
        }
        let holder = self.client.begin(Isolation::ReadCommitted);
        let is_taken = holder.lock_table(id, mode, !lock.waits)?;
        if is_taken {
            self.advisory_locks
                .borrow_mut()
                .insert((lock.key, lock.shared), Held { _holder: holder, count: 1 });
        }
        Ok(is_taken)
    }

    pub fn release_advisory_lock(&self, key: AdvisoryKey, shared: bool) -> bool {
        let mut locks = self.advisory_locks.borrow_mut();
        let Some(held) = locks.get_mut(&(key, shared)) else {
            let mode = if shared { "ShareLock" } else { "ExclusiveLock" };
            self.notify(Severity::Warning, error!(WARNING, "you don't own a lock of type {mode}"));
            return false;
        };
        held.count -= 1;
        if held.count == 0 {
            locks.remove(&(key, shared));
        }
        true
    }
}
