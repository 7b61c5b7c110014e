DELETE FROM s WHERE id = 1;
UPDATE s SET name = 'Room 2' WHERE id = 2;
UPDATE s SET fee = 1234.51 WHERE id = 3;
UPDATE s SET area = 0.25 WHERE id = 4;
UPDATE s SET plan = X'00' WHERE id = 5;
UPDATE s SET due = NULL WHERE id = 6;
UPDATE s SET open = 0 WHERE id = 7;
UPDATE s SET other = '7' WHERE id = 8;
INSERT INTO s VALUES (13, 'attic', 2, -0.5, X'5c', '1999-12-31', 1, X'37');
