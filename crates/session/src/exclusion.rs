//! Enforces exclusion constraints at the end of a statement, with queries over their indexes.
//!
//! Two rows can conflict only if they are equal in the columns under `=`. Writers take turns on those
//! values until they commit, so the later of two sees the earlier one's row, on whatever shard it is.
//!
//! Where the only other operator is `&&` on ranges, the stored ranges are disjoint. In index order, a range
//! that overlaps any of them then overlaps one beside it, so a row that passes reads only its neighbours.

use std::rc::Rc;

use twill_catalog::{Index, Table};
use twill_executor::TableWriter;
use twill_planner::Purpose;
use twill_types::{Error, Result, Type, Value, error, quote_identifier};

use crate::deferred::Kind;
use crate::session::State;

/// One constraint's queries. Their parameters are a row's values in the index.
pub(crate) struct Queries {
    keys: Vec<String>,
    types: Vec<Type>,
    /// How many keys, from the first, are under `=`.
    equal_count: usize,
    /// Gives the keys of two of the rows that conflict with the values.
    conflicting: String,
    /// Gives a row that has them.
    same: String,
    /// Give, for the rows on either side, whether they conflict.
    neighbours: Option<[String; 2]>,
}

impl State {
    fn exclusion_queries(&self, table: &Table, index: &Index) -> Result<Rc<Queries>> {
        let stamp = self.current_stamp();
        let (known_at, known) = &mut *self.exclusion_queries.borrow_mut();
        if std::mem::replace(known_at, stamp) != stamp {
            known.clear();
        }
        if let Some(queries) = known.get(&index.id) {
            return Ok(queries.clone());
        }
        let queries = Rc::new(self.write_exclusion_queries(table, index)?);
        known.insert(index.id, queries.clone());
        Ok(queries)
    }

    fn write_exclusion_queries(&self, table: &Table, index: &Index) -> Result<Queries> {
        let spelled = |sql| self.with_binder(|binder| binder.expr_text(sql, table, Purpose::OverRow, false));
        let key = |position| match index.expression(position) {
            Some(own) => Ok((spelled(&own.sql)?, own.ty)),
            None => {
                Ok((quote_identifier(&table.columns[position].name).into_owned(), table.columns[position].ty))
            }
        };
        let (keys, types): (Vec<String>, Vec<Type>) = index.positions().map(key).collect::<Result<_>>()?;
        let mut operators = index.exclusion.iter().flat_map(|own| &own.operators).collect::<Vec<_>>();
        operators.sort();
        let operators: Vec<_> = operators.iter().map(|(_, operator)| operator.as_str()).collect();
        let equal_count = operators.iter().take_while(|operator| **operator == "=").count();
        let predicate = index.predicate.as_ref().map(|own| spelled(&own.sql)).transpose()?;
        let rows = |operators: &[&str]| {
            let tests = keys
                .iter()
                .zip(operators)
                .zip(1..)
                .map(|((key, operator), n)| format!("({key}) {operator} ${n}"));
            let tests: Vec<_> = tests.chain(predicate.iter().map(|own| format!("({own})"))).collect();
            format!("FROM {} WHERE {}", self.own_rows_text(table), tests.join(" AND "))
        };
        let is_disjoint = operators[equal_count..] == ["&&"] && matches!(types[equal_count], Type::Range(_));
        let neighbours = is_disjoint.then(|| {
            [("<=", "DESC LIMIT 2"), (">", "LIMIT 1")].map(|(side, reach)| {
                let (range, rows) =
                    (&keys[equal_count], rows(&[&operators[..equal_count], &[side]].concat()));
                format!("SELECT ({range}) && ${} {rows} ORDER BY ({range}) {reach}", keys.len())
            })
        });
        // Locking waits for those who are removing one of the rows.
        let conflicting = format!("SELECT {} {} LIMIT 2 FOR SHARE", keys.join(", "), rows(&operators));
        let same = format!("SELECT 1 {} LIMIT 1", rows(&vec!["="; keys.len()]));
        Ok(Queries { keys, types, equal_count, conflicting, same, neighbours })
    }

    /// `None` for a row that can conflict with no other.
    fn excluded_values(&self, table: &Table, index: &Index, row: &[u8]) -> Result<Option<Vec<Value>>> {
        let values = TableWriter::new(&self.txn().latest_statement()?, table, &self.environment())
            .indexed_values(index, row)?;
        Ok(values.filter(|values| !values.iter().any(Value::is_null)))
    }

    fn await_turn(&self, index: &Index, queries: &Queries, values: &[Value]) -> Result<()> {
        let mut turn = index.id.to_be_bytes().to_vec();
        values[..queries.equal_count]
            .iter()
            .zip(&index.columns)
            .for_each(|(value, column)| column.encode(value, &mut turn));
        self.take_turn(&turn)
    }

