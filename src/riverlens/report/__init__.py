"""Pages and figures, drawn from a run's tables."""

from riverlens.report.run_report import render_report
from riverlens.report.summary import findings

__all__ = ["findings", "render_report"]
