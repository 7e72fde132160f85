"""A user's trained model as one logit a class, whatever it returns."""

from contextlib import suppress

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.errors import InputError, RunError
from shortcut_bench.core.key_names import key
from shortcut_bench.core.texts import are_texts, as_strings
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.nets.encoders import ImageShape
from shortcut_bench.nets.isolation import answering_each_alone

_PROBES = 6
_ANSWERS_AN_IMAGE = 4


class Scorer(nn.Module):
    """The model gives logits or probabilities, for each class or for the second of two."""

    keeps_layout = True
    """`view`, common in others' models, fails on channels-last."""

    def __init__(self, model: nn.Module, shape: ImageShape, outputs: str = "auto") -> None:
        """`outputs` is as in `[model]`. Sigmoids count only once it says so, since saved models were built that way."""
        super().__init__()
        self.model, self.training = model, False
        known = next((each for each in model.parameters() if each.is_floating_point()), torch.zeros(()))
        self.dtype = known.dtype
        self.probes = torch.rand(_PROBES, *shape, generator=torch.Generator().manual_seed(0)).to(known.device)
        if are_texts(shape):
            self.probes = (ord("a") + 26 * self.probes).to(torch.int8)
        with torch.no_grad():
            try:
                given = self.outputs(self.probes)
            except InputError:
                raise
            except Exception as error:  # a user's code may fail in any way
                if are_texts(shape):
                    cure = "It gets a list of strings, or of pairs, and tokenises them itself."
                    raise InputError(f"the model fails on texts.\n{describe_mistake(error)}\n{cure}") from None
                raise InputError(
                    f"the model fails on {' × '.join(map(str, shape))} images.\n{describe_mistake(error)}\n"
                    f"Set {key('size')} and {key('channels')} to what it takes. It gets floats in [0, 1], and "
                    "normalises them itself."
                ) from None
            is_softmax = bool(given.shape[1] > 1 and (given >= 0).all() and ((given.sum(1) - 1).abs() < 1e-2).all())
            in_range = is_softmax or self._stays_in_range(given)
        if outputs == "probabilities" and not in_range:
            raise InputError("the model's outputs leave 0 to 1, so they are not probabilities.\nCall them logits.")
        self.n_classes = max(2, given.shape[1])
        self.has_sigmoids = outputs != "logits" and in_range and given.shape[1] > 1 and not is_softmax
        """Whether it gives each class a probability of its own, so that they need not add up to 1."""
        is_recognised = outputs == "auto" and in_range and not self.has_sigmoids
        self.gives_probabilities = outputs == "probabilities" or is_recognised

    def train(self, mode: bool = True) -> "Scorer":
        return self

    def outputs(self, images: Tensor) -> Tensor:
        if are_texts(images.shape[1:]):
            given = self.model(as_strings(images.cpu().numpy()))
        else:
            given = self.model(images.to(self.dtype).clone(memory_format=torch.contiguous_format))
        given = given.get("logits", given) if isinstance(given, dict) else given
        count = images.shape[0]
        if isinstance(given, Tensor) and given.ndim < 2:  # squeeze() drops a batch of one too
            given = given.reshape(count, -1) if given.numel() % count == 0 else given
        if not isinstance(given, Tensor) or given.ndim < 2 or given.shape[0] != count or not given.is_floating_point():
            what = f"{given.dtype} of shape {tuple(given.shape)}" if isinstance(given, Tensor) else type(given).__name__
            raise InputError(
                f"for {count} images, the model gives {what}.\n"
                "Make it return one tensor of scores, (images, classes), or one logit an image for two classes."
            )
        return given.flatten(1).float()

    def forward(self, images: Tensor) -> Tensor:
        scores = self.outputs(images)
        if not self.gives_probabilities:
            return two_if_one(scores)
        if self.has_sigmoids:
            return scores.clamp_min(1e-30).log() - (1 - scores).clamp_min(1e-30).log()
        shares = torch.cat([1 - scores, scores], 1) if scores.shape[1] == 1 else scores
        return shares.clamp_min(1e-30).log()

    def probabilities(self, images: Tensor) -> Tensor:
        """On the CPU."""
        return (
            self.outputs(images).cpu().double() if self.has_sigmoids else self.forward(images).cpu().double().softmax(1)
        )

    def check_classes(self, n_classes: int) -> None:
        if self.n_classes != n_classes:
            cure = f"List the model's classes in {key('classes')}, in the order of its outputs."
            raise InputError(f"the model scores {self.n_classes} classes, and the data has {n_classes}.\n{cure}")

    def check_each_alone(self) -> None:
        try:
            with answering_each_alone(self, self.probes, self.probes.device):
                pass
        except RunError as error:
            raise InputError(f"{error}\nBatch normalisation must use its running statistics.") from None

    @torch.no_grad()
    def answers(self) -> tuple[float, ...]:
        """A few numbers by which to know the model again. There are none if it draws on randomness outside torch."""
        noise, random = self.probes[:2], torch.Generator().manual_seed(0)
        # A model that is sure of all noise may be less so of smooth images. None is flat: models divide by the spread.
        grey = torch.tensor([0, 0.25, 0.5, 1]).view(-1, 1, 1, 1).expand(-1, *noise.shape[1:])
        colours = (torch.rand(2, noise.shape[1], side, side, generator=random) for side in (1, 3, 8))
        smooth = [*grey.split(2), *(F.interpolate(each, noise.shape[2:], mode="bilinear") for each in colours)]

        def answered() -> Tensor:
            parts = []
            for images in (noise, *(0.9 * each + 0.1 * noise for each in smooth)):
                with torch.random.fork_rng([]), suppress(Exception):  # It may need a face, say. Noise has passed.
                    torch.default_generator.manual_seed(0)
                    parts.append(self.outputs(images))
            return torch.cat(parts).nan_to_num(0, 0, 0)

        if not torch.allclose(first := answered(), answered()):
            return ()
        scores = first.clamp_min(1e-30).log() if self.gives_probabilities else first
        mixed = scores @ torch.randn(scores.shape[1], _ANSWERS_AN_IMAGE, generator=random)
        return tuple(float(f"{number:.6g}") for number in mixed.flatten().tolist())

    def _stays_in_range(self, given: Tensor) -> bool:
        """Logits may lie in [0, 1] by chance, but not for images far out of range too."""
        if not ((given >= 0) & (given <= 1)).all():
            return False
        with suppress(Exception):
            given = torch.cat([self.outputs(self.probes[:2] * scale) for scale in (-100, 100)]).nan_to_num(0.5)
        return bool(((given >= 0) & (given <= 1)).all())


def two_if_one(scores: Tensor, dim: int = 1) -> Tensor:
    return torch.cat([torch.zeros_like(scores), scores], dim) if scores.shape[dim] == 1 else scores
