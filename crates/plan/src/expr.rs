//! Scalar expressions.

use std::cmp::Ordering;
use std::sync::Arc;

use twill_functions::{Function, Volatility};
use twill_types::{Type, Value};

use crate::{ColumnId, Plan};

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Const(Value),
    Column(ColumnId),
    /// Counted from 0.
    Param(usize),
    Compare(CompareOp, Box<[Expr; 2]>),
    /// `IS NOT DISTINCT FROM`.
    Same(Box<[Expr; 2]>),
    /// A later operand may raise an error only for rows that the earlier ones leave undecided.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    /// Conditions and results in turn, then the ELSE. Only the chosen result may raise an error.
    Case(Vec<Expr>),
    Coalesce(Vec<Expr>),
    InSet(Box<Expr>, Arc<ValueSet>),
    /// To this expression's type. An explicit cast cuts text that is too long; another refuses it.
    Cast {
        input: Box<Expr>,
        explicit: bool,
    },
    /// The value itself, or an error if it breaks the rules.
    Checked(Box<Expr>, Arc<crate::DomainRules>),
    /// Also arithmetic, LIKE and the other operators, which are functions named by their symbol.
    Call(&'static Function, Vec<Expr>),
    Subquery(Box<Subquery>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompareOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// The right side of IN.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ValueSet {
    /// Sorted and distinct, without NULL.
    pub values: Vec<Value>,
    pub has_null: bool,
}

#[derive(Clone, Debug)]
pub struct Subquery {
    pub kind: SubqueryKind,
    pub plan: Plan,
    /// Its rows can differ between evaluations. Otherwise it is run at most once for each execution
    /// of the statement, and its result can be kept under `plan.id`.
    pub correlated: bool,
}

#[derive(Clone, Debug)]
pub enum SubqueryKind {
    /// The column of its only row: NULL for none, and an error for more.
    Scalar(ColumnId),
    Exists,
    /// `left op ANY (SELECT right ...)`. Several columns come only with `Eq`.
    Any {
        left: Vec<Expr>,
        op: CompareOp,
        right: Vec<ColumnId>,
    },
}

impl CompareOp {
    #[inline]
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Eq => ordering.is_eq(),
            Self::Ne => ordering.is_ne(),
            Self::Lt => ordering.is_lt(),
            Self::Le => ordering.is_le(),
            Self::Gt => ordering.is_gt(),
            Self::Ge => ordering.is_ge(),
        }
    }

    /// The same test with its operands swapped.
    #[must_use]
    pub fn flipped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            same => same,
        }
    }

    #[must_use]
    pub fn negated(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
        }
    }

    pub fn symbol(self) -> &'static str {
        ["=", "<>", "<", "<=", ">", ">="][self as usize]
    }
}

impl ValueSet {
    pub fn new(mut values: Vec<Value>) -> Self {
        values.sort_unstable();
        values.dedup();
        let has_null = values.pop_if(|value| value.is_null()).is_some();
        Self { values, has_null }
    }

    /// The three-valued result of `value IN (...)`.
    pub fn test(&self, value: &Value) -> Value {
        if self.values.binary_search(value).is_ok() {
            Value::Bool(true)
        } else if self.has_null || (value.is_null() && !self.values.is_empty()) {
            Value::Null
        } else {
            Value::Bool(false)
        }
    }
}

impl Expr {
    pub fn new(kind: ExprKind, ty: Type) -> Self {
        Self { kind, ty }
    }

    pub fn constant(value: Value, ty: Type) -> Self {
        Self::new(ExprKind::Const(value), ty)
    }

    pub fn null(ty: Type) -> Self {
        Self::constant(Value::Null, ty)
    }

    pub fn boolean(value: bool) -> Self {
        Self::constant(Value::Bool(value), Type::Bool)
    }

    pub fn column(id: ColumnId, ty: Type) -> Self {
        Self::new(ExprKind::Column(id), ty)
    }

    pub fn compare(op: CompareOp, left: Self, right: Self) -> Self {
        Self::new(ExprKind::Compare(op, Box::new([left, right])), Type::Bool)
    }

    pub fn same(left: Self, right: Self) -> Self {
        Self::new(ExprKind::Same(Box::new([left, right])), Type::Bool)
    }

    pub fn and(mut operands: Vec<Self>) -> Self {
        match operands.len() {
            0 => Self::boolean(true),
            1 => operands.remove(0),
            _ => Self::new(ExprKind::And(operands), Type::Bool),
        }
    }

    pub fn or(mut operands: Vec<Self>) -> Self {
        match operands.len() {
            0 => Self::boolean(false),
            1 => operands.remove(0),
            _ => Self::new(ExprKind::Or(operands), Type::Bool),
        }
    }

    #[must_use]
    pub fn negated(self) -> Self {
        Self::new(ExprKind::Not(Box::new(self)), Type::Bool)
    }

    #[must_use]
    pub fn null_test(self) -> Self {
        Self::new(ExprKind::IsNull(Box::new(self)), Type::Bool)
    }

    /// Moves the expression out, for a rewrite that then puts another in its place.
    #[must_use]
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::null(Type::Unknown))
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        if let ExprKind::Column(id) = self.kind { Some(id) } else { None }
    }

    pub fn as_constant(&self) -> Option<&Value> {
        if let ExprKind::Const(value) = &self.kind { Some(value) } else { None }
    }

    /// The volatility of this node alone.
    pub fn own_volatility(&self) -> Volatility {
        match &self.kind {
            ExprKind::Call(function, _) => function.volatility,
            ExprKind::Cast { input, .. } => twill_functions::cast_volatility(input.ty, self.ty),
            ExprKind::Checked(_, rules) => rules.volatility(),
            _ => Volatility::Immutable,
        }
    }

    pub fn is_volatile(&self) -> bool {
        self.is_at_least(Volatility::Volatile)
    }

    /// Whether only the session's thread can compute it.
    pub fn needs_host(&self) -> bool {
        self.is_at_least(Volatility::Hosted)
    }

    pub(crate) fn is_at_least(&self, least: Volatility) -> bool {
        self.any(&mut |expr| match &expr.kind {
            ExprKind::Subquery(subquery) => subquery.plan.is_at_least(least),
            _ => expr.own_volatility() >= least,
        })
    }
}

/// Whether two expressions are the same computation.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        use ExprKind::*;
        let same_node = match (&self.kind, &other.kind) {
            (Const(a), Const(b)) => a.is_identical(b),
            (Column(a), Column(b)) | (Param(a), Param(b)) => a == b,
            (Compare(a, _), Compare(b, _)) => a == b,
            (InSet(_, a), InSet(_, b)) => a == b,
            (Checked(_, a), Checked(_, b)) => a.domain == b.domain,
            (Cast { explicit: a, .. }, Cast { explicit: b, .. }) => a == b || self.ty == self.ty.base(),
            (Call(a, _), Call(b, _)) => std::ptr::eq(*a, *b),
            // The binder numbers subqueries, so only copies of one are the same.
            (Subquery(a), Subquery(b)) => {
                a.plan.id != 0 && a.plan.id == b.plan.id && a.result_columns() == b.result_columns()
            }
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
        };
        same_node && self.ty == other.ty && self.children() == other.children()
    }
}
