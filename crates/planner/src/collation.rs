//! Which collation an expression has, by the SQL standard's rules, and its key under one.

use twill_plan::{ColumnId, Expr, ExprKind, SubqueryKind};
use twill_types::{Collation, Type};

use crate::columns::{Columns, internal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Derivation {
    Default,
    /// From a column.
    Implicit(Collation),
    /// Two implicit ones met. That is an error only where one is needed.
    Conflict(Collation, Collation),
    /// From a COLLATE clause.
    Explicit(Collation),
    /// Two of those met.
    Mismatch(Collation, Collation),
}

/// Empty in most statements, which then pay nothing for collations.
#[derive(Clone, Debug, Default)]
pub(crate) struct Collations {
    pub are_used: bool,
    of_columns: foldhash::HashMap<ColumnId, Derivation>,
}

impl Derivation {
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        use Derivation::*;
        match (self, other) {
            (Explicit(a), Explicit(b)) if a != b => Mismatch(a, b),
            (Implicit(a), Implicit(b)) if a != b => Conflict(a, b),
            (own @ Mismatch(..), _) | (_, own @ Mismatch(..)) => own,
            (own @ Explicit(_), _) | (_, own @ Explicit(_)) => own,
            (own @ Conflict(..), _) | (_, own @ Conflict(..)) => own,
            (Default, own) | (own, _) => own,
        }
    }

    /// Outside the query that computed a column, its COLLATE counts as a table's would.
    fn as_column(self) -> Self {
        match self {
            Self::Explicit(own) if own.is_default() => Self::Default,
            Self::Explicit(own) => Self::Implicit(own),
            other => other,
        }
    }
}

impl Columns {
    pub fn derivation(&self, expr: &Expr) -> Derivation {
        if !self.1.are_used || !expr.ty.contains(&Type::is_string) {
            return Derivation::Default;
        }
        let of_column = |id: &ColumnId| self.stated(*id).as_column();
        match &expr.kind {
            ExprKind::Column(id) => of_column(id),
            ExprKind::Subquery(own) if let SubqueryKind::Scalar(id) = &own.kind => of_column(id),
            _ if let Some((_, collation)) = collated_call(expr, "COLLATE") => Derivation::Explicit(collation),
            _ if is_text_of_json(expr) => Derivation::Implicit(Collation::mysql_default().mysql_bin()),
            _ => match self.joint_derivation(expr.children()) {
                // A row does not keep each field's collation.
                Derivation::Implicit(own) | Derivation::Explicit(own)
                    if matches!(expr.ty, Type::Record(_)) =>
                {
                    Derivation::Conflict(own, Collation::DEFAULT)
                }
                other => other,
            },
        }
    }

    pub fn joint_derivation<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Derivation {
        exprs.into_iter().fold(Derivation::Default, |joint, expr| joint.and(self.derivation(expr)))
    }

    /// As the column's own select list has it.
    pub fn stated(&self, id: ColumnId) -> Derivation {
        self.1.of_columns.get(&id).copied().unwrap_or(Derivation::Default)
    }

    pub fn set_derivation(&mut self, id: ColumnId, derivation: Derivation) {
        if derivation != Derivation::Default && self.0[id].ty.contains(&Type::is_string) {
            self.1.are_used = true;
            self.1.of_columns.insert(id, derivation);
        }
    }

    /// A new column for a value that is computed from `sources`.
    pub fn add_from<'e>(
        &mut self,
        name: impl Into<twill_types::Text>,
        ty: Type,
        sources: impl IntoIterator<Item = &'e Expr>,
    ) -> ColumnId {
        let id = self.add(name, ty);
        if self.1.are_used {
            self.set_derivation(id, self.joint_derivation(sources));
        }
        id
    }
}

/// In MySQL, text that comes out of a document keeps its case apart.
fn is_text_of_json(expr: &Expr) -> bool {
    let ExprKind::Call(function, arguments) = &expr.kind else { return false };
    let name = function.signature.name.strip_prefix(twill_functions::mysql::PREFIX);
    name.is_some_and(|name| {
        name.starts_with("json_") || arguments.first().is_some_and(|own| own.ty == Type::Jsonb)
    })
}

/// A call of one of the functions that take a collation last.
pub(crate) fn call_under(name: &str, mut arguments: Vec<Expr>, collation: Collation, ty: Type) -> Expr {
    arguments.push(Expr::constant(collation.to_value(), Type::Int4));
    internal(name, arguments, ty)
}

/// The value and the collation in a call of that function.
pub(crate) fn collated_call<'e>(expr: &'e Expr, name: &str) -> Option<(&'e Expr, Collation)> {
    match &expr.kind {
        ExprKind::Call(function, arguments) if function.signature.name == name => {
            Some((&arguments[0], Collation::from_value(arguments[1].as_constant()?)))
        }
        _ => None,
    }
}

/// What is compared in place of a value.
pub(crate) fn sort_key(expr: Expr, collation: Collation) -> Expr {
    if collation.is_linguistic() { call_under("SORT KEY", vec![expr], collation, Type::Bytea) } else { expr }
}

/// The same for each element of an array.
pub(crate) fn sort_keys(array: Expr, collation: Collation) -> Expr {
    call_under("SORT KEYS", vec![array], collation, Type::Bytea.array())
}
