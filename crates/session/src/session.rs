//! A connection's state, and the calls that a protocol makes on it.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use twill_catalog::ObjectId;
use twill_functions::{AdvisoryKey, Environment};
use twill_plan::Frame;
use twill_syntax::Dialect;
use twill_types::{Error, Interrupt, Result, Style, Type, Value, datetime};

use crate::cursor::Cursor;
use crate::instance::SessionHandle;
use crate::locks::Held;
use crate::plan_cache::TextCache;
use crate::schema::SchemaView;
use crate::settings::{DEFINITIONS, Settings};
use crate::transaction::{Block, Open};
use crate::{Client, Completion, Instance, Notice, Portal, Prepared, Severity, TransactionStatus};

/// Dropping it rolls back its transaction.
pub struct Session {
    pub(crate) state: Rc<State>,
    /// The settings as the client last heard them.
    reported: Option<Rc<Settings>>,
}

/// Shared with the coroutines of suspended portals, hence the cells. None is borrowed across a call
/// that runs a plan.
pub(crate) struct State {
    pub this: Weak<State>,
    pub instance: Arc<Instance>,
    pub handle: Arc<SessionHandle>,
    pub client: twill_txn::Client,
    pub dialect: Cell<Dialect>,
    pub mysql: crate::mysql::MysqlState,

    pub block: Cell<Block>,
    pub open: RefCell<Option<Open>>,
    /// Counts the transactions that have ended, and with them their portals.
    pub transactions_ended: Cell<u64>,
    /// The isolation level, read-only and deferrable modes of the last transaction to end, for AND CHAIN.
    pub last_modes: Cell<Option<(&'static str, bool, bool)>>,
    pub statement_start: Cell<i64>,

    pub settings: RefCell<Rc<Settings>>,
    /// What RESET goes back to.
    pub initial_settings: RefCell<Rc<Settings>>,
    pub schema: RefCell<Rc<SchemaView>>,
    /// Changes whenever something that plans depend on does.
    pub plan_stamp: Cell<u64>,
    /// Some plan has a setting's value in it, so any change of settings must change the stamp.
    pub plans_hold_settings: Cell<bool>,
    pub named: RefCell<HashMap<String, Rc<Prepared>>>,
    pub by_text: RefCell<TextCache>,
    /// By index, with the stamp that they were written under.
    pub exclusion_queries: RefCell<(u64, HashMap<ObjectId, Rc<crate::exclusion::Queries>>)>,
    pub spare_frames: RefCell<Vec<Frame>>,

    /// What `currval` and `lastval` return.
    pub sequence_values: RefCell<HashMap<ObjectId, i64>>,
    pub last_sequence: Cell<Option<ObjectId>>,
    pub cursors: RefCell<HashMap<String, Rc<Cursor>>>,
    pub named_portals: RefCell<HashMap<String, Weak<RefCell<Portal>>>>,
    /// By key, and whether it is shared.
    pub advisory_locks: RefCell<HashMap<(AdvisoryKey, bool), Held>>,
    /// Those of the statement at hand.
    pub effects: RefCell<Vec<crate::host::Effect>>,
    pub is_listening: Cell<bool>,
    pub uses_temporary: Cell<bool>,
    /// The temporary tables with ON COMMIT DELETE ROWS, of which some may be gone.
    pub emptied_at_commit: RefCell<Vec<ObjectId>>,
    pub notices: RefCell<Vec<Notice>>,
}

impl Session {
    /// The user has already been authenticated. `options` are settings from the login.
    pub fn open(
        instance: &Arc<Instance>,
        user: &str,
        database: &str,
        options: &[(String, String)],
    ) -> Result<Self> {
        Self::start(instance, instance.register(user, Some(database), None)?, user, options)
    }

