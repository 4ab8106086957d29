//! Storage parameters, and the other statements about a heap that Twill does not have.
//!
//! They are checked as PostgreSQL checks them, and kept for the catalogs to show.

use twill_catalog::{Columnar, Index, Object, ObjectId, Options, Privileges, ReplicaIdentity, Table, Timing};
use twill_planner::position_of;
use twill_syntax::ast::{self, ColumnTuning, Name, NamedOption, ObjectKind, ObjectName, OptionValue, Tuning};
use twill_txn::TableLock;
use twill_types::{Result, bail, error};

use crate::session::State;

const MAX_STATISTICS_TARGET: i64 = 10_000;

/// A name that ends in `*` stands for all that start so.
const TABLE_OPTIONS: &[&str] = &[
    "fillfactor",
    "parallel_workers",
    "toast_tuple_target",
    "user_catalog_table",
    "log_autovacuum_min_duration",
    "vacuum_*",
    "autovacuum_*",
    "toast.*",
];
const INDEX_OPTIONS: &[&str] = &[
    "fillfactor",
    "deduplicate_items",
    "vacuum_cleanup_index_scale_factor",
    "buffering",
    "fastupdate",
    "gin_pending_list_limit",
    "pages_per_range",
    "autosummarize",
];
const COLUMN_OPTIONS: &[&str] = &["n_distinct", "n_distinct_inherited"];

pub(super) fn value_of(option: &NamedOption) -> &str {
    if let OptionValue::Text(value) = &option.value { value } else { "true" }
}

pub(super) fn set_options<'a>(
    options: &mut Options,
    known: &[&str],
    given: impl IntoIterator<Item = &'a NamedOption>,
) -> Result<()> {
    let mut set = Vec::new();
    for option in given {
        let (name, value) = (option.name.text.as_str(), value_of(option));
        if !known
            .iter()
            .any(|own| own.strip_suffix('*').map_or(*own == name, |start| name.starts_with(start)))
        {
            bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\"");
        }
        if set.contains(&name) {
            bail!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" specified more than once");
        }
        if name == "fillfactor" && !value.parse().is_ok_and(|percent: f64| (10.0..=100.0).contains(&percent))
        {
            bail!(INVALID_PARAMETER_VALUE, "value {value} out of bounds for option \"fillfactor\"");
        }
        set.push(name);
        options.retain(|(own, _)| own != name);
        options.push((name.to_owned(), value.to_owned()));
    }
    Ok(())
}

pub(super) fn reset_options(options: &mut Options, names: &[Name]) {
    options.retain(|(own, _)| names.iter().all(|name| name.text != *own));
}

pub(super) fn set_index_options(index: &mut Index, given: &[NamedOption]) -> Result<()> {
    set_options(&mut index.tuning.options, INDEX_OPTIONS, given)
}

/// Gives the value of `columnar`, which is Twill's own, if that is among them.
pub(super) fn set_table_options(options: &mut Options, given: &[NamedOption]) -> Result<Option<Columnar>> {
    let (mut columnar, mut others) = (None, Vec::new());
    for option in given {
        match (option.name.text.as_str(), value_of(option).to_ascii_lowercase().as_str()) {
            ("columnar", "auto") => columnar = Some(Columnar::Auto),
            ("columnar", "on" | "true") => columnar = Some(Columnar::On),
            ("columnar", "off" | "false") => columnar = Some(Columnar::Off),
            ("columnar", value) => {
                return Err(error!(
                    INVALID_PARAMETER_VALUE,
                    "invalid value for option \"columnar\": {value}"
                )
                .hint("Use 'auto', 'on' or 'off'."));
            }
            ("oids", "false" | "off" | "0") => {}
            ("oids", _) => bail!(FEATURE_NOT_SUPPORTED, "tables declared WITH OIDS are not supported"),
            _ => others.push(option),
        }
    }
    set_options(options, TABLE_OPTIONS, others).map(|()| columnar)
}

/// `None` is the default.
pub(super) fn statistics_target(target: i64) -> Result<Option<i64>> {
    if target < -1 {
        bail!(INVALID_PARAMETER_VALUE, "statistics target {target} is too low");
    }
    Ok((target >= 0).then_some(target.min(MAX_STATISTICS_TARGET)))
}

fn index_of<'a>(object: &'a Object, name: &Name) -> Result<&'a Index> {
    let missing =
        || error!(UNDEFINED_OBJECT, "index \"{name}\" for table \"{}\" does not exist", object.name());
    object.indexes().find(|index| index.name == name.text).ok_or_else(missing)
}

