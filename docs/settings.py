"""Write settings.md from the settings' own descriptions: `python docs/settings.py`."""

import typing
from collections.abc import Iterator
from pathlib import Path

import tomlkit
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from riverlens.study import Study
from riverlens.study.fields import Settings

OPENING = """\
# Settings

Every key of a study file. [The study file](study.md) shows how they fit together.

<!-- Written by `python docs/settings.py` from the descriptions in src/riverlens/study. -->
"""


def inner_table(annotation: object, name: str) -> tuple[type[Settings], str] | None:
    """The table of settings inside a field's type, with its name as TOML spells it."""
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return annotation, name
    inner_name = f"{name}.NAME" if typing.get_origin(annotation) is dict else name
    found = (inner_table(argument, inner_name) for argument in typing.get_args(annotation))
    return next(filter(None, found), None)


def default_words(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default is None or default in ((), {}):
        return ""
    plain = TypeAdapter(field.rebuild_annotation()).dump_python(default)
    return f"`{tomlkit.dumps({'x': plain}).removeprefix('x = ').strip()}`"


def lines_of(table: type[Settings], name: str, seen: dict[type, str]) -> Iterator[str]:
    yield f"\n## {f'`[{name}]`' if name else 'At the top'}\n"
    if table in seen:
        yield f"The keys of `[{seen[table]}]`."
        return
    seen[table] = name
    yield "| Key | Default | Meaning |\n|---|---|---|"
    inner = []
    for key, field in table.model_fields.items():
        key = field.alias or key
        if found := inner_table(field.annotation, f"{name}.{key}".lstrip(".")):
            inner.append(found)
        if field.description:
            yield f"| `{key}` | {'' if found else default_words(field)} | {field.description} |"
    for found in inner:
        yield from lines_of(*found, seen)


def page() -> str:
    return OPENING + "\n".join(lines_of(Study, "", {})) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
