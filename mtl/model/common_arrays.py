"""The arrays that a run's kept models have in common, and which its folder holds only once.

The encoder and the vocabulary are in a file that is named by its content. But a backbone's frozen
weights stay where they are, in the run's records.
"""

import hashlib
from pathlib import Path

from mtl.data.records.manifest import BACKBONE
from mtl.encoders.encoder import Encoder
from mtl.files import Arrays, DamagedFile, arrays_hash, read_arrays, write_arrays
from mtl.model.header import KeptHeader


def _backbone_file(kept: Path) -> Path:
    return kept.parent.parent / "records" / BACKBONE


def write_common(kept: Path, header: KeptHeader, encoder: Encoder | None, arrays: Arrays) -> Path:
    """Store these arrays for the kept model at that path, and note in its header where they are.

    Returns the file that has them.
    """
    if encoder is not None and _backbone_file(kept).exists():
        frozen = encoder.weights.keys() - encoder.without_frozen().weights.keys()
        header.frozen = arrays_hash({name: arrays[name] for name in frozen})
        arrays = {name: array for name, array in arrays.items() if name not in frozen}
    digest = hashlib.sha256()
    for array in arrays.values():
        digest.update(array.data)
    header.words = f"words-{digest.hexdigest()[:16]}.npz"
    path = kept.with_name(header.words)
    if not path.exists():
        write_arrays(path, arrays, {})
    return path


def read_common(kept: Path, header: KeptHeader) -> Arrays:
    """Return the arrays that `write_common` was given."""
    arrays, _ = read_arrays(kept.with_name(str(header.words)))
    if header.frozen is None or header.outline.encoder is None:
        return arrays
    lacking = [name for name in header.outline.encoder.arrays.values() if name not in arrays]
    frozen, _ = read_arrays(_backbone_file(kept), lacking)
    if arrays_hash(frozen) != header.frozen:
        raise DamagedFile(
            f"{_backbone_file(kept)} is not the backbone that {kept.name} was trained on. "
            "Restore the run's own records from a copy."
        )
    return arrays | frozen
