"""The training and inference loops that all networks share."""

import copy
import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mindcast.models.base import Weights
from mindcast.models.neural.schedule import TrainingSchedule
from mindcast.models.sensor_model import NamedArrays
from mindcast.utils.sampling import generate_batch_slices

logger = logging.getLogger(__name__)

type Batch = dict[str, Tensor]

# Inference batches are small enough for the activations to fit in the CPU cache.
MIN_ROW_WIDTH = 512
ACTIVATIONS_PER_INPUT = 8

_RANDOM_STATE_LOCK = threading.RLock()  # All threads of a process share PyTorch's generator.


class TrainableNetwork(nn.Module):
    """A module whose `forward` maps a batch to named outputs, with one row per sample."""

    def compute_loss(self, batch: Batch) -> Tensor:
        """Compute the scalar training loss."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class NetworkTrainingResult:
    """The parameters of the best epoch, or of the last epoch if there was no validation."""

    weights: Weights
    validation_errors: list[float]  # One per epoch.
    validation_outputs: NamedArrays  # Of the best epoch.

    @property
    def best_epoch_count(self) -> int:
        """The number of epochs after which the validation error was lowest."""
        return int(np.argmin(self.validation_errors)) + 1


def select_device() -> torch.device:
    """Return MINDCAST_DEVICE if it is set, or else an available accelerator, or else the CPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return torch.device(os.environ.get("MINDCAST_DEVICE") or accelerator or "cpu")


def train_network(
    network_factory: Callable[[], TrainableNetwork],
    training_data: Mapping[str, np.ndarray],
    schedule: TrainingSchedule,
    seed: int,
    validation_data: Mapping[str, np.ndarray] | None = None,
    validation_metric: Callable[[NamedArrays], float] | None = None,
) -> NetworkTrainingResult:
    """Train a new network with Adam.

    If `validation_metric` is given, it maps the outputs for `validation_data` to an error after
    each epoch, which selects the best epoch and drives early stopping.
    """
    device = select_device()
    with _use_deterministic_settings(seed):
        network = network_factory().to(device)
        training_tensors = _convert_to_tensors(training_data, device)
        validation_tensors = _convert_to_tensors(validation_data or {}, device)
        optimizer = torch.optim.Adam(
            network.parameters(),
            schedule.learning_rate,
            weight_decay=schedule.weight_decay,
            fused=True,
        )
        logger.debug("Training %s on %s with %s", type(network).__name__, device, schedule)

        best_network = network
        best_outputs: NamedArrays = {}
        errors = []
        for epoch in range(schedule.epochs):
            optimizer.param_groups[0]["lr"] = schedule.compute_learning_rate(epoch)
            _train_one_epoch(network, optimizer, training_tensors, schedule.batch_size)
            if validation_metric is None:
                continue
            outputs = _compute_outputs(network, validation_tensors)
            errors.append(validation_metric(outputs))
            epochs_since_best = epoch - np.argmin(errors)
            if epochs_since_best == 0:
                best_network = copy.deepcopy(network)
                best_outputs = outputs
            elif epochs_since_best >= schedule.patience:
                break
    weights = {name: values.cpu().numpy() for name, values in best_network.state_dict().items()}
    return NetworkTrainingResult(weights, errors, best_outputs)


def run_network(
    network_factory: Callable[[], TrainableNetwork],
    weights: Weights,
    data: Mapping[str, np.ndarray],
) -> NamedArrays:
    """Run inference on the CPU in float64, so that a row's output is independent of its batch."""
    with _use_deterministic_settings(seed=0):
        network = network_factory().double()
        network.load_state_dict({key: torch.tensor(weights[key]) for key in network.state_dict()})
        # Attention rejects an empty batch, so a row of zeros is appended and its output dropped.
        padded_data = {
            name: np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])
            for name, values in data.items()
        }
        outputs = _compute_outputs(network, _convert_to_tensors(padded_data, torch.device("cpu")))
    return {name: values[:-1] for name, values in outputs.items()}


def _train_one_epoch(
    network: TrainableNetwork, optimizer: torch.optim.Optimizer, tensors: Batch, batch_size: int
) -> None:
    network.train()
    inputs = tensors["inputs"]
    for rows in torch.randperm(len(inputs)).to(inputs.device).split(batch_size):
        optimizer.zero_grad()
        network.compute_loss({name: values[rows] for name, values in tensors.items()}).backward()
        optimizer.step()


def _convert_to_tensors(data: Mapping[str, np.ndarray], device: torch.device) -> Batch:
    tensors = {}
    for name, values in data.items():
        dtype = torch.float32 if values.dtype.kind == "f" else None
        tensors[name] = torch.tensor(values, dtype=dtype).to(device)
    return tensors


@torch.no_grad()
def _compute_outputs(network: TrainableNetwork, tensors: Batch) -> NamedArrays:
    network.eval()
    dtype = next(network.parameters()).dtype
    inputs = tensors["inputs"]
    row_width = max(inputs[0].numel(), MIN_ROW_WIDTH) * ACTIVATIONS_PER_INPUT
    outputs = []
    for rows in generate_batch_slices(len(inputs), row_width):
        batch = {
            name: values[rows].to(dtype) if values.is_floating_point() else values[rows]
            for name, values in tensors.items()
        }
        outputs.append(network(batch))
    return {
        name: torch.cat([output[name] for output in outputs]).cpu().numpy() for name in outputs[0]
    }


@contextmanager
def _use_deterministic_settings(seed: int) -> Iterator[None]:
    """Seed PyTorch and use one thread, which is also fastest at this size. Restore both on exit."""
    cuda_devices = [0] if select_device().type == "cuda" else []
    with _RANDOM_STATE_LOCK, torch.random.fork_rng(devices=cuda_devices):
        previous_thread_count = torch.get_num_threads()
        torch.manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(previous_thread_count)
