-- The views of pg_catalog that describe activity. A counter that Twill does not keep is NULL.

--- pg_catalog.pg_stat_activity
SELECT database_id::oid AS datid, database_name::name AS datname, pid::int4 AS pid, NULL::int4 AS leader_pid,
    role_id::oid AS usesysid, role_name::name AS usename, application_name, client_address::inet AS client_addr,
    NULL::text AS client_hostname, client_port::int4 AS client_port, backend_start, xact_start, query_start,
    coalesce(query_start, backend_start) AS state_change,
    CASE WHEN state <> 'active' THEN 'Client' WHEN state = 'active' AND w.kind IS NOT NULL THEN 'Lock' END AS wait_event_type,
    CASE WHEN state <> 'active' THEN 'ClientRead' WHEN state = 'active' THEN replace(w.kind, 'row', 'transactionid') END AS wait_event,
    state, NULL::xid AS backend_xid, NULL::xid AS backend_xmin, NULL::int8 AS query_id, query, 'client backend' AS backend_type
FROM sys.sessions LEFT JOIN (SELECT pid, kind FROM sys.locks WHERE NOT granted) w USING (pid)

--- pg_catalog.pg_locks
-- A wait for a row is one for its holder's transaction, for which the holder's pid stands.
WITH own AS (SELECT * FROM sys.locks)
SELECT CASE kind WHEN 'row' THEN 'transactionid' ELSE kind END AS locktype, CASE WHEN kind <> 'row' THEN database_id::oid END AS database,
    relation_id::oid AS relation, NULL::int4 AS page, NULL::int2 AS tuple, NULL::text AS virtualxid,
    CASE WHEN kind = 'row' THEN blocked_by[1]::text::xid END AS transactionid,
    ((advisory_key >> 32) & 4294967295)::oid AS classid, (advisory_key & 4294967295)::oid AS objid, advisory_parts::int2 AS objsubid,
    pid || '/0' AS virtualtransaction, pid, mode, granted, false AS fastpath, NULL::timestamptz AS waitstart
FROM own
UNION ALL
SELECT 'transactionid', NULL, NULL, NULL, NULL, NULL, holder::text::xid, NULL, NULL, NULL, holder || '/0', holder, 'ExclusiveLock', true, false, NULL
FROM (SELECT DISTINCT blocked_by[1] FROM own WHERE kind = 'row') holders (holder)

--- pg_catalog.pg_stat_all_tables
SELECT c.oid AS relid, n.nspname AS schemaname, c.relname,
    NULL::int8 AS seq_scan, NULL::timestamptz AS last_seq_scan, NULL::int8 AS seq_tup_read, NULL::int8 AS idx_scan,
    NULL::timestamptz AS last_idx_scan, NULL::int8 AS idx_tup_fetch, NULL::int8 AS n_tup_ins, NULL::int8 AS n_tup_upd, NULL::int8
    AS n_tup_del, NULL::int8 AS n_tup_hot_upd, NULL::int8 AS n_tup_newpage_upd,
    greatest(c.reltuples, 0)::int8 AS n_live_tup, 0::int8 AS n_dead_tup,
    NULL::int8 AS n_mod_since_analyze, NULL::int8 AS n_ins_since_vacuum, NULL::timestamptz AS last_vacuum, NULL::timestamptz AS
    last_autovacuum, NULL::timestamptz AS last_analyze, NULL::timestamptz AS last_autoanalyze, NULL::int8 AS vacuum_count,
    NULL::int8 AS autovacuum_count, NULL::int8 AS analyze_count, NULL::int8 AS autoanalyze_count
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p')

--- pg_catalog.pg_stat_user_tables
SELECT * FROM pg_stat_all_tables WHERE schemaname <> 'pg_catalog'

--- pg_catalog.pg_statio_all_tables
SELECT relid, schemaname, relname,
    NULL::int8 AS heap_blks_read, NULL::int8 AS heap_blks_hit, NULL::int8 AS idx_blks_read, NULL::int8 AS idx_blks_hit, NULL::int8
    AS toast_blks_read, NULL::int8 AS toast_blks_hit, NULL::int8 AS tidx_blks_read, NULL::int8 AS tidx_blks_hit
FROM pg_stat_all_tables

--- pg_catalog.pg_statio_user_tables
SELECT * FROM pg_statio_all_tables WHERE schemaname <> 'pg_catalog'

--- pg_catalog.pg_stat_all_indexes
SELECT t.oid AS relid, i.oid AS indexrelid, n.nspname AS schemaname, t.relname, i.relname AS indexrelname,
    NULL::int8 AS idx_scan, NULL::timestamptz AS last_idx_scan, NULL::int8 AS idx_tup_read, NULL::int8 AS idx_tup_fetch
FROM pg_index x JOIN pg_class t ON t.oid = x.indrelid JOIN pg_class i ON i.oid = x.indexrelid JOIN pg_namespace n ON n.oid = t.relnamespace

--- pg_catalog.pg_stat_user_indexes
SELECT * FROM pg_stat_all_indexes

--- pg_catalog.pg_stat_database
SELECT oid AS datid, datname, (SELECT count(*) FROM sys.sessions WHERE database_id = d.oid::int8)::int4 AS numbackends,
    NULL::int8 AS xact_commit, NULL::int8 AS xact_rollback, NULL::int8 AS blks_read, NULL::int8 AS blks_hit, NULL::int8 AS
    tup_returned, NULL::int8 AS tup_fetched, NULL::int8 AS tup_inserted, NULL::int8 AS tup_updated, NULL::int8 AS tup_deleted,
    NULL::int8 AS conflicts, NULL::int8 AS temp_files, NULL::int8 AS temp_bytes, NULL::int8 AS deadlocks, NULL::timestamptz AS
    stats_reset
FROM pg_database d
