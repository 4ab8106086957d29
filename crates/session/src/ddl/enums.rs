//! The labels of enums.

use twill_catalog::{Object, Table};
use twill_syntax::ast::TypeChange;
use twill_types::{Definition, Error, Result, Type, bail, error};

use super::MAX_NAME_BYTES;
use crate::session::State;

/// The distance between the numbers of an enum's labels. A label that goes between two halves it.
pub(crate) const LABEL_GAP: i64 = 1 << 40;

fn place_of(labels: &[(i64, String)], label: &str) -> Result<usize> {
    let place = labels.iter().position(|(_, own)| own == label);
    place.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "\"{label}\" is not an existing enum label"))
}

fn check_new_label(labels: &[(i64, String)], label: &str) -> Result<()> {
    if label.len() > MAX_NAME_BYTES {
        bail!(INVALID_NAME, "invalid enum label \"{label}\"");
    }
    if labels.iter().any(|(_, own)| own == label) {
        bail!(DUPLICATE_OBJECT, "enum label \"{label}\" already exists");
    }
    Ok(())
}

pub(super) fn insert_label(labels: &mut Vec<(i64, String)>, place: usize, label: &str) -> Result<()> {
    check_new_label(labels, label)?;
    let number = match (labels[..place].last(), labels.get(place)) {
        (None, None) => LABEL_GAP,
        (Some((before, _)), None) => before + LABEL_GAP,
        (None, Some((after, _))) => after - LABEL_GAP,
        (Some((before, _)), Some((after, _))) if after - before > 1 => before.midpoint(*after),
        _ => bail!(PROGRAM_LIMIT_EXCEEDED, "too many enum labels were added at this position"),
    };
    labels.insert(place, (number, label.to_owned()));
    Ok(())
}

fn quoted(label: &str) -> String {
    format!("'{}'", label.replace('\'', "''"))
}

/// Rewrites the defaults of an enum's columns that are just this label.
fn relabel_defaults(table: &mut Table, ty: Type, from: &str, to: &str) {
    for default in
        table.columns.iter_mut().filter(|column| column.ty == ty).flat_map(|column| &mut column.default)
    {
        if let Some(cast) =
            default.text.strip_prefix(&quoted(from)).filter(|rest| rest.is_empty() || rest.starts_with("::"))
        {
            default.text = quoted(to) + cast;
        }
    }
}

impl State {
    pub(super) fn change_labels(
        &self,
        ty: Type,
        definition: &mut Definition,
        change: &TypeChange,
    ) -> Result<()> {
        let labels = &mut definition.labels;
        match change {
            TypeChange::AddLabel { label, if_not_exists: true, .. } if place_of(labels, label).is_ok() => {
                check_new_label(labels, label).or_else(|error| self.skip_or_fail(true, error))
            }
            TypeChange::AddLabel { label, neighbor, .. } => {
                let place = match neighbor {
                    Some((after, other)) => place_of(labels, other)? + usize::from(*after),
                    None => labels.len(),
                };
                insert_label(labels, place, label)
            }
            TypeChange::RenameLabel { from, to } => {
                let place = place_of(labels, from)?;
                check_new_label(labels, to)?;
                labels[place].1 = to.clone();
                self.relabel_users(ty, from, to)
            }
            _ => unreachable!("these change no label"),
        }
    }

    /// Stored SQL holds labels as text, and would no longer bind.
    fn relabel_users(&self, ty: Type, from: &str, to: &str) -> Result<()> {
        for mut user in self.locked_users(ty.oid().into())? {
            if let Object::Table(table) = &mut user {
                relabel_defaults(std::sync::Arc::make_mut(table), ty, from, to);
            }
            if String::from_utf8_lossy(&user.encode()).contains(&quoted(from)) {
                return Err(Error::unsupported(format_args!("renaming a label that {} uses", user.name())));
            }
            self.put(user);
        }
        Ok(())
    }
}
