"""Which factors matter to each output, and which way."""

import numpy as np
import pandas

from bsfnum.campaign.model.surrogate import NO_MODEL, Surrogate
from bsfnum.campaign.record.record import Record

_DRAWS = 512


def effects(record: Record, surrogate: Surrogate) -> pandas.DataFrame:
    design, random = record.design, np.random.default_rng(0)
    fits = surrogate.fits(record)
    if not fits:
        raise RuntimeError(NO_MODEL)
    draws = design.draw(_DRAWS, random)[0]
    draws = np.resize(draws, (_DRAWS, draws.shape[1]))
    rows = []
    for output, fit in fits.items():
        base = fit.posterior.predict(design.features(draws))
        for column, name in enumerate(design.names):
            values = np.roll(draws[:, column], _DRAWS // 2 + 1)
            changes = (
                fit.posterior.predict(design.features(design.with_column(draws, column, values)))
                - base
            )
            # Each draw goes from its own value to another's, which ranks the values by their gains.
            if name in design.categorical:
                levels, codes = np.unique(np.append(values, draws[:, column]), return_inverse=True)
                steps = np.eye(len(levels))[codes[:_DRAWS]] - np.eye(len(levels))[codes[_DRAWS:]]
                means = np.linalg.lstsq(steps, changes)[0]
            else:
                levels = np.quantile(values, np.linspace(0, 1, 9), method="nearest")
                some = draws[: _DRAWS // 8]
                means = np.array(
                    [
                        fit.posterior.predict(
                            design.features(design.with_column(some, column, each))
                        ).mean()
                        for each in levels
                    ]
                )
            ends = np.repeat(draws[:1], 2, axis=0)
            ends[:, column] = levels[[means.argmin(), means.argmax()]]
            low, high = design.cells(ends)[name].tolist()
            size = np.mean(np.square(changes / (fit.spread or 1)))
            rows.append((output, name, size, np.ptp(means), low, high))
    names = ["output", "factor", "importance", "effect", "lowest_at", "highest_at"]
    frame = pandas.DataFrame(rows, columns=names)
    frame["importance"] /= frame.groupby("output").importance.transform("sum").clip(lower=1e-300)
    ranked = frame.sort_values("importance", ascending=False, kind="stable")
    return pandas.concat([ranked[ranked.output == output] for output in fits], ignore_index=True)
