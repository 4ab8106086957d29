//! Binds JSON_TABLE, as a function that gives the item that each path is at, under a projection that
//! reads the columns from those items.

use twill_plan::{ColumnId, Expr, Op, Plan};
use twill_syntax::ast::{self, JsonColumn, JsonTable};
use twill_types::{Error, Result, Type, Value, bail, json};

use super::row::field_at;
use super::scope::FromItem;
use super::{Session, Target};
use crate::columns::{integer, internal};

/// The paths in the order written, each with the place of its parent, and the columns with that of their path.
#[derive(Default)]
struct Outline<'a> {
    paths: Vec<(&'a ast::Expr, Option<usize>)>,
    columns: Vec<(&'a JsonColumn, usize)>,
    names: Vec<&'a ast::Name>,
}

impl<'a> Outline<'a> {
    /// A path's own columns come before those that are nested in it.
    fn add(&mut self, path: &'a ast::Expr, parent: Option<usize>, columns: &'a [JsonColumn]) {
        let place = self.paths.len();
        self.paths.push((path, parent));
        for column in columns {
            if let JsonColumn::Ordinality(name) | JsonColumn::Read { name, .. } = column {
                self.names.push(name);
                self.columns.push((column, place));
            }
        }
        for column in columns {
            if let JsonColumn::Nested { path, name, columns } = column {
                self.names.extend(name);
                self.add(path, Some(place), columns);
            }
        }
    }
}

impl Session<'_> {
    pub(super) fn json_table(&mut self, table: &JsonTable) -> Result<(Plan, FromItem)> {
        let mut outline = Outline { names: table.path_name.iter().collect(), ..Outline::default() };
        outline.add(&table.source.path, None, &table.columns);
        outline.names.sort_by_key(|name| &name.text);
        if let Some(pair) = outline.names.windows(2).find(|pair| pair[0].text == pair[1].text) {
            bail!(DUPLICATE_ALIAS, "duplicate JSON_TABLE column or path name: {}", pair[0]);
        }
        if !matches!(table.source.path.kind, ast::ExprKind::String(_)) {
            return Err(Error::unsupported("a JSON_TABLE path that is not a string constant"));
        }
        let (target, variables) =
            (self.json_target(&table.source.target)?, self.json_variables(&table.source.passing)?);
        let mut paths = Vec::new();
        for (path, parent) in &outline.paths {
            paths.extend([self.json_path_of(path)?, integer(parent.map_or(-1, |parent| parent as i32))]);
        }
        let paths_type = Type::written_record(paths.iter().map(|part| ("", part.ty)))?;
        let arguments = [
            &[target, Expr::boolean(table.fails_on_error), internal("ROW", paths, paths_type)],
            &variables[..],
        ]
        .concat();
        let row_type = Type::record(outline.paths.iter().flat_map(|_| [("", Type::Jsonb), ("", Type::Int4)]));
        let row = self.columns.add("", row_type);
        let (mut projection, mut targets) = (Vec::new(), Vec::new());
        for (column, place) in outline.columns {
            let (name, value) = self.json_column(column, row, place, &variables)?;
            let id = self.columns.materialize(value, &mut projection);
            targets.push(Target { name: name.text.as_str().into(), expr: self.columns.expr(id) });
        }
        let plan =
            Plan::new(Op::TableFunction { function: &twill_functions::JSON_TABLE, arguments, column: row });
        Ok((plan.project(projection), FromItem::of_targets(Some("json_table"), targets)))
    }

    fn json_column<'c>(
        &mut self,
        column: &'c JsonColumn,
        row: ColumnId,
        place: usize,
        variables: &[Expr],
    ) -> Result<(&'c ast::Name, Expr)> {
        let [item, number] = [0, 1].map(|field| field_at(self.columns.expr(row), 2 * place + field));
        match column {
            JsonColumn::Read { name, ty, path, reading } => {
                let path = match path {
                    Some(path) => self.json_path_of(path)?,
                    None => {
                        Expr::constant(Value::text(format!("$.{}", json::quote(&name.text))), Type::JsonPath)
                    }
                };
                let ty = self.resolve_type(ty)?;
                Ok((name, self.json_reading(item, path, variables, reading, Some(ty))?))
            }
            JsonColumn::Ordinality(name) => Ok((name, number)),
            JsonColumn::Nested { .. } => unreachable!("an outline lists it as a path"),
        }
    }
}
