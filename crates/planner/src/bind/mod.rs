//! Resolves names and types, and turns a syntax tree into a logical plan.
//!
//! This is where a dialect ends: everything it decides (coercions, overloads, what may be grouped) is
//! spelled out in the plan.

mod access;
mod arbiter;
mod array;
mod call;
mod coerce;
mod collate;
mod compare;
mod cte;
mod cursor;
mod domain;
mod expr;
mod extension;
mod from;
mod generated;
mod group;
mod inheritance;
mod json;
mod json_table;
mod merge;
mod mysql;
mod named;
mod ordered_set;
mod overload;
mod part;
mod partition_key;
mod print;
mod reshape;
mod respell;
mod returning;
mod row;
mod scope;
mod search;
mod select;
mod set_function;
mod set_operation;
mod stored;
mod system_view;
mod table_oid;
mod target;
mod twins;
mod window;
mod write;

pub use coerce::resolve_type;
pub use collate::check_collatable;
pub use domain::reshaped;
pub use partition_key::{key_collation, key_expression};
pub use respell::Purpose;
pub use stored::TableExprs;
pub use target::only_source;
pub use write::{position_of, target_positions};

use twill_catalog::{Binding, ObjectId};
use twill_functions::Environment;
use twill_plan::{ColumnId, Expr, ExprKind, OutputColumn, Plan};
use twill_syntax::Dialect;
use twill_syntax::ast::{self, RowStatement};
use twill_types::{Collation, Result, Text, Type, bail};

use crate::Namespace;
use crate::collation::Derivation;
use crate::columns::{Columns, is_fixed};
use cte::Cte;
use scope::{Level, Lockable};

/// Views and CTEs multiply when they nest, so a short text can ask for a huge plan.
const MAX_COLUMNS: usize = 1_000_000;

/// What a statement is bound in.
#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub namespace: Namespace<'a>,
    pub environment: &'a Environment,
    /// Finds the objects that `reg*` literals name.
    pub host: Option<&'a dyn twill_functions::Host>,
    pub time_zone_name: &'a str,
    pub dialect: Dialect,
}

#[derive(Clone, Copy)]
pub enum Parameters<'a> {
    None,
    /// `$n` is allowed. The types of those that are missing or `Unknown` here are inferred.
    Declared(&'a [Type]),
    /// The literals at these ascending offsets become parameters where the plan does not hang on them.
    Lifted(&'a [usize]),
}

/// A statement with its names and types settled.
#[derive(Clone, Debug)]
pub struct Bound {
    pub outputs: Vec<OutputColumn>,
    pub parameters: Vec<Type>,
    /// With [`Parameters::Lifted`], the offset of each parameter's literal.
    pub lifted: Vec<usize>,
    /// The tables, views and sequences that it uses, and whether it changes or locks their rows.
    pub relations: Vec<(ObjectId, bool)>,
    /// Some rows are hidden from its role, so estimates of them must be too.
    pub hides_rows: bool,
    /// It is right only while the settings stay as they are.
    pub holds_settings: bool,
    /// For a cursor, the tables whose rows' keys are the last of the outputs, each with the number of those.
    pub cursor_keys: Vec<(ObjectId, usize)>,
    pub(crate) plan: Plan,
    pub(crate) columns: Columns,
}

/// The state of one binding.
struct Session<'a> {
    binder: Binder<'a>,
    mode: Parameters<'a>,
    columns: Columns,
    /// The queries that enclose the expression at hand, outermost first.
    levels: Vec<Level>,
    ctes: Vec<Cte>,
    cte_count: usize,
    subquery_count: usize,
    /// While mentions are noted, the strings that have yet to get a type, each with its offset.
    unread_literals: Vec<(usize, String)>,
    parameters: Vec<Type>,
    lifted: Vec<usize>,
    /// The variables that `:=` has given a number so far. One with no value yet is read as that type.
    assigned_variables: Vec<(String, Type)>,
    relations: Vec<(ObjectId, bool)>,
    /// What the names of the text at hand mean. Stored text comes with them; other text collects them.
    bindings: Vec<Binding>,
    /// How many stored texts enclose the one at hand.
    stored_depth: usize,
    /// Nothing has been bound yet, so a WITH here is the statement's own and may change rows.
    is_outermost: bool,
    /// When and where the stored text at hand was written.
    written: Option<Environment>,
    /// That of the database in which the text at hand was written.
    default_collation: Collation,
    guard: access::Guard,
    heirs: inheritance::Heirs,
    /// The relations that the statement names, each with its columns by position and its alias.
    origins: Vec<(ObjectId, Vec<ColumnId>, Text)>,
    /// The tables whose primary key has let the statement's own text use their columns ungrouped.
    grouped_keys: Vec<ObjectId>,
    /// The text at hand is about to be stored.
    is_stored: bool,
    /// The statement is not a query, so MySQL takes some warnings for errors.
    changes_rows: bool,
    /// MySQL's IGNORE: a value that does not suit its column becomes the nearest that does.
    is_lenient: bool,
    /// Collected only to write a stored text anew.
    mentions: Option<Vec<respell::Mention>>,
}

