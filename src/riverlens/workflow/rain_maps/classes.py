"""The hindcast, sorted by the storm that each forecast knew of."""

import pandas as pd

from riverlens.radar.storm_classes import main_storms
from riverlens.tables import Tables
from riverlens.verification.storm_skill import storm_skill_table
from riverlens.workflow.rain_maps.view import RadarView, class_names


def class_tables(view: RadarView, hindcast: pd.DataFrame) -> Tables:
    clock, settings = view.problem.clock, view.settings
    main = main_storms(view.storms, view.cutoffs, max(settings.tracks.window // clock.step, 1))
    known = main.shift(clock.steps_to_cover(settings.latency))
    storms = pd.DataFrame(
        {"storm": known.storm.where(known.number >= 0), "storm_class": class_names(known.number)}
    )
    return {"storm_skill": storm_skill_table(hindcast, storms.set_axis(clock.label(storms.index)))}
