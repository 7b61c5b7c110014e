CREATE PUBLICATION NAME FOR TABLE s;
SELECT pg_create_logical_replication_slot('NAME', 'pgoutput');
