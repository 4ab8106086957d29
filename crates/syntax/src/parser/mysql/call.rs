//! MySQL's function calls. Their names arrive in lower case, and a keyword among the arguments as a string.

use twill_types::Result;

use crate::ast::{Expr, ExprKind, ObjectName, Over};
use crate::lexer::Kind;
use crate::parser::Parser;
use crate::parser::call::{call, constant, plain_call};

/// These need no parentheses.
const BARE: [&str; 9] = [
    "current_date",
    "current_time",
    "current_timestamp",
    "current_user",
    "localtime",
    "localtimestamp",
    "utc_date",
    "utc_time",
    "utc_timestamp",
];
/// These are reserved, and come before a parenthesis that is not a call's.
const NOT_FUNCTIONS: [&str; 12] =
    ["select", "from", "where", "and", "or", "in", "on", "when", "then", "else", "using", "as"];

impl Parser<'_> {
    /// `None` if no call starts here.
    pub(super) fn mysql_call(&mut self) -> Result<Option<ExprKind>> {
        let (offset, name) = (self.offset(), self.peek());
        if self.peek_at(1) != "(" || NOT_FUNCTIONS.contains(&name) {
            return Ok((BARE.contains(&name) && self.eat(name)).then(|| call(name, Vec::new(), offset)));
        }
        if let Some(row) = self.proposed.clone().filter(|_| self.eat("values")) {
            return Ok(Some(ExprKind::Column(vec![row, self.parenthesized(Self::owned_column)?.1])));
        }
        let name = self.label()?.text.to_lowercase();
        self.expect("(")?;
        if let "cast" | "convert" = name.as_str() {
            let kind = self.conversion(&name, offset)?;
            return self.expect(")").map(|()| Some(kind));
        }
        let mut own =
            plain_call(ObjectName { database: None, schema: None, name, only: false, offset }, Vec::new());
        own.distinct = self.choose(&[("distinct", true), ("all", false)]).unwrap_or(false);
        own.star = self.eat("*");
        if !own.star && !self.at(")") {
            own.arguments = self.mysql_arguments(&mut own.name.name, offset)?;
        }
        if own.name.name == "group_concat" {
            own.order_by = self.order_by()?;
            let separator = self.after("separator", Self::mysql_primary)?;
            own.arguments.push(separator.unwrap_or_else(|| constant(",", offset)));
        }
        self.expect(")")?;
        self.refuse(&["against", "ignore nulls", "from last"])?;
        let _ = (self.eat("from first"), self.eat("respect nulls"));
        own.over = self.after("over", |parser| match parser.peek() {
            "(" => parser.window().map(Over::Spec),
            _ => parser.name().map(Over::Named),
        })?;
        Ok(Some(ExprKind::Call(own)))
    }

    fn conversion(&mut self, name: &str, offset: usize) -> Result<ExprKind> {
        let value = self.expr()?;
        if name == "convert" && self.eat("using") {
            return Ok(call(name, vec![value, constant(&self.value()?.to_lowercase(), offset)], offset));
        }
        self.refuse(&["at time zone"])?;
        self.expect(if name == "cast" { "as" } else { "," })?;
        Ok(ExprKind::Cast(Box::new(value), self.mysql_cast_type()?))
    }

    /// Some forms go by another name: `TRIM(LEADING a FROM b)` is `ltrim(b, a)`.
    fn mysql_arguments(&mut self, name: &mut String, offset: usize) -> Result<Vec<Expr>> {
        let mut all = Vec::new();
        match name.as_str() {
            "extract" => {
                all.push(self.keyword()?);
                self.expect("from")?;
            }
            "timestampadd" | "timestampdiff" | "get_format" => {
                all.push(self.keyword()?);
                self.expect(",")?;
            }
            "position" => {
                all.push(self.bit_expr()?);
                self.expect("in")?;
            }
            "trim" => {
                let side = self.choose(&[("leading", "ltrim"), ("trailing", "rtrim"), ("both", "trim")]);
                side.into_iter().for_each(|side| side.clone_into(name));
                all.extend((side.is_none() || !self.at("from")).then(|| self.expr()).transpose()?);
                all.splice(..0, self.after("from", Self::expr)?);
                return Ok(all);
            }
            _ => {}
        }
        loop {
            if all.len() == 1
                && matches!(name.as_str(), "date_add" | "date_sub" | "adddate" | "subdate")
                && self.at_interval()
            {
                *name = if name.contains("add") { "date_add" } else { "date_sub" }.to_owned();
                all.extend(self.interval()?);
            } else {
                all.push(self.expr()?);
            }
            let is_part = matches!(name.as_str(), "substring" | "substr" | "mid");
            if !(self.eat(",") || (is_part && self.eat(if all.len() == 1 { "from" } else { "for" }))) {
                break;
            }
        }
        if name == "char" && self.eat("using") && self.kind() != Kind::End {
            "char using".clone_into(name);
            all.insert(0, constant(&self.value()?.to_lowercase(), offset));
        }
        Ok(all)
    }
}
