//! Constraint violations, worded as PostgreSQL words them.

use std::borrow::Borrow;

use twill_catalog::{Check, Table};
use twill_functions::Environment;
use twill_plan::{CheckConstraint, Frame, Runtime};
use twill_types::{Error, Result, Type, Value, error, quote_identifier, text};

/// A longer value is cut short in the description of a row.
const SHOWN_BYTES: usize = 64;

pub fn show(value: &Value, ty: Type, environment: &Environment) -> String {
    if value.is_null() { "null".into() } else { text::to_string(value, ty, &environment.style) }
}

fn show_column(table: &Table, position: usize, row: &[u8], environment: &Environment) -> String {
    show(&table.layout().get(row, position), table.columns[position].ty, environment)
}

/// Some columns of a stored row, as `(a, b)=(1, 2)`.
pub fn describe_key(
    table: &Table,
    positions: impl IntoIterator<Item = impl Borrow<usize>>,
    row: &[u8],
    environment: &Environment,
) -> String {
    let describe = |position: usize| {
        (quote_identifier(&table.columns[position].name), show_column(table, position, row, environment))
    };
    let (names, values): (Vec<_>, Vec<_>) =
        positions.into_iter().map(|position| describe(*position.borrow())).unzip();
    format!("({})=({})", names.join(", "), values.join(", "))
}

pub fn with_failing_row(error: Error, table: &Table, row: &[u8], environment: &Environment) -> Error {
    let shown = table.live_columns().map(|(position, _)| {
        let text = show_column(table, position, row, environment);
        if text.len() > SHOWN_BYTES {
            format!("{}...", &text[..text.floor_char_boundary(SHOWN_BYTES)])
        } else {
            text
        }
    });
    error
        .detail(format!("Failing row contains ({}).", shown.collect::<Vec<_>>().join(", ")))
        .table(&table.name)
}

pub fn not_null(table: &Table, column: &str, row: &[u8], environment: &Environment) -> Error {
    let name = &table.name;
    let error = error!(
        NOT_NULL_VIOLATION,
        "null value in column \"{column}\" of relation \"{name}\" violates not-null constraint"
    );
    with_failing_row(error.column(column), table, row, environment)
}

/// The conditions read the frame. `row` is the same values as stored, for the message.
pub fn check_constraints(
    table: &Table,
    checks: &[CheckConstraint],
    row: &[u8],
    frame: &mut Frame,
    runtime: &dyn Runtime,
) -> Result<()> {
    for CheckConstraint { name, condition } in checks {
        if let Value::Bool(false) = condition.eval(frame, runtime)? {
            if let Some(position) =
                table.checks.iter().find(|check| check.name == *name).and_then(Check::not_null_position)
            {
                return Err(not_null(
                    table,
                    &table.columns[position].name,
                    row,
                    runtime.context().environment,
                ));
            }
            let error = error!(
                CHECK_VIOLATION,
                "new row for relation \"{}\" violates check constraint \"{name}\"", table.name
            );
            return Err(with_failing_row(error.constraint(name), table, row, runtime.context().environment));
        }
    }
    Ok(())
}
