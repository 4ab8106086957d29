//! CREATE VIEW and ALTER VIEW.

use std::sync::Arc;

use twill_catalog::{Catalog, CheckOption, Column, Object, ObjectId, View};
use twill_syntax::ast::{AlterTableAction as Action, ColumnChange, CreateView, Name, ObjectKind, ObjectName};
use twill_txn::TableLock;
use twill_types::{Result, Type, bail, error};

use super::tune::{reset_options, set_options};
use crate::session::State;
use crate::settings::parse_bool;

const OPTIONS: &[&str] = &["check_option", "security_barrier", "security_invoker"];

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
        let domains =
            outputs.iter().enumerate().filter_map(|(place, (_, domain))| Some((place, (*domain)?))).collect();
        for (place, (output, _)) in outputs.iter().enumerate() {
            let name = create.columns.get(place).map_or(output.name.as_str(), |name| &name.text);
            if columns.iter().any(|(known, _)| known == name) {
                bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
            }
            columns.push((name.to_owned(), output.ty));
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
        let (comment, column_comments, defaults) = match self.schema().catalog.get(id) {
            Some(Object::View(old)) => {
                (old.comment.clone(), old.column_comments.clone(), old.defaults.clone())
            }
            _ => Default::default(),
        };
        let (name, tuning) = (name.name.clone(), Default::default());
        let mut view = View {
            id,
            schema,
            name,
            columns,
            domains,
            query,
            check_option: None,
            comment,
            column_comments,
            defaults,
            tuning,
        };
        set_options(&mut view.tuning.options, OPTIONS, &create.options)?;
        self.put_view(view)
    }

    /// Stores a view, with what its options mean.
    fn put_view(&self, mut view: View) -> Result<()> {
        let value = |name: &str| {
            view.tuning
                .options
                .iter()
                .find(|(own, _)| own == name)
                .map(|(_, value)| value.to_ascii_lowercase())
        };
        let [invoker, barrier] = ["security_invoker", "security_barrier"]
            .map(|name| value(name).map_or(Ok(false), |value| parse_bool(name, &value)));
        view.check_option = match value("check_option").as_deref() {
            None => None,
            Some("local") => Some(CheckOption::Local),
            Some("cascaded") => Some(CheckOption::Cascaded),
            Some(other) => {
                bail!(INVALID_PARAMETER_VALUE, "invalid value for enum option \"check_option\": {other}")
            }
        };
        if view.check_option.is_some()
            && twill_planner::only_source(&twill_syntax::parse_query(&view.query.text, self.dialect())?)
                .is_none()
        {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "WITH CHECK OPTION is supported only on automatically updatable views"
            );
        }
        let (id, security) = (view.id, (invoker?, barrier?));
        self.put(Object::View(Arc::new(view)));
        self.edit_access(id, |access| (access.security_invoker, access.security_barrier) = security)
    }

    pub(super) fn alter_view(&self, view: &View, action: &Action) -> Result<()> {
        let mut view = view.clone();
        match action {
            Action::SetOptions(options) => set_options(&mut view.tuning.options, OPTIONS, options)?,
            Action::ResetOptions(names) => reset_options(&mut view.tuning.options, names),
            Action::RenameColumn { from, to } => {
                let position = view_position(&view, from)?;
                if view_position(&view, to).is_ok() {
                    bail!(DUPLICATE_COLUMN, "column \"{to}\" of relation \"{}\" already exists", view.name);
                }
                view.columns[position].0.clone_from(&to.text);
            }
            Action::AlterColumn { name, change: ColumnChange::Default(default) } => {
                let position = view_position(&view, name)?;
                view.defaults.remove(&position);
                if let Some(default) = default {
                    let column = Column::new(name.text.clone(), view.columns[position].1);
                    let sql = self.store_sql(|binder| binder.store_default(default, &column))?;
                    view.defaults.insert(position, (self.new_id()?, sql));
                }
            }
            _ => return Err(super::unfit_action(&view.name, "view")),
        }
        self.put_view(view)
    }
}

pub(super) fn view_position(view: &View, name: &Name) -> Result<usize> {
    let missing =
        || error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", view.name);
    view.columns.iter().position(|(own, _)| *own == name.text).ok_or_else(missing)
}

fn reaches(catalog: &Catalog, from: ObjectId, to: ObjectId) -> bool {
    from == to
        || matches!(catalog.get(from), Some(Object::View(view)) if view.query.bindings.iter().any(|binding| reaches(catalog, binding.object, to)))
}
