//! Tables, views, sequences and indexes as relations, and their columns.

use twill_catalog::{
    Column, Identity, Index, Method, Object, ObjectId, PartBound, PartitionKey, PolicyCommand, Table,
    TablePart,
};
use twill_planner::Purpose;
use twill_types::{Result, Type};

use super::output::{Output, array, rows, vector};
use super::scope::{Rows, Scope, system_relations};
use super::types::{collation_of, size_of};

const HEAP: ObjectId = 2;

/// Those of a TOAST table are left out, as there is none.
fn options(all: &twill_catalog::Options) -> Option<String> {
    let mut shown = all.iter().filter(|(name, _)| !name.contains('.')).peekable();
    shown.peek().is_some().then(|| array(shown.map(|(name, value)| format!("{name}={value}"))))
}

impl<'a> Scope<'a> {
    fn kind(&self, object: &Object) -> Option<&'static str> {
        Some(match object {
            Object::View(_) => "v",
            Object::Sequence(_) => "S",
            Object::Type(own) if own.ty.category() == 'C' => "c",
            Object::Table(_) | Object::Child(_) if self.catalog.is_partitioned(object) => "p",
            Object::Table(_) | Object::Child(_) => "r",
            _ => return None,
        })
    }

    fn persistence(&self, object: &Object) -> &'static str {
        if self.catalog.get(object.parent()).is_some_and(|schema| schema.name().starts_with("pg_temp")) {
            "t"
        } else if object.tuning().is_some_and(|own| own.is_unlogged) {
            "u"
        } else {
            "p"
        }
    }

    fn row_count(&self, object: &Object) -> u64 {
        let own = self.catalog.rows_of(object).filter(|_| !self.catalog.has_children(object));
        own.map_or(0, |table| self.state.row_count(&table))
    }

    pub fn classes(&self, out: &mut Output) -> Result<()> {
        let access = |object: &Object| self.catalog.access(object.id());
        let relations =
            self.objects().filter_map(|object| Some((object, self.kind(object)?, self.rows_of(object))));
        rows!(out, (object, kind, own) in relations => {
            oid: object.id(),
            relname: object.name(),
            relnamespace: object.schema(),
            reltype: if kind == "S" { 0 } else { object.id() },
            relowner: self.catalog.owner(object.id()),
            relam: if kind == "r" { HEAP } else { 0 },
            relfilenode: if matches!(kind, "r" | "S") { object.id() } else { 0 },
            reltuples: self.row_count(object) as f64,
            relhasindex: object.indexes().next().is_some(),
            relpersistence: self.persistence(object),
            relkind: kind,
            relnatts: if let Object::View(view) = object { view.columns.len() } else { own.map_or(0, |own| own.table.columns.len()) },
            relchecks: own.map_or(0, |own| own.table.checks.iter().filter(|check| !check.is_not_null && (check.child.is_none() || own.lists(check.child))).count()),
            relhasrules: kind == "v",
            // PostgreSQL enforces foreign keys with triggers, and clients look for keys only where there are some.
            relhastriggers: own.is_some_and(|own| !own.table.foreign_keys.is_empty() || self.catalog.references_to(own.table.id).next().is_some()),
            relhassubclass: self.catalog.has_children(object) || self.catalog.heirs_of(object.id()).next().is_some(),
            relrowsecurity: access(object).is_some_and(|access| access.row_security),
            relforcerowsecurity: access(object).is_some_and(|access| access.forces_row_security),
            relispopulated: true,
            relreplident: own.and(object.tuning()).map_or("n", |own| ["d", "n", "f", "i"][own.replica_identity as usize]),
            relispartition: object.as_child().is_some(),
            relacl: self.acl(object.id()),
            reloptions: object.tuning().and_then(|own| options(&own.options)),
            relpartbound: own.and_then(|own| {
                let bound = &own.table.partitioning().root.part(&own.child?.path_in(own.table)).bound;
                Some(if *bound == PartBound::Default { bound.to_string() } else { format!("FOR VALUES {bound}") })
            }),
        });
        rows!(out, (object, index) in self.objects().flat_map(|object| object.indexes().map(move |index| (object, index))) => {
            oid: index.id,
            relname: &index.name,
            relnamespace: object.parent(),
            relowner: self.catalog.owner(object.id()),
            relam: index.declared_method().oid(),
            relfilenode: index.id,
            reltuples: self.row_count(object) as f64,
            relpersistence: self.persistence(object),
            relkind: if self.catalog.is_partitioned(object) { "I" } else { "i" },
            reloptions: options(&index.tuning.options),
            relnatts: index.columns.len() + index.included.len(),
            relispopulated: true,
            relreplident: "n",
        });
        rows!(out, (id, schema, view) in system_relations().filter(|(id, ..)| self.wants(*id)) => {
            oid: id,
            relname: view.name,
            relnamespace: schema,
            relowner: twill_catalog::Role::BOOTSTRAP,
            relpersistence: "p",
            relkind: if (1..10_000).contains(&view.oid) { "r" } else { "v" },
            relnatts: view.columns.len(),
            relispopulated: true,
            relreplident: "n",
        });
        Ok(())
    }

    /// An index's columns, keys first.
    fn index_columns(own: Rows<'a>, index: &'a Index) -> impl Iterator<Item = (&'a str, Type)> {
        index.written_positions().map(move |position| match index.expression(position) {
            Some(expression) => ("expr", expression.ty),
            None => (own.table.columns[position].name.as_str(), own.table.columns[position].ty),
        })
    }

    pub fn attributes(&self, out: &mut Output) -> Result<()> {
        let stored = self.tables().flat_map(|own| {
            own.positions()
                .zip(1..)
                .map(move |(position, number)| (own, position, &own.table.columns[position], number))
        });
        rows!(out, (own, position, column, number) in stored => {
            attrelid: own.object.id(),
            attname: if column.dropped { format!("........pg.dropped.{number}........") } else { column.name.clone() },
            atttypid: if column.dropped { 0 } else { column.domain.map_or(column.ty.oid().into(), |own| own.oid()) },
            attlen: size_of(column.ty),
            attnum: number as usize,
            atttypmod: if column.domain.is_some() { -1 } else { column.ty.modifier() },
            attndims: i32::from(column.ty.element().is_some()),
            attbyval: (1..=8).contains(&size_of(column.ty)),
            attalign: "i",
            attstorage: own.column_tuning(position).and_then(|own| own.storage.as_deref()).unwrap_or(super::types::storage_of(column.ty)),
            attcompression: own.column_tuning(position).and_then(|own| own.compression.as_deref()).unwrap_or(""),
            attstattarget: own.column_tuning(position).and_then(|own| own.statistics),
            attoptions: own.column_tuning(position).and_then(|own| options(&own.options)),
            attnotnull: own.is_not_null(position),
            atthasdef: own.default(position).is_some(),
            attidentity: column.identity.map_or("", |identity| if identity == Identity::Always { "a" } else { "d" }),
            attgenerated: column.generated.as_ref().map_or("", |own| if own.is_virtual { "v" } else { "s" }),
            attisdropped: column.dropped,
            attislocal: own.child.is_none() && !column.is_only_inherited,
            attinhcount: usize::from(own.child.is_some()) + self.catalog.givers_of_column(own.table, &column.name),
            attcollation: super::collations::collation_id(column.collation, column.ty),
            attacl: self.catalog.access(own.object.id()).and_then(|access| access.columns.get(&position)).map(|acl| self.acl_text(acl)),
        });
        let mut others: Vec<(ObjectId, Vec<(&str, Type)>)> = Vec::new();
        for object in self.objects() {
            others.extend(object.as_type().map(|own| {
                (own.id, own.ty.fields().iter().map(|(name, ty)| (name.as_str(), *ty)).collect())
            }));
            if let Object::View(view) = object {
                others.push((view.id, view.columns.iter().map(|(name, ty)| (name.as_str(), *ty)).collect()));
            }
            let indexes = self
                .rows_of(object)
                .into_iter()
                .flat_map(|own| object.indexes().map(move |index| (own, index)));
            others.extend(indexes.map(|(own, index)| (index.id, Self::index_columns(own, index).collect())));
        }
        others.extend(
            system_relations()
                .filter(|(id, ..)| self.wants(*id))
                .map(|(id, _, view)| (id, view.columns.to_vec())),
        );
        let columns = others.iter().flat_map(|(id, columns)| {
            let domain_at = move |place| match self.catalog.get(*id)? {
                Object::View(view) => view.domains.get(&place).copied(),
                other => other.as_type()?.ty.definition()?.domain_of(place),
            };
            columns.iter().enumerate().map(move |(place, column)| (*id, place, *column, domain_at(place)))
        });
        rows!(out, (id, place, (name, ty), domain) in columns => {
            attrelid: id,
            attname: name,
            atttypid: domain.map_or(ty.oid().into(), |own| own.oid()),
            attlen: size_of(ty),
            attnum: place + 1,
            atttypmod: if domain.is_some() { -1 } else { ty.modifier() },
            attalign: "i",
            attstorage: super::types::storage_of(ty),
            attislocal: true,
            atthasdef: matches!(self.catalog.get(id), Some(Object::View(view)) if view.defaults.contains_key(&place)),
            attcollation: collation_of(ty),
            attacl: self.catalog.access(id).and_then(|access| access.columns.get(&place)).map(|acl| self.acl_text(acl)),
        });
        Ok(())
    }

    pub fn defaults(&self, out: &mut Output) -> Result<()> {
        let defaults = self.tables().flat_map(|own| {
            own.positions().filter_map(move |position| Some((own, position, own.default(position)?)))
        });
        rows!(out, (own, position, default) in defaults => {
            oid: own.table.part_id(TablePart::Default(position)),
            adrelid: own.object.id(),
            adnum: own.number(position),
            adbin: match &own.table.columns[position] {
                column if column.generated.is_none() => self.binder.expr_text(default, own.table, Purpose::Default(column), false)?,
                _ => self.over_row(default, own.table, false)?,
            },
        });
        let views = self
            .objects()
            .filter_map(|object| if let Object::View(view) = object { Some(view) } else { None });
        rows!(out, (view, (position, (id, default))) in views.flat_map(|view| view.defaults.iter().map(move |own| (view, own))) => {
            oid: *id,
            adrelid: view.id,
            adnum: position + 1,
            adbin: {
                let (table, column) = (Table::new(view.id, view.schema, view.name.clone(), 0), Column::new(String::new(), view.columns[*position].1));
                self.binder.expr_text(default, &table, Purpose::Default(&column), false)?
            },
        });
        Ok(())
    }

    pub fn sequences(&self, out: &mut Output) -> Result<()> {
        let sequences = self
            .objects()
            .filter_map(|object| if let Object::Sequence(sequence) = object { Some(sequence) } else { None });
        rows!(out, sequence in sequences => {
            seqrelid: sequence.id,
            seqtypid: sequence.ty.oid(),
            seqstart: sequence.start,
            seqincrement: sequence.increment,
            seqmax: sequence.max,
            seqmin: sequence.min,
            seqcache: sequence.cache.unwrap_or(1),
            seqcycle: sequence.cycle,
        });
        Ok(())
    }

    pub fn statistics(&self, out: &mut Output) -> Result<()> {
        rows!(out, (own, statistics) in self.tables().flat_map(|own| own.statistics().iter().map(move |statistics| (own, statistics))) => {
            oid: statistics.id,
            stxrelid: own.table.id,
            stxname: &statistics.name,
            stxnamespace: own.table.schema,
            stxowner: self.catalog.owner(own.table.id),
            stxkeys: vector(statistics.positions.iter().map(|position| own.number(*position))),
            stxstattarget: statistics.target,
            stxkind: {
                let is_wanted = |kind: &str| statistics.kinds.is_empty() || statistics.kinds.iter().any(|own| own == kind);
                let kinds = [("ndistinct", "d"), ("dependencies", "f"), ("mcv", "m")].into_iter().filter(|(kind, _)| is_wanted(kind));
                array(kinds.map(|(_, letter)| letter).chain(statistics.expressions.first().map(|_| "e")))
            },
        });
        Ok(())
    }

    pub fn rules(&self, out: &mut Output) -> Result<()> {
        rows!(out, view in self.objects().filter(|object| matches!(object, Object::View(_))) => {
            oid: view.id(),
            rulename: "_RETURN",
            ev_class: view.id(),
            ev_type: "1",
            ev_enabled: "O",
            is_instead: true,
        });
        Ok(())
    }

    /// The table or child whose part this child's is directly under.
    pub fn parent_of(&self, own: Rows) -> Option<ObjectId> {
        let path = own.child?.path_in(own.table);
        let above =
            (path.len() > 1).then(|| &own.table.partitioning().root.part(&path[..path.len() - 1]).name);
        let child =
            above.and_then(|part| self.catalog.children_of(own.table.id).find(|child| child.part == *part));
        Some(child.map_or(own.table.id, |child| child.id))
    }

    pub fn inheritance(&self, out: &mut Output) -> Result<()> {
        let mut links = Vec::new();
        for (own, child) in self.tables().filter_map(|own| Some((own, own.child?))) {
            let parent = self.parent_of(own).and_then(|parent| self.catalog.get(parent));
            links.extend(parent.map(|parent| (child.id, parent.id())));
            for index in child.indexes.iter().filter(|own| own.is_attached).map(|own| &own.index) {
                links.extend(
                    parent
                        .and_then(|parent| parent.indexes().find(|above| above.serves(index)))
                        .map(|above| (index.id, above.id)),
                );
            }
        }
        rows!(out, (child, parent) in links => { inhrelid: child, inhparent: parent, inhseqno: 1 });
        let links = self.tables().flat_map(|own| {
            own.table.parents.iter().zip(1..).map(move |(parent, number)| (own.table.id, *parent, number))
        });
        rows!(out, (heir, parent, number) in links => { inhrelid: heir, inhparent: parent, inhseqno: number });
        Ok(())
    }

    /// The method and keys by which a relation is divided into children.
    pub fn division_of(&self, own: Rows<'a>) -> Option<(&'static str, Vec<&'a PartitionKey>)> {
        let (partitioning, path) =
            (own.table.partitioning(), own.child.map(|child| child.path_in(own.table)).unwrap_or_default());
        let division =
            partitioning.root.at(&path).division().filter(|_| self.catalog.is_partitioned(own.object))?;
        let method = if division.method == Method::Key { "hash" } else { division.method.name() };
        Some((method, division.keys.iter().map(|key| &partitioning.keys[*key]).collect()))
    }

    pub fn partitioned_tables(&self, out: &mut Output) -> Result<()> {
        let number = |own: Rows, key: &PartitionKey| {
            if let PartitionKey::Column(position) = key { own.number(*position) } else { 0 }
        };
        rows!(out, (own, (method, keys)) in self.tables().filter_map(|own| Some((own, self.division_of(own)?))) => {
            partrelid: own.object.id(),
            partstrat: &method[..1],
            partnatts: keys.len(),
            partattrs: vector(keys.iter().map(|key| number(own, key))),
            partclass: vector(keys.iter().map(|_| 0)),
            partcollation: vector(keys.iter().map(|key| collation_of(own.table.key_type(key)))),
        });
        Ok(())
    }

    pub fn policies(&self, out: &mut Output) -> Result<()> {
        let all = self
            .tables()
            .flat_map(|own| self.catalog.policies(own.object.id()).map(move |policy| (own, policy)));
        let text = |own: Rows, sql: &Option<twill_catalog::StoredSql>| {
            sql.as_ref().map(|sql| self.over_row(sql, own.table, false)).transpose()
        };
        rows!(out, (own, policy) in all => {
            oid: policy.id,
            polname: &policy.name,
            polrelid: policy.table,
            polcmd: match policy.command {
                PolicyCommand::All => "*",
                PolicyCommand::Select => "r",
                PolicyCommand::Insert => "a",
                PolicyCommand::Update => "w",
                PolicyCommand::Delete => "d",
            },
            polpermissive: policy.is_permissive,
            polroles: array(&policy.roles),
            polqual: text(own, &policy.using)?,
            polwithcheck: text(own, &policy.check)?,
        });
        Ok(())
    }
}
