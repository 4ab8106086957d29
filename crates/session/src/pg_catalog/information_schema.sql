-- The views of information_schema. Each starts at a line with its name.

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
    (CASE WHEN c.relkind <> 'v' OR pg_relation_is_updatable(c.oid, false) & 8 = 8 THEN 'YES' ELSE 'NO' END)::varchar AS is_insertable_into,
    'NO'::varchar AS is_typed, NULL::varchar AS commit_action
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v') AND (pg_has_role(c.relowner, 'USAGE') OR has_table_privilege(c.oid, 'DELETE, TRUNCATE, TRIGGER')
    OR has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE, REFERENCES'))

--- information_schema.views
SELECT current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name,
    (CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN pg_get_viewdef(c.oid) END)::varchar AS view_definition,
    (CASE WHEN 'check_option=cascaded' = ANY (c.reloptions) THEN 'CASCADED'
        WHEN 'check_option=local' = ANY (c.reloptions) THEN 'LOCAL' ELSE 'NONE' END)::varchar AS check_option,
    (CASE WHEN pg_relation_is_updatable(c.oid, false) & 4 = 4 THEN 'YES' ELSE 'NO' END)::varchar AS is_updatable,
    (CASE WHEN pg_relation_is_updatable(c.oid, false) & 8 = 8 THEN 'YES' ELSE 'NO' END)::varchar AS is_insertable_into,
    'NO'::varchar AS is_trigger_updatable, 'NO'::varchar AS is_trigger_deletable, 'NO'::varchar AS is_trigger_insertable_into
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind = 'v' AND (pg_has_role(c.relowner, 'USAGE') OR has_table_privilege(c.oid, 'DELETE, TRUNCATE, TRIGGER')
    OR has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE, REFERENCES'))

--- information_schema.columns
SELECT current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name, a.attname AS column_name,
    a.attnum::int AS ordinal_position, (CASE WHEN a.attgenerated = '' THEN d.adbin::text END)::varchar AS column_default,
    (CASE WHEN a.attnotnull THEN 'NO' ELSE 'YES' END)::varchar AS is_nullable,
    (CASE WHEN t.typcategory = 'A' THEN 'ARRAY' WHEN tn.nspname = 'pg_catalog' THEN format_type(t.oid, NULL) ELSE 'USER-DEFINED' END)::varchar AS data_type,
    CASE WHEN t.typname IN ('bpchar', 'varchar') THEN nullif(a.atttypmod, -1) - 4
        WHEN t.typname IN ('bit', 'varbit') THEN nullif(a.atttypmod, -1) END AS character_maximum_length,
    CASE WHEN t.typname IN ('bpchar', 'varchar', 'text') THEN coalesce((nullif(a.atttypmod, -1) - 4) * 4, 1 << 30) END AS character_octet_length,
    CASE t.typname WHEN 'int2' THEN 16 WHEN 'int4' THEN 32 WHEN 'int8' THEN 64 WHEN 'float4' THEN 24 WHEN 'float8' THEN 53
        WHEN 'numeric' THEN (nullif(a.atttypmod, -1) - 4) >> 16 END AS numeric_precision,
    CASE WHEN t.typname IN ('int2', 'int4', 'int8', 'float4', 'float8') THEN 2 WHEN t.typname = 'numeric' THEN 10 END AS numeric_precision_radix,
    CASE WHEN t.typname IN ('int2', 'int4', 'int8') THEN 0 WHEN t.typname = 'numeric' THEN (nullif(a.atttypmod, -1) - 4) & 65535 END AS numeric_scale,
    CASE WHEN t.typname = 'date' THEN 0 WHEN t.typname IN ('time', 'timetz', 'timestamp', 'timestamptz', 'interval')
        THEN coalesce(nullif(a.atttypmod, -1) & 65535, 6) END AS datetime_precision,
    CASE WHEN t.typname = 'interval' THEN upper(nullif(substring(format_type(t.oid, a.atttypmod) FROM '^interval (.*)'), ''))::varchar END AS interval_type,
    NULL::int AS interval_precision, NULL::name AS character_set_catalog, NULL::name AS character_set_schema,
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
    (CASE WHEN c.relkind <> 'v' OR pg_column_is_updatable(c.oid, a.attnum, false) THEN 'YES' ELSE 'NO' END)::varchar AS is_updatable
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

--- information_schema.information_schema_catalog_name
SELECT current_database()::name AS catalog_name

--- information_schema.character_sets
SELECT NULL::name AS character_set_catalog, NULL::name AS character_set_schema, 'UTF8'::name AS character_set_name,
    'UCS'::name AS character_repertoire, 'UTF8'::name AS form_of_use, current_database()::name AS default_collate_catalog,
    NULL::name AS default_collate_schema, NULL::name AS default_collate_name

--- information_schema.collations
SELECT current_database()::name AS collation_catalog, n.nspname AS collation_schema, c.collname AS collation_name, 'NO PAD'::varchar AS pad_attribute
FROM pg_collation c JOIN pg_namespace n ON n.oid = c.collnamespace

--- information_schema.enabled_roles
SELECT rolname AS role_name FROM pg_roles WHERE pg_has_role(oid, 'USAGE')

--- information_schema.applicable_roles
SELECT pg_get_userbyid(member) AS grantee, pg_get_userbyid(roleid) AS role_name, (CASE WHEN admin_option THEN 'YES' ELSE 'NO' END)::varchar AS is_grantable
FROM pg_auth_members WHERE pg_has_role(member, 'USAGE')

--- information_schema.table_privileges
SELECT pg_get_userbyid(g.grantor) AS grantor, CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(g.grantee) END AS grantee,
    current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name, g.privilege_type::varchar,
    (CASE WHEN g.is_grantable OR g.grantee = c.relowner THEN 'YES' ELSE 'NO' END)::varchar AS is_grantable,
    (CASE WHEN g.privilege_type = 'SELECT' THEN 'YES' ELSE 'NO' END)::varchar AS with_hierarchy
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) g
WHERE c.relkind IN ('r', 'p', 'v') AND g.privilege_type <> 'MAINTAIN'
    AND (g.grantee = 0 OR pg_has_role(g.grantor, 'USAGE') OR pg_has_role(g.grantee, 'USAGE'))

