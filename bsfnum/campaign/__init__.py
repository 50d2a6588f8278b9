"""Ask what to measure, tell what was measured, and keep the record.

A tell flows one way: `intake` compares typed rows with the `record`, and the events that result go
to the journal and then into the record.
"""

from typing import TYPE_CHECKING, Any

from bsfnum._support.lazy import import_name as _import_name

if TYPE_CHECKING:
    from bsfnum.campaign.analysis.status import Status
    from bsfnum.campaign.batch import Batch
    from bsfnum.campaign.campaign import Campaign
    from bsfnum.campaign.goals import Maximize, Minimize, Target, Within
    from bsfnum.campaign.intake.receipt import Receipt, SurpriseWarning
    from bsfnum.campaign.queries import Failure, Round
    from bsfnum.design import Mixture

__all__ = [
    "Batch",
    "Campaign",
    "Failure",
    "Maximize",
    "Minimize",
    "Mixture",
    "Receipt",
    "Round",
    "Status",
    "SurpriseWarning",
    "Target",
    "Within",
]

# Each name is imported on first use, so that the core loads without `Campaign` or torch.
_HOMES = {
    ".analysis.status": "Status",
    ".batch": "Batch",
    ".campaign": "Campaign",
    ".goals": "Maximize Minimize Target Within",
    ".intake.receipt": "Receipt SurpriseWarning",
    ".queries": "Failure Round",
    "..design": "Mixture",
}


def __getattr__(name: str) -> Any:
    return _import_name(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
