import os
from pathlib import Path

import polars as pl
import pytest
from support import MODES, evaluate

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(params=MODES)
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
