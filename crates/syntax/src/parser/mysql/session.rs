//! The statements that steer a MySQL session: variables, transactions, locks and prepared statements.

use twill_types::{Result, error};

use super::statement::own;
use crate::ast::*;
use crate::lexer::Kind;
use crate::parser::Parser;
use crate::parser::call::{call, constant};
use crate::parser::query::bare_query;

const SCOPES: [(&str, &str); 5] = [
    ("session", "@@session."),
    ("local", "@@session."),
    ("global", "@@global."),
    ("persist", "@@global."),
    ("persist_only", "@@global."),
];

fn select(values: Vec<Expr>) -> RowStatement {
    let offset = values[0].offset;
    let items = values.into_iter().map(|expr| SelectItem { expr, alias: None }).collect();
    let body = QueryBody::Select(Box::new(Select { items, ..Select::default() }));
    RowStatement::Query(Box::new(bare_query(body, offset)))
}

impl Parser<'_> {
    pub(super) fn session_statement(&mut self) -> Result<Option<MysqlStatement>> {
        let rule: fn(&mut Self) -> Result<MysqlStatement> = match self.peek() {
            "use" => |parser| parser.name().map(MysqlStatement::Use),
            "set" if [1, 2].iter().any(|at| self.peek_at(*at) == "transaction") && self.peek_at(2) != "=" => {
                Self::set_transaction
            }
            "set" => Self::set_variables,
            "do" => |parser| Ok(MysqlStatement::Do(select(parser.list(Self::expr)?))),
            "begin" | "start" | "commit" | "rollback" | "savepoint" | "release" => {
                return self.mysql_transaction().map(Some);
            }
            "kill" => |parser| {
                let only_query = parser.choose(&[("query", true), ("connection", false)]).unwrap_or(false);
                Ok(MysqlStatement::Kill { only_query, session: select(vec![parser.expr()?]) })
            },
            "lock" => |parser| {
                parser.expect_one(&[("tables", ()), ("table", ())])?;
                parser.list(Self::locked_table).map(MysqlStatement::LockTables)
            },
            "unlock" => |parser| {
                parser
                    .expect_one(&[("tables", ()), ("table", ())])
                    .map(|()| MysqlStatement::LockTables(Vec::new()))
            },
            "flush" => Self::flush,
            "prepare" => |parser| {
                let name = parser.name()?;
                parser.expect("from")?;
                match parser.kind() {
                    Kind::String | Kind::Variable => {
                        Ok(MysqlStatement::Prepare(name, select(vec![parser.mysql_primary()?])))
                    }
                    _ => Err(parser.unexpected()),
                }
            },
            "execute" => |parser| {
                Ok(MysqlStatement::Execute(parser.name()?, parser.list_after("using", Self::user_variable)?))
            },
            "deallocate" | "drop" if self.peek_at(1) == "prepare" => |parser| {
                parser.advance();
                parser.name().map(MysqlStatement::Deallocate)
            },
            "show" => return self.show_session(),
            _ => return Ok(None),
        };
        self.advance();
        rule(self).map(Some)
    }

    pub(super) fn user_variable(&mut self) -> Result<String> {
        if self.peek().starts_with("@@") {
            return Err(self.unexpected());
        }
        self.variable().map(|(sigil, name)| format!("{sigil}{name}"))
    }

    /// INTO may come after the columns or at the end.
    pub(super) fn variables_to_fill(&mut self) -> Result<()> {
        self.refuse(&["into outfile", "into dumpfile"])?;
        if self.filled_variables.is_empty() {
            self.filled_variables = self.list_after("into", Self::user_variable)?;
        }
        Ok(())
    }

    pub(in crate::parser) fn rows_or_variables(&mut self, statement: RowStatement) -> Result<StatementKind> {
        if matches!(statement, RowStatement::Query(_)) {
            self.variables_to_fill()?;
        }
        let variables = std::mem::take(&mut self.filled_variables);
        Ok(match statement {
            _ if variables.is_empty() => StatementKind::Rows(statement),
            RowStatement::Query(_) => own(MysqlStatement::SelectInto(statement, variables)),
            _ => return Err(error!(SYNTAX_ERROR, "INTO is not allowed here")),
        })
    }

    fn set_variables(&mut self) -> Result<MysqlStatement> {
        let (mut scope, mut assignments, mut values) = (SCOPES[0].1, Vec::new(), Vec::new());
        self.list(|parser| {
            let offset = parser.offset();
            let mut assign = |variable: String, value: Option<Expr>| {
                assignments.push(VariableAssignment { variable, is_default: value.is_none() });
                values.push(value.unwrap_or(Expr { kind: ExprKind::Null, offset }));
            };
            let charsets =
                [("names", "@@names"), ("character set", "@@character set"), ("charset", "@@character set")];
            if let Some(variable) = parser.choose(&charsets) {
                assign(variable.to_owned(), parser.system_value()?);
                if let Some(collation) = parser.after("collate", Self::system_value)?.flatten() {
                    assign("@@collation_connection".to_owned(), Some(collation));
                }
                return Ok(());
            }
            let variable = if parser.kind() == Kind::Variable {
                parser.variable().map(|(sigil, name)| format!("{sigil}{name}"))?
            } else {
                scope = parser.choose(&SCOPES).unwrap_or(scope);
                format!("{scope}{}", parser.setting_name()?.text)
            };
            parser.expect_one(&[("=", ()), (":=", ())])?;
            let value =
                if variable.starts_with("@@") { parser.system_value()? } else { Some(parser.expr()?) };
            assign(variable, value);
            Ok(())
        })?;
        Ok(MysqlStatement::Set(assignments, select(values)))
    }

    /// A word by itself stands for its text. `None` is DEFAULT.
    fn system_value(&mut self) -> Result<Option<Expr>> {
        let (offset, ends) = (self.offset(), matches!(self.peek_at(1), "" | ";" | "," | "collate"));
        match self.peek() {
            "default" if self.eat("default") => Ok(None),
            "null" | "true" | "false" => self.expr().map(Some),
            _ if ends && (self.is_label() || self.kind() == Kind::String) => {
                Ok(Some(constant(&self.value()?, offset)))
            }
            _ => self.expr().map(Some),
        }
    }

    fn set_transaction(&mut self) -> Result<MysqlStatement> {
        self.refuse(&["global transaction"])?;
        let is_lasting = self.eat("session") || self.eat("local");
        self.expect("transaction")?;
        let modes = self.required_modes()?;
        let command = if is_lasting { Transaction::SetDefault(modes) } else { Transaction::Set(modes) };
        Ok(MysqlStatement::Transaction { command, snapshot: false })
    }

    fn mysql_transaction(&mut self) -> Result<MysqlStatement> {
        let (mut modes, mut snapshot) = (TransactionModes::default(), false);
        let command = if self.eat("start transaction") {
            if !self.at_end() {
                self.list(|parser| {
                    if parser.eat("with consistent snapshot") {
                        snapshot = true;
                        return Ok(());
                    }
                    let read_only = parser.expect_one(&[("read only", true), ("read write", false)])?;
                    match modes.read_only.replace(read_only) {
                        Some(earlier) if earlier != read_only => Err(parser.unexpected()),
                        _ => Ok(()),
                    }
                })?;
            }
            Transaction::Begin { modes, start: true }
        } else if self.eat("begin work") || self.eat("begin") {
            Transaction::Begin { modes, start: false }
        } else {
            let command = self.transaction()?.ok_or_else(|| self.unexpected())?;
            self.refuse(&["release"])?;
            self.eat("no release");
            command
        };
        Ok(MysqlStatement::Transaction { command, snapshot })
    }

    fn locked_table(&mut self) -> Result<(ObjectName, bool)> {
        let name = self.object_name()?;
        if self.eat("as") || self.is_name() {
            self.name()?;
        }
        let modes = [("read local", false), ("read", false), ("write", true), ("low_priority write", true)];
        Ok((name, self.expect_one(&modes)?))
    }

    fn flush(&mut self) -> Result<MysqlStatement> {
        self.choose(&[("local", ()), ("no_write_to_binlog", ())]);
        if self.eat("tables") || self.eat("table") {
            if self.is_name() {
                self.list(Self::object_name)?;
            }
            self.refuse(&["with read lock", "for export"])?;
        } else {
            let subjects =
                ["privileges", "status", "logs", "optimizer_costs", "user_resources"].map(|word| (word, ()));
            self.list(|parser| parser.expect_one(&subjects))?;
        }
        Ok(MysqlStatement::Flush)
    }

    fn show_session(&mut self) -> Result<Option<MysqlStatement>> {
        use SessionSubject::*;
        let (start, offset) = (self.index, self.offset());
        let counts = [
            ("show count ( * ) warnings", "session.warning_count"),
            ("show count ( * ) errors", "session.error_count"),
        ];
        if let Some(name) = self.choose(&counts) {
            let count = Expr { kind: call("@@", vec![constant(name, offset)], offset), offset };
            return Ok(Some(MysqlStatement::ShowCount(select(vec![count]))));
        }
        self.advance();
        let is_global = self.choose(&SCOPES[..3]) == Some(SCOPES[2].1);
        let subjects = [
            ("variables", Variables { is_global }),
            ("status", Status),
            ("warnings", Warnings { only_errors: false }),
            ("errors", Warnings { only_errors: true }),
            ("processlist", Processes { is_full: false }),
            ("full processlist", Processes { is_full: true }),
        ];
        let Some(subject) = self.choose(&subjects) else {
            self.index = start;
            return Ok(None);
        };
        let filter = match subject {
            Processes { .. } => None,
            Warnings { .. } => self.mysql_limit()?.map(|(count, skip)| SessionFilter::Limit(count, skip)),
            _ if self.eat("like") => Some(SessionFilter::Like(self.string()?)),
            _ if self.eat("where") => Some(SessionFilter::Where(self.sourced(Self::expr)?.text)),
            _ => None,
        };
        Ok(Some(MysqlStatement::ShowSession { subject, filter }))
    }
}
