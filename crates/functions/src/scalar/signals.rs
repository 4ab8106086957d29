//! Functions by which sessions signal to each other: advisory locks and notifications.

use twill_types::Result;

use crate::AdvisoryKey::{One, Two};
use crate::define::define;
use crate::{AdvisoryKey, AdvisoryLock, Context, Function};

const SESSION: bool = true;
const TRANSACTION: bool = false;
const SHARED: bool = true;
const EXCLUSIVE: bool = false;

pub fn functions() -> Vec<Function> {
    define! {
        "pg_advisory_lock"(key: i64) [Volatile context] -> () =
            wait(context, One(key), SESSION, EXCLUSIVE)?;
        "pg_advisory_lock"(a: i32, b: i32) [Volatile context] -> () =
            wait(context, Two(a, b), SESSION, EXCLUSIVE)?;
        "pg_advisory_lock_shared"(key: i64) [Volatile context] -> () =
            wait(context, One(key), SESSION, SHARED)?;
        "pg_advisory_lock_shared"(a: i32, b: i32) [Volatile context] -> () =
            wait(context, Two(a, b), SESSION, SHARED)?;
        "pg_advisory_xact_lock"(key: i64) [Volatile context] -> () =
            wait(context, One(key), TRANSACTION, EXCLUSIVE)?;
        "pg_advisory_xact_lock"(a: i32, b: i32) [Volatile context] -> () =
            wait(context, Two(a, b), TRANSACTION, EXCLUSIVE)?;
        "pg_advisory_xact_lock_shared"(key: i64) [Volatile context] -> () =
            wait(context, One(key), TRANSACTION, SHARED)?;
        "pg_advisory_xact_lock_shared"(a: i32, b: i32) [Volatile context] -> () =
            wait(context, Two(a, b), TRANSACTION, SHARED)?;
        "pg_try_advisory_lock"(key: i64) [Volatile context] -> bool =
            attempt(context, One(key), SESSION, EXCLUSIVE)?;
        "pg_try_advisory_lock"(a: i32, b: i32) [Volatile context] -> bool =
            attempt(context, Two(a, b), SESSION, EXCLUSIVE)?;
        "pg_try_advisory_lock_shared"(key: i64) [Volatile context] -> bool =
            attempt(context, One(key), SESSION, SHARED)?;
        "pg_try_advisory_lock_shared"(a: i32, b: i32) [Volatile context] -> bool =
            attempt(context, Two(a, b), SESSION, SHARED)?;
        "pg_try_advisory_xact_lock"(key: i64) [Volatile context] -> bool =
            attempt(context, One(key), TRANSACTION, EXCLUSIVE)?;
        "pg_try_advisory_xact_lock"(a: i32, b: i32) [Volatile context] -> bool =
            attempt(context, Two(a, b), TRANSACTION, EXCLUSIVE)?;
        "pg_try_advisory_xact_lock_shared"(key: i64) [Volatile context] -> bool =
            attempt(context, One(key), TRANSACTION, SHARED)?;
        "pg_try_advisory_xact_lock_shared"(a: i32, b: i32) [Volatile context] -> bool =
            attempt(context, Two(a, b), TRANSACTION, SHARED)?;
        "pg_advisory_unlock"(key: i64) [Volatile context] -> bool =
            context.host()?.advisory_unlock(One(key), EXCLUSIVE);
        "pg_advisory_unlock"(a: i32, b: i32) [Volatile context] -> bool =
            context.host()?.advisory_unlock(Two(a, b), EXCLUSIVE);
        "pg_advisory_unlock_shared"(key: i64) [Volatile context] -> bool =
            context.host()?.advisory_unlock(One(key), SHARED);
        "pg_advisory_unlock_shared"(a: i32, b: i32) [Volatile context] -> bool =
            context.host()?.advisory_unlock(Two(a, b), SHARED);
        "pg_advisory_unlock_all"() [Volatile context] -> () = context.host()?.advisory_unlock_all();
        "pg_notify"(channel: Option<&str>, payload: Option<&str>) [Volatile context] -> () =
            context.host()?.notify_channel(channel.unwrap_or_default(), payload.unwrap_or_default())?;
    }
}

fn wait(context: Context, key: AdvisoryKey, for_session: bool, shared: bool) -> Result<()> {
    context.host()?.advisory_lock(AdvisoryLock { key, shared, for_session, waits: true }).map(drop)
}

fn attempt(context: Context, key: AdvisoryKey, for_session: bool, shared: bool) -> Result<bool> {
    context.host()?.advisory_lock(AdvisoryLock { key, shared, for_session, waits: false })
}
