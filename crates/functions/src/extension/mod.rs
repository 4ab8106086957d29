//! The extensions that are built in. Their functions can be called once a database has created them.

mod crypto;
mod trigram;
mod uuid;

use std::sync::LazyLock;

use crate::Function;

pub struct Extension {
    pub name: &'static str,
    pub version: &'static str,
    pub comment: &'static str,
    define: fn() -> Vec<Function>,
}

pub static EXTENSIONS: [Extension; 5] = [
    Extension {
        name: "btree_gin",
        version: "1.3",
        comment: "plain columns in GIN indexes",
        define: Vec::new,
    },
    Extension {
        name: "btree_gist",
        version: "1.8",
        comment: "plain columns in GiST indexes",
        define: Vec::new,
    },
    Extension {
        name: "pg_trgm",
        version: "1.6",
        comment: "similarity of texts by trigrams",
        define: trigram::functions,
    },
    Extension {
        name: "pgcrypto",
        version: "1.4",
        comment: "digests and password hashes",
        define: crypto::functions,
    },
    Extension { name: "uuid-ossp", version: "1.1", comment: "generators of UUIDs", define: uuid::functions },
];

static FUNCTIONS: LazyLock<Vec<Vec<Function>>> = LazyLock::new(|| {
    let sorted = |own: &Extension| {
        let mut all = (own.define)();
        all.sort_by_key(|function| function.signature.name);
        all
    };
    EXTENSIONS.iter().map(sorted).collect()
});

/// The overloads of a name, and the extension that has them.
pub fn extension_functions(name: &str) -> Option<(&'static Extension, &'static [Function])> {
    EXTENSIONS.iter().zip(&*FUNCTIONS).find_map(|(extension, all)| {
        let mut named = all.chunk_by(|a, b| a.signature.name == b.signature.name);
        Some((extension, named.find(|own| own[0].signature.name == name)?))
    })
}
