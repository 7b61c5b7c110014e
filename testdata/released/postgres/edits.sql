DELETE FROM s WHERE id = 1;
UPDATE s SET fee = 1234.51 WHERE id = 2;
UPDATE s SET tags = '{quiet,"sea view","NULL"}' WHERE id = 3;
UPDATE s SET grid = '{1,2,3,4}' WHERE id = 4;
UPDATE s SET notice = '1 mon 2 days 03:00:01' WHERE id = 5;
UPDATE s SET seats = '[2,6)' WHERE id = 6;
UPDATE s SET stay = '[2024-03-01 14:00+01,)' WHERE id = 7;
UPDATE s SET opens = '08:30+05:45' WHERE id = 8;
INSERT INTO s VALUES (13, 'attic', -1000000, '{"a,b","\"q\""}', '{NULL}', '-1 year', '(,3)', 'empty', '23:59:59.5Z', '24:00', NULL);
