//! Sequences, and the serial and identity columns that own one.

use std::sync::Arc;

use twill_catalog::{Binding, Identity, Object, ObjectId, Sequence, Table};
use twill_planner::{position_of, resolve_type};
use twill_syntax::ast::{self, ObjectKind, ObjectName, SequenceOption};
use twill_txn::TableLock;
use twill_types::{Result, Type, bail};

use super::choose_name;
use crate::session::State;

pub(super) fn type_name(ty: Type) -> Result<&'static str> {
    match ty {
        Type::Int2 => Ok("int2"),
        Type::Int4 => Ok("int4"),
        Type::Int8 => Ok("int8"),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "a sequence or identity column must be smallint, integer, or bigint"
        ),
    }
}

impl State {
    pub(super) fn create_sequence(
        &self,
        name: &ObjectName,
        if_not_exists: bool,
        is_unlogged: bool,
        options: &[SequenceOption],
    ) -> Result<()> {
        let Some(schema) = self.place_for(name, if_not_exists)? else { return Ok(()) };
        let mut sequence = Sequence::new(self.new_id()?, schema, name.name.clone(), Type::Int8);
        sequence.tuning.is_unlogged = is_unlogged;
        self.put_sequence(sequence, options, true)
    }

    pub(super) fn alter_sequence(
        &self,
        name: &ObjectName,
        if_exists: bool,
        options: &[SequenceOption],
    ) -> Result<()> {
        let found = self.find_locked(ObjectKind::Sequence, name, if_exists, TableLock::Exclusive)?;
        found.map_or(Ok(()), |sequence| self.change_sequence(sequence.id(), options))
    }

    pub(super) fn change_sequence(&self, id: ObjectId, options: &[SequenceOption]) -> Result<()> {
        self.lock(id, TableLock::Exclusive)?;
        match self.schema().catalog.get(id) {
            Some(Object::Sequence(sequence)) => self.put_sequence(Sequence::clone(sequence), options, false),
            _ => Ok(()),
        }
    }

    fn put_sequence(&self, mut sequence: Sequence, options: &[SequenceOption], is_new: bool) -> Result<()> {
        // `Some(None)` asks for the default.
        let (mut min, mut max, mut start, mut restart) =
            (is_new.then_some(None), is_new.then_some(None), None, is_new.then_some(None));
        let is_identity = |(table, position): (ObjectId, usize)| {
            self.schema().catalog.table(table).is_some_and(|table| table.columns[position].identity.is_some())
        };
        if !is_new
            && options.iter().any(|option| matches!(option, SequenceOption::OwnedBy(_)))
            && sequence.owner.is_some_and(is_identity)
        {
            bail!(FEATURE_NOT_SUPPORTED, "cannot change ownership of identity sequence");
        }
        let old_range = Sequence::range_of(sequence.ty);
        for option in options {
            match option {
                SequenceOption::As(name) => sequence.ty = resolve_type(name)?,
                SequenceOption::Increment(0) => bail!(INVALID_PARAMETER_VALUE, "INCREMENT must not be zero"),
                SequenceOption::Increment(increment) => sequence.increment = *increment,
                SequenceOption::MinValue(value) => min = Some(*value),
                SequenceOption::MaxValue(value) => max = Some(*value),
                SequenceOption::Start(value) => start = Some(*value),
                SequenceOption::Restart(value) => restart = Some(*value),
                SequenceOption::Cache(size @ ..=0) => {
                    bail!(INVALID_PARAMETER_VALUE, "CACHE ({size}) must be greater than zero")
                }
                SequenceOption::Cache(size) => sequence.cache = Some(*size),
                SequenceOption::Name(_) => {}
                SequenceOption::Cycle(cycle) => sequence.cycle = *cycle,
                SequenceOption::OwnedBy(None) => sequence.owner = None,
                SequenceOption::OwnedBy(Some((table, column))) => {
                    let table = self.locked_table(table, TableLock::Read)?;
                    if table.schema != sequence.schema {
                        bail!(OBJECT_NOT_READY, "sequence must be in same schema as table it is linked to");
                    }
                    sequence.owner = Some((table.id, position_of(&table, column)?));
                }
            }
        }
        type_name(sequence.ty)?;
        let (range, ascending) = (Sequence::range_of(sequence.ty), sequence.increment > 0);
        // A bound that was the old type's moves with the type.
        let bound = |given: Option<Option<i64>>, current, old_end: &i64, end: &i64, default| match given {
            Some(value) => value.unwrap_or(default),
            None if current == *old_end => *end,
            None => current,
        };
        sequence.min = bound(
            min,
            sequence.min,
            old_range.start(),
            range.start(),
            if ascending { 1 } else { *range.start() },
        );
        sequence.max =
            bound(max, sequence.max, old_range.end(), range.end(), if ascending { *range.end() } else { -1 });
        let Sequence { min, max, ty, .. } = sequence;
        if !range.contains(&min) || !range.contains(&max) {
            bail!(
                INVALID_PARAMETER_VALUE,
                "MINVALUE ({min}) or MAXVALUE ({max}) is out of range for sequence data type {ty}"
            );
        }
        if min >= max {
            bail!(INVALID_PARAMETER_VALUE, "MINVALUE ({min}) must be less than MAXVALUE ({max})");
        }
        sequence.start =
            start.or(is_new.then_some(if ascending { min } else { max })).unwrap_or(sequence.start);
        if let Some(value) = restart {
            sequence.first = value.unwrap_or(sequence.start);
            sequence.counter = if is_new { sequence.id } else { self.new_id()? };
        }
        let current = if restart.is_some() {
            sequence.first
        } else {
            self.instance.sequences.state(&sequence, &self.client)?.0
        };
        if let Some((what, value)) = [("START", sequence.start), ("RESTART", current)]
            .into_iter()
            .find(|(_, value)| !(min..=max).contains(value))
        {
            bail!(
                INVALID_PARAMETER_VALUE,
                "{what} value ({value}) must be between MINVALUE ({min}) and MAXVALUE ({max})"
            );
        }
        self.put(Object::Sequence(Arc::new(sequence)));
        Ok(())
    }

