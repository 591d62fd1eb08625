--- search_path
SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))
--- view_stamps
SELECT n.nspname::text, c.relname::text, VIEW_VERSION
FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_class c ON c.oid = r.ev_class
  JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE OWN_RULE AND USER_SCHEMA AND TARGET(c.relname)
UNION ALL
SELECT p.polrelid::int8::text, p.polname::text, POLICY_VERSION FROM pg_catalog.pg_policy p WHERE TARGET(p.polname)
UNION ALL
SELECT inhparent::int8::text, '', sum(inhrelid::int8)::text FROM pg_catalog.pg_inherits WHERE TARGET('') GROUP BY inhparent
--- incoming_keys
SELECT f.oid::int8, f.conrelid::int8, f.confrelid::int8
FROM pg_catalog.pg_constraint f JOIN pg_catalog.pg_class c ON c.oid = f.confrelid
  JOIN pg_catalog.pg_class r ON r.oid = f.conrelid
WHERE f.contype = 'f' AND (TARGET(c.relname) OR TARGET(r.relname))
--- tables
SELECT n.nspname, c.relname, CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized' ELSE 'table' END,
  CASE WHEN c.relkind IN ('v', 'm') THEN pg_catalog.pg_get_viewdef(c.oid) END,
  CASE WHEN c.relkind = 'p' THEN pg_catalog.pg_get_partkeydef(c.oid) END
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND USER_SCHEMA AND ONLY(c.relname)
--- columns
SELECT n.nspname, c.relname, a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
  CASE WHEN GENERATED THEN coalesce(pg_catalog.pg_get_expr(d.adbin, d.adrelid), '') END, HIDDEN,
  a.attlen = -1 AND a.attstorage = 'p', a.attlen, c.oid::int8, a.attnum, a.attcollation::int8 NOT IN (0, 100, 950),
  (SELECT pg_catalog.format_type(coalesce(v.typbasetype, u.typbasetype, t.typbasetype), coalesce(v.typtypmod, u.typtypmod, t.typtypmod))
    FROM pg_catalog.pg_type t LEFT JOIN pg_catalog.pg_type u ON u.oid = t.typbasetype AND u.typtype = 'd'
      LEFT JOIN pg_catalog.pg_type v ON v.oid = u.typbasetype AND v.typtype = 'd'
    WHERE t.oid = a.atttypid AND t.typtype = 'd'),
  NULL, VIRTUAL, NULL, NULL, NULL, NULL,
  a.attidentity::text IN ('a', 'd') OR a.atttypid <> 'pg_catalog.uuid'::pg_catalog.regtype AND CASE
    WHEN GENERATED THEN false
    WHEN d.oid IS NOT NULL THEN pg_catalog.pg_get_expr(d.adbin, d.adrelid) LIKE '%nextval(%'
      OR EXISTS (SELECT 1 FROM pg_catalog.pg_depend p WHERE p.classid = 'pg_catalog.pg_attrdef'::pg_catalog.regclass
        AND p.objid = d.oid AND p.refclassid = 'pg_catalog.pg_proc'::pg_catalog.regclass)
    WHEN a.atttypid::int8 > 16383 THEN (SELECT t.typdefault LIKE '%(%' FROM pg_catalog.pg_type t WHERE t.oid = a.atttypid) END
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
  LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND USER_SCHEMA AND ONLY(c.relname)
