"""The LSTM network of Jean et al., with one CORN head per target."""

import torch
from torch import Tensor, nn

from mindcast.models.neural.losses import compute_corn_exceedance, compute_corn_loss
from mindcast.models.neural.training import Batch, TrainableNetwork


class LSTMNetwork(TrainableNetwork):
    """A one-layer LSTM. The output `exceedance` is that of the first target.

    The names of the submodules are stored weight keys.
    """

    HIDDEN_SIZE = 128
    DROPOUT = 0.1

    def __init__(
        self, input_size: int, context_size: int, target_count: int, level_count: int
    ) -> None:
        super().__init__()
        self.output_shape = (target_count, level_count - 1)
        self.lstm = nn.LSTM(input_size, self.HIDDEN_SIZE, batch_first=True)
        self.dropout = nn.Dropout(self.DROPOUT)
        self.head = nn.Linear(self.HIDDEN_SIZE + context_size, target_count * (level_count - 1))

    def forward(self, batch: Batch) -> Batch:
        _, (hidden_state, _) = self.lstm(batch["inputs"])
        features = torch.cat([self.dropout(hidden_state[0]), batch["context"]], dim=1)
        logits = self.head(features).unflatten(1, self.output_shape)
        return {"logits": logits, "exceedance": compute_corn_exceedance(logits[:, 0])}

    def compute_loss(self, batch: Batch) -> Tensor:
        return compute_corn_loss(self(batch)["logits"], batch["levels"])
