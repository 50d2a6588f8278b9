#!/usr/bin/env bash
# Run the GPU tests and the GPU benchmark with this machine's own Python, torch and numba-cuda.
# Arguments go to pytest.
#
# numba-cuda needs a NumPy before 2.5, which this takes from .wheels/ into a temporary folder. For a
# GPU machine with no network, run this once on a machine that has one, with WHEELS_FOR set to the
# other's Python version, and copy the checkout over.
set -euo pipefail
cd "$(dirname "$0")/.."
python="${PYTHON:-python3}" numpy="numpy<2.5"

if [ -n "${WHEELS_FOR:-}" ]; then
    exec "$python" -m pip download --quiet --only-binary=:all: --dest .wheels \
        --python-version "$WHEELS_FOR" --platform "manylinux_2_28_$(uname -m)" "$numpy"
fi
"$python" -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no CUDA device')"
older="$(mktemp -d)"
trap 'rm -rf "$older"' EXIT
export PYTHONPATH="$older:$PWD" PYTHONUNBUFFERED=1
if ! "$python" -c "import numpy, sys; sys.exit(not hasattr(numpy, 'row_stack'))"; then
    [ -d .wheels ] || "$python" -m pip download --quiet --dest .wheels "$numpy"
    "$python" -m pip install --quiet --no-index --no-compile --find-links .wheels --target "$older" "$numpy"
fi
status=0
"$python" -m pytest -m gpu tests/cuda "$@" || status=$?
"$python" scripts/comparisons gpu
exit "$status"
