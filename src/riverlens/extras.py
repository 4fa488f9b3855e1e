"""One line, with the install command, where an optional part is missing."""

import json
from importlib.metadata import distribution
from importlib.util import find_spec
from typing import Literal
from urllib.parse import urlsplit

from riverlens.errors import InputError

Extra = Literal["cluster", "lstm", "radar"]

_MODULES: dict[Extra, tuple[str, ...]] = {
    "cluster": ("distributed",),
    "lstm": ("torch", "captum", "safetensors"),
    "radar": ("geopandas", "rioxarray", "wradlib", "xradar", "zarr"),
}


def require_extra(extra: Extra, what: str) -> None:
    """Refuse `what`, like "A scheduler", unless the extra is installed. Imports nothing."""
    if not all(map(find_spec, _MODULES[extra])):
        raise InputError(
            f'{what} needs an extra. Install it with: pip install "{_requirement(extra)}"'
        )


def _requirement(extra: Extra) -> str:
    """From where pip took riverlens, since no index has it."""
    from urllib.request import url2pathname

    origin = json.loads(distribution("riverlens").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if vcs := origin.get("vcs_info"):
        return f"riverlens[{extra}] @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"{url2pathname(url.path) if url.scheme == 'file' else 'PATH/TO/riverlens'}[{extra}]"
