//! A shard's log, with checksums and group commit.
