-- For the live suite. Load it into a scratch database.
CREATE TABLE live_people (id INT PRIMARY KEY, name VARCHAR(40), email VARCHAR(40), code VARCHAR(40));
INSERT INTO live_people VALUES (1, 'Ada', 'ada.CANARY@example.org', 'CANARY-1');
INSERT INTO live_people VALUES (2, 'Bo', NULL, NULL);
INSERT INTO live_people VALUES (3, 'Cy', 'cy.CANARY@example.org', 'CANARY-3');
CREATE TABLE live_hidden (id INT);
CREATE TABLE live_values (a DECIMAL(30,10), b BIGINT, c REAL, d DATETIME2(6), e VARBINARY(4), f NVARCHAR(20));
INSERT INTO live_values VALUES (12345678901234567890.1234567891, 9007199254740993, 0.1, '2024-02-29 23:59:59.123456', 0x00FF, N'naïve 注文');
GO
CREATE VIEW live_contacts AS SELECT name, email AS contact FROM live_people;
GO
