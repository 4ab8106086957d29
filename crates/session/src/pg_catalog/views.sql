-- The system views that are queries over other system relations. Each starts at a line with its name.

--- pg_catalog.pg_tables
SELECT n.nspname AS schemaname, c.relname AS tablename, pg_get_userbyid(c.relowner) AS tableowner, NULL::name AS tablespace,
    c.relhasindex AS hasindexes, c.relhasrules AS hasrules, c.relhastriggers AS hastriggers, c.relrowsecurity AS rowsecurity
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p')

--- pg_catalog.pg_views
SELECT n.nspname AS schemaname, c.relname AS viewname, pg_get_userbyid(c.relowner) AS viewowner, pg_get_viewdef(c.oid) AS definition
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind = 'v'

--- pg_catalog.pg_matviews
SELECT schemaname, viewname AS matviewname, viewowner AS matviewowner, NULL::name AS tablespace, false AS hasindexes,
    true AS ispopulated, definition
FROM pg_views WHERE false

--- pg_catalog.pg_indexes
SELECT n.nspname AS schemaname, t.relname AS tablename, i.relname AS indexname, NULL::name AS tablespace, pg_get_indexdef(i.oid) AS indexdef
FROM pg_index x JOIN pg_class t ON t.oid = x.indrelid JOIN pg_class i ON i.oid = x.indexrelid JOIN pg_namespace n ON n.oid = t.relnamespace

--- pg_catalog.pg_sequences
SELECT n.nspname AS schemaname, c.relname AS sequencename, pg_get_userbyid(c.relowner) AS sequenceowner, s.seqtypid::regtype AS data_type,
    s.seqstart AS start_value, s.seqmin AS min_value, s.seqmax AS max_value, s.seqincrement AS increment_by, s.seqcycle AS cycle,
    s.seqcache AS cache_size, pg_sequence_last_value(c.oid) AS last_value
FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace

--- pg_catalog.pg_user
SELECT rolname AS usename, oid AS usesysid, rolcreatedb AS usecreatedb, rolsuper AS usesuper, rolreplication AS userepl,
    rolbypassrls AS usebypassrls, rolpassword AS passwd, rolvaliduntil AS valuntil, rolconfig AS useconfig
FROM pg_roles WHERE rolcanlogin

--- information_schema.schemata
SELECT current_database()::name AS catalog_name, nspname AS schema_name, pg_get_userbyid(nspowner) AS schema_owner,
    NULL::name AS default_character_set_catalog, NULL::name AS default_character_set_schema, NULL::name AS default_character_set_name,
    NULL::varchar AS sql_path
FROM pg_namespace WHERE has_schema_privilege(oid, 'CREATE, USAGE') OR pg_has_role(nspowner, 'USAGE')

--- information_schema.tables
SELECT current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name,
    (CASE WHEN c.relpersistence = 't' THEN 'LOCAL TEMPORARY' WHEN c.relkind = 'v' THEN 'VIEW' ELSE 'BASE TABLE' END)::varchar AS table_type,
    NULL::name AS self_referencing_column_name, NULL::varchar AS reference_generation, NULL::name AS user_defined_type_catalog,
    NULL::name AS user_defined_type_schema, NULL::name AS user_defined_type_name,
    (CASE WHEN c.relkind = 'v' THEN 'NO' ELSE 'YES' END)::varchar AS is_insertable_into, 'NO'::varchar AS is_typed, NULL::varchar AS commit_action
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v') AND (pg_has_role(c.relowner, 'USAGE') OR has_table_privilege(c.oid, 'DELETE, TRUNCATE, TRIGGER')
    OR has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE, REFERENCES'))

--- information_schema.views
SELECT current_database()::name AS table_catalog, schemaname AS table_schema, viewname AS table_name, definition::varchar AS view_definition
FROM pg_views WHERE pg_has_role(viewowner, 'USAGE')

