//! The labels of enums.

use twill_catalog::Object;
use twill_syntax::ast::TypeChange;
use twill_types::{Definition, Result, Type, bail, error};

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

    /// Stored SQL holds labels as text. Whether a literal is one shows when it is bound with something
    /// in its place that no label can be.
    fn relabel_users(&self, ty: Type, from: &str, to: &str) -> Result<()> {
        let escaped = |label: &str| twill_types::json::quote(&quoted(label)).trim_matches('"').to_owned();
        let (old, new, probe) = (escaped(from), escaped(to), "?".repeat(MAX_NAME_BYTES + 1));
        let refusal =
            twill_types::text::parse(&probe, ty, &twill_types::Style::DEFAULT).expect_err("it is too long");
        let mut changed = Vec::new();
        for reader in self.locked_readers(ty.oid().into())? {
            let stored = String::from_utf8_lossy(&reader.encode()).into_owned();
            let mut text = stored.clone();
            for (start, _) in stored.rmatch_indices(&old) {
                let (place, mut trial) = (start..start + old.len(), stored.clone());
                trial.replace_range(place.clone(), &quoted(&probe));
                let outcome = Object::decode(trial.as_bytes()).and_then(|trial| self.bind_stored(&trial));
                if outcome.is_err_and(|error| error.message == refusal.message) {
                    text.replace_range(place, &new);
                }
            }
            changed.extend((text != stored).then_some(text));
        }
        changed.iter().try_for_each(|text| Object::decode(text.as_bytes()).map(|own| self.put(own)))
    }
}
