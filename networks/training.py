"""Seeded training of small networks. PyTorch is imported only when something is trained."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from networks.arrays import Bools, Float32, Ints
from networks.errors import InputError
from networks.normalisation import Normalisation

if TYPE_CHECKING:
    from torch import Tensor

Count = Annotated[int, Field(strict=True, gt=0)]
Width = Annotated[int, Field(strict=True, gt=0, le=4096)]
Positive = Annotated[float, Field(strict=True, gt=0)]
ONE_OR_MANY = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
Widths = Annotated[tuple[Width, ...], ONE_OR_MANY]


class Settings(BaseModel):
    """Frozen settings that refuse unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def key_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]


class Recipe(Settings):
    """The shape of a ReLU network, and how Adam trains it."""

    channels: Widths = ()
    hidden: Widths = (24, 24)
    epochs: Count = 20
    batch_size: Count = 128
    learning_rate: Positive = 0.01
    weight_decay: Annotated[float, Field(strict=True, ge=0)] = 0.001


def train_classifier(recipe: Recipe, x: Float32, y: Ints, classes: int, seed: int) -> bytes:
    """The ONNX file of a network that is trained with cross-entropy to give logits."""
    from torch.nn.functional import cross_entropy

    return _train(recipe, x, y.astype(np.int64), classes, cross_entropy, seed)


def train_binary(recipe: Recipe, x: Float32, positive: Bools, seed: int) -> bytes:
    """The ONNX file of a network with one logit. The two classes weigh the same in its loss."""
    import torch

    weight = torch.tensor((~positive).sum() / positive.sum(), dtype=torch.float32)
    loss = torch.nn.BCEWithLogitsLoss(pos_weight=weight)
    return _train(recipe, x, positive[:, None].astype(np.float32), 1, loss, seed)


def normalised(x: Float32, normalisation: Normalisation | None) -> Float32:
    """Samples as a network's file takes them."""
    if normalisation is None:
        return x
    mean, std = (each.reshape(x.shape[1:]) for each in normalisation.per_feature(x.shape[1:]))
    return (x - mean) / std


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable PyTorch and ART, with the caller's random state and threads restored after.

    One thread, because the order of a parallel sum changes the weights that are learnt.
    """
    import torch

    # ART draws from NumPy's global generator.
    numpy_state, threads = np.random.get_state(), torch.get_num_threads()  # noqa: NPY002
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        torch.set_num_threads(1)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)  # noqa: NPY002
            torch.set_num_threads(threads)


def _train(
    recipe: Recipe,
    x: Float32,
    y: Ints | Float32,
    outputs: int,
    loss: Callable[[Tensor, Tensor], Tensor],
    seed: int,
) -> bytes:
    import torch

    from networks.architectures import relu_network
    from networks.torch_export import export_module

    # Inputs are standardised while training, or small networks lose all their ReLUs; the first
    # layer then takes that over. A convolution's zero padding cannot take over a shift.
    shift = np.zeros_like(x[0]) if recipe.channels else x.mean(axis=0, dtype=np.float64)
    inputs, targets = torch.from_numpy(x - shift.astype(np.float32)), torch.from_numpy(y)
    scale = float(torch.linalg.vector_norm(inputs, dtype=torch.float64)) / x.size**0.5 or 1.0
    inputs /= scale
    with seeded(seed):
        network = relu_network(x.shape[1:], recipe.channels, recipe.hidden, outputs)
        optimiser = torch.optim.Adam(
            network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
        for _ in range(recipe.epochs):
            for batch in torch.randperm(len(inputs)).split(recipe.batch_size):
                optimiser.zero_grad()
                loss(network(inputs[batch]), targets[batch]).backward()
                optimiser.step()
            schedule.step()
    first = next(each for each in network if isinstance(each, torch.nn.Linear | torch.nn.Conv2d))
    with torch.no_grad():
        first.weight /= scale
        if isinstance(first, torch.nn.Linear):
            first.bias.sub_(first.weight @ torch.from_numpy(shift.ravel()).float())
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise InputError("Training diverged: lower `learning_rate`.")
    return export_module(network.eval(), x.shape[1:])
