"""PyTorch networks, against their own answers. `make test-torch` installs PyTorch and runs these."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import insitu
from insitu.errors import UnsupportedError
from tests.conformance import assert_conforms

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=list("abcd"))
ROWS["a"] = np.arange(200.0) % 5


def trained(network, rows=ROWS):
    """Takes a few steps, which moves the batch statistics, and leaves the network in training mode."""
    torch.manual_seed(0)
    for layer in network.modules():
        getattr(layer, "reset_parameters", lambda: None)()
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01)
    for _ in range(3):
        optimizer.zero_grad()
        network(
            torch.tensor(np.asarray(rows), dtype=next(network.parameters()).dtype)
        ).square().mean().backward()
        optimizer.step()
    return network


class Forward(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.first, self.last, self.levels, self.code = (
            nn.Linear(4, 4),
            nn.Linear(8, 2),
            nn.Embedding(5, 4),
            forward,
        )

    def forward(self, x):
        return self.code(self, x)


def residual(net, x):
    hidden = functional.relu(net.first(x), inplace=True)
    hidden = hidden + x / 2
    hidden *= 0.9
    return functional.log_softmax(net.last(torch.cat([hidden, net.levels(x[:, 0].long())], dim=1)), dim=1)


def gated(net, x):
    left, right = net.first(x.view(x.size(0), -1)).chunk(2, dim=-1)
    return (left * torch.sigmoid(right)).sum(dim=1) + torch.where(
        x[:, 1] > 0, x[:, 2], 1 - x @ net.first.bias
    )


def test_a_sequential_classifier_after_a_scaler(engine):
    layers = [nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5), nn.Linear(8, 1), nn.Sigmoid()]
    scaler = StandardScaler().fit(ROWS)
    network = trained(nn.Sequential(*layers), scaler.transform(ROWS))
    model = assert_conforms(Pipeline([("scale", scaler), ("network", network)]), ROWS, engine, awkward=30)
    assert [output.name for output in model.outputs] == ["prediction", "probability"]
    assert network.training


def test_every_activation_in_float64():
    names = "ELU GELU Hardtanh LeakyReLU Mish PReLU ReLU6 SELU SiLU Softplus Tanh Identity Flatten"
    activations = [*(getattr(nn, name)() for name in names.split()), nn.GELU("tanh"), nn.LayerNorm(4)]
    layers = [layer for activation in activations for layer in (nn.Linear(4, 4), activation)]
    model = assert_conforms(trained(nn.Sequential(*layers, nn.Softmax(1)).double()), ROWS, awkward=30)
    assert model.tolerance == 1e-9 and model.outputs[0].labels == (0, 1, 2, 3)


@pytest.mark.parametrize(("forward", "task"), [(residual, "classification"), (gated, "regression")])
def test_a_forward_of_ones_own(forward, task, engine):
    assert assert_conforms(trained(Forward(forward)), ROWS, engine, awkward=30).task == task


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda _, x: (x - x.mean(0)).cumsum(1), "`mean` depends on the other rows, and `cumsum` has no SQL"),
        (lambda _, x: functional.dropout(x, 0.5), "depends on chance"),
        (lambda _, x: x if x.sum() > 0 else -x, "torch.where in place of `if`"),
        (lambda _, x: (x, -x), "several tensors"),
    ],
)
def test_what_has_no_sql_is_refused_by_name(forward, message):
    with pytest.raises(UnsupportedError, match=message):
        insitu.compile(Forward(forward), ROWS)
