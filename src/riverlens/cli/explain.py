"""`riverlens explain`."""

import sys

from riverlens.cli.options import At, DataFolder, RunFolder


def explain(run: RunFolder, at: At = None, data: DataFolder = None) -> None:
    """Say why the model forecast what it did at one time."""
    from riverlens.exports.explanation import explanation_text
    from riverlens.workflow.result import load

    sys.stdout.write(explanation_text(load(run).explain(at, data=data)))
