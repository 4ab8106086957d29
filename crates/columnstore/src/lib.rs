//! Column copies of tables, kept fresh from the log.