--- information_schema.columns
SELECT current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name, a.attname AS column_name,
    a.attnum::int AS ordinal_position, (CASE WHEN a.attgenerated = '' THEN d.adbin::text END)::varchar AS column_default,
    (CASE WHEN a.attnotnull THEN 'NO' ELSE 'YES' END)::varchar AS is_nullable,
    (CASE WHEN t.typcategory = 'A' THEN 'ARRAY' WHEN tn.nspname = 'pg_catalog' THEN format_type(t.oid, NULL) ELSE 'USER-DEFINED' END)::varchar AS data_type,
    CASE WHEN t.typname IN ('bpchar', 'varchar') THEN nullif(a.atttypmod, -1) - 4 END AS character_maximum_length,
    CASE WHEN t.typname IN ('bpchar', 'varchar', 'text') THEN coalesce((nullif(a.atttypmod, -1) - 4) * 4, 1 << 30) END AS character_octet_length,
    CASE t.typname WHEN 'int2' THEN 16 WHEN 'int4' THEN 32 WHEN 'int8' THEN 64 WHEN 'float4' THEN 24 WHEN 'float8' THEN 53
        WHEN 'numeric' THEN (nullif(a.atttypmod, -1) - 4) >> 16 END AS numeric_precision,
    CASE WHEN t.typname IN ('int2', 'int4', 'int8', 'float4', 'float8') THEN 2 WHEN t.typname = 'numeric' THEN 10 END AS numeric_precision_radix,
    CASE WHEN t.typname IN ('int2', 'int4', 'int8') THEN 0 WHEN t.typname = 'numeric' THEN (nullif(a.atttypmod, -1) - 4) & 65535 END AS numeric_scale,
    CASE WHEN t.typname = 'date' THEN 0 WHEN t.typname IN ('time', 'timetz', 'timestamp', 'timestamptz', 'interval')
        THEN coalesce(nullif(a.atttypmod, -1) & 65535, 6) END AS datetime_precision,
    NULL::varchar AS interval_type, NULL::int AS interval_precision, NULL::name AS character_set_catalog, NULL::name AS character_set_schema,
    NULL::name AS character_set_name, NULL::name AS collation_catalog, NULL::name AS collation_schema,
    (SELECT collname FROM pg_collation WHERE oid = a.attcollation AND oid <> 100) AS collation_name,
    CASE WHEN own.typtype = 'd' THEN current_database()::name END AS domain_catalog,
    CASE WHEN own.typtype = 'd' THEN own_schema.nspname END AS domain_schema, CASE WHEN own.typtype = 'd' THEN own.typname END AS domain_name,
    current_database()::name AS udt_catalog, tn.nspname AS udt_schema, t.typname AS udt_name, NULL::name AS scope_catalog,
    NULL::name AS scope_schema, NULL::name AS scope_name, NULL::int AS maximum_cardinality, a.attnum::text::name AS dtd_identifier,
    'NO'::varchar AS is_self_referencing, (CASE WHEN a.attidentity = '' THEN 'NO' ELSE 'YES' END)::varchar AS is_identity,
    (CASE a.attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END)::varchar AS identity_generation,
    s.seqstart::varchar AS identity_start, s.seqincrement::varchar AS identity_increment, s.seqmax::varchar AS identity_maximum,
    s.seqmin::varchar AS identity_minimum, (CASE WHEN s.seqcycle THEN 'YES' ELSE 'NO' END)::varchar AS identity_cycle,
    (CASE WHEN a.attgenerated = '' THEN 'NEVER' ELSE 'ALWAYS' END)::varchar AS is_generated,
    (CASE WHEN a.attgenerated <> '' THEN d.adbin::text END)::varchar AS generation_expression,
    (CASE WHEN c.relkind = 'v' THEN 'NO' ELSE 'YES' END)::varchar AS is_updatable
FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_type own ON own.oid = a.atttypid JOIN pg_namespace own_schema ON own_schema.oid = own.typnamespace
    JOIN pg_type t ON t.oid = CASE WHEN own.typtype = 'd' THEN own.typbasetype ELSE own.oid END JOIN pg_namespace tn ON tn.oid = t.typnamespace
    LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    LEFT JOIN (pg_depend p JOIN pg_sequence s ON s.seqrelid = p.objid AND p.deptype = 'i') ON p.refobjid = a.attrelid AND p.refobjsubid = a.attnum
WHERE c.relkind IN ('r', 'p', 'v') AND a.attnum > 0 AND CASE WHEN a.attisdropped THEN false
    ELSE (pg_has_role(c.relowner, 'USAGE') OR has_column_privilege(c.oid, a.attnum, 'SELECT, INSERT, UPDATE, REFERENCES')) END

--- information_schema.sequences
SELECT current_database()::name AS sequence_catalog, n.nspname AS sequence_schema, c.relname AS sequence_name,
    format_type(s.seqtypid, NULL)::varchar AS data_type, t.typlen * 8 AS numeric_precision, 2 AS numeric_precision_radix, 0 AS numeric_scale,
    s.seqstart::varchar AS start_value, s.seqmin::varchar AS minimum_value, s.seqmax::varchar AS maximum_value,
    s.seqincrement::varchar AS increment, (CASE WHEN s.seqcycle THEN 'YES' ELSE 'NO' END)::varchar AS cycle_option
FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_type t ON t.oid = s.seqtypid
WHERE NOT EXISTS (SELECT FROM pg_depend p WHERE p.objid = c.oid AND p.deptype = 'i')
    AND (pg_has_role(c.relowner, 'USAGE') OR has_sequence_privilege(c.oid, 'SELECT, UPDATE, USAGE'))

