"""Choose a forest's features and settings by cross-validation."""

from riverlens.tuning.arrays import backward_elimination, grid_search
from riverlens.tuning.elimination import Elimination

__all__ = ["Elimination", "backward_elimination", "grid_search"]
