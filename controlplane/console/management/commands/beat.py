from controlplane.console.running import RoleCommand
from controlplane.engine.leader import Elected
from controlplane.engine.roles import Beat, Role


class Command(RoleCommand):
    help = "Keep time for retries, soaks and resyncs. One leads, and any number may stand by."
    command = "beat"
    needs_hub = False

    def make_role(self) -> Role:
        return Elected(Beat.name, lambda _is_leading: Beat())
