//! MySQL's changes to the schema, where they say more or less than PostgreSQL's.

use twill_types::Collation;

use super::{
    ColumnDefinition, Constraint, CreateIndex, Expr, Name, ObjectName, Query, Sourced, TableOptions,
};

#[derive(Clone, Debug, PartialEq)]
pub enum MysqlDdl {
    CreateDatabase {
        name: Name,
        if_not_exists: bool,
        collation: Option<Collation>,
    },
    CreateTable {
        name: ObjectName,
        if_not_exists: bool,
        changes: Vec<TableChange>,
        options: TableOptions,
    },
    CreateTableLike {
        name: ObjectName,
        if_not_exists: bool,
        source: ObjectName,
    },
    CreateTableAs {
        name: ObjectName,
        if_not_exists: bool,
        options: TableOptions,
        query: Box<Query>,
    },
    /// Also CREATE INDEX and DROP INDEX.
    AlterTable {
        name: ObjectName,
        changes: Vec<TableChange>,
    },
    RenameTables(Vec<(ObjectName, ObjectName)>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableChange {
    AddColumn(MysqlColumn),
    /// MODIFY and CHANGE, which restate all of the column.
    Redefine(Name, MysqlColumn),
    DropColumn(Name),
    RenameColumn(Name, Name),
    SetDefault(Name, Option<Sourced<Expr>>),
    /// A primary key, check or foreign key. The name is for the index that a foreign key may need.
    AddConstraint(Constraint, Option<Name>),
    AddIndex(Box<CreateIndex>, Option<String>),
    /// The primary key is named PRIMARY.
    DropIndex(Name),
    DropConstraint(Name),
    RenameIndex(Name, Name),
    Rename(ObjectName),
    NextNumber(i64),
    /// For the text columns that are defined later.
    Collation(Collation),
    /// For those that it has, too.
    Convert(Collation),
    Comment(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct MysqlColumn {
    /// AUTO_INCREMENT is an identity.
    pub definition: ColumnDefinition,
    pub on_update: Option<Sourced<Expr>>,
    pub comment: Option<String>,
    pub place: Option<ColumnPlace>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnPlace {
    First,
    After(Name),
}

/// What SHOW or DESCRIBE lists.
#[derive(Clone, Debug, PartialEq)]
pub enum SchemaSubject {
    Databases,
    Tables { database: Option<Name>, is_full: bool },
    Columns { table: ObjectName, is_full: bool },
    Status(Option<Name>),
    Indexes(ObjectName),
    Definition(ObjectName),
    Collations,
}
