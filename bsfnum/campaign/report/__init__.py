"""One HTML page that explains a campaign, and needs no network."""

from bsfnum.campaign.report.page import render

__all__ = ["render"]
