"""Every name on the API page is documented, typed, and has examples that run."""

import doctest
import inspect
import pkgutil
import re

import pytest
from matplotlib import pyplot as plt

from tests.conftest import ROOT

ENTRIES = re.findall(
    r"^::: (\S+)(?:\n.*\n +members: \[(.*)\])?",
    (ROOT / "docs" / "api.md").read_text().partition("## Types")[0],
    re.MULTILINE,
)
# Users get these from a call, and do not make them.
RETURNED = re.compile(r".*\.(\w*(Result|Warning|Error)|Batch|Estimate|Receipt|Selection|Status)$")
every_name = pytest.mark.parametrize(
    ("path", "members"), ENTRIES, ids=[name for name, _ in ENTRIES]
)


def parts(path, members):
    value = pkgutil.resolve_name(path)
    named = {f"{path}.{name}": getattr(value, name) for name in members.split(", ") if name}
    return {path: value} | named


@every_name
def test_arguments_are_described_and_have_named_types(path, members):
    for name, value in parts(path, members).items():
        assert (text := inspect.getdoc(value)), name
        if not callable(value) or RETURNED.match(name) or name == "bsfnum.BezierSpace":
            continue
        signature = inspect.signature(value)
        assert not re.search(r"-> '?Any'?$", str(signature)), name
        for parameter in signature.parameters.values():
            if parameter.name != "self" and parameter.kind != parameter.VAR_KEYWORD:
                assert not re.match(r"\W*\w+: '?Any\b", str(parameter)), (name, parameter.name)
                assert re.search(rf"`{parameter.name}`|\b{parameter.name}:", text), (
                    name,
                    parameter.name,
                )


@every_name
def test_examples_run(path, members, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    for name, value in parts(path, members).items():
        test = doctest.DocTestParser().get_doctest(value.__doc__ or "", {}, name, None, 0)
        assert test.examples or name != path or RETURNED.match(name), f"{name} has no example"
        assert not runner.run(test).failed
    plt.close("all")
