"""Loading the models and listening."""

import contextlib
import ipaddress
import logging
import socket
from collections.abc import Sequence
from pathlib import Path

from mtl.errors import InputError, require_extra
from mtl.runtime.load import load
from mtl.runtime.model import Model

log = logging.getLogger(__name__)


def serve(paths: Sequence[Path], host: str, port: int, token: str | None) -> None:
    require_extra("serve", "fastapi", "httptools", "uvicorn")
    import uvicorn

    from mtl.serving.app import create_app
    from mtl.serving.connection import Connection

    if token is not None and not token.strip():
        raise InputError(
            "The token is empty, and would protect nothing. Give one, or leave it out."
        )
    models: dict[str, Model] = {}
    for path in paths:
        model = load(path)
        if models.setdefault(model.task, model) is not model:
            raise InputError(
                f"{path} is a second model of {model.task!r}. Serve it on another port."
            )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from None
    # Connections inherit this. Without it, each reply on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    if token is None and not ipaddress.ip_address(address).is_loopback:
        log.warning("Anyone who can reach this port can use the models. Set MTL_TOKEN.")
    shown = f"[{host}]" if ":" in host else host
    log.info("Serving %s at http://%s:%d/", ", ".join(models), shown, port)
    app, quiet = create_app(models, token), "warning"
    config = uvicorn.Config(app, http=Connection, log_level=quiet, timeout_graceful_shutdown=10)
    with listener, contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
