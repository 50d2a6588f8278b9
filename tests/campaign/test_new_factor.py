"""A kind of factor that the package has never heard of."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from bsfnum import Campaign, Design, Maximize, Range
from bsfnum.design.factor import Factor
from bsfnum.gp import Block, Kernel, Kind


@dataclass(frozen=True)
class Flag(Factor):
    name: str
    held: int | None = None

    def __post_init__(self):
        codes = np.array([0, 1] if self.held is None else [self.held])
        self._set(names=(self.name,), blocks=(Block(Kind.LABEL),), codes=codes)

    def draw(self, count, random):
        return random.permutation(self.codes)[:count, None].astype(float)

    def features(self, settings):
        return settings

    def deviations(self, settings, planned):
        return np.abs(settings - planned)

    def holding(self, values):
        return Flag(self.name, int(values[self.name]))


def test_a_new_kind_of_factor_serves_a_whole_campaign(tmp_path):
    design, path = Design(Range("temp", 0, 1), Flag("stir")), tmp_path / "a.campaign"
    Campaign(design, path, 0, goals={"y": Maximize()}).ask(10, path=tmp_path / "a.csv")
    sheet, campaign = pd.read_csv(tmp_path / "a.csv"), Campaign.load(path)
    assert campaign.design == design
    assert sheet.stir.sum() == 5
    campaign.tell(sheet.assign(y=sheet.temp + 3 * sheet.stir))
    assert campaign.ask(2, where={"stir": 0})["stir"].tolist() == [0, 0]
    assert campaign.best().stir[0] == 1
    assert campaign.effects().loc[0, ["factor", "highest_at"]].tolist() == ["stir", 1]
    assert "0.0, 1.0" in campaign.report(tmp_path / "a.html").read_text()


def test_a_stored_kind_must_be_known_and_a_name_means_one_kind():
    stored = Design(Flag("stir")).description()
    stored["factors"][0][0] = "Dial"
    with pytest.raises(ValueError, match=r"kind 'Dial'.*import the module"):
        Design.from_description(stored)
    with pytest.raises(TypeError, match="already has a factor named Range"):
        type("Range", (Flag,), {})


@dataclass(frozen=True, eq=False)
class Circular(Kernel):
    """A kernel with one number to tune, which knows that an angle comes round again."""

    log_sharpness: float = 0.0

    def between(self, a, b):
        return np.exp(np.exp(self.log_sharpness) * (np.cos(a - b.T) - 1))

    def diagonal(self, sites):
        return np.ones(len(sites))

    @property
    def parameters(self):
        return np.array([self.log_sharpness])

    def with_parameters(self, parameters):
        return Circular(parameters[0])

    def derivatives(self, sites):
        covariances = self.between(sites, sites)
        return (covariances * np.log(covariances))[None]


@dataclass(frozen=True)
class Angle(Factor):
    name: str
    kind: str

    def __post_init__(self):
        self._set(names=(self.name,), blocks=(Block(Kind(self.kind), 1, Circular()),))

    def draw(self, count, random):
        return random.uniform(0, 2 * np.pi, (count, 1))

    def features(self, settings):
        return settings

    def deviations(self, settings, planned):
        return np.abs(settings - planned) / (2 * np.pi)

    def holding(self, values):
        raise ValueError("an angle cannot be held")


@pytest.mark.parametrize(("kind", "others"), [("times", 0), ("times", 1), ("plus", 1)])
def test_a_factor_may_bring_its_own_kernel(kind, others):
    def response(runs):
        return np.sin(2 * runs["turn"]) + np.cos(runs["turn"]) + (runs["x"] if others else 0)

    design = Design(Angle("turn", kind), *[Range("x", 0, 1)][:others])
    campaign = Campaign(design, seed=0, goals={"y": Maximize()})
    table = design.sample(20, seed=0)
    campaign.tell(table.assign(y=response(table)))
    campaign.run(response, 28, 4, min_gain=0, progress=False)
    turned = table.assign(turn=table.turn + 4 * np.pi + 0.05)
    np.testing.assert_allclose(campaign.predict(turned)[:, 0], response(turned), atol=0.05)
    assert response(campaign.best()).item() == pytest.approx(1.76 + others, abs=0.02)