    pub(crate) fn start(
        instance: &Arc<Instance>,
        handle: Arc<SessionHandle>,
        user: &str,
        options: &[(String, String)],
    ) -> Result<Self> {
        let settings = crate::access::login_settings(instance, &handle, user, options);
        let settings = Rc::new(settings.inspect_err(|_| instance.unregister(handle.id))?);
        let (catalog, version) = instance.catalog();
        let client = twill_txn::Client::new(instance.transactions.clone(), handle.interrupt.clone());
        handle.activity.lock_client.get_or_init(|| client.id());
        let state = Rc::new_cyclic(|this| State {
            this: this.clone(),
            instance: instance.clone(),
            client,
            handle,
            dialect: Cell::default(),
            mysql: Default::default(),
            block: Cell::new(Block::None),
            open: RefCell::default(),
            transactions_ended: Cell::default(),
            last_modes: Cell::default(),
            statement_start: Cell::default(),
            settings: RefCell::new(settings.clone()),
            initial_settings: RefCell::new(settings.clone()),
            schema: RefCell::new(SchemaView::new(catalog, version, Vec::new())),
            plan_stamp: Cell::default(),
            plans_hold_settings: Cell::default(),
            named: RefCell::default(),
            by_text: RefCell::default(),
            exclusion_queries: RefCell::default(),
            spare_frames: RefCell::default(),
            sequence_values: RefCell::default(),
            last_sequence: Cell::default(),
            cursors: RefCell::default(),
            named_portals: RefCell::default(),
            advisory_locks: RefCell::default(),
            effects: RefCell::default(),
            is_listening: Cell::default(),
            uses_temporary: Cell::default(),
            emptied_at_commit: RefCell::default(),
            notices: RefCell::default(),
        });
        state.use_settings(settings);
        Ok(Self { state, reported: None })
    }

    /// Drops what sessions left when the server stopped.
    pub(crate) fn remove_leftovers(instance: &Arc<Instance>) -> Result<()> {
        let (catalog, _) = instance.catalog();
        for database in catalog.children(twill_catalog::Object::DATABASES) {
            let left = catalog
                .children(database.id())
                .filter(|schema| schema.name().starts_with(twill_planner::TEMPORARY_PREFIX));
            let left: Vec<_> = left.map(|schema| schema.id()).collect();
            if !left.is_empty() {
                let session = Self::open(instance, crate::SUPERUSER, database.name(), &[])?;
                session.state.drop_quietly(left).and_then(|()| session.state.commit())?;
            }
        }
        Ok(())
    }

    /// Unique among the open sessions.
    pub fn id(&self) -> u32 {
        self.state.handle.id
    }

    pub fn set_client(&self, address: std::net::SocketAddr) {
        self.state.handle.activity.client.get_or_init(|| address);
    }

    /// For another thread to cancel a statement with.
    pub fn interrupt(&self) -> &Arc<Interrupt> {
        &self.state.handle.interrupt
    }

    /// `wake` is called from another thread when this session must end, and makes its read of the client fail.
    pub fn on_terminate(&self, wake: impl Fn() + Send + Sync + 'static) {
        self.state.handle.wake.get_or_init(|| Box::new(wake));
    }

    pub fn status(&self) -> TransactionStatus {
        self.state.block.get().status()
    }

    #[inline]
    pub fn encoding(&self) -> twill_types::Encoding {
        self.state.settings().encoding
    }

    pub fn style(&self) -> Style {
        self.state.settings.borrow().style.clone()
    }

    /// The notices since the last call. Statements hold the `Client`, so this takes `&self`.
    pub fn take_notices(&self) -> Vec<Notice> {
        self.state.notices.take()
    }

    /// Visits the settings that clients track, if they changed since the last call.
    pub fn report_settings(&mut self, visit: &mut dyn FnMut(&str, &str)) {
        let current = self.state.settings.borrow();
        if self.reported.as_ref().is_some_and(|reported| Rc::ptr_eq(reported, &current)) {
            return;
        }
        let before = self.reported.replace(current.clone());

        for name in
            DEFINITIONS.iter().filter(|definition| definition.reported).map(|definition| definition.name)
        {
            if let Some(value) = current
                .get(name)
                .filter(|value| before.as_ref().is_none_or(|before| before.get(name) != Some(value)))
            {
                visit(name, value);
            }
        }
    }

    /// Runs the statements in a text. Outside a transaction block they commit together at its end.
    pub fn query(&self, sql: &str, client: &mut dyn Client) -> Result<()> {
        self.guarded(|state| {
            state.handle.activity.begin(sql, state.statement_start.get());
            let completion = match state.run_cached_text(sql, client)? {
                Some(completion) => completion,
                None => state.run_text(sql, client)?,
            };
            state.end_implicit()?;
            client.complete(completion)
        })
    }

    /// The empty name is the unnamed statement, which a new one replaces. `Unknown` types are inferred.
    pub fn prepare(&self, name: &str, sql: &str, types: &[Type]) -> Result<()> {
        self.guarded(|state| {
            if name.is_empty() {
                state.named.borrow_mut().remove(name);
            }
            state.name_prepared(name, state.prepare_text(sql, types)?)
        })
    }

