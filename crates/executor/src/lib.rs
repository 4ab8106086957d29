//! Runs plans on the row and column engines.
