"""Ask and have labelled, round after round, until a budget or a target is reached."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from torch import Tensor
from tqdm import tqdm

from bsfnum.labelling.estimate import TooFewLabels
from bsfnum.typing import ArrayLike

if TYPE_CHECKING:
    from bsfnum.labelling.loop import Labelling

_GROWTH = 1.2  # of the labels, between two estimates


def run(
    labelling: "Labelling",
    label: Callable[[Tensor], None],
    budget: int,
    size: int | None,
    target: ArrayLike | None,
    progress: bool,
) -> str:
    due, checking = 1.0, False
    with tqdm(total=budget, unit="label", leave=False, disable=None if progress else True) as bar:
        while (spent := (told := len(labelling.labels)) + len(labelling.skipped)) < budget:
            bar.update(spent - bar.n)
            if target is not None and told >= due:
                try:
                    if (found := labelling.estimate()).reaches(target):
                        return "target"
                    due, checking = _GROWTH * told, found.reaches(target, surely=False)
                except TooFewLabels:
                    checking = True
            n = min(budget - spent, size or max(10, told // 10))
            if not len(labelling.pending):
                checks = (n + spent % 2) // 2 * checking
                for count, check in (checks, True), (n - checks, False):
                    if count:
                        labelling.ask(count, check=check)
            if not len(rows := labelling.pending[:n]):
                return "exhausted"
            label(rows)
    return "budget"
