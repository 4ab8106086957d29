//! Reads a table through an inverted index.
//!
//! The rows under a term come in key order, so a search is a tree of cursors that each skip ahead to
//! a key. The rarest term of a conjunction sets its pace, and no list of rows is ever held whole.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use twill_functions::Search;
use twill_plan::{Flow, Frame, Scan, Sink};
use twill_txn::Statement;
use twill_types::key::AFTER_ALL;
use twill_types::{PartitionId, Result};

use super::{Run, emit, flow};
use crate::write::{Locator, term_prefix};

/// How many keys a term's cursor reads at once. It reads more while it is not made to skip far.
const FIRST_BATCH: usize = 4;
const LARGEST_BATCH: usize = 256;

type RowKey = Vec<u8>;

enum Cursor {
    Term(Postings),
    All(Vec<Cursor>),
    /// With each part's next key, or at first the least of all keys.
    Any(Vec<Cursor>, BinaryHeap<Reverse<(RowKey, usize)>>),
}

struct Postings {
    partition: PartitionId,
    prefix: Vec<u8>,
    ahead: VecDeque<RowKey>,
    batch: usize,
    has_more: bool,
}

impl Postings {
    fn seek(&mut self, statement: &Statement, least: &[u8]) -> Result<Option<RowKey>> {
        let passed = self.ahead.partition_point(|key| &key[..] < least);
        self.ahead.drain(..passed);
        if self.ahead.is_empty() && self.has_more {
            self.batch = if passed > self.batch / 2 { self.batch / 2 } else { self.batch * 2 }
                .clamp(FIRST_BATCH, LARGEST_BATCH);
            let [low, high] = [least, &[AFTER_ALL]].map(|suffix| [&self.prefix, suffix].concat());
            let has_ended = statement.scan(self.partition, (&low, Some(&high)), false, |key, _| {
                self.ahead.push_back(key[self.prefix.len()..].to_vec());
                Ok(self.ahead.len() < self.batch)
            })?;
            self.has_more = !has_ended;
        }
        Ok(self.ahead.front().cloned())
    }
}

impl Cursor {
    fn new(partition: PartitionId, column: usize, search: &Search) -> Self {
        let all = |parts: &[Search]| parts.iter().map(|part| Self::new(partition, column, part)).collect();
        match search {
            Search::Term(term) => {
                let prefix = term_prefix(column, term);
                Self::Term(Postings { partition, prefix, ahead: VecDeque::new(), batch: 0, has_more: true })
            }
            Search::All(parts) => Self::All(all(parts)),
            Search::Any(parts) => {
                Self::Any(all(parts), (0..parts.len()).map(|place| Reverse((Vec::new(), place))).collect())
            }
        }
    }

    /// The first row at or after a key. That is never empty, and never less than in the last call.
    fn seek(&mut self, statement: &Statement, least: &[u8]) -> Result<Option<RowKey>> {
        match self {
            Self::Term(postings) => postings.seek(statement, least),
            Self::All(parts) => {
                let (mut candidate, mut agreeing, mut turn) = (least.to_vec(), 0, 0);
                while agreeing < parts.len() {
                    statement.interrupt().check()?;
                    let Some(next) = parts[turn].seek(statement, &candidate)? else { return Ok(None) };
                    agreeing = if next == candidate { agreeing + 1 } else { 1 };
                    (candidate, turn) = (next, (turn + 1) % parts.len());
                }
                Ok(Some(candidate))
            }
            Self::Any(parts, heads) => {
                while let Some(Reverse((head, place))) = heads.peek() {
                    if &head[..] >= least {
                        return Ok(Some(head.clone()));
                    }
                    let place = *place;
                    heads.pop();
                    heads.extend(parts[place].seek(statement, least)?.map(|next| Reverse((next, place))));
                }
                Ok(None)
            }
        }
    }
}

impl Run<'_> {
    pub(super) fn search(
        &self,
        scan: &Scan,
        partitions: &[PartitionId],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let (statement, mut searches) = (self.fragment.statement, Vec::new());
        for search in &scan.access.searches {
            let terms = search.terms(&search.value.eval(frame, self)?)?;
            searches.extend((terms != Search::EVERYTHING).then_some((search.column, terms)));
        }
        let mut row = statement.scratch();
        for &partition in partitions {
            if searches.is_empty() {
                let visit = |key: &[u8], row: &[u8]| {
                    Ok(self.yield_stored(scan, Locator { partition, key }, row, frame, sink)? == Flow::More)
                };
                emit!(statement.scan(partition, (&[], None), false, visit).map(flow));
                continue;
            }
            let entries = scan.index().partition_for(partition);
            let mut cursor = Cursor::All(
                searches.iter().map(|(column, terms)| Cursor::new(entries, *column, terms)).collect(),
            );
            let mut least = vec![0];
            while let Some(key) = cursor.seek(statement, &least)? {
                let at = Locator { partition, key: &key };
                self.fetch(&scan.table, at, &mut row)?;
                emit!(self.yield_stored(scan, at, &row, frame, sink));
                least = key;
                least.push(0);
            }
        }
        Ok(Flow::More)
    }
}
