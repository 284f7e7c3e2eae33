"""Loading the models and listening."""

import contextlib
import ipaddress
import logging
import socket
from collections.abc import Sequence
from pathlib import Path

from mtl.errors import InputError, require_extra, some
from mtl.runs.outputs import check_output, unless_request_log
from mtl.serving.versions import Versions, load_versions

log = logging.getLogger(__name__)


def serve(
    paths: Sequence[Path],
    host: str,
    port: int,
    token: str | None,
    threshold: float,
    min_familiarity: float,
    request_log: Path | None,
) -> None:
    """Serve the exports at `paths` on `host` and `port`, until the process is interrupted.

    A port of 0 takes any free one. `create_app` explains the other arguments.
    """
    require_extra("serve", "fastapi", "httptools", "prometheus_client", "uvicorn")
    import uvicorn

    from mtl.serving.app import create_app
    from mtl.serving.connection import Connection

    if token is not None and not token.strip():
        raise InputError(
            "The token is empty, and would protect nothing. Give one, or leave it out."
        )
    if request_log is not None:
        check_output(request_log, unless_request_log, paths)
        request_log.touch()
    models = load_versions(paths)
    app = create_app(models, token, threshold, request_log, min_familiarity)
    listener = _listen(host, port)
    address, port = listener.getsockname()[:2]
    if token is None and not ipaddress.ip_address(address).is_loopback:
        log.warning("Anyone who can reach this port can use the models. Set MTL_TOKEN.")
    names = ", ".join(_described(name, versions) for name, versions in models.items())
    url_host = f"[{host}]" if ":" in host else host
    log.info("Serving %s at http://%s:%d/", names, url_host, port)
    config = uvicorn.Config(app, http=Connection, log_level="warning", timeout_graceful_shutdown=10)
    with listener, contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens on `host` and `port`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from None
    # Connections inherit this. Without it, each reply on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _described(name: str, versions: Versions) -> str:
    """Return a model's name for the log, with its versions unless it has only version 1."""
    if set(versions) == {1}:
        return name
    return f"{name} (versions {some(sorted(versions))})"
