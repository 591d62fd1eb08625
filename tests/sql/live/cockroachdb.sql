-- For the live suite. Load it into a scratch database.
CREATE TABLE live_people (id INTEGER PRIMARY KEY, name VARCHAR(40), email VARCHAR(40), code VARCHAR(40));
INSERT INTO live_people VALUES (1, 'Ada', 'ada.CANARY@example.org', 'CANARY-1');
INSERT INTO live_people VALUES (2, 'Bo', NULL, NULL);
INSERT INTO live_people VALUES (3, 'Cy', 'cy.CANARY@example.org', 'CANARY-3');
CREATE TABLE live_hidden (id INTEGER);
CREATE TABLE live_values (a DECIMAL(30,10), b BIGINT, c REAL, d TIMESTAMP, e BYTEA, f TEXT);
INSERT INTO live_values VALUES (12345678901234567890.1234567891, 9007199254740993, 0.1, '2024-02-29 23:59:59.123456', '\x00ff', 'naïve 注文');
CREATE VIEW live_contacts AS SELECT name, email AS contact FROM live_people;
