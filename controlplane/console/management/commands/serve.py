import argparse
import contextlib
import secrets
import socket

from django.conf import settings

from controlplane.client.arguments import Address, add_bind
from controlplane.clusters.hub import verified_hub
from controlplane.console.management import base
from controlplane.console.management.component import StartupGate
from controlplane.console.models import Role, User
from controlplane.engine.db.locks import file_lock, is_held
from controlplane.engine.registry import registry
from controlplane.engine.runtime.components import Beat, Worker, started
from controlplane.engine.runtime.election import LeaderElected
from controlplane.engine.watching.manager import Watcher, WatcherRole
from controlplane.engine.workqueue import leases
from controlplane.errors import Problem
from controlplane.server import database, lifecycle
from controlplane.server.http import Web
from controlplane.settings.environment import private_file


class Command(base.Command):
    help = "Migrate, then run the web UI, the API, the watcher, a worker and beat in one process."
    needs_tables = False

    def declare(self, parser: argparse.ArgumentParser) -> None:
        add_bind(parser)

    def run(self, options: argparse.Namespace) -> None:
        with lifecycle.until_stopped(), options.bind.listen() as listener, file_lock("serve") as take_folder:
            if not take_folder():
                raise Problem(
                    f"another mirrorplane runs on the data folder {settings.DATA_DIR}; "
                    "stop it, or use another MIRRORPLANE_DATA_DIR"
                )
            self._serve(listener)

    def _serve(self, listener: socket.socket) -> None:
        gate = StartupGate("serve")
        with contextlib.ExitStack() as running:
            if waits := lifecycle.missing_database():
                # The probes must answer meanwhile, or a kubelet would end the process.
                running.enter_context(started(gate, Web(listener)))
                lifecycle.await_database()
            lifecycle.require_supported_broker()
            if is_held(Watcher.name):
                raise Problem("another mirrorplane runs on this database; stop it, or run the roles apart")
            database.migrate()
            hub = verified_hub()
            self._create_first_admin()
            for reconciler in registry.reconcilers.values():
                leases.break_all(reconciler.model)
            watcher, beat = WatcherRole(), LeaderElected(Beat.name, lambda _is_leading: Beat())
            running.enter_context(started(Worker(), watcher, beat, *([] if waits else [Web(listener)])))
            gate.open = True
            address = Address(*listener.getsockname()[:2])
            self.say(f"mirrorplane serves http://{address}/ for the hub at {hub.connection.server}")
            lifecycle.supervise()

    def _create_first_admin(self) -> None:
        if not User.objects.exists():
            file = private_file(settings.DATA_DIR / "admin-password", secrets.token_urlsafe(18) + "\n")
            admin = User(username="admin", role=Role.ADMIN)
            admin.set_password(file.read_text().strip())
            admin.save()
            self.say(f"Created the user admin. Its password is in {file}")
