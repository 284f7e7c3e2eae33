"""Checkpoints, and the weights of the evaluations that may still be wanted."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path

from mtl.files import PARTIAL, Arrays, DamagedFile, check_version, read_arrays, write_arrays
from mtl.training.progress import Evaluation, Progress

log = logging.getLogger(__name__)
FORMAT_VERSION = 1


def checkpoint_files(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob("step-*.npz"))


class Checkpoints:
    """`wanted` names the evaluations whose weights a run at that point could still use."""

    def __init__(self, folder: Path, keep: int, wanted: Callable[[Progress], Iterable[Evaluation]]):
        self.folder, self.keep, self.wanted = folder, keep, wanted

    def save(self, progress: Progress, arrays: Arrays) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "progress": progress.to_json(),
            "needs": sorted({evaluation.file for evaluation in self.wanted(progress)}),
        }
        write_arrays(self.folder / f"step-{progress.step:09d}.npz", arrays, header)
        self._prune()

    def _prune(self) -> None:
        """Keep the newest, and the first phase's last: raised limits go on from there."""
        headers = {}
        for path in checkpoint_files(self.folder):
            try:
                headers[path] = read_arrays(path, [])[1]
            except DamagedFile:
                path.unlink()
        first_phase = [path for path, header in headers.items() if header["progress"]["phase"] == 0]
        kept = {*list(headers)[-self.keep :], *first_phase[-1:]}
        needed = {name for path in kept for name in headers[path]["needs"]}
        others = [*self.folder.glob("weights-*.npz"), *self.folder.glob(f".*{PARTIAL}")]
        for path in [*headers, *others]:
            if path not in kept and path.name not in needed:
                path.unlink()

    def restore(self) -> tuple[Progress, Arrays] | None:
        """The newest checkpoint that is whole, along with the weights that it refers to."""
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
        write_arrays(self.folder / evaluation.file, snapshot, {"format_version": FORMAT_VERSION})


def read_weights(folder: Path, evaluation: Evaluation) -> Arrays:
    return read_arrays(folder / evaluation.file)[0]


def rewind_to_first_phase(folder: Path) -> None:
    for path in reversed(checkpoint_files(folder)):
        try:
            if read_arrays(path, [])[1]["progress"]["phase"] == 0:
                return
        except DamagedFile:
            log.warning("%s is damaged; going back to the checkpoint before it.", path)
        path.unlink()
