//! CREATE VIEW.

use std::sync::Arc;

use twill_catalog::{Catalog, CheckOption, Object, ObjectId, View};
use twill_syntax::ast::{CreateView, ObjectKind, ObjectName, OptionValue};
use twill_txn::TableLock;
use twill_types::{Result, Type, bail};

use crate::session::State;

impl State {
    pub(super) fn create_view(&self, create: &CreateView) -> Result<()> {
        let (query, outputs) = self.locking(|binder| {
            let (query, outputs) = binder.store_query(&create.query)?;
            let locks = super::locks_for(&query, binder.namespace.catalog);
            Ok(((query, outputs), locks))
        })?;
        if create.columns.len() > outputs.len() {
            bail!(SYNTAX_ERROR, "CREATE VIEW specifies more column names than columns");
        }
        let mut columns: Vec<(String, Type)> = Vec::new();
        for (place, output) in outputs.iter().enumerate() {
            let name = create.columns.get(place).map_or(output.name.as_str(), |name| &name.text);
            if columns.iter().any(|(known, _)| known == name) {
                bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
            }
            columns.push((name.to_owned(), output.ty));
        }

        let (checks, options): (Vec<_>, Vec<_>) =
            create.options.iter().cloned().partition(|option| option.name.text == "check_option");
        let check_option = match checks.iter().map(|option| &option.value).collect::<Vec<_>>()[..] {
            [] => None,
            [OptionValue::Text(level)] if level.eq_ignore_ascii_case("local") => Some(CheckOption::Local),
            [OptionValue::Text(level)] if level.eq_ignore_ascii_case("cascaded") => {
                Some(CheckOption::Cascaded)
            }
            _ => bail!(INVALID_PARAMETER_VALUE, "check_option must be given once, as local or cascaded"),
        };
        if check_option.is_some() && twill_planner::only_source(&create.query.node).is_none() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "WITH CHECK OPTION is supported only on automatically updatable views"
            );
        }
        let mut name = create.name.clone();
        if query.bindings.iter().any(|binding| self.is_temporary(binding.object)) {
            if name.schema.is_some() && !name.is_temporary() {
                bail!(INVALID_TABLE_DEFINITION, "cannot create temporary relation in non-temporary schema");
            }
            name.schema = Some(ObjectName::TEMPORARY_SCHEMA.to_owned());
        }
        let name = &name;
        self.provide_schema_for(name)?;
        let schema = self.locking(|binder| {
            binder.namespace.target_schema(name).map(|id| (id, vec![(id, TableLock::Read)]))
        })?;
        let id = if create.or_replace && !self.reserve_name(schema, &name.name)? {
            let own_schema = self.schema().catalog.get(schema).map(|schema| schema.name().to_owned());
            let exact = ObjectName { schema: own_schema, ..name.clone() };
            let Some(Object::View(old)) =
                self.find_locked(ObjectKind::View, &exact, false, TableLock::Exclusive)?
            else {
                unreachable!("its kind was checked")
            };
            if !columns.starts_with(&old.columns) {
                bail!(
                    INVALID_TABLE_DEFINITION,
                    "cannot drop, rename or retype the columns of view \"{}\"",
                    old.name
                );
            }
            if query.bindings.iter().any(|binding| reaches(&self.schema().catalog, binding.object, old.id)) {
                bail!(
                    INVALID_OBJECT_DEFINITION,
                    "view \"{}\" cannot be defined in terms of itself",
                    old.name
                );
            }
            old.id
        } else {
            self.claim_name(schema, &name.name, false)?;
            self.new_id()?
        };
        let (comment, column_comments) = match self.schema().catalog.get(id) {
            Some(Object::View(old)) => (old.comment.clone(), old.column_comments.clone()),
            _ => Default::default(),
        };
        self.put(Object::View(Arc::new(View {
            id,
            schema,
            name: name.name.clone(),
            columns,
            query,
            check_option,
            comment,
            column_comments,
        })));
        self.set_view_security(id, &options, true)
    }
}

fn reaches(catalog: &Catalog, from: ObjectId, to: ObjectId) -> bool {
    from == to
        || matches!(catalog.get(from), Some(Object::View(view)) if view.query.bindings.iter().any(|binding| reaches(catalog, binding.object, to)))
}
