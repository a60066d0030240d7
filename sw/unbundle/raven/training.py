"""Train the encoder for a set time, and run it on a split."""

import pickle
import time
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unbundle.files import unreadable
from unbundle.raven.dataset import Split
from unbundle.raven.encoder import Encoder
from unbundle.raven.losses import WEIGHTS, losses
from unbundle.spec.errors import UnbundleError
from unbundle.support.progress import make_progress_bar
from unbundle.support.storage import replace_atomically
from unbundle.vsa.codebooks import Codebooks

FORMAT_VERSION = 1
BATCH = 32
CHECKPOINT_SECONDS = 60
# The pretrained kernels are large (deviation 0.25), so they need larger steps than the rest.
KERNEL_RATE, OTHER_RATE = 8e-3, 2e-3
WARM_UP, COOL_DOWN = 0.03, 0.6
# The head learns its 300 vectors more slowly than the backbone learns to see, and costs a tenth.
# So it has the last of the time to itself, and uses each panel's features several times.
HEAD_ALONE, REUSE, POOL = 0.3, 4, 2048
# How often a panel is drawn, by constellation: the grids have more and smaller objects.
SAMPLING = np.array([1, 1, 1, 1.5, 1.5, 5, 3])


def train(
    split: Split, encoder: Encoder, checkpoint: Path, minutes: float, batch: int = BATCH
) -> int:
    """Train until the checkpoint has had `minutes` in all, and return the panels it has seen.

    The learning rate follows the clock, so a run ends on time on a busy machine too.
    """
    encoder.to(_device())
    optimiser = _optimiser(encoder)
    seconds, seen = 0.0, 0
    if checkpoint.exists():
        state = _read(checkpoint)
        encoder.load_state_dict(state["encoder"])
        optimiser.load_state_dict(state["optimiser"])
        seconds, seen = state["seconds"], state["seen"]

    def save() -> None:
        state = {
            "version": FORMAT_VERSION,
            "codebooks": [torch.tensor(array) for array in encoder.arrays],
            "encoder": encoder.state_dict(),
            "optimiser": optimiser.state_dict(),
            "seconds": seconds,
            "seen": seen,
        }
        with replace_atomically(checkpoint) as draft, draft.open("wb") as file:
            torch.save(state, file)

    batches = _Batches(split, encoder, batch, seen)
    total, start, saved = 60 * minutes, time.monotonic() - seconds, seconds
    with make_progress_bar(total=int(total), initial=int(seconds), unit="s") as progress:
        while seconds < total:
            head_alone, rate = schedule(seconds / total)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * rate
            loss = _step(encoder, optimiser, *(batches.reused() if head_alone else batches.fresh()))
            seconds, seen = time.monotonic() - start, batches.seen
            progress.set_postfix(panels=seen, loss=f"{loss:.3f}", refresh=False)
            progress.update(int(min(seconds, total)) - progress.n)
            if seconds >= min(total, saved + CHECKPOINT_SECONDS):
                save()
                saved = seconds
    return seen


def schedule(share: float) -> tuple[bool, float]:
    """Whether the head trains alone at this share of the time, and the share of the peak rate."""
    turn = 1 - HEAD_ALONE
    phase = share / turn if share < turn else (share - turn) / HEAD_ALONE
    return share >= turn, min(phase / WARM_UP, 1, (1 - phase) / COOL_DOWN)


class _Batches:
    """Random panels, as the head's input and the true objects."""

    def __init__(self, split: Split, encoder: Encoder, size: int, seen: int) -> None:
        self.seen = seen
        self._split, self._encoder, self._size = split, encoder, size
        self._random = np.random.default_rng(seen)
        self._odds = SAMPLING[split.constellations] / SAMPLING[split.constellations].sum()
        self._pool: deque[tuple[Tensor, Tensor]] = deque(maxlen=POOL)

    def fresh(self) -> tuple[Tensor, Tensor]:
        self._encoder.train()
        return self._draw(self._size)

    @torch.no_grad()
    def reused(self) -> tuple[Tensor, Tensor]:
        """From a pool of recent panels. The backbone is frozen, batch statistics included."""
        self._encoder.eval()
        self._pool.extend(zip(*self._draw(max(1, self._size // REUSE)), strict=True))
        rows = self._random.integers(len(self._pool), size=self._size)
        features, objects = zip(*(self._pool[row] for row in rows), strict=True)
        return torch.stack(features), torch.stack(objects)

    def _draw(self, count: int) -> tuple[Tensor, Tensor]:
        panels = self._random.choice(len(self._split), count, p=self._odds)
        self.seen += count
        features = self._encoder.features(self._split.images(panels))
        objects = torch.from_numpy(self._split.objects[panels])
        return features, objects.to(features.device, torch.long)


def pretrained_encoder(books: Codebooks) -> Encoder:
    """An ImageNet backbone under an untrained head."""
    encoder = Encoder(books.arrays)
    encoder.backbone.load_imagenet()
    return encoder


def load_encoder(checkpoint: Path) -> Encoder:
    state = _read(checkpoint)
    encoder = Encoder([array.numpy() for array in state["codebooks"]])
    encoder.load_state_dict(state["encoder"])
    return encoder


@torch.inference_mode()
def encode(split: Split, encoder: Encoder) -> NDArray[np.float16]:
    """The query for every panel."""
    encoder.to(_device()).eval()
    panels = range(len(split))
    queries = [
        encoder(split.images(panels[first : first + BATCH])).query.half().cpu()
        for first in make_progress_bar(panels[::BATCH], desc="encoding", unit="batch")
    ]
    return torch.cat(queries).numpy()


def _device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def _optimiser(encoder: Encoder) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in encoder.parameters() if p.ndim == 4], "peak": KERNEL_RATE},
        {"params": [p for p in encoder.parameters() if p.ndim != 4], "peak": OTHER_RATE},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _step(
    encoder: Encoder, optimiser: torch.optim.Optimizer, features: Tensor, objects: Tensor
) -> float:
    parts = losses(encoder.head(features), objects, encoder.targets, encoder.positions)
    loss = torch.stack([WEIGHTS[name] * part for name, part in parts.items()]).sum()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss.item()


def _read(checkpoint: Path) -> dict[str, Any]:
    refusal = UnbundleError(f"{checkpoint} is not a RAVEN checkpoint; train one under another name")
    try:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    except OSError as error:
        raise unreadable(checkpoint, error) from error
    except (EOFError, LookupError, RuntimeError, pickle.UnpicklingError) as error:
        raise refusal from error
    if not isinstance(state, dict) or state.get("version") != FORMAT_VERSION:
        raise refusal
    return state
