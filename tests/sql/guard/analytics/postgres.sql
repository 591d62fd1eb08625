-- One query a line. Each must answer as it does unguarded, headings included.
-- Windows
SELECT user_id, amount, SUM(amount) OVER (PARTITION BY user_id ORDER BY created_at ROWS UNBOUNDED PRECEDING) FROM orders ORDER BY id
SELECT id, lag(amount, 1, 0) OVER w, lead(amount) OVER w, nth_value(amount, 2) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) FROM orders WINDOW w AS (ORDER BY id) ORDER BY id
SELECT id, count(*) OVER (ORDER BY created_at RANGE BETWEEN INTERVAL '30 days' PRECEDING AND CURRENT ROW) FROM orders ORDER BY id
SELECT id, count(*) OVER (ORDER BY created_at RANGE BETWEEN '30 days'::interval PRECEDING AND '1 day' FOLLOWING) FROM orders ORDER BY id
SELECT id, sum(amount) OVER (ORDER BY user_id GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM orders ORDER BY id
SELECT id, sum(amount) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW) FROM orders ORDER BY id
SELECT user_id, round(100.0 * sum(amount) / sum(sum(amount)) OVER (), 2) AS share FROM orders GROUP BY 1 ORDER BY share DESC NULLS LAST, 1
SELECT DISTINCT ON (user_id) user_id, amount FROM orders ORDER BY user_id, created_at DESC
-- Grouping
SELECT country, count(*), grouping(country) FROM users GROUP BY ROLLUP (country) ORDER BY 3, 1
SELECT user_id, extract(year FROM created_at) AS y, sum(amount) FROM orders GROUP BY GROUPING SETS ((user_id), (y), ()) ORDER BY 1, 2, 3
SELECT user_id, amount > 1000 AS big, count(*) FROM orders GROUP BY CUBE (1, 2) ORDER BY 1, 2, 3
SELECT u.id, u.name, count(o.id), coalesce(sum(o.amount), 0) FROM users u LEFT JOIN orders o ON o.user_id = u.id GROUP BY u.id ORDER BY count DESC, u.id
SELECT percentile_cont(ARRAY[0.25, 0.5]) WITHIN GROUP (ORDER BY amount)::text, stddev_samp(amount)::numeric(12, 2), corr(amount, id)::numeric(5, 4) FROM orders
SELECT rank(900) WITHIN GROUP (ORDER BY price), count(DISTINCT (price, id % 2)) FROM products
SELECT width_bucket(price, 0, 15000, 5) AS bucket, array_agg(DISTINCT name ORDER BY name), bool_or(price > 900)::text FROM products GROUP BY bucket ORDER BY bucket
SELECT CASE WHEN amount > 5000 THEN 'big' ELSE 'small' END, count(*) FILTER (WHERE user_id = 1) FROM orders GROUP BY CASE WHEN amount > 5000 THEN 'big' ELSE 'small' END ORDER BY 1
-- Dates
SELECT date_trunc('month', created_at)::date AS month, count(*) FROM orders GROUP BY month ORDER BY month
SELECT age(created_at, timestamp '2024-01-01'), created_at - interval '1' day, date_part('dow', created_at)::int, extract(epoch FROM created_at)::bigint FROM orders ORDER BY id
SELECT date_bin('15 days', created_at, TIMESTAMP WITH TIME ZONE '2024-01-01 00:00:00+00' AT TIME ZONE 'UTC'), make_interval(days => id) FROM orders ORDER BY id
SELECT d::date, count(o.id) FROM generate_series('2024-01-01'::date, '2024-04-01', '1 month') d LEFT JOIN orders o ON date_trunc('month', o.created_at) = d GROUP BY d ORDER BY d
SELECT id FROM orders WHERE (created_at, created_at + interval '1 day') OVERLAPS (date '2024-01-01', date '2024-02-01') AND created_at < current_date + 1 ORDER BY id
SELECT id FROM orders WHERE tsrange('2024-01-01', '2024-03-01') @> created_at AND created_at::time BETWEEN '08:00' AND '15:00' ORDER BY id
SELECT id FROM orders WHERE amount BETWEEN SYMMETRIC 5000 AND 500 ORDER BY id
SELECT extract('year' FROM created_at), extract(isodow FROM created_at), to_char(created_at, 'IYYY-"W"IW'), created_at::timestamp(0) without time zone, id * interval '1 hour' FROM orders ORDER BY id
-- Text
SELECT substring(name FROM 2 FOR 3), substring(name FROM '[a-z]+'), position('a' IN name), trim(BOTH 'A' FROM name), overlay(name PLACING 'x' FROM 1), left(name, 2), initcap(name) FROM products ORDER BY id
SELECT name FROM products WHERE name SIMILAR TO '(A|B)%' OR name ~* '^k' OR name LIKE '%\%' OR name ILIKE ANY (ARRAY['%jar%']) ORDER BY name COLLATE "C"
SELECT name FROM products WHERE name NOT LIKE ALL (ARRAY['A%', 'B%']) AND name !~ '\d' AND name LIKE '%!%' ESCAPE '!' IS NOT TRUE ORDER BY 1
SELECT format('%s: %L', id, name), (regexp_match(name, '(\w)(\w)'))[2], (string_to_array(name, ' '))[1:2], E'a\tb', U&'\00e9' FROM products ORDER BY id
SELECT name FROM products WHERE to_tsvector('english', name) @@ plainto_tsquery('english', 'cables')
SELECT trim(FROM name), trim(LEADING FROM name), substring(name FOR 2), ceil(price / 7.0), floor(price / 7.0), 1e2, .5, |/ 16, @ -3, 2 ^ 3, 5 # 1, B'101' FROM products ORDER BY id
-- JSON and arrays
SELECT id, data ->> 'kind', (data -> 'size' ->> 'w')::int, data #> '{tags,0}', data['kind'] FROM events WHERE data ? 'kind' AND data ?| ARRAY['size', 'x'] ORDER BY id
SELECT e.id, t.tag FROM events e, jsonb_array_elements_text(e.data -> 'tags') AS t(tag) ORDER BY 1, 2
SELECT e.id, tag, tag.value FROM events e CROSS JOIN LATERAL jsonb_array_elements_text(e.data -> 'tags') tag ORDER BY 1, 2
SELECT key, value, count(*) FROM events, jsonb_each_text(data) GROUP BY key, value ORDER BY 1, 2
SELECT a.key, b.key FROM events, jsonb_each(data) a, jsonb_each(data) b WHERE a.key < b.key ORDER BY 1, 2
SELECT r.* FROM events, jsonb_to_record(data -> 'size') AS r(w int, h int) ORDER BY 1
SELECT k FROM events, jsonb_object_keys(data) k WHERE data @? '$.size.w ? (@ > 1)' ORDER BY k
SELECT json_agg(t ORDER BY t.id)::jsonb FROM (SELECT id, name FROM products WHERE id < 3) t
SELECT row_to_json(p), to_jsonb(p.*) - 'price', p, ROW(p.*) FROM products p ORDER BY id
SELECT jsonb_object_agg(name, price ORDER BY name), jsonb_path_query_array('[1, 2]', '$[*]') FROM products
SELECT id, label, cardinality(labels), labels[1], e.labels[1:1] FROM events e, unnest(labels) label WHERE 'a' = ANY (labels) OR labels && '{c}'::text[] ORDER BY 1, 2
SELECT * FROM unnest(ARRAY[1, 2], ARRAY['a', 'b']) AS t(n, s)
SELECT * FROM unnest(ARRAY[3, 4]) WITH ORDINALITY
SELECT x.x, ARRAY(SELECT id FROM orders WHERE user_id = x ORDER BY id), (ARRAY[[1, 2], [3, 4]])[x][1] FROM unnest(ARRAY[1, 2]) x
SELECT unnest(labels), generate_series(1, 2) FROM events ORDER BY 1, 2
SELECT (jsonb_each_text(data)).key FROM events ORDER BY 1
SELECT id, mood, mood > 'sad'::mood AS better FROM events WHERE mood IS NOT NULL AND (place).city <> '' ORDER BY mood, id
-- Subqueries and joins
SELECT u.name, top.* FROM users u JOIN LATERAL (SELECT id, amount FROM orders WHERE user_id = u.id ORDER BY amount DESC, id LIMIT 2) top ON TRUE ORDER BY u.id, top.id
SELECT name, (SELECT count(*) FROM orders WHERE user_id = users.id), EXISTS (SELECT FROM orders WHERE user_id = users.id)::text FROM users ORDER BY id
SELECT name FROM products WHERE price >= ALL (SELECT amount FROM orders WHERE user_id = 4) AND id = ANY (SELECT id FROM orders) ORDER BY 1
SELECT * FROM products a FULL JOIN (SELECT id + 10 AS id, amount FROM orders) b USING (id) ORDER BY id
SELECT * FROM products RIGHT JOIN (SELECT amount AS price, user_id FROM orders) o USING (price) ORDER BY user_id, price, id
SELECT * FROM (SELECT * FROM products a JOIN products b ON a.price = b.price AND a.id < b.id) t
SELECT t.count, t.max FROM (SELECT count(*), max(price) FROM products) t
SELECT * FROM (VALUES (1, 'a'), (2, 'b')) v ORDER BY column1 DESC
SELECT id FROM products EXCEPT ALL SELECT user_id FROM orders ORDER BY id OFFSET 1 ROW FETCH FIRST 3 ROWS ONLY
(SELECT id FROM products ORDER BY price, id LIMIT 2) UNION (TABLE cheap) ORDER BY 1 LIMIT ALL
SELECT count(*) FROM ONLY products TABLESAMPLE BERNOULLI (100) REPEATABLE (1)
SELECT name AS "Name", price value, id key FROM products WHERE (id, price) > (10, 0) AND price NOTNULL AND NOT price ISNULL ORDER BY "Name"
-- Recursive CTEs
WITH RECURSIVE tree AS (SELECT id, ARRAY[id] AS path, 1 AS depth FROM users WHERE id = 1 UNION ALL SELECT u.id, t.path || u.id, depth + 1 FROM users u JOIN tree t ON u.id / 2 = t.id WHERE NOT u.id = ANY (path)) SELECT * FROM tree ORDER BY path
WITH RECURSIVE fib (a, b) AS (VALUES (0, 1) UNION SELECT b, a + b FROM fib WHERE b < 30), big AS NOT MATERIALIZED (SELECT a FROM fib WHERE a > 3) SELECT * FROM big ORDER BY a
WITH days AS (SELECT generate_series(1, 3) AS day), more AS (SELECT * FROM generate_series(2, 4) AS day) SELECT day FROM days JOIN more USING (day) ORDER BY day
SELECT id / 2 AS half FROM products LEFT JOIN (SELECT 3::numeric AS id) t USING (id) ORDER BY 1
SELECT day, count(*) FROM (SELECT created_at::date AS day FROM orders) a FULL JOIN (SELECT created_at AS day FROM orders) b USING (day) GROUP BY day ORDER BY day
SELECT id, u.name, count(o.*) FROM users u LEFT JOIN orders o USING (id) JOIN products p USING (id) GROUP BY id ORDER BY id
SELECT to_json(t) FROM (SELECT 1 + 1, 'a'::text, 1::bigint, CASE WHEN true THEN 1 END, ARRAY[1], trim('a'), EXISTS (SELECT), substring('a', 1), date '2020-01-01') t
SELECT floor(price / 1000.0), 1::double precision, 'a'::character varying(2), CASE WHEN false THEN 1 ELSE count(*) END FROM products GROUP BY floor ORDER BY floor
SELECT country, grouping(country, name), count(*) FROM users GROUP BY GROUPING SETS (ROLLUP (country), (country, name), ()) ORDER BY 1, 2, 3
SELECT ordinality, city FROM unnest(ARRAY['(Oslo,7)', '(Rome,8)']::place[]) WITH ORDINALITY t ORDER BY 1
SELECT t, t.ordinality FROM unnest(ARRAY[5, 6]) WITH ORDINALITY t ORDER BY 2
SELECT INTERVAL(1) '1.234 s' AS a, concat_ws(',', VARIADIC ARRAY['a', 'b']) AS b, current_timestamp(0) > '2020-01-01' AS c, 5 BETWEEN ASYMMETRIC 1 AND 9 AS d
SELECT top, cube, settings.trim FROM (SELECT 1 top, 2 AS cube, 3 AS trim) settings
WITH RECURSIVE walk (n, m) AS (SELECT 1, 0 UNION ALL SELECT n % 3 + 1, m FROM walk) SEARCH DEPTH FIRST BY n, m SET place CYCLE n SET looped USING path SELECT * FROM walk ORDER BY place
WITH RECURSIVE "Walk" AS MATERIALIZED (SELECT 1 AS n UNION ALL SELECT n % 2 + 1 FROM "Walk") CYCLE N SET looped TO true DEFAULT false USING path, rest AS (SELECT 7 AS k) SELECT n, looped, k FROM "Walk", rest ORDER BY path
SELECT id, (place).*, (jsonb_each('{"a": 1}')).* FROM events ORDER BY id
SELECT id, (SELECT 1) cycle FROM products WHERE id = ANY (VALUES (1), (2)) AND id <> ALL (VALUES (2)) ORDER BY id
SELECT N'a ' = 'a' AS same, length(N'a ') AS n, 'ab' LIKE N'a%' AS starts, N'b' COLLATE "C" < 'c' AS less
SELECT (price + 1)::text, count(*) FROM products GROUP BY ROLLUP ((price + 1)::text) ORDER BY 1, 2
SELECT (id / 2) * 2, count(*) FROM products GROUP BY GROUPING SETS ((id / 2) * 2, ()) ORDER BY 1, 2
SELECT id, name LIKE 'A!%' ESCAPE '!' AS a, name SIMILAR TO '(A|B)%' AS b FROM products ORDER BY 1
SELECT interval FROM (SELECT id AS interval FROM products) p WHERE interval + 1 IN (2, 3) ORDER BY interval DESC
SELECT o.id, o.user_id, grouping(o.user_id) AS g, count(DISTINCT account_id) FROM orders o GROUP BY o.id, ROLLUP (o.user_id) ORDER BY 1, 2
SELECT o.id, o.user_id, count(DISTINCT account_id) FROM orders o, products p GROUP BY GROUPING SETS ((o.id, p.id), (o.id)) ORDER BY 1, 2, 3
SELECT o.id, o.user_id, count(DISTINCT account_id) FROM orders o, products p GROUP BY (o.id, p.id) ORDER BY 1, 2, 3
SELECT * FROM unnest(enum_range(NULL::mood)) status
SELECT * FROM unnest('{sad}'::mood[]) t(x) LEFT JOIN (SELECT 'sad'::mood AS x) y USING (x)
SELECT count(*) OVER (ORDER BY id ROWS '1' PRECEDING) AS a, count(*) OVER (ORDER BY DATE '2020-01-01' + id RANGE '1 day' PRECEDING) AS b FROM products ORDER BY id
