"""Answers from the model: the best recipes, the front, effects, status, and when to stop."""
