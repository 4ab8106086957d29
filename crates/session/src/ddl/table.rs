//! CREATE TABLE, and the columns and options that ALTER TABLE adds too.

use twill_catalog::{Column, Object, ObjectId, Table};
use twill_executor::TableWriter;
use twill_plan::Flow;
use twill_planner::Parameters;
use twill_syntax::ast::{self, ConstraintKind, RowStatement, TableSource};
use twill_types::{Result, Type, bail};

use crate::session::State;

const MAX_COLUMNS: usize = 1600;

pub(super) fn check_storable(name: &str, ty: Type) -> Result<()> {
    match ty {
        _ if ty.contains(&|ty| matches!(ty.category(), 'P' | 'X') || ty.is_anonymous_record()) => {
            bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" has pseudo-type {ty}")
        }
        _ => Ok(()),
    }
}

/// Gives its position. One that the table has inherited is merged with it.
pub(super) fn push_column(table: &mut Table, column: Column) -> Result<usize> {
    check_storable(&column.name, column.ty)?;
    if let Some(position) = table.position(&column.name) {
        if table.columns[position].is_only_inherited {
            return super::inherit::merge_column(&mut table.columns[position], column).map(|()| position);
        }
        bail!(DUPLICATE_COLUMN, "column \"{}\" specified more than once", column.name);
    }
    if table.columns.len() == MAX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "tables can have at most {MAX_COLUMNS} columns");
    }
    table.columns.push(column);
    Ok(table.columns.len() - 1)
}

pub(super) fn serial_type(name: &ast::TypeName) -> Option<Type> {
    match name.name.as_str() {
        "smallserial" | "serial2" => Some(Type::Int2),
        "serial" | "serial4" => Some(Type::Int4),
        "bigserial" | "serial8" => Some(Type::Int8),
        _ => None,
    }
}

impl State {
    /// Adds a table with no columns and no partitions yet, unless the statement is to be skipped.
    pub(super) fn new_table(
        &self,
        name: &ast::ObjectName,
        if_not_exists: bool,
        options: &ast::TableOptions,
    ) -> Result<Option<ObjectId>> {
        let Some(schema) = self.place_for(name, if_not_exists)? else { return Ok(None) };
        let id = self.new_id()?;
        let mut table = Table::new(id, schema, name.name.clone(), 0);
        table.columnar = super::tune::set_table_options(&mut table.tuning.options, &options.with)?
            .unwrap_or(table.columnar);
        table.tuning.is_unlogged = options.is_unlogged;
        self.put(Object::Table(table.into()));
        Ok(Some(id))
    }

    /// Gives a new table its partitions, once its columns and keys are known.
    pub(super) fn place_table(&self, id: ObjectId, options: &ast::TableOptions) -> Result<()> {
        let mut table = Table::clone(&self.table(id));
        options.on_commit.map_or(Ok(()), |action| self.plan_on_commit(&table, action))?;
        self.lay_out(&mut table, &options.layout)?;
        if let Some(group) = &options.group {
            self.start_in_group(&mut table, &options.layout, group)?;
        }
        self.arrange(&mut table)?;
        self.put(Object::Table(self.allocate(table, false)?));
        self.check_tuning(id)
    }

