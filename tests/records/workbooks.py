"""The least that makes an xlsx file, so that the tests need no library that writes one."""

import datetime as dt
import io
import zipfile

_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_STYLES = '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>'


def _cell(place, value):
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
    if isinstance(value, dt.datetime):
        days = (value - dt.datetime(1899, 12, 30)) / dt.timedelta(days=1)
        return f'<c r="{place}" s="1"><v>{days}</v></c>'
    return f'<c r="{place}"><v>{value}</v></c>'


def _sheet(rows, last_cell):
    lines = [
        "".join(_cell(f"{chr(65 + column)}{number}", value) for column, value in enumerate(row))
        for number, row in enumerate(rows, 1)
    ] + [_cell(last_cell, 1)] * bool(last_cell)
    body = "".join(f"<row>{line}</row>" for line in lines)
    return f"<worksheet><sheetData>{body}</sheetData></worksheet>"


def workbook(last_cell=None, **sheets):
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(
        f'<Relationship Id="{name}" Type="{_RELATIONS}/worksheet" Target="worksheets/{name}.xml"/>'
        for name in sheets
    )
    book = f'<Relationship Id="book" Type="{_RELATIONS}/officeDocument" Target="xl/workbook.xml"/>'
    parts = {
        "_rels/.rels": f"<Relationships>{book}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{_RELATIONS}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/styles.xml": _STYLES,
        **{f"xl/worksheets/{name}.xml": _sheet(rows, last_cell) for name, rows in sheets.items()},
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return content.getvalue()
