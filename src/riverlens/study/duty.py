"""`[duty]`."""

from riverlens.study.fields import Settings


class DutySettings(Settings):
    pass