--- information_schema.role_table_grants
SELECT * FROM information_schema.table_privileges WHERE grantee <> 'PUBLIC' OR pg_has_role(grantor, 'USAGE')

--- information_schema.column_privileges
SELECT DISTINCT pg_get_userbyid(g.grantor) AS grantor, CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(g.grantee) END AS grantee,
    current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name, a.attname AS column_name,
    g.privilege_type::varchar, (CASE WHEN g.is_grantable OR g.grantee = c.relowner THEN 'YES' ELSE 'NO' END)::varchar AS is_grantable
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid,
    aclexplode(coalesce(c.relacl, acldefault('r', c.relowner)) || a.attacl) g
WHERE c.relkind IN ('r', 'p', 'v') AND NOT a.attisdropped AND g.privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'REFERENCES')
    AND (g.grantee = 0 OR pg_has_role(g.grantor, 'USAGE') OR pg_has_role(g.grantee, 'USAGE'))

--- information_schema.role_column_grants
SELECT * FROM information_schema.column_privileges WHERE grantee <> 'PUBLIC' OR pg_has_role(grantor, 'USAGE')

--- information_schema.usage_privileges
SELECT pg_get_userbyid(g.grantor) AS grantor, CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(g.grantee) END AS grantee,
    current_database()::name AS object_catalog, n.nspname AS object_schema, c.relname AS object_name, 'SEQUENCE'::varchar AS object_type,
    g.privilege_type::varchar, (CASE WHEN g.is_grantable OR g.grantee = c.relowner THEN 'YES' ELSE 'NO' END)::varchar AS is_grantable
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, aclexplode(coalesce(c.relacl, acldefault('s', c.relowner))) g
WHERE c.relkind = 'S' AND g.privilege_type = 'USAGE' AND (g.grantee = 0 OR pg_has_role(g.grantor, 'USAGE') OR pg_has_role(g.grantee, 'USAGE'))

