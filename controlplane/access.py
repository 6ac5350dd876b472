"""Who may do what. `may` decides every request, and `visible` scopes every query to the same rows.

A person or token has its role either in the whole installation or in teams. A team owns the rows whose model names,
in `team_fields`, a namespace or a registration of that team. The rows of any other model belong to no team.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from django.db.models import Model, Q, QuerySet

from controlplane.console.models import IN_TEAMS_BY_GROUPS, Role, Team, Token, User
from controlplane.schema.teams import NamePatterns, TeamFields, TeamSpec

M = TypeVar("M", bound=Model)
# Stands for mirrorplane itself, where no person or token asks.
EVERYONE = Token(role=Role.ADMIN)


class Grant(NamedTuple):
    role: Role
    # None for the whole installation.
    team: TeamSpec | None


def may(who: object, needed: Role, subject: Model | type[Model] | None = None) -> bool:
    """Whether `who`, a request's user, has that role for a row, for some rows of a model, or else everywhere."""
    teams = list(_teams_with(who, needed))
    if None in teams:
        return True
    if subject is None or not (fields := team_fields_of(subject)):
        return False
    if isinstance(subject, type):
        return bool(teams)
    return any(owns(team, fields.values_of(subject)) for team in teams if team)


def visible(who: object, rows: QuerySet[M] | type[M]) -> QuerySet[M]:
    """Those of the rows that `who` may view."""
    rows = rows._default_manager.all() if isinstance(rows, type) else rows
    teams = list(_teams_with(who, Role.VIEWER))
    if None in teams:
        return rows
    fields = team_fields_of(rows.model) or TeamFields()
    conditions = [
        _matching(field, patterns)
        for team in teams
        if team
        for field, patterns in _paired(fields, team)
        if field and patterns.included
    ]
    return rows.filter(Q(*conditions, _connector=Q.OR)) if conditions else rows.none()


def is_confined(who: object) -> bool:
    """Whether `who` is logged in, and sees only what teams own. To them, all else doesn't exist."""
    return isinstance(who, User | Token) and bool(who.team)


def owns(team: TeamSpec, values: TeamFields) -> bool:
    """`values` has a row's namespaces and registration, in place of the names of its fields."""
    return any(name in patterns for name, patterns in _paired(values, team))


def team_fields_of(subject: Model | type[Model]) -> TeamFields | None:
    return getattr(subject, "team_fields", None)


def team_roles(groups: Any) -> dict[Team, Role]:
    """The teams that name any of these groups of single sign-on, each with the highest role that they give."""
    found = {}
    for team in Team.objects.all():
        for role, named in ((Role.VIEWER, team.spec.groups.viewer), (Role.OPERATOR, team.spec.groups.operator)):
            if not set(named).isdisjoint(groups):
                found[team] = role
    return found


def _teams_with(who: object, needed: Role) -> Iterator[TeamSpec | None]:
    if isinstance(who, User | Token):
        # A request loads its user anew, so what is kept here lasts for one request.
        if "_grants" not in vars(who):
            vars(who)["_grants"] = _grants_of(who)
        grants: list[Grant] = vars(who)["_grants"]
        yield from (team for role, team in grants if Role.values.index(role) >= Role.values.index(needed))


def _grants_of(who: User | Token) -> list[Grant]:
    """A member whose Team doesn't exist has no grant, and so deleting a Team widens nobody's view."""
    grants = [] if who.team else [Grant(Role(who.role), None)]
    if who.team and who.team != IN_TEAMS_BY_GROUPS:
        role = Role.VIEWER if who.role == Role.VIEWER else Role.OPERATOR
        grants += [Grant(role, team.spec) for team in Team.objects.filter(name=who.team)]
    if isinstance(who, User) and who.issuer and (who.team or who.role == Role.VIEWER):
        grants += [Grant(role, team.spec) for team, role in team_roles(who.groups).items()]
    return grants


def _paired(fields: TeamFields, team: TeamSpec) -> Iterator[tuple[str, NamePatterns]]:
    return zip(fields, (team.namespaces, team.namespaces, team.registrations), strict=True)


def _matching(field: str, patterns: NamePatterns) -> Q:
    condition = Q((f"{field}__gt", "")) & Q((f"{field}__regex", patterns.included))
    return condition & ~Q((f"{field}__regex", patterns.excluded)) if patterns.excluded else condition
