CREATE TABLE NAME (tabdelta_id bigint AUTO_INCREMENT PRIMARY KEY, tabdelta_operation char(1), tabdelta_mark char(16), id bigint) ENGINE = InnoDB;
CREATE TRIGGER NAME_insert AFTER INSERT ON s FOR EACH ROW INSERT INTO NAME (tabdelta_operation, id) VALUES ('I', NEW.id);
CREATE TRIGGER NAME_update AFTER UPDATE ON s FOR EACH ROW INSERT INTO NAME (tabdelta_operation, id) VALUES ('U', OLD.id), ('U', NEW.id);
CREATE TRIGGER NAME_delete AFTER DELETE ON s FOR EACH ROW INSERT INTO NAME (tabdelta_operation, id) VALUES ('D', OLD.id);
INSERT INTO NAME (tabdelta_id, tabdelta_mark) VALUES (-1, 'installed');
