--- search_path
SELECT SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA') FROM dual
--- view_stamps
SELECT owner, object_name, object_type, TO_CHAR(last_ddl_time, 'YYYYMMDDHH24MISS')
FROM all_objects WHERE object_type IN ('VIEW', 'MATERIALIZED VIEW', 'SYNONYM') AND owner IN (OWN_SCHEMAS) AND TARGET(object_name)
--- incoming_keys
SELECT f.owner, f.table_name, f.constraint_name, t.owner, t.table_name, t.constraint_name
FROM all_constraints f JOIN all_constraints t ON t.owner = f.r_owner AND t.constraint_name = f.r_constraint_name
WHERE f.constraint_type = 'R' AND f.owner IN (OWN_SCHEMAS) AND (TARGET(t.table_name) OR TARGET(f.table_name))
--- tables
SELECT t.owner, t.table_name, 'table', NULL,
  (SELECT LISTAGG('"' || k.column_name || '"', ' ') WITHIN GROUP (ORDER BY k.column_position)
    FROM all_part_key_columns k WHERE k.owner = t.owner AND k.name = t.table_name AND k.object_type LIKE 'TABLE%')
  || (SELECT LISTAGG(' "' || k.column_name || '"') WITHIN GROUP (ORDER BY k.column_position)
    FROM all_subpart_key_columns k WHERE k.owner = t.owner AND k.name = t.table_name AND k.object_type LIKE 'TABLE%')
FROM all_tables t
WHERE t.owner IN (OWN_SCHEMAS) AND t.nested = 'NO' AND t.secondary = 'N' AND t.dropped = 'NO' AND t.iot_name IS NULL
  AND t.table_name NOT LIKE 'MLOG$%' AND t.table_name NOT LIKE 'RUPD$%' AND ONLY(t.table_name)
--- tables
SELECT owner, view_name, 'view', text FROM all_views WHERE owner IN (OWN_SCHEMAS) AND ONLY(view_name)
--- tables
SELECT owner, mview_name, 'materialized', query FROM all_mviews WHERE owner IN (OWN_SCHEMAS) AND ONLY(mview_name)
--- tables
SELECT owner, synonym_name, 'view', 'SELECT * FROM "' || table_owner || '"."' || table_name || '"'
FROM all_synonyms WHERE owner IN (OWN_SCHEMAS) AND db_link IS NULL AND ONLY(synonym_name)
--- births
SELECT owner, object_name, object_id, 1
FROM all_objects WHERE object_type = 'TABLE' AND owner IN (OWN_SCHEMAS) AND ONLY(object_name)
--- columns
SELECT n.owner, n.name, c.column_name,
  c.data_type || CASE
    WHEN c.char_length > 0 THEN '(' || c.char_length || ')'
    WHEN c.data_type = 'NUMBER' AND c.data_precision IS NOT NULL THEN '(' || c.data_precision || ',' || c.data_scale || ')' END,
  DECODE(c.nullable, 'Y', 1, 0), DECODE(c.virtual_column, 'YES', ' '), DECODE(c.hidden_column, 'YES', 1, 0),
  NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
  -- A default is a LONG, which no condition can search.
  CASE WHEN c.identity_column = 'YES' OR c.default_length > 8 THEN 1 ELSE 0 END
FROM (
  SELECT DISTINCT owner, object_name AS name, owner AS table_owner, object_name AS table_name
  FROM all_objects WHERE object_type IN ('TABLE', 'VIEW')
  UNION ALL
  SELECT owner, synonym_name, table_owner, table_name FROM all_synonyms WHERE db_link IS NULL
) n JOIN all_tab_cols c ON c.owner = n.table_owner AND c.table_name = n.table_name
WHERE n.owner IN (OWN_SCHEMAS) AND c.user_generated = 'YES' AND ONLY(n.name)
ORDER BY n.owner, n.name, c.column_id, c.internal_column_id
--- generated
SELECT owner, table_name, column_name, data_default
FROM all_tab_cols WHERE virtual_column = 'YES' AND owner IN (OWN_SCHEMAS) AND ONLY(table_name)
--- indexes
SELECT i.table_owner, i.table_name, i.index_name,
  CASE WHEN k.column_name NOT LIKE 'SYS\_NC%$' ESCAPE '\' THEN k.column_name END, NULL, DECODE(i.uniqueness, 'UNIQUE', 1, 0),
  (SELECT COUNT(*) FROM all_constraints p
    WHERE p.owner = i.table_owner AND p.table_name = i.table_name AND p.index_name = i.index_name AND p.constraint_type = 'P'),
  DECODE(i.index_type, 'IOT - TOP', 1, 0)
FROM all_indexes i JOIN all_ind_columns k ON k.index_owner = i.owner AND k.index_name = i.index_name
WHERE i.table_owner IN (OWN_SCHEMAS) AND ONLY(i.table_name)
ORDER BY i.index_name, k.column_position
--- indexes
SELECT table_owner, table_name, index_name, NULL, column_expression
FROM all_ind_expressions WHERE table_owner IN (OWN_SCHEMAS) AND ONLY(table_name)
ORDER BY index_name, column_position
--- foreign_keys
SELECT f.owner, f.table_name, f.constraint_name, k.column_name, t.owner, t.table_name, t.column_name
FROM all_constraints f
  JOIN all_cons_columns k ON k.owner = f.owner AND k.constraint_name = f.constraint_name
  JOIN all_cons_columns t ON t.owner = f.r_owner AND t.constraint_name = f.r_constraint_name AND t.position = k.position
WHERE f.constraint_type = 'R' AND f.owner IN (OWN_SCHEMAS) AND ONLY(f.table_name)
ORDER BY f.constraint_name, k.position
--- on_delete
SELECT owner, table_name, constraint_name, delete_rule
FROM all_constraints WHERE delete_rule <> 'NO ACTION' AND owner IN (OWN_SCHEMAS) AND ONLY(table_name)
--- policies
SELECT object_owner, object_name, NULL FROM all_policies WHERE object_owner IN (OWN_SCHEMAS) AND ONLY(object_name)
--- checks
SELECT owner, table_name, search_condition
FROM all_constraints WHERE constraint_type = 'C' AND owner IN (OWN_SCHEMAS) AND ONLY(table_name)
ORDER BY constraint_name
--- functions
SELECT owner, object_name FROM all_objects WHERE object_type = 'FUNCTION' AND owner IN (OWN_SCHEMAS) AND TARGET(object_name)
