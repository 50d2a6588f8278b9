import itertools
import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import Campaign, Choice, Design, Limit, Mixture, Range

PARTS = list("abcd")


def exact(value):
    return Fraction(repr(float(value)))


def keeps(limit, row):
    total = sum(exact(weight) * exact(row[name]) for name, weight in limit.coefficients.items())
    return (limit.low is None or total >= exact(limit.low)) and (
        limit.high is None or total <= exact(limit.high)
    )


limits = st.builds(
    lambda weights, low, room: Limit(
        weights, low / 10, None if room is None else (low + room) / 10
    ),
    st.dictionaries(
        st.sampled_from([*"abc", "x", "v"]), st.sampled_from([-1, 0.5, 1, 2]), min_size=1
    ),
    st.integers(-3, 12),
    st.sampled_from([0, 1, 4, None]),
)


@settings(max_examples=60)
@given(st.lists(limits, min_size=1, max_size=3), st.integers(2, 3))
def test_the_settings_are_those_of_brute_force(limits, most):
    factors = (
        Mixture(PARTS[:3], step=0.1, max_parts=most),
        Range("x", 0.1, 0.75, step=0.2),
        Range("v", values=[0.1, 0.2, 0.7]),
    )
    blends = [(a, b, 10 - a - b) for a in range(11) for b in range(11 - a)]
    every = [
        (*(part / 10 for part in blend), x, v)
        for blend, x, v in itertools.product(blends, [0.1, 0.3, 0.5, 0.7], [0.1, 0.2, 0.7])
        if np.count_nonzero(blend) <= most
    ]
    names = [*"abcxv"]
    expected = {r for r in every if all(keeps(k, dict(zip(names, r, strict=True))) for k in limits)}
    if not expected:
        with pytest.raises(ValueError, match="infeasible"):
            Design(*factors, limits=limits)
        return
    design = Design(*factors, limits=limits)
    assert set(design.sample(len(expected), seed=0).itertuples(index=False, name=None)) == expected
    with pytest.raises(ValueError, match=f"exceeds the {len(expected)} "):
        design.sample(len(expected) + 1)


THIN = {
    "a slab": ([Mixture(PARTS, step=0.1, total=100)], [Limit(["a", "b"], 64.9, 65)]),
    "a cost": (
        [Mixture(PARTS, step=0.5, total=100)],
        [Limit({"a": 0.04, "b": 0.09, "c": 0.12}, 5, 5)],
    ),
    "two limits that meet": (
        [Mixture(PARTS, step=1, total=100)],
        [Limit(["a", "b"], high=50), Limit(["a", "b"], low=50)],
    ),
    "across factors": (
        [
            Mixture(PARTS, step=1, total=100),
            Range("t", 100, 300, step=2.5),
            Range("v", values=[1, 3, 10]),
        ],
        [Limit({"t": 1, "a": -2, "v": -5}, 100, 100)],
    ),
    "a corner of many": (
        [Range(f"x{k}", 0, 1, step=0.01) for k in range(20)],
        [Limit([f"x{k}" for k in range(20)], high=1)],
    ),
    "few parts": (
        [Mixture([*"abcdefgh"], step=1, total=100, max_parts=3)],
        [Limit(["a", "b", "c", "d"], 97, 99)],
    ),
}


@pytest.mark.parametrize("name", THIN)
def test_thin_regions_are_kept_exactly_and_explored(name):
    factors, limits = THIN[name]
    table = Design(*factors, limits=limits).sample(300, seed=0)
    assert not table.duplicated().any()
    assert (table.nunique() > 1).all()
    for row in table.to_dict("records"):
        assert all(keeps(limit, row) for limit in limits)
        for factor in factors:
            for name, axis in zip(factor.names, factor.axes, strict=True):
                assert axis.low <= row[name] <= axis.high
                assert (
                    row[name] in axis.values
                    if axis.values
                    else not exact(row[name]) % exact(axis.step)
                )
            if isinstance(factor, Mixture):
                assert sum(exact(row[name]) for name in factor.names) == 100
                assert sum(row[name] > 0 for name in factor.names) <= (factor.max_parts or 8)


