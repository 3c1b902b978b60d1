"""`python mlflow_server.py DIRECTORY`: MLflow's own server on loopback, with fault injection.

It prints its port. While `DIRECTORY/fault` holds `STATUS SUBSTRING`, each request whose path
contains SUBSTRING gets that HTTP status.
"""

import os
import sys
from pathlib import Path

from mlflow.server import app, constants
from werkzeug import Response
from werkzeug.serving import make_server

DIRECTORY = Path(sys.argv[1])
os.environ |= {
    constants.BACKEND_STORE_URI_ENV_VAR: f"sqlite:///{DIRECTORY}/mlflow.db",
    constants.ARTIFACT_ROOT_ENV_VAR: "mlflow-artifacts:/",
    constants.ARTIFACTS_DESTINATION_ENV_VAR: str(DIRECTORY / "artifacts"),
    constants.SERVE_ARTIFACTS_ENV_VAR: "true",
}


def handle_request(environ, start_response):
    if (fault_path := DIRECTORY / "fault").exists():
        status, substring = fault_path.read_text().split()
        if substring in environ["PATH_INFO"]:
            return Response("Injected fault", int(status))(environ, start_response)
    return app(environ, start_response)


server = make_server("127.0.0.1", 0, handle_request, threaded=True)
print(server.port, flush=True)
server.serve_forever()
