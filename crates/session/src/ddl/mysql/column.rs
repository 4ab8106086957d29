//! The columns of a table that a MySQL session defines.

use twill_catalog::{Object, ObjectId, Table};
use twill_planner::position_of;
use twill_syntax::ast::{
    self, AlterTableAction as Action, ColumnChange, ColumnPlace, MysqlColumn, Name, ObjectName,
    SequenceOption, Sourced,
};
use twill_types::{Collation, Error, Result, Type, Value, error};

use super::own_name;
use crate::session::State;

fn collation_name(collation: Collation) -> ObjectName {
    ObjectName {
        database: None,
        schema: None,
        name: collation.as_mysql().map_or("", |own| own.name).to_owned(),
        only: false,
        offset: 0,
    }
}

fn is_text(ty: Type) -> bool {
    twill_planner::check_collatable(ty).is_ok()
}

/// What MySQL asks of a table's columns once a statement is done with it.
pub(super) fn check_columns(table: &Table) -> Result<()> {
    if table.live_columns().next().is_none() {
        return Err(error!(INVALID_TABLE_DEFINITION, "A table must have at least 1 column").number(1090));
    }
    let mut numbered = table.live_columns().filter(|(_, column)| column.identity.is_some());
    let leads = |position| table.indexes.iter().any(|index| index.positions().next() == Some(position));
    if numbered.next().is_some_and(|(position, _)| !leads(position)) || numbered.next().is_some() {
        let message =
            "Incorrect table definition; there can be only one auto column and it must be defined as a key";
        return Err(error!(INVALID_TABLE_DEFINITION, "{message}").number(1075));
    }
    Ok(())
}

fn check_free(table: &Table, name: &Name, but: Option<usize>) -> Result<()> {
    match table.position(&own_name(table, name).text) {
        Some(taken) if Some(taken) != but => Err(error!(DUPLICATE_COLUMN, "Duplicate column name '{name}'")),
        _ => Ok(()),
    }
}

impl State {
    fn act_on(&self, id: ObjectId, action: &Action) -> Result<()> {
        self.alter_together(&Object::Table(self.table(id)), &[action], false)
    }

    pub(super) fn change_column(&self, id: ObjectId, name: &Name, change: ColumnChange) -> Result<()> {
        self.act_on(id, &Action::AlterColumn { name: name.clone(), change })
    }

    /// With the table's collation, if it is text and names none.
    fn completed(&self, table: &Table, column: &MysqlColumn) -> Result<(ast::ColumnDefinition, Type)> {
        let mut definition = column.definition.clone();
        let ty = self.locked_declared(&definition.type_name)?.0;
        let (written, of_table) = (definition.type_name.mysql, self.collation_in(table));
        let implied =
            ast::MysqlTypeName { charset: written.charset.or(Some(of_table)), ..written }.collation();
        let collation =
            definition.collation.take().unwrap_or_else(|| collation_name(implied.unwrap_or(of_table)));
        definition.collation = is_text(ty).then_some(collation);
        if definition.identity.is_some() && !matches!(ty.category(), 'N' | 'B') {
            let name = &definition.name;
            return Err(error!(INVALID_COLUMN_DEFINITION, "Incorrect column specifier for column '{name}'")
                .number(1063));
        }
        if column.on_update.is_some() && !matches!(ty, Type::Timestamp(_) | Type::TimestampTz(_)) {
            let name = &definition.name;
            return Err(error!(INVALID_COLUMN_DEFINITION, "Invalid ON UPDATE clause for '{name}' column")
                .number(1294));
        }
        Ok((definition, ty))
    }

