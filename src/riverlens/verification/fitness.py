"""What a model may be used for at each lead, by rules that are the same for every river."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from riverlens.verification.skill import POOLED

# A peak is met if the forecast for its time is within this many per cent of its height.
TOLERANCE = 25
_SHARE_MET = 2 / 3
_FEWEST_FLOODS = 3
# With this many times the reference's error, even a test period without a flood condemns a model.
_FAR_WORSE = 2
PEAKS, TREND, UNVERIFIED, NO_USE = "peaks", "trend only", "not verified", "no use"


def judged_parts(periods: pd.DataFrame, floods: pd.DataFrame) -> list[str]:
    """The test period and the folds, with the one to trust first: the test, if it holds a flood."""
    if "test" not in set(periods.part):
        return ["validation"]
    return ["test", "validation"] if (floods.part == "test").any() else ["validation", "test"]


def fitness_table(
    tables: Mapping[str, pd.DataFrame], floods: pd.DataFrame, datum: float
) -> pd.DataFrame:
    """A row for each lead: its `use`, the size of flood `up_to` which that holds, and why.

    `part`, `rmse_ratio` and its `reference` are those of the worst loss at a lead of no use, and
    otherwise those of the trusted part.
    """
    parts = judged_parts(tables["periods"], floods)
    limit = np.inf
    rows = []
    for lead, ratios in error_ratios(tables).groupby("lead_hours"):
        ratios = ratios.set_index("part").reindex(parts)
        judged = floods[floods.lead_hours == lead]
        peaks = judged[~judged.peak_in_gap]
        is_met = peaks.error_percent.abs().to_numpy() <= TOLERANCE
        size = _largest_trusted(peaks.peak.to_numpy() - datum, is_met) + datum
        part = parts[0]
        if _loses(ratios, set(judged.part)):
            use = NO_USE
            part = ratios.ratio.idxmax()
        elif np.isnan(size):
            use = TREND if len(peaks) else UNVERIFIED
        else:
            use = PEAKS
            # Luck with one flood must not make a longer lead look safer than a shorter one.
            limit = min(limit, size)
        rows.append(
            {
                "lead_hours": lead,
                "use": use,
                "up_to": limit if use == PEAKS else np.nan,
                "floods": len(peaks),
                "peaks_met": is_met.sum(),
                "part": part,
                "rmse_ratio": ratios.ratio[part],
                "reference": ratios.reference[part],
            }
        )
    return pd.DataFrame(rows)


def error_ratios(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """By part and lead, the `ratio` of RMSE to the `reference`'s, and whether a gain `is_clear`.

    That is the better of persistence and climatology, and for a simulation the mean.
    """
    scores, verdicts = (t[t.fold == POOLED] for t in (tables["scores"], tables["verdicts"]))
    wide = scores.pivot(index=["part", "lead_hours"], columns="metric", values="value")
    table = verdicts.join(wide[["rmse_ratio", "nse"]], on=["part", "lead_hours"])
    if "reference" not in table:  # Runs that were saved before format 4 have no climatology.
        table = table.assign(
            reference="persistence",
            reference_ratio=table.rmse_ratio,
            reference_ratio_high=table.rmse_ratio_high,
        )
    simulates = table.lead_hours == 0
    ratio = table.reference_ratio.where(~simulates, np.sqrt(1 - table.nse))
    return table[["part", "lead_hours"]].assign(
        reference=table.reference.where(~simulates, "the mean"),
        ratio=ratio,
        is_clear=(table.reference_ratio_high < 1).where(~simulates, ratio < 1).astype(bool),
    )


def _loses(ratios: pd.DataFrame, with_floods: set[str]) -> bool:
    """Whether a lead is of no use. Only a clear gain forgives a loss on the other part's floods."""
    trusted = ratios.iloc[0]
    others = ratios[ratios.index.isin(with_floods)]
    is_outweighed = (others.ratio >= 1).any() and not trusted.is_clear
    return bool(trusted.ratio >= 1 or is_outweighed or ratios.ratio.get("test", 0) >= _FAR_WORSE)


def _largest_trusted(heights: np.ndarray, is_met: np.ndarray) -> float:
    """The highest peak that was met, as were most below it and most of those over half its size.

    Where larger floods were missed, one or two small ones that were met may be luck.
    """
    for height in np.sort(heights[is_met])[::-1]:
        below = heights <= height
        shares = (is_met[chosen].mean() for chosen in (below, below & (2 * heights >= height)))
        if min(shares) >= _SHARE_MET and (below.all() or below.sum() >= _FEWEST_FLOODS):
            return float(height)
    return np.nan
