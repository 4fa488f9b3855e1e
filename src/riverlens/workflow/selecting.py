from riverlens.tasks import TaskMap
from riverlens.workflow.contents import Tables
from riverlens.workflow.fitting import Recipes
from riverlens.workflow.problem import Problem


def select_features(problem: Problem, recipes: Recipes, tasks: TaskMap) -> tuple[Recipes, Tables]:
    return recipes, {}
