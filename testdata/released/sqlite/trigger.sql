CREATE TABLE NAME (tabdelta_id INTEGER PRIMARY KEY AUTOINCREMENT, tabdelta_operation char(1), tabdelta_mark char(16), id INT);
CREATE TRIGGER NAME_insert AFTER INSERT ON s FOR EACH ROW BEGIN INSERT INTO NAME (tabdelta_operation, id) VALUES ('I', NEW.id); END;
CREATE TRIGGER NAME_update AFTER UPDATE ON s FOR EACH ROW BEGIN INSERT INTO NAME (tabdelta_operation, id) VALUES ('U', OLD.id), ('U', NEW.id); END;
CREATE TRIGGER NAME_delete AFTER DELETE ON s FOR EACH ROW BEGIN INSERT INTO NAME (tabdelta_operation, id) VALUES ('D', OLD.id); END;
INSERT INTO NAME (tabdelta_id, tabdelta_mark) VALUES (-1, 'installed');
