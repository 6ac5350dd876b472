import argparse
import gc
import secrets
import signal
import threading

from django.conf import settings

from controlplane.arguments import Address, add_bind
from controlplane.clusters.hub import verified_hub
from controlplane.console import database
from controlplane.console.management import base
from controlplane.console.models import Role, User
from controlplane.console.web import Web
from controlplane.engine import queue, roles
from controlplane.engine.locks import sole
from controlplane.engine.registry import registry
from controlplane.engine.watcher import Watcher
from controlplane.environment import private_file


class Command(base.Command):
    help = "Migrate, then run the web UI, the API, the watcher, a worker and beat in one process."
    needs_tables = False

    def declare(self, parser: argparse.ArgumentParser) -> None:
        add_bind(parser)

    def run(self, options: argparse.Namespace) -> None:
        taken = "another mirrorplane runs on this database; stop it, or use another MIRRORPLANE_DATA_DIR"
        with options.bind.listen() as listener, sole(Watcher.name, otherwise=taken):
            database.migrate()
            hub = verified_hub()
            self._create_first_admin()
            for reconciler in registry.reconcilers.values():
                queue.break_leases(reconciler.model)
            stopping = threading.Event()
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: stopping.set())
            with roles.playing(Watcher(), roles.Worker(), roles.Beat(), Web(listener)):
                gc.freeze()  # What was imported lives for ever, so collections needn't walk it.
                address = Address(*listener.getsockname()[:2])
                self.say(f"mirrorplane serves http://{address}/ for the hub at {hub.connection.server}")
                stopping.wait()

    def _create_first_admin(self) -> None:
        if not User.objects.exists():
            file = private_file(settings.DATA_DIR / "admin-password", secrets.token_urlsafe(18) + "\n")
            admin = User(username="admin", role=Role.ADMIN)
            admin.set_password(file.read_text().strip())
            admin.save()
            self.say(f"Created the user admin. Its password is in {file}")
