"""What is known of outside files, which is kept as data."""

import tomllib
from importlib.resources import files

PUBLISHERS, SPELLINGS = (
    tomllib.loads(files(__package__).joinpath(name).read_text("utf-8"))
    for name in ("publishers.toml", "spellings.toml")
)
