"""Choose the next runs.

An `Acquisition` scores candidates: `improvement` for objectives, `diversity` for specifications
alone, `initial_design` before there is a model, and `learning` when there are no goals. `batch` is
the one loop over them all, and `asking` chooses among them, after any `replication`.
"""
