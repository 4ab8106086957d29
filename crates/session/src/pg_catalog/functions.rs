//! The functions that describe objects, and the names of the ids that the `reg*` types hold.

use twill_catalog::{Object, ObjectId, Privileges, Securable, Table};
use twill_types::{Error, Reg, Result, SqlState, Type, Value, error, quote_identifier};

use super::output::{Cell, typed};
use super::procedures::{procedure, procedures_named};
use super::scope::{SYSTEM_SCHEMAS, Scope, system_relations};
use crate::session::State;

/// The size of a row is judged by this many.
const SAMPLED_ROWS: usize = 64;

/// In the result of `pg_relation_is_updatable`.
const UPDATE_BIT: i64 = 4;
const INSERT_BIT: i64 = 8;
const DELETE_BIT: i64 = 16;

impl State {
    /// `None` for the kinds that the catalog does not hold.
    pub fn id_named(&self, kind: Reg, text: &str) -> Result<Option<ObjectId>> {
        self.with_scope(None, |scope| scope.id_named(kind, text))
    }

    pub fn name_of_id(&self, kind: Reg, id: ObjectId) -> Option<String> {
        self.with_scope(None, |scope| scope.name_of(kind, id))
    }
}

impl Scope<'_> {
    fn id_named(&self, kind: Reg, text: &str) -> Result<Option<ObjectId>> {
        let name =
            || twill_syntax::parse_object_name(text, self.binder.dialect).map_err(Error::without_position);
        let namespace = self.binder.namespace;
        let (found, state, what) = match kind {
            Reg::Class => {
                let name = name()?;
                let system = namespace
                    .system_view(&name)
                    .and_then(|view| system_relations().find(|(.., own)| std::ptr::eq(*own, view)));
                let own = namespace.find(&name).map_err(Error::without_position)?.and_then(|object| {
                    match object.name() == name.name {
                        true => matches!(object.kind(), "table" | "view" | "sequence").then(|| object.id()),
                        false => object.indexes().find(|index| index.name == name.name).map(|index| index.id),
                    }
                });
                (system.map(|(id, ..)| id).or(own), SqlState::UNDEFINED_TABLE, "relation")
            }
            Reg::Namespace => {
                let name = name()?.name;
                let system = SYSTEM_SCHEMAS.iter().find(|(_, own)| *own == name).map(|(id, _)| *id);
                (system.or_else(|| namespace.schema(&name)), SqlState::UNDEFINED_SCHEMA, "schema")
            }
            Reg::Role => (
                self.catalog.role_named(&name()?.name).map(|role| role.id),
                SqlState::UNDEFINED_OBJECT,
                "role",
            ),
            Reg::Proc => (
                procedures_named(&name()?.name).next().map(|(id, _)| id),
                SqlState::UNDEFINED_FUNCTION,
                "function",
            ),
            Reg::Procedure => (
                self.procedure_written(text).map_err(Error::without_position)?,
                SqlState::UNDEFINED_FUNCTION,
                "function",
            ),
            Reg::Collation => (
                namespace.collation(&name()?).ok().map(|own| own.id()),
                SqlState::UNDEFINED_OBJECT,
                "collation",
            ),
            _ => return Ok(None),
        };
        found.map(Some).ok_or_else(|| Error::new(state, format!("{what} \"{text}\" does not exist")))
    }

    fn name_of(&self, kind: Reg, id: ObjectId) -> Option<String> {
        let quoted = |name: &str| quote_identifier(name).into_owned();
        match kind {
            Reg::Class => match system_relations().find(|(own, ..)| *own == id) {
                Some((_, _, view)) if view.schema == "pg_catalog" => Some(view.name.to_owned()),
                Some((_, _, view)) => Some(format!("{}.{}", view.schema, view.name)),
                None => self.relation_name(id).map(|(schema, name)| self.binder.spelled(schema, name)),
            },
            Reg::Namespace => {
                let system = SYSTEM_SCHEMAS.iter().find(|(own, _)| *own == id).map(|(_, name)| *name);
                system
                    .or_else(|| {
                        self.catalog
                            .get(id)
                            .filter(|schema| schema.parent() == self.database())
                            .map(Object::name)
                    })
                    .map(quoted)
            }
            Reg::Type => self.type_name(id, -1),
            Reg::Role => self.catalog.role(id).map(|role| quoted(&role.name)),
            Reg::Proc => procedure(id).map(|own| own.name.clone()),
            Reg::Procedure => {
                procedure(id).map(|own| format!("{}({})", own.name, self.parameters_text(own, ",")))
            }
            Reg::Collation => self.collation_text(id),
            _ => None,
        }
    }

    fn type_name(&self, id: ObjectId, modifier: i32) -> Option<String> {
        if let Some((name, _)) = super::PSEUDO_TYPES.iter().find(|(_, own)| *own == id) {
            return Some((*name).to_owned());
        }
        if id & twill_types::DERIVED_ARRAY != 0 {
            return self.type_name(id ^ twill_types::DERIVED_ARRAY, -1).map(|element| element + "[]");
        }
        let own = || {
            let ty = self.holder(id)?.as_type()?.ty;
            Some(if u64::from(ty.oid()) == id { ty } else { ty.array() })
        };
        match Type::from_oid(id as u32).or_else(own) {
            Some(ty) if ty.internal_name() == "bit" => Some(ty.with_modifier(modifier).to_string()),
            Some(ty) => Some(self.binder.type_text(ty.with_modifier(modifier))),
            None => self.holder(id).filter(|object| object.id() == id).map(|object| self.spelled(object)),
        }
    }

    /// The relation itself and then those above it, if it has or is a child.
    fn ancestors(&self, id: ObjectId) -> impl Iterator<Item = ObjectId> {
        let own = self
            .holder(id)
            .filter(|own| own.id() == id && (own.as_child().is_some() || self.catalog.has_children(own)));
        std::iter::successors(own, |own| self.catalog.get(self.parent_of(self.rows_of(own)?)?))
            .map(Object::id)
    }

    /// A partitioned relation and all under it, level by level.
    fn partition_tree(&self, top: ObjectId) -> Value {
        let table = self.holder(top).filter(|_| self.ancestors(top).next().is_some()).map(Object::lock_id);
        let all =
            table.into_iter().flat_map(|id| self.catalog.children_of(id).map(|child| child.id).chain([id]));
        let row = |id: ObjectId| {
            let level = self.ancestors(id).position(|own| own == top)?;
            let is_leaf = !self.catalog.has_children(self.catalog.get(id)?);
            Some((level, vec![id.value(), self.ancestors(id).nth(1).value(), is_leaf.value(), level.value()]))
        };
        let mut rows: Vec<_> = all.filter_map(row).collect();
        rows.sort_by_key(|(level, _)| *level);
        Value::array(rows.into_iter().map(|(_, row)| Value::record(row)).collect())
    }

    /// A row for each privilege in some `aclitem` values.
    fn exploded(&self, items: &[Value]) -> Value {
        let items = items.iter().filter(|item| !item.is_null());
        let items = items.filter_map(|item| twill_catalog::AclItem::parse(item.as_str(), self.catalog));
        let rows = items.flat_map(|item| {
            item.privileges.each().map(move |(one, name, _)| {
                Value::record(vec![
                    item.grantor.value(),
                    item.grantee.value(),
                    name.value(),
                    item.grantable.contains(one).value(),
                ])
            })
        });
        Value::array(rows.collect())
    }

    /// The schema and name of a relation or an index.
    fn relation_name(&self, id: ObjectId) -> Option<(ObjectId, &str)> {
        let holder = self.holder(id)?;
        let name = if holder.id() == id {
            holder.name()
        } else {
            &holder.indexes().find(|index| index.id == id)?.name
        };
        Some((holder.parent(), name))
    }

    pub fn call(&self, function: &str, arguments: &[Value]) -> Result<Value> {
        let id = || arguments[0].as_int().cast_unsigned();
        let client = self.state.handle.activity.client.get();
        let is_pretty = arguments.last().is_some_and(Value::is_true);
        let type_text = |ty: Option<Type>| ty.map_or("\"any\"".to_owned(), |ty| self.binder.type_text(ty));
        let comment = |class: &str, column: usize| {
            let scope = Scope { key: Some(id()), ..*self };
            scope
                .comments()
                .into_iter()
                .find(|own| (own.0, own.2) == (id(), column) && (class.is_empty() || own.1 == class))
                .map(|own| own.3)
                .value()
        };
        Ok(match function {
            "pg_get_userbyid" => self
                .catalog
                .role(id())
                .map_or_else(|| format!("unknown (OID={})", id()), |role| role.name.clone())
                .value(),
            "pg_table_is_visible" => match system_relations()
                .find(|(own, ..)| *own == id())
                .filter(|_| self.holder(id()).is_none())
            {
                Some((_, _, view)) => (view.schema == "pg_catalog").value(),
                None => self
                    .relation_name(id())
                    .map(|(schema, name)| self.binder.is_visible(schema, name))
                    .value(),
            },
            "pg_type_is_visible" => self.holder(id()).is_none_or(|own| self.binder.is_in_path(own)).value(),
            "pg_collation_is_visible" => self.is_collation_visible(id()).value(),
            _ if function.ends_with("_is_visible") => true.value(),
            "pg_relation_is_publishable" => {
                self.holder(id()).is_some_and(|object| object.kind() == "table").value()
            }
            "pg_relation_is_updatable" => match self.updatable_columns(id()) {
                Some(columns) if columns.contains(&true) => Value::Int(UPDATE_BIT | INSERT_BIT | DELETE_BIT),
                Some(_) => Value::Int(DELETE_BIT),
                None => Value::Int(0),
            },
            "pg_column_is_updatable" => {
                let place = usize::try_from(arguments[1].as_int() - 1).ok();
                let columns = match self.holder(id()) {
                    Some(Object::View(_)) => self.updatable_columns(id()).zip(place),
                    _ => self.updatable_columns(id()).zip(place.map(|_| 0)),
                };
                columns.is_some_and(|(columns, place)| columns.get(place) == Some(&true)).value()
            }
            "format_type" if arguments[0].is_null() => Value::Null,
            "format_type" => match (id(), &arguments[1]) {
                (0, _) => "-".value(),
                // Without its length, the usual spelling would mean a length of one.
                (id, Value::Int(-1)) if id == u64::from(Type::Char(None).oid()) => "bpchar".value(),
                (id, Value::Int(-1)) if id == u64::from(Type::BIT.oid()) => "\"bit\"".value(),
                (id, modifier) => self
                    .type_name(id, if modifier.is_null() { -1 } else { modifier.as_int() as i32 })
                    .as_deref()
                    .unwrap_or("???")
                    .value(),
            },
            "pg_partition_ancestors" => Value::array(self.ancestors(id()).map(Cell::value).collect()),
            "pg_partition_root" => self.ancestors(id()).last().value(),
            "pg_partition_tree" => self.partition_tree(id()),
            "aclexplode" => self.exploded(&arguments[0].as_list().items),
            "pg_blocking_pids" => self.state.blocking_sessions(&arguments[0]),
            "pg_my_temp_schema" => self.binder.namespace.schema("pg_temp").unwrap_or(0).value(),
            "pg_is_other_temp_schema" => {
                let name = self.catalog.get(id()).map_or("", Object::name);
                (name.starts_with(twill_planner::TEMPORARY_PREFIX)
                    && self.binder.namespace.schema(name).is_none())
                .value()
            }
            "pg_postmaster_start_time" | "pg_conf_load_time" => self.state.instance.started.value(),
            "inet_client_addr" => typed(client.map(|own| own.ip().to_string()).value(), Type::Inet)?,
            "inet_client_port" => client.map(|own| u32::from(own.port())).value(),
            "pg_get_expr" => arguments[0].clone(),
            "pg_get_viewdef" if let Value::Text(name) = &arguments[0] => {
                self.call(function, &[self.id_named(Reg::Class, name)?.value()])?
            }
            "pg_get_viewdef" => match self.holder(id()) {
                Some(Object::View(view)) => format!(" {};", self.binder.view_text(view)?).value(),
                _ => system_relations()
                    .find(|(own, ..)| *own == id())
                    .and_then(|(_, _, view)| view.definition)
                    .value(),
            },
            "pg_get_indexdef" => self
                .index_definition(
                    id(),
                    arguments.get(1).map_or(0, |column| column.as_int().max(0) as usize),
                    is_pretty,
                )?
                .value(),
            "pg_get_constraintdef" => self.constraint_definition(id(), is_pretty)?.value(),
            "pg_get_statisticsobjdef" | "pg_get_statisticsobjdef_columns" => {
                self.statistics_definition(id(), !function.ends_with("columns"))?.value()
            }
            "pg_get_partkeydef" => self.partition_key_definition(id())?.value(),
            "pg_get_function_result" => {
                procedure(id()).and_then(|own| own.signature).map(|own| type_text(own.returns)).value()
            }
            "pg_get_function_arguments" | "pg_get_function_identity_arguments" => {
                procedure(id()).map(|own| self.parameters_text(own, ", ")).value()
            }
            "obj_description" => comment(arguments.get(1).map_or("", Value::as_str), 0),
            "col_description" => comment("pg_class", arguments[1].as_int() as usize),
            "shobj_description" => match self.catalog.get(id()) {
                Some(Object::Database(database)) => database.comment.as_ref().value(),
                Some(Object::Role(role)) => role.comment.as_ref().value(),
                _ => Value::Null,
            },
            "pg_get_serial_sequence" => {
                self.serial_sequence(arguments[0].as_str(), arguments[1].as_str())?.value()
            }
            "pg_get_sequence_data" | "pg_sequence_last_value" => self.sequence_state(function, id())?,
            "acldefault" => {
                let kinds = [
                    ("d", Securable::Database),
                    ("n", Securable::Schema),
                    ("r", Securable::Table),
                    ("s", Securable::Sequence),
                    ("T", Securable::Type),
                    ("l", Securable::Type),
                    ("f", Securable::Function),
                ];
                let kind =
                    kinds.iter().find(|(code, _)| *code == arguments[0].as_str()).map(|(_, kind)| *kind);
                let acl = kind
                    .map(|kind| kind.initial_acl(arguments[1].as_int().cast_unsigned()))
                    .unwrap_or_default();
                typed(self.acl_text(&acl).value(), Type::ACL_ARRAY)?
            }
            "current_schemas" => {
                let path = self
                    .binder
                    .namespace
                    .search_path
                    .iter()
                    .filter(|name| self.binder.namespace.schema(name).is_some());
                Value::array(
                    is_pretty
                        .then_some("pg_catalog")
                        .into_iter()
                        .chain(path.map(String::as_str))
                        .map(Value::text)
                        .collect(),
                )
            }
            "to_regclass" | "to_regnamespace" | "to_regrole" | "to_regproc" | "to_regprocedure"
            | "to_regtype" | "to_regcollation" => {
                let kind = match Type::from_name(&function["to_".len()..], &[])? {
                    Type::Reg(kind) => kind,
                    _ => unreachable!("it is named for its type"),
                };
                match twill_functions::Host::object_id(self.state, kind, arguments[0].as_str()) {
                    Err(error) if ["42P01", "42704", "42883", "3F000", "0A000"].contains(&error.state.0) => {
                        Value::Null
                    }
                    found => Value::Int(found?),
                }
            }
            "pg_database_size" => {
                let database = match &arguments[0] {
                    Value::Text(name) => self.catalog.find(Object::DATABASES, name).map(Object::id),
                    _ => self.catalog.get(id()).map(Object::id),
                };
                let database =
                    database.ok_or_else(|| error!(UNDEFINED_DATABASE, "that database does not exist"))?;
                let tables = crate::system_views::relations(self.catalog, database)
                    .filter_map(|(_, object)| object.as_table());
                tables.map(|table| self.bytes(table, 0..table.indexes.len())).sum::<Result<u64>>()?.value()
            }
            "pg_relation_size" if arguments.get(1).is_some_and(|fork| fork.as_str() != "main") => 0.value(),
            "pg_relation_size" | "pg_table_size" | "pg_indexes_size" | "pg_total_relation_size" => {
                self.relation_size(function, id())?.value()
            }
            // Twill has no triggers, rules or statistics objects that these could name.
            _ => Value::Null,
        })
    }

    /// Which of a view's columns can be written. A table has one answer for all of its own.
    fn updatable_columns(&self, id: ObjectId) -> Option<Vec<bool>> {
        match self.holder(id).filter(|object| object.id() == id)? {
            view @ Object::View(_) => self.binder.updatable_columns(view),
            other => (other.kind() == "table").then(|| vec![true]),
        }
    }

    fn serial_sequence(&self, table: &str, column: &str) -> Result<Option<String>> {
        let own = self
            .id_named(Reg::Class, table)?
            .and_then(|id| self.catalog.table(self.catalog.get(id)?.lock_id()));
        let Some((own, position)) = own.and_then(|own| Some((own, own.position(column)?))) else {
            return Err(error!(
                UNDEFINED_COLUMN,
                "column \"{column}\" of relation \"{table}\" does not exist"
            ));
        };
        let is_its = |object: &&Object| matches!(object, Object::Sequence(sequence) if sequence.owner == Some((own.id, position)));
        Ok(self
            .catalog
            .dependents(own.id)
            .find(is_its)
            .map(|sequence| self.state.qualified_name(sequence.parent(), sequence.name())))
    }

    /// NULL unless the user may read the sequence.
    fn sequence_state(&self, function: &str, id: ObjectId) -> Result<Value> {
        let readable = self.holder(id).filter(|object| {
            [Privileges::SELECT, Privileges::USAGE]
                .iter()
                .any(|any| self.binder.namespace.actor().may(*any, object))
        });
        let state = match readable {
            Some(Object::Sequence(sequence)) => {
                Some(self.state.instance.sequences.state(sequence, &self.state.client)?)
            }
            _ => None,
        };
        Ok(match function {
            "pg_get_sequence_data" => Value::record(vec![
                state.map(|(value, _)| value).value(),
                state.map(|(_, is_used)| is_used).value(),
            ]),
            _ => state.filter(|(_, is_used)| *is_used).map(|(value, _)| value).value(),
        })
    }

    fn relation_size(&self, function: &str, id: ObjectId) -> Result<Option<u64>> {
        let Some(holder) = self.holder(id) else { return Ok(None) };
        let Some(table) = self.catalog.rows_of(holder).filter(|_| !self.catalog.has_children(holder)) else {
            return Ok(Some(0));
        };
        let places = match (function, table.indexes.iter().position(|index| index.id == id)) {
            // A primary key is the rows themselves, which count as the table.
            _ if holder.id() != id && function == "pg_indexes_size" => 0..0,
            (_, Some(place)) if holder.id() != id => place.max(1)..place + 1,
            ("pg_indexes_size", _) => 1..table.indexes.len(),
            ("pg_total_relation_size", _) => 0..table.indexes.len(),
            _ => 0..1,
        };
        self.bytes(&table, places).map(Some)
    }

    /// An estimate of what some of a table's indexes hold, before compression.
    fn bytes(&self, table: &Table, places: std::ops::Range<usize>) -> Result<u64> {
        let (store, mut total) = (&self.state.instance.store, 0);
        for index in &table.indexes[places] {
            let own = table
                .partitioning_of(index)
                .root
                .partitions()
                .into_iter()
                .filter(|own| index.is_global() || table.reaches(*own));
            let (snapshot, mut sampled, mut bytes, mut rows) = (store.snapshot(), 0, 0, 0);
            for partition in own.map(|own| index.partition_for(own)) {
                rows += store.row_count(partition);
                if sampled < SAMPLED_ROWS {
                    snapshot.scan(partition, &[], None, &mut |key, value| {
                        (sampled, bytes) = (sampled + 1, bytes + key.len() + value.len());
                        Ok(sampled < SAMPLED_ROWS)
                    })?;
                }
            }
            total += rows * (bytes / sampled.max(1)) as u64;
        }
        Ok(total)
    }
}
