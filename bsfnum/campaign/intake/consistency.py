"""Check told results against what is declared of their output, and against its other results."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bsfnum.campaign.intake.results import FAIL, FAILED, not_a_result
from bsfnum.campaign.record.outputs import Output
from bsfnum.campaign.record.readings import Reading


class Placed(NamedTuple):
    """A result, and what an error calls its row or run."""

    where: str
    reading: Reading

    def __str__(self) -> str:
        text = str(self.reading)
        return f"{self.where} has {repr(text) if isinstance(self.reading.cell, str) else text}"


def against_log_scale(output: Output, results: Sequence[Placed]) -> Iterator[str]:
    if output.scale != "log":
        return
    for each in results:
        if each.reading.value <= 0 and not each.reading.is_word:
            yield (
                f"{each} in column {output.name!r}, which is on a log scale and must be above 0; "
                "if it was too small to measure, write <limit with your own limit, as in <0.05."
            )


def against_kind(
    output: Output, told: Sequence[Placed], recorded: Sequence[Placed], status: str
) -> Iterator[str]:
    """Refuse what would mix passes and fails with numbers other than 0 and 1.

    Args:
        recorded: The output's earlier results, less those that are being replaced.
        status: The name of the status column.
    """
    both = [*recorded, *told]
    words = [each for each in both if each.reading.is_word]
    numbers = [each for each in both if not each.reading.is_binary]
    told_words = [each for each in told if each.reading.is_word]
    told_numbers = [each for each in told if not each.reading.is_binary]
    column = f"in column {output.name!r}"
    if not words:
        return
    if not output.may_be_pass_fail:
        declared = ", ".join(output.declarations)
        for each in told_words:
            yield f"{each} {column}, which holds numbers ({declared}); {not_a_result(status)}."
        return
    was_pass_fail = len(words) > len(told_words)
    was_numeric = len(numbers) > len(told_numbers)
    if numbers and not was_numeric and (was_pass_fail or len(words) > len(numbers)):
        for each in told_numbers:
            yield (
                f"{each} {column}, which holds passes and fails, as {words[0]}; one output cannot "
                "hold both, so correct whichever is wrong."
            )
    elif numbers:
        for each in told_words:
            yield f"{each} {column}, which holds numbers, as {numbers[0]}; {not_a_result(status)}."
    elif not was_pass_fail and all(each.reading in (FAIL, FAILED) for each in words):
        # Nothing else shows that the output is pass or fail. Only "fail", alone, is taken so.
        for each in told_words:
            if each.reading == FAILED or len(words) < len(both):
                yield (
                    f"{each} {column}, which could be its result, or could mean that the run gave "
                    "none. If this output is pass or fail, tell it together with a pass, or write "
                    f"'no' or FALSE; {not_a_result(status)}."
                )
