"""Pareto fronts: the parts of a fit to a point cloud, and questions to a fitted model."""