    pub(super) fn add_identity(
        &self,
        table: &mut Table,
        position: usize,
        identity: &ast::Identity,
    ) -> Result<()> {
        table.columns[position].identity =
            Some(if identity.always { Identity::Always } else { Identity::ByDefault });
        self.generate_column(table, position, &identity.options)
    }

    /// Gives a column a sequence of its own as its default.
    pub(super) fn generate_column(
        &self,
        table: &mut Table,
        position: usize,
        options: &[SequenceOption],
    ) -> Result<()> {
        let column = &mut table.columns[position];
        let name = match options
            .iter()
            .find_map(|option| if let SequenceOption::Name(name) = option { Some(&name.name) } else { None })
        {
            Some(name) => self.claim_name(table.schema, name, false).map(|_| name.clone())?,
            None => choose_name(&table.name, &[&column.name], "seq", |name| {
                self.reserve_name(table.schema, name)
            })?,
        };
        let id = self.new_id()?;
        let text = format!("nextval('{}')", twill_types::quote_identifier(&name).replace('\'', "''"));
        let binding = Binding {
            written: vec![name.clone()],
            object: id,
            columns: Vec::new(),
            order: Vec::new(),
            used: Vec::new(),
        };
        let sql = self.with_binder(|binder| binder.stored(text, vec![binding]));
        column.default = Some(twill_catalog::StoredSql { dialect: twill_types::Dialect::Postgres, ..sql });
        let mut sequence = Sequence::new(id, table.schema, name, self.counter_type(column.ty));
        (sequence.owner, sequence.tuning.is_unlogged) =
            (Some((table.id, position)), table.tuning.is_unlogged);
        self.put_sequence(sequence, options, true)
    }

    /// MySQL numbers columns of more types than a sequence has. Those check their own limits.
    pub(super) fn counter_type(&self, column: Type) -> Type {
        if self.dialect().is_mysql() && type_name(column).is_err() { Type::Int8 } else { column }
    }

    /// The sequences of a table, or of one of its columns.
    pub(crate) fn owned_sequences(&self, table: ObjectId, column: Option<usize>) -> Vec<Arc<Sequence>> {
        let is_owned = |sequence: &Sequence| {
            sequence.owner.is_some_and(|(_, position)| column.is_none_or(|column| column == position))
        };
        let schema = self.schema();
        let sequences = schema
            .catalog
            .dependents(table)
            .filter_map(|object| if let Object::Sequence(sequence) = object { Some(sequence) } else { None });
        sequences.filter(|sequence| is_owned(sequence)).cloned().collect()
    }
}
