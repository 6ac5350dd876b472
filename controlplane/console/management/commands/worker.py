from controlplane.console.running import RoleCommand
from controlplane.engine.roles import Role, Worker


class Command(RoleCommand):
    help = "Do the work that is due: write mirrors, and install charts. Any number may run."
    command = "worker"

    def make_role(self) -> Role:
        return Worker()
