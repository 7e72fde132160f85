"""A nearest-neighbour head."""

import torch
from torch import Tensor, nn


class NearestNeighbours(nn.Module):
    """Scores are the log shares of the k nearest codes' votes."""

    codes: Tensor
    votes: Tensor

    def __init__(self, k: int, codes: Tensor | None = None, votes: Tensor | None = None) -> None:
        """codes: (n, dimensions). votes: (n, classes), each row a one-hot label times that example's weight."""
        super().__init__()
        self.k = k
        self.register_buffer("codes", torch.empty(0, 0) if codes is None else codes.contiguous())
        self.register_buffer("votes", torch.empty(0, 0) if votes is None else votes)

    def forward(self, queries: Tensor) -> Tensor:
        # The squared distance, less the query's own norm, which is the same for every neighbour.
        distances = torch.addmm(self.codes.square().sum(1), queries, self.codes.T, alpha=-2)
        nearest = distances.topk(min(self.k, len(self.codes)), largest=False, sorted=False).indices
        votes = self.votes[nearest].sum(1)
        return (votes / votes.sum(1, keepdim=True)).clamp_min(1e-6).log()
