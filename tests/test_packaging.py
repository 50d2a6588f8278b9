import os
import shutil
import subprocess
import sys
import zipfile

from tests.conftest import ROOT


def test_the_wheel_works_where_no_cache_can_be_written(tmp_path):
    source, site, home = tmp_path / "source", tmp_path / "site", tmp_path / "home"
    shutil.copytree(
        ROOT / "bsfnum", source / "bsfnum", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in "setup.cfg", "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.relative_to(site) for path in site.rglob("*.py")} == {
        path.relative_to(ROOT) for path in ROOT.glob("bsfnum/**/*.py")
    }

    assert {"example.toml", "report.html"} <= {path.name for path in site.rglob("*")}
    assert "bsfnum = bsfnum.cli:main" in next(site.glob("*/entry_points.txt")).read_text()

    # Files in the way of the cache folders stop even root, which permissions would not.
    home.touch()
    (site / "bsfnum" / "_kernels" / "__pycache__").touch()
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    program = (
        "import bsfnum; from bsfnum.active_learning import committee_indices;"
        "print(bsfnum.__file__, committee_indices([[0, 0], [1, 2]], 1).item())"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=site, env=env | {"HOME": str(home)}, text=True
    )
    assert output.split() == [str(site / "bsfnum" / "__init__.py"), "1"]
