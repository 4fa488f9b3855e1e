"""CAP messages as a receiver reads them."""

import re
from xml.etree import ElementTree

from capvalidator import validate_cap_message


def read_cap(text):
    """The text of each tag, of a message that the OASIS schema accepts."""
    verdict = validate_cap_message(text.encode(), strict=False)
    assert verdict.passed, verdict.message
    root = ElementTree.fromstring(text.encode())
    fields = {element.tag.rpartition("}")[2]: element.text for element in root.iter()}
    # A rule of the specification that its schema does not hold.
    assert re.fullmatch("[^ ,<&]+", fields["identifier"])
    return fields
