//! INSERT, UPDATE, DELETE and MERGE.

use twill_types::{Result, error};

use super::Parser;
use crate::ast::*;

impl Parser<'_> {
    pub(super) fn row_statement(&mut self) -> Result<RowStatement> {
        self.under_with(|parser, with| {
            parser.accepts_into &= !matches!(parser.peek(), "insert" | "update" | "delete" | "merge");
            Ok(match parser.peek() {
                "insert" | "replace" | "update" | "delete" if parser.dialect.is_mysql() => {
                    parser.mysql_write(with)?
                }
                "insert" => RowStatement::Insert(Box::new(parser.insert(with)?)),
                "update" => RowStatement::Update(Box::new(parser.update(with)?)),
                "delete" => RowStatement::Delete(Box::new(parser.delete(with)?)),
                "merge" => RowStatement::Merge(Box::new(parser.merge(with)?)),
                _ => RowStatement::Query(Box::new(parser.query_after(with)?)),
            })
        })
    }

    fn insert(&mut self, with: Option<With>) -> Result<Insert> {
        self.expect("insert into")?;
        let (table, alias) = (self.object_name()?, self.after("as", Self::name)?);
        let has_columns = self.at("(")
            && !matches!(self.peek_at(1), "select" | "with" | "table" | "(")
            && !self.at("( values (");
        let (columns, parts) = if has_columns { self.inserted_columns()? } else { Default::default() };
        let overriding = self.overriding();
        let source = if !has_columns && self.eat("default values") { None } else { Some(self.query()?) };
        let on_conflict = self.at("on").then(|| self.on_conflict()).transpose()?;
        Ok(Insert {
            with,
            table,
            alias,
            columns,
            parts,
            overriding,
            source,
            on_conflict,
            returning: self.returning()?,
        })
    }

    fn overriding(&mut self) -> Option<Overriding> {
        self.choose(&[
            ("overriding system value", Overriding::SystemValue),
            ("overriding user value", Overriding::UserValue),
        ])
    }

    fn merge(&mut self, with: Option<With>) -> Result<Merge> {
        self.expect("merge into")?;
        let (table, alias) = self.target_table()?;
        self.expect("using")?;
        let source = self.table_ref()?;
        self.expect("on")?;
        let (on, mut clauses) = (self.expr()?, Vec::<MergeClause>::new());
        while clauses.is_empty() || self.at("when") {
            self.deepen()?;
            let clause = self.merge_clause()?;
            if clauses.iter().any(|earlier| earlier.kind == clause.kind && earlier.condition.is_none()) {
                return Err(error!(
                    SYNTAX_ERROR,
                    "unreachable WHEN clause specified after unconditional WHEN clause"
                ));
            }
            clauses.push(clause);
        }
        Ok(Merge { with, table, alias, source, on, clauses, returning: self.returning()? })
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        self.expect("when")?;
        let kind = self.expect_one(&[
            ("matched", MatchKind::Matched),
            ("not matched by source", MatchKind::OnlyInTarget),
            ("not matched by target", MatchKind::OnlyInSource),
            ("not matched", MatchKind::OnlyInSource),
        ])?;
        let condition = self.after("and", Self::expr)?;
        self.expect("then")?;
        let action = if self.eat("do nothing") {
            MergeAction::Nothing
        } else if kind == MatchKind::OnlyInSource {
            self.expect("insert")?;
            let (columns, parts) = if self.at("(") { self.inserted_columns()? } else { Default::default() };
            let overriding = self.overriding();
            let values = match columns.is_empty() && self.eat("default values") {
                true => Vec::new(),
                false => self.expect("values").and_then(|()| self.parenthesized_list(Self::expr))?,
            };
            MergeAction::Insert { columns, parts, overriding, values }
        } else if self.eat("delete") {
            MergeAction::Delete
        } else {
            self.expect("update")?;
            MergeAction::Update(self.assignments()?)
        };
        Ok(MergeClause { kind, condition, action })
    }

    fn target_column(&mut self) -> Result<(Name, Vec<Accessor>)> {
        let (name, mut path) = (self.name()?, Vec::new());
        while self.at("[") || self.at(".") {
            path.push(if self.eat(".") {
                Accessor::Field(self.label()?)
            } else {
                Accessor::Subscripts(self.subscripts()?)
            });
            self.deepen()?;
        }
        Ok((name, path))
    }

    /// A column that is filled in parts is listed once.
    fn inserted_columns(&mut self) -> Result<(Vec<Name>, Vec<InsertedPart>)> {
        let (mut columns, mut parts) = (Vec::<Name>::new(), Vec::<InsertedPart>::new());
        for (name, path) in self.parenthesized_list(Self::target_column)? {
            let is_same = |own: &&InsertedPart| !own.path.is_empty() && columns[own.column].text == name.text;
            let earlier =
                if path.is_empty() { None } else { parts.iter().find(is_same).map(|own| own.column) };
            parts.push(InsertedPart { column: earlier.unwrap_or(columns.len()), path });
            columns.extend(earlier.is_none().then_some(name));
        }
        if parts.iter().all(|part| part.path.is_empty()) {
            parts.clear();
        }
        Ok((columns, parts))
    }

    fn on_conflict(&mut self) -> Result<OnConflict> {
        let offset = self.offset();
        self.expect("on conflict")?;
        let target = if self.at("(") {
            let columns = self.parenthesized_list(Self::index_column)?;
            Some(ConflictTarget::Columns(columns, self.after("where", Self::expr)?))
        } else {
            self.after("on constraint", Self::name)?.map(ConflictTarget::Constraint)
        };
        self.expect("do")?;
        if self.eat("nothing") {
            return Ok(OnConflict { target, action: ConflictAction::Nothing, alias: None, offset });
        }
        self.expect("update")?;
        let action = ConflictAction::Update {
            assignments: self.assignments()?,
            filter: self.after("where", Self::expr)?,
        };
        Ok(OnConflict { target, action, alias: None, offset })
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        self.expect("set")?;
        Ok(self.list(Self::assignment)?.into_iter().flatten().collect())
    }

    fn assignment(&mut self) -> Result<Vec<Assignment>> {
        let assign = |((name, path), value): ((_, Vec<_>), _)| {
            if path.is_empty() {
                Assignment::Column(name, value)
            } else {
                Assignment::Part(name, path, value)
            }
        };
        if !self.at("(") {
            let column = self.target_column()?;
            self.expect("=")?;
            return Ok(vec![assign((column, self.expr()?))]);
        }
        let columns = self.parenthesized_list(Self::target_column)?;
        self.expect("=")?;
        let Expr { kind, offset } = self.expr()?;
        match kind {
            ExprKind::Subquery(_) if columns.iter().any(|(_, path)| !path.is_empty()) => {
                Err(self.unsupported("setting part of a column from a subquery for several columns"))
            }
            ExprKind::Subquery(query) => {
                Ok(vec![Assignment::Subquery(columns.into_iter().map(|(name, _)| name).collect(), query)])
            }
            ExprKind::Row(values) if values.iter().any(|value| matches!(value.kind, ExprKind::Star(_))) => {
                match columns.iter().all(|(_, path)| path.is_empty()) {
                    true => {
                        Ok(vec![Assignment::Row(columns.into_iter().map(|(name, _)| name).collect(), values)])
                    }
                    false => Err(self.unsupported("setting part of a column from a row with a star")),
                }
            }
            ExprKind::Row(values) if values.len() == columns.len() => {
                Ok(columns.into_iter().zip(values).map(assign).collect())
            }
            ExprKind::Row(_) => {
                Err(error!(SYNTAX_ERROR, "number of columns does not match number of values"))
            }
            _ => Err(error!(
                FEATURE_NOT_SUPPORTED,
                "source for a multiple-column UPDATE item must be a sub-SELECT or ROW() expression"
            )),
        }
        .map_err(|error| error.at(offset))
    }

    fn target_table(&mut self) -> Result<(ObjectName, Option<Name>)> {
        let table = self.relation()?;
        let has_alias = self.eat("as") || (self.is_name() && !self.at("set"));
        Ok((table, has_alias.then(|| self.name()).transpose()?))
    }

    fn update(&mut self, with: Option<With>) -> Result<Update> {
        self.expect("update")?;
        let (table, alias) = self.target_table()?;
        let (assignments, from) = (self.assignments()?, self.list_after("from", Self::table_ref)?);
        Ok(Update {
            with,
            table,
            alias,
            assignments,
            from,
            filter: self.row_filter()?,
            choice: RowChoice::default(),
            returning: self.returning()?,
        })
    }

    fn delete(&mut self, with: Option<With>) -> Result<Delete> {
        self.expect("delete from")?;
        let (table, alias) = self.target_table()?;
        let using = self.list_after("using", Self::table_ref)?;
        Ok(Delete {
            with,
            table,
            alias,
            using,
            filter: self.row_filter()?,
            choice: RowChoice::default(),
            returning: self.returning()?,
        })
    }

    fn row_filter(&mut self) -> Result<RowFilter> {
        match self.after("where current of", Self::name)? {
            Some(cursor) => Ok(RowFilter::CurrentOf(cursor)),
            None => self.after("where", Self::expr).map(RowFilter::Condition),
        }
    }

    fn returning(&mut self) -> Result<Returning> {
        let mut returning = Returning::default();
        if !self.eat("returning") {
            return Ok(returning);
        }
        if self.eat("with") {
            self.parenthesized_list(|parser| {
                let (offset, place) = (parser.offset(), parser.expect_one(&[("old as", 0), ("new as", 1)])?);
                match returning.aliases[place].replace(parser.name()?) {
                    Some(_) => Err(error!(
                        SYNTAX_ERROR,
                        "{} cannot be specified multiple times",
                        ["OLD", "NEW"][place]
                    )
                    .at(offset)),
                    None => Ok(()),
                }
            })?;
        }
        Ok(Returning { items: self.list(Self::select_item)?, ..returning })
    }
}
