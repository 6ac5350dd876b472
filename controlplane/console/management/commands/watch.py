from controlplane.console.management.component import RoleCommand
from controlplane.engine.runtime.components import Component
from controlplane.engine.watching.manager import WatcherRole


class Command(RoleCommand):
    help = "Watch the clusters, and mark what has to be looked at. Any number may run, and share the seeds."
    command = "watch"

    def make_role(self) -> Component:
        return WatcherRole()
