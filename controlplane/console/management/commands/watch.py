from controlplane.console.running import RoleCommand
from controlplane.engine.leader import Elected
from controlplane.engine.roles import Role
from controlplane.engine.watcher import Watcher


class Command(RoleCommand):
    help = "Watch the clusters, and mark what has to be looked at. One leads, and any number may stand by."
    command = "watch"

    def make_role(self) -> Role:
        return Elected(Watcher.name, Watcher)
