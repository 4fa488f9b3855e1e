"""Skill by lead, fold and flood, and that of bands and warnings, as tables."""

from riverlens.verification.skill import (
    POOLED,
    band_table,
    flood_score_table,
    period_table,
    rank_table,
    score_table,
    verdict_table,
)
from riverlens.verification.warning_scores import LevelWatch, warning_tables
