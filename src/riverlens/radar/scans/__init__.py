"""Native radar scans to rain grids. Needs the extra `radar`."""

from riverlens.common.extras import require_extra

require_extra("radar", "Reading radar scans")

from riverlens.radar.scans.converting import scans_to_rain  # noqa: E402
from riverlens.radar.scans.summary import Summary  # noqa: E402

__all__ = ["Summary", "scans_to_rain"]
