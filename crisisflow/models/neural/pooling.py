"""Pooling layers, which reduce a padded sequence to one vector of `output_size` features."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

_LSTM_HIDDEN_SIZE = 128


def compute_masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """Average `states` over the unmasked positions. An empty sequence gives zeros."""
    return (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def run_lstm(lstm: nn.LSTM, states: Tensor, mask: Tensor) -> Tensor:
    """Return the output of `lstm` at each position. Neither direction reads padding."""
    lengths = mask.sum(1).cpu()
    packed = pack_padded_sequence(states.float(), lengths, batch_first=True, enforce_sorted=False)
    with torch.autocast(states.device.type, enabled=False):
        return pad_packed_sequence(lstm(packed)[0], batch_first=True, total_length=mask.shape[1])[0]


class MeanPooling(nn.Module):
    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.output_size = input_size

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return compute_masked_mean(states, mask)


class ClsPooling(MeanPooling):
    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return states[:, 0].float()


class BilstmPooling(MeanPooling):
    def __init__(self, input_size: int) -> None:
        super().__init__(2 * _LSTM_HIDDEN_SIZE)
        self.lstm = nn.LSTM(input_size, _LSTM_HIDDEN_SIZE, batch_first=True, bidirectional=True)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return compute_masked_mean(run_lstm(self.lstm, states, mask), mask)


class BilstmAttentionPooling(BilstmPooling):
    """Weights the outputs of the BiLSTM by additive attention."""

    def __init__(self, input_size: int) -> None:
        super().__init__(input_size)
        self.attention = nn.Sequential(
            nn.Linear(self.output_size, _LSTM_HIDDEN_SIZE),
            nn.Tanh(),
            nn.Linear(_LSTM_HIDDEN_SIZE, 1, bias=False),
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        outputs = run_lstm(self.lstm, states, mask)
        energies: Tensor = self.attention(outputs).float()
        weights = energies.masked_fill(mask[..., None] == 0, -torch.inf).softmax(1)
        return (weights * outputs).sum(1)


POOLINGS: dict[str, type[MeanPooling]] = {
    "mean": MeanPooling,
    "cls": ClsPooling,
    "bilstm": BilstmPooling,
    "bilstm_attention": BilstmAttentionPooling,
}
