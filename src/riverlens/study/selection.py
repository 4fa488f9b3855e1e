"""`[selection]`."""

from riverlens.study.fields import Settings


class SelectionSettings(Settings):
    pass
