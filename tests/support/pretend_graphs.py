"""Stand-ins for CUDA graphs on the pretend GPU. They test what we do around a capture, and nothing of CUDA's own."""

from contextlib import contextmanager

import torch

from shortcut_bench.training.gpu.graph import GraphedStep


def pretend_capture(monkeypatch, replay=lambda step: step(), failure=None):
    """Capturing runs nothing, as on a GPU, and a replay calls `replay` on the step. Returns what was registered."""
    registered, capturing = [], []
    real_capture = GraphedStep._capture

    class Graph:
        register_generator_state = registered.append

        def replay(self):
            replay(self.step)

    class Unrun:
        def __init__(self, step):
            vars(self)["step"] = step

        def __getattr__(self, name):
            return getattr(self.step, name)

        def __setattr__(self, name, value):
            setattr(self.step, name, value)

        def __call__(self):
            if failure:
                raise RuntimeError(failure)

    @contextmanager
    def graph(made, **options):
        made.step = capturing[-1]
        yield

    def capture(self):
        step = self.step
        capturing.append(step)
        self.step = Unrun(step)
        try:
            real_capture(self)
        finally:
            self.step = step

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", graph)
    monkeypatch.setattr(GraphedStep, "_capture", capture)
    return registered
