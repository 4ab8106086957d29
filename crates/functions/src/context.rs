//! What a function may know of the session that calls it.

use std::sync::Arc;

use twill_types::{Error, Interrupt, Reg, Result, Style, Type, Value};

/// Plain data that is fixed for a statement, so any thread can read it.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub style: Style,
    /// As `timestamptz` values.
    pub transaction_start: i64,
    pub statement_start: i64,
    /// For a function whose one call can run long.
    pub interrupt: Option<Arc<Interrupt>>,
}

/// The one way for lower layers to call up into the session.
pub trait Host {
    fn next_value(&self, sequence: &str) -> Result<i64>;
    /// With no name, the value that any sequence last gave this session.
    fn current_value(&self, sequence: Option<&str>) -> Result<i64>;
    fn set_value(&self, sequence: &str, value: i64, is_called: bool) -> Result<()>;
    /// The value for an AUTO_INCREMENT column of one of so many rows: the next, or the one that is given.
    fn auto_increment(&self, sequence: &str, given: Option<i64>, rows: i64) -> Result<i64>;
    /// Hears the AUTO_INCREMENT value of a row that is stored.
    fn note_number(&self, number: i64);
    /// Hears that a row has been written over, for MySQL's count of affected rows.
    fn note_overwrite(&self, is_changed: bool);
    /// Also answers for `current_user`, `current_database`, `current_schema`, `version` and `backend_pid`.
    fn setting(&self, name: &str) -> Option<String>;
    fn set_setting(&self, name: &str, value: &str, local: bool) -> Result<()>;
    /// One of MySQL's variables, named with its `@` or `@@`, or a function such as `database()`.
    fn session_value(&self, name: &str) -> Result<(Value, Type)>;
    fn set_session_value(&self, name: &str, value: Value, ty: Type) -> Result<()>;
    /// The id of the object that the text of a `reg*` value names.
    fn object_id(&self, kind: Reg, name: &str) -> Result<i64>;
    /// The inverse, if there is such an object.
    fn object_name(&self, kind: Reg, id: i64) -> Result<Option<String>>;
    /// Answers one of the functions that describe the objects of the catalog.
    fn describe_object(&self, function: &str, arguments: &[Value]) -> Result<Value>;
    /// Why a text is not a value of the named type, if it is not.
    fn input_fault(&self, text: &str, type_name: &str) -> Result<Option<Error>>;
    /// Whether a new row would break the exclusion constraint at a place among a table's indexes.
    fn is_excluded(&self, table: u64, place: usize, row: &[u8]) -> Result<bool>;
    /// One value of the key of the row that a cursor is on in a table.
    fn cursor_key(&self, cursor: &str, table: u64, place: usize) -> Result<Value>;
    /// Answers `has_table_privilege` and its kin, by the word in the middle of their names.
    fn has_privilege(&self, subject: &str, arguments: &[Value]) -> Result<Option<bool>>;
    /// Cancels another session's statement, or ends that session.
    fn signal(&self, session: i32, terminate: bool) -> Result<bool>;
    /// Returns false if it would have to wait and may not.
    fn advisory_lock(&self, lock: AdvisoryLock) -> Result<bool>;
    /// Returns false if the session does not hold it.
    fn advisory_unlock(&self, key: AdvisoryKey, shared: bool) -> bool;
    fn advisory_unlock_all(&self);
    /// Lets a cancelled statement go on, if it uses no table. MySQL's `sleep` then returns 1.
    fn absorb_cancel(&self) -> bool;
    /// Answers MySQL's `get_lock` and its kin, by their names.
    fn named_lock(&self, function: &str, arguments: &[Value]) -> Result<Option<i64>>;
    /// Takes back the notifications and advisory locks of a statement that starts again.
    fn undo_effects(&self);
    fn notify_channel(&self, channel: &str, payload: &str) -> Result<()>;
    /// The number of a system view's rows, and for each in turn the columns at the `wanted` places. It may
    /// leave out the rows that lack the value of `key` in the column at its place.
    fn system_view(
        &self,
        name: &str,
        key: Option<(usize, Value)>,
        wanted: &[usize],
    ) -> Result<(usize, Vec<Value>)>;
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub environment: &'a Environment,
    /// Absent on pool threads and while planning, where no function that needs it is run.
    pub host: Option<&'a dyn Host>,
}

impl<'a> Context<'a> {
    pub fn without_host(environment: &'a Environment) -> Self {
        Self { environment, host: None }
    }

    #[inline]
    pub fn check_interrupt(&self) -> Result<()> {
        self.environment.interrupt.as_deref().map_or(Ok(()), Interrupt::check)
    }

    pub fn host(&self) -> Result<&'a dyn Host> {
        self.host.ok_or_else(|| Error::internal("this function needs a session"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AdvisoryKey {
    One(i64),
    Two(i32, i32),
}

#[derive(Clone, Copy, Debug)]
pub struct AdvisoryLock {
    pub key: AdvisoryKey,
    pub shared: bool,
    /// Otherwise it ends with the transaction.
    pub for_session: bool,
    pub waits: bool,
}
