"""Station files of the Global Runoff Data Centre."""

import re

from riverlens.records.formats import delimited
from riverlens.records.request import Request
from riverlens.records.table import Column, Content, Table


def recognises(content: Content) -> bool:
    return b"GRDC" in content.head and b"YYYY-MM-DD;" in content.head


def read(content: Content, request: Request) -> Table:
    text = content.text(request.settings.encoding)
    # Blanking the preamble keeps the row numbers.
    table = delimited.from_text(re.sub(r"(?m)^#.*", "", text), content.source)
    # Older files hold the provider's values and, beside them, the Centre's corrected ones.
    name = next((n for n in ("Calculated", "Value", "Original") if n in table.names), "")
    is_level = re.search(r"Data Set Content:.*WATER LEVEL", text)
    column = Column(name, kind="level") if is_level else Column(name, unit="m3/s", kind="flow")
    # Flag 99 is "usage not recommended by the provider".
    return table.describe({name: column}, time_columns=(0,), bad_flags=frozenset({"99"}))