--- information_schema.constraint_table_usage
SELECT current_database()::name AS table_catalog, n.nspname AS table_schema, c.relname AS table_name,
    current_database()::name AS constraint_catalog, own.nspname AS constraint_schema, k.conname AS constraint_name
FROM pg_constraint k JOIN pg_class c ON c.oid = CASE WHEN k.contype = 'f' THEN k.confrelid ELSE k.conrelid END
    JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_namespace own ON own.oid = k.connamespace
WHERE k.contype IN ('p', 'u', 'f') AND pg_has_role(c.relowner, 'USAGE')

--- information_schema.view_table_usage
SELECT DISTINCT current_database()::name AS view_catalog, own.nspname AS view_schema, v.relname AS view_name,
    current_database()::name AS table_catalog, n.nspname AS table_schema, t.relname AS table_name
FROM pg_class v JOIN pg_namespace own ON own.oid = v.relnamespace JOIN pg_depend d ON d.objid = v.oid AND d.deptype = 'n'
    JOIN pg_class t ON t.oid = d.refobjid JOIN pg_namespace n ON n.oid = t.relnamespace
WHERE v.relkind = 'v' AND t.relkind IN ('r', 'p', 'v') AND pg_has_role(t.relowner, 'USAGE')

--- information_schema.domains
SELECT current_database()::name AS domain_catalog, n.nspname AS domain_schema, d.typname AS domain_name,
    (CASE WHEN t.typcategory = 'A' THEN 'ARRAY' WHEN tn.nspname = 'pg_catalog' THEN format_type(t.oid, NULL) ELSE 'USER-DEFINED' END)::varchar AS data_type,
    CASE WHEN t.typname IN ('bpchar', 'varchar') THEN nullif(d.typtypmod, -1) - 4 END AS character_maximum_length,
    CASE WHEN t.typname = 'numeric' THEN (nullif(d.typtypmod, -1) - 4) >> 16 END AS numeric_precision,
    CASE WHEN t.typname = 'numeric' THEN (nullif(d.typtypmod, -1) - 4) & 65535 END AS numeric_scale,
    d.typdefault::varchar AS domain_default, current_database()::name AS udt_catalog, tn.nspname AS udt_schema, t.typname AS udt_name
FROM pg_type d JOIN pg_namespace n ON n.oid = d.typnamespace JOIN pg_type t ON t.oid = d.typbasetype JOIN pg_namespace tn ON tn.oid = t.typnamespace
WHERE d.typtype = 'd'

--- information_schema.domain_constraints
SELECT current_database()::name AS constraint_catalog, n.nspname AS constraint_schema, k.conname AS constraint_name,
    current_database()::name AS domain_catalog, n.nspname AS domain_schema, d.typname AS domain_name,
    'NO'::varchar AS is_deferrable, 'NO'::varchar AS initially_deferred
FROM pg_constraint k JOIN pg_type d ON d.oid = k.contypid JOIN pg_namespace n ON n.oid = d.typnamespace

--- information_schema.user_defined_types
SELECT current_database()::name AS user_defined_type_catalog, n.nspname AS user_defined_type_schema, c.relname AS user_defined_type_name,
    'STRUCTURED'::varchar AS user_defined_type_category, 'YES'::varchar AS is_instantiable
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind = 'c'

--- information_schema.attributes
SELECT current_database()::name AS udt_catalog, n.nspname AS udt_schema, c.relname AS udt_name, a.attname AS attribute_name,
    a.attnum::int AS ordinal_position, NULL::varchar AS attribute_default, 'YES'::varchar AS is_nullable,
    (CASE WHEN t.typcategory = 'A' THEN 'ARRAY' WHEN tn.nspname = 'pg_catalog' THEN format_type(t.oid, NULL) ELSE 'USER-DEFINED' END)::varchar AS data_type,
    current_database()::name AS attribute_udt_catalog, tn.nspname AS attribute_udt_schema, t.typname AS attribute_udt_name, a.attnum::name AS dtd_identifier
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    JOIN pg_type t ON t.oid = a.atttypid JOIN pg_namespace tn ON tn.oid = t.typnamespace
WHERE c.relkind = 'c'

