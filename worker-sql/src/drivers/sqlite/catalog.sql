--- search_path
SELECT 'main'
--- view_stamps
SELECT sql, name FROM sqlite_schema WHERE type IN ('table', 'view') AND rootpage = 0 AND TARGET(name)
--- incoming_keys
SELECT m.name, k."from", k."table", k."to"
FROM sqlite_schema m, pragma_foreign_key_list(m.name) k
WHERE m.type = 'table' AND m.sql LIKE '%references%' AND m.sql NOT LIKE 'CREATE VIRTUAL%'
  AND (TARGET(k."table" COLLATE NOCASE) OR TARGET(m.name))
--- tables
SELECT 'main', m.name, CASE WHEN m.type = 'view' THEN 'view' WHEN m.rootpage = 0 THEN 'virtual' ELSE 'table' END, m.sql
FROM sqlite_schema m
WHERE m.type IN ('table', 'view') AND m.name NOT LIKE 'sqlite\_%' ESCAPE '\' AND ONLY(m.name)
  AND m.name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')
--- births
SELECT 'main', m.name, CASE WHEN m.rootpage <> 0 THEN m.rowid END,
  m.sql NOT LIKE 'CREATE TABLE "%' AND m.sql NOT LIKE 'CREATE VIRTUAL TABLE "%'
FROM sqlite_schema m WHERE m.type = 'table' AND ONLY(m.name)
--- columns
SELECT 'main', m.name, c.name, c.type,
  NOT c."notnull" AND CASE WHEN c.pk = 1 AND c.type LIKE 'INTEGER'
    THEN EXISTS (SELECT 1 FROM pragma_index_list(m.name) WHERE origin = 'pk') ELSE 1 END,
  CASE WHEN c.hidden IN (2, 3) THEN m.sql END, c.hidden = 1, NULL, NULL, NULL, NULL, m.sql LIKE '%collate%', NULL, NULL,
  c.hidden = 2, CASE WHEN c.hidden = 2 THEN c.type LIKE 'ANY' OR m.name NOT IN (SELECT name FROM pragma_table_list WHERE strict) END,
  NULL, NULL, NULL, CASE WHEN c.pk = 1 THEN NOT EXISTS (SELECT 1 FROM pragma_index_list(m.name) WHERE origin = 'pk') END
FROM sqlite_schema m, pragma_table_xinfo(m.name) c
WHERE m.type IN ('table', 'view') AND ONLY(m.name) AND m.name NOT IN (UNREADABLE)
ORDER BY m.name, c.cid
--- indexes
SELECT 'main', m.name, i.name, k.name, CASE WHEN k.cid = -2 OR i.partial THEN d.sql END, i."unique", i.origin = 'pk',
  i.origin = 'pk' AND d.name IS NULL, 0, 0, NULL, upper(k.coll) <> 'BINARY'
FROM sqlite_schema m, pragma_index_list(m.name) i, pragma_index_xinfo(i.name) k
  LEFT JOIN sqlite_schema d ON d.type = 'index' AND d.name = i.name
WHERE m.type = 'table' AND m.rootpage <> 0 AND k.key AND ONLY(m.name)
ORDER BY m.name, i.name, k.seqno
--- indexes
SELECT 'main', m.name, 'rowid', c.name, NULL, 1, 1, 1
FROM sqlite_schema m, pragma_table_xinfo(m.name) c
WHERE m.type = 'table' AND m.rootpage <> 0 AND c.pk = 1 AND ONLY(m.name)
  AND NOT EXISTS (SELECT 1 FROM pragma_index_list(m.name) WHERE origin = 'pk')
--- foreign_keys
SELECT 'main', m.name, f.id, f."from", 'main', f."table",
  coalesce(f."to", (SELECT name FROM pragma_table_info(f."table") WHERE pk = f.seq + 1))
FROM sqlite_schema m, pragma_foreign_key_list(m.name) f
WHERE m.type = 'table' AND m.rootpage <> 0 AND ONLY(m.name)
ORDER BY m.name, f.id, f.seq
--- on_delete
SELECT 'main', m.name, f.id, f.on_delete FROM sqlite_schema m, pragma_foreign_key_list(m.name) f
WHERE m.type = 'table' AND m.rootpage <> 0 AND f.on_delete NOT IN ('NO ACTION', 'RESTRICT') AND ONLY(m.name)
--- checks
SELECT 'main', m.name, m.sql FROM sqlite_schema m WHERE m.type = 'table' AND m.rootpage <> 0 AND ONLY(m.name)
