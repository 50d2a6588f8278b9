"""Every benchmark runs on one thread. BLAS and torch read these variables when they load."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
