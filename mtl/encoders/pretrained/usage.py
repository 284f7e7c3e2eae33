"""How a model wants to be used, as its sentence-transformers files say."""

import re
from typing import Any, NamedTuple, get_args

from mtl.core.cells import listed
from mtl.encoders.pretrained.files import ModelFiles
from mtl.encoders.transformer import Pooling

# e5 models want this before a text, and none of their files says so.
_E5_PREFIX = "query: "
_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)")
# Older files have a flag for each way of pooling.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# A Transformer module's settings stand in the first of these files that the model has.
_SETTINGS_FILES = [
    f"sentence_{name}_config.json"
    for name in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]
# Normalize changes only a vector's length, which mtl sets by itself.
_KNOWN_MODULES = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])


class Usage(NamedTuple):
    """A model that has no such files gets these defaults, as in sentence-transformers."""

    prefix: str = ""  # what stands before each text
    pooling: Pooling = "mean"
    lower_case: bool = False


def read_usage(files: ModelFiles, dim: int) -> Usage:
    """Return the usage of a model with `dim` dimensions. What mtl cannot obey is refused."""
    by_name = _E5_PREFIX if _E5.search(files.title.lower()) else ""
    modules = files.json("modules.json", None)
    if modules is None:
        return Usage(prefix=by_name)
    _check_modules(files, modules)
    general = files.json("config_sentence_transformers.json", {})
    if (general.get("truncate_dim") or dim) < dim:
        raise files.unsupported("its truncate_dim keeps only some of its dimensions")
    default_prompt = general.get("default_prompt_name")
    prefix = general["prompts"][default_prompt] if default_prompt else ""
    prefix = prefix or by_name
    pooling = files.json(f"{modules[1]['path']}/config.json", None)
    if prefix and not pooling.get("include_prompt", True):
        raise files.unsupported("its pooling leaves the prompt out (include_prompt)")
    settings: dict[str, Any] = next(
        filter(None, (files.json(name, {}) for name in _SETTINGS_FILES)), {}
    )
    lower_case = settings.get("do_lower_case", False)
    return Usage(prefix=prefix, pooling=_pooling(files, pooling), lower_case=lower_case)


def _check_modules(files: ModelFiles, modules: list[dict[str, Any]]) -> None:
    types = [module["type"] for module in modules]
    if not all(name.startswith("sentence_transformers.") for name in types):
        raise files.unsupported("it needs code of its own, which mtl does not run")
    names = [name.rpartition(".")[2] for name in types]
    if names not in _KNOWN_MODULES or modules[0]["path"]:
        raise files.unsupported(
            f"its modules.json lists {', '.join(names):.80}, and mtl runs only a Transformer in "
            "the model's own folder, its Pooling and Normalize"
        )


def _pooling(files: ModelFiles, settings: dict[str, Any]) -> Pooling:
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if settings.get(flag)]
    modes = listed(settings.get("pooling_mode") or flagged or "mean")
    if len(modes) > 1 or modes[0] not in get_args(Pooling):
        raise files.unsupported(f"its pooling is {' and '.join(modes):.80}, not mean, cls or max")
    return modes[0]
