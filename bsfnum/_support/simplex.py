"""The numbers on which mixtures and Bézier spaces must agree."""

# By how much coordinates may miss their simplex. It is a hair over 1e-6, so that a row exactly 1e-6
# off passes however it was rounded.
ROW_TOLERANCE = 1.0001e-6

# The points that fill a region: the nodes of the largest projection, and points to check it at.
REGION_POINTS = 5800
