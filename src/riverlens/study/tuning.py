"""`[tuning]`."""

from riverlens.study.fields import Settings


class TuningSettings(Settings):
    pass
