"""Skill by lead, fold and flood, as tables."""

from riverlens.verification.floods import flood_score_table, period_table
from riverlens.verification.skill import POOLED, score_table, verdict_table

__all__ = ["POOLED", "flood_score_table", "period_table", "score_table", "verdict_table"]
