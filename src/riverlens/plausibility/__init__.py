"""Whether a study's numbers are possible, judged on the whole record and with hindsight.

Nothing here changes a value, or reaches a forecast.
"""

from riverlens.plausibility.balance import Balance
from riverlens.plausibility.examining import Finding, examine, large_losses
from riverlens.plausibility.ratings import rating_uses

__all__ = ["Balance", "Finding", "examine", "large_losses", "rating_uses"]
