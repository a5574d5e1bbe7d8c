import os
import subprocess
import sys
import zipfile

import pytest
from support import ROOT

import polars_aggmetrics as am


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_works_outside_the_checkout(tmp_path):
    pytest.importorskip("build", reason="it is in the extra `check`")
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    package = ROOT / "polars_aggmetrics"
    shipped = {p.relative_to(ROOT) for p in package.rglob("*.*") if p.suffix != ".pyc"}
    assert {path for path in shipped if not (site / path).exists()} == set()
    script = (
        "import polars as pl, polars_aggmetrics as am; print(am.__file__);"
        "print(pl.DataFrame({'y': [1, 2], 'p': [1, 1]}).select(am.mae('p', 'y')).item())"
    )
    paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    printed = python("-c", script, cwd=tmp_path, env={**os.environ, "PYTHONPATH": paths})
    assert printed.splitlines() == [str(site / "polars_aggmetrics" / "__init__.py"), "0.5"]


def test_importing_loads_no_other_library():
    script = "import sys, polars; seen = set(sys.modules); import polars_aggmetrics;"
    script += "print(*{name.split('.')[0] for name in set(sys.modules) - seen})"
    assert set(python("-c", script).split()) - sys.stdlib_module_names == {"polars_aggmetrics"}


def test_the_typed_functions_are_checked_by_mypy():
    pytest.importorskip("mypy", reason="it is in the extra `check`")
    assert "Success" in python("-m", "mypy", "--strict", "tests/typed_use.py", cwd=ROOT)


def test_nothing_is_exported_by_accident():
    assert {name for name in dir(am) if not name.startswith("_")} == set(am.__all__)
