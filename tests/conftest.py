import os
import shlex
from pathlib import Path

import polars as pl
import pytest
from support import MODES, evaluate

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_generate_tests(metafunc):
    chosen = any(mark.args[0] == "run" for mark in metafunc.definition.iter_markers("parametrize"))
    if "run" in metafunc.fixturenames and not chosen:
        metafunc.parametrize("run", MODES, indirect=True)


@pytest.fixture
def run(request):
    """Evaluate an aggregate over a whole frame, once in every context that it must work in."""
    return lambda frame, expr: evaluate(request.param, pl.DataFrame(frame), expr)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run the command line in an empty folder, and check its exit code."""
    from typer.testing import CliRunner

    from polars_aggmetrics._outputs.cli.commands import app

    monkeypatch.chdir(tmp_path)

    def invoke(line, code=0, **options):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        if code == 2:
            assert result.stdout == ""
            assert len(result.stderr.splitlines()) == 1
        return result

    return invoke


@pytest.fixture
def wine_folder():
    folder = SHARED / "wine"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("REQUIRE_SHARED") else pytest.skip)(
            "the wine data is not in ../shared/wine"
        )
    return folder
