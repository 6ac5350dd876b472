from controlplane.console.api.resources import Resource

ROUTES: dict[str, type[Resource]] = {}
