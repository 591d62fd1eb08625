-- One query a line. Each must answer as it does unguarded, headings included.
SELECT user_id, COUNT(*), total(amount) > 0 AS any, group_concat(id, '/' ORDER BY id) AS ids FROM orders GROUP BY user_id ORDER BY 1
SELECT price * 2 AS twice FROM products WHERE twice > 5000 ORDER BY twice + 0
SELECT id, sum(amount) FILTER (WHERE id > 1) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE TIES) AS s FROM orders ORDER BY id
SELECT strftime('%Y-%m', created_at) AS month, max(amount), id FROM orders GROUP BY month HAVING month > '2024-02' ORDER BY month
SELECT date(created_at, 'start of month', '+1 month') AS next, CAST(julianday(created_at) AS INT) AS day FROM orders ORDER BY id
SELECT e.id, j.value, j.key FROM events e, json_each(e.data, '$.tags') j WHERE data ->> '$.kind' IS NOT NULL ORDER BY 1, 2
SELECT name FROM products WHERE EXISTS (SELECT 1 FROM json_each('["Fan"]') WHERE value = name)
SELECT rowid AS r, NAME, 0x10 + id AS n FROM Products WHERE name NOT GLOB '[A-H]*' AND price NOT NULL AND id == id ORDER BY rowid
SELECT * FROM (SELECT * FROM products a JOIN products b ON a.price = b.price AND a.id < b.id)
SELECT * FROM products FULL JOIN (SELECT id + 10 AS id, amount FROM orders) USING (id) ORDER BY id
SELECT p.name FROM products p UNION SELECT u.name FROM users u ORDER BY p.name COLLATE NOCASE DESC LIMIT 4
SELECT a.id FROM products a JOIN orders b ON b.user_id = c.id JOIN users c ON a.price = b.amount ORDER BY 1
WITH n (i) AS NOT MATERIALIZED (VALUES (1), (2), (3)), big AS MATERIALIZED (SELECT * FROM n WHERE i > 1) SELECT * FROM big
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 4) SELECT i, (SELECT count(*) FROM cheap WHERE id > i) AS c FROM n
VALUES (1, 'a'), (2, 'b')
SELECT u.id, t.n FROM users u CROSS JOIN (SELECT 1 AS n) t ON t.n = u.id
SELECT * FROM products CROSS JOIN (SELECT 2 AS id) a USING (id) NATURAL CROSS JOIN (SELECT 450 AS price) b
SELECT floor(price / 1000.0) AS a, ceil(price) AS b, sqrt(id * id) AS c, power(id, 2) AS d, mod(id, 2) AS e FROM products WHERE name REGEXP '^[AB]' ORDER BY id
SELECT price ISNULL + 1 AS a, price NOTNULL * 2 AS b, price NOT NULL + 1 AS c FROM products ORDER BY id
SELECT top, interval, trim, settings.start FROM (SELECT 1 AS top, 2 AS interval, 3 AS trim, 4 AS start) settings
SELECT price & 0X1F AS low FROM products ORDER BY id
SELECT a.*, b.* FROM (SELECT 1 AS id, 2 AS x) a FULL JOIN (SELECT 3 AS id, 4 AS y) b USING (id) ORDER BY y
SELECT a.* FROM (SELECT 1 AS id, 2 AS x) a RIGHT JOIN products USING (id) ORDER BY products.id
SELECT products.* FROM products RIGHT JOIN (SELECT id + 100 AS id FROM orders) o USING (id) ORDER BY o.id
SELECT products.* FROM products FULL JOIN (SELECT id + 100 AS id FROM orders) o USING (id) ORDER BY o.id, products.id
SELECT trim(both) AS t FROM (SELECT name AS both FROM products) ORDER BY 1
SELECT id NOTNULL -> '$.x' AS a FROM products ORDER BY id
SELECT price AS x, id AS price FROM products UNION ALL SELECT 0, 99 ORDER BY products.price, 2
SELECT price, -id AS price FROM products UNION ALL SELECT 0, 99 ORDER BY price
SELECT -id AS id FROM products ORDER BY (id) COLLATE binary
SELECT -id AS id FROM products ORDER BY (id COLLATE binary)
SELECT p.name, o.id FROM products p LEFT JOIN (SELECT 2 AS id) o USING (id) ORDER BY id
SELECT *, -id AS id FROM products ORDER BY id
SELECT sum(name NOT NULL * 10) AS a, x'41' NOT NULL + 1 AS b, 1 IS NOT NULL + 1 AS c FROM products
SELECT count(*) OVER (name ORDER BY id ROWS 1 PRECEDING EXCLUDE TIES) AS n FROM products WINDOW name AS () ORDER BY id
SELECT * FROM products p UNION SELECT price, name, id FROM products q ORDER BY p.id, 2
SELECT id, price FROM products p UNION SELECT price, id FROM products q ORDER BY q.id, 1
SELECT id, price FROM products p UNION SELECT p.price, p.id FROM products p ORDER BY p.id, 2
SELECT ABS(p.price), id FROM products p UNION ALL SELECT id, abs(price) FROM products ORDER BY abs(price), 2
