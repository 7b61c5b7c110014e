CREATE TABLE s (id integer PRIMARY KEY, name text, fee decimal(8,2), area real, plan blob, due date, open boolean, other);
CREATE TABLE t (id integer PRIMARY KEY, name text, fee decimal(8,2), area real, plan blob, due date, open boolean, other);
INSERT INTO s (id) VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9), (10);
UPDATE s SET name = 'room ' || id, fee = 1234.5, area = 0.1, plan = X'00ff', due = '2024-02-29', open = 1, other = 7;
INSERT INTO s VALUES (11, '', -3, 1e300, X'', '0000-00-00', 0, 'seven');
INSERT INTO s (id) VALUES (12);
