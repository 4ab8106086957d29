//! Indexes and constraints, what depends on what, and comments.

use twill_catalog::{Check, ForeignKey, Index, IndexKind, Object, ObjectId, TablePart, Timing};
use twill_types::Result;

use super::collations::collation_id;
use super::output::{Output, rows, vector};
use super::scope::{Rows, Scope, class_id};
use crate::operator_class::OperatorClass;

#[derive(Clone, Copy)]
pub(crate) enum Constraint<'a> {
    Key(&'a Index),
    Check(&'a Check),
    Foreign(&'a ForeignKey),
    NotNull(usize),
}

use Constraint::{Check as IsCheck, Foreign, Key, NotNull};

impl<'a> Rows<'a> {
    fn inherits(self, constraint: Constraint) -> bool {
        self.child.is_some() && matches!(constraint, NotNull(_) | IsCheck(Check { child: None, .. }))
    }

    /// Each with its id. That of a key is its index's, and an inherited one has its table's.
    pub fn constraints(self) -> impl Iterator<Item = (ObjectId, Constraint<'a>)> {
        let Self { object, table, .. } = self;
        let keys = object.indexes().filter(|index| index.is_constraint());
        let checks = table
            .checks
            .iter()
            .enumerate()
            .filter(move |(_, check)| check.child.is_none() || self.lists(check.child));
        let foreign = table.foreign_keys.iter().enumerate().filter(move |(_, key)| self.lists(key.child));
        let not_null = table.live_columns().filter(move |(_, column)| column.not_null);
        (keys.map(|index| (index.id, Key(index))))
            .chain(checks.map(|(place, check)| (table.part_id(TablePart::Check(place)), IsCheck(check))))
            .chain(foreign.map(|(place, key)| (table.part_id(TablePart::ForeignKey(place)), Foreign(key))))
            .chain(
                not_null
                    .map(|(position, _)| (table.part_id(TablePart::NotNull(position)), NotNull(position))),
            )
    }
}

impl Constraint<'_> {
    pub fn timing(self) -> Timing {
        match self {
            Key(index) => index.timing,
            Foreign(key) => key.timing,
            IsCheck(_) | NotNull(_) => Timing::NotDeferrable,
        }
    }

    pub fn is_enforced(self) -> bool {
        !matches!(
            self,
            IsCheck(Check { not_enforced: true, .. }) | Foreign(ForeignKey { not_enforced: true, .. })
        )
    }

    pub fn is_no_inherit(self, own: Rows) -> bool {
        match self {
            IsCheck(check) => check.no_inherit,
            NotNull(position) => own.table.columns[position].not_null_no_inherit,
            Key(_) | Foreign(_) => true,
        }
    }

    pub fn is_valid(self) -> bool {
        !matches!(self, IsCheck(Check { not_valid: true, .. }) | Foreign(ForeignKey { not_valid: true, .. }))
    }
}

impl<'a> Scope<'a> {
    pub fn indexes(&self, out: &mut Output) -> Result<()> {
        let types = |own: Rows<'a>, index: &'a Index| {
            index.written_places().into_iter().map(move |place| index.key_type(own.table, place))
        };
        rows!(out, (own, index) in self.tables().flat_map(|own| own.object.indexes().map(move |index| (own, index))) => {
            indexrelid: index.id,
            indrelid: own.object.id(),
            indnatts: index.columns.len() + index.included.len(),
            indnkeyatts: index.columns.len(),
            indisunique: index.is_unique() || index.kind == IndexKind::Deferrable,
            indnullsnotdistinct: index.nulls_not_distinct,
            indisprimary: index.is_primary(),
            indisexclusion: index.exclusion.is_some(),
            indisclustered: index.tuning.is_clustered,
            indisreplident: index.tuning.is_replica_identity,
            indimmediate: index.timing == Timing::NotDeferrable,
            indisvalid: true,
            indisready: true,
            indislive: true,
            indkey: vector(index.written_positions().map(|position| own.number(position))),
            indcollation: vector(types(own, index).zip(index.written_places()).map(|(ty, place)| collation_id(index.columns[place].collation, ty))),
            indclass: vector(index.written_places().into_iter().map(|place| OperatorClass::of_column(own.table, index, place).map_or(0, |class| class.id))),
            indoption: vector(index.columns.iter().map(|column| u8::from(column.order.descending) + 2 * u8::from(column.order.nulls_first))),
            indexprs: (!index.expressions.is_empty()).then(|| {
                index.expressions.iter().map(|key| self.over_row(&key.sql, own.table, false)).collect::<Result<Vec<_>>>()
            }).transpose()?.map(|texts| texts.join(", ")),
            indpred: index.predicate.as_ref().map(|predicate| self.over_row(&predicate.sql, own.table, false)).transpose()?,
        });
        Ok(())
    }

    /// How many of the tables that one inherits from have a constraint too.
    fn givers(&self, own: Rows, constraint: Constraint) -> usize {
        match constraint {
            IsCheck(check) => self.catalog.givers_of_check(own.table, &check.name),
            NotNull(position) => {
                self.catalog.givers_of_not_null(own.table, &own.table.columns[position].name)
            }
            Key(_) | Foreign(_) => 0,
        }
    }

    pub fn referenced(&self, key: &ForeignKey) -> Option<Rows<'a>> {
        self.rows_of(self.catalog.get(key.referenced_child.unwrap_or(key.referenced_table))?)
    }

    fn referenced_index(&self, key: &ForeignKey) -> Option<&'a Index> {
        let is_its_key = |index: &&Index| {
            index.columns.len() == key.referenced_columns.len()
                && index.positions().all(|own| key.referenced_columns.contains(&own))
        };
        self.referenced(key)?.object.indexes().filter(|index| index.is_key()).find(is_its_key)
    }

    pub fn constraints(&self, out: &mut Output) -> Result<()> {
        let all = self
            .tables()
            .flat_map(|own| own.constraints().map(move |(id, constraint)| (own, id, constraint)));
        let all = all.map(|(own, id, constraint)| {
            (own, id, constraint, if let Foreign(key) = constraint { Some(key) } else { None })
        });
        let action = |action: twill_catalog::ReferentialAction| ["a", "r", "c", "n", "d"][action as usize];
        rows!(out, (own, id, constraint, foreign) in all => {
            oid: id,
            conname: match constraint {
                Key(Index { name, .. }) | IsCheck(Check { name, .. }) | Foreign(ForeignKey { name, .. }) => Some(name.clone()),
                NotNull(position) => own.table.not_null_name(position),
            },
            connamespace: own.object.parent(),
            contype: match constraint {
                Key(index) if index.exclusion.is_some() => "x",
                Key(index) => if index.is_primary() { "p" } else { "u" },
                IsCheck(check) => if check.is_not_null { "n" } else { "c" },
                Foreign(_) => "f",
                NotNull(_) => "n",
            },
            condeferrable: constraint.timing() != Timing::NotDeferrable,
            condeferred: constraint.timing() == Timing::InitiallyDeferred,
            conenforced: constraint.is_enforced(),
            convalidated: constraint.is_valid(),
            conrelid: own.object.id(),
            conindid: if let Key(index) = constraint { Some(index) } else { foreign.and_then(|key| self.referenced_index(key)) }.map_or(0, |index| index.id),
            confrelid: foreign.map_or(0, |key| key.referenced_child.unwrap_or(key.referenced_table)),
            confupdtype: foreign.map_or(" ", |key| action(key.on_update)),
            confdeltype: foreign.map_or(" ", |key| action(key.on_delete)),
            confmatchtype: foreign.map_or(" ", |key| if key.match_full { "f" } else { "s" }),
            conislocal: !own.inherits(constraint) && match constraint {
                IsCheck(check) => !check.is_only_inherited,
                NotNull(position) => !own.table.columns[position].is_only_inherited || self.givers(own, constraint) == 0,
                Key(_) | Foreign(_) => true,
            },
            coninhcount: usize::from(own.inherits(constraint)) + self.givers(own, constraint),
            connoinherit: constraint.is_no_inherit(own),
            conkey: match constraint {
                Key(index) => own.numbers(index.written_positions().take(index.columns.len())),
                IsCheck(check) => own.numbers(check.condition.bindings[0].used.iter().copied()),
                Foreign(key) => own.numbers(key.columns.iter().copied()),
                NotNull(position) => own.numbers([position]),
            },
            confkey: foreign.and_then(|key| Some(self.referenced(key)?.numbers(key.referenced_columns.iter().copied()))),
            confdelsetcols: foreign.filter(|key| !key.set_columns.is_empty()).map(|key| own.numbers(key.set_columns.iter().copied())),
            conbin: if let IsCheck(check @ Check { is_not_null: false, .. }) = constraint { Some(self.over_row(&check.condition, own.table, false)?) } else { None },
        });
        Ok(())
    }

    /// What a dump must know to order its statements and to find a column's sequence.
    pub fn dependencies(&self, out: &mut Output) -> Result<()> {
        let [class, rule, default, constraint, ty, schema] =
            ["pg_class", "pg_rewrite", "pg_attrdef", "pg_constraint", "pg_type", "pg_namespace"]
                .map(class_id);
        let class_of = |id: ObjectId| match self.catalog.get(id).map(Object::kind) {
            Some("table" | "view" | "sequence") => class,
            Some("extension") => class_id("pg_extension"),
            Some("collation") => class_id("pg_collation"),
            _ => ty,
        };
        let mut all: Vec<([ObjectId; 4], usize, &str)> = Vec::new();
        for object in self.objects() {
            let id = object.id();
            all.push(([class_of(id), id, schema, object.schema()], 0, "n"));
            // A table's row type has its id.
            if object.as_table().is_some() && self.is_held_as_type(id) {
                all.push(([ty, id, class, id], 0, "i"));
            }
            match object {
                Object::View(view) => {
                    all.push(([rule, id, class, id], 0, "i"));
                    let keys = view
                        .query
                        .grouped_keys
                        .iter()
                        .filter_map(|table| self.catalog.table(*table)?.primary_key());
                    all.extend(keys.map(|key| ([rule, id, constraint, key.id], 0, "n")));
                    all.extend(
                        object
                            .dependencies()
                            .into_iter()
                            .map(|used| ([rule, id, class_of(used), used], 0, "n")),
                    );
                }
                Object::Sequence(sequence) => all.extend(sequence.owner.and_then(|(table, position)| {
                    let own = self.rows_of(self.catalog.get(table)?)?;
                    Some((
                        [class, id, class, table],
                        own.number(position),
                        if own.table.columns[position].identity.is_some() { "i" } else { "a" },
                    ))
                })),
                _ => all.extend(
                    object
                        .dependencies()
                        .into_iter()
                        .filter(|used| {
                            *used != id && self.holder(*used).is_some() && class_of(*used) != class
                        })
                        .map(|used| ([class_of(id), id, class_of(used), used], 0, "n")),
                ),
            }
            for used in object.held_types().into_iter().flat_map(twill_catalog::UserType::ids_in) {
                if class_of(used) == class && !matches!(object, Object::View(_)) {
                    all.push(([class_of(id), id, ty, used], 0, "n"));
                }
            }
            let Some(own) = self.rows_of(object) else { continue };
            all.extend(own.table.parents.iter().map(|parent| ([class, id, class, *parent], 0, "n")));
            all.extend(self.parent_of(own).map(|parent| ([class, id, class, parent], 0, "a")));
            for (position, sql) in
                own.positions().filter_map(|position| Some((position, own.default(position)?)))
            {
                let own_id = own.table.part_id(TablePart::Default(position));
                all.push(([default, own_id, class, id], own.number(position), "a"));
                all.extend(
                    sql.bindings
                        .iter()
                        .filter(|used| used.object != id)
                        .map(|used| ([default, own_id, class_of(used.object), used.object], 0, "n")),
                );
            }
            for (own_id, kind) in own.constraints() {
                all.push(([constraint, own_id, class, id], 0, "a"));
                match kind {
                    Key(index) => all.push(([class, index.id, constraint, own_id], 0, "i")),
                    Foreign(key) => {
                        let targets = [key.referenced_child.unwrap_or(key.referenced_table)]
                            .into_iter()
                            .chain(self.referenced_index(key).map(|index| index.id));
                        all.extend(targets.map(|target| ([constraint, own_id, class, target], 0, "n")));
                    }
                    IsCheck(_) | NotNull(_) => {}
                }
            }
            all.extend(
                object
                    .indexes()
                    .filter(|index| matches!(index.kind, IndexKind::Plain | IndexKind::Unique))
                    .map(|index| ([class, index.id, class, id], 0, "a")),
            );
        }
        rows!(out, ([own_class, own, other_class, other], column, kind) in all => {
            classid: own_class, objid: own, refclassid: other_class, refobjid: other, refobjsubid: column, deptype: kind,
        });
        Ok(())
    }

    /// Each comment with its object, that object's catalog, and its column.
    pub fn comments(&self) -> Vec<(ObjectId, &'static str, usize, &'a str)> {
        let mut all = Vec::new();
        let mut add = |id, class, column, comment: &'a Option<String>| {
            all.extend(comment.as_deref().map(|text| (id, class, column, text)))
        };
        for object in self
            .catalog
            .children(self.database())
            .filter(|schema| self.wants(schema.id()))
            .chain(self.objects())
        {
            match object {
                Object::Schema(schema) => add(schema.id, "pg_namespace", 0, &schema.comment),
                Object::Extension(own) => add(own.id, "pg_extension", 0, &own.comment),
                Object::Collation(own) => add(object.id(), "pg_collation", 0, &own.comment),
                Object::Type(own) => add(own.id, "pg_type", 0, &own.comment),
                Object::Domain(own) => {
                    add(own.id, "pg_type", 0, &own.comment);
                    own.checks.iter().for_each(|check| add(check.id, "pg_constraint", 0, &check.comment));
                }
                Object::Table(table) => add(table.id, "pg_class", 0, &table.comment),
                Object::Child(child) => add(child.id, "pg_class", 0, &child.comment),
                Object::View(view) => add(view.id, "pg_class", 0, &view.comment),
                Object::Sequence(sequence) => add(sequence.id, "pg_class", 0, &sequence.comment),
                _ => {}
            }
            object.indexes().for_each(|index| add(index.id, "pg_class", 0, &index.comment));
            let Some(own) = self.rows_of(object) else { continue };
            for (position, column) in
                own.table.live_columns().filter(|(_, column)| own.child.is_none() && column.comment.is_some())
            {
                add(object.id(), "pg_class", own.number(position), &column.comment);
            }
            for (id, constraint) in own.constraints() {
                if let Key(Index { constraint_comment: comment, .. })
                | IsCheck(Check { comment, .. })
                | Foreign(ForeignKey { comment, .. }) = constraint
                {
                    add(id, "pg_constraint", 0, comment);
                } else if let (NotNull(position), None) = (constraint, own.child) {
                    add(id, "pg_constraint", 0, &own.table.columns[position].not_null_comment);
                }
            }
            self.catalog
                .policies(object.id())
                .for_each(|policy| add(policy.id, "pg_policy", 0, &policy.comment));
            own.statistics()
                .iter()
                .for_each(|statistics| add(statistics.id, "pg_statistic_ext", 0, &statistics.comment));
        }
        for object in self.objects() {
            let comments = match object {
                Object::View(view) => &view.column_comments,
                Object::Child(child) => &child.column_comments,
                _ => continue,
            };
            let number = |position| self.rows_of(object).map_or(position + 1, |own| own.number(position));
            all.extend(
                comments
                    .iter()
                    .map(|(position, text)| (object.id(), "pg_class", number(*position), text.as_str())),
            );
        }
        for own in self.objects().filter_map(Object::as_type) {
            let fields = own.ty.fields().iter().zip(1..);
            all.extend(fields.filter_map(|((name, _), number)| {
                Some((own.id, "pg_class", number, own.field_comments.get(name)?.as_str()))
            }));
        }
        all
    }

    pub fn descriptions(&self, out: &mut Output) -> Result<()> {
        rows!(out, (id, class, column, text) in self.comments() => { objoid: id, classoid: class_id(class), objsubid: column, description: text });
        Ok(())
    }
}
