"""Parse and validate settings."""

from riverlens.study.series import Kind, SeriesSettings
from riverlens.study.whole import Study

__all__ = ["Kind", "SeriesSettings", "Study"]
