//! Binds rows as values: constructors, whole-row references and fields.

use twill_plan::{Expr, ExprKind};
use twill_syntax::ast::{self, ExprKind as Ast, Name};
use twill_types::{Result, Text, Type, bail};

use super::{Session, Target};
use crate::columns::{integer, internal};

pub(super) fn row_of(targets: Vec<Target>) -> Result<Expr> {
    let ty = Type::written_record(targets.iter().map(|target| (&target.name, target.expr.ty)))?;
    Ok(internal("ROW", targets.into_iter().map(|target| target.expr).collect(), ty))
}

pub(super) fn field_at(row: Expr, place: usize) -> Expr {
    let ty = row.ty.fields()[place].1;
    internal("FIELD", vec![row, integer(place as i32)], ty)
}

pub(super) fn all_fields(row: &Expr) -> Vec<Target> {
    let target = |(place, (name, _)): (usize, &(String, Type))| Target {
        name: Text::new(name),
        expr: field_at(row.clone(), place),
    };
    row.ty.fields().iter().enumerate().map(target).collect()
}

impl Session<'_> {
    /// The columns that `t.*` or `(x).*` stands for, if it is one of those.
    pub(super) fn expansion(&mut self, source: &ast::Expr) -> Result<Option<Vec<Target>>> {
        match &source.kind {
            Ast::Star(qualifier) => {
                self.mention_star(qualifier, source.offset)?;
                self.star(qualifier, source.offset).map(Some)
            }
            Ast::Field(input, None) => match self.expr(input)? {
                row @ Expr { ty: Type::Record(_), .. } => Ok(Some(all_fields(&row))),
                other => bail!(WRONG_OBJECT_TYPE, "type {} is not composite", other.ty.base()),
            },
            _ => Ok(None),
        }
    }

    pub(super) fn row_fields(&mut self, sources: &[ast::Expr]) -> Result<Vec<Expr>> {
        let mut fields = Vec::new();
        for source in sources {
            match self.expansion(source)? {
                Some(targets) => fields.extend(targets.into_iter().map(|target| target.expr)),
                None => fields.push(self.expr(source)?),
            }
        }
        Ok(fields)
    }

    pub(super) fn row(&mut self, sources: &[ast::Expr]) -> Result<Expr> {
        let mut targets = Vec::new();
        for (place, field) in self.row_fields(sources)?.into_iter().enumerate() {
            // A literal stays untyped, for a cast of the row to give it a type.
            let expr = if field.as_constant().is_some() { field } else { self.typed(field)? };
            targets.push(Target { name: format!("f{}", place + 1).into(), expr });
        }
        row_of(targets)
    }

    pub(super) fn whole_row(&mut self, qualifier: &[Name], offset: usize) -> Result<Expr> {
        let (depth, place) = self.item(qualifier)?;
        let super::scope::FromItem { is_optional, is_scalar, .. } = self.levels[depth].items[place];
        let mut targets = self.star(qualifier, offset)?;
        self.mention(offset, 0, super::respell::MentionKind::Rows);
        if is_scalar {
            return Ok(targets.remove(0).expr);
        }
        self.restore_names(&self.levels[depth].items[place], &mut targets);
        // An outer join that finds no row gives NULL. A row that holds only NULLs is taken for that too.
        let missing = Expr::and(targets.iter().map(|target| target.expr.clone().null_test()).collect());
        let mut row = row_of(targets)?;
        row.ty = self.named_row_type(&self.levels[depth].items[place], row.ty)?;
        let ty = row.ty;
        Ok(if is_optional { Expr::new(ExprKind::Case(vec![missing, Expr::null(ty), row]), ty) } else { row })
    }

    /// An alias does not rename the fields of a table's or view's row.
    fn restore_names(&self, item: &super::scope::FromItem, targets: &mut [Target]) {
        let Some((first, _)) = item.columns.first().and_then(|column| column.source) else { return };
        let own_name = |column: &super::scope::ScopeColumn| {
            let (binding, position) = column.source.filter(|(binding, _)| *binding == first)?;
            self.bindings.get(binding)?.columns.get(position)?.as_deref()
        };
        let names: Option<Vec<_>> = item.columns.iter().map(own_name).collect();
        for (target, name) in targets.iter_mut().zip(names.into_iter().flatten()) {
            target.name = Text::new(name);
        }
    }

    /// A table's row has the table's type. In stored text it has none, so that the table can change.
    fn named_row_type(&self, item: &super::scope::FromItem, anonymous: Type) -> Result<Type> {
        let catalog = self.binder.namespace.catalog;
        let source = item
            .columns
            .first()
            .and_then(|column| column.source)
            .filter(|_| self.stored_depth == 0 && !self.is_stored);
        let table = source.and_then(|(binding, _)| catalog.table(self.bindings.get(binding)?.object));
        let named = table.map(|table| table.row_type()).transpose()?;
        Ok(named.filter(|own| own.fields() == anonymous.fields()).unwrap_or(anonymous))
    }

    pub(super) fn field(&mut self, input: &ast::Expr, name: &Name) -> Result<Expr> {
        let row = self.expr(input)?;
        let ty = row.ty.base();
        match ty.fields().iter().position(|(own, _)| *own == name.text) {
            Some(place) => Ok(field_at(row, place)),
            // `(t).x` also finds a column that an alias has renamed.
            None if let Ast::Column(table) = &input.kind
                && !self.has_own_column(&table[0].text)
                && let Ok(column) = self.column(&[&table[..], std::slice::from_ref(name)].concat()) =>
            {
                Ok(column)
            }
            None if matches!(ty, Type::Record(_)) => {
                bail!(UNDEFINED_COLUMN, "column \"{name}\" not found in data type {ty}")
            }
            None => bail!(
                WRONG_OBJECT_TYPE,
                "column notation .{name} applied to type {ty}, which is not a composite type"
            ),
        }
    }
}
