"""Chroma-Swap, this project's own method: give each training image another's shortcut, and train afresh.

1. Train Chroma-VAE with a small z1 and generalised cross-entropy, so that z1 takes the shortcut and little else.
2. Find the region whose pixels, each alone, best give the z1 head's answers away.
3. Give each image that region from a random image of a random class. If the region is most of the image, as with a
   colour, there would be nothing left: decode the image with the other's z1 instead.
4. Train a class-balanced classifier on the result, and ask it to agree with itself on the real image.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.picture import Picture
from shortcut_bench.core.search import LogUniform, tuned
from shortcut_bench.core.settings import Count, NonNegative, Probability
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.chroma import SupervisedVae, SupervisedVaeMethod
from shortcut_bench.methods.shared.method import register
from shortcut_bench.methods.shared.shortcut_region import pixel_evidence, strongest_region
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import to_uint8
from shortcut_bench.training.batches import Batch, Sampler
from shortcut_bench.training.objective import CrossEntropy, Objective
from shortcut_bench.training.trainer import Trainer

BALANCED = {"class_balanced": True}
SAMPLED_IMAGES = 4096


class SwappedShortcuts(Objective):
    region: Tensor
    codes: Tensor

    def __init__(
        self, nets: Networks, train: Split, first: SupervisedVae, region: Tensor, decode: bool, consistency: float
    ) -> None:
        super().__init__()
        self.classifier = nets.classifier()
        self.first, self.decode, self.consistency = first, decode, consistency
        self.donors = Sampler(train.balanced_over(train.labels))
        self.register_buffer("region", region)
        self.register_buffer("codes", first.posterior_of(train).mean if decode else None, persistent=False)

    def swap(self, batch: Batch, images: Tensor, donors: Tensor) -> Tensor:
        if not self.decode:
            return torch.where(self.region, batch.unaugmented(donors), images)
        z1, z2 = self.codes[donors, : self.first.z1_dim], self.codes[batch.indices, self.first.z1_dim :]
        return self.first.vae.decode(torch.cat([z1, z2], dim=1))

    def loss(self, batch: Batch) -> Tensor:
        real = batch.unaugmented(batch.indices)
        swapped = self.swap(batch, real, self.donors.draw(len(real), batch.generator))
        real, swapped = batch.augment_alike(real, swapped)
        scores = self.classifier(swapped)
        loss = F.cross_entropy(scores, batch.labels)
        return loss + self.consistency * F.mse_loss(scores, self.classifier(real)) if self.consistency else loss

    def picture(self, train: Split) -> Picture:
        """An image of each class, given the shortcut of an image of each class."""
        examples = torch.cat([(train.labels == label).nonzero()[:2, 0] for label in train.labels.unique()[:4]])
        batch = Batch(examples, torch.tensor(0), torch.Generator(), train)
        real = batch.unaugmented(examples)
        shown = torch.where(self.region | self.decode, real / 2 + 0.5, real / 2)
        grid = torch.stack([real, shown, *(self.swap(batch, real, donor.expand_as(examples)) for donor in examples)], 1)
        rows = [f"image {number + 1}" for number in range(len(examples))]
        columns = ["original", "region", *(f"from {number + 1}" for number in range(len(examples)))]
        return Picture("swaps", "Images with another's shortcut", to_uint8(grid), rows, columns)


@register("chroma_swap", label="Chroma-Swap")
@dataclass(frozen=True)
class ChromaSwap(SupervisedVaeMethod):
    always_balanced = True
    needs_pixels = True
    # All trials share the VAE.
    search_space: ClassVar[dict[str, None]] = {"beta": None, "classification_weight": None}

    z1_dim: Count = 2
    """How many dimensions of z belong to z1."""
    q: Probability = 0.7
    """The exponent of the z1 head's generalised cross-entropy; 0 is plain cross-entropy."""
    consistency: NonNegative = tuned(0.3, LogUniform(0.03, 3))
    """The weight of the mean squared difference between the logits for the swapped and the real image."""
    decode_above: Probability = 0.7
    """Decode whole images if the region holds more than this share of the images' variation."""
    swap: bool = True
    """False is the ablation: a class-balanced classifier on the real images."""

    def __post_init__(self) -> None:
        if self.z1_dim >= self.latent_dim:
            raise ValueError(f"z1_dim = {self.z1_dim} leaves z2 empty.\nLower it, or raise latent_dim.")

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        if not self.swap:
            return trainer.stage(CrossEntropy, task.train, training=BALANCED).classifier
        # Unbalanced, the generalised cross-entropy would write a rare class off as hard examples.
        auxiliary = replace(trainer.training, **trainer.training.auxiliary)
        training = trainer.training.auxiliary | auxiliary.with_adam | BALANCED
        first = trainer.stage(
            SupervisedVae, task.train, training=training, q=self.q, **self.stage_settings(self.z1_dim)
        )
        region, decode = trainer.once(lambda: self.locate(first, task.train, trainer))
        if not region.any():
            trainer.note("It found no region to swap, so this is plain class-balanced training.")
        second = trainer.stage(
            SwappedShortcuts,
            task.train,
            training=BALANCED,
            first=first,
            region=region,
            decode=decode,
            consistency=self.consistency,
        )
        trainer.note("This project's own method, not peer reviewed.")
        trainer.note("It always balances the classes.")
        trainer.show(second.picture(task.train))
        return second.classifier

    def locate(self, first: SupervisedVae, train: Split, trainer: Trainer) -> tuple[Tensor, bool]:
        """The shortcut's region, and whether that is so much of the image that it must be decoded."""
        sampler = Sampler(train.balanced_over(train.labels), torch.device("cpu"))
        drawn = sampler.draw(SAMPLED_IMAGES, trainer.generator("survey"))
        images, labels = train.images[drawn], train.labels[drawn]
        # The head's answers follow the shortcut even where the labels do not, which makes its pixels stand out.
        scores = trainer.predict(lambda batch: first.head(first.vae.encode(batch).mean[:, : self.z1_dim]), images)
        has_learnt = (scores.argmax(1) == labels).float().mean() > 1.25 / train.n_classes
        pixels, answers = images.cpu().numpy(), scores.argmax(1) if has_learnt else labels
        region = strongest_region(pixel_evidence(pixels, answers.cpu().numpy()))
        variation = pixels[:256].std(0).mean(0)
        return torch.from_numpy(region), bool(variation[region].sum() > self.decode_above * variation.sum())
