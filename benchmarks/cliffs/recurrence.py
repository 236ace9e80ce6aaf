"""Recurrent layers."""

from torch import nn, randn

from .inputs import Workload

WORKLOADS: dict[str, Workload] = {
    "gru": lambda: (nn.GRU(80, 192, batch_first=True), randn(4, 40, 80)),
    "lstm_one_sequence": lambda: (nn.LSTM(40, 256), randn(60, 1, 40)),
    "lstm_both_ways": lambda: (nn.LSTM(64, 64, 2, bidirectional=True), randn(24, 16, 64)),
    "rnn": lambda: (nn.RNN(32, 128), randn(64, 32, 32)),
    "lstm_cell": lambda: (nn.LSTMCell(256, 256), randn(32, 256)),
}
