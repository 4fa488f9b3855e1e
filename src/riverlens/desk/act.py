"""What a forecaster asks of the desk. The web server handles these without loading pandas."""

from dataclasses import dataclass

from riverlens.errors import InputError, suggest

# Each action that a person takes, with the words that must follow it.
ACTIONS = {
    "approve": (),
    "reject": (),
    "set": ("LEVEL",),
    "correct": ("SERIES", "TIME", "VALUE"),
    "strike": ("SERIES",),
    "restore": ("SERIES",),
    "adjust": ("CHANGE",),
    "note": ("TEXT",),
    "what-if": ("RAIN",),
}
_LONGEST_TEXT = 2000


@dataclass(frozen=True)
class Act:
    """An `action` with its `words`, `by` someone.

    `draft` is the code of the draft that they saw, and `texts` are their own words for a warning.
    `lasts` is how long an adjustment, or the striking out of a gauge, does.
    """

    action: str
    words: tuple[str, ...] = ()
    site: str = ""
    by: str = ""
    why: str = ""
    draft: str = ""
    texts: tuple[str, ...] = ()
    lasts: str = ""

    def check(self) -> None:
        if self.action not in ACTIONS:
            raise InputError(f'"{self.action}" is no action. {suggest(self.action, ACTIONS)}')
        needed = ACTIONS[self.action]
        if len(self.words) != len(needed) or not all(word.strip() for word in self.words):
            usage = " ".join([self.action, *needed])
            raise InputError(f'Write "{usage}", and quote what has spaces.')
        if not self.by.strip():
            raise InputError("Give your name, for the history.")
        if self.texts and self.action not in ("approve", "set"):
            raise InputError(f"Only approve and set take a text, and {self.action} does not.")
        if self.lasts and self.action not in ("adjust", "strike"):
            raise InputError(f"Only adjust and strike take a duration, and {self.action} does not.")
        if max(map(len, (self.by, self.why, *self.words, *self.texts))) > _LONGEST_TEXT:
            raise InputError(f"A text may have {_LONGEST_TEXT:,} characters. Shorten it.")
