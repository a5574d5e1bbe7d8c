"""What a release offered and what its users stored keep working. The interface only grows."""

import json
import pickle
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import polars_aggmetrics as am

from . import record

FOLDER = Path(__file__).parent / "35c023e"
PROMISED = json.loads((FOLDER / "promised.json").read_text())


@pytest.fixture(scope="module")
def pickled():
    return pickle.loads((FOLDER / "objects.pickle").read_bytes())


@pytest.mark.parametrize("kind", PROMISED["counts"])
def test_stored_counts_open_whole(kind, pickled, tmp_path):
    summary, *tables = PROMISED["counts"][kind]
    for counts in (am.Counts.read_parquet(FOLDER / f"{kind}.parquet"), pickled["counts"][kind]):
        found_summary, *found = record.results_of(counts)
        assert found_summary == summary
        assert found == [[pytest.approx(row) for row in table] for table in tables]
        assert counts == record.stored_counts()[kind] == pickle.loads(pickle.dumps(counts))
        counts.write_parquet(path := tmp_path / "again.parquet")
        assert json.loads(pl.read_parquet_metadata(path)["polars_aggmetrics"])["version"] == 1


def test_counts_without_a_task_in_their_description():
    counts = am.Counts.read_parquet(FOLDER / "dated.parquet")
    assert (counts.keys, counts.labels) == (("day", "region"), ("low", "medium", "high"))
    assert counts.score(["accuracy", "cost"], costs=record.COSTS).rows() == [
        (date(2026, 1, 5), "north", 3, 0, 0.75, 60),
        (date(2026, 1, 6), None, 1, 1, 0, 40),
    ]


def test_pickled_costs_and_scorers(pickled):
    assert pickled["costs"] == record.cost_matrices()
    with pytest.raises(am.AggMetricsError, match="never ordered"):
        counts = am.count(pl.DataFrame({"y": ["ok"]}), truth="y", pred="y")
        counts.score("mae", costs=pickled["costs"]["unordered"])
    scores = {name: record.score_with(each) for name, each in pickled["scorers"].items()}
    assert scores == pytest.approx(PROMISED["scorers"])


def test_every_released_call_still_binds():
    current = record.signatures()
    for name, released in PROMISED["signatures"].items():
        now = {each[0]: (place, *each[1:]) for place, each in enumerate(current[name])}
        for place, (parameter, kind, default) in enumerate(released):
            place_now, kind_now, default_now = now.pop(parameter)
            assert default is None or default_now == default, (name, parameter)
            if kind != "KEYWORD_ONLY":
                assert (place_now, kind_now) == (place, kind), (name, parameter)
        assert all(default is not None for _, _, default in now.values()), name


def test_output_columns_are_only_added_at_the_end():
    current = record.output_columns()
    for name, released in PROMISED["columns"].items():
        assert list(current[name].items())[: len(released)] == list(released.items()), name


def test_flags_are_only_added(cli):
    current = record.flags(lambda command: cli(f"{command} --help").stdout)
    for command, released in PROMISED["flags"].items():
        assert set(released) <= set(current[command]), command
