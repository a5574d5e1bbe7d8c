"""Which files are the log."""

from pathlib import Path

import polars as pl
import pytest

import polars_aggmetrics as am

NAMES = {"truth": "y", "pred": "p"}
RIGHT, WRONG = (pl.DataFrame({"y": [1] * 100, "p": [p] * 100}) for p in (1, 0))
WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "csv": pl.DataFrame.write_csv,
    "ndjson": pl.DataFrame.write_ndjson,
}
every_format = pytest.mark.parametrize("suffix", WRITERS)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, frame=RIGHT):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    WRITERS.get(name.rpartition(".")[2], WRITERS["csv"])(frame, name)


def scored(source, **options):
    return am.count(source, **NAMES, **options).score("accuracy").drop("n_unscored").rows()


@every_format
def test_every_call_refuses_a_file_that_lacks_a_column(suffix):
    save(f"logs/a.{suffix}")
    save(f"logs/b.{suffix}", WRONG.drop("p").with_columns(other=1))
    for call in (
        lambda: am.count("logs", **NAMES),
        lambda: am.gate("logs", [{"min_rows": 1}], **NAMES),
        lambda: am.compare("logs", truth="y", baseline="y", candidate="p", metrics="mae"),
        lambda: am.flips("logs", baseline="y", candidate="p"),
    ):
        with pytest.raises(am.AggMetricsError, match=f"b.{suffix}.*'p'"):
            call()


@every_format
def test_a_file_counts_once_however_it_is_reached(suffix, tmp_path):
    save(f"logs/a.{suffix}")
    Path("link").symlink_to("logs")
    for other in (f"logs/a.{suffix}", f"../{tmp_path.name}/logs", "link", "logs/*"):
        assert scored(["logs", other]) == [(100, 1)]


@every_format
def test_bookkeeping_is_skipped_by_folders_and_globs_alike(suffix):
    save(f"out/a.{suffix}")
    for hidden in ("_temporary/0/b", ".staging/b", "_spark_metadata/0"):
        save(f"out/{hidden}.{suffix}", WRONG)
    for source in ("out", "out/", f"out/**/*.{suffix}", "out/*"):
        assert scored(source) == [(100, 1)]


def test_what_is_left_out_of_a_folder_is_named():
    save("logs/a.csv")
    save("logs/b.txt", WRONG)
    with pytest.warns(am.AggMetricsWarning, match="b.txt"):
        assert scored("logs") == [(100, 1)]
    assert scored(["logs", "logs/b.txt"]) == [(200, 0.5)]


@every_format
def test_a_name_with_brackets_is_no_pattern(suffix):
    save(f"run[1]/log.{suffix}")
    save(f"run1/log.{suffix}", WRONG)
    assert scored(f"run[1]/log.{suffix}") == scored("run[1]") == [(100, 1)]
    for folder, price in (("run[1]", 5), ("run1", 9)):
        save(f"{folder}/c.parquet", am.CostMatrix([[0, price], [1, 0]], [0, 1]).to_frame())
    assert am.read_costs("run[1]/c.parquet").to_numpy()[0, 1] == 5


@every_format
def test_partitions_are_the_same_columns_in_every_format(suffix):
    for folder in ("1.1", "1.10", "__HIVE_DEFAULT_PARTITION__"):
        save(f"p=0/logs/day=1/model%20name={folder}/f.{suffix}")
    expected = [(1, name, 100, 1) for name in ("1.1", "1.10", None)]
    assert scored("p=0/logs", by=["day", "model name"]) == expected


def test_stored_counts_are_listed_by_the_same_rules():
    counts = am.count(RIGHT, **NAMES)
    for name in ("counts/a.parquet", "counts/_temporary/b.parquet"):
        counts.write_parquet(name)
    assert am.Counts.read_parquet(["counts", "counts/**/*.parquet"]) == counts


def test_the_log_tells_what_was_read(cli):
    Path("logs").mkdir()
    Path("logs/a.csv").write_text("y;p_b;p_a\na;0,25;0,75\n")
    Path("logs/_SUCCESS").touch()
    told = cli("score logs --truth y --proba p_b,p_a --labels a,b --verbose").stderr
    for fact in ("a.csv", "_SUCCESS", "separator ';'", "'a' from 'p_a'", "1 scored"):
        assert fact in told
