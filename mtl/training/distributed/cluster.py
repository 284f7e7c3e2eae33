"""Which machines TF_CONFIG says train together. Reading it does not load TensorFlow."""

import json
import os
import socket
import time
from contextlib import suppress
from typing import NamedTuple

from mtl.errors import InputError

# The jobs that train, in the order of their ranks. `master` is the chief's older name.
_TRAINING_JOBS = {"chief": "chief", "master": "chief", "worker": "worker"}


class Member(NamedTuple):
    job: str  # chief or worker
    address: str

    @property
    def host_and_port(self) -> tuple[str, int]:
        host, _, port = self.address.rpartition(":")
        return host.strip("[]"), int(port)


class Cluster(NamedTuple):
    members: tuple[Member, ...]
    rank: int | None  # this process's; None for one that does not train, such as an evaluator
    rpc_layer: str | None


def read_cluster() -> Cluster | None:
    """None where this machine trains alone."""
    try:
        given = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
        if not (jobs := given.get("cluster")):
            return None
        job, index = given["task"]["type"], int(given["task"].get("index", 0))
        jobs = {k: v if isinstance(v, dict) else dict(enumerate(v)) for k, v in jobs.items()}
        addresses = {(name, int(n)): at for name in jobs for n, at in jobs[name].items()}
        training = [key for name in _TRAINING_JOBS for key in sorted(addresses) if key[0] == name]
        members = tuple(Member(_TRAINING_JOBS[key[0]], addresses[key]) for key in training)
        rank = None if job in ("evaluator", "ps") else training.index((job, index))
        chiefs = sum(member.job == "chief" for member in members)
        if chiefs > 1 or not all(0 < member.host_and_port[1] < 2**16 for member in members):
            raise ValueError
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise InputError(
            'TF_CONFIG must look like {"cluster": {"worker": ["a:2222", "b:2222"]}, "task": '
            '{"type": "worker", "index": 0}}. Mend it, or unset it to train on this machine.'
        ) from None
    alone = len(members) == 1 and rank == 0
    return None if alone else Cluster(members, rank, given.get("rpc_layer"))


def wait_for_members(cluster: Cluster) -> None:
    """Listen on this worker's port until every other worker's port has answered.

    TensorFlow would wait too, but no signal can stop it while it does.
    """
    assert cluster.rank is not None
    own, both = cluster.members[cluster.rank], socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    try:
        port = socket.create_server(("", own.host_and_port[1]), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise InputError(
            f"Cannot listen at {own.address}: {error.strerror}. Change that port in TF_CONFIG."
        ) from None
    waiting = [member for member in cluster.members if member != own]
    with port:
        while waiting:
            with suppress(OSError), socket.create_connection(waiting[-1].host_and_port, timeout=2):
                waiting.pop()
                continue
            time.sleep(0.2)
