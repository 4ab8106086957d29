//! What a transaction has left to do when it ends, as a list that a savepoint can cut back.

use std::rc::Rc;

use twill_catalog::ObjectId;
use twill_types::Result;

use crate::cursor::Cursor;
use crate::deferred::Violation;
use crate::notify::Notification;
use crate::session::State;

pub(crate) enum Item {
    Declared(Rc<Cursor>),
    /// A temporary table with ON COMMIT DROP.
    Drop(ObjectId),
    Listen(String),
    /// `None` is all channels.
    Unlisten(Option<String>),
    Notify(Notification),
    Recheck {
        violation: Rc<Violation>,
        /// The place of the SET CONSTRAINTS that found it mended.
        cleared_at: Option<usize>,
    },
}

#[derive(Default)]
pub(crate) struct Agenda {
    pub items: Vec<Item>,
    /// What SET CONSTRAINTS has said, in order.
    pub modes: Vec<Mode>,
}

pub(crate) struct Mode {
    /// A table and one of its constraints, or `None` for all.
    pub constraint: Option<(ObjectId, String)>,
    pub deferred: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    items: usize,
    modes: usize,
}

impl Agenda {
    pub fn mark(&self) -> Mark {
        Mark { items: self.items.len(), modes: self.modes.len() }
    }

    /// Returns what came after the mark.
    pub fn cut(&mut self, mark: Mark) -> Vec<Item> {
        self.modes.truncate(mark.modes);
        let undone = self.items.split_off(mark.items);
        for item in &mut self.items {
            if let Item::Recheck { cleared_at, .. } = item {
                cleared_at.take_if(|place| *place >= mark.modes);
            }
        }
        undone
    }
}

impl State {
    pub fn schedule(&self, item: Item) {
        self.transaction().agenda.items.push(item);
    }

    /// The work that can still fail the transaction.
    pub fn prepare_commit(&self) -> Result<()> {
        self.fill_held_cursors()?;
        self.recheck_deferred()?;
        self.run_on_commit_actions()?;
        self.check_room_for_notifications()
    }

    pub fn close_declared(&self, items: &[Item], keeps_held: bool) {
        for item in items {
            if let Item::Declared(cursor) = item
                && !(keeps_held && cursor.hold)
            {
                self.forget_cursor(cursor);
            }
        }
    }
}
