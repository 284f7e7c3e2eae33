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
from typing import Any, NamedTuple

import numpy as np

from mtl.backend import quietly, refuse_after_fork, tf
from mtl.config.schema import MOST_STEPS_PER_CALL, Train
from mtl.errors import InputError, RunError
from mtl.training.distributed.cluster import Cluster, read_cluster, wait_for_members

log = logging.getLogger(__name__)
# An exchange holds the wish to stop, the message, the count of its numbers, and then the numbers.
# The most numbers are those of TRAIN, which has six for each step.
_MESSAGE_SIZE = 3 + 6 * MOST_STEPS_PER_CALL
# What TensorFlow raises when another worker has gone.
_LOST = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.InternalError,
    tf.errors.UnknownError,
)


class Message(enum.IntEnum):
    """What the chief tells the other workers to do. Each message comes with some numbers."""

    PHASE = enum.auto()  # begin the phase of this number
    TRAIN = enum.auto()  # take the steps of these requests
    LOSS = enum.auto()  # measure the loss of this request
    END = enum.auto()  # stop; the number is 1 if the chief failed, and otherwise 0


class JoinedCluster(NamedTuple):
    """A cluster whose workers have all connected."""

    strategy: Any
    workers: int  # how many there are
    rank: int  # this process's; the chief has 0


class Devices:
    """The devices that this process trains on, and its line to the other workers.

    `devices` are names such as "GPU:0". `cluster` is None if this machine trains alone.
    """

    def __init__(
        self, devices: Sequence[str], cluster: JoinedCluster | None, steps_per_call: int | str
    ) -> None:
        if cluster is not None:
            self.strategy = cluster.strategy
        elif len(devices) > 1:
            self.strategy = _mirrored(tuple(devices))
        else:
            self.strategy = tf.distribute.get_strategy()
        self.workers = cluster.workers if cluster else 1
        rank = cluster.rank if cluster else 0
        self.is_chief = rank == 0
        self.on_gpu = "GPU" in devices[0]
        self.asked_to_stop = False  # by another worker

        self.replicas = self.strategy.num_replicas_in_sync
        per_worker = self.replicas // self.workers
        self.local_replicas = range(rank * per_worker, (rank + 1) * per_worker)
        automatic = 10 if self.on_gpu or self.replicas > 1 else 1
        self.steps_per_call = automatic if isinstance(steps_per_call, str) else steps_per_call

        threads = tf.config.threading.get_intra_op_parallelism_threads()
        self.name = ", ".join(devices)
        if threads and not self.on_gpu:
            self.name += f" ({threads} threads)"
        if self.workers > 1:
            self.name += f" of each of {self.workers} workers"

    def tell(self, message: Message, numbers: Any = ()) -> None:
        """Send a message from the chief to the other workers, and note if one asks to stop.

        It does nothing on another worker, or where there are no others.
        """
        if self.workers > 1 and self.is_chief:
            stop_requests = self._exchange([0, message, len(numbers), *numbers])[0]
            if stop_requests:
                self.asked_to_stop = True

    def listen(self, stop: bool) -> tuple[Message, np.ndarray]:
        """Wait for the chief, however long it takes, and return its message and numbers.

        `stop` asks the chief to save and end.
        """
        _, message, size, *numbers = self._exchange([stop])
        return Message(int(message)), np.array(numbers[: int(size)])

    def _exchange(self, numbers: Sequence[float]) -> np.ndarray:
        """Return the sum of all workers' `numbers`, padded with zeros to a fixed size."""
        padded = np.zeros(_MESSAGE_SIZE)
        padded[: len(numbers)] = numbers

        def share_of(context: Any) -> tf.Tensor:
            # Only a worker's first replica speaks for it, so that its numbers count once.
            if context.replica_id_in_sync_group == self.local_replicas[0]:
                return tf.constant(padded)
            return tf.constant(np.zeros_like(padded))

        shares = self.strategy.experimental_distribute_values_from_function(share_of)
        return self.strategy.reduce("SUM", shares, axis=None).numpy()

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wrap the common work, so that the others hear of its end however the chief's ends.

        If a worker is lost, all others stop with a `RunError`.
        """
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
    """Configure TensorFlow as `train` asks, join any cluster, and return the devices to train on.

    Call it early, since TensorFlow takes such settings only before its first op.
    """
    refuse_after_fork()
    with quietly():
        gpus = tf.config.get_visible_devices("GPU") if train.device != "cpu" else []
    wanted = max(len(gpus), 1) if train.replicas == "auto" else train.replicas
    if (train.device == "gpu" or gpus) and len(gpus) < wanted:
        raise _too_few_gpus(wanted, len(gpus))
    with suppress(RuntimeError):  # TensorFlow may already be running
        _configure(train, gpus[:wanted], wanted)
    limit_threads(train.threads)
    cluster = read_cluster()
    joined = _join(cluster) if cluster else None
    kind = "GPU" if gpus else "CPU"
    is_cpu_worker = joined is not None and not gpus
    if len(tf.config.list_logical_devices(kind)) < wanted or (is_cpu_worker and wanted > 1):
        raise InputError(
            f"train.replicas={wanted} is not possible on this {kind}: TensorFlow already runs in "
            "this process, or it is a worker, which has one CPU replica."
        )
    return Devices([f"{kind}:{number}" for number in range(wanted)], joined, train.steps_per_call)


def _too_few_gpus(wanted: int, visible: int) -> InputError:
    """Return the error for missing GPUs, with the remedy for this platform."""
    if sys.platform == "linux":
        remedy = "Install mtl's extra `gpu` and check nvidia-smi and CUDA_VISIBLE_DEVICES, or"
    else:
        remedy = "TensorFlow has NVIDIA support only on Linux; on Windows, use WSL2. Or"
    return InputError(
        f"{wanted} GPU(s) are asked for, and TensorFlow sees {visible}. {remedy} change "
        "train.device and train.replicas."
    )


def _configure(train: Train, gpus: Sequence[Any], replicas: int) -> None:
    """Show TensorFlow only `gpus` and set their memory, or else split the CPU into `replicas`."""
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
    """Limit each op to `threads` threads, or warn if it is too late. None sets no limit."""
    try:
        if threads is not None:
            tf.config.threading.set_intra_op_parallelism_threads(threads)
    except RuntimeError:
        log.warning("train.threads has no effect: TensorFlow already runs in this process.")


@cache
def _mirrored(devices: tuple[str, ...]) -> Any:
    return tf.distribute.MirroredStrategy(devices)


@cache
def _join(cluster: Cluster) -> JoinedCluster:
    """Wait until all workers of `cluster` have come, and connect to them."""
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
    return JoinedCluster(strategy=strategy, workers=len(cluster.members), rank=cluster.rank)
