CREATE TABLE s (
  id int PRIMARY KEY, name text, fee money, tags text[], grid int[], notice interval,
  seats int4range, stay tstzrange, opens timetz, closes time, paid timestamptz
);
CREATE TABLE t (LIKE s INCLUDING ALL);
INSERT INTO s
SELECT n, 'room ' || n, 1234.5, '{quiet,"sea view",NULL}', '{{1,2},{3,4}}', '1 mon 2 days 03:00:00',
  '[2,5)', '[2024-03-01 14:00+01,2024-03-04 10:00+01)', '08:30+05:30', '22:00', '2024-02-01 12:00:00.5Z'
FROM generate_series(1, 10) n;
INSERT INTO s VALUES (11, '', -0.07, '{}', '{}', '-00:00:01', 'empty', '(,)', '00:00-08', '24:00', NULL);
INSERT INTO s (id) VALUES (12);