def test_a_walk_is_uniform_on_a_plane_and_in_a_corner():
    table = Design(Mixture(PARTS), limits=[Limit(["a", "b"], 0.3, 0.3)]).sample(1500, seed=0)
    np.testing.assert_allclose([table.a + table.b, table.sum(axis=1) - 0.7], 0.3, atol=1e-12)
    for share in table.a / 0.3, table.c / 0.7:
        assert scipy.stats.kstest(share, "uniform").pvalue > 1e-3
    names = [f"x{k}" for k in range(8)]
    corner = Design(*(Range(name, 0, 1) for name in names), limits=[Limit(names, high=1)])
    table = corner.sample(1500, seed=0)
    assert table.sum(axis=1).max() <= 1
    assert scipy.stats.kstest(table.x3, "beta", (1, 8)).pvalue > 1e-3


def test_only_the_limits_that_clash_are_named():
    limits = [
        Limit({"temp": 1}, high=170),
        Limit(["a", "b"], high=30),
        Limit(["c"], low=1),
        Limit({"a": 2, "temp": -0.1}, low=50),
    ]
    with pytest.raises(ValueError, match="infeasible") as caught:
        Design(Mixture(PARTS, total=100), Range("temp", 120, 180), limits=limits)
    assert "limits a + b <= 30 and 2 * a - 0.1 * temp >= 50, given" in str(caught.value)
    with pytest.raises(ValueError, match=r"infeasible.*0\.2 <= x <= 0\.4.*step=0\.5"):
        Design(Range("x", 0, 1, step=0.5), limits=[Limit(["x"], 0.2, 0.4)])


