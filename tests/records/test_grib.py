"""GRIB2 with the fields, steps and grids that the weather services publish."""

import numpy as np
import pytest
from local_server import local_server
from records.helpers import CASES, csv_of, study_of

from riverlens.errors import InputError
from riverlens.records import read_records

eccodes = pytest.importorskip("eccodes")
pytestmark = pytest.mark.usefixtures("folder")
AHEAD = {"issue_column": "file", "point": {"lat": 52, "lon": -1.5}}


def outlooks(folder, **series):
    (folder / "a.csv").write_text(csv_of("2025-09-12", flow=range(14)))
    tables = {name: AHEAD | settings for name, settings in series.items()}
    return read_records(study_of({"flow": {}} | tables)).outlooks


def ahead(folder, kind, **settings):
    return outlooks(folder, **{kind: settings})[kind].rows(0).value.round(3).tolist()


def changed(case, name, **keys):
    """The first message of a file, with other keys."""
    message = eccodes.GRIBMessage(
        eccodes.codes_new_from_message((CASES / case / name).read_bytes())
    )
    message.set(keys, check_values=False)
    return message


@pytest.mark.parametrize(
    ("case", "kind", "settings", "expected"),
    [
        ("ecmwf-tprate-beats-tp", "rain", {}, [12, 18, 1]),
        ("ecmwf-mx2t3-beats-2t", "temperature", {"convert_to": "°C"}, [-1] * 3),
        ("ecmwf-mx2t3-beats-2t", "temperature", {"convert_to": "°C", "column": "mx2t3"}, [3] * 3),
        ("gfs-f000", "rain", {}, [12, 18]),
        ("gfs-f000", "rain", {"column": "APCP"}, [12, 18]),
        ("gefs-f000", "rain", {}, [12, 18]),
        ("icon-bz2", "rain", {}, [12, 18, 1]),
        ("grib-rotated-pole", "rain", {"point": {"lat": 52, "lon": 13.2}}, [12, 18, 1]),
    ],
)
def test_the_services_files(folder, case, kind, settings, expected):
    assert ahead(folder, kind, file=CASES / case / "*", **settings) == expected


def test_the_temperature_is_that_at_two_metres(folder):
    low, high = (changed("ecmwf-mx2t3-beats-2t", "ifs-3h.grib2", level=level) for level in (2, 80))
    high.set_array("values", high.get_array("values") + 5)
    (folder / "gfs").write_bytes(high.get_buffer() + low.get_buffer())
    assert ahead(folder, "temperature", file="gfs") == [272.15]


def test_a_masked_cell_is_no_rain(folder):
    first = (CASES / "gefs-f000/gep01.f003.grib2").read_bytes()
    masked = changed("gefs-f000", "gep01.f006.grib2", bitmapPresent=1, missingValue=77)
    values = np.full(masked["numberOfDataPoints"], 77.0)
    values[0] = 30
    masked.set_array("values", values)
    (folder / "run").write_bytes(first + masked.get_buffer())
    assert ahead(folder, "rain", file="run") == [12]


def test_what_is_not_read_is_named(folder):
    icosahedral = changed("grib-by-url", "run.grib2", gridDefinitionTemplateNumber=101)
    for content, cause in [
        (icosahedral.get_buffer(), "icosahedral .* regular-lat-lon"),
        ((CASES / "grib-by-url/run.grib2").read_bytes()[:-9], "cut short"),
        ((CASES / "ecmwf-mx2t3-beats-2t/ifs-3h.grib2").read_bytes(), 'no rain .*"2t"'),
    ]:
        (folder / "run").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            ahead(folder, "rain", file="run")


def test_a_url_gives_each_series_its_field_and_keeps_its_issues(folder):
    rain = (CASES / "grib-by-url/run.grib2").read_bytes()
    air = b"".join(path.read_bytes() for path in (CASES / "ecmwf-mx2t3-beats-2t").iterdir())
    with local_server(lambda _: rain + air) as server:
        fetched = {"file": (), "url": f"{server.url}/run.grib2"}
        both = outlooks(folder, rain=fetched, temperature=fetched)
        np.testing.assert_allclose(both["rain"].rows(0).value, [12, 18, 1], rtol=1e-5)
        np.testing.assert_allclose(both["temperature"].rows(0).value, [272.15] * 3, rtol=1e-5)
        server.answer = lambda _: changed("gefs-f000", "gep01.f003.grib2", hour=18).get_buffer()
        later = outlooks(folder, rain=fetched)["rain"]
    assert np.diff(later.issued).tolist() == [6 * 3600]
    np.testing.assert_allclose(later.rows(0).value, [12, 18, 1], rtol=1e-5)
