"""Gauges that the officer on duty has struck out."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from riverlens.common.files import read_text
from riverlens.common.words import printable, some_words
from riverlens.errors import InputError
from riverlens.features import FeatureSet

_LARGEST_BYTES = 1_000_000


def struck_out_gauges(
    feature_set: FeatureSet,
    names: str | Iterable[str],
    file: Path | None,
    aliases: Mapping[str, str] = {},
) -> tuple[tuple[str, ...], list[str]]:
    """The gauges, and what is wrong with the file. A slip in that must not stop a forecast."""

    def named(name: str) -> list[str]:
        return _named(feature_set, aliases.get(name.strip(), name))

    gauges, faults = [], []
    for name in [names] if isinstance(names, str) else names:
        if not (found := named(name)):
            raise InputError(f"{_unknown(feature_set, name)} Give one of those to --ignore.")
        gauges += found
    try:
        lines = read_text(file, _LARGEST_BYTES).splitlines() if file and file.exists() else []
    except InputError as error:
        lines, faults = [], [f"The list of gauges to strike out was not read: {error}"]
    for number, line in enumerate(lines, 1):
        whole = line.partition("#")[0]
        for name in [whole] if named(whole) else re.findall(r"[^\s,;]+", whole):
            if not (found := named(name)):
                faults.append(f"{file}, line {number}: {_unknown(feature_set, name)}")
            gauges += found
    return tuple(dict.fromkeys(gauges)), faults


def _named(feature_set: FeatureSet, name: str) -> list[str]:
    """The gauges of a name or a label, in any letter case. A radar takes its bands along."""
    name = name.strip().strip("\"'")
    alike = (
        part
        for key, gauge in feature_set.gauges.items()
        if name.casefold() in (key.casefold(), gauge.label.casefold())
        for part in feature_set.failing_with(key)
    )
    return (feature_set.failing_with(name) or list(alike)) if name else []


def _unknown(feature_set: FeatureSet, name: str) -> str:
    known = some_words([n for n, gauge in feature_set.gauges.items() if not gauge.band], 12)
    return f'"{printable(name)}" is no gauge of this run, which has {known}.'
