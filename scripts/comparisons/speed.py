"""Time every feature through every interface beside its best rival, and list the worst ratio first.

Each figure is the best of several warm, whole public calls, on one thread unless its name says two.
Inputs are generated from --seed. Answers that involve no randomness are compared before they count.
A rival that is not installed is left out: see the `peers` extra.
"""

import argparse
import json
import platform
import sys
import warnings
from pathlib import Path

import torch
from cases import CASES
from timing import best_times


def measure(case, seed, seconds):
    def built(build):
        torch.manual_seed(seed)
        return calls if type(calls := build(seed)) is list else [calls]

    row, calls = {"work": case.name, "group": case.group, "rival": None}, built(case.ours)
    try:
        calls += built(case.theirs) if case.theirs else []
    except ModuleNotFoundError as error:
        print(f"{error.name} is not installed", file=sys.stderr)
    timed = (
        [(None, min(calls[0](), calls[0]()))] if case.times_itself else best_times(calls, seconds)
    )
    (answer, time), *rivals = timed
    row["seconds"] = time
    if rivals:
        expected, theirs = min(rivals, key=lambda result: result[1])
        if case.same:
            torch.testing.assert_close(answer, expected, check_dtype=False)
        row |= {"rival": case.rival, "rival_seconds": theirs, "ratio": theirs / time}
    elif case.theirs:
        return row
    met = row["ratio"] >= case.target if case.theirs else time <= case.target
    return row | ({} if met else {"missed": f"{case.target}{'x' if case.theirs else ' s'}"})


def line(row):
    cells = [row["work"], f"{1e3 * row['seconds']:,.3f}", "", "", ""]
    if row["rival"]:
        cells[2:] = row["rival"], f"{1e3 * row['rival_seconds']:,.3f}", f"{row['ratio']:.2f}x"
    return f"| {' | '.join(cells)} | {row.get('missed', '')} |"


def plot(rows, path):
    """Draw a dot for each row, by rival."""
    import matplotlib.pyplot as plt

    rivals = {}
    for row in rows:
        if row["rival"] and row["group"] != "scaling" and "=" not in row["rival"]:
            rivals.setdefault(row["rival"], []).append(row["ratio"])
    figure, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
    for place, ratios in enumerate(rivals.values()):
        heights = [place + 0.1 * (k % 5 - 2) * (len(ratios) > 9) for k in range(len(ratios))]
        ax.scatter(sorted(ratios), heights, 16, alpha=0.75, color="tab:blue", linewidths=0)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set_yticks(range(len(rivals)), rivals)
    ax.set(xscale="log", xlabel="the rival's time over bsfnum's, one dot for each timed call")
    ax.xaxis.set_major_formatter("{x:,g}x")
    ax.invert_yaxis()
    ax.grid(axis="x", alpha=0.3)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the rows whose group or name has one of these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.5, help="time spent on each figure")
    parser.add_argument("--output", type=Path, help="also write the rows here, as JSON")
    parser.add_argument("--plot", type=Path, help="draw the speed-ups over other libraries here")
    options, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for case in CASES:
        if any(word in f"{case.group}: {case.name}" for word in options.only or [""]):
            rows.append(measure(case, options.seed, options.seconds))
            print(line(rows[-1]), file=sys.stderr, flush=True)
    if options.output:
        options.output.write_text(json.dumps(rows, indent=1) + "\n")
    if options.plot:
        plot(rows, options.plot)
    print(f"{platform.platform()}, Python {platform.python_version()}, torch {torch.__version__}\n")
    print(
        "| Work | bsfnum (ms) | Rival | Rival (ms) | Speed-up | Missed |\n|---|--:|---|--:|--:|--:|"
    )
    rows.sort(key=lambda row: (row.get("ratio", float("inf")), -row["seconds"]))
    print(*map(line, rows), sep="\n")