--- information_schema.element_types
SELECT current_database()::name AS object_catalog, n.nspname AS object_schema, c.relname AS object_name,
    (CASE WHEN c.relkind = 'c' THEN 'USER-DEFINED TYPE' ELSE 'TABLE' END)::varchar AS object_type, a.attnum::name AS collection_type_identifier,
    (CASE WHEN tn.nspname = 'pg_catalog' THEN format_type(t.oid, NULL) ELSE 'USER-DEFINED' END)::varchar AS data_type,
    NULL::int AS character_maximum_length, NULL::int AS numeric_precision, NULL::int AS numeric_scale,
    current_database()::name AS udt_catalog, tn.nspname AS udt_schema, t.typname AS udt_name, ('a' || a.attnum)::name AS dtd_identifier
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    JOIN pg_type own ON own.oid = a.atttypid AND own.typcategory = 'A' JOIN pg_type t ON t.oid = own.typelem JOIN pg_namespace tn ON tn.oid = t.typnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'c')

--- information_schema.routines
SELECT current_database()::name AS specific_catalog, n.nspname AS specific_schema, (p.proname || '_' || p.oid)::name AS specific_name,
    current_database()::name AS routine_catalog, n.nspname AS routine_schema, p.proname AS routine_name,
    (CASE p.prokind WHEN 'f' THEN 'FUNCTION' WHEN 'p' THEN 'PROCEDURE' END)::varchar AS routine_type, format_type(p.prorettype, NULL)::varchar AS data_type,
    current_database()::name AS type_udt_catalog, 'pg_catalog'::name AS type_udt_schema, t.typname AS type_udt_name,
    'EXTERNAL'::varchar AS routine_body, p.prosrc::varchar AS routine_definition, 'INTERNAL'::varchar AS external_language,
    (CASE WHEN p.provolatile = 'i' THEN 'YES' ELSE 'NO' END)::varchar AS is_deterministic, 'INVOKER'::varchar AS security_type
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace LEFT JOIN pg_type t ON t.oid = p.prorettype

--- information_schema.parameters
SELECT current_database()::name AS specific_catalog, n.nspname AS specific_schema, (p.proname || '_' || p.oid)::name AS specific_name,
    own.place::int AS ordinal_position, 'IN'::varchar AS parameter_mode, 'NO'::varchar AS is_result, NULL::name AS parameter_name,
    format_type(own.type, NULL)::varchar AS data_type, NULL::int AS character_maximum_length, current_database()::name AS udt_catalog,
    'pg_catalog'::name AS udt_schema, t.typname AS udt_name, NULL::varchar AS parameter_default
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace CROSS JOIN unnest(p.proargtypes::oid[]) WITH ORDINALITY own (type, place)
    LEFT JOIN pg_type t ON t.oid = own.type

--- information_schema.triggers
SELECT current_database()::name AS trigger_catalog, n.nspname AS trigger_schema, t.tgname AS trigger_name, NULL::varchar AS event_manipulation,
    current_database()::name AS event_object_catalog, n.nspname AS event_object_schema, c.relname AS event_object_table, NULL::int AS action_order,
    NULL::varchar AS action_condition, NULL::varchar AS action_statement, NULL::varchar AS action_orientation, NULL::varchar AS action_timing,
    NULL::name AS action_reference_old_table, NULL::name AS action_reference_new_table, NULL::timestamptz AS created
FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace

--- information_schema.foreign_tables
SELECT current_database()::name AS foreign_table_catalog, n.nspname AS foreign_table_schema, c.relname AS foreign_table_name,
    current_database()::name AS foreign_server_catalog, s.srvname AS foreign_server_name
FROM pg_foreign_table f JOIN pg_class c ON c.oid = f.ftrelid JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_foreign_server s ON s.oid = f.ftserver
