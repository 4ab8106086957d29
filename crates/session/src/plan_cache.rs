//! Reuses bound statements and their plans.
//!
//! A statement is planned for its own parameter values at first, and for as long as it is slow enough for
//! that to pay. A quick one then gets a generic plan. Plain text finds its statement by its literal-free
//! form, and its literals become the parameters.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use twill_catalog::{ObjectId, Role, Table};
use twill_functions::Environment;
use twill_plan::Op;
use twill_planner::{Bound, Parameters, Planned, Planning};
use twill_syntax::Literal;
use twill_syntax::ast::{RowStatement, Statement, StatementKind};
use twill_txn::TableLock;
use twill_types::{Dialect, Result, Type, Value, text};

use crate::session::State;
use crate::statistics::differ_much;
use crate::{Client, Completion, Prepared};

const MAX_STATEMENTS: usize = 1000;
const MAX_TEXT_BYTES: usize = 32 << 10;
/// Statements of one form that differ in a literal which cannot be a parameter.
const MAX_VARIANTS: usize = 8;
const SIZE_CHECK_MICROS: u64 = 20_000;

/// A statement as bound under one stamp.
pub(crate) struct Compiled {
    pub stamp: u64,
    pub command: &'static str,
    /// A query with no LIMIT of its own.
    pub is_unlimited: bool,
    pub bound: Bound,
    generic: RefCell<Option<Generic>>,
    wants_generic: Cell<bool>,
}

struct Generic {
    planned: Rc<Planned>,
    /// The sizes of the tables that it scans, when it was made.
    sizes: Vec<(Arc<Table>, u64)>,
    checked_at: i64,
}

#[derive(Default)]
pub(crate) struct TextCache {
    plain: HashMap<Vec<u8>, Vec<Rc<Variant>>>,
    prepared: HashMap<String, Rc<Prepared>>,
    /// Kept apart, so that a client that sends the same text cannot get a plan with no checks.
    unrestricted: HashMap<String, Rc<Compiled>>,
    /// The form and literals of the text at hand.
    key: Vec<u8>,
    literals: Vec<Literal>,
}

struct Variant {
    compiled: Compiled,
    /// The literal that gives each parameter, by its place in the text.
    lifted: Vec<usize>,
    /// The other literals, which must be the same.
    pinned: Vec<(usize, String)>,
}

pub(crate) fn command_of(statement: &RowStatement) -> &'static str {
    match statement {
        RowStatement::Query(_) => "SELECT",
        RowStatement::Insert(_) => "INSERT",
        RowStatement::Update(_) => "UPDATE",
        RowStatement::Delete(_) => "DELETE",
        RowStatement::Merge(_) => "MERGE",
    }
}

impl TextCache {
    pub fn clear(&mut self) {
        self.plain.clear();
        self.unrestricted.clear();
        self.prepared.clear();
    }

    pub fn prepared(&self, sql: &str, types: &[Type]) -> Option<Rc<Prepared>> {
        self.prepared.get(sql).filter(|prepared| prepared.declared == types).cloned()
    }

    pub fn keep_prepared(&mut self, sql: &str, prepared: &Rc<Prepared>) {
        if self.prepared.len() >= MAX_STATEMENTS {
            self.prepared.clear();
        }
        if sql.len() <= MAX_TEXT_BYTES {
            self.prepared.insert(sql.to_owned(), prepared.clone());
        }
    }
}

impl State {
    pub fn compile(&self, statement: &RowStatement, parameters: Parameters) -> Result<Compiled> {
        let role = self.settings.borrow().identity.role;
        self.compile_as((role, self.dialect()), statement, parameters)
    }

    /// Binds and locks a statement that enforces a constraint, which holds whatever the current role may see.
    pub fn compile_unrestricted(&self, sql: &str, types: &[Type]) -> Result<Rc<Compiled>> {
        let known = self.by_text.borrow().unrestricted.get(sql).cloned();
        let mut compiled = known.filter(|known| known.bound.parameters == types);
        loop {
            if let Some(compiled) = compiled
                && self.lock_relations(&compiled)?
            {
                return Ok(compiled);
            }
            let statement =
                twill_syntax::parse(sql, Dialect::Postgres)?.pop().map(|statement| statement.kind);
            let Some(StatementKind::Rows(rows)) = statement else { unreachable!("it reads or changes rows") };
            let fresh = Rc::new(self.compile_as(
                (Role::BOOTSTRAP, Dialect::Postgres),
                &rows,
                Parameters::Declared(types),
            )?);
            let cache = &mut self.by_text.borrow_mut().unrestricted;
            if cache.len() >= MAX_STATEMENTS {
                cache.clear();
            }
            cache.insert(sql.to_owned(), fresh.clone());
            compiled = Some(fresh);
        }
    }

