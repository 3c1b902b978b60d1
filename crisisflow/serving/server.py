"""Run the HTTP server. Binding to an address other than loopback requires a token."""

import os
import socket
from ipaddress import ip_address

from starlette.middleware.trustedhost import TrustedHostMiddleware

from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.serving.app import create_app
from crisisflow.serving.connections import BoundedServer
from crisisflow.serving.reloader import LoadedModel, ModelReloader

TOKEN_VARIABLE = "CRISISFLOW_TOKEN"
_MIN_TOKEN_LENGTH = 16
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")


def serve_model(
    model: str, host: str, port: int, locate: bool = False, probabilities: bool = False
) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    if not ip_address(address[0]).is_loopback and len(token) < _MIN_TOKEN_LENGTH:
        raise CrisisflowError(
            f"--host {host} is not a loopback address, so it needs a token. "
            f"Set {TOKEN_VARIABLE} to a secret of {_MIN_TOKEN_LENGTH} characters or more"
        )
    reloader = ModelReloader(model)
    if locate:  # fails for a model without text, and spares the first request the indexing
        reloader.current.predictor.create_locator()
    app = create_app(reloader, token or None, locate, probabilities)
    url_host = f"[{host}]" if ":" in host else host
    if not token:  # prevents DNS rebinding from a web page
        app.add_middleware(TrustedHostMiddleware, [url_host, *_LOOPBACK_HOSTS])
    with socket.create_server(address, family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reloader.start_polling()
        # No local variable may refer to `reloader.current`, or the first version is never freed.
        _log_startup(reloader.current, f"http://{url_host}:{listener.getsockname()[1]}")
        BoundedServer(app).run([listener])


def _log_startup(model: LoadedModel, url: str) -> None:
    version = f" version {model.version}" if model.version else ""
    log.info("Serving %s%s at %s, and its OpenAPI page at /docs.", model.name, version, url)
