"""The ranges from which a random search draws a method's hyperparameters."""

import math
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

T = TypeVar("T")


class Range(Protocol):
    def at(self, quantile: float) -> Any:
        """The value that a uniform draw from [0, 1) stands for."""


@dataclass(frozen=True)
class Uniform:
    """A search range that is sampled uniformly. Values are rounded to three significant digits."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"uniform {self.low:g} to {self.high:g}"

    def at(self, quantile: float) -> float:
        return float(f"{self.low + quantile * (self.high - self.low):.3g}")


@dataclass(frozen=True)
class LogUniform:
    """A search range whose logarithm is sampled uniformly. Values are rounded to three significant digits."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"log-uniform {self.low:g} to {self.high:g}"

    def at(self, quantile: float) -> float:
        return float(f"{self.low * math.exp(quantile * math.log(self.high / self.low)):.3g}")


class Choice:
    """A search range of equally likely values. Use it for integers too."""

    def __init__(self, *options: Any) -> None:
        self.options = options

    def __str__(self) -> str:
        return f"one of {', '.join(map(str, self.options))}"

    def at(self, quantile: float) -> Any:
        return self.options[int(quantile * len(self.options))]


@dataclass(frozen=True)
class Multiples:
    """Log-uniform between two multiples of the suite's value, for a setting whose scale depends on the task."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"log-uniform {self.low:.2g} to {self.high:.2g} times the suite's value"

    def of(self, value: float) -> Range:
        return LogUniform(*(float(f"{value * each:.2g}") for each in (self.low, self.high))) if value else Choice(0.0)


def tuned(default: T, values: Range | Multiples) -> T:
    """Declare a method's hyperparameter with its default, and the range that a random search draws it from."""
    return cast(T, field(default=default, metadata={"range": values}))
