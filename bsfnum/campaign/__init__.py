"""Ask what to measure, tell what was measured, and keep the record."""

from bsfnum.campaign.campaign import Campaign, Failure, Round
from bsfnum.campaign.mixture import Mixture

__all__ = ["Campaign", "Failure", "Mixture", "Round"]
