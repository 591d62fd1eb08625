-- One query a line. Each must answer as it does unguarded, headings included, on MySQL and on MariaDB.
-- A line that starts with a comment naming one of the two is for that one alone.
-- Windows
SELECT user_id, amount, SUM(amount) OVER (PARTITION BY user_id ORDER BY created_at ROWS UNBOUNDED PRECEDING) AS running FROM orders ORDER BY id
SELECT id, LAG(amount) OVER w AS previous, NTILE(4) OVER w AS quartile FROM orders WINDOW w AS (ORDER BY id) ORDER BY id
/* mysql */ SELECT id, COUNT(*) OVER (ORDER BY created_at RANGE BETWEEN INTERVAL 30 DAY PRECEDING AND CURRENT ROW) AS n FROM orders ORDER BY id
/* mariadb */ SELECT DISTINCT user_id, ROUND(PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY amount) OVER (PARTITION BY user_id)) AS middle FROM orders ORDER BY 1
SELECT user_id, SUM(amount) AS total, RANK() OVER (ORDER BY SUM(amount) DESC) AS place FROM orders GROUP BY user_id ORDER BY place, user_id
-- Grouping
SELECT country, COUNT(*), COUNT(DISTINCT name, id) FROM users GROUP BY country HAVING COUNT(*) > 1 ORDER BY country
SELECT user_id, SUM(amount) AS amount FROM orders GROUP BY user_id HAVING amount > 3000 ORDER BY amount DESC, user_id
SELECT YEAR(created_at) AS y, QUARTER(created_at) q, SUM(amount > 1000) FROM orders GROUP BY y, q WITH ROLLUP
SELECT user_id, GROUP_CONCAT(DISTINCT amount ORDER BY amount DESC SEPARATOR '; ') AS amounts FROM orders GROUP BY user_id ORDER BY user_id
SELECT name, price * 2 AS twice FROM products HAVING twice > 5000 AND name <> 'Desk' ORDER BY twice + 0
SELECT u.name FROM users u JOIN products p ON p.id = u.id HAVING name LIKE 'A%'
SELECT ROUND(STDDEV_POP(price), 2) + 0E0 > 1 AS spread, BIT_OR(id), CAST(AVG(price) AS DECIMAL(10, 2)) AS mean FROM products
-- Dates
SELECT DATE_FORMAT(created_at, '%Y-%m') AS month, COUNT(*) FROM orders GROUP BY month ORDER BY month
SELECT created_at + INTERVAL id DAY AS a, DATE_SUB(created_at, INTERVAL (id * 2) HOUR) AS b, LAST_DAY(created_at), YEARWEEK(created_at, 3), TIMESTAMPADD(WEEK, 1, created_at) FROM orders ORDER BY id
SELECT DATE_SUB(DATE(created_at), INTERVAL WEEKDAY(created_at) DAY) AS monday, EXTRACT(YEAR_MONTH FROM created_at) AS ym FROM orders ORDER BY id
SELECT created_at + INTERVAL '1:30' HOUR_MINUTE AS a, created_at - INTERVAL '1 2' DAY_HOUR AS b, created_at - INTERVAL -1 QUARTER AS c FROM orders ORDER BY id
SELECT id FROM orders WHERE created_at BETWEEN DATE '2024-02-01' AND TIMESTAMP '2024-04-01 00:00:00' AND created_at < CURDATE() + INTERVAL 1 DAY AND UTC_DATE > '2000-01-01' ORDER BY id
SELECT STR_TO_DATE('05/01/2024', GET_FORMAT(DATE, 'USA')) AS a, TIME(created_at), CAST(created_at AS DATE) AS d, TIMESTAMP(created_at) FROM orders ORDER BY id
-- Text and numbers
SELECT SUBSTRING_INDEX(name, ' ', -1) AS a, LEFT(name, 2), TRIM(LEADING 'A' FROM name) AS b, LOCATE('a', name), INSERT(name, 1, 1, 'x') AS c, REPLACE(name, 'a', '') AS d FROM products ORDER BY FIELD(id, 3, 2) DESC, id
SELECT price DIV 7 AS a, price MOD 7 AS b, MOD(price, 7), price << 1 AS c, !(price > 900) AS d, price > 1 XOR id > 5 AS e, IF(price, 1, 0), 0x41 + 0 AS f FROM products ORDER BY id
SELECT name FROM products WHERE name RLIKE '^[A-C]' OR BINARY name = 'Desk' OR name LIKE '%\%' OR name COLLATE utf8mb4_bin = _utf8mb4'Fan' ORDER BY id
SELECT CAST(price AS UNSIGNED) AS a, CAST(price AS CHAR(3)) AS b, CONVERT(name USING utf8mb4) AS c, CONVERT(price, SIGNED) AS d, 'plain', "it's" FROM products ORDER BY id
SELECT CAST(name AS CHAR CHARACTER SET utf8mb4) AS a, 'a' 'b' AS c, id 'quoted' FROM products ORDER BY id
SELECT name FROM products WHERE name SOUNDS LIKE 'Anvel' || (id = 2 && price > 0) ORDER BY id
-- JSON
SELECT id, JSON_UNQUOTE(JSON_EXTRACT(data, '$.kind')) AS kind, JSON_LENGTH(data, '$.tags') AS n FROM events WHERE JSON_CONTAINS_PATH(data, 'one', '$.kind') ORDER BY id
/* mysql */ SELECT id, data->>'$.kind' AS kind, data->'$.size.w' AS w, JSON_VALUE(data, '$.size.w' RETURNING SIGNED) AS v FROM events WHERE 'a' MEMBER OF (data->'$.tags') ORDER BY id
SELECT e.id, t.tag FROM events e, JSON_TABLE(e.data, '$.tags[*]' COLUMNS (tag VARCHAR(10) PATH '$')) t ORDER BY 1, 2
SELECT t.* FROM events e JOIN JSON_TABLE(e.data, '$' COLUMNS (kind TEXT PATH '$.kind' DEFAULT '"none"' ON EMPTY, NESTED PATH '$.tags[*]' COLUMNS (tag TEXT PATH '$'))) AS t ORDER BY 1, 2
SELECT JSON_LENGTH(JSON_ARRAYAGG(JSON_OBJECT('id', id, 'name', name))) AS n FROM products
-- Subqueries and joins
/* mysql */ SELECT u.name, t.amount FROM users u, LATERAL (SELECT amount FROM orders WHERE user_id = u.id ORDER BY amount DESC LIMIT 1) t ORDER BY u.id
/* mysql */ SELECT * FROM (VALUES ROW(1, 'a'), ROW(2, 'b')) AS v (n, s) ORDER BY n DESC
/* mysql */ SELECT * FROM (VALUES ROW(1, 'a')) AS v WHERE column_0 = 1
/* mariadb */ VALUES (1, 'a'), (2, 'b')
SELECT name FROM products WHERE price >= ALL (SELECT amount FROM orders WHERE user_id = 4) OR id = ANY (SELECT user_id FROM orders WHERE id = 2) ORDER BY 1
SELECT * FROM products RIGHT JOIN (SELECT user_id, amount AS price FROM orders) o USING (price) ORDER BY user_id, price, id
SELECT * FROM (SELECT user_id, COUNT(*), MAX(amount) FROM orders GROUP BY user_id) t ORDER BY `COUNT(*)`, user_id
SELECT p.id FROM products p STRAIGHT_JOIN orders o ON o.amount = p.price LEFT JOIN (users u CROSS JOIN cheap c) ON u.id = o.user_id AND c.id = p.id ORDER BY o.id, p.id
SELECT SQL_NO_CACHE id FROM products UNION DISTINCT SELECT user_id FROM orders ORDER BY -id LIMIT 2, 3
SELECT name FROM products WHERE ROW(id, price) = (SELECT 3, 900) AND price IS NOT UNKNOWN
-- Recursive CTEs
WITH RECURSIVE days (d) AS (SELECT DATE '2024-02-27' UNION ALL SELECT d + INTERVAL 1 DAY FROM days WHERE d < '2024-03-02') SELECT d, COUNT(o.id) AS n FROM days LEFT JOIN orders o ON DATE(o.created_at) = d GROUP BY d ORDER BY d
WITH RECURSIVE tree AS (SELECT id, CAST(name AS CHAR(200)) AS path FROM users WHERE id = 1 UNION ALL SELECT u.id, CONCAT(t.path, '/', u.name) FROM users u JOIN tree t ON u.id DIV 2 = t.id) SELECT * FROM tree ORDER BY id
SELECT id FROM users WHERE BINARY name = 'ada' OR name LIKE BINARY 'B%' OR id = 5 ORDER BY BINARY name DESC
SELECT HEX(CONVERT('a', BINARY(2))) AS a, HEX(CAST(name AS BINARY(2))) AS b, IF(id, BINARY(name) = 'ada', 2) AS c FROM users ORDER BY id
SELECT COUNT(*) AS n FROM users a JOIN orders b RIGHT JOIN products c ON c.id = b.id + 6
SELECT a.id FROM users a INNER JOIN orders b JOIN products c ON c.id = a.id AND b.id = c.id ORDER BY 1
SELECT u.id, p.name FROM users u LEFT JOIN orders o JOIN products p ON p.id = o.id ON o.user_id = u.id ORDER BY 1, 2
SELECT CURRENT_DATE() > '2020-01-01' AS a, UTC_TIMESTAMP() > '2020-01-01' AS b, CURRENT_TIMESTAMP(3) > '2020-01-01' AS c
/* mariadb */ SELECT TRIM(LEADING FROM ' a ') AS a
SELECT id MOD (2) AS b, TIMESTAMPDIFF(SQL_TSI_DAY, created_at, '2025-01-01') AS c FROM orders ORDER BY id
SELECT top, sample.view FROM (SELECT 1 top, 2 view) sample
SELECT COUNT(*) AS n FROM products a STRAIGHT_JOIN products b RIGHT JOIN orders o ON o.id = b.id + 1000
SELECT STRAIGHT_JOIN COUNT(*) AS n FROM products a JOIN products b RIGHT JOIN orders o ON o.id = b.id + 1000
SELECT CAST(price AS UNSIGNED INT) AS a, CAST(price AS SIGNED INT) AS b FROM products ORDER BY id
