//! Privileges, and the lists that say who granted which to whom.

use std::collections::BTreeMap;
use std::ops::{BitAnd, BitOr, Sub};

use serde::{Deserialize, Serialize};

use super::Role;
use crate::{Catalog, Object, ObjectId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Privileges(u16);

/// By bit, each with its letter in PostgreSQL's text form.
const NAMES: [(&str, char); 13] = [
    ("INSERT", 'a'),
    ("SELECT", 'r'),
    ("UPDATE", 'w'),
    ("DELETE", 'd'),
    ("TRUNCATE", 'D'),
    ("REFERENCES", 'x'),
    ("TRIGGER", 't'),
    ("EXECUTE", 'X'),
    ("USAGE", 'U'),
    ("CREATE", 'C'),
    ("TEMPORARY", 'T'),
    ("CONNECT", 'c'),
    ("MAINTAIN", 'm'),
];

impl Privileges {
    pub const NONE: Self = Self(0);
    pub const INSERT: Self = Self(1);
    pub const SELECT: Self = Self(1 << 1);
    pub const UPDATE: Self = Self(1 << 2);
    pub const DELETE: Self = Self(1 << 3);
    pub const TRUNCATE: Self = Self(1 << 4);
    pub const REFERENCES: Self = Self(1 << 5);
    pub const TRIGGER: Self = Self(1 << 6);
    pub const EXECUTE: Self = Self(1 << 7);
    pub const USAGE: Self = Self(1 << 8);
    pub const CREATE: Self = Self(1 << 9);
    pub const TEMPORARY: Self = Self(1 << 10);
    pub const CONNECT: Self = Self(1 << 11);
    pub const MAINTAIN: Self = Self(1 << 12);

    pub fn named(name: &str) -> Option<Self> {
        let name = if name.eq_ignore_ascii_case("temp") { "temporary" } else { name };
        NAMES.iter().position(|(known, _)| known.eq_ignore_ascii_case(name)).map(|bit| Self(1 << bit))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, other: Self) -> bool {
        self & other == other
    }

    pub fn intersects(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// Each one with its name and letter.
    pub fn each(self) -> impl Iterator<Item = (Self, &'static str, char)> {
        let all = NAMES.iter().enumerate().map(|(bit, (name, letter))| (Self(1 << bit), *name, *letter));
        all.filter(move |(one, ..)| self.contains(*one))
    }
}

impl BitOr for Privileges {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Privileges {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Privileges {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// The kinds of thing that privileges are granted on. A view counts as a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Securable {
    Database,
    Schema,
    Table,
    Column,
    Sequence,
    Function,
    Type,
}

impl Securable {
    pub fn of(object: &Object) -> Self {
        match object.kind() {
            "database" => Self::Database,
            "schema" => Self::Schema,
            "table" | "view" => Self::Table,
            "sequence" => Self::Sequence,
            _ => Self::Type,
        }
    }

    pub fn privileges(self) -> Privileges {
        use Privileges as P;
        match self {
            Self::Database => P::CREATE | P::TEMPORARY | P::CONNECT,
            Self::Schema => P::USAGE | P::CREATE,
            Self::Table => Self::Column.privileges() | P::DELETE | P::TRUNCATE | P::TRIGGER | P::MAINTAIN,
            Self::Column => P::INSERT | P::SELECT | P::UPDATE | P::REFERENCES,
            Self::Sequence => P::SELECT | P::UPDATE | P::USAGE,
            Self::Function => P::EXECUTE,
            Self::Type => P::USAGE,
        }
    }

    /// What holds until something is granted or revoked.
    pub fn initial_acl(self, owner: ObjectId) -> Acl {
        let public = match self {
            Self::Database => Privileges::TEMPORARY | Privileges::CONNECT,
            Self::Function | Self::Type => self.privileges(),
            _ => Privileges::NONE,
        };
        let mut acl = Acl::default();
        acl.grant(Role::PUBLIC, owner, public, false);
        acl.grant(owner, owner, self.privileges(), false);
        acl
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AclItem {
    pub grantee: ObjectId,
    pub grantor: ObjectId,
    pub privileges: Privileges,
    /// Those of them that the grantee may pass on.
    pub grantable: Privileges,
}

impl AclItem {
    /// Reads what [`Self::text`] gives.
    pub fn parse(text: &str, catalog: &Catalog) -> Option<Self> {
        let mut is_quoted = false;
        let mut parts = text.split(|c| {
            is_quoted ^= c == '"';
            !is_quoted && matches!(c, '=' | '/')
        });
        let role = |name: &str| match name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            _ if name.is_empty() => Some(crate::Role::PUBLIC),
            Some(inner) => catalog.role_named(&inner.replace("\"\"", "\"")).map(|role| role.id),
            None => catalog.role_named(name).map(|role| role.id),
        };
        let (grantee, letters, grantor) = (role(parts.next()?)?, parts.next()?, role(parts.next()?)?);
        let with = |suffix: &str| {
            let given = NAMES
                .iter()
                .enumerate()
                .filter(|(_, (_, letter))| letters.contains(&format!("{letter}{suffix}")));
            Privileges(given.map(|(bit, _)| 1 << bit).sum())
        };
        Some(Self { grantee, grantor, privileges: with(""), grantable: with("*") })
    }

    /// As PostgreSQL's `aclitem`, such as `reader=r*w/owner`.
    pub fn text(&self, catalog: &Catalog) -> String {
        let name = |id| match catalog.role_name(id) {
            name if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => name.to_owned(),
            name => format!("\"{}\"", name.replace('"', "\"\"")),
        };
        let letters = self.privileges.each().flat_map(|(one, _, letter)| {
            std::iter::once(letter).chain(self.grantable.contains(one).then_some('*'))
        });
        format!("{}={}/{}", name(self.grantee), letters.collect::<String>(), name(self.grantor))
    }
}

/// It has at most one item for a grantee and grantor, and no empty one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acl(pub Vec<AclItem>);

impl Acl {
    pub fn grant(&mut self, grantee: ObjectId, grantor: ObjectId, privileges: Privileges, grantable: bool) {
        let grantable = if grantable { privileges } else { Privileges::NONE };
        self.add(AclItem { grantee, grantor, privileges, grantable });
    }

    pub fn add(&mut self, new: AclItem) {
        match self.0.iter_mut().find(|item| (item.grantee, item.grantor) == (new.grantee, new.grantor)) {
            Some(item) => {
                item.privileges = item.privileges | new.privileges;
                item.grantable = item.grantable | new.grantable;
            }
            None => self.0.extend((!new.privileges.is_empty()).then_some(new)),
        }
    }

    pub fn revoke(
        &mut self,
        grantee: ObjectId,
        grantor: ObjectId,
        privileges: Privileges,
        only_option: bool,
    ) {
        for item in self.0.iter_mut().filter(|item| (item.grantee, item.grantor) == (grantee, grantor)) {
            item.grantable = item.grantable - privileges;
            if !only_option {
                item.privileges = item.privileges - privileges;
            }
        }
        self.0.retain(|item| !item.privileges.is_empty());
    }

    /// Keeps what a chain of grant options leads to from the owner, or from those in `above`, which is
    /// the table's list if this is a column's. Tells whether anything went.
    pub fn drop_abandoned(&mut self, owner: ObjectId, above: &Self) -> bool {
        let mut options = BTreeMap::from([(owner, Privileges(u16::MAX))]);
        let of = |options: &BTreeMap<_, Privileges>, role| options.get(&role).copied().unwrap_or_default();
        loop {
            let before = options.clone();
            for item in above.0.iter().chain(&self.0) {
                let passed = item.grantable & of(&options, item.grantor);
                options.insert(item.grantee, of(&options, item.grantee) | passed);
            }
            if options == before {
                break;
            }
        }
        let before = self.0.clone();
        self.0.retain_mut(|item| {
            let backed = of(&options, item.grantor);
            (item.privileges, item.grantable) = (item.privileges & backed, item.grantable & backed);
            !item.privileges.is_empty()
        });
        self.0 != before
    }
}

/// What ALTER DEFAULT PRIVILEGES has said. Without a schema it replaces the initial list, and with one
/// it adds to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DefaultGrants {
    pub database: ObjectId,
    pub schema: Option<ObjectId>,
    pub kind: Securable,
    pub acl: Acl,
}

/// An object's owner and grants, and its other settings that bear on security.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Access {
    pub object: ObjectId,
    pub owner: ObjectId,
    /// `None` is [`Securable::initial_acl`].
    pub acl: Option<Acl>,
    /// By position.
    pub columns: BTreeMap<usize, Acl>,
    /// For a table: whether its policies hold, and whether they hold for its owner too.
    pub row_security: bool,
    pub forces_row_security: bool,
    /// For a view.
    pub security_invoker: bool,
    pub security_barrier: bool,
    /// For a database.
    pub connection_limit: Option<u32>,
    pub settings: Vec<(String, String)>,
}

impl Access {
    pub fn id_for(object: ObjectId) -> ObjectId {
        object | 1 << 53
    }

    pub fn new(object: ObjectId, owner: ObjectId) -> Self {
        Self { object, owner, ..Self::default() }
    }

    /// Everyone may use a database's first schema, and only the database's owner may create in it.
    pub fn of_public_schema(schema: ObjectId) -> Self {
        let mut acl = Securable::Schema.initial_acl(Role::DATABASE_OWNER);
        acl.grant(Role::PUBLIC, Role::DATABASE_OWNER, Privileges::USAGE, false);
        Self { acl: Some(acl), ..Self::new(schema, Role::DATABASE_OWNER) }
    }

    pub fn acls_mut(&mut self) -> impl Iterator<Item = &mut Acl> {
        self.acl.iter_mut().chain(self.columns.values_mut())
    }

    /// The new owner takes the old one's place in every grant.
    pub fn set_owner(&mut self, new: ObjectId) {
        let old = std::mem::replace(&mut self.owner, new);
        let moved = |role| if role == old { new } else { role };
        for acl in self.acls_mut() {
            for item in std::mem::take(&mut acl.0) {
                acl.add(AclItem { grantee: moved(item.grantee), grantor: moved(item.grantor), ..item });
            }
        }
    }

    pub(crate) fn named_roles(&self) -> Vec<ObjectId> {
        let items = self.acl.iter().chain(self.columns.values()).flat_map(|acl| &acl.0);
        items.flat_map(|item| [item.grantee, item.grantor]).chain([self.owner]).collect()
    }
}
