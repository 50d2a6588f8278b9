"""Every code block of the README and the manual runs. A page's blocks share one namespace."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
from matplotlib import pyplot as plt

from bsfnum import Campaign, cli
from bsfnum.cli.parser import build_parser
from tests.conftest import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def run_command(line, really):
    program, *words = shlex.split(line, comments=True)
    if program == "python":
        runpy.run_path(ROOT / words[0])["main"](*words[1:])
    elif program != "bsfnum":
        assert shlex.join([program, *words]) in (ROOT / ".ci" / "run").read_text().splitlines()
    elif really:
        assert not cli.main(words)
    else:
        build_parser().parse_args(words)


def require_models(text):
    from huggingface_hub import hf_hub_download

    for name in re.findall(r'^name = "(\S+/\S+)"$', text, re.MULTILINE):
        try:
            hf_hub_download(name, "config.json")
        except OSError:
            pytest.skip(f"{name} cannot be downloaded")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "__main__"}
    tutorial = page.parent.name == "tutorials"
    require_models(text)
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "toml":
            (tmp_path / "plan.toml").write_text(code)
            Campaign.init("plan.toml")[0].path.unlink()
        elif language != "text":
            for line in code.splitlines():
                run_command(line, really=tutorial)
    plt.close("all")
    if tutorial and request.config.getoption("--update-figures"):
        for picture in tmp_path.glob("*.png"):
            shutil.copy(picture, DOCS / "figures")
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (link or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_site_builds_and_shows_the_docstrings(tmp_path):
    command = [
        sys.executable,
        "-m",
        "mkdocs",
        "build",
        "--strict",
        "-f",
        ".mkdocs.yml",
        "-d",
        tmp_path,
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    assert "which become pending" in (tmp_path / "api" / "index.html").read_text()
