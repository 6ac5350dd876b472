import argparse

from django.core.exceptions import ValidationError

from controlplane.console import audit
from controlplane.console.management import base
from controlplane.console.models import Role, Token
from controlplane.errors import Problem


class Command(base.Command):
    help = "Print a new API token, and nothing else. Send it as `Authorization: Bearer TOKEN`."

    def declare(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="who the audit log says acted")
        parser.add_argument("--role", required=True, type=str.lower, choices=Role.values)

    def run(self, options: argparse.Namespace) -> None:
        try:
            secret = Token.issue(options.name, options.role)
        except ValidationError:
            raise Problem("a token's name has 1 to 150 letters, digits and @ . + - _") from None
        audit.record(audit.COMMAND_LINE, "create", f"token {options.name}", f"role {options.role}")
        self.say(secret)
