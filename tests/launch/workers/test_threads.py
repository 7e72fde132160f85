"""NumPy, SciPy and scikit-learn get as many threads as torch does."""

import json

import pytest

PLUGIN = """
import json
from dataclasses import dataclass
from pathlib import Path
import shortcut_bench as sb
from shortcut_bench.methods.naive_class import NaiveClass

@sb.register("counting")
@dataclass(frozen=True)
class Counting(NaiveClass):
    def fit(self, task, trainer):
        import sklearn.cluster, threadpoolctl  # Late, as our own methods import it.
        pools = [[pool["user_api"], pool["num_threads"]] for pool in threadpoolctl.threadpool_info()]
        Path(__file__).with_name("pools.json").write_text(json.dumps(pools))
        return super().fit(task, trainer)
"""


@pytest.mark.slow
def test_every_thread_pool_of_a_worker_is_limited_even_if_it_loads_late(sweep):
    (sweep.folder / "counting.py").write_text(PLUGIN)
    words = ["--plugin", str(sweep.folder / "counting.py"), "--methods", "counting"]
    assert sweep.finish(*words, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")[0] == 0
    pools = json.loads((sweep.folder / "pools.json").read_text())
    assert {tuple(pool) for pool in pools} == {("blas", 1), ("openmp", 1)}