fn check_identifies_rows(table: &Table, index: &Index) -> Result<()> {
    let problem = || format!("cannot use index \"{}\" as replica identity", index.name);
    if index.is_computed() || index.timing != Timing::NotDeferrable {
        bail!(FEATURE_NOT_SUPPORTED, "{}, as it is partial, deferrable or on an expression", problem());
    }
    if !index.is_unique() || index.positions().any(|position| !table.columns[position].not_null) {
        bail!(WRONG_OBJECT_TYPE, "{}, as it is not unique or has a nullable column", problem());
    }
    Ok(())
}

impl State {
    fn edit_tuning(
        &self,
        id: ObjectId,
        edit: impl FnOnce(&mut twill_catalog::Tuning) -> Result<()>,
    ) -> Result<()> {
        self.change_object(id, |object| edit(object.tuning_mut().expect("it is a relation")))
    }

    /// Refuses what a new or changed relation cannot have, as it is temporary or has no heap in PostgreSQL.
    pub(super) fn check_tuning(&self, id: ObjectId) -> Result<()> {
        let schema = self.schema();
        let object = schema.catalog.get(id).expect("a locked object stays");
        let Some(tuning) = object.tuning() else { return Ok(()) };
        if tuning.is_unlogged && self.is_temporary(id) {
            bail!(INVALID_TABLE_DEFINITION, "a temporary relation cannot be unlogged");
        }
        if tuning.is_unlogged && schema.catalog.is_partitioned(object) {
            bail!(FEATURE_NOT_SUPPORTED, "partitioned tables cannot be unlogged");
        }
        if !tuning.options.is_empty() && schema.catalog.is_partitioned(object) {
            bail!(WRONG_OBJECT_TYPE, "cannot specify storage parameters for a partitioned table");
        }
        Ok(())
    }

    pub(super) fn set_storage_options(&self, object: &Object, given: &[NamedOption]) -> Result<()> {
        let mut columnar = None;
        self.edit_tuning(object.id(), |tuning| {
            set_table_options(&mut tuning.options, given).map(|own| columnar = own)
        })?;
        self.check_tuning(object.id())?;
        columnar.map_or(Ok(()), |columnar| self.set_columnar(object, columnar))
    }

    pub(super) fn reset_storage_options(&self, object: &Object, names: &[Name]) -> Result<()> {
        if names.iter().any(|name| name.text == "columnar") {
            self.set_columnar(object, Columnar::Auto)?;
        }
        self.edit_tuning(object.id(), |tuning| {
            reset_options(&mut tuning.options, names);
            Ok(())
        })
    }

    fn set_columnar(&self, object: &Object, columnar: Columnar) -> Result<()> {
        let id = object.lock_id();
        if object.as_child().is_some() && self.table(id).columnar != columnar {
            return Err(super::layout::lone("the option columnar", object.name(), &self.table(id)));
        }
        self.edit_table(id, |table| table.columnar = columnar)?;
        let (table, columns) = (self.table(id), &self.instance.columns);
        match columnar {
            Columnar::On => columns.load(&table, &self.handle.interrupt)?,
            Columnar::Off => {
                table.clustered().partitions().into_iter().for_each(|partition| columns.drop_copy(partition))
            }
            Columnar::Auto => {}
        }
        Ok(())
    }

    pub(super) fn tune(&self, object: &Object, change: &Tuning) -> Result<()> {
        let id = object.id();
        let mark = |name: Option<&Name>, flag: fn(&mut Index) -> &mut bool| {
            self.change_object(id, |object| {
                for index in object.indexes_mut() {
                    *flag(index) = name.is_some_and(|name| name.text == index.name);
                }
                Ok(())
            })
        };
        match change {
            Tuning::Nothing => Ok(()),
            Tuning::Logged(_) if self.schema().catalog.is_partitioned(object) => {
                Err(super::unfit_action(object.name(), "partitioned table"))
            }
            Tuning::Logged(is_logged) => {
                for id in self.owned_sequences(id, None).iter().map(|sequence| sequence.id).chain([id]) {
                    self.lock(id, TableLock::Exclusive)?;
                    self.edit_tuning(id, |tuning| {
                        tuning.is_unlogged = !is_logged;
                        Ok(())
                    })?;
                }
                self.check_tuning(id)
            }
            Tuning::ClusterOn(name) => {
                if name
                    .as_ref()
                    .map(|name| index_of(object, name))
                    .transpose()?
                    .is_some_and(|index| index.predicate.is_some())
                {
                    bail!(FEATURE_NOT_SUPPORTED, "cannot cluster on a partial index");
                }
                mark(name.as_ref(), |index| &mut index.tuning.is_clustered)
            }
            Tuning::ReplicaIdentity(written) => {
                let (identity, name) = match written {
                    ast::ReplicaIdentity::Default => (ReplicaIdentity::Default, None),
                    ast::ReplicaIdentity::Nothing => (ReplicaIdentity::Nothing, None),
                    ast::ReplicaIdentity::Full => (ReplicaIdentity::Full, None),
                    ast::ReplicaIdentity::Index(name) => (ReplicaIdentity::Index, Some(name)),
                };
                if let Some(name) = name {
                    check_identifies_rows(&self.table(object.lock_id()), index_of(object, name)?)?;
                }
                mark(name, |index| &mut index.tuning.is_replica_identity)?;
                self.edit_tuning(id, |tuning| {
                    tuning.replica_identity = identity;
                    Ok(())
                })
            }
        }
    }

