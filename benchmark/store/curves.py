"""A run's curves by stage and name, as curves.csv and TensorBoard both have them."""

from collections.abc import Iterator, Mapping, Sequence

from shortcut_bench.store.record import Curve, Record, Stopping

Curves = Mapping[str, Curve]


def stage_name(name: str, earlier: Sequence[str]) -> str:
    """A method may train two stages of one kind."""
    return f"{name} {earlier.count(name) + 1}" if name in earlier else name


def training_curves(loss: Curve, logged: Curves) -> Curves:
    return {"loss": loss} | {"logged loss" if name == "loss" else name: curve for name, curve in logged.items()}


def validation_curves(stopping: Stopping) -> Curves:
    return {f"validation/{rule}": curve for rule, curve in stopping.curves.items()}


def curves_of(record: Record) -> Iterator[tuple[str, Curves]]:
    """The validation scores are the last stage's."""
    names = [log.name for log in record.stages]
    for at, log in enumerate(record.stages):
        yield stage_name(log.name, names[:at]), training_curves(log.curve, log.logged)
    if record.stopping and names:
        yield stage_name(names[-1], names[:-1]), validation_curves(record.stopping)
