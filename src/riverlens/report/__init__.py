"""Pages and figures, drawn from a run's tables."""

from riverlens.report.run_report import findings, report_page

__all__ = ["findings", "report_page"]
