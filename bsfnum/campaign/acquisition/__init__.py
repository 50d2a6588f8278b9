"""Choose runs for goals.

An `outlook` gives each goal's output a mean and a deviation at any setting. An acquisition turns
those into scores: `improvement` for objectives, `variety` for specifications alone, `spread` before
there is a model, and `recommendation` for the answer. `search` is the one batch loop over them all.
"""
