"""The terms that a newcomer may not know, each explained where a page first uses it."""

import re
from collections.abc import Iterator, Sequence

from riverlens.report.blocks import (
    AtLead,
    AtStep,
    Block,
    Figure,
    Heading,
    Points,
    Section,
    Table,
    Text,
)

# By a pattern that finds the term.
_TERMS = {
    r"\bfolds?\b": "The folds are stretches of the training period, each forecast by a model that "
    "had not seen it.",
    r"test period": "The test period was kept back from all learning.",
    r"[Pp]ersistence": "Persistence is the forecast that the river stays as it is.",
    r"\b[Ll]eads?\b": "A lead is how far ahead a forecast looks.",
    r"RMSE": "RMSE is the root mean square error, in which large errors count most.",
    r"90 % band": "The 90 % band should hold nine readings of ten.",
    r"\btraces\b": "A trace is one possible hydrograph. Bands and chances are read from many.",
    r"[Hh]indcast": "A hindcast is a forecast for a past time, from what was known then.",
    r"valid times?": "The valid time is the one that a forecast is for.",
    r"\bNSE\b": "NSE, the Nash-Sutcliffe efficiency, is 1 for a perfect model and 0 for the mean.",
    r"\bKGE\b": "KGE, the Kling-Gupta efficiency, joins correlation, spread and bias: 1 is best.",
    r"\bMAE\b": "MAE is the mean size of the errors.",
    r"\bCSI\b": "CSI, the critical success index, is hits over hits, misses and false alarms.",
    r"Brier": "The Brier score is the mean square error of a chance. 0 is perfect.",
    r"CRPS": "The CRPS is the mean absolute error of a whole distribution.",
    r"pinball": "The pinball loss grows with a band's width and with its misses.",
    r"\b[Ff]eatures?\b": "A feature is one input of the model, such as a gauge's rain in 6 h.",
    r"SHAP": "SHAP shares a forecast out among the features, so that the parts add up.",
    r"LIME": "LIME explains one forecast by a simple model that is fitted around it.",
}


def with_terms(sections: Sequence[Section]) -> list[Section]:
    """The sections, with a note below each block that brings in a term."""
    left = dict(_TERMS)

    def noted(blocks: Sequence[Block]) -> Iterator[Block]:
        text = ""
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            yield block
            text += f" {_words(block)}"
            # The parts that one switch chooses among must stay side by side.
            is_switched = isinstance(block, AtLead | AtStep) and type(following) is type(block)
            if not (is_switched or isinstance(block, Heading)):
                if new := [left.pop(term) for term in list(left) if re.search(term, text)]:
                    yield Text(" ".join(new), "note")
                text = ""

    return [Section(section.title, list(noted(section.blocks))) for section in sections]


def _words(block: Block) -> str:
    match block:
        case Text(text) | Heading(text) | Figure(caption=text):
            return text
        case Points(items) | Table(header=items):
            return " ".join(items)
    return " ".join(map(_words, block.blocks))
