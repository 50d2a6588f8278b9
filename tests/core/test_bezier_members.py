import pytest
import torch

from bsfnum import BezierModel, BezierSpace, Ensemble
from bsfnum.sampling import sample
from tests.inputs import random_committee, random_model

SPACE = BezierSpace.simploid((1, 1), degree=(2, 3))
POINTS = sample(SPACE, 37, seed=0)


def test_members_have_each_model_s_own_bits():
    committee = random_committee(SPACE, members=5, outputs=3)
    expected = torch.stack([model(POINTS) for model in committee.models])
    assert torch.equal(committee.members(POINTS), expected)
    torch.testing.assert_close(committee(POINTS), expected.mean(0), rtol=0, atol=1e-15)


def test_models_are_shared_and_receive_gradients():
    models = [random_model(SPACE, seed=seed) for seed in range(2)]
    committee = Ensemble(models)
    models[1].coefficients.data.zero_()
    assert not committee.members(POINTS)[1].any()
    committee(POINTS).sum().backward()
    # The basis sums to one at each point.
    assert models[0].coefficients.grad.sum().item() == pytest.approx(37 * 2 / 2)


class Exponential(BezierModel):
    def forward(self, points):
        return super().forward(points).exp()


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (random_model(BezierSpace.simploid((1, 1), (3, 2))), ValueError, "not compatible"),
        (random_model(SPACE, outputs=1), ValueError, "member 1 has 1 outputs"),
        ("model", TypeError, "member 1 is a str"),
    ],
)
def test_incompatible_members(other, error, message):
    with pytest.raises(error, match=message):
        Ensemble([random_model(SPACE), other])


def test_a_subclass_s_own_forward_is_used():
    committee = Ensemble([Exponential(SPACE, torch.zeros(12, 2)), random_model(SPACE)])
    assert committee.members(POINTS)[0].unique().tolist() == [1]


def test_no_members():
    with pytest.raises(ValueError, match="at least one member"):
        Ensemble([])
