"""Read the panels of the RAVEN data set (Zhang et al., CVPR 2019) and the objects in them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from unbundle.raven.scene import BOXES, CONSTELLATIONS, MAX_OBJECTS, SIZES
from unbundle.spec.errors import UnbundleError
from unbundle.support.progress import make_progress_bar

PANELS = 16
SIDE = 160
_BOX_INDEX = {box: index for index, box in enumerate(BOXES.values())}


@dataclass(frozen=True)
class Split:
    """The panels of one split. Images stay on disk: the released training set is 17 GB."""

    files: list[Path]
    """One for every 16 panels."""
    objects: NDArray[np.int8]
    """(panels, 9, 4): position, type, size and colour, padded with -1."""
    constellations: NDArray[np.int8]
    """(panels,): indices into `CONSTELLATIONS`."""

    def __len__(self) -> int:
        return len(self.objects)

    def images(self, panels: Iterable[int]) -> NDArray[np.uint8]:
        return np.stack([_read_images(self.files[i // PANELS])[i % PANELS] for i in panels])


def read_split(directory: str | Path, split: str) -> Split:
    """The "train", "val" or "test" problems in the constellation directories under `directory`."""
    problems = [
        (path, index)
        for index, constellation in enumerate(CONSTELLATIONS)
        for path in sorted(Path(directory, constellation.directory).glob(f"RAVEN_*_{split}.npz"))
    ]
    if not problems:
        raise UnbundleError(
            f"no RAVEN {split} problems in {directory}; "
            f"give the one that holds {CONSTELLATIONS[0].directory}/ and the other constellations"
        )
    files = [path for path, _ in problems]
    progress = make_progress_bar(files, desc=f"reading {split}", unit="problem")
    objects = np.concatenate([_read_objects(path.with_suffix(".xml")) for path in progress])
    return Split(files, objects, np.repeat([i for _, i in problems], PANELS).astype(np.int8))


def _read_images(path: Path) -> NDArray[np.uint8]:
    try:
        with np.load(path) as archive:
            return archive["image"].reshape(PANELS, SIDE, SIDE)
    except (OSError, EOFError, KeyError, ValueError, BadZipFile) as error:
        raise _damaged(path, f"no {PANELS} images of {SIDE} x {SIDE}") from error


def _read_objects(path: Path) -> NDArray[np.int8]:
    objects = np.full((PANELS, MAX_OBJECTS, len(SIZES)), -1, np.int8)
    try:
        panels = ElementTree.parse(path).findall("Panels/Panel")
        if len(panels) != PANELS:
            raise ValueError(f"{len(panels)} panels, not {PANELS}")
        for rows, panel in zip(objects, panels, strict=True):
            for row, entity in enumerate(panel.iter("Entity")):
                rows[row] = _read_entity(entity.attrib)
    except (OSError, LookupError, ValueError, ElementTree.ParseError) as error:
        raise _damaged(path, str(error)) from error
    return objects


def _read_entity(entity: dict[str, str]) -> tuple[int, ...]:
    position = _BOX_INDEX.get(tuple(json.loads(entity["bbox"])), -1)
    indices = (position, int(entity["Type"]) - 1, int(entity["Size"]), int(entity["Color"]))
    if not all(0 <= index < size for index, size in zip(indices, SIZES, strict=True)):
        raise ValueError("an object has an unknown box, type, size or colour")
    return indices


def _damaged(path: Path, cause: str) -> UnbundleError:
    return UnbundleError(f"cannot read {path} ({cause}); unpack the RAVEN data set again")
