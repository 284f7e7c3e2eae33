"""The devices and machines that train together.

The chief runs the loop and does all the writing. Before each piece of common work it tells the
other workers what that is, so they all take the same steps and stop at the same one.
"""

import enum
import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from mtl.backend import quietly, refuse_after_fork, tf
from mtl.config.schema import MOST_STEPS_PER_CALL, Train
from mtl.errors import InputError, RunError
from mtl.training.distributed.cluster import Cluster, read_cluster, wait_for_members

log = logging.getLogger(__name__)
_MESSAGE_SIZE = 3 + 6 * MOST_STEPS_PER_CALL
_LOST = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.InternalError,
    tf.errors.UnknownError,
)


class Message(enum.IntEnum):
    PHASE = enum.auto()
    TRAIN = enum.auto()
    LOSS = enum.auto()
    END = enum.auto()


class Devices:
    def __init__(self, devices: Sequence[str], cluster: Any, steps_per_call: int | str) -> None:
        self.on_gpu, self.is_chief, self.asked_to_stop = "GPU" in devices[0], True, False
        self.workers, rank = 1, 0
        if cluster is not None:
            self.strategy, self.workers, rank = cluster
            self.is_chief = rank == 0
        elif len(devices) > 1:
            self.strategy = _mirrored(tuple(devices))
        else:
            self.strategy = tf.distribute.get_strategy()
        self.replicas = self.strategy.num_replicas_in_sync
        local = self.replicas // self.workers
        self.local_replicas = range(rank * local, (rank + 1) * local)
        automatic = 10 if self.on_gpu or self.replicas > 1 else 1
        self.steps_per_call = automatic if isinstance(steps_per_call, str) else steps_per_call

        threads = tf.config.threading.get_intra_op_parallelism_threads()
        self.name = ", ".join(devices)
        if threads and not self.on_gpu:
            self.name += f" ({threads} threads)"
        if self.workers > 1:
            self.name += f" of each of {self.workers} workers"

    def tell(self, message: Message, numbers: Any = ()) -> None:
        """From the chief to the others."""
        if self.workers > 1 and self.is_chief:
            self.asked_to_stop |= bool(self._exchange([0, message, len(numbers), *numbers])[0])

    def listen(self, stop: bool) -> tuple[Message, np.ndarray]:
        """Wait for the chief, however long it takes. `stop` asks it to save and end."""
        _, message, size, *numbers = self._exchange([stop])
        return Message(int(message)), np.array(numbers[: int(size)])

    def _exchange(self, numbers: Sequence[float]) -> np.ndarray:
        padded = np.zeros(_MESSAGE_SIZE)
        padded[: len(numbers)] = numbers
        first = self.local_replicas[0]
        shares = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(padded * (context.replica_id_in_sync_group == first))
        )
        return self.strategy.reduce("SUM", shares, axis=None).numpy()

    @contextmanager
    def together(self) -> Iterator[None]:
        """However the chief's work ends, the others hear of it. A lost worker ends everyone's."""
        try:
            try:
                yield
            except _LOST:
                raise
            except BaseException:
                with suppress(*_LOST):
                    self.tell(Message.END, [1])
                raise
            self.tell(Message.END, [0])
        except _LOST as error:
            if self.workers == 1:
                raise
            raise RunError(
                f"Lost contact with another worker ({type(error).__name__}). The last checkpoint "
                "is intact: start all workers again to go on."
            ) from None


def find_devices(train: Train) -> Devices:
    """Configure TensorFlow, which listens only before its first op."""
    refuse_after_fork()
    with quietly():
        gpus = tf.config.get_visible_devices("GPU") if train.device != "cpu" else []
    wanted = (len(gpus) or 1) if train.replicas == "auto" else train.replicas
    if (train.device == "gpu" or gpus) and len(gpus) < wanted:
        remedy = "TensorFlow has NVIDIA support only on Linux; on Windows, use WSL2. Or"
        if sys.platform == "linux":
            remedy = "Install mtl's extra `gpu` and check nvidia-smi and CUDA_VISIBLE_DEVICES, or"
        raise InputError(
            f"{wanted} GPU(s) are asked for, and TensorFlow sees {len(gpus)}. {remedy} change "
            "train.device and train.replicas."
        )
    with suppress(RuntimeError):
        _configure(train, gpus[:wanted], wanted)
    limit_threads(train.threads)
    cluster = _join(given) if (given := read_cluster()) else None
    kind = "GPU" if gpus else "CPU"
    if len(tf.config.list_logical_devices(kind)) < wanted or (cluster and not gpus and wanted > 1):
        raise InputError(
            f"train.replicas={wanted} is not possible on this {kind}: TensorFlow already runs in "
            "this process, or it is a worker, which has one CPU replica."
        )
    return Devices([f"{kind}:{number}" for number in range(wanted)], cluster, train.steps_per_call)


def _configure(train: Train, gpus: Sequence[Any], replicas: int) -> None:
    tf.config.set_visible_devices(gpus, "GPU")
    for gpu in gpus:
        if isinstance(train.gpu_memory, int):
            limit = tf.config.LogicalDeviceConfiguration(memory_limit=train.gpu_memory)
            tf.config.set_logical_device_configuration(gpu, [limit])
        else:
            tf.config.experimental.set_memory_growth(gpu, train.gpu_memory == "grow")
    if not gpus and replicas > 1:
        parts = [tf.config.LogicalDeviceConfiguration()] * replicas
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    if not gpus and read_cluster() is None:
        # Ops that run side by side can change the order of a sum, and with it the weights.
        tf.config.threading.set_inter_op_parallelism_threads(1)


def limit_threads(threads: int | None) -> None:
    try:
        if threads is not None:
            tf.config.threading.set_intra_op_parallelism_threads(threads)
    except RuntimeError:
        log.warning("train.threads has no effect: TensorFlow already runs in this process.")


@cache
def _mirrored(devices: tuple[str, ...]) -> Any:
    return tf.distribute.MirroredStrategy(devices)


@cache
def _join(cluster: Cluster) -> tuple[Any, int, int]:
    """The strategy, the number of workers, and this one's rank. It waits until all have come."""
    assert cluster.rank is not None
    jobs: dict[str, list[str]] = {}
    for member in cluster.members:
        jobs.setdefault(member.job, []).append(member.address)
    own = cluster.members[cluster.rank]
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(jobs),
        task_type=own.job,
        task_id=jobs[own.job].index(own.address),
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
        rpc_layer=cluster.rpc_layer,
    )
    log.info("Worker %d of %d is waiting for the others.", cluster.rank, len(cluster.members))
    wait_for_members(cluster)
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with quietly():
            strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
    except tf.errors.OpError as error:
        raise RunError(
            f"The workers could not connect: {error.message:.200}. Check TF_CONFIG."
        ) from None
    if threading.current_thread() is threading.main_thread():
        # TensorFlow has set a handler of its own, which only takes note of the signal.
        signal.signal(signal.SIGTERM, handler or signal.SIG_DFL)
    return strategy, len(cluster.members), cluster.rank
