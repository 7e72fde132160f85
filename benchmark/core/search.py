"""The ranges from which `--trials` draws a method's settings."""

import math
from dataclasses import dataclass
from typing import Any, Protocol


class Range(Protocol):
    def at(self, quantile: float) -> Any:
        """The value that a uniform draw from [0, 1) stands for."""


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    def __str__(self) -> str:
        return f"uniform {self.low:g} to {self.high:g}"

    def at(self, quantile: float) -> float:
        return float(f"{self.low + quantile * (self.high - self.low):.3g}")


@dataclass(frozen=True)
class LogUniform:
    low: float
    high: float

    def __str__(self) -> str:
        return f"log-uniform {self.low:g} to {self.high:g}"

    def at(self, quantile: float) -> float:
        return float(f"{self.low * math.exp(quantile * math.log(self.high / self.low)):.3g}")


class Choice:
    def __init__(self, *options: Any) -> None:
        self.options = options

    def __str__(self) -> str:
        return f"one of {', '.join(map(str, self.options))}"

    def at(self, quantile: float) -> Any:
        return self.options[int(quantile * len(self.options))]


LEARNING_RATES = {"training.learning_rate": LogUniform(1e-4, 5e-3)}
"""The part of the search space that all built-in methods share."""
