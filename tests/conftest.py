import os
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
def wine_folder():
    folder = SHARED / "wine"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("REQUIRE_SHARED") else pytest.skip)(
            "the wine data is not in ../shared/wine"
        )
    return folder
