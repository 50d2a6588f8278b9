#!/usr/bin/env bash
# Set up, then take the example coating from its TOML file to a report, in a new folder.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare "."
bench="$PWD/scripts/fill_coating_sheet.py"
cd "$(mktemp -d coating-XXXX)"

show() { printf '\n$ %s\n' "$*"; "$@"; }

show bsfnum init --example
show bsfnum init coat.toml
for week in 1 2 3; do
    show bsfnum ask coat.campaign -n 12 -o "week$week.xlsx" --grams 250
    python "$bench" "week$week.xlsx"  # stands for a week in the laboratory
    show bsfnum tell coat.campaign "week$week.xlsx"
done
show bsfnum best coat.campaign
show bsfnum report coat.campaign -o coat.html
echo "Open $PWD/coat.html"