    fn compile_as(
        &self,
        (role, dialect): (ObjectId, Dialect),
        statement: &RowStatement,
        parameters: Parameters,
    ) -> Result<Compiled> {
        let stamp = self.current_stamp();
        let bound = self.with_binder(|mut binder| {
            (binder.namespace.role, binder.dialect) = (role, dialect);
            binder.bind(statement, parameters)
        })?;
        self.plans_hold_settings.set(self.plans_hold_settings.get() || bound.holds_settings);
        Ok(Compiled {
            stamp,
            command: command_of(statement),
            is_unlimited: matches!(statement, RowStatement::Query(query) if query.limit.is_none()),
            bound,
            generic: RefCell::default(),
            wants_generic: Cell::new(false),
        })
    }

    /// Locks what a statement uses, and tells whether it is still bound rightly.
    #[inline]
    pub fn lock_relations(&self, compiled: &Compiled) -> Result<bool> {
        if self.current_stamp() != compiled.stamp {
            return Ok(false);
        }
        let txn = self.txn();
        for (id, writes) in &compiled.bound.relations {
            txn.lock_table(*id, if *writes { TableLock::Write } else { TableLock::Read }, false)?;
        }
        if !self.schema.borrow().retired.is_empty() {
            self.note_retired(&compiled.bound.relations);
        }
        Ok(self.current_stamp() == compiled.stamp)
    }

    pub fn compile_and_lock(&self, statement: &RowStatement, parameters: Parameters) -> Result<Compiled> {
        loop {
            let compiled = self.compile(statement, parameters)?;
            if self.lock_relations(&compiled)? {
                return Ok(compiled);
            }
        }
    }