    pub(super) fn add_mysql_column(&self, table: &Table, column: &MysqlColumn, is_new: bool) -> Result<()> {
        let (mut definition, ty) = self.completed(table, column)?;
        check_free(table, &definition.name, None)?;
        if is_new {
            self.change_table(table.id, |table| {
                self.define_column(table, &definition)?;
                self.define_generated(table, &definition)
            })?;
        } else {
            // The rows that are there get the type's zero.
            let lacks_value = definition.default.is_none()
                && definition.identity.is_none()
                && definition.generated.is_none();
            let zero = match ty.category() {
                'N' | 'B' => Some("0"),
                'S' => Some("''"),
                _ => None,
            };
            let zero = zero.filter(|_| lacks_value && definition.not_null && self.row_count(table) > 0);
            if let Some(text) = zero {
                definition.default = Some(Sourced {
                    node: twill_syntax::parse_expr(text, self.dialect())?,
                    text: text.into(),
                });
            }
            self.act_on(
                table.id,
                &Action::AddColumn {
                    column: Box::new(definition.clone()),
                    constraints: Vec::new(),
                    if_not_exists: false,
                },
            )?;
            if zero.is_some() {
                self.change_column(table.id, &definition.name, ColumnChange::Default(None))?;
            }
        }
        self.finish_column(table.id, table.columns.len(), column)
    }

    /// Sets what only MySQL says of a column.
    fn finish_column(&self, id: ObjectId, position: usize, written: &MysqlColumn) -> Result<()> {
        self.change_table(id, |table| {
            let column = &mut table.columns[position];
            let on_update = written
                .on_update
                .as_ref()
                .map(|value| self.store_sql(|binder| binder.store_default(value, column)));
            (column.on_update, column.comment) = (on_update.transpose()?, written.comment.clone());
            let Some(place) = &written.place else { return Ok(()) };
            let mut order: Vec<_> = table.listed_positions().filter(|own| *own != position).collect();
            let at = match place {
                ColumnPlace::First => 0,
                ColumnPlace::After(name) => {
                    let before = position_of(table, &own_name(table, name))?;
                    let found = order.iter().position(|own| *own == before);
                    found.ok_or_else(|| {
                        error!(UNDEFINED_COLUMN, "Unknown column '{name}' in '{}'", table.name)
                    })? + 1
                }
            };
            order.insert(at, position);
            table.order = order;
            Ok(())
        })
    }

    pub(super) fn rename_mysql_column(&self, table: &Table, from: &Name, to: &Name) -> Result<()> {
        let position = position_of(table, &own_name(table, from))?;
        check_free(table, to, Some(position))?;
        self.edit_table(table.id, |table| table.columns[position].name.clone_from(&to.text))
    }

    pub(super) fn redefine_column(&self, table: &Table, old: &Name, column: &MysqlColumn) -> Result<()> {
        let (id, position, (definition, ty)) =
            (table.id, position_of(table, &own_name(table, old))?, self.completed(table, column)?);
        let (was, name) = (&table.columns[position], &definition.name);
        if was.generated.is_none() && definition.generated.is_some() {
            return Err(Error::unsupported("making a stored column a generated one"));
        }
        self.rename_mysql_column(table, old, name)?;
        let change = |change| self.change_column(id, name, change);
        let keeps_numbers = was.identity.is_some() && definition.identity.is_some();
        if was.generated.is_some() && definition.generated.is_none() {
            change(ColumnChange::DropExpression { if_exists: false })?;
        } else if was.generated.is_none() && !keeps_numbers {
            change(if was.identity.is_some() {
                ColumnChange::DropIdentity { if_exists: false }
            } else {
                ColumnChange::Default(None)
            })?;
        }
        if ty != was.ty || self.locked_collation(definition.collation.as_ref(), ty)? != was.collation {
            let change = ColumnChange::Type {
                type_name: definition.type_name,
                collation: definition.collation,
                using: None,
            };
            self.change_types(&self.table(id), &[&Action::AlterColumn { name: name.clone(), change }])?;
        }
        let is_key =
            table.declared_primary_key().is_some_and(|key| key.positions().any(|own| own == position));
        let not_null = definition.not_null || definition.identity.is_some() || is_key;
        if not_null != was.not_null {
            change(ColumnChange::NotNull(not_null))?;
        }
        if let Some(generated) = definition.generated {
            change(ColumnChange::SetExpression(generated.source))?;
        } else if let Some(identity) = definition.identity.filter(|_| !keeps_numbers) {
            self.change_table(id, |table| self.add_identity(table, position, &identity))?;
            self.restart_numbers(&self.table(id), 1, false)?;
        } else if definition.default.is_some() {
            change(ColumnChange::Default(definition.default))?;
        }
        self.finish_column(id, position, column)
    }

