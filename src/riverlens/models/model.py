"""A fitted model for one lead."""

from dataclasses import dataclass

import numpy as np

from riverlens.features import Inputs, Scale
from riverlens.forest import Trees
from riverlens.models.blend import Blend


@dataclass(frozen=True)
class Model:
    blend: Blend
    trees: Trees

    @property
    def scale(self) -> Scale:
        return self.blend.scale

    def predict(self, inputs: Inputs) -> np.ndarray:
        anchor, ridge, standard = self.blend.parts(inputs)
        return self.blend.combine(anchor, ridge, self.trees.predict(standard))
