"""`[model]`: which model, and its forest's settings under scikit-learn's names."""

from typing import Annotated, Any, Literal

from pydantic import Field

from riverlens.study.fields import ANY_CASE, Settings

Limit = Literal["none"] | None


class ModelSettings(Settings):
    type: Annotated[Literal["hybrid", "forest", "lstm"], ANY_CASE] = Field(
        "hybrid", description="The hybrid, or the plain forest on the flow itself."
    )
    n_estimators: int | None = Field(None, le=10_000, description="Trees in the forest.")
    criterion: str | None = Field(None, description='"squared_error" or "absolute_error".')
    max_features: int | float | str | None = Field(
        None, description='Features tried at a split: a count, a share, "sqrt" or "log2".'
    )
    max_depth: int | Limit = Field(None, description="The most splits from root to leaf.")
    min_samples_split: int | float | None = Field(None, description="Rows needed to split a node.")
    min_samples_leaf: int | float | None = Field(None, description="Rows needed in a leaf.")
    min_weight_fraction_leaf: float | None = Field(None, description="Weight needed in a leaf.")
    max_leaf_nodes: int | Limit = Field(None, description="The most leaves in a tree.")
    min_impurity_decrease: float | None = Field(None, description="The least gain of a split.")
    bootstrap: bool | None = Field(None, description="Whether each tree draws its own rows.")
    max_samples: int | float | Limit = Field(None, description="Rows that a tree draws.")

    def forest_keywords(self) -> dict[str, Any]:
        """The forest settings that were given. TOML has no None, so "none" stands for it."""
        given = self.model_dump(exclude={"type"}, exclude_none=True)
        return {name: None if value == "none" else value for name, value in given.items()}
