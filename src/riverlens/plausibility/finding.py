"""What an examination gives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """`fault` follows the series' name in a sentence. It `stops` a run if scores would be false."""

    series: str
    fault: str
    advice: str
    stops: bool = False

    def __str__(self) -> str:
        return f"{self.series} {self.fault}. {self.advice}"
