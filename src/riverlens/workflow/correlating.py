"""The correlograms of a run's training period."""

from riverlens.features.suggested import correlograms
from riverlens.tasks import TaskMap
from riverlens.workflow.fitting import Fitted
from riverlens.workflow.folder.contents import Tables


def lag_tables(fitted: Fitted, tasks: TaskMap) -> Tables:
    problem = fitted.problem
    training = problem.records.values[problem.holdout.train]
    return {"lags": correlograms(problem.study, training, problem.clock.step)}
