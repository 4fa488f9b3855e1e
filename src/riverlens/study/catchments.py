"""`[catchments]`."""

from riverlens.study.fields import Settings


class CatchmentSettings(Settings):
    pass
