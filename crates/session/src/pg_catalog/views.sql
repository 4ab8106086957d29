-- The views of pg_catalog that describe objects. Each starts at a line with its name.

--- pg_catalog.pg_tables
SELECT n.nspname AS schemaname, c.relname AS tablename, pg_get_userbyid(c.relowner) AS tableowner, NULL::name AS tablespace,
    c.relhasindex AS hasindexes, c.relhasrules AS hasrules, c.relhastriggers AS hastriggers, c.relrowsecurity AS rowsecurity
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p')

--- pg_catalog.pg_timezone_names
SELECT * FROM pg_timezone_names()

--- pg_catalog.pg_timezone_abbrevs
SELECT * FROM pg_timezone_abbrevs()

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

--- pg_catalog.pg_group
SELECT rolname AS groname, oid AS grosysid, ARRAY(SELECT member FROM pg_auth_members WHERE roleid = r.oid) AS grolist
FROM pg_roles r WHERE NOT rolcanlogin

--- pg_catalog.pg_policies
SELECT n.nspname AS schemaname, c.relname AS tablename, p.polname AS policyname,
    CASE WHEN p.polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END AS permissive,
    CASE WHEN p.polroles = '{0}' THEN '{public}'::name[] ELSE ARRAY(SELECT rolname FROM pg_roles WHERE oid = ANY (p.polroles) ORDER BY 1) END AS roles,
    CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END AS cmd,
    p.polqual::text AS qual, p.polwithcheck::text AS with_check
FROM pg_policy p JOIN pg_class c ON c.oid = p.polrelid JOIN pg_namespace n ON n.oid = c.relnamespace

--- pg_catalog.pg_rules
SELECT schemaname, viewname AS tablename, viewname AS rulename, definition FROM pg_views WHERE false

--- pg_catalog.pg_available_extension_versions
SELECT name, default_version AS version, installed_version IS NOT NULL AS installed, false AS superuser, true AS trusted,
    true AS relocatable, NULL::name AS schema, NULL::name[] AS requires, comment
FROM pg_available_extensions

--- pg_catalog.pg_user_mappings
SELECT m.oid AS umid, s.oid AS srvid, s.srvname, m.umuser, pg_get_userbyid(m.umuser) AS usename, NULL::text[] AS umoptions
FROM pg_user_mapping m JOIN pg_foreign_server s ON s.oid = m.umserver
