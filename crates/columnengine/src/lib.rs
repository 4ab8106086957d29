//! The vectorized, parallel half of the executor.
