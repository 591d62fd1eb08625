CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT NOT NULL, score REAL, note TEXT);
INSERT INTO users VALUES (1, 'Ana', 95.5, NULL), (2, 'Bo "B", Jr', 87.25, 'it''s'), (3, 'Łucja', 70, '');
-- A comment; with a semicolon.
CREATE TABLE orders(
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  user_id INTEGER REFERENCES users(id),
  total NUMERIC
);
INSERT INTO orders(user_id, total) VALUES (1, 10), (1, 2.5), (2, 7);
CREATE INDEX orders_by_user ON orders(user_id);
CREATE VIEW big AS SELECT id, total FROM orders WHERE total > 5;
