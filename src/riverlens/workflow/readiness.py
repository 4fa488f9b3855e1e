from riverlens.tasks import TaskMap
from riverlens.workflow.contents import Tables
from riverlens.workflow.fitting import Fitted


def duty_tables(fitted: Fitted, tasks: TaskMap) -> Tables:
    return {}
