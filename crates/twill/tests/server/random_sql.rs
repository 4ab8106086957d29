//! Random statements whose answers SQL fixes, over three tables that have the same columns.

use fastrand::Rng;

pub const TABLES: [&str; 3] = ["t0", "t1", "t2"];
/// After `id`.
pub const COLUMNS: &str = "a int, b bigint, n numeric(6,2), s varchar(5)";

pub struct Generator {
    random: Rng,
    /// The first table is so large that a query may read it only once.
    is_large: bool,
    aliases: usize,
    next_id: usize,
}

impl Generator {
    pub fn new(random: Rng, is_large: bool) -> Self {
        Self { random, is_large, aliases: 0, next_id: 100_000 }
    }

    fn pick<T: AsRef<str>>(&mut self, choices: &[T]) -> String {
        choices[self.random.usize(..choices.len())].as_ref().to_owned()
    }

    fn number(&mut self) -> u8 {
        self.random.u8(..7)
    }

    fn table(&mut self) -> (String, String) {
        self.aliases += 1;
        let tables = match (self.is_large, self.aliases) {
            (true, 1) => &TABLES[..1],
            (true, _) => &TABLES[1..],
            (false, _) => &TABLES[..],
        };
        (self.pick(tables), format!("r{}", self.aliases))
    }

    fn column(&mut self, scope: &[String]) -> String {
        format!("{}.{}", self.pick(scope), self.pick(&["id", "a", "a", "b"]))
    }

    fn condition(&mut self, scope: &[String]) -> String {
        let (column, alias, [x, y]) = (self.column(scope), self.pick(scope), [self.number(), self.number()]);
        match self.random.u8(..14) {
            0..=2 => format!("{column} = {x}"),
            3 | 4 => format!("{column} {} {x}", self.pick(&["<", "<=", ">", ">=", "<>"])),
            5 => format!("{column} BETWEEN {x} AND {}", x + y),
            6 => format!("{column} IN ({x}, {y}, {})", self.pick(&["NULL", "9", "20"])),
            7 => format!("{column} IS {} NULL", self.pick(&["", "NOT"])),
            8 => format!(
                "{alias}.{}",
                self.pick(&["s = 'x'", "s > ''", "n = 0.5", "n = 1.000", "a % 3 = 1", "id / 4 < 2"])
            ),
            9 => format!("({} OR {})", self.condition(scope), self.condition(scope)),
            10 => format!("{alias}.a = {x} AND {alias}.b {} {}", self.pick(&["=", "<", ">="]), y / 2),
            11 => {
                let (table, own) = self.table();
                format!(
                    "{column} {} (SELECT {} FROM {table} {own})",
                    self.pick(&["IN", "NOT IN"]),
                    self.column(std::slice::from_ref(&own))
                )
            }
            12 => {
                let (table, own) = self.table();
                let link = self.link(scope, std::slice::from_ref(&own));
                format!("{} EXISTS (SELECT FROM {table} {own} WHERE {link})", self.pick(&["", "NOT"]))
            }
            _ => "true".to_owned(),
        }
    }

    fn link(&mut self, left: &[String], right: &[String]) -> String {
        let (left, right) = (self.pick(left), self.pick(right));
        match self.random.u8(..11) {
            0 => format!("{} = {}", self.column(&[left]), self.column(&[right])),
            1 => format!("{left}.a = {right}.a AND {left}.b = {right}.b"),
            2 => format!("{left}.a % 3 = {right}.a % 3"),
            3 => format!("{left}.a = {right}.a AND {left}.{0} = {right}.{0}", self.pick(&["s", "n", "id"])),
            4 => format!("{left}.n = {right}.{} AND {left}.id < 30", self.pick(&["n", "a"])),
            5 => format!("{left}.a = {right}.a AND {left}.b IS NOT DISTINCT FROM {right}.b"),
            _ => {
                let column = self.pick(&["id", "id", "a", "a", "b"]);
                format!("{left}.{column} = {right}.{column}")
            }
        }
    }

    /// A table, or a subquery with a table's columns. It may depend on `outer`.
    fn item(&mut self, outer: &[String]) -> (String, String) {
        let (table, alias) = self.table();
        let scope = [alias.clone()];
        if self.random.u8(..3) > 0 {
            return (format!("{table} {alias}"), alias);
        }
        let lateral = if outer.is_empty() || self.random.bool() { "" } else { "LATERAL" };
        let filter = if lateral.is_empty() { self.condition(&scope) } else { self.link(outer, &scope) };
        let (from, key) = (format!("FROM {table} {alias} WHERE {filter}"), self.pick(&["a", "b", "id"]));
        let query = match self.random.u8(..10) {
            0 => format!("SELECT min(id) id, a, count(*) b, sum(n) n, max(s) s {from} GROUP BY a"),
            1 => format!("SELECT count(*) id, max(a) a, min(b) b, sum(n) n, max(s) s {from}"),
            2 => format!("SELECT * {from} ORDER BY {key} DESC, id, a, b, n, s LIMIT 3"),
            3 => format!("SELECT rank() OVER (PARTITION BY {key} ORDER BY id) id, a, b, n, s {from}"),
            4 => format!("SELECT DISTINCT ON ({key}) * {from} ORDER BY {key}, id DESC, a, b, n, s"),
            5 => format!("SELECT id, {} a, coalesce(b, 1) b, n, s {from}", self.number()),
            6 => format!("SELECT count(*) id, {} a, min(b) b, sum(n) n, max(s) s {from}", self.number()),
            7 => format!("SELECT * {from} UNION {} SELECT * FROM t2 WHERE a = 1", self.pick(&["", "ALL"])),
            8 => format!("SELECT count(*) OVER () id, a, b, n, s {from}"),
            _ => format!("SELECT id, b a, a b, n, s {from}"),
        };
        (format!("{lateral} ({query}) {alias}"), alias)
    }

