"""What the record implies: each output's posterior, the objectives, and the chance of failure."""