--- information_schema.table_constraints
SELECT current_database()::name AS constraint_catalog, n.nspname AS constraint_schema, k.conname AS constraint_name,
    current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name,
    (CASE k.contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' WHEN 'f' THEN 'FOREIGN KEY' ELSE 'CHECK' END)::varchar AS constraint_type,
    (CASE WHEN k.condeferrable THEN 'YES' ELSE 'NO' END)::varchar AS is_deferrable,
    (CASE WHEN k.condeferred THEN 'YES' ELSE 'NO' END)::varchar AS initially_deferred, (CASE WHEN k.conenforced THEN 'YES' ELSE 'NO' END)::varchar AS enforced,
    (CASE WHEN k.contype <> 'u' THEN NULL WHEN x.indnullsnotdistinct THEN 'NO' ELSE 'YES' END)::varchar AS nulls_distinct
FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_index x ON x.indexrelid = k.conindid
WHERE k.contype <> 'x' AND (pg_has_role(c.relowner, 'USAGE') OR has_any_column_privilege(c.oid, 'INSERT, UPDATE, REFERENCES'))

--- information_schema.check_constraints
SELECT current_database()::name AS constraint_catalog, n.nspname AS constraint_schema, k.conname AS constraint_name,
    coalesce(k.conbin::text, a.attname || ' IS NOT NULL')::varchar AS check_clause
FROM pg_constraint k JOIN pg_namespace n ON n.oid = k.connamespace LEFT JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = k.conkey[1]
WHERE k.contype IN ('c', 'n')

--- information_schema.key_column_usage
SELECT current_database()::name AS constraint_catalog, n.nspname AS constraint_schema, k.conname AS constraint_name,
    current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name, a.attname AS column_name,
    key.place::int AS ordinal_position,
    CASE WHEN k.contype = 'f' THEN array_position(x.indkey::int2[], k.confkey[key.place::int]) + 1 END AS position_in_unique_constraint
FROM pg_constraint k CROSS JOIN unnest(k.conkey) WITH ORDINALITY key (number, place)
    JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = key.number LEFT JOIN pg_index x ON x.indexrelid = k.conindid
WHERE k.contype IN ('p', 'u', 'f') AND (pg_has_role(c.relowner, 'USAGE') OR has_column_privilege(c.oid, a.attnum, 'SELECT, INSERT, UPDATE, REFERENCES'))

--- information_schema.constraint_column_usage
SELECT current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name, a.attname AS column_name,
    current_database()::name AS constraint_catalog, own.nspname AS constraint_schema, k.conname AS constraint_name
FROM pg_constraint k CROSS JOIN unnest(coalesce(k.confkey, k.conkey)) key (number)
    JOIN pg_class c ON c.oid = CASE WHEN k.contype = 'f' THEN k.confrelid ELSE k.conrelid END
    JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_namespace own ON own.oid = k.connamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = key.number

--- information_schema.referential_constraints
WITH rule (code, name) AS (VALUES ('a', 'NO ACTION'), ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT'))
SELECT current_database()::name AS constraint_catalog, n.nspname AS constraint_schema, k.conname AS constraint_name,
    CASE WHEN target.oid IS NOT NULL THEN current_database()::name END AS unique_constraint_catalog,
    target_schema.nspname AS unique_constraint_schema, target.conname AS unique_constraint_name,
    (CASE WHEN k.confmatchtype = 'f' THEN 'FULL' ELSE 'NONE' END)::varchar AS match_option,
    on_update.name::varchar AS update_rule, on_delete.name::varchar AS delete_rule
FROM pg_constraint k JOIN pg_namespace n ON n.oid = k.connamespace
    JOIN rule on_update ON on_update.code = k.confupdtype::text JOIN rule on_delete ON on_delete.code = k.confdeltype::text
    LEFT JOIN pg_constraint target ON target.oid = k.conindid AND target.contype IN ('p', 'u')
    LEFT JOIN pg_namespace target_schema ON target_schema.oid = target.connamespace
WHERE k.contype = 'f'

--- pg_catalog.pg_stat_activity
SELECT database_id::oid AS datid, database_name::name AS datname, pid::int4 AS pid, NULL::int4 AS leader_pid,
  role_id::oid AS usesysid, role_name::name AS usename, application_name, client_address AS client_addr,
  NULL::text AS client_hostname, client_port::int4 AS client_port, backend_start, xact_start, query_start,
  NULL::timestamptz AS state_change, NULL::text AS wait_event_type, NULL::text AS wait_event, state,
  NULL::xid AS backend_xid, NULL::xid AS backend_xmin, NULL::int8 AS query_id, query, 'client backend' AS backend_type
FROM sys.sessions
