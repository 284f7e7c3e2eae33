"""Which machines TF_CONFIG says train together. Reading it does not load TensorFlow."""

import json
import os
import socket
import time
from contextlib import suppress
from typing import Any, NamedTuple

from mtl.errors import InputError

# The jobs that train, in the order of their ranks. `master` is the chief's older name.
_TRAINING_JOBS = {"chief": "chief", "master": "chief", "worker": "worker"}


class Member(NamedTuple):
    """One of the processes that train together."""

    job: str  # chief or worker
    address: str

    @property
    def host_and_port(self) -> tuple[str, int]:
        """The two parts of the address. An IPv6 host comes without its brackets."""
        host, _, port = self.address.rpartition(":")
        return host.strip("[]"), int(port)


class Cluster(NamedTuple):
    """The processes that train together, in the order of their ranks."""

    members: tuple[Member, ...]
    rank: int | None  # this process's; None for one that does not train, such as an evaluator
    rpc_layer: str | None


def read_cluster() -> Cluster | None:
    """Return the cluster that TF_CONFIG describes, or None if this machine trains alone."""
    try:
        tf_config = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
        if not tf_config.get("cluster"):
            return None
        cluster = _parse_cluster(tf_config)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise InputError(
            'TF_CONFIG must look like {"cluster": {"worker": ["a:2222", "b:2222"]}, "task": '
            '{"type": "worker", "index": 0}}. Mend it, or unset it to train on this machine.'
        ) from None
    alone = len(cluster.members) == 1 and cluster.rank == 0
    return None if alone else cluster


def _parse_cluster(tf_config: dict[str, Any]) -> Cluster:
    """Return the cluster in a parsed TF_CONFIG. The caller words the error for a malformed one."""
    own_job = tf_config["task"]["type"]
    own_index = int(tf_config["task"].get("index", 0))
    addresses = {}
    for job, listed in tf_config["cluster"].items():
        # A job's addresses are a list, or a dict by index.
        numbered = listed.items() if isinstance(listed, dict) else enumerate(listed)
        for index, address in numbered:
            addresses[job, int(index)] = address

    training = [key for job in _TRAINING_JOBS for key in sorted(addresses) if key[0] == job]
    members = tuple(Member(_TRAINING_JOBS[job], addresses[job, index]) for job, index in training)
    rank = None if own_job in ("evaluator", "ps") else training.index((own_job, own_index))
    chiefs = [member for member in members if member.job == "chief"]
    if len(chiefs) > 1:
        raise ValueError("there are several chiefs")
    for member in members:
        _, port = member.host_and_port
        if not 0 < port < 2**16:
            raise ValueError(f"{port} is no port")
    return Cluster(members, rank, tf_config.get("rpc_layer"))


def wait_for_members(cluster: Cluster) -> None:
    """Listen on this worker's port until every other worker's port has answered.

    TensorFlow would wait too, but no signal can stop it while it does.
    """
    assert cluster.rank is not None
    own = cluster.members[cluster.rank]
    _, port = own.host_and_port
    dualstack = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dualstack else socket.AF_INET
    try:
        server = socket.create_server(("", port), family=family, dualstack_ipv6=dualstack)
    except OSError as error:
        raise InputError(
            f"Cannot listen at {own.address}: {error.strerror}. Change that port in TF_CONFIG."
        ) from None
    waiting = [member for member in cluster.members if member != own]
    with server:
        while waiting:
            with suppress(OSError), socket.create_connection(waiting[-1].host_and_port, timeout=2):
                waiting.pop()
                continue
            time.sleep(0.2)
