import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot as plt

from bsfnum import (
    Campaign,
    Choice,
    Design,
    Limit,
    Maximize,
    Minimize,
    Mixture,
    Range,
    Target,
    Within,
)
from tests.campaign.problems import COATING, DOMAINS, gloss, response

pytestmark = pytest.mark.filterwarnings("ignore::bsfnum.SurpriseWarning")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def page(campaign, tmp_path):
    """Give a report, its opening sentences, and the texts in its pictures."""
    html = campaign.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"https?:|<script|\bnan\b", re.sub('src="data:[^"]*"', "", html))
    pictures = map(base64.b64decode, re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', html))
    texts = [text for each in pictures for text in ElementTree.fromstring(each).itertext()]
    sentences = re.findall("<p>(.*?)</p>", html.split('class="summary"')[1].split("</div>")[0])
    assert len(sentences) == 3
    return html, sentences, texts


@pytest.mark.parametrize("runs", [0, 3])
def test_with_few_runs_it_claims_nothing(runs, tmp_path):
    campaign = Campaign(COATING, seed=0, goals={"gloss": Maximize()})
    if runs:
        campaign.run(gloss, runs, runs, progress=False)
    html, sentences, _ = page(campaign, tmp_path)
    assert f"{runs} runs" in sentences[0]
    assert "too few" in sentences[1]
    assert "The best recipe" not in html


@pytest.mark.parametrize("name", ["glued", "table"])
def test_with_no_goal(name, tmp_path):
    campaign = Campaign(DOMAINS[name], seed=0)
    campaign.run(response, 20, 10, progress=False)
    assert "to learn how" in page(campaign, tmp_path)[1][0]


def test_three_goals_with_a_slip_a_failure_and_awkward_names(tmp_path):
    design = Design(
        Range("$a^$", 0, 1), Range("<b>", 1, 100, log=True), Choice("\u89e6\u5a92", ["_x", "$"])
    )
    goals = {"$y": Maximize(), "<i>z": Minimize(), "w": Target(1)}
    campaign, batch = Campaign(design, seed=0, goals=goals), design.sample(24, seed=0)
    a, b = batch["$a^$"], np.log10(batch["<b>"])
    values = np.column_stack([80 + 9 * a, a + b**2, b + 0.1 * a])
    values[[3, 5], 0] *= 10
    campaign.tell(batch, values)
    campaign.correct(5, {"$y": values[5, 0] / 10, "note": "<img src=x>"})
    campaign.fail(campaign.ask(1), "<u>gelled")
    html, sentences, texts = page(campaign, tmp_path)
    assert "best compromise" in sentences[1]
    assert not re.search(
        "<[biu]>|<img src=x", html + campaign._repr_html_() + campaign.undo()._repr_html_()
    )
    assert all(
        each in html
        for each in ("Run 3: $y 8", "mistyped for 8", "$y was 8", "&lt;u&gt;gelled", "trade-off")
    )
    assert {"$a^$", "<b>", "\u89e6\u5a92", "_x", "$"} <= set(texts)
    assert any(text.startswith("run 3: ") for text in texts)


@pytest.fixture(scope="module")
def linear():
    parts = Mixture([*"abcd"], {"a": (20, 70), "b": (0, 30), "d": (10, 10)}, total=100)
    design = Design(parts, Range("t", 0, 10), Range("u", 0, 1), limits=[Limit(["a", "b"], high=80)])
    campaign = Campaign(design, seed=0, goals={"y": Maximize(), "z": Within(high=5)})
    campaign.run(
        lambda r: {"y": 2 * r["a"] + r["b"] + r["t"] + r["u"], "z": r["t"]}, 24, 12, progress=False
    )
    return campaign


def test_a_ternary_shows_just_the_feasible_slice_through_the_best(linear):
    ax = linear.plot_ternary(parts=["a", "b", "c"])
    values = ax.collections[0].get_array()
    assert (values.min(), values.max()) == pytest.approx((46, 156), abs=0.1)  # at t = 5, u = 1
    labels = {(text.get_color(), float(text.get_text())) for text in ax.texts}
    by_part = [
        [tick for colour, tick in labels if colour == line.get_color()]
        for line in ax.get_legend().get_lines()
    ]
    for ticks, (low, high) in zip(by_part, [(20, 70), (0, 30), (10, 70)], strict=True):
        assert low < min(ticks) < max(ticks) < high
    with pytest.raises(ValueError, match="three parts of one mixture"):
        linear.plot_ternary(parts=["a", "b", "t"])


def test_traces_contours_progress_and_left_out_runs_show_the_response(linear):
    x, y = linear.plot_trace("b").lines[0].get_data()
    np.testing.assert_allclose(
        y, 2 * 70 * (100 - x) / 90 + x + 6, atol=8
    )  # a keeps its share of the rest
    x, y = linear.plot_trace("t").lines[0].get_data()
    np.testing.assert_allclose(y, 151 + x, atol=0.1)
    values = linear.plot_contour("t", "u").collections[0].get_array()
    assert (values.min(), values.max()) == pytest.approx((150, 161), abs=0.1)
    runs = linear.runs
    assert linear.plot_progress().lines[0].get_ydata()[-1] == runs.y[runs.z <= 5].max()
    measured, predicted = linear.plot_left_out().collections[0].get_offsets().T
    np.testing.assert_allclose([measured, predicted], [runs.y] * 2, atol=0.1)
    assert linear.plot_effects("z").get_yticklabels()[0].get_text() == "t"
