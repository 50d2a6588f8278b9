"""The calls that `speed` and asv both time. A builder takes a seed, and gives a call or a list."""

from . import bezier, campaigns, coverage, fronts, networks, processes, scaling

CASES = [
    case._replace(group=module.__name__.rpartition(".")[2])
    for module in (bezier, coverage, scaling, fronts, networks, campaigns, processes)
    for case in module.cases()
]
