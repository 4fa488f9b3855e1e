"""Pages and figures, drawn from a run's tables."""

from riverlens.report.run_report import report_page
from riverlens.report.summary import findings

__all__ = ["findings", "report_page"]
