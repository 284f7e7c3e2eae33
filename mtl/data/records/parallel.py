"""Working on a draft's shards in several processes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import joblib

from mtl.data.records.spool import Shard

# Below this, starting processes costs more than it saves: each one imports TensorFlow.
PARALLEL_FROM_BYTES = 100_000_000


def for_each_shard(
    work: Callable[..., Any], shards: Sequence[Shard], *arguments: Any
) -> Iterator[Any]:
    """Return `work(shard, *arguments)` for each shard, in order. Large ones start at once."""
    large = sum(shard.spool.stat().st_size for shard in shards) > PARALLEL_FROM_BYTES
    jobs = min(joblib.cpu_count(), len(shards)) if large else 1
    with joblib.parallel_config("loky", idle_worker_timeout=5):
        parallel = joblib.Parallel(jobs, return_as="generator", max_nbytes=None)
        return parallel(joblib.delayed(work)(shard, *arguments) for shard in shards)