/// A bound query.
struct Relation {
    plan: Plan,
    /// Columns of the plan, or untyped literals for the user of the query to give a type.
    outputs: Vec<Target>,
    lockable: Lockable,
}

#[derive(Clone)]
struct Target {
    name: Text,
    expr: Expr,
}

impl<'a> Binder<'a> {
    /// That of a literal.
    fn default_collation(self) -> Collation {
        match self.dialect {
            Dialect::Postgres => self.namespace.catalog.default_collation(self.namespace.database),
            Dialect::Mysql(_) => self
                .mysql_variable("@@collation_connection")
                .and_then(|name| Collation::mysql(&name).ok())
                .unwrap_or(Collation::mysql_default()),
        }
    }

    pub fn bind(self, statement: &RowStatement, parameters: Parameters) -> Result<Bound> {
        let bound = Session::new(self, parameters).bind(statement)?;
        let Parameters::Lifted(offsets) = parameters else { return Ok(bound) };
        let folding = folding_parameters(&bound.plan);
        if folding.is_empty() {
            return Ok(bound);
        }
        let mut kept = offsets.to_vec();
        kept.retain(|offset| !folding.iter().any(|number| bound.lifted[*number] == *offset));
        Session::new(self, Parameters::Lifted(&kept)).bind(statement)
    }
}

impl Bound {
    /// The collation that a table's column would take from an output. It has none if two conflict there.
    pub fn collation_of(&self, output: &OutputColumn) -> Option<Collation> {
        match self.columns.derivation(&Expr::column(output.id, output.ty)) {
            Derivation::Implicit(own) => Some(own),
            Derivation::Default => Some(Collation::DEFAULT),
            _ => (!output.ty.is_collatable()).then_some(Collation::DEFAULT),
        }
    }
}

/// The parameters in expressions such as `1 = 1`, which the optimizer would have folded.
fn folding_parameters(plan: &Plan) -> Vec<usize> {
    let mut numbers = Vec::new();
    plan.walk(&mut |plan| {
        for expr in plan.exprs() {
            expr.any(&mut |expr| {
                if expr.children().len() > 1 && !mysql::is_conversion(expr) && is_fixed(expr) {
                    expr.any(&mut |expr| {
                        numbers.extend(if let ExprKind::Param(number) = expr.kind {
                            Some(number)
                        } else {
                            None
                        });
                        false
                    });
                }
                false
            });
        }
    });
    numbers
}

impl<'a> Session<'a> {
    fn new(binder: Binder<'a>, mode: Parameters<'a>) -> Self {
        Self {
            binder,
            mode,
            columns: Columns::default(),
            levels: Vec::new(),
            ctes: Vec::new(),
            cte_count: 0,
            subquery_count: 0,
            unread_literals: Vec::new(),
            parameters: if let Parameters::Declared(types) = mode { types.to_vec() } else { Vec::new() },
            lifted: Vec::new(),
            assigned_variables: Vec::new(),
            relations: Vec::new(),
            bindings: Vec::new(),
            stored_depth: 0,
            written: None,
            default_collation: binder.default_collation(),
            guard: access::Guard::default(),
            heirs: inheritance::Heirs::default(),
            origins: Vec::new(),
            is_outermost: false,
            grouped_keys: Vec::new(),
            is_stored: false,
            changes_rows: false,
            is_lenient: false,
            mentions: None,
        }
    }

    fn bind(mut self, statement: &RowStatement) -> Result<Bound> {
        self.is_outermost = true;
        self.changes_rows = !matches!(statement, RowStatement::Query(_));
        let relation = self.row_statement(statement)?;
        let relation = self.settle(relation)?;
        let mut relation = self.with_names(relation);
        let cursor_keys = self.add_cursor_keys(statement, &mut relation)?;
        self.secure(&mut relation.plan)?;
        if let Some(number) = self.parameters.iter().position(|ty| *ty == Type::Unknown) {
            bail!(INDETERMINATE_DATATYPE, "could not determine data type of parameter ${}", number + 1);
        }
        Ok(Bound {
            outputs: relation
                .outputs
                .iter()
                .map(|target| OutputColumn { origin: self.origin_of(target.id()), ..target.output() })
                .collect(),
            parameters: self.parameters,
            lifted: self.lifted,
            relations: self.relations,
            hides_rows: self.guard.hides_rows,
            holds_settings: self.guard.holds_settings,
            cursor_keys,
            plan: relation.plan,
            columns: self.columns,
        })
    }