    pub fn prepared(&self, name: &str) -> Result<Rc<Prepared>> {
        self.state.prepared(name).inspect_err(|_| self.fail())
    }

    pub fn close_prepared(&self, name: &str) {
        self.state.named.borrow_mut().remove(name);
    }

    /// There is one value for each of [`Prepared::parameters`].
    pub fn bind(&self, prepared: Rc<Prepared>, params: Vec<Value>) -> Result<Portal> {
        self.state.check_usable(prepared.statement.as_ref()).inspect_err(|_| self.fail())?;
        Ok(Portal::new(prepared, params, self.state.transactions_ended.get()))
    }

    /// Lets FETCH, MOVE and CLOSE reach a portal for as long as the one that this returns is kept.
    pub fn name_portal(&self, name: &str, portal: Portal) -> Portal {
        self.state.name_portal(name, portal)
    }

    /// A portal ends with the transaction in which it was bound.
    pub fn is_live(&self, portal: &Portal) -> bool {
        portal.is_live(&self.state)
    }

    /// Runs a live portal. Returns false if it stopped at `max_rows` without completing. Outside a
    /// transaction block, nothing commits until [`Self::sync`].
    pub fn execute(
        &self,
        portal: &mut Portal,
        max_rows: Option<u64>,
        client: &mut dyn Client,
    ) -> Result<bool> {
        self.guarded(|state| {
            state
                .handle
                .activity
                .begin(portal.prepared().shown.get().map_or("", String::as_str), state.statement_start.get());
            match portal.execute(&self.state, max_rows, client)? {
                Some(completion) => client.complete(completion).map(|()| true),
                None => Ok(false),
            }
        })
    }

    /// The columns of a cursor that DECLARE made, which a protocol can treat as a portal.
    pub fn cursor_columns(&self, name: &str) -> Option<Vec<crate::OutputColumn>> {
        self.state.cursor(name).ok().map(|cursor| cursor.columns.clone())
    }

    pub fn is_binary_cursor(&self, name: &str) -> bool {
        self.state.cursor(name).is_ok_and(|cursor| cursor.is_binary)
    }

    /// As [`Self::execute`], for such a cursor.
    pub fn execute_cursor(&self, name: &str, max_rows: Option<u64>, client: &mut dyn Client) -> Result<bool> {
        self.guarded(|state| {
            state.check_usable(None)?;
            let motion = twill_syntax::ast::Motion::Through(max_rows.map_or(i64::MAX, u64::cast_signed));
            let rows = state.fetch(&*state.cursor(name)?, motion, Some(&mut *client))?;
            if Some(rows) == max_rows {
                Ok(false)
            } else {
                client.complete(Completion::counted("SELECT", rows)).map(|()| true)
            }
        })
    }

    pub fn close_cursor(&self, name: &str) {
        self.state.cursor(name).iter().for_each(|cursor| self.state.forget_cursor(cursor));
    }

    /// Whether notifications may arrive now. They wait while a transaction block is open.
    pub fn awaits_notifications(&self) -> bool {
        self.state.is_listening.get() && self.status() == TransactionStatus::Idle
    }

    pub fn take_notifications(&self) -> Vec<crate::Notification> {
        self.state.handle.mailbox.take()
    }

    /// `wake` is called from another thread when there is something new to take. It must not block.
    pub fn on_notification(&self, wake: impl Fn() + Send + Sync + 'static) {
        self.state.handle.mailbox.wake.get_or_init(|| Box::new(wake));
    }

    /// The idle timeouts run from this call to [`Self::end_idling`].
    pub fn start_idling(&self) {
        let (settings, in_block) = (self.state.settings.borrow(), self.status() != TransactionStatus::Idle);
        let timeout = if in_block { settings.idle_in_transaction_timeout } else { settings.idle_timeout };
        self.state.handle.deadlines.start_idling(in_block, timeout);
    }

    pub fn end_idling(&self) {
        self.state.handle.deadlines.end_idling();
    }

    /// The timeout that has ended the session, if one has.
    pub fn timed_out(&self) -> Option<Error> {
        self.state.handle.deadlines.passed.get().cloned()
    }

    pub fn sync(&self) -> Result<()> {
        self.state.catching(State::end_implicit)
    }

    /// Fails the transaction for an error that the protocol found, such as a bad parameter value.
    pub fn fail(&self) {
        self.state.fail();
    }

