# Sourced by demo.sh and check.sh: enter the checkout, and make .venv hold the pinned versions.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# prepare TARGET installs this checkout, as "." or with extras, unless that is already done.
prepare() {
    local stamp
    stamp=".venv/installed-$({ echo "$1 $PWD"; cat setup.cfg .ci/constraints.txt; } | cksum | tr ' ' -)"
    if [ ! -e "$stamp" ]; then
        echo "Setting up .venv; the first run takes a few minutes." >&2
        "${PYTHON:-python3}" -m venv .venv
        .venv/bin/python -m pip install --quiet --constraint .ci/constraints.txt --editable "$1"
        touch "$stamp"
    fi
    PATH="$PWD/.venv/bin:$PATH"
}
