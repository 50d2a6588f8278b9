"""Every code block of the README and the docs runs. A page's blocks share one namespace."""

import re
import shlex

import pytest
from matplotlib import pyplot as plt

from bsfnum import Campaign
from bsfnum.cli.parser import build_parser
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "toml":
            (tmp_path / "plan.toml").write_text(code)
            Campaign.init("plan.toml")[0].path.unlink()
        elif code.startswith("bsfnum"):
            for line in code.splitlines():
                build_parser().parse_args(shlex.split(line, comments=True)[1:])
        else:
            commands = {line.split("#")[0].strip() for line in code.splitlines()}
            assert commands <= set((ROOT / ".ci" / "run").read_text().splitlines())
    plt.close("all")
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (link or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
