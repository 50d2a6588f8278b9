#!/usr/bin/env bash
# Set up, then run lint, types, import layers and tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare ".[dev]"
ruff check .
ruff format --check .
mypy
lint-imports
OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