    /// Adds to each `reg*` output the name that the client is to see.
    fn with_names(&mut self, mut relation: Relation) -> Relation {
        let mut projection = Vec::new();
        for target in &mut relation.outputs {
            let ty = target.expr.ty;
            target.expr = Expr::column(
                self.columns.materialize(coerce::named(target.expr.take()), &mut projection),
                ty,
            );
        }
        Relation { plan: relation.plan.project(projection), ..relation }
    }

    fn row_statement(&mut self, statement: &RowStatement) -> Result<Relation> {
        match statement {
            RowStatement::Query(query) => self.query(query),
            RowStatement::Insert(insert) => self.with(insert.with.as_ref(), |this| this.insert(insert)),
            RowStatement::Update(update) => {
                self.with(update.with.as_ref(), |this| this.for_heirs(|this| this.update(update)))
            }
            RowStatement::Delete(delete) => {
                self.with(delete.with.as_ref(), |this| this.for_heirs(|this| this.delete(delete)))
            }
            RowStatement::Merge(merge) => self.with(merge.with.as_ref(), |this| this.merge(merge)),
        }
    }

    /// Binds a query whose outputs are all typed columns.
    fn settled_query(&mut self, query: &ast::Query) -> Result<Relation> {
        let relation = self.query(query)?;
        self.settle(relation)
    }

    /// Makes text of the literals that are still untyped.
    fn settle(&mut self, mut relation: Relation) -> Result<Relation> {
        let mut projection = Vec::new();
        for target in relation.outputs.iter_mut().filter(|target| target.expr.ty == Type::Unknown) {
            let expr = self.typed(target.expr.take())?;
            let ty = expr.ty;
            target.expr = Expr::column(self.columns.materialize(expr, &mut projection), ty);
        }
        if self.columns.0.len() > MAX_COLUMNS {
            bail!(
                STATEMENT_TOO_COMPLEX,
                "statement uses more than {MAX_COLUMNS} columns once views are expanded"
            );
        }
        Ok(Relation { plan: relation.plan.project(projection), ..relation })
    }

    fn note_origin(&mut self, binding: usize, alias: &str, ids: Vec<ColumnId>) {
        if self.stored_depth == 0 {
            self.origins.push((self.bindings[binding].object, ids, Text::new(alias)));
        }
    }

    fn origin_of(&self, column: ColumnId) -> Option<twill_plan::ColumnOrigin> {
        self.origins.iter().find_map(|(relation, ids, alias)| {
            let (position, is_nullable) =
                (ids.iter().position(|id| *id == column)?, self.columns.0[column].nullable);
            Some(twill_plan::ColumnOrigin {
                relation: *relation,
                position,
                alias: alias.clone(),
                is_nullable,
            })
        })
    }

    fn note_relation(&mut self, id: ObjectId, writes: bool) {
        match self.relations.iter_mut().find(|(known, _)| *known == id) {
            Some((_, known)) => *known |= writes,
            None => self.relations.push((id, writes)),
        }
    }
}

impl Target {
    fn output(&self) -> OutputColumn {
        OutputColumn { id: self.id(), name: self.name.clone(), ty: self.expr.ty, origin: None }
    }

    fn id(&self) -> ColumnId {
        self.expr.as_column().expect("a settled output is a column")
    }
}

impl Relation {
    fn ids(&self) -> Vec<ColumnId> {
        self.outputs.iter().map(Target::id).collect()
    }
}

/// Gathers expressions as columns of one projection over a plan.
struct Projection {
    available: twill_plan::ColumnSet,
    exprs: Vec<(ColumnId, Expr)>,
}

impl Projection {
    fn over(plan: &Plan) -> Self {
        Self { available: plan.available_columns(), exprs: Vec::new() }
    }

    /// A column of an enclosing query is copied, since this one's operators may store or null it.
    fn add(&mut self, expr: Expr, columns: &mut Columns) -> ColumnId {
        if let Some(id) = expr.as_column().filter(|id| self.available.contains(id)) {
            return id;
        }
        if let Some((id, _)) =
            self.exprs.iter().find(|(_, known)| *known == expr).filter(|_| !expr.is_volatile())
        {
            return *id;
        }
        let id = columns.add_for(&expr);
        self.exprs.push((id, expr));
        id
    }

    fn add_expr(&mut self, expr: Expr, columns: &mut Columns) -> Expr {
        let ty = expr.ty;
        Expr::column(self.add(expr, columns), ty)
    }
}