    fn planning<'a>(&'a self, environment: &'a Environment, params: &'a [Value]) -> Planning<'a> {
        Planning {
            statistics: self,
            environment,
            engine: self.settings.borrow().engine,
            shards: self.instance.store.shard_count(),
            params,
        }
    }

    /// The plan for one execution.
    pub fn plan(&self, compiled: &Compiled, params: &[Value]) -> Result<Rc<Planned>> {
        let environment = self.environment();
        let planning = self.planning(&environment, params);
        if compiled.wants_generic.get() {
            let generic = self.generic_plan(compiled, params)?;
            if generic.is_cheap && generic.suits(planning) {
                return Ok(generic);
            }
        }
        let planned = twill_planner::optimize(compiled.bound.clone(), planning, true)?;
        if planned.is_cheap && !compiled.wants_generic.replace(true) {
            compiled.generic.take();
        }
        Ok(Rc::new(planned))
    }

    /// A plan that is right for any parameters. These are taken as typical if it has to be made.
    pub fn generic_plan(&self, compiled: &Compiled, params: &[Value]) -> Result<Rc<Planned>> {
        let mut generic = compiled.generic.borrow_mut();
        generic.take_if(|generic| self.is_outgrown(generic));
        if let Some(generic) = &*generic {
            return Ok(generic.planned.clone());
        }
        let environment = self.environment();
        let planned = Rc::new(twill_planner::optimize(
            compiled.bound.clone(),
            self.planning(&environment, params),
            false,
        )?);
        compiled.wants_generic.set(planned.is_cheap);
        *generic = Some(self.generic(planned.clone()));
        Ok(planned)
    }

    fn generic(&self, planned: Rc<Planned>) -> Generic {
        let mut sizes = Vec::new();
        planned.query.plan.walk(&mut |plan| {
            if let Op::Scan(scan) = &plan.op {
                sizes.push((scan.table.clone(), self.row_count(&scan.table)));
            }
        });
        Generic { planned, sizes, checked_at: self.statement_start.get() }
    }

    fn is_outgrown(&self, generic: &mut Generic) -> bool {
        let now = self.statement_start.get();
        if generic.checked_at.abs_diff(now) < SIZE_CHECK_MICROS {
            return false;
        }
        generic.checked_at = now;
        generic.sizes.iter().any(|(table, rows)| differ_much(*rows, self.row_count(table)))
    }

    /// Runs a text whose form has been seen before, without parsing it.
    pub fn run_cached_text(&self, sql: &str, client: &mut dyn Client) -> Result<Option<Completion>> {
        let mut cache = self.by_text.borrow_mut();
        let TextCache { plain, key, literals, .. } = &mut *cache;
        if sql.len() > MAX_TEXT_BYTES || !twill_syntax::fingerprint(sql, self.dialect(), key, literals) {
            key.clear();
            return Ok(None);
        }
        let stamp = self.current_stamp();
        let fits = |variant: &&Rc<Variant>| {
            variant.compiled.stamp == stamp
                && variant
                    .pinned
                    .iter()
                    .all(|(place, text)| literals[*place].text(sql).is_ok_and(|own| own == *text))
        };
        let Some(variant) = plain.get(key).and_then(|variants| variants.iter().find(fits)).cloned() else {
            return Ok(None);
        };
        let params = self.literal_values(&variant, literals, sql);
        drop(cache);
        self.run_variant(&variant, params, client)
    }

    /// Binds a statement that [`Self::run_cached_text`] did not find, so that the next of its form is found.
    /// `None` leaves it to be run as written, which also reports any error against its own literals.
    pub fn run_and_cache_text(
        &self,
        sql: &str,
        statement: &Statement,
        client: &mut dyn Client,
    ) -> Result<Option<Completion>> {
        let StatementKind::Rows(statement) = &statement.kind else { return Ok(None) };
        let mut cache = self.by_text.borrow_mut();
        let TextCache { plain, key, literals, .. } = &mut *cache;
        if key.is_empty() {
            return Ok(None);
        }
        let offsets: Vec<_> = literals.iter().map(|literal| literal.offset).collect();
        let Ok(compiled) = self.compile(statement, Parameters::Lifted(&offsets)) else { return Ok(None) };
        let lifted: Vec<_> = compiled
            .bound
            .lifted
            .iter()
            .map(|offset| offsets.partition_point(|other| other < offset))
            .collect();
        let mut pinned = vec![true; literals.len()];
        lifted.iter().for_each(|place| pinned[*place] = false);
        let pinned = (0..literals.len())
            .filter(|place| pinned[*place])
            .map(|place| Ok((place, literals[place].text(sql)?.into_owned())));
        let variant = Rc::new(Variant { compiled, lifted, pinned: pinned.collect::<Result<_>>()? });

        if plain.len() >= MAX_STATEMENTS {
            plain.clear();
        }
        let variants = plain.entry(key.clone()).or_default();
        variants
            .retain(|other| other.compiled.stamp == variant.compiled.stamp && other.pinned != variant.pinned);
        variants.truncate(MAX_VARIANTS - 1);
        variants.insert(0, variant.clone());
        let params = self.literal_values(&variant, literals, sql);
        drop(cache);
        self.run_variant(&variant, params, client)
    }

    fn literal_values(&self, variant: &Variant, literals: &[Literal], sql: &str) -> Option<Vec<Value>> {
        let settings = self.settings.borrow();
        let value = |(place, ty): (&usize, &Type)| {
            let text = literals[*place].text(sql).ok()?;
            let is_relative = !ty.is_string() && !ty.is_number() && text::depends_on_clock(&text);
            text::parse(&text, *ty, &settings.style).ok().filter(|_| !is_relative)
        };
        variant.lifted.iter().zip(&variant.compiled.bound.parameters).map(value).collect()
    }

    fn run_variant(
        &self,
        variant: &Variant,
        params: Option<Vec<Value>>,
        client: &mut dyn Client,
    ) -> Result<Option<Completion>> {
        self.check_usable(None)?;
        match params {
            Some(params) if self.lock_relations(&variant.compiled)? => {
                self.run_compiled(&variant.compiled, params, client, true).map(Some)
            }
            _ => Ok(None),
        }
    }
}
