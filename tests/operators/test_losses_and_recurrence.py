import torch
from oracle import FLOATS, Case, against_eager, floats, ints

X, Y, GRAD = floats(4, 5), floats(4, 5, seed=1), floats()
CHANCES, LABELS, WEIGHTS = (
    floats(4, 5, low=0, high=1),
    torch.tensor([1, 4, 2, 1]),
    floats(5, low=0.1),
)
MAPS, MAP_LABELS, TOTAL = floats(2, 5, 3, 2), ints(2, 3, 2, high=5), torch.tensor(3.0)

test_pointwise_losses = against_eager(
    *(Case("mse_loss", X, Y, reduction, dtypes=FLOATS) for reduction in range(3)),
    Case("l1_loss", X, Y),
    Case("smooth_l1_loss", X, Y, 0, 2.0),
    Case("huber_loss", X, Y, 2, 1.5),
    Case("binary_cross_entropy", CHANCES.round(decimals=1), CHANCES.flip(0), WEIGHTS, 0),
    Case("binary_cross_entropy_with_logits", X * 40, CHANCES, WEIGHTS, WEIGHTS, 1),
    Case("soft_margin_loss", X, Y.sign()),
    Case("kl_div", X, CHANCES.round(decimals=1), 2),
    Case("kl_div", X, Y, 0, log_target=True),
    Case("poisson_nll_loss", X, CHANCES * 4, True, True, 1e-8, 0),
    Case("poisson_nll_loss", CHANCES, X.abs(), False, False, 1e-8, 1),
    Case("cosine_embedding_loss", X, Y, torch.tensor([1.0, -1, -1, 1]), -0.2, 0),
    Case("margin_ranking_loss", X, Y, Y.sign(), 0.5),
    Case("hinge_embedding_loss", X, Y.sign(), 0.7),
    Case("triplet_margin_loss", X, Y, CHANCES, 1.0, 3.0, 1e-6, True, 0),
    Case("mse_loss_backward", GRAD, X, Y, 1),
    Case("smooth_l1_loss_backward", Y, X, Y, 0, 2.0),
    Case("huber_loss_backward", GRAD, X, Y, 2, 1.5),
    Case("binary_cross_entropy_backward", GRAD, CHANCES, CHANCES.flip(0), WEIGHTS, 1),
    Case("soft_margin_loss_backward", GRAD, X, Y.sign(), 1),
)

test_classification_losses = against_eager(
    *(Case("nll_loss_forward", X, LABELS, WEIGHTS, reduction, 2) for reduction in range(3)),
    Case("nll_loss_forward", X[0], LABELS[0], None, 1, -100),
    Case("nll_loss", X, torch.full((4,), -100)),
    Case("nll_loss", X, LABELS + 1, error="index 5 is out of range"),
    Case("nll_loss2d_forward", MAPS, MAP_LABELS, WEIGHTS, 1, 0),
    Case("nll_loss_backward", GRAD, X, LABELS, WEIGHTS, 1, 2, TOTAL),
    Case("nll_loss2d_backward", floats(2, 3, 2), MAPS, MAP_LABELS, None, 0, 1, TOTAL),
    Case("cross_entropy_loss", X, LABELS, dtypes=FLOATS),
    Case("cross_entropy_loss", MAPS, MAP_LABELS, WEIGHTS, 1, 3, 0.2),
    Case("cross_entropy_loss", X, CHANCES, WEIGHTS, 0, -100, 0.1),
)


def weights_of(layer, *sizes, **options):
    shapes = [weight.shape for weight in layer(*sizes, **options).parameters()]
    return [floats(*shape, low=-0.5, high=0.5, seed=n) for n, shape in enumerate(shapes)]


SEQUENCE, HIDDEN = floats(3, 2, 5), floats(2, 4)
DEEP = weights_of(torch.nn.LSTM, 5, 4, 2, bidirectional=True, proj_size=3)

test_recurrent_layers = against_eager(
    Case("lstm_cell", SEQUENCE[0], [HIDDEN, -HIDDEN], *weights_of(torch.nn.LSTMCell, 5, 4)),
    Case("gru_cell", SEQUENCE[0], HIDDEN, *weights_of(torch.nn.GRUCell, 5, 4, bias=False)),
    Case("rnn_relu_cell", SEQUENCE[0], HIDDEN, *weights_of(torch.nn.RNNCell, 5, 4)),
    Case(
        "lstm.input",
        *(SEQUENCE[:2], [floats(4, 2, 3), floats(4, 2, 4)], DEEP, True, 2, 0.5, False, True, False),
    ),
    *(
        Case(
            name, SEQUENCE, floats(1, 3, 4), weights, True, 1, 0.0, False, False, True, static=True
        )
        for name, weights in (
            ("gru.input", weights_of(torch.nn.GRU, 5, 4)),
            ("rnn_tanh.input", weights_of(torch.nn.RNN, 5, 4)),
        )
    ),
)
