#!/usr/bin/env bash
# Set up, then run a campaign and save its picture. Arguments go to the Python script.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare "."
python scripts/learn_pareto_set.py "$@"
