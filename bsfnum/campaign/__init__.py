"""Ask what to measure, tell what was measured, and keep the record.

A tell flows one way: `inputs` and `sheets` give typed rows, `ledger` compares them with the
`record`, and the `events` that result go to the journal and then into the record.
"""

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
