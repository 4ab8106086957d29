//! Functions that ask about privileges, or act on other sessions.

use twill_types::{Result, bail};

use crate::define::{Printed, Rest, define};
use crate::{Context, Function};

pub fn functions() -> Vec<Function> {
    // Roles, objects and columns are each given by name or by number, and the role may be left out.
    define! {
        "has_table_privilege"(all: Rest<Printed>) [Hosted context] -> Option<bool> = ask("table", all, context)?;
        "has_column_privilege"(all: Rest<Printed>) [Hosted context] -> Option<bool> = ask("column", all, context)?;
        "has_any_column_privilege"(all: Rest<Printed>) [Hosted context] -> Option<bool> = ask("any column", all, context)?;
        "has_sequence_privilege"(all: Rest<Printed>) [Hosted context] -> Option<bool> = ask("sequence", all, context)?;
        "has_schema_privilege"(all: Rest<Printed>) [Hosted context] -> Option<bool> = ask("schema", all, context)?;
        "has_database_privilege"(all: Rest<Printed>) [Hosted context] -> Option<bool> = ask("database", all, context)?;
        "has_type_privilege"(all: Rest<Printed>) [Hosted context] -> Option<bool> = ask("type", all, context)?;
        "pg_has_role"(all: Rest<Printed>) [Hosted context] -> Option<bool> = ask("role", all, context)?;
        "row_security_active"(all: Rest<Printed>) [Hosted context] -> Option<bool> = ask("row security", all, context)?;
        "pg_cancel_backend"(id: i32) [Volatile context] -> bool = context.host()?.signal(id, false)?;
        "pg_terminate_backend"(id: i32) [Volatile context] -> bool = context.host()?.signal(id, true)?;
        "check option violation"(view: &str) [Volatile _context] -> bool = refuse_for_view(view)?;
        "row security violation"(table: &str) [Volatile _context] -> bool = refuse_row(table)?;
    }
}

fn ask(subject: &str, arguments: Rest<Printed>, context: Context) -> Result<Option<bool>> {
    context.host()?.has_privilege(subject, arguments.0)
}

fn refuse_row(table: &str) -> Result<bool> {
    bail!(INSUFFICIENT_PRIVILEGE, "new row violates row-level security policy for table \"{table}\"")
}

fn refuse_for_view(view: &str) -> Result<bool> {
    bail!(WITH_CHECK_OPTION_VIOLATION, "new row violates check option for view \"{view}\"")
}
