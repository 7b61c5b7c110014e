"""On a cluster of two executor processes, bound to loopback."""

import os
import signal
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark.sql import SparkSession

import tabdelta
import tabdelta.spark
from tabdelta.testing import assert_same


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    home = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        for name, value in {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "localhost",
            "PYSPARK_PYTHON": sys.executable,
        }.items():
            patch.setenv(name, value)
        settings = {
            "ui.enabled": "false",
            "sql.shuffle.partitions": "4",
            "sql.adaptive.coalescePartitions.enabled": "false",
            "shuffle.io.maxRetries": "0",
        }
        builder = SparkSession.builder.master("local-cluster[2,1,2048]")
        session = builder.config(
            map={f"spark.{name}": value for name, value in settings.items()}
        ).getOrCreate()
        yield session
        session.stop()


@pytest.fixture(scope="module")
def pair(spark):
    """Their keys have other types, and one is NULL."""
    rest = ["id % 7 AS a", "'b' AS `b.c`", "array(id) AS d", "timestamp_seconds(id) AS e"]
    old = spark.range(0, 3000, numPartitions=3).selectExpr(
        "CAST(nullif(id, 700) AS int) AS k", "CAST(id AS int) AS v", *rest
    )
    value = "id + CAST(id % 100 = 0 AS int) AS V"
    return old, spark.range(10, 3020, numPartitions=4).selectExpr(
        value, "CAST(nullif(id, 700) AS decimal(9, 2)) AS k", *rest
    )


def feed(changes):
    kinds = {
        "insert": changes.inserts,
        "update_preimage": changes.before,
        "update_postimage": changes.updates,
        "delete": changes.deletes,
    }
    tables = {kind: pa.table(stream) for kind, stream in kinds.items()}
    return {
        (kind, row["k"], row.get("v", row.get("V")))
        for kind, table in tables.items()
        for row in table.to_pylist()
    }


@pytest.mark.parametrize("shuffle", ["rows", "fingerprints"])
def test_a_cluster_gives_the_single_machines_changes(pair, shuffle, command):
    alone = tabdelta.diff(*(side.toArrow() for side in pair), "k", exclude="d")
    assert alone.counts == (20, 29, 10, 2961)
    for output in (None, "changes"):
        rows = tabdelta.spark.diff(*pair, "k", exclude="d", shuffle=shuffle, output=output).collect()
        assert len(rows) == 88 and {(row._change_type, row.k, row.V) for row in rows} == feed(alone)
    manifest = command("show", "changes")
    assert (
        tabdelta.Counts.of(manifest) == alone.counts
        and manifest["changed_columns"] == alone.summary["changed_columns"]
    )
    assert len(list(Path("changes/updates").iterdir())) > 1

    tabdelta.sync(pair[0].drop("d").toArrow(), "sqlite://dw.db#t", key="k", create=True)
    tabdelta.apply("changes", "sqlite://dw.db#t")
    assert_same(pair[1].drop("d").toArrow(), "sqlite://dw.db#t", key="k")
    with pytest.raises(tabdelta.WriteError, match="overwrite"):
        tabdelta.spark.diff(*pair, "k", output="changes")
    alone.write("changes", overwrite=True)


def test_duplicate_keys_fail_the_job(pair):
    old, new = pair
    with pytest.raises(Exception, match='(?s)NEW .* duplicate keys.*k="15.00"'):
        tabdelta.spark.diff(
            old, new.union(new.where("k = 15")), "k", shuffle="fingerprints", output="changes"
        )
    assert not Path("changes/manifest.json").exists()


def test_a_collation_does_not_merge_keys(spark):
    old, new = (
        spark.sql(f"SELECT collate(k, 'UTF8_LCASE') AS k FROM VALUES {rows} t (k)")
        for rows in ("('a')", "('a'), ('A')")
    )
    assert tabdelta.spark.diff(old, new, "k", shuffle="fingerprints").collect() == [("insert", "A")]


def test_empty_tables_give_an_empty_change_set(pair, command):
    assert tabdelta.spark.diff(*(side.limit(0) for side in pair), "k", output="changes").count() == 0
    assert tabdelta.Counts.of(command("show", "changes")) == (0, 0, 0, 0)


def test_an_executor_that_is_killed_loses_nothing(pair, command):
    marker = Path("killed").absolute()

    def kill_own_executor_once(batches):
        for batch in batches:
            if 3000 in batch["k"].to_pylist() and not marker.exists():
                process = os.getpid()
                while b"CoarseGrainedExecutorBackend" not in Path(f"/proc/{process}/cmdline").read_bytes():
                    process = int(Path(f"/proc/{process}/stat").read_text().rsplit(")")[1].split()[1])
                marker.touch()
                os.kill(process, signal.SIGKILL)
            yield batch

    old, new = (side.drop("b.c") for side in pair)
    tabdelta.spark.diff(
        old, new.mapInArrow(kill_own_executor_once, new.schema), "k", shuffle="rows", output="changes"
    )
    assert marker.exists() and tabdelta.Counts.of(command("show", "changes")) == (20, 29, 10, 2961)
