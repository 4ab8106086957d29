//! Statements that change the schema.

use super::{
    CreatePartition, Expr, Job, LayoutChange, LayoutTarget, Name, NamedOption, ObjectName, PartitionBy,
    Query, Sourced, TableOptions, TypeName,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Ddl {
    Collation(super::CollationDdl),
    Extension(ExtensionDdl),
    Mysql(super::MysqlDdl),
    CreateDatabase {
        name: Name,
        options: Vec<NamedOption>,
    },
    DropDatabase {
        name: Name,
        if_exists: bool,
        force: bool,
    },
    CreateSchema {
        name: Name,
        owner: Option<Name>,
        if_not_exists: bool,
        /// CREATE and GRANT statements, in an order in which they can run.
        elements: Vec<super::StatementKind>,
    },
    CreateTable(CreateTable),
    Type(super::TypeDdl),
    CreateTableAs(CreateTableAs),
    CreatePartition(CreatePartition),
    CreateIndex(CreateIndex),
    CreateTableGroup {
        name: Name,
        if_not_exists: bool,
    },
    DropTableGroup {
        name: Name,
        if_exists: bool,
    },
    AlterLayout {
        target: LayoutTarget,
        if_exists: bool,
        change: LayoutChange,
    },
    Job {
        target: LayoutTarget,
        if_exists: bool,
        job: Job,
    },
    CreateView(CreateView),
    CreateSequence {
        name: ObjectName,
        if_not_exists: bool,
        is_unlogged: bool,
        options: Vec<SequenceOption>,
    },
    Statistics(StatisticsDdl),
    /// `None` is the whole database.
    Reindex {
        target: Option<(ObjectKind, ObjectName)>,
        concurrently: bool,
    },
    /// With the index, if it names one. `None` is every table.
    Cluster(Option<(ObjectName, Option<Name>)>),
    /// ALTER VIEW, INDEX and SEQUENCE too, for the actions that they share.
    AlterTable {
        kind: ObjectKind,
        name: ObjectName,
        if_exists: bool,
        actions: Vec<AlterTableAction>,
    },
    AlterSequence {
        name: ObjectName,
        if_exists: bool,
        options: Vec<SequenceOption>,
    },
    /// `ALTER kind name RENAME TO to`
    Rename {
        kind: ObjectKind,
        name: ObjectName,
        if_exists: bool,
        to: Name,
    },
    SchemaOwner {
        name: ObjectName,
        role: Name,
    },
    /// A schema's name has no qualifier.
    Drop {
        kind: ObjectKind,
        names: Vec<ObjectName>,
        concurrently: bool,
        if_exists: bool,
        cascade: bool,
    },
    /// `DROP ... IF EXISTS`, for a kind of object that cannot exist. It has the statement's tag.
    DropAbsent(&'static str),
    /// `None` removes it.
    Comment {
        target: CommentTarget,
        text: Option<String>,
    },
    SetSchema {
        kind: ObjectKind,
        name: ObjectName,
        if_exists: bool,
        schema: Name,
    },
    Truncate {
        tables: Vec<ObjectName>,
        restart_identity: bool,
        cascade: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Schema,
    Table,
    Index,
    View,
    Sequence,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub name: ObjectName,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    pub likes: Vec<Like>,
    pub inherits: Vec<ObjectName>,
    /// In the order written, including those written on a column.
    pub constraints: Vec<Constraint>,
    pub options: TableOptions,
}

/// Also `SELECT ... INTO name`.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateTableAs {
    pub name: ObjectName,
    pub if_not_exists: bool,

    pub columns: Vec<Name>,
    pub options: TableOptions,
    pub source: TableSource,
    pub with_data: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableSource {
    Query(Box<Query>),
    /// A prepared statement, with its arguments.
    Execute(Name, Vec<Expr>),
}

/// The parser has refused clauses that repeat or contradict each other.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDefinition {
    pub name: Name,
    pub type_name: TypeName,
    pub collation: Option<ObjectName>,
    pub not_null: bool,
    pub default: Option<Sourced<Expr>>,
    pub identity: Option<Identity>,
    pub generated: Option<Generated>,
    pub tuning: Vec<ColumnTuning>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub always: bool,
    pub options: Vec<SequenceOption>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub name: Option<Name>,
    pub kind: ConstraintKind,
    pub timing: Timing,
    /// The rows that are already there are not checked.
    pub not_valid: bool,
    pub not_enforced: bool,
    pub no_inherit: bool,
    pub key: KeyOptions,
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConstraintKind {
    PrimaryKey(Vec<Name>),
    Unique(Vec<Name>),
    Check(Sourced<Expr>),
    ForeignKey(ForeignKey),
    NotNull(Name),
    Exclude(Box<Exclude>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exclude {
    pub method: String,
    /// Each with its operator.
    pub columns: Vec<(IndexColumn, String)>,
    pub predicate: Option<Sourced<Expr>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKey {
    pub columns: Vec<Name>,
    pub table: ObjectName,
    /// Empty for the primary key.
    pub referenced_columns: Vec<Name>,
    pub match_full: bool,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
    /// Those that ON DELETE sets to NULL or their default. Empty for all.
    pub set_columns: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateIndex {
    pub name: Option<Name>,
    pub if_not_exists: bool,
    pub unique: bool,
    pub concurrently: bool,
    pub table: ObjectName,
    pub columns: Vec<IndexColumn>,
    pub method: Option<Name>,
    pub nulls_not_distinct: bool,
    pub predicate: Option<Sourced<Expr>>,
    pub include: Vec<Name>,
    /// Whether it said GLOBAL or LOCAL, if either.
    pub global: Option<bool>,
    pub partition_by: Option<Box<PartitionBy>>,
    pub options: Vec<NamedOption>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexColumn {
    /// A column or any other expression.
    pub source: Sourced<Expr>,
    pub collation: Option<ObjectName>,
    pub operator_class: Option<String>,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub options: Vec<NamedOption>,
    pub name: ObjectName,
    pub or_replace: bool,

    pub columns: Vec<Name>,
    pub query: Sourced<Query>,
}

/// The parser has refused an option that is given twice. `None` is NO MINVALUE, OWNED BY NONE and so on.
#[derive(Clone, Debug, PartialEq)]
pub enum SequenceOption {
    As(TypeName),
    Increment(i64),
    MinValue(Option<i64>),
    MaxValue(Option<i64>),
    Start(i64),
    Restart(Option<i64>),
    Cache(i64),
    Cycle(bool),
    OwnedBy(Option<(ObjectName, Name)>),
    /// `SEQUENCE NAME`, for an identity column.
    Name(ObjectName),
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlterTableAction {
    AddColumn {
        column: Box<ColumnDefinition>,
        constraints: Vec<Constraint>,
        if_not_exists: bool,
    },
    DropColumn {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    AlterColumn {
        name: Name,
        change: ColumnChange,
    },
    AddConstraint(Constraint),
    DropConstraint {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    ValidateConstraint(Name),
    /// What it leaves unsaid stays as it is.
    AlterConstraint {
        name: Name,
        change: ConstraintAttributes,
    },
    Inherit(ObjectName),
    NoInherit(ObjectName),
    Tune(Tuning),
    TuneColumn(Name, ColumnTuning),
    /// `ENABLE` or `DISABLE TRIGGER`.
    Triggers {
        which: Triggers,
        on: bool,
    },
    RowSecurity {
        force: bool,
        on: bool,
    },
    RenameColumn {
        from: Name,
        to: Name,
    },
    RenameConstraint {
        from: Name,
        to: Name,
    },
    SetOptions(Vec<NamedOption>),
    ResetOptions(Vec<Name>),
    OwnerTo(Name),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConstraintAttributes {
    pub timing: Option<Timing>,
    pub enforced: Option<bool>,
    pub inherit: Option<bool>,
    pub not_valid: bool,
}

/// A setting of PostgreSQL's heap or of replication, which changes no answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Tuning {
    /// It names the only tablespace or access method that there is.
    Nothing,
    Logged(bool),
    ClusterOn(Option<Name>),
    ReplicaIdentity(ReplicaIdentity),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReplicaIdentity {
    Default,
    Nothing,
    Full,
    Index(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnTuning {
    /// -1 is the default.
    Statistics(i64),
    Storage(Name),
    Compression(Name),
    SetOptions(Vec<NamedOption>),
    ResetOptions(Vec<Name>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Triggers {
    All,
    User,
    Named(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatisticsDdl {
    Create {
        name: Option<ObjectName>,
        if_not_exists: bool,
        kinds: Vec<Name>,
        keys: Vec<IndexColumn>,
        table: ObjectName,
    },
    Alter {
        name: ObjectName,
        if_exists: bool,
        change: StatisticsChange,
    },
    Drop {
        names: Vec<ObjectName>,
        if_exists: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatisticsChange {
    Rename(Name),
    Target(i64),
    OwnerTo(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnChange {
    /// `None` drops it.
    Default(Option<Sourced<Expr>>),
    NotNull(bool),
    Type {
        type_name: TypeName,
        collation: Option<ObjectName>,
        using: Option<Sourced<Expr>>,
    },
    AddIdentity(Identity),
    SetExpression(Sourced<Expr>),
    DropExpression {
        if_exists: bool,
    },
    /// `always` is from SET GENERATED.
    SetIdentity {
        always: Option<bool>,
        options: Vec<SequenceOption>,
    },
    DropIdentity {
        if_exists: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum CommentTarget {
    Object(ObjectKind, ObjectName),
    Database(Name),
    Column(ObjectName, Name),
    Constraint(ObjectName, Name),
    Policy(ObjectName, Name),
    Role(Name),
    Statistics(ObjectName),
}

/// When a constraint is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    NotDeferrable,
    InitiallyImmediate,
    InitiallyDeferred,
}

/// What a primary or unique key says besides its columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyOptions {
    pub include: Vec<Name>,
    pub nulls_not_distinct: bool,
    pub options: Vec<NamedOption>,
    /// `USING INDEX`, in place of columns.
    pub index: Option<Name>,
}

impl ColumnDefinition {
    pub fn new(name: Name, type_name: TypeName) -> Self {
        Self {
            name,
            type_name,
            not_null: false,
            default: None,
            identity: None,
            generated: None,
            collation: None,
            tuning: Vec::new(),
        }
    }
}

impl Constraint {
    pub fn new(name: Option<Name>, kind: ConstraintKind, offset: usize) -> Self {
        Self {
            name,
            kind,
            timing: Timing::NotDeferrable,
            not_valid: false,
            not_enforced: false,
            no_inherit: false,
            key: KeyOptions::default(),
            offset,
        }
    }
}

impl IndexColumn {
    /// `None` for an expression.
    pub fn name(&self) -> Option<&Name> {
        match &self.source.node.kind {
            super::ExprKind::Column(names) if names.len() == 1 => names.first(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Generated {
    pub source: Sourced<Expr>,
    pub is_virtual: bool,
}

/// `LIKE table`, among the columns of CREATE TABLE.
#[derive(Clone, Debug, PartialEq)]
pub struct Like {
    /// How many column definitions come before it.
    pub place: usize,
    pub table: ObjectName,
    pub including: Vec<Included>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Included {
    Comments,
    Constraints,
    Defaults,
    Generated,
    Identity,
    Indexes,
}

/// What becomes of a temporary table when a transaction commits, other than nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnCommit {
    DeleteRows,
    Drop,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExtensionDdl {
    Create {
        name: Name,
        if_not_exists: bool,
        schema: Option<Name>,
    },
    Comment {
        name: Name,
        text: Option<String>,
    },
    /// With no schema, it asks for the latest version.
    Alter {
        name: Name,
        schema: Option<Name>,
    },
    Drop {
        names: Vec<Name>,
        if_exists: bool,
        cascade: bool,
    },
}
