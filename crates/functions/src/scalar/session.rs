//! Functions that reach into the session: sequences, settings and sleep.

use std::time::{Duration, Instant};

use twill_types::{Interval, Result, datetime, error};

use crate::define::{TimestampTz, define};
use crate::{Context, Function};

/// How long a sleeper may take to notice a cancel.
const NAP: Duration = Duration::from_millis(10);

pub fn functions() -> Vec<Function> {
    define! {
        "nextval"(sequence: &str) [Volatile context] -> i64 = context.host()?.next_value(sequence)?;
        "auto increment"(sequence: Option<&str>, given: Option<i64>, rows: Option<i64>) [Volatile context] -> i64 =
            context.host()?.auto_increment(sequence.unwrap_or_default(), given, rows.unwrap_or(1))?;
        "note number"(number: i64) [Volatile context] -> bool = context.host().map(|host| host.note_number(number)).map(|()| true)?;
        "note unchanged"() [Volatile context] -> bool = context.host().map(|host| host.note_overwrite(false)).map(|()| true)?;
        "currval"(sequence: &str) [Volatile context] -> i64 = context.host()?.current_value(Some(sequence))?;
        "lastval"() [Volatile context] -> i64 = context.host()?.current_value(None)?;
        "setval"(sequence: &str, value: i64) [Volatile context] -> i64 =
            context.host()?.set_value(sequence, value, true).map(|()| value)?;
        "setval"(sequence: &str, value: i64, is_called: bool) [Volatile context] -> i64 =
            context.host()?.set_value(sequence, value, is_called).map(|()| value)?;
        "current_setting"(name: &str) [Hosted context] -> String = setting(name, context)?;
        "current_setting"(name: &str, missing_ok: bool) [Hosted context] -> Option<String> =
            if missing_ok { context.host()?.setting(name) } else { Some(setting(name, context)?) };
        "set_config"(name: &str, value: &str, local: bool) [Volatile context] -> String = {
            context.host()?.set_setting(name, value, local)?;
            setting(name, context)?
        };
        "session_user"() [Hosted context] -> String = setting("session_authorization", context)?;
        "current_user" | "current_role" | "user"() [Hosted context] -> String =
            setting("current_user", context)?;
        "current_database" | "current_catalog"() [Hosted context] -> String =
            setting("current_database", context)?;
        "current_schema"() [Hosted context] -> Option<String> = context.host()?.setting("current_schema");
        "version"() [Hosted context] -> String = setting("version", context)?;
        "pg_backend_pid"() [Hosted context] -> Option<i32> = setting("backend_pid", context)?.parse().ok();
        "pg_client_encoding"() [Hosted context] -> String = setting("client_encoding", context)?;
        "getdatabaseencoding"() -> &str = "UTF8";
        "pg_sleep_for"(span: Interval) [Volatile context] -> () = sleep(span.span() as f64 / 1e6, context)?;
        "pg_sleep_until"(at: TimestampTz) [Volatile context] -> () =
            sleep(at.0.saturating_sub(datetime::now()) as f64 / 1e6, context)?;
        "pg_sleep"(seconds: f64) [Volatile context] -> () = sleep(seconds, context)?;
    }
}

fn setting(name: &str, context: Context) -> Result<String> {
    let value = context.host()?.setting(name);
    value.ok_or_else(|| error!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\""))
}

fn sleep(seconds: f64, context: Context) -> Result<()> {
    let start = Instant::now();
    let total = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
    loop {
        context.check_interrupt()?;
        let Some(left) = total.checked_sub(start.elapsed()) else { return Ok(()) };
        std::thread::sleep(left.min(NAP));
    }
}
