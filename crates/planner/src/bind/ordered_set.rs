//! Binds the aggregates that take WITHIN GROUP.
//!
//! Their own arguments have one value for a group. So an aggregate only lists the group's values, and a
//! plain function above it takes the list and those arguments. Calls that list alike share the list.

use twill_functions::Coercion;
use twill_plan::{AggregateCall, Expr};
use twill_syntax::ast;
use twill_types::key::Order;
use twill_types::{Result, Type, Value, bail};

use super::Session;
use super::call::order_of;
use super::coerce::converts;
use super::collate::Need;
use super::overload::Mismatch;
use super::scope::Clause;
use crate::columns::internal;

impl Session<'_> {
    pub(super) fn ordered_set_call(&mut self, call: &ast::Call) -> Result<Expr> {
        let name = call.name.name.as_str();
        if !call.within_group {
            bail!(WRONG_OBJECT_TYPE, "WITHIN GROUP is required for ordered-set aggregate {name}");
        }
        if call.over.is_some() {
            bail!(FEATURE_NOT_SUPPORTED, "OVER is not supported for ordered-set aggregate {name}");
        }
        let (aggregates_before, uses_before) = (self.level().aggregate_uses, self.level().column_uses);
        let mut own = self.exprs(&call.arguments)?;
        if self.level().aggregate_uses != aggregates_before {
            bail!(GROUPING_ERROR, "aggregate function calls cannot be nested");
        }
        let uses_own_columns = self.level().column_uses != uses_before;
        let sorted = || call.order_by.iter().map(|item| item.expr.clone()).collect::<Vec<_>>();
        let result = match (name, own.len(), &call.order_by[..]) {
            ("mode", 0, [_]) => {
                self.aggregate(|this| this.aggregate_call(&ast::Call { arguments: sorted(), ..call.clone() }))
            }
            ("percentile_cont" | "percentile_disc", 1, [item]) => self.percentile(call, own.remove(0), item),
            ("rank" | "dense_rank" | "percent_rank" | "cume_dist", count, items) if count == items.len() => {
                self.hypothetical(call, own)
            }
            _ => {
                own.extend(self.exprs(&sorted())?);
                let is_other = |signature: &twill_functions::Signature| {
                    signature.params.len() == own.len() && name != "mode"
                };
                if twill_functions::signatures()
                    .any(|(signature, ..)| signature.name == name && is_other(signature))
                {
                    bail!(
                        WRONG_OBJECT_TYPE,
                        "{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP"
                    );
                }
                Err(Mismatch::None.of_function(name, &own))
            }
        }?;
        if uses_own_columns && self.level().aggregate_uses == aggregates_before {
            bail!(
                GROUPING_ERROR,
                "outer-level aggregate cannot contain a lower-level variable in its direct arguments"
            );
        }
        Ok(result)
    }

    fn listing(&mut self, call: &ast::Call, value: Expr, order: Vec<(Expr, Order)>) -> Result<AggregateCall> {
        let filter = call.filter.as_ref().map(|filter| self.condition(Clause::Filter, filter)).transpose()?;
        let (function, ty) = (&twill_functions::aggregates("(within group)")[0], value.ty.array());
        Ok(AggregateCall { output: 0, ty, function, arguments: vec![value], distinct: false, filter, order })
    }

    fn percentile(&mut self, call: &ast::Call, fraction: Expr, item: &ast::OrderItem) -> Result<Expr> {
        let name = &call.name.name;
        let first_fit =
            |ty, choices: [Type; 2]| choices.into_iter().find(|to| converts(ty, *to, Coercion::Implicit));
        let (mut ty, mut fraction_type) = (Type::Unknown, Type::Unknown);
        let list = self.aggregate(|this| {
            let value = this.expr(&item.expr)?;
            let value_type = match value.ty {
                own if name == "percentile_cont" => first_fit(own, [Type::Float8, Type::INTERVAL]),
                Type::Unknown => Some(Type::Text),
                own => Some(own),
            };
            let types = value_type.zip(first_fit(fraction.ty, [Type::Float8, Type::FLOAT8_ARRAY]));
            (ty, fraction_type) = types
                .filter(|(value, fraction)| value.element().and(fraction.element()).is_none())
                .ok_or_else(|| Mismatch::None.of_function(name, &[fraction.clone(), value.clone()]))?;
            let value = this.convert(value, ty, false)?;
            let key = this.sortable(value.clone())?;
            this.listing(call, value, vec![(key, order_of(item))])
        })?;
        let arguments = vec![list, self.convert(fraction, fraction_type, false)?];
        Ok(internal(
            &name.to_uppercase(),
            arguments,
            if fraction_type == Type::Float8 { ty } else { ty.array() },
        ))
    }

    fn hypothetical(&mut self, call: &ast::Call, new_row: Vec<Expr>) -> Result<Expr> {
        let name = &call.name.name;
        let mut arguments = vec![Expr::constant(Value::text(name), Type::Text)];
        let list = self.aggregate(|this| {
            let mut keys = Vec::new();
            for (item, mut new) in call.order_by.iter().zip(new_row) {
                let mut key = this.expr(&item.expr)?;
                this.unify(vec![&mut key, &mut new], "WITHIN GROUP")?;
                let [key, new] =
                    this.align_types("<", key, new).and_then(|pair| this.keyed(pair, Need::Order))?;
                arguments.extend([new, Expr::boolean(item.descending), Expr::boolean(item.nulls_first)]);
                keys.push(key);
            }
            let ty = Type::record(keys.iter().map(|key| ("", key.ty)));
            this.listing(call, internal("ROW", keys, ty), Vec::new())
        })?;
        arguments.insert(0, list);
        Ok(internal(
            "HYPOTHETICAL",
            arguments,
            if matches!(&**name, "rank" | "dense_rank") { Type::Int8 } else { Type::Float8 },
        ))
    }
}
