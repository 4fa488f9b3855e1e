"""Say in one sentence where a study is wrong."""

from typing import Any

from pydantic import ValidationError

from riverlens.errors import suggest


def describe_fault(error: ValidationError, tables: dict[str, Any]) -> str:
    """The first fault, placed as the file spells it: `[series.rain] kind: ...`."""
    fault = error.errors()[0]
    table, key = _place(fault["loc"], tables)
    where = f"[{table}] " if table else ""
    if fault["type"] == "missing" and not key:
        needed = fault["loc"][-1]
        if table:
            return f"{where}needs {needed}. Add a line {needed} = ..."
        return f"there is no [{needed}] table. A study needs [target] and a [series.NAME]."
    if fault["type"] in ("missing", "too_long", "tuple_type"):
        reason = f"{fault['input']!r} is not a list of the right length, like [first, last]."
    elif fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
    elif fault["type"] == "literal_error":
        choices = fault["ctx"]["expected"].split("'")[1::2]
        reason = f'"{fault["input"]}" is not a choice. {suggest(str(fault["input"]), choices)}'
    elif fault["type"] in ("model_type", "dict_type"):
        reason = f"this must be a table of settings, not {fault['input']!r}."
    else:
        reason = f"{fault['msg']}, not {fault['input']!r}."
    return f"{where}{key}: {reason}" if key else f"{where}{reason}"


def _place(location: tuple[int | str, ...], tables: Any) -> tuple[str, str]:
    """Split pydantic's location into table and key, without the type names that it adds."""
    path: list[str] = []
    for part in location:
        if isinstance(tables, list) and isinstance(part, int):
            path[-1] += f" no. {part + 1}"
        elif isinstance(tables, dict) and part in tables:
            path.append(str(part))
        else:
            break
        tables = tables[part]
        if not any(isinstance(t, dict) for t in (tables if isinstance(tables, list) else [tables])):
            return ".".join(path[:-1]), path[-1]
    return ".".join(path), ""