    fn source(&mut self) -> (String, Vec<String>) {
        let (mut from, first) = self.item(&[]);
        let mut scope = vec![first];
        for _ in 0..self.random.u8(..if self.is_large { 2 } else { 3 }) {
            let kind = self.pick(&["", "", "", "LEFT", "LEFT", "RIGHT", "FULL"]);
            let (item, alias) = self.item(if matches!(&*kind, "" | "LEFT") { &scope } else { &[] });
            let mut on = self.link(&scope, std::slice::from_ref(&alias));
            scope.push(alias);
            if self.random.u8(..4) == 0 {
                on += &format!(" AND {} = {}", self.column(&scope), self.number());
            }
            from += &format!(" {kind} JOIN {item} ON {on}");
        }
        let filter = self.condition(&scope);
        (format!("FROM {from} WHERE {filter}"), scope)
    }

    /// One that ends in `-- ordered` gives its rows in one order.
    pub fn statement(&mut self) -> String {
        self.aliases = 0;
        if self.random.u8(..5) == 0 {
            return self.write();
        }
        let (from, scope) = self.source();
        let ([x, y], alias) = ([self.column(&scope), self.column(&scope)], self.pick(&scope));
        let limit = self.pick(&["", "LIMIT 1", "LIMIT 4 OFFSET 2"]);
        match self.random.u8(..8) {
            0 => format!("SELECT {x}, {y}, {alias}.s {from}"),
            1 => format!("SELECT {x} {from} ORDER BY 1 {} {limit} -- ordered", self.pick(&["", "DESC"])),
            2 => format!(
                "SELECT {x}, {y}, {alias}.n {from} ORDER BY 1, 2 DESC NULLS LAST, 3 {limit} -- ordered"
            ),
            3 => format!(
                "SELECT count(*), count({x}), sum({y}), avg({x}), min({alias}.s), avg({alias}.n) {from}"
            ),
            4 => format!(
                "SELECT {x}, count(*), max({y}), avg({y}) FILTER (WHERE {alias}.b > 1) {from} GROUP BY 1"
            ),
            5 => format!(
                "SELECT {x}, count(DISTINCT {y}), sum({alias}.n) {from} GROUP BY 1 ORDER BY 1 {limit} -- ordered"
            ),
            6 => format!("SELECT count(*) FROM (SELECT DISTINCT {x} x, {y} y {from} {limit}) d"),
            _ => format!("SELECT {}({x}) {from}", self.pick(&["min", "max"])),
        }
    }

    fn write(&mut self) -> String {
        let (table, alias) = self.table();
        let (filter, [id, a, b]) =
            (self.condition(std::slice::from_ref(&alias)), [self.number(), self.number(), self.number()]);
        self.next_id += 100_000;
        let (other, fresh) = (self.pick(&TABLES[1..]), self.next_id);
        match self.random.u8(..8) {
            0 => format!(
                "INSERT INTO {table} VALUES ({}, {a}, {b}, 1, {}) {} RETURNING *",
                self.pick(&[id.to_string(), fresh.to_string()]),
                self.pick(&["'x'", "NULL"]),
                self.pick(&["", "", "ON CONFLICT DO NOTHING"])
            ),
            1 => format!(
                "INSERT INTO {table} AS t VALUES ({id}, {a}, {b}, 2, '') ON CONFLICT (id) DO UPDATE SET a = excluded.a, n = t.n + 1 RETURNING *"
            ),
            2 => format!(
                "INSERT INTO {table} SELECT id + {fresh}, a, b, n, s FROM {other} {alias} WHERE {filter} AND id < 9 RETURNING *"
            ),
            3 => format!("DELETE FROM {table} {alias} WHERE {filter} AND b = {b} RETURNING *"),
            4 => format!(
                "UPDATE {table} {alias} SET s = 'y' FROM {other} o WHERE {} RETURNING {alias}.*",
                self.link(std::slice::from_ref(&alias), &["o".to_owned()])
            ),
            5 => format!(
                "UPDATE {table} SET id = {} WHERE id = {id} RETURNING *",
                self.pick(&[a.to_string(), fresh.to_string()])
            ),
            _ => format!(
                "UPDATE {table} {alias} SET {} WHERE {filter} RETURNING *",
                self.pick(&["a = (a + 1) % 6", "n = n + 1", "n = 0.5", "b = a, s = NULL"])
            ),
        }
    }
}
