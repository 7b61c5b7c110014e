CREATE TABLE s (
  id int PRIMARY KEY, name varchar(20), fee decimal(8,2), worked time, opens time, due date,
  seen datetime, paid timestamp NULL, state tinyint(1)
);
CREATE TABLE t LIKE s;
INSERT INTO s (id) VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9), (10);
UPDATE s SET name = concat('room ', id), fee = 1234.5, worked = '37:15:00', opens = '08:30:00',
  due = '0000-00-00', seen = '0000-00-00 00:00:00', paid = '2024-02-01 12:00:00', state = 1;
INSERT INTO s VALUES (11, '', -0.07, '-838:59:59', '00:00:00', '2024-02-29', '2024-02-29 01:02:03', NULL, 3);
INSERT INTO s (id) VALUES (12);
