"""What a campaign seeks. Each kind of goal is one file, which a line here makes known."""

from bsfnum.campaign.goals.aims import Aims as Aims
from bsfnum.campaign.goals.base import Goal as Goal
from bsfnum.campaign.goals.base import Objective as Objective
from bsfnum.campaign.goals.base import goal_from_toml as goal_from_toml
from bsfnum.campaign.goals.base import toml_keys as toml_keys
from bsfnum.campaign.goals.directions import Maximize as Maximize
from bsfnum.campaign.goals.directions import Minimize as Minimize
from bsfnum.campaign.goals.target import Target as Target
from bsfnum.campaign.goals.utility import Utility as Utility
from bsfnum.campaign.goals.within import Within as Within