    pub(super) fn convert_columns(&self, table: &Table, wanted: Collation) -> Result<()> {
        let name = collation_name(wanted);
        let differing =
            table.live_columns().filter(|(_, column)| is_text(column.ty) && column.collation != wanted);
        let change = |(_, column): (_, &twill_catalog::Column)| {
            let mysql = ast::MysqlTypeName { ty: Some(column.ty), ..Default::default() };
            let type_name = ast::TypeName {
                name: String::new(),
                modifiers: Vec::new(),
                is_array: false,
                offset: 0,
                mysql,
            };
            let change = ColumnChange::Type { type_name, collation: Some(name.clone()), using: None };
            Action::AlterColumn { name: Name { text: column.name.clone(), offset: 0 }, change }
        };
        let actions: Vec<_> = differing.map(change).collect();
        if actions.is_empty() {
            Ok(())
        } else {
            self.change_types(table, &actions.iter().collect::<Vec<_>>())
        }
    }

    /// An index loses the column and stays, where PostgreSQL's would go.
    pub(super) fn drop_mysql_column(&self, table: &Table, name: &Name) -> Result<()> {
        let position =
            position_of(table, &own_name(table, name)).map_err(|_| super::key::cannot_drop(name))?;
        if let Some(key) = table.foreign_keys.iter().find(|key| key.columns.contains(&position)) {
            let error = error!(
                DEPENDENT_OBJECTS,
                "Cannot drop column '{name}': needed in a foreign key constraint '{}'", key.name
            );
            return Err(error.number(1828));
        }
        let is_shared = |check: &&twill_catalog::Check| {
            check.condition.uses(table.id, Some(position)) && check.condition.bindings[0].used.len() > 1
        };
        if let Some(check) = table.checks.iter().find(is_shared) {
            return Err(error!(DEPENDENT_OBJECTS, "Check constraint '{}' uses column '{name}'", check.name)
                .number(3959));
        }
        self.drop_column(table, position, false)?;
        for index in table.named_indexes().filter(|index| index.uses(position)) {
            if !index.expressions.is_empty() {
                return Err(error!(DEPENDENT_OBJECTS, "Column '{name}' has a functional index dependency")
                    .number(3837));
            }
            let mut rest = index.unplaced();
            rest.columns.retain(|own| own.position != position);
            rest.included.retain(|own| *own != position);
            if !rest.columns.is_empty() {
                self.add_index(&self.table(table.id), rest, None, false)?;
            }
        }
        Ok(())
    }

    /// The next number is at least `least`, and above any in the table.
    pub(super) fn restart_numbers(&self, table: &Table, least: i64, is_new: bool) -> Result<()> {
        let Some((position, _)) = table.live_columns().find(|(_, column)| column.identity.is_some()) else {
            return Ok(());
        };
        let mut next = least.max(1);
        if !is_new {
            let number = self.with_binder(|binder| binder.conversion(table, position, Type::Int8, None))?;
            let width = self.with_binder(|binder| binder.table_exprs(table))?.column_count;
            self.for_each_row(table, width, &mut |frame, context| {
                if let Value::Int(own) = number.eval(frame, context)? {
                    next = next.max(own.saturating_add(1));
                }
                Ok(())
            })?;
        }
        let sequences = self.owned_sequences(table.id, Some(position));
        sequences.iter().try_for_each(|own| {
            self.change_sequence(own.id, &[SequenceOption::Restart(Some(next.min(own.max)))])
        })
    }
}
