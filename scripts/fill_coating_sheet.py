"""Stand in for the bench: fill a sheet of the example coating with simulated, noisy results."""

import math
import random
import sys

import openpyxl

CURE = {"tin": (150, 1.0), "bismuth": (165, 0.9), "zinc": (140, 0.75)}  # best heat, and activity


def measure(run, noise):
    """Give gloss and viscosity, or None if the blend gels."""
    if run["hardener"] > 24 and run["solvent"] < 25:
        return None
    heat, activity = CURE[run["catalyst"]]
    balance = math.exp(-(((run["hardener"] / run["resin"] - 0.3) / 0.35) ** 2))
    cure = activity * balance * math.exp(-(((run["temp"] - heat) / 35) ** 2))
    gloss = 35 + 1.15 * run["resin"] * cure - 0.4 * run["pigment"] + noise.gauss(0, 1)
    thickness = 0.035 * run["resin"] + 0.015 * run["hardener"] + 0.05 * run["pigment"]
    return round(gloss, 1), round(80 * math.exp(thickness + noise.gauss(0, 0.03)))


def main(path):
    book = openpyxl.load_workbook(path)
    header, *rows = book.active.rows
    for row in rows:
        cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
        run = {name: cell.value for name, cell in cells.items()}
        if results := measure(run, random.Random(run["point_id"])):
            cells["gloss"].value, cells["viscosity"].value = results
        else:
            cells["status"].value, cells["note"].value = "failed", "it gelled"
    book.save(path)


if __name__ == "__main__":
    main(sys.argv[1])
