"""Checkpoints, and the weights of the evaluations that may still be wanted.

A checkpoint has one flat variable for each parameter group, whose weights `Architecture.roles`
lists:

- `embedding`: the word table.
- `standard`: what standardises a transformer's vectors, and any bias by distance.
- `backbone`: its fine-tuned layers.
- `shared` and `shared_alignment`: the shared CNN with its bottleneck, and its weights for pairs.
- `task/TASK`: the task's private CNN, and its outputs' heads.
- `pool/N`: the head of pool N.
- `discriminator`, `discriminator/memory` and `optimizer/...`: what only training needs.
"""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mtl.files import PARTIAL, Arrays, DamagedFile, check_version, read_arrays, write_arrays
from mtl.training.progress import Evaluation, Progress

log = logging.getLogger(__name__)
FORMAT_VERSION = 1


def checkpoint_files(folder: Path) -> list[Path]:
    """Return the checkpoints in `folder`, oldest first."""
    return sorted(folder.glob("step-*.npz"))


def _read_header(path: Path) -> dict[str, Any]:
    """Return a checkpoint's header, without reading its arrays."""
    _, header = read_arrays(path, [])
    return header


class Checkpoints:
    """Saves and restores the checkpoints in `folder`, of which the newest `keep` stay.

    `wanted` returns the evaluations whose weights a run at a given point could still use.
    """

    def __init__(self, folder: Path, keep: int, wanted: Callable[[Progress], Iterable[Evaluation]]):
        self.folder = folder
        self.keep = keep
        self.wanted = wanted

    def save(self, progress: Progress, arrays: Arrays) -> None:
        """Write a checkpoint of `progress` and `arrays`, and delete what is no longer needed."""
        header = {
            "format_version": FORMAT_VERSION,
            "progress": progress.to_json(),
            "needs": sorted({evaluation.file for evaluation in self.wanted(progress)}),
        }
        write_arrays(self.folder / f"step-{progress.step:09d}.npz", arrays, header)
        self._prune()

    def _prune(self) -> None:
        """Delete old and damaged checkpoints, and the weights that no remaining one needs.

        The first phase's last checkpoint stays too, since a run with raised limits goes on from
        there.
        """
        headers = {}
        for path in checkpoint_files(self.folder):
            try:
                headers[path] = _read_header(path)
            except DamagedFile:
                path.unlink()
        first_phase = [path for path, header in headers.items() if header["progress"]["phase"] == 0]
        newest = list(headers)[-self.keep :]
        kept = {*newest, *first_phase[-1:]}
        needed = {name for path in kept for name in headers[path]["needs"]}
        others = [*self.folder.glob("weights-*.npz"), *self.folder.glob(f".*{PARTIAL}")]
        for path in [*headers, *others]:
            if path not in kept and path.name not in needed:
                path.unlink()

    def restore(self) -> tuple[Progress, Arrays] | None:
        """Return the progress and arrays of the newest usable checkpoint, or None without any.

        A checkpoint is usable if it is whole, and so are the weights that it refers to. Newer ones
        are deleted. If all are damaged, raise `DamagedFile`.
        """
        paths = checkpoint_files(self.folder)
        for index in reversed(range(len(paths))):
            try:
                arrays, header = read_arrays(paths[index])
                check_version(header, FORMAT_VERSION, paths[index])
                for name in header["needs"]:
                    read_arrays(self.folder / name)
            except DamagedFile:
                if index == 0:
                    raise
                log.warning("%s is damaged; going back to the checkpoint before it.", paths[index])
                continue
            for damaged in paths[index + 1 :]:
                damaged.unlink()
            return Progress.from_json(header["progress"], paths[index]), arrays
        return None

    def save_weights(self, evaluation: Evaluation, snapshot: Arrays) -> None:
        """Write `snapshot`, the weights that `evaluation` scored."""
        write_arrays(self.folder / evaluation.file, snapshot, {"format_version": FORMAT_VERSION})


def read_weights(folder: Path, evaluation: Evaluation) -> Arrays:
    """Return the weights that `evaluation` scored, from the checkpoints' `folder`."""
    return read_arrays(folder / evaluation.file)[0]


def rewind_to_first_phase(folder: Path) -> None:
    """Delete all checkpoints in `folder` after the last whole one of the first phase."""
    for path in reversed(checkpoint_files(folder)):
        try:
            if _read_header(path)["progress"]["phase"] == 0:
                return
        except DamagedFile:
            log.warning("%s is damaged; going back to the checkpoint before it.", path)
        path.unlink()
