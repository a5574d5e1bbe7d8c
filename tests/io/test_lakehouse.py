"""Real Delta and Iceberg tables, whose folders keep the rows that were deleted."""

import deltalake
import polars as pl
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import StringType

import polars_aggmetrics as am

NAMES = {"truth": "y", "pred": "p"}
RIGHT, WRONG = (pl.DataFrame({"g": [0, 1] * 50, "y": [1] * 100, "p": [p] * 100}) for p in (1, 0))
LATER = WRONG.head(10).with_columns(note=pl.lit("late"))
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


def delta(folder):
    """Yields the table's folder after an overwrite, a delete and a new column."""
    deltalake.write_deltalake(folder, WRONG.to_arrow(), partition_by="g")
    deltalake.write_deltalake(folder, RIGHT.to_arrow(), mode="overwrite")
    yield folder
    deltalake.DeltaTable(folder).delete("g = 0")
    yield folder
    deltalake.write_deltalake(folder, LATER.to_arrow(), mode="append", schema_mode="merge")
    yield folder


def iceberg(folder):
    folder.mkdir()
    catalog = SqlCatalog("local", uri=f"sqlite:///{folder}.db", warehouse=folder.as_uri())
    catalog.create_namespace("logs")
    table = catalog.create_table("logs.scores", WRONG.to_arrow().schema)
    place = table.location().removeprefix("file://")
    table.append(WRONG.to_arrow())
    table.overwrite(RIGHT.to_arrow())
    yield place
    table.delete("g = 0")
    yield place
    with table.update_schema() as schema:
        schema.add_column("note", StringType())
    table.append(LATER.to_arrow())
    yield place


@pytest.mark.parametrize("history", [delta, iceberg])
def test_only_the_current_rows_are_read(history, tmp_path, client):
    states = [(100, 0, 1), (50, 0, 1), (60, 0, 50 / 60)]
    for folder, expected in zip(history(tmp_path / "table"), states, strict=True):
        for options in ({}, {"client": client}):
            assert am.count(folder, **NAMES, **options).score("accuracy").row(0) == expected
    assert am.count(folder, **NAMES, by="note").segments().rows() == [
        ("late", 10, 0),
        (None, 50, 0),
    ]
    assert am.count(tmp_path / "table", **NAMES).segments()["n"].item() == 60
    with pytest.raises(am.AggMetricsError, match="own folder"):
        am.count(f"{folder}/**/*.parquet", **NAMES)
