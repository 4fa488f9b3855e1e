"""The highest value that an LSTM can give."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.tables import Tables
from riverlens.workflow.fitting import Fitted


def ceiling_tables(fitted: Fitted) -> Tables:
    """The highest value that the networks can give, beside those that they met and gave.

    A forecast adds a change to the last reading, so its `ceiling` is from `start`, the mean.
    """
    problem, verified = fitted.problem, fitted.verified
    lstm = verified.lstm
    assert lstm is not None
    start = problem.target[problem.holdout.train].mean() if lstm.encoding.anchored else np.nan
    from_record = lstm.ceilings(verified.highest)
    table = pd.DataFrame(
        {
            "lead_hours": lead / HOUR,
            "start": start,
            "ceiling": ceiling,
            "ceiling_from_highest": from_record[lead],
            "highest_in_training": verified.highest,
            "highest_observed": problem.target.max(),
            "highest_output": pd.Series(fitted.replay.forecasts[lead]).max(),
        }
        for lead, ceiling in lstm.ceilings(start).items()
    )
    return {"ceiling": table}
