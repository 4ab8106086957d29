//! A shard's rows: buffer, base, checkpoints and recovery.
