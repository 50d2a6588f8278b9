"""The command line. Nothing heavy is imported until a command runs, so that help is instant."""

import atexit
import gc
import sys
import warnings
from argparse import ArgumentTypeError
from collections.abc import Sequence

from bsfnum.cli.model_parser import COMMANDS, MODEL_PREDICT
from bsfnum.cli.parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if arguments is None:  # the process is ours, and collecting torch's imports takes half a second
        gc.disable()
        atexit.register(gc.freeze)
    try:
        if options.command in (*COMMANDS, MODEL_PREDICT):
            from bsfnum.bezier.results import ConvergenceWarning
            from bsfnum.cli import models

            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return int(getattr(models, options.command.split()[0].replace("-", "_"))(options))
        from bsfnum.campaign import SurpriseWarning
        from bsfnum.cli import commands

        # A receipt prints its own surprises.
        with warnings.catch_warnings(action="ignore", category=SurpriseWarning):
            getattr(commands, options.command)(options)
    except KeyboardInterrupt:
        return 130
    except (ValueError, TypeError, RuntimeError, OSError, MemoryError, ArgumentTypeError) as error:
        text = str(error)
        if isinstance(error, OSError) and error.filename is not None:
            text = f"{error.filename}: {error.strerror}"
        for python, shell in _SPELLINGS.items():
            text = text.replace(python, shell)
        print(f"bsfnum: error: {text or type(error).__name__}", file=sys.stderr)
        return 1
    return 0


_SPELLINGS = {
    'changed="correct"': "--changed correct",
    'changed="replicate"': "--changed replicate",
    "in maximize=[...], which may be empty": "with --maximize, or pass --minimize",
    "through Points.from_amounts": "only once each row is divided by its sum, with all its digits",
    "the directions in maximize=": "--maximize",
    "decimal= (--decimal)": "--decimal",
    ", as Points.from_amounts does to 1": "",
    ", or a DataFrame of descriptors": "",
    ", or read the file with its own decimal=',' or thousands=": "",
    ". Those take effect only in a column that holds no words": "",
    ". If it held text such as 'None' or 'NA', read the file with keep_default_na=False": "",
    "sheet= (--sheet)": "--sheet",
    "call Campaign.load(path), and repeat this": "run the command again",
    "give it some with set_goals": "add [goals] to its TOML file, and run init again",
    ". If it was read from a file, check sep= and header=": "",
}