ORDER BY c.oid, a.attnum
--- holds_names
WITH RECURSIVE typed AS (
  SELECT n.nspname, c.relname, a.attname, a.atttypid
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND a.atttypid::int8 > 2000
  WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND USER_SCHEMA AND ONLY(c.relname)
), parts (whole, part) AS (
  SELECT DISTINCT atttypid, atttypid FROM typed
  UNION
  NEXT_PARTS
)
SELECT nspname, relname, attname FROM typed
WHERE atttypid IN (SELECT whole FROM parts JOIN pg_catalog.pg_type t ON t.oid = part WHERE t.typname IN NAMING_TYPES)
--- indexes
SELECT n.nspname, c.relname, x.relname, a.attname,
  CASE WHEN k.place = 1 AND (i.indexprs IS NOT NULL OR i.indpred IS NOT NULL)
    THEN pg_catalog.pg_get_indexdef(i.indexrelid) END,
  i.indisunique OR i.indisexclusion, i.indisprimary AND i.indisvalid, CLUSTERED, false, NULLS_COLLIDE,
  (SELECT m.amname FROM pg_catalog.pg_am m WHERE m.oid = x.relam),
  i.indisexclusion OR i.indcollation[k.place::int - 1] <> a.attcollation, NOT i.indisvalid
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_index i ON i.indrelid = c.oid
  JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid
  CROSS JOIN LATERAL pg_catalog.unnest(i.indkey::int2[]) WITH ORDINALITY AS k (attnum, place)
  LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum
WHERE k.place <= KEY_COLUMNS AND USER_SCHEMA AND ONLY(c.relname)
ORDER BY c.oid, x.relname, k.place
--- included
SELECT n.nspname, c.relname, x.relname, a.attname
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_index i ON i.indrelid = c.oid AND i.indnatts > KEY_COLUMNS
  JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid
  JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY (i.indkey::int2[])
WHERE USER_SCHEMA AND ONLY(c.relname)
ORDER BY c.oid, x.relname, a.attnum
--- foreign_keys
SELECT n.nspname, c.relname, f.conname, a.attname, tn.nspname, t.relname, ta.attname
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_constraint f ON f.conrelid = c.oid AND f.contype = 'f'
  JOIN pg_catalog.pg_class t ON t.oid = f.confrelid
  JOIN pg_catalog.pg_namespace tn ON tn.oid = t.relnamespace
  CROSS JOIN LATERAL pg_catalog.unnest(f.conkey) WITH ORDINALITY AS k (attnum, place)
  JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum
  JOIN pg_catalog.pg_attribute ta ON ta.attrelid = t.oid AND ta.attnum = f.confkey[k.place::int]
WHERE USER_SCHEMA AND ONLY(c.relname)
ORDER BY c.oid, f.conname, k.place
--- on_delete
SELECT n.nspname, c.relname, f.conname, CASE f.confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' ELSE 'SET DEFAULT' END
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_constraint f ON f.conrelid = c.oid AND f.contype = 'f' AND f.confdeltype IN ('c', 'n', 'd')
WHERE USER_SCHEMA AND ONLY(c.relname)
--- policies
SELECT n.nspname, c.relname, pg_catalog.pg_get_expr(p.polqual, c.oid)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_policy p ON p.polrelid = c.oid AND p.polqual IS NOT NULL
WHERE c.relrowsecurity AND USER_SCHEMA AND ONLY(c.relname)
ORDER BY c.oid, p.polname
--- row_security
SELECT n.nspname, c.relname, BINDS_ACCOUNT
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relrowsecurity AND USER_SCHEMA AND ONLY(c.relname)
--- checks
SELECT n.nspname, c.relname, pg_catalog.pg_get_constraintdef(k.oid)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_constraint k ON k.conrelid = c.oid AND k.contype = 'c'
WHERE USER_SCHEMA AND ONLY(c.relname)
ORDER BY c.oid, k.conname
--- checks
SELECT n.nspname, c.relname, pg_catalog.pg_get_expr(p.polwithcheck, c.oid)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_policy p ON p.polrelid = c.oid AND p.polwithcheck IS NOT NULL
    AND (p.polcmd <> 'a' OR pg_catalog.pg_get_expr(p.polwithcheck, c.oid) LIKE '%SELECT%')
WHERE c.relrowsecurity AND USER_SCHEMA AND ONLY(c.relname)
ORDER BY c.oid, p.polname
--- parents
SELECT n.nspname, c.relname, pn.nspname, p.relname
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_inherits i ON i.inhrelid = c.oid
  JOIN pg_catalog.pg_class p ON p.oid = i.inhparent
  JOIN pg_catalog.pg_namespace pn ON pn.oid = p.relnamespace
