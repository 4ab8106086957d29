//! One statement on several threads, one for each shard.
//!
//! A *fork* is a stand-in for the transaction with the same owner, snapshot and command, so it sees
//! and locks as the statement does. One that writes borrows its shard's part of the redo. It never
//! waits for a lock, since the graph of waits allows a client one wait at a time.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread;

use foldhash::HashSet;
use twill_rowstore::{PartitionId, Redo};
use twill_types::{Error, Interrupt, Result, ShardId, error, shard_of};

use crate::client::Seat;
use crate::transaction::Books;
use crate::{Statement, Transaction};

/// As deep as a connection's, since a fork evaluates the same expressions.
const STACK_BYTES: usize = 64 << 20;

pub(crate) struct Fork {
    crew: Arc<Crew>,
    /// The one shard that it may write to.
    writable: Option<ShardId>,
    /// What the transaction had changed before.
    pub written: Arc<HashSet<PartitionId>>,
}

/// What the forks of a statement share.
struct Crew {
    interrupt: Arc<Interrupt>,
    failure: OnceLock<Error>,
    has_given_up: AtomicBool,
    depends_on: AtomicU64,
}

impl Crew {
    fn fail(&self, error: Error) {
        if !Interrupt::is_dismissal(&error) {
            self.failure.get_or_init(|| error);
        }
        self.interrupt.dismiss();
    }
}

impl Fork {
    pub fn check_may_write(&self, partition: PartitionId) -> Result<()> {
        if self.writable != Some(shard_of(partition)) {
            return Err(Error::internal("a part of a statement wrote outside its shard"));
        }
        Ok(())
    }

    /// It met a lock or a newer version. Returns the error that ends its work.
    pub fn give_up(&self) -> Error {
        self.crew.has_given_up.store(true, SeqCst);
        self.crew.interrupt.dismiss();
        Interrupt::dismissal()
    }
}

impl Statement {
    /// Runs `work` for each shard on a thread of its own, with its place in `shards` and a statement
    /// that sees what this one sees, while `meanwhile` runs here.
    ///
    /// The forks are interrupted when this statement is, when one fails, and when `meanwhile` fails or
    /// unwinds. Without `writes` they also are when it returns, which is no error. It must own what they
    /// could block on, such as the receivers of their channels. A fork's error comes before its own.
    ///
    /// With `writes` each fork may change its own shard, and `meanwhile` none of those. If a fork meets
    /// a lock or a newer version, all that the statement has done is undone, its row locks are given
    /// back, and the result is `None`.
    pub fn in_shards<T>(
        &self,
        shards: &[ShardId],
        writes: bool,
        work: &(dyn Fn(usize, &Statement) -> Result<()> + Sync),
        meanwhile: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        let state = self.state();
        state.check_open()?;
        let is_nested = state.fork.is_some() || state.books().redo.is_lending();
        if writes && (is_nested || HashSet::from_iter(shards).len() < shards.len()) {
            return Err(Error::internal("only one thread of a statement may write to a shard"));
        }
        let crew = Arc::new(Crew {
            interrupt: Interrupt::under(self.interrupt().clone()),
            failure: OnceLock::new(),
            has_given_up: false.into(),
            depends_on: 0.into(),
        });
        let start_fork = self.fork_starter(&crew);
        let lend =
            |&shard: &ShardId| if writes { state.books().redo.lend(shard) } else { Ok(Redo::default()) };
        let mut loans = shards.iter().map(lend).collect::<Result<Vec<_>>>()?;
        let run = |place: usize, loan: &mut Redo| {
            let statement = start_fork(writes.then_some(shards[place]), std::mem::take(loan));
            let result = catch_unwind(AssertUnwindSafe(|| work(place, &statement)));
            if let Err(error) =
                result.unwrap_or_else(|_| Err(Error::internal("a part of a statement panicked")))
            {
                crew.fail(error);
            }
            crew.depends_on.fetch_max(statement.state().depends_on.get(), SeqCst);
            *loan = std::mem::take(&mut statement.state().books().redo);
        };
        let outcome = thread::scope(|scope| {
            let started = loans.iter_mut().enumerate().try_for_each(|(place, loan)| {
                let builder = thread::Builder::new().name(format!("shard-{}", shards[place]));
                builder.stack_size(STACK_BYTES).spawn_scoped(scope, move || run(place, loan)).map(drop)
            });
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                started.map_err(|cause| error!(OUT_OF_MEMORY, "could not start a thread: {cause}"))?;
                meanwhile()
            }));
            if !writes || !matches!(outcome, Ok(Ok(_))) {
                crew.interrupt.dismiss();
            }
            outcome
        });
        if writes {
            shards.iter().zip(loans).for_each(|(&shard, loan)| state.books().redo.take_back(shard, loan));
        }
        state.depends_on.set(state.depends_on.get().max(crew.depends_on.load(SeqCst)));
        let result = outcome.unwrap_or_else(|payload| resume_unwind(payload));
        if crew.has_given_up.load(SeqCst) {
            self.start_over(false);
            return Ok(None);
        }
        crew.failure.get().cloned().map_or(result.map(Some), Err)
    }

    /// Captures what can cross threads, and returns what makes a fork's statement of it.
    fn fork_starter(&self, crew: &Arc<Crew>) -> impl Fn(Option<ShardId>, Redo) -> Self + Sync {
        let (state, books) = (self.state(), self.state().books());
        let Seat { id, manager, viewer, holdings, .. } = &*state.seat;
        let (id, owner, isolation) = (*id, &state.owner, state.isolation.get());
        let (marks, reads) = (books.marks.clone(), books.reads.clone());
        let inherited = state.fork.iter().flat_map(|fork| fork.written.iter().copied());
        let written = Arc::new(books.redo.partitions().chain(inherited).collect::<HashSet<_>>());
        let (point, can_restart) = ((self.timestamp(), self.view().command), self.can_restart);
        let (depends_on, tolerates) = (state.depends_on.get(), self.tolerates.get());
        move |writable, redo| {
            let seat =
                Seat::new(id, manager.clone(), crew.interrupt.clone(), viewer.clone(), holdings.clone());
            seat.spare_books.set(Some(Box::new(Books { redo, marks: marks.clone(), reads: reads.clone() })));
            let fork = Box::new(Fork { crew: crew.clone(), writable, written: written.clone() });
            let statement =
                Self::twin(Transaction::new(owner.clone(), seat, isolation, Some(fork)), point, can_restart);
            statement.state().depends_on.set(depends_on);
            statement.tolerates.set(tolerates);
            statement
        }
    }
}
