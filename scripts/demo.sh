#!/usr/bin/env bash
# Set up, then learn a Pareto set from a few solved problems. Arguments go to the Python script.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare .
python scripts/learn_pareto_set.py "$@"
