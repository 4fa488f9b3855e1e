"""Scores and ratings as plain functions."""

from riverlens.scores.catalogue import SCORES, Score, bias_words, moriasi_rating, ritter_rating
from riverlens.scores.formulas import (
    bias,
    ensemble_crps,
    kge,
    log_nse,
    mae,
    nse,
    persistence_index,
    pinball_loss,
    r2_pearson,
    rmse,
    rmse_ratio,
)
from riverlens.scores.intervals import flood_block, rmse_ratio_interval