    /// The keys of another row that conflicts. `is_stored` says that a row with these has been written.
    /// A deferred constraint may be broken by rows that are no longer each other's neighbours.
    fn find_rival(
        &self,
        queries: &Queries,
        values: &[Value],
        is_stored: bool,
        is_deferred: bool,
    ) -> Result<Option<Vec<Value>>> {
        let run = |sql: &str| self.latest_rows(sql, &queries.types, values);
        if let Some([before, after]) = queries.neighbours.as_ref().filter(|_| !is_deferred) {
            let overlapping =
                [run(before)?, run(after)?].concat().iter().filter(|row| row[0].is_true()).count();
            if overlapping <= usize::from(is_stored) {
                return Ok(None);
            }
        }
        let mut found = run(&queries.conflicting)?;
        if let Some(own) = found.iter().position(|other| is_stored && other == values) {
            found.remove(own);
        } else if is_stored && !found.is_empty() && run(&queries.same)?.is_empty() {
            // The row has been changed again.
            found.clear();
        }
        Ok(found.pop())
    }

    fn conflict(
        &self,
        table: &Table,
        index: &Index,
        values: &[Value],
        message: &str,
        is_deferred: bool,
    ) -> Result<Option<Error>> {
        let queries = self.exclusion_queries(table, index)?;
        let Some(rival) = self.find_rival(&queries, values, true, is_deferred)? else { return Ok(None) };
        let describe = |values: &[Value]| {
            let shown = |place: usize| {
                twill_executor::show(&values[place], queries.types[place], &self.environment())
            };
            let (names, values): (Vec<_>, Vec<_>) = index
                .written_places()
                .into_iter()
                .map(|place| (queries.keys[place].as_str(), shown(place)))
                .unzip();
            format!("({})=({})", names.join(", "), values.join(", "))
        };
        let error = error!(EXCLUSION_VIOLATION, "{message} exclusion constraint \"{}\"", index.name)
            .detail(format!("Key {} conflicts with existing key {}.", describe(values), describe(&rival)));
        Ok(Some(error.table(&table.name).constraint(&index.name)))
    }

    /// Tests a new or changed row against its table's exclusion constraints.
    pub fn check_exclusions(&self, table: &Table, old: Option<&[u8]>, new: &[u8]) -> Result<()> {
        for index in table.late_keys().filter(|index| index.exclusion.is_some()) {
            let Some(values) = self.excluded_values(table, index, new)? else { continue };
            if old.map(|old| self.excluded_values(table, index, old)).transpose()?.flatten().as_ref()
                == Some(&values)
            {
                continue;
            }
            self.await_turn(index, &*self.exclusion_queries(table, index)?, &values)?;
            match self.recheck_exclusion(table, index, &values) {
                Err(error)
                    if error.state == twill_types::SqlState::EXCLUSION_VIOLATION
                        && self.is_deferred(table.id, &index.name, index.timing) =>
                {
                    self.defer(table.id, &index.name, Kind::Excluded(values))
                }
                other => other?,
            }
        }
        Ok(())
    }

    pub fn recheck_exclusion(&self, table: &Table, index: &Index, values: &[Value]) -> Result<()> {
        let is_deferred = self.is_deferred(table.id, &index.name, index.timing);
        self.conflict(table, index, values, "conflicting key value violates", is_deferred)?
            .map_or(Ok(()), Err)
    }

    /// For ON CONFLICT, of a row that has not been written.
    pub fn would_be_excluded(&self, table: &Table, index: &Index, row: &[u8]) -> Result<bool> {
        let Some(values) = self.excluded_values(table, index, row)? else { return Ok(false) };
        let queries = self.exclusion_queries(table, index)?;
        self.await_turn(index, &queries, &values)?;
        let is_deferred = self.is_deferred(table.id, &index.name, index.timing);
        Ok(self.find_rival(&queries, &values, false, is_deferred)?.is_some())
    }

    /// Checks a constraint against the rows that are already there. Writers are held off.
    pub fn validate_exclusion(&self, table: &Table, index: &Index) -> Result<()> {
        let statement = self.txn().latest_statement()?;
        table.row_partitions().into_iter().try_for_each(|partition| {
            statement.scan_all(partition, &mut |_, row| {
                self.handle.interrupt.check()?;
                let Some(values) = self.excluded_values(table, index, row)? else { return Ok(()) };
                self.conflict(table, index, &values, "could not create", false)?.map_or(Ok(()), Err)
            })
        })
    }
}
