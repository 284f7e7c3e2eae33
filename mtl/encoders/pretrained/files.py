"""A model's files, from a folder or the Hugging Face hub. Only JSON and safetensors are fetched."""

import errno
import json
import logging
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from mtl.encoders.pretrained.families import FAMILIES
from mtl.errors import InputError

log = logging.getLogger(__name__)
_PATIENCE_SECONDS = 15
# By the setting that names a model: how to use one that mtl cannot run.
_OTHER_WAYS = {
    "backbone": "",
    "teacher": " Or let it write a table of probabilities, and give that as `teacher`.",
    "vectors.source": " Or let it write a file of word vectors, and give that as vectors.source.",
}


class ModelFiles:
    """`name` is NAME or NAME@REVISION on the hub, or a folder's absolute path.

    `setting` is the config key that gives it, for messages.
    """

    def __init__(self, name: str, setting: str = "backbone") -> None:
        self.name = name
        self._setting = setting
        self._folder = Path(name) if Path(name).is_absolute() else None
        self._repository, _, revision = name.partition("@")
        self._revision = revision or None
        self._snapshot: Path | None = None  # in the hub's cache, once config.json is there
        self.config = self.path("config.json")
        if self._folder is None:
            self._snapshot = self.config.parent
            self._revision = self._snapshot.name  # so all files are of one commit

    @property
    def source(self) -> str:
        """NAME@COMMIT, or the folder's name."""
        return self._folder.name if self._folder else f"{self._repository}@{self._revision}"

    @property
    def title(self) -> str:
        """The model's own name. In the hub's cache, its files lie in NAME/snapshots/COMMIT."""
        path = self._folder or Path(self._repository)
        return (path.parents[1] if path.parent.name == "snapshots" else path).name

    def refusal(self, message: str) -> InputError:
        """Return the error that says this of the model."""
        return InputError(f"{self._setting} hf:{self.name}: {message}")

    def unsupported(self, finding: str) -> InputError:
        """Return the error for a sound model that mtl cannot run, with the ways out."""
        families = ", ".join(family.title for family in FAMILIES.values())
        return self.refusal(
            f"{finding}. Choose another model of a family that mtl runs ({families}), such as "
            f"hf:intfloat/e5-small-v2.{_OTHER_WAYS[self._setting]}"
        )

    def path(self, file: str) -> Path:
        """Return the place of a file that the model must have, after downloading it if need be."""
        path = self.find(file)
        if path is None:
            pickle = ", and mtl reads no pickle" if file.endswith(".safetensors") else ""
            raise self.refusal(
                f"it has no {file}{pickle}. Save the model again with sentence-transformers, or "
                f"choose another.{_OTHER_WAYS[self._setting]}"
            )
        return path

    def json(self, file: str, absent: Any) -> Any:
        """Return the content of a JSON file, or `absent` if the model has none."""
        path = self.find(file)
        return absent if path is None else json.loads(path.read_bytes())

    def find(self, file: str) -> Path | None:
        """Return a file's place, or None if the model lacks it. What is cached needs no network."""
        if PurePosixPath(file).is_absolute() or ".." in PurePosixPath(file).parts:
            raise self.refusal(f"it names the file {file!r:.60} outside itself. Choose another.")
        if self._folder is None:
            return self._download(file)
        return self._folder / file if (self._folder / file).is_file() else None

    def _download(self, file: str) -> Path | None:
        import huggingface_hub as hub
        from huggingface_hub import errors

        place = {"repo_id": self._repository, "filename": file, "revision": self._revision}
        try:
            cached = hub.try_to_load_from_cache(**place)
            if cached is not None:  # else a mark says that the model lacks the file
                return Path(cached) if isinstance(cached, str) else None
            # This fails at once without a network, where a download would try for over a minute.
            size = hub.get_hf_file_metadata(hub.hf_hub_url(**place), timeout=_PATIENCE_SECONDS).size
            if file.endswith(".safetensors"):
                log.info("Downloading %s (%.0f MB).", self._repository, (size or 0) / 1e6)
            return Path(hub.hf_hub_download(**place))
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            status = getattr(getattr(error, "response", None), "status_code", 404)
            if status >= 429:
                raise self._unreachable(file, error) from None
            if isinstance(error, errors.EntryNotFoundError) or (self._snapshot and status == 404):
                self._mark_as_lacking(file)
                return None
            raise self.refusal(
                "the hub has no such model or revision, or refuses it. Check the name, such "
                "as hf:intfloat/e5-small-v2; a private model needs HF_TOKEN."
            ) from None
        except Exception as error:  # the HTTP client's errors have no base of the hub's
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EACCES, errno.EROFS):
                raise
            raise self._unreachable(file, error) from None

    def _mark_as_lacking(self, file: str) -> None:
        """Leave the mark that the hub's own client would, so that the next run need not ask."""
        if self._snapshot is None:
            return
        mark = self._snapshot.parents[1] / ".no_exist" / self._snapshot.name / file
        with suppress(OSError):  # a cache may be read-only
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()

    def _unreachable(self, file: str, cause: Exception) -> InputError:
        return self.refusal(
            f"its {file} is not downloaded, and the Hugging Face hub cannot be reached "
            f"({type(cause).__name__}). Check the network and HF_HUB_OFFLINE, or give a folder "
            "that holds the model, as hf:./FOLDER."
        )