    pub(super) fn create_table(&self, create: &ast::CreateTable) -> Result<()> {
        let Some(id) = self.new_table(&create.name, create.if_not_exists, &create.options)? else {
            return Ok(());
        };
        let mut copied = Vec::new();
        self.change_table(id, |table| {
            self.inherit_columns(table, create)?;
            for place in 0..=create.columns.len() {
                for like in create.likes.iter().filter(|like| like.place == place) {
                    copied.extend(self.copy_definition(table, like)?);
                }
                create
                    .columns
                    .get(place)
                    .map_or(Ok(()), |definition| self.define_column(table, definition))?;
            }
            create.columns.iter().try_for_each(|definition| self.define_generated(table, definition))
        })?;
        create.columns.iter().try_for_each(|column| self.tune_new_column(id, column))?;
        self.add_copied_indexes(id, copied)?;
        super::not_null::check_agreement(create)?;
        self.add_constraints(id, &create.constraints, true)?;
        self.table(id).parents.iter().try_for_each(|parent| self.follow_parent(id, &self.table(*parent)))?;
        self.settle_not_nulls(id)?;
        self.place_table(id, &create.options)?;
        if create.constraints.iter().any(|own| own.no_inherit)
            && self.schema().catalog.is_partitioned(&Object::Table(self.table(id)))
        {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot add NO INHERIT constraint to partitioned table \"{}\"",
                create.name.name
            );
        }
        Ok(())
    }

    /// Keys come before foreign keys, which may refer to them.
    pub(super) fn add_constraints(
        &self,
        table: ObjectId,
        constraints: &[ast::Constraint],
        is_new: bool,
    ) -> Result<()> {
        let mut ordered: Vec<_> = constraints.iter().collect();
        ordered.sort_by_key(|constraint| match constraint.kind {
            ConstraintKind::NotNull(_) | ConstraintKind::PrimaryKey(_) => 0,
            ConstraintKind::Unique(_) | ConstraintKind::Exclude(_) | ConstraintKind::Check(_) => 1,
            ConstraintKind::ForeignKey(_) => 2,
        });
        // A column's definition has made it NOT NULL already, and there may be many.
        ordered.retain(|own| match &own.kind {
            ConstraintKind::NotNull(column) if own.name.is_none() && !own.no_inherit => {
                let table = self.table(table);
                table.position(&column.text).is_none_or(|position| !table.columns[position].not_null)
            }
            _ => true,
        });
        ordered.into_iter().try_for_each(|constraint| self.add_constraint(table, constraint, is_new))
    }

    pub(super) fn define_column(&self, table: &mut Table, definition: &ast::ColumnDefinition) -> Result<()> {
        let serial = serial_type(&definition.type_name);
        let (ty, domain) =
            serial.map_or_else(|| self.locked_declared(&definition.type_name), |ty| Ok((ty, None)))?;
        if domain.is_some() && definition.identity.is_some() {
            bail!(INVALID_PARAMETER_VALUE, "identity column type must be smallint, integer, or bigint");
        }
        let mut column = Column::new(definition.name.text.clone(), ty);
        (column.domain, column.collation) =
            (domain, self.declared_collation(definition.collation.as_ref(), (ty, domain))?);
        column.not_null = definition.not_null || serial.is_some() || definition.identity.is_some();
        if serial.is_some() && (definition.default.is_some() || definition.identity.is_some()) {
            bail!(
                SYNTAX_ERROR,
                "multiple default values specified for column \"{}\" of table \"{}\"",
                column.name,
                table.name
            );
        }
        if let Some(default) = &definition.default {
            column.default = Some(self.store_sql(|binder| binder.store_default(default, &column))?);
        }
        let position = push_column(table, column)?;
        match &definition.identity {
            Some(identity) => self.add_identity(table, position, identity),
            None if serial.is_some() => self.generate_column(table, position, &[]),
            None => Ok(()),
        }
    }

    /// Returns the number of rows, if it ran the query.
    pub(super) fn create_table_as(&self, create: &ast::CreateTableAs) -> Result<Option<u64>> {
        let (compiled, params) = match &create.source {
            TableSource::Query(query) => (
                self.compile_and_lock(&RowStatement::Query(query.clone()), Parameters::None)?.into(),
                Vec::new(),
            ),
            TableSource::Execute(name, arguments) => {
                let (prepared, params) = self.with_arguments(name, arguments)?;
                match self.locked(&prepared)? {
                    Some(compiled) if compiled.command == "SELECT" => (compiled, params),
                    _ => bail!(WRONG_OBJECT_TYPE, "prepared statement is not a SELECT"),
                }
            }
        };
        let Some(id) = self.new_table(&create.name, create.if_not_exists, &create.options)? else {
            return Ok(None);
        };
        if create.columns.len() > compiled.bound.outputs.len() {
            bail!(SYNTAX_ERROR, "too many column names were specified");
        }
        self.change_table(id, |table| {
            compiled.bound.outputs.iter().enumerate().try_for_each(|(place, output)| {
                let name = create.columns.get(place).map_or(output.name.as_str(), |name| &name.text);
                let mut column = Column::new(name.to_owned(), output.ty);
                column.collation = match compiled.bound.collation_of(output) {
                    Some(own) if own.is_default() => self.default_collation_for(output.ty),
                    Some(own) => own,
                    None => bail!(INDETERMINATE_COLLATION, "no collation was derived for column \"{name}\""),
                };
                push_column(table, column).map(drop)
            })
        })?;
        self.place_table(id, &create.options)?;
        if !create.with_data {
            return Ok(None);
        }
        let (table, planned, environment) =
            (self.table(id), self.plan(&compiled, &params)?, self.environment());
        let statement = self.txn().statement()?;
        let (writer, mut values, mut row) =
            (TableWriter::new(&statement, &table, &environment), Vec::new(), Vec::new());
        let rows = self.run_query(&planned.query, compiled.command, params, None, &mut |frame| {
            values.clear();
            values.extend(
                planned.query.outputs.iter().map(|output| frame.columns[output.id].without_names(output.ty)),
            );
            table.layout().encode(&values, &mut row);
            writer.insert(&row).map(|()| Flow::More)
        })?;
        self.note_added_rows(&table, rows);
        Ok(Some(rows))
    }
}