WHERE USER_SCHEMA AND ONLY(c.relname)
ORDER BY c.oid, i.inhseqno
--- remote
SELECT n.nspname, c.relname
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind = 'f' AND USER_SCHEMA AND ONLY(c.relname)
--- unmerged
SELECT n.nspname, c.relname
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind = 'v' AND c.reloptions::text LIKE '%security_barrier%' AND USER_SCHEMA AND ONLY(c.relname)
--- children
SELECT n.nspname, c.relname, pg_catalog.count(*)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_inherits i ON i.inhparent = c.oid
WHERE USER_SCHEMA AND ONLY(c.relname)
GROUP BY n.nspname, c.relname
--- has_skip_scans
SELECT pg_catalog.current_setting('server_version_num')::int >= 180000
--- names_merged_columns
SELECT pg_catalog.current_setting('server_version_num')::int >= 140000
--- functions
SELECT DISTINCT n.nspname, p.proname,
  CASE WHEN t.typtype = 'c' OR t.typname = 'record' THEN 'row' WHEN t.typcategory = 'C' OR t.typtype = 'p' AND t.typname ~ '^any' THEN 'any' END,
  pg_catalog.concat_ws(' ', CASE WHEN p.proargmodes IS NOT NULL THEN pg_catalog.array_to_string(p.proargnames, ' ') END,
    (SELECT pg_catalog.string_agg(a.attname::text, ' ' ORDER BY a.attnum) FROM pg_catalog.pg_attribute a WHERE a.attrelid = t.typrelid AND a.attnum > 0))
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace LEFT JOIN pg_catalog.pg_type t ON t.oid = p.prorettype
WHERE USER_SCHEMA AND NOT OF_CITEXT AND TARGET(p.proname)
--- citext_functions
SELECT DISTINCT p.proname FROM pg_catalog.pg_proc p WHERE OF_CITEXT
--- types
WITH RECURSIVE parts (whole, part) AS (
  SELECT t.oid, t.oid
  FROM pg_catalog.pg_type t JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace
    LEFT JOIN pg_catalog.pg_type e ON e.oid = t.typelem
    LEFT JOIN pg_catalog.pg_class c ON c.oid = CASE WHEN e.oid IS NULL THEN t.typrelid ELSE e.typrelid END
  WHERE USER_SCHEMA AND (c.oid IS NULL OR c.relkind = 'c')
  UNION
  NEXT_PARTS
)
SELECT n.nspname, w.typname
FROM parts p JOIN pg_catalog.pg_type w ON w.oid = p.whole JOIN pg_catalog.pg_type t ON t.oid = p.part
  LEFT JOIN pg_catalog.pg_class c ON c.oid = t.typrelid JOIN pg_catalog.pg_namespace n ON n.oid = w.typnamespace
GROUP BY n.nspname, w.typname
HAVING pg_catalog.bool_and(coalesce(c.relkind = 'c', t.typname NOT IN NAMING_TYPES))
--- composite_fields
SELECT DISTINCT f.name, f.schema, f.function FROM (
  SELECT a.attname::text AS name, '' AS schema, '' AS function
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
  WHERE c.relkind = 'c' AND USER_SCHEMA
  UNION ALL
  SELECT a.attname::text, n.nspname::text, p.proname::text
  FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
    JOIN pg_catalog.pg_type t ON t.oid = p.prorettype
    JOIN pg_catalog.pg_attribute a ON a.attrelid = t.typrelid AND a.attnum > 0 AND NOT a.attisdropped
  WHERE USER_SCHEMA
  UNION ALL
  SELECT pg_catalog.unnest(p.proargnames), n.nspname::text, p.proname::text
  FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
  WHERE USER_SCHEMA
) f
WHERE NOT EXISTS (SELECT 1 FROM pg_catalog.pg_proc p WHERE p.proname = f.name::name)
  AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_type t WHERE t.typname = f.name::name AND t.typelem <> 0)
--- enums
SELECT t.typname FROM pg_catalog.pg_type t GROUP BY t.typname HAVING pg_catalog.bool_and(t.typtype = 'e')
