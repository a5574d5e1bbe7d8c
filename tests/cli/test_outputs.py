"""Exit codes 0, 1 and 3 are verdicts, and nothing else."""

import resource
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import polars_aggmetrics as am

SCORE = f"{sys.executable} -m polars_aggmetrics score log.csv --truth y --pred p --by k"


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text("k,y,p\n" + "".join(f"Ω{k},1,1\n" for k in range(200)))


def shell(line, **options):
    return subprocess.run(line, shell=True, capture_output=True, **options).returncode


def test_stdout_by_name_is_appended_to():
    Path("out").write_text("before\n")
    assert shell(f"{SCORE} --format csv -o /dev/stdout >> out") == 0
    assert Path("out").read_text().startswith("before\nk,n,")


def test_a_write_that_falls_short_is_an_error():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert shell(f"PYTHONUNBUFFERED=1 {SCORE} > out", preexec_fn=limit) == 2
    assert shell(f"{SCORE} >&-") == 2


def test_a_narrow_encoding_loses_nothing():
    assert shell(f"PYTHONIOENCODING=cp1252 {SCORE} > out") == 0
    assert "Ω199" in Path("out").read_text()


def test_an_unforeseen_error_is_no_verdict(cli, monkeypatch):
    monkeypatch.setattr(am.Counts, "score", lambda *args, **options: 1 / 0)
    assert "ZeroDivisionError" in cli("score log.csv --truth y --pred p", 70).stderr


def test_a_file_url_and_a_flag_over_the_config(cli, tmp_path):
    Path("c.toml").write_text("total = true\n")
    cli(f"score log.csv --truth y --pred p --config c.toml --by k -o {tmp_path.as_uri()}/out.csv")
    assert pl.read_csv("out.csv").height == 200