    /// `id` is a table's or a child's.
    pub(super) fn tune_column(
        &self,
        id: ObjectId,
        table: &Table,
        name: &Name,
        change: &ColumnTuning,
    ) -> Result<()> {
        let position = position_of(table, name)?;
        let ty = table.columns[position].ty;
        let letter = |name: &Name, known: &[&str], what: &str| match name.text.as_str() {
            "default" => Ok(None),
            word if !known.contains(&word) => bail!(INVALID_PARAMETER_VALUE, "invalid {what} \"{word}\""),
            word if word != "plain" && ty.size() >= 0 => {
                bail!(FEATURE_NOT_SUPPORTED, "column data type {ty} does not support {what} \"{word}\"")
            }
            "extended" => Ok(Some("x".to_owned())),
            word => Ok(Some(word[..1].to_owned())),
        };
        self.edit_tuning(id, |tuning| {
            let column = tuning.columns.entry(position).or_default();
            match change {
                ColumnTuning::Statistics(target) => column.statistics = statistics_target(*target)?,
                ColumnTuning::Storage(name) => {
                    column.storage = letter(name, &["plain", "external", "extended", "main"], "storage type")?
                }
                ColumnTuning::Compression(name) => {
                    column.compression = letter(name, &["pglz", "lz4"], "compression method")?
                }
                ColumnTuning::SetOptions(given) => set_options(&mut column.options, COLUMN_OPTIONS, given)?,
                ColumnTuning::ResetOptions(names) => reset_options(&mut column.options, names),
            }
            Ok(())
        })
    }

    pub(super) fn tune_new_column(&self, id: ObjectId, column: &ast::ColumnDefinition) -> Result<()> {
        column
            .tuning
            .iter()
            .try_for_each(|change| self.tune_column(id, &self.table(id), &column.name, change))
    }

    fn maintained(&self, kind: ObjectKind, name: &ObjectName, mode: TableLock) -> Result<Object> {
        let permit = |actor: twill_catalog::Actor, object: &Object| match kind {
            ObjectKind::Schema => actor.require_owner(object),
            _ => actor.require(Privileges::MAINTAIN, object),
        };
        Ok(self.find_permitted(kind, name, false, mode, &permit)?.expect("it must exist"))
    }

    /// An index never bloats, so there is nothing to rebuild.
    pub(super) fn reindex(&self, target: Option<&(ObjectKind, ObjectName)>) -> Result<()> {
        if matches!(target, None | Some((ObjectKind::Schema, _))) {
            self.check_outside_block("REINDEX of several tables")?;
        }
        match target {
            Some((kind, name)) => self.maintained(*kind, name, TableLock::Read).map(drop),
            None => self.as_actor(|actor| {
                actor.catalog.get(actor.database).map_or(Ok(()), |own| actor.require_owner(own))
            }),
        }
    }

    /// Rows stay in the order of their primary key, so this only notes the index.
    pub(super) fn cluster(&self, target: Option<&(ObjectName, Option<Name>)>) -> Result<()> {
        let Some((name, index)) = target else { return self.check_outside_block("CLUSTER") };
        let object = self.maintained(ObjectKind::Table, name, TableLock::Exclusive)?;
        match index {
            Some(_) => self.tune(&object, &Tuning::ClusterOn(index.clone())),
            None if object.indexes().any(|index| index.tuning.is_clustered) => Ok(()),
            None => {
                bail!(UNDEFINED_OBJECT, "there is no previously clustered index for table \"{}\"", name.name)
            }
        }
    }
}
