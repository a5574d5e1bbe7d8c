"""`decide` keeps the rows as they were, and writes what the name says where it does no harm."""

import gzip
import json
import os
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

COSTS = "--labels 0,1 --over 1 --under 1"
TEXT = (
    "brand,phone,size,n,share,P\nAcme,+4917012345,1.10,7,0.5,0.90\nTotal,+4917012346,1.1,,2,0.2\n"
)


@pytest.fixture
def decide(cli):
    Path("a.csv").write_text(TEXT)
    return lambda rest, code=0, log="a.csv": cli(f"decide {log} --proba p {COSTS} {rest}", code)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("o.parquet", pl.read_parquet),
        ("o.json", pl.read_json),
        ("o.jsonl", pl.read_ndjson),
        ("o.arrow", pl.read_ipc),
        ("o.ndjson.gz", lambda path: pl.read_ndjson(gzip.decompress(Path(path).read_bytes()))),
    ],
)
def test_a_column_is_a_number_only_where_that_loses_nothing(decide, name, read):
    decide(f"-o {name}")
    assert read(name).columns == ["brand", "phone", "size", "n", "share", "P", "decision"]
    assert read(name).rows() == [
        ("Acme", "+4917012345", "1.10", 7, 0.5, 0.9, 1),
        ("Total", "+4917012346", "1.1", None, 2, 0.2, 0),
    ]


def test_text_stays_as_written(decide):
    Path("a.csv").write_text("n,note,p\n007, a ,0.90\nNA,,1e-1\n")
    decide("-o o.csv.gz")
    decide("-o o.tsv")
    written = "n,note,p,decision\n007,a ,0.90,1\nNA,,1e-1,0\n"
    assert gzip.decompress(Path("o.csv.gz").read_bytes()).decode() == written
    assert Path("o.tsv").read_text() == written.replace(",", "\t")


def test_a_true_total_is_left_out(decide):
    Path("a.csv").write_text("brand,p\na,0.9\nb,0.3\nTotal,1.2\n")
    assert len(json.loads(decide("--format json").stdout)) == 2


def test_what_cannot_be_written_is_named(decide):
    assert ".xlsx" in decide("-o o.xlsx", 2).stderr
    log = pl.DataFrame({"p": 0.9, "took": timedelta(seconds=90), "raw": b"x"})
    log.write_parquet("bytes.parquet")
    log.drop("raw").write_parquet("times.parquet")
    for form in ("csv", "json"):
        assert "'raw'" in decide(f"--format {form}", 2, "bytes.parquet").stderr
        assert "PT1M30S" in decide(f"--format {form}", 0, "times.parquet").stdout


def test_it_never_lands_on_or_among_its_inputs(decide, cli):
    Path("logs").mkdir()
    Path("logs/a.csv").write_text(TEXT)
    for log, output in (
        ("a.csv", "out/../a.csv"),
        ("logs", "logs/new/decided.parquet"),
        ("'logs/*.csv'", "logs/decided.csv"),
    ):
        assert "input" in decide(f"-o {output}", 2, log).stderr
    decide("-o logs/decided.parquet", 0, "'logs/*.csv'")
    assert Path("a.csv").read_text() == TEXT
    assert "the same" in cli("gate a.csv --rules r.toml --junit x -o ./x", 2).stderr


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_a_terminated_command_leaves_no_temporary_files(tmp_path):
    line = [
        sys.executable,
        "-m",
        "polars_aggmetrics",
        "decide",
        "-",
        "--proba",
        "p",
        *COSTS.split(),
    ]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, env={**os.environ, "TMPDIR": str(tmp_path)}
    ) as run:
        while not list(tmp_path.glob("*/*")) and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
