"""Reading the models of releases 0.1 and 0.2, whose weights were all in one flat dict."""

from collections.abc import Iterable

# By the first part of a weight's name: the module that has it now.
_OWNERS = {
    "embedding": "encoder",
    "embedding_step": "encoder",
    "backbone": "encoder",
    "shared": "cnns",
    "private": "cnns",
    "taps": "cnns",
    "bias": "cnns",
    "head": "network",
    "pool": "network",
    "ngrams": "ngrams",
    "stems": "ngrams",
    "sentence": "backbone",
}


def arrays_by_module(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Sort a flat model's weights into modules: for each, what `StoredModule.arrays` would hold.

    The weights of the mix are left out, since it was stored in another form.
    """
    found: dict[str, dict[str, str]] = {}
    for name in names:
        owner = _OWNERS.get(name.partition("/")[0])
        if owner is not None and name != "ngrams/spelling":
            own_name = name.removeprefix("ngrams/").removeprefix("sentence/")
            found.setdefault(owner, {})[own_name] = name
    if "kernel" not in found.get("ngrams", {}):  # a model without n-grams had the stems too
        found.pop("ngrams", None)
    return found
