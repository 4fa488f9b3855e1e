"""A run's copies of its rating tables, which serve while the user's own cannot be read."""

from collections.abc import Iterator
from pathlib import Path

from riverlens.common.files import safe_names
from riverlens.errors import InputError
from riverlens.records import read_rating
from riverlens.storage.contents import Amendment
from riverlens.storage.swapping import Files
from riverlens.study import Study
from riverlens.study.series import RatingSettings


def rating_files(study: Study, amendment: Amendment) -> Files:
    """The copies, by their paths in the run folder."""
    for _, rating, path in _ratings(study):
        if source := _kept(path, amendment) if _fault(rating) else rating.file:
            yield path, source.read_bytes()


def with_kept_ratings(study: Study, amendment: Amendment) -> tuple[Study, list[str]]:
    """The study with the copy in place of each missing or unsound table, and words for those."""
    series, faults = dict(study.series), []
    for name, rating, path in _ratings(study):
        if (copy := _kept(path, amendment)) and (fault := _fault(rating)):
            kept = rating.model_copy(update={"file": copy})
            series[name] = series[name].model_copy(update={"rating": kept})
            faults.append(f"the rating {rating.file.name} {fault}, so the run's copy is used")
    return study.model_copy(update={"series": series}) if faults else study, faults


def _fault(rating: RatingSettings) -> str:
    """Why a table cannot be used, or nothing."""
    if not rating.file.is_file():
        return "is missing"
    try:
        read_rating(rating)
    except InputError as error:
        return f"is refused ({error})"
    return ""


def _ratings(study: Study) -> Iterator[tuple[str, RatingSettings, Path]]:
    for name, stem in safe_names(study.series).items():
        if rating := study.series[name].rating:
            yield name, rating, Path("data", f"{stem}.rating{''.join(rating.file.suffixes)}")


def _kept(path: Path, amendment: Amendment) -> Path | None:
    """A file of the run's folder, if the run was saved with it."""
    copies = (study.parent / path for study in amendment.files[:1])
    return next(filter(Path.is_file, copies), None)
