"""The web role, as threads of this process."""

import socket
import threading

from django.core.wsgi import get_wsgi_application
from waitress.server import create_server

from controlplane.console.documents.reading import MOST_BYTES


class Web:
    name = "web"

    def __init__(self, listener: socket.socket) -> None:
        # Bodies a little too large reach Django, which explains the limit. Huge ones are cut off here.
        self._server = create_server(
            get_wsgi_application(),
            sockets=[listener],
            threads=6,
            ident="mirrorplane",
            max_request_body_size=4 * MOST_BYTES,
            asyncore_use_poll=True,
        )
        self._thread = threading.Thread(target=self._server.run, name="web", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._server.accepting = False
        self._server.task_dispatcher.shutdown(cancel_pending=False)

    def problem(self) -> str:
        return ""
