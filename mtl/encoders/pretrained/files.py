"""A model's files, from a folder or the Hugging Face hub. Only JSON and safetensors are fetched."""

import errno
import logging
from pathlib import Path

from mtl.errors import InputError

log = logging.getLogger(__name__)
WEIGHTS = "model.safetensors"
_PATIENCE_SECONDS = 15


class ModelFiles:
    """`name` is NAME or NAME@REVISION on the hub, or a folder's absolute path."""

    def __init__(self, name: str) -> None:
        self.name, self._folder = name, Path(name) if Path(name).is_absolute() else None
        self._repository, _, revision = name.partition("@")
        self._revision = revision or None
        self.config = self.path("config.json")
        if self._folder is None:
            self._revision = self.config.parent.name  # so all files are of one commit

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
        return InputError(f"backbone hf:{self.name}: {message}")

    def path(self, file: str) -> Path:
        """What has been downloaded needs no network."""
        if self._folder is None:
            return self._download(file)
        if not (self._folder / file).is_file():
            raise self._lacks(file)
        return self._folder / file

    def _lacks(self, file: str) -> InputError:
        pickle = ", and mtl reads no pickle" if file == WEIGHTS else ""
        return self.refusal(
            f"it has no {file}{pickle}. Save the model again with sentence-transformers, or "
            "choose another."
        )

    def _download(self, file: str) -> Path:
        import huggingface_hub as hub
        from huggingface_hub import errors

        place = {"repo_id": self._repository, "filename": file, "revision": self._revision}
        try:
            if isinstance(cached := hub.try_to_load_from_cache(**place), str):
                return Path(cached)
            # This fails at once without a network, where a download would try for over a minute.
            size = hub.get_hf_file_metadata(hub.hf_hub_url(**place), timeout=_PATIENCE_SECONDS).size
            if file == WEIGHTS:
                log.info("Downloading %s (%.0f MB).", self._repository, (size or 0) / 1e6)
            return Path(hub.hf_hub_download(**place))
        except errors.EntryNotFoundError as error:
            if not isinstance(error, errors.LocalEntryNotFoundError):
                raise self._lacks(file) from None
            cause: Exception = error
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            if getattr(getattr(error, "response", None), "status_code", 404) < 429:
                raise self.refusal(
                    "the hub has no such model or revision, or refuses it. Check the name, such "
                    "as hf:intfloat/e5-small-v2; a private model needs HF_TOKEN."
                ) from None
            cause = error
        except Exception as error:  # the HTTP client's errors have no base of the hub's
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EACCES, errno.EROFS):
                raise
            cause = error
        raise self.refusal(
            f"its {file} is not downloaded, and the Hugging Face hub cannot be reached "
            f"({type(cause).__name__}). Check the network and HF_HUB_OFFLINE, or give a folder "
            "that holds the model, as hf:./FOLDER."
        )
