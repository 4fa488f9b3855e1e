"""Write settings.md from the settings' own descriptions: `python docs/settings.py`."""

import re
import typing
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import tomlkit
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from riverlens.forest import ForestSettings
from riverlens.models.trees.config import DEFAULT_FORESTS
from riverlens.study import Study
from riverlens.study.fields import Settings

OPENING = """\
# Settings

These are all the keys of a [study](guide/3-study.md). Forest settings carry scikit-learn's names,
with `"none"` for `None`.

<!-- Written by docs/settings.py. -->
"""
INTRODUCTIONS = {
    "series.NAME": "See [Reading records](records.md).",
    "radar.NAME": "See [Radar](radar.md).",
    "model": "See [The models](model.md).",
    "events": "See [Floods](verification.md#floods).",
    "explain": "See [Explanations](explanations.md).",
    "selection": "See [Selection and tuning](tuning.md).",
    "catchments": "See [Many catchments](lstm.md#many-catchments).",
    "duty": "See [Operations](operations.md).",
    "sites.NAME": "See [A live basin](guide/6-live-basin.md).",
}
BOUNDS = {"gt": "above", "ge": "from", "lt": "below", "le": "up to"}


def inner_table(annotation: object, name: str) -> tuple[type[Settings], str] | None:
    """The table of settings inside a field's type, with its name as TOML spells it."""
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return annotation, name
    inner_name = {dict: f"{name}.NAME", tuple: f"[{name}]"}.get(typing.get_origin(annotation), name)
    found = (inner_table(argument, inner_name) for argument in typing.get_args(annotation))
    return next(filter(None, found), None)


def as_toml(value: object) -> str:
    value = round(value, 3) if isinstance(value, float) else value
    line = tomlkit.dumps({"x": "none" if value is None else value})
    return f"`{line.removeprefix('x = ').strip()}`"


def default_words(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default is None or default in ((), {}):
        return ""
    return as_toml(TypeAdapter(field.rebuild_annotation()).dump_python(default))


def forest_defaults() -> dict[str, str]:
    """These depend on the model's type, so their fields hold none."""
    each = {kind: asdict(ForestSettings(**own)) for kind, own in DEFAULT_FORESTS.items()}
    usual = each.pop("ensemble")
    return {
        key: as_toml(value)
        + "".join(
            f"; {kind} {as_toml(own[key])}" for kind, own in each.items() if own[key] != value
        )
        for key, value in usual.items()
    }


def choices(annotation: object) -> list[str]:
    """The words of a type that takes nothing but words."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return list(arguments)
    arguments = arguments[:1] if origin is typing.Annotated else arguments
    parts = [choices(part) for part in arguments if part not in (type(None), ...)]
    return [word for part in parts for word in part] if all(parts) else []


def allowed_words(field: FieldInfo) -> str:
    bounds = [
        f"{word} {getattr(rule, name):,}"
        for name, word in BOUNDS.items()
        for rule in field.metadata
        if hasattr(rule, name)
    ]
    words = ", ".join([*map(as_toml, choices(field.annotation)), *bounds])
    return re.sub(r"from (\S+), up to", r"\1 to", words)


def row(key: str, field: FieldInfo, default: str) -> str:
    meaning, _, described = (field.description or "").partition(" Default: ")
    if allowed := allowed_words(field):
        meaning = f"{meaning.removesuffix('.')} ({allowed})."
    return f"| `{key}` | {meaning} | {described.rstrip('.') or default} |"


def lines_of(table: type[Settings], name: str, seen: dict[type, str]) -> Iterator[str]:
    heading = f"`[{name}]`" if name else "At the top"
    yield f"\n{'###' if '.' in name.removesuffix('.NAME') else '##'} {heading}\n"
    if name in INTRODUCTIONS:
        yield INTRODUCTIONS[name] + "\n"
    if listed := next((seen[other] for other in seen if issubclass(other, table)), None):
        first, *_, last = table.model_fields
        span = "" if table in seen else f" from `{first}` to `{last}`"
        yield f"The keys of `[{listed}]`{span}."
        return
    # Keys that it has from the same base as an earlier table are listed only there.
    base = table.__mro__[1]
    sibling = next((seen[other] for other in seen if issubclass(other, base)), None)
    inherited = list(base.model_fields) if sibling else []
    if inherited:
        yield f"The keys of `[{sibling}]` from `{inherited[0]}` to `{inherited[-1]}`, and:\n"
    seen[table] = name
    yield "| Key | Meaning | Default |\n|---|---|---|"
    defaults = forest_defaults() if name == "model" else {}
    inner = []
    for key, field in sorted(table.model_fields.items(), key=lambda f: not f[1].is_required()):
        if key in inherited:
            continue
        key = field.alias or key
        if found := inner_table(field.annotation, f"{name}.{key}".lstrip(".")):
            inner.append(found)
        if field.description:
            usual = "required" * field.is_required() if found else default_words(field)
            yield row(key, field, defaults.get(key, usual))
    for found in inner:
        yield from lines_of(*found, seen)


def page() -> str:
    return OPENING + "\n".join(lines_of(Study, "", {})) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
