"""A method that stops at one step to obey a test, through files in the folder that $TEST_ORDERS names.

With no orders it trains like any other, so one undisturbed sweep is the reference for all the disturbed ones.
"""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.training.objective import CrossEntropy

STOPPING_STEP = 30
"""Just after the first checkpoint, at step 25."""


class Obeying(CrossEntropy):
    def __init__(self, nets, train, seed):
        super().__init__(nets, train)
        self.seed = seed
        self.has_begun = False

    def loss(self, batch):
        folder = Path(os.environ["TEST_ORDERS"])
        if not self.has_begun:
            self.has_begun = True
            with (folder / f"began-{self.seed}").open("a") as file:
                file.write(f"{int(batch.step)}\n")
        if int(batch.step) == STOPPING_STEP:
            obey(folder, self.seed)
        return super().loss(batch)


def obey(folder, seed):
    order = folder / f"order-{seed}"
    while order.exists():
        with suppress(FileNotFoundError):
            word, _, argument = order.read_text().partition(" ")
            if word == "raise":
                raise ValueError("told to fail")
            if word == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if word == "fill":
                with suppress(OSError), Path(argument).open("wb", buffering=0) as ballast:
                    for _ in range(20_000):
                        ballast.write(bytes(4096))
                return
        if not (folder / f"waiting-{seed}").exists():
            job = os.environ.get("SLURM_JOB_ID", "-")
            if "SLURM_ARRAY_JOB_ID" in os.environ:
                job = "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)
            (folder / f".waiting-{seed}").write_text(f"{os.getpid()} {job}")
            (folder / f".waiting-{seed}").rename(folder / f"waiting-{seed}")
        time.sleep(0.1)


@register("obedient")
class Obedient(Method):
    def fit(self, task, trainer):
        return trainer.stage(Obeying, task.train, seed=trainer.seed).classifier
