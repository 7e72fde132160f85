"""Measure how often the audit finds a planted shortcut and how often it blames a fair model.

python scripts/measure/audit.py planted --tables 100
python scripts/measure/audit.py fair --tables 300
python scripts/measure/audit.py worst --tables 300
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from shortcut_bench.diagnose.audit.attributes import make_attribute
from shortcut_bench.diagnose.audit.effects import Effect, find_effects
from shortcut_bench.diagnose.audit.groups import GroupFigures, worst_of
from shortcut_bench.diagnose.subject import examining

ATTRIBUTES = ["decoy", "sex", "age", "site", "view"]
PLANTED: dict[str, dict[str, Any]] = {
    "view adds 0.5 to the logit": {"view": 0.5},
    "view adds 0.5, about 5 images a patient": {"view": 0.5, "visits": 5},
    "view adds 0.3": {"view": 0.3},
    "age adds 0.3 a standard deviation": {"age": 0.3},
}
FAIR: dict[str, dict[str, Any]] = {
    "one image a patient": {},
    "about 5 images a patient": {"visits": 5},
    "5% ill, confident scores": {"ill": 0.05, "skill": 8, "noise": 2.5},
    "300 rows, about 5 images a patient": {"rows": 300, "visits": 5},
}


def simulated(
    random: np.random.Generator,
    rows: int = 2000,
    view: float = 0,
    age: float = 0,
    visits: int = 1,
    ill: float = 0.3,
    skill: float = 2,
    noise: float = 1,
) -> pd.DataFrame:
    """The ill are older and get the AP view more often. The decoy agrees with the shortcut in 80% of the rows."""
    patient = np.repeat(np.arange(rows), random.geometric(1 / visits, rows))[:rows]
    label = (random.random(rows) < ill)[patient] ^ (random.random(rows) < 0.02)
    is_ap = random.random(rows)[patient] < np.where(label, 0.7, 0.3)
    years = (random.normal(55, 15, rows)[patient] + 5 * label).round()
    error = noise * (random.normal(size=rows)[patient] + random.normal(size=rows)) / np.sqrt(2)
    return pd.DataFrame(
        {
            "y": label.astype(int),
            "p": expit(skill * (label - 0.5) + view * (is_ap - 0.5) + age * (years - 55) / 15 + error),
            "patient": patient,
            "view": np.where(is_ap, "AP", "PA"),
            "decoy": (years > 55 if age else is_ap) ^ (random.random(rows) < 0.2),
            "sex": random.choice(["F", "M"], rows)[patient],
            "age": years,
            "site": random.choice(list("ABCDEF"), rows, p=[0.4, 0.25, 0.15, 0.1, 0.07, 0.03])[patient],
        }
    )


def audits(tables: int, **settings: Any) -> Iterator[list[Effect]]:
    """The audit's own steps, without the groups' scores, which play no part in what is flagged."""
    for seed in range(tables):
        table = simulated(np.random.default_rng(seed), **settings)
        options = {"label_column": "y", "patient_column": "patient", "score_column": "p"}
        with examining(table, options, dict.fromkeys(ATTRIBUTES, "")) as subject:
            rows = subject.rows
            attributes = [make_attribute(name, rows.cells[name], rows.patients, may_bin=True) for name in ATTRIBUTES]
        yield find_effects(attributes, rows.labels, subject.probabilities, rows.patients, alone=False)


def planted(tables: int) -> None:
    for name, settings in PLANTED.items():
        real = "age" if "age" in settings else "view"
        first = flagged = blamed = 0
        for effects in audits(tables, **settings):
            first += effects[0].attribute.name == real
            flagged += any(each.flagged for each in effects if each.attribute.name == real)
            blamed += any(each.flagged for each in effects if each.attribute.name == "decoy")
        print(
            f"{name}: first {first / tables:.1%}, flagged {flagged / tables:.1%}, decoy flagged {blamed / tables:.1%}"
        )


def fair(tables: int) -> None:
    for name, settings in FAIR.items():
        alarms = sum(effects[0].flagged for effects in audits(tables, **settings))
        print(f"{name}: some attribute flagged in {alarms / tables:.1%}")


def worst(tables: int) -> None:
    """Every group has 100 images, and the model is right on 80% of each."""
    random = np.random.default_rng(0)
    for groups in (20, 40):
        shares = random.binomial(100, 0.8, (tables, groups)) / 100
        found = (worst_of([GroupFigures("", "", 0, 100, 100, right, 100, 0) for right in table]) for table in shares)
        print(f"{groups} equal groups: covered in {np.mean([low <= 0.8 <= high for _, low, high in found]):.1%}")


if __name__ == "__main__":
    measures = {"planted": planted, "fair": fair, "worst": worst}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=measures)
    parser.add_argument("--tables", type=int, default=200)
    options = parser.parse_args()
    measures[options.what](options.tables)