def test_a_logarithmic_range_covers_each_decade():
    decades = np.log10(Design(Range("c", 1e-6, 1, log=True)).sample(600, seed=0).c) // 1
    assert decades.value_counts().between(90, 110).tolist() == [True] * 6


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Design(), "1 to 50"),
        (lambda: Design(*(Range(f"x{k}", 0, 1) for k in range(51))), "1 to 50"),
        (lambda: Design([Range("x", 0, 1)]), "one by one"),
        (lambda: Design(Range("x", 0, 1), Choice("X", ["a"])), "differ"),
        (lambda: Design(Choice("c", [1, 2]), limits=[Limit(["c"], 0)]), r"names \['c'\]"),
        (lambda: Limit({"x": 1}), "low=, high="),
        (lambda: Limit({"x": 1}, 2, 1), "infeasible"),
        (lambda: Limit({"x": np.nan}, 0), "finite"),
        (lambda: Range("x", 2, 1), "infeasible"),
        (lambda: Range("x", 0), "high of 'x'"),
        (lambda: Range("x", 0, 1, log=True), "above zero"),
        (lambda: Range("x", 0, 1, step=5), "units"),
        (lambda: Range("x", 0, 1, values=[1]), "either"),
        (lambda: Range("x", values=[]), "one or more"),
        (lambda: Choice("c", "abc"), "list"),
        (lambda: Choice("c", ["a", "a "]), "differ"),
        (lambda: Choice("c", ["a", None]), "option"),
        (lambda: Choice("c", pd.DataFrame({"name": ["a", "b"], "x": [1, 2]})), "index"),
        (lambda: Choice("c", pd.DataFrame({"x": [1, None]}, ["a", "b"])), "row b has no 'x'"),
    ],
)
def test_bad_designs_are_refused(build, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        build()


def test_a_design_survives_json():
    design = Design(
        Mixture(PARTS, {"a": (5, 60)}, {"b": 2}, 100, max_parts=3),
        Range("t", 1, 100, log=True),
        Range("v", values=[3, 1]),
        Choice("lot", [1, 2.5, "=1+1"]),
        Choice("solvent", pd.DataFrame({"polarity": [1, 5], "bp": [60, 90]}, ["x", "y"])),
        limits=[Limit({"a": 1, "t": -1}, high=20)],
    )
    for each in design, Design.from_table(design.sample(9, seed=0), PARTS):
        twin = Design.from_description(json.loads(json.dumps(each.description())))
        assert twin == each
        assert twin.sample(5, seed=1).equals(each.sample(5, seed=1))


def test_options_are_read_as_people_type_them():
    design = Design(Choice("solvent", ["CO", "Co", "THF"]), Choice("lot", ["01", "1", "7"]))
    campaign = Campaign(design, outputs="y")
    campaign.tell({"solvent": ["Co", " thf ", "CO"], "lot": ["01", 7.0, "1"], "y": [1, 2, 3]})
    assert campaign.runs[["solvent", "lot"]].to_numpy().tolist() == [
        ["Co", "01"],
        ["THF", "7"],
        ["CO", "1"],
    ]
    for solvent, lot, cause in ("co", "7", "any of"), ("CO", 1, "any of"), ("TFH", "7", "among"):
        with pytest.raises(ValueError, match=cause):
            campaign.tell({"solvent": solvent, "lot": lot, "y": 0})
    with pytest.raises(TypeError, match="options"):
        campaign.tell(campaign.ask(1).parameters, 1)


def test_a_table_s_columns_become_factors():
    table = pd.DataFrame(
        {
            "ligand": ["x", "y", "x", "x", "x"],
            "a": [10, 30, 50.1, 10, 70],
            "conc": [0.001, 0.01, 1, 0.001, 0.1],
            "b": [90, 70, 50, 90, 30],
            "temp": [0, 20, 1000, 0, 20],
        }
    )
    design = Design.from_table(table, mixture=["a", "b"])
    assert design.factors == (
        Choice("ligand", ["x", "y"]),
        Mixture(["a", "b"], total=100),
        Range("conc", 0.001, 1, log=True),
        Range("temp", 0, 1000),
    )
    campaign = Campaign(design, seed=0)
    assert campaign.ask(1, where={"temp": 20, "ligand": "x"}).indices.tolist() == [4]
    batch = campaign.ask(3)
    assert sorted(batch.indices.tolist()) == [0, 1, 2]
    assert (
        batch.to_frame()[table.columns].to_numpy().tolist()
        == table.iloc[batch.indices].to_numpy().tolist()
    )
    with pytest.raises(ValueError, match="no row"):
        campaign.ask(1, where={"temp": 21})
    with pytest.raises(ValueError, match="row 1 has no 'ligand'"):
        Design.from_table(table.replace({"y": None}))
    with pytest.raises(ValueError, match="above 1,000,000"):
        Design.from_table(pd.DataFrame({"x": np.arange(1_000_001)}))


@pytest.mark.parametrize(
    "table",
    [
        {"n": [6, 8, 10, 12, 6], "theta": [0, 50, 100, 200, 25], "r": [1.5, 2, 2.5, 2, 2]},
        {"a": [0.2, 0.5, 0.9], "b": [0.8, 0.5, 0.1], "temp": [300, 302, 301]},
        {"a": [20, 50, 90], "b": [80, 50, 10], "temp": [150, 151, 152], "time": [30, 29, 30]},
        {"a": [20, 50], "b": [80, 50], "gloss": [0.6, 1]},
        {"a": [20, 50], "b": [80, 50], "catalyst": ["tin", "zinc"]},
    ],
)
def test_a_table_that_is_no_mixture_is_sent_to_from_table(table):
    with pytest.raises(ValueError, match=r"(no common sum|'tin').*Design\.from_table"):
        Campaign(pd.DataFrame(table))


def test_measured_tables_are_mixtures_only_if_they_are(shared):
    for name in "p3ht", "photo_pce10", "oer_plate_3496":
        table = pd.read_csv(shared / f"data/tables/{name}.csv").iloc[:, :-1]
        assert Campaign(table).design.factors[0].total == (100 if name == "p3ht" else 1)
    with pytest.raises(ValueError, match="no common sum"):
        Campaign(pd.read_csv(shared / "data/tables/crossed_barrel.csv").iloc[:, :-1])
