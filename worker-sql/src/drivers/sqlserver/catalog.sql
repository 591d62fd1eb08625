--- search_path
SELECT SCHEMA_NAME()
--- search_path
SELECT 'dbo' WHERE SCHEMA_NAME() <> 'dbo'
--- view_stamps
SELECT schema_id, name, object_id, CONVERT(varchar(30), modify_date, 126)
FROM sys.objects WHERE type IN ('V', 'SN') AND TARGET(name)
--- incoming_keys
SELECT k.parent_object_id, k.parent_column_id, k.referenced_object_id, k.referenced_column_id
FROM sys.objects o JOIN sys.foreign_key_columns k ON k.referenced_object_id = o.object_id
  LEFT JOIN sys.objects r ON r.object_id = k.parent_object_id
WHERE TARGET(o.name) OR TARGET(r.name)
--- tables
SELECT SCHEMA_NAME(o.schema_id), o.name, CASE o.type WHEN 'U' THEN 'table' ELSE 'view' END,
  COALESCE(m.definition, N'SELECT * FROM ' + y.base_object_name),
  (SELECT TOP (1) QUOTENAME(COL_NAME(k.object_id, k.column_id)) FROM sys.index_columns k
    WHERE k.object_id = o.object_id AND k.index_id <= 1 AND k.partition_ordinal = 1)
FROM sys.objects o
  LEFT JOIN sys.sql_modules m ON m.object_id = o.object_id
  LEFT JOIN sys.synonyms y ON y.object_id = o.object_id
WHERE o.type IN ('U', 'V', 'SN') AND o.is_ms_shipped = 0 AND ONLY(o.name)
--- columns
SELECT SCHEMA_NAME(o.schema_id), o.name, c.name,
  TYPE_NAME(c.user_type_id) + CASE
    WHEN TYPE_NAME(c.user_type_id) IN ('decimal', 'numeric') THEN CONCAT('(', c.precision, ',', c.scale, ')')
    WHEN TYPE_NAME(c.user_type_id) NOT IN ('char', 'varchar', 'nchar', 'nvarchar', 'binary', 'varbinary') THEN ''
    WHEN c.max_length = -1 THEN '(max)'
    ELSE CONCAT('(', c.max_length / IIF(TYPE_NAME(c.user_type_id) LIKE 'n%', 2, 1), ')') END,
  c.is_nullable, CASE WHEN c.is_computed = 1 THEN COALESCE(x.definition, '') END,
  COLUMNPROPERTY(c.object_id, c.name, 'IsHidden'), 0, NULL, o.object_id, c.column_id, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
  IIF(c.is_identity = 1 OR UPPER(OBJECT_DEFINITION(c.default_object_id)) LIKE '%NEXT VALUE FOR%', 1, 0)
FROM sys.objects o
  LEFT JOIN sys.synonyms y ON y.object_id = o.object_id AND PARSENAME(y.base_object_name, 3) IS NULL
  JOIN sys.columns c ON c.object_id = COALESCE(OBJECT_ID(y.base_object_name), o.object_id)
  LEFT JOIN sys.computed_columns x ON x.object_id = c.object_id AND x.column_id = c.column_id
WHERE o.type IN ('U', 'V', 'SN') AND o.is_ms_shipped = 0 AND ONLY(o.name)
ORDER BY o.object_id, c.column_id
--- indexes
SELECT SCHEMA_NAME(o.schema_id), o.name, i.name, COL_NAME(k.object_id, k.column_id),
  CASE WHEN i.has_filter = 1 THEN COALESCE(N'WHERE ' + i.filter_definition, N'') END, i.is_unique, i.is_primary_key, IIF(i.type = 1, 1, 0)
FROM sys.objects o
  JOIN sys.indexes i ON i.object_id = o.object_id AND i.index_id > 0 AND i.is_hypothetical = 0
  JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id AND k.key_ordinal > 0
WHERE o.is_ms_shipped = 0 AND ONLY(o.name)
ORDER BY o.object_id, i.index_id, k.key_ordinal
--- foreign_keys
SELECT SCHEMA_NAME(o.schema_id), o.name, OBJECT_NAME(k.constraint_object_id),
  COL_NAME(k.parent_object_id, k.parent_column_id),
  OBJECT_SCHEMA_NAME(k.referenced_object_id), OBJECT_NAME(k.referenced_object_id),
  COL_NAME(k.referenced_object_id, k.referenced_column_id)
FROM sys.objects o JOIN sys.foreign_key_columns k ON k.parent_object_id = o.object_id
WHERE ONLY(o.name)
ORDER BY k.constraint_object_id, k.constraint_column_id
--- on_delete
SELECT SCHEMA_NAME(o.schema_id), o.name, k.name, REPLACE(k.delete_referential_action_desc, '_', ' ')
FROM sys.objects o JOIN sys.foreign_keys k ON k.parent_object_id = o.object_id AND k.delete_referential_action > 0
WHERE ONLY(o.name)
--- policies
SELECT SCHEMA_NAME(o.schema_id), o.name, ''
FROM sys.objects o JOIN sys.security_predicates p ON p.target_object_id = o.object_id
WHERE ONLY(o.name)
--- checks
SELECT SCHEMA_NAME(o.schema_id), o.name, COALESCE(k.definition, QUOTENAME(COL_NAME(o.object_id, k.parent_column_id)))
FROM sys.objects o JOIN sys.check_constraints k ON k.parent_object_id = o.object_id
WHERE ONLY(o.name)
ORDER BY k.object_id
--- parents
SELECT SCHEMA_NAME(o.schema_id), o.name, SCHEMA_NAME(t.schema_id), t.name
FROM sys.objects o JOIN sys.tables t ON t.history_table_id = o.object_id
WHERE ONLY(o.name)
--- functions
SELECT SCHEMA_NAME(schema_id), name FROM sys.objects WHERE type IN ('FN', 'IF', 'TF', 'FS', 'FT', 'AF') AND is_ms_shipped = 0
  AND TARGET(name)
