//! What domains ask of a value and of its parts.

use twill_functions::Volatility;
use twill_types::{DomainUse, Result, Value, error};

use crate::{CheckConstraint, Expr, Frame, Runtime};

/// Follows the shape of the value's type. Its expressions see nothing but the part at hand, as column 0.
#[derive(Clone, Debug, Default)]
pub struct DomainRules {
    /// The domain that was declared here, and its name. It answers for those that it builds on.
    pub domain: Option<DomainUse>,
    pub name: String,
    pub not_null: bool,
    pub checks: Vec<CheckConstraint>,
    pub elements: Option<Box<DomainRules>>,
    pub fields: Vec<(usize, DomainRules)>,
}

impl DomainRules {
    pub fn is_empty(&self) -> bool {
        !self.not_null && self.checks.is_empty() && self.elements.is_none() && self.fields.is_empty()
    }

    pub fn volatility(&self) -> Volatility {
        let parts = self.elements.as_deref().into_iter().chain(self.fields.iter().map(|(_, own)| own));
        let mut most = parts.map(Self::volatility).max().unwrap_or(Volatility::Immutable);
        for check in &self.checks {
            check.condition.any(&mut |expr: &Expr| {
                most = most.max(expr.own_volatility());
                false
            });
        }
        most
    }

    pub fn enforce(&self, value: &Value, runtime: &dyn Runtime) -> Result<()> {
        if let Value::List(list) = value {
            self.fields.iter().try_for_each(|(place, own)| own.enforce(&list.items[*place], runtime))?;
            if let Some(own) = &self.elements {
                list.items.iter().try_for_each(|item| own.enforce(item, runtime))?;
            }
        }
        if self.not_null && value.is_null() {
            return Err(error!(NOT_NULL_VIOLATION, "domain {} does not allow null values", self.name));
        }
        for CheckConstraint { name, condition } in &self.checks {
            let mut frame = Frame { columns: vec![value.clone()], params: Vec::new() };
            if condition.eval(&mut frame, runtime)? == Value::Bool(false) {
                let error = error!(
                    CHECK_VIOLATION,
                    "value for domain {} violates check constraint \"{name}\"", self.name
                );
                return Err(error.constraint(name));
            }
        }
        Ok(())
    }
}
