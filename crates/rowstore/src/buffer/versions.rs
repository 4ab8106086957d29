//! The rules for one key: which version a reader sees, and what a writer may do.

use std::sync::Arc;

use super::page::{Author, DELETED, DIRTY, FOLLOWS, LOCK, Page, Slot};
use crate::clock::Clock;
use crate::owner::Fate;
use crate::{Claim, Command, Owner, Strength, Timestamp};

/// The commits up to `timestamp`, and the owner's own commands before `command`.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub timestamp: Timestamp,
    pub owner: Option<&'a Arc<Owner>>,
    pub command: Command,
}

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Lock,
    /// Tells what an insert would meet, and copies the value if there is one.
    Probe,
    Insert(&'a [u8]),
    Update(&'a [u8]),
    /// Inserts or updates.
    Put(&'a [u8]),
    Delete,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// It must have an owner. A change to the row that it does not see makes the request stale.
    pub view: View<'a>,
    pub action: Action<'a>,
    pub strength: Strength,
    /// The key's newest value, if the caller knows it. That saves asking the base.
    pub known: Option<Option<&'a [u8]>>,
    /// The commands, ascending, that the owner may yet read as or roll back to.
    pub marks: &'a [Command],
}

pub enum Outcome {
    Done {
        existed: bool,
    },
    /// Nothing was done. Ask again once this claim has gone.
    Blocked(Claim),
    /// A commit that the view does not see changed the row. If the row remains, it is now locked.
    Stale,
    /// An insert or probe met a row, which may be from a commit that the view does not see.
    Exists {
        unseen: bool,
    },
    Missing,
    /// This command or a later one has changed the row already.
    Repeated,
}

/// What the slots of a key mean for a request.
#[derive(Default)]
struct Standing {
    /// The place of the newest version that is committed or the requester's own.
    top: Option<usize>,
    own_command: Option<Command>,
    committed_at: Timestamp,
    /// The requester has a lock as strong as it needs.
    held: bool,
    /// Another's lock that matters only if there is no row.
    reserved: Option<Claim>,
}

impl View<'_> {
    pub fn at(timestamp: Timestamp) -> Self {
        Self { timestamp, owner: None, command: 0 }
    }

    #[inline]
    fn owns(&self, claim: &Claim) -> bool {
        self.owner.is_some_and(|owner| Arc::ptr_eq(owner, &claim.owner))
    }

    #[inline]
    fn sees(&self, author: &Author) -> bool {
        match (author.fate(), author) {
            (Fate::Committed { at, void: false }, _) => at <= self.timestamp,
            (Fate::Running { void: false }, Author::Claim(claim)) => {
                self.owns(claim) && claim.command < self.command
            }
            _ => false,
        }
    }
}

impl Page {
    /// The version that a view sees in the group that starts at `place`.
    #[inline]
    pub fn visible(&self, mut place: usize, view: View) -> Option<&Slot> {
        let mut slot = &self.slots[place];
        while slot.has(LOCK) || !self.author(slot).is_none_or(|author| view.sees(author)) {
            place += 1;
            slot = self.slots.get(place).filter(|slot| slot.has(FOLLOWS))?;
        }
        Some(slot)
    }

    #[inline]
    pub fn read(&self, place: usize, view: View) -> Option<&[u8]> {
        self.value(self.visible(place, view)?)
    }

    /// As [`Self::read`], and raises `pending` to the version's commit if that is not durable yet.
    #[inline]
    pub fn read_noting(
        &self,
        place: usize,
        view: View,
        clock: &Clock,
        pending: &mut Timestamp,
    ) -> Option<&[u8]> {
        let slot = self.visible(place, view)?;
        if slot.author != 0
            && view.timestamp > clock.firm()
            && let Some(at) = self.committed_at(slot)
        {
            clock.note_if_pending(at, pending);
        }
        self.value(slot)
    }

    /// The claim behind a slot, if it is the view's owner's.
    pub fn own_claim(&self, slot: &Slot, view: View) -> Option<&Claim> {
        match self.author(slot) {
            Some(Author::Claim(claim)) if view.owns(claim) => Some(claim),
            _ => None,
        }
    }

    /// When a slot's version was committed, if it is one and was.
    pub fn committed_at(&self, slot: &Slot) -> Option<Timestamp> {
        match self.fate(slot) {
            Fate::Committed { at, void: false } if !slot.has(LOCK) => Some(at),
            _ => None,
        }
    }

    /// The slots of the group that starts at `start`, with their places.
    fn group(&self, start: usize) -> impl Iterator<Item = (usize, &Slot)> {
        (start..)
            .zip(&self.slots[start..])
            .take_while(move |(place, slot)| *place == start || slot.has(FOLLOWS))
    }

    /// Everything below the top version has ended, since its writer had to wait for that.
    fn standing(
        &self,
        start: usize,
        request: &Request,
        (clock, newest): (&Clock, &mut Timestamp),
    ) -> Result<Standing, Claim> {
        let mut standing = Standing::default();
        let inserts = matches!(request.action, Action::Insert(_) | Action::Probe);
        for (place, slot) in self.group(start) {
            match (self.fate(slot), self.author(slot)) {
                (Fate::Committed { at, void }, _) => {
                    clock.note_if_pending(at, newest);
                    if !void && !slot.has(LOCK) {
                        (standing.top, standing.committed_at) = (Some(place), at);
                        break;
                    }
                }
                (Fate::Running { void }, Some(Author::Claim(claim))) => {
                    let is_version = !void && !slot.has(LOCK);
                    if request.view.owns(claim) {
                        standing.held |= slot.strength >= request.strength;
                        if is_version {
                            (standing.top, standing.own_command) = (Some(place), Some(claim.command));
                            break;
                        }
                    } else if inserts && !is_version {
                        standing.reserved = Some(claim.clone());
                    } else if slot.strength.conflicts(request.strength) {
                        return Err(claim.clone());
                    }
                }
                _ => {}
            }
        }
        Ok(standing)
    }

    /// Carries out a request. `found` is the result of [`Page::find`], and a key that is not found
    /// has no row. `newest` is raised to the last pending commit that the outcome depends on.
    pub fn apply(
        &mut self,
        key: &[u8],
        found: Result<usize, usize>,
        request: &Request,
        newest: (&Clock, &mut Timestamp),
        probed: &mut Vec<u8>,
    ) -> Outcome {
        let standing = match found.map(|start| self.standing(start, request, newest)) {
            Ok(Ok(standing)) => standing,
            Ok(Err(claim)) => return Outcome::Blocked(claim),
            Err(_) => Standing::default(),
        };
        let current = standing.top.and_then(|top| self.value(&self.slots[top]));
        let (existed, unseen) = (current.is_some(), standing.committed_at > request.view.timestamp);
        match (request.action, current) {
            (Action::Insert(_), Some(_)) => return Outcome::Exists { unseen },
            (Action::Probe, Some(value)) => {
                value.clone_into(probed);
                return Outcome::Exists { unseen };
            }
            (Action::Insert(_) | Action::Probe, None) => {
                if let Some(claim) = standing.reserved {
                    return Outcome::Blocked(claim);
                }
                // The view would hold two rows with this key.
                if unseen && found.is_ok_and(|start| self.read(start, request.view).is_some()) {
                    return Outcome::Stale;
                }
            }
            (Action::Put(_), _) => {}
            _ if standing.own_command.is_some_and(|command| command >= request.view.command) => {
                return Outcome::Repeated;
            }
            _ if unseen && found.is_ok_and(|start| self.is_stale(start, request)) => {
                if existed && !standing.held {
                    self.add(key, found, request, &[], LOCK);
                }
                return Outcome::Stale;
            }
            (_, None) => return Outcome::Missing,
            (_, Some(_)) => {}
        }
        let (value, flags) = match request.action {
            Action::Probe => return Outcome::Missing,
            Action::Lock if standing.held => return Outcome::Done { existed },
            Action::Lock => (&[][..], LOCK),
            Action::Delete => (&[][..], DIRTY | DELETED),
            Action::Insert(value) | Action::Update(value) | Action::Put(value) => (value, DIRTY),
        };
        if let (Some(top), Some(command), false) = (standing.top, standing.own_command, flags == LOCK) {
            self.forget_own_version_below(top, command, request);
        }
        self.add(key, found, request, value, flags);
        Outcome::Done { existed }
    }

    /// Whether a version that the view does not see was written under a lock that conflicts.
    fn is_stale(&self, start: usize, request: &Request) -> bool {
        self.group(start).any(|(_, slot)| {
            slot.strength.conflicts(request.strength)
                && self.committed_at(slot).is_some_and(|at| at > request.view.timestamp)
        })
    }

    /// Keeps a transaction that changes one row again and again from piling up versions.
    fn forget_own_version_below(&mut self, top: usize, top_command: Command, request: &Request) {
        let Some(&below) = self.slots.get(top + 1).filter(|slot| slot.has(FOLLOWS)) else { return };
        let Some(claim) = self.own_claim(&below, request.view) else { return };
        let next_mark = request.marks.get(request.marks.partition_point(|&mark| mark <= claim.command));
        if top_command < request.view.command && next_mark.is_none_or(|&mark| mark > top_command) {
            if claim.fate() != Fate::Gone {
                self.slots[top].strength = self.slots[top].strength.max(below.strength);
            }
            self.remove(top + 1);
        }
    }

    fn add(&mut self, key: &[u8], found: Result<usize, usize>, request: &Request, value: &[u8], flags: u8) {
        let (Ok(start) | Err(start)) = found;
        let mut place = start;
        if found.is_ok() {
            if flags != LOCK {
                place += self.group(start).take_while(|(_, slot)| slot.has(LOCK)).count();
            }
            if place == start {
                self.slots[start].flags |= FOLLOWS;
            }
        }
        let author = self.author_number(request.view);
        let slot = self.insert(place, key, value, if place == start { flags } else { flags | FOLLOWS });
        (slot.author, slot.strength) = (author, request.strength);
    }

    fn author_number(&mut self, view: View) -> u32 {
        let is_this = |author: &Author| matches!(author, Author::Claim(claim) if claim.command == view.command && view.owns(claim));
        if let Some(from_end) = self.authors.iter().rev().take(4).position(is_this) {
            return (self.authors.len() - from_end) as u32;
        }
        let owner = view.owner.expect("a request has an owner").clone();
        self.authors.push(Author::Claim(Claim { owner, command: view.command }));
        self.authors.len() as u32
    }
}