    pub(crate) fn guarded<T>(&self, work: impl FnOnce(&State) -> Result<T>) -> Result<T> {
        let handle = &self.state.handle;
        handle.interrupt.clear();
        self.state.start_clock();
        let result = self.state.catching(|state| handle.interrupt.check().and_then(|()| work(state)));
        handle.running_since.store(0, Relaxed);
        handle.deadline.store(0, Relaxed);
        result
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.state.rollback();
        self.state.close_cursors();
        if self.state.uses_temporary.get() {
            // What this leaves, the next start removes.
            let _ = self.state.catching(|state| state.drop_temporary().and_then(|()| state.commit()));
        }
        self.state.advisory_locks.take();
        self.state.instance.unregister(self.id());
    }
}

impl State {
    /// Fails the transaction on an error. A panic is one too, so it ends only its statement.
    fn catching<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let result = catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or_else(|| panic.downcast_ref::<&str>().copied());
            Err(Error::internal(format!("internal error: {}", message.unwrap_or("unknown cause"))))
        });
        let result = result.map_err(|error| self.redact(error)).inspect_err(|_| self.fail());
        let start = self.open.borrow().as_ref().map_or(0, |open| open.start);
        self.handle.activity.settle(self.block.get().status(), start);
        result
    }

    #[inline]
    fn start_clock(&self) {
        let now = datetime::now();
        self.statement_start.set(now);
        self.handle.running_since.store(now, Relaxed);
        self.start_timeout(now);
    }

    #[inline]
    fn start_timeout(&self, now: i64) {
        self.limit_statement(now, self.settings.borrow().statement_timeout);
    }

    #[inline]
    pub fn limit_statement(&self, now: i64, timeout: Option<std::time::Duration>) {
        self.handle.deadline.store(timeout.map_or(0, |timeout| now + timeout.as_micros() as i64), Relaxed);
    }

    /// Returns the last statement's completion, which must wait for the commit.
    pub fn run_text(&self, sql: &str, client: &mut dyn Client) -> Result<Completion> {
        let statements = twill_syntax::parse(sql, self.dialect())?;
        if let [only] = statements.as_slice()
            && let Some(completion) = self.run_and_cache_text(sql, only, client)?
        {
            return Ok(completion);
        }
        let mut last = Completion::of("");
        for (place, statement) in statements.iter().enumerate() {
            if place > 0 {
                client.complete(last)?;
                self.start_timeout(datetime::now());
            }
            if statements.len() > 1 && self.block.get() == Block::None {
                self.block.set(Block::Implicit);
            }
            last = self.run_statement(statement, client, true)?;
        }
        Ok(last)
    }

    #[inline]
    pub fn dialect(&self) -> Dialect {
        self.dialect.get()
    }

    #[inline]
    pub fn database(&self) -> ObjectId {
        self.handle.database()
    }

    pub fn environment(&self) -> Environment {
        let statement_start = self.statement_start.get();
        let transaction_start = self.open.borrow().as_ref().map_or(statement_start, |open| open.start);
        Environment {
            style: self.settings.borrow().style.clone(),
            transaction_start,
            statement_start,
            interrupt: Some(self.handle.interrupt.clone()),
        }
    }

    pub fn settings(&self) -> Rc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn use_settings(&self, settings: Rc<Settings>) {
        self.client.set_lock_timeout(settings.lock_timeout);
        settings
            .get("application_name")
            .unwrap_or_default()
            .clone_into(&mut self.handle.activity.application.lock());
        if settings.transaction_timeout != self.settings.borrow().transaction_timeout
            && self.open.borrow().is_some()
        {
            self.handle.deadlines.limit_transaction(settings.transaction_timeout);
        }

        let before = self.settings.replace(settings);
        if !before.plans_alike(&self.settings.borrow())
            || (!before.has_values_of(&self.settings.borrow()) && self.plans_hold_settings.take())
        {
            self.invalidate_plans();
        }
    }

    pub fn invalidate_plans(&self) {
        self.plan_stamp.set(self.plan_stamp.get() + 1);
    }

    pub fn notify(&self, severity: Severity, content: Error) {
        if self.dialect().is_mysql() {
            self.mysql.diagnostics.borrow_mut().add(Some(severity), content);
        } else if self.settings.borrow().least_notice.is_some_and(|least| severity >= least) {
            self.notices.borrow_mut().push(Notice { severity, content });
        }
    }
}
