-- For the live suite. Load it into a scratch database.
CREATE TABLE live_people (id NUMBER(10) PRIMARY KEY, name VARCHAR2(40), email VARCHAR2(40), code VARCHAR2(40));
INSERT INTO live_people VALUES (1, 'Ada', 'ada.CANARY@example.org', 'CANARY-1');
INSERT INTO live_people VALUES (2, 'Bo', NULL, NULL);
INSERT INTO live_people VALUES (3, 'Cy', 'cy.CANARY@example.org', 'CANARY-3');
CREATE TABLE live_hidden (id NUMBER(10));
CREATE TABLE live_values (a NUMBER(30,10), b NUMBER(19), c BINARY_FLOAT, d TIMESTAMP(6), e RAW(4), f NVARCHAR2(20));
INSERT INTO live_values VALUES (12345678901234567890.1234567891, 9007199254740993, 0.1, TIMESTAMP '2024-02-29 23:59:59.123456', HEXTORAW('00FF'), N'naïve 注文');
CREATE VIEW live_contacts AS SELECT name, email AS contact FROM live_people;
COMMIT;
