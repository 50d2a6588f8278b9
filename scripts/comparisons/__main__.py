"""Compare bsfnum with its peers. `python scripts/comparisons NAME --help` describes one of these.

speed       every feature through every interface, the worst ratio first
gpu         both acquisition rules on a GPU, beside plain torch
campaigns   experiments needed to learn a response
goals       experiments needed to reach a goal
calibration whether stated intervals, chances and gains come true
ablation    what each tuned choice of the Gaussian processes is worth
labelling   labels saved, and the honesty of the estimate
fronts      the accuracy of Pareto fronts
uci         the posterior methods on the standard regression sets
pretrained  uncertainty for DistilBERT and ResNet-50
search      ensemble searches beside a fixed architecture
"""

import importlib
import os
import sys

NAMES = [line.split()[0] for line in __doc__.splitlines()[2:]]

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in NAMES:
        sys.exit(__doc__)
    # BLAS reads its thread count when it loads.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    name = sys.argv.pop(1)
    sys.argv[0] += f" {name}"
    importlib.import_module(name).main()
