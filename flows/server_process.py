"""`python -m flows.server_process FD MODE`: the Prefect server that `flows.server` starts.

It accepts connections on the inherited socket `FD`, and exits at EOF on stdin. The kernel closes
the parent's end of that pipe however the parent exits, including on SIGKILL.
"""

import os
import signal
import socket
import sys
import time
from threading import Thread

_CONNECTION_CLOSE_TIMEOUT_SECONDS = 2
_SHUTDOWN_TIMEOUT_SECONDS = 30  # long enough to finish a database migration


def run_server(listener: socket.socket, ephemeral: bool) -> None:
    Thread(target=_exit_at_stdin_eof, daemon=True).start()

    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(
        create_app(ephemeral=ephemeral, final=True),
        lifespan="on",
        log_level="error",
        timeout_graceful_shutdown=_CONNECTION_CLOSE_TIMEOUT_SECONDS,
    )
    uvicorn.Server(config).run([listener])


def _exit_at_stdin_eof() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_SHUTDOWN_TIMEOUT_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    run_server(socket.socket(fileno=int(sys.argv[1])), ephemeral=sys.argv[2] == "ephemeral")
