//! Transactions: snapshots, locks and commit.
