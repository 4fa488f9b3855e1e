"""JSON, and XML in which users' text stays text."""

import json
import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

# XML 1.0 has no way to write these, not even escaped.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def add(parent: Element, tag: str, text: str | None = None, **attributes: str) -> Element:
    child = SubElement(parent, tag, attributes)
    child.text = text
    return child


def add_texts(parent: Element, **texts: str | None) -> None:
    """A child for each text that is given, in this order."""
    for tag, text in texts.items():
        if text:
            add(parent, tag, text)


def xml_text(root: Element) -> str:
    indent(root)
    body = _UNWRITABLE.sub("\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def json_text(content: object) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
