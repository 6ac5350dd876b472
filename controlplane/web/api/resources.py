"""The two types of resource: read-only rows with their actions, and documents, which can also be changed."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, ClassVar

from django.db.models import Model, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import decorators, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ReadOnlyModelViewSet

from controlplane.access import may, visible
from controlplane.actions import Action, Conflict, NothingToDo, Outcome, perform
from controlplane.console.models import Document, Role
from controlplane.documents import applying, reading
from controlplane.documents.errors import Invalid
from controlplane.documents.kinds import DocumentKind
from controlplane.documents.versions import Precondition, Stored, at_versions, version_of
from controlplane.engine.db.locks import exclusive, lock_for
from controlplane.kube.objects import Object
from controlplane.web.api.lists import check_parameters, flags, refuse_body


class ActionParameters(serializers.Serializer[Any]):
    dry_run = serializers.BooleanField(default=False, help_text="answer with the `consequence`, and change nothing")


def parameters_of(request: Request, schema: type[serializers.Serializer[Any]]) -> dict[str, Any]:
    parameters = schema(data=request.query_params.dict())
    check_parameters(request, list(parameters.fields))
    refuse_body(request)
    parameters.is_valid(raise_exception=True)
    return dict(parameters.validated_data)


class Resource(ReadOnlyModelViewSet[Any]):
    """Each of `manual_actions` becomes `POST KEY/ACTION/`."""

    manual_actions: ClassVar[Sequence[Action[Any]]] = ()
    reader, writer = Role.VIEWER, Role.ADMIN
    # Set for an endpoint that decides for itself what the members of teams may know.
    open_to_teams = False

    def __init_subclass__(cls) -> None:
        for action in cls.manual_actions:
            setattr(cls, action.name.replace("-", "_"), _endpoint(action))

    @property
    def model(self) -> type[Model]:
        return self.get_queryset().model

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        """Every list, and every lookup of one row, passes through here."""
        return super().filter_queryset(visible(self.request.user, queryset))

    def check_precondition(self, row: Any) -> None:
        """Runs under the lock before an action. Only documents have versions to check."""

    def run_action(self, action: Action[Any], *, dry_run: bool) -> Response:
        """Answers with the row, and whether the action `changed` anything. If it didn't, `message` says why."""
        row = self.get_object()
        if dry_run:
            return Response({"dry_run": True, **_preview(action, row)})
        with exclusive(lock_for(type(row))):
            self.check_precondition(row)
            outcome = perform(action, row, self.request.user)
        return Response(
            self.get_serializer(self.get_queryset().filter(pk=row.pk).first() or row).data | outcome._asdict()
        )


def _preview(action: Action[Any], row: Any) -> dict[str, Any]:
    try:
        action.check(row)
    except NothingToDo as nothing:
        return Outcome(False, str(nothing))._asdict() | {"consequence": "Nothing will change."}
    return Outcome(True)._asdict() | {"consequence": action.consequence_for(row).text or action.explanation}


def _endpoint(action: Action[Any]) -> Callable[..., Response]:
    def post(self: Resource, request: Request, **_key: str) -> Response:
        return self.run_action(action, **parameters_of(request, ActionParameters))

    post.__name__, post.__doc__ = action.name.replace("-", "_"), action.explanation
    routed = decorators.action(["post"], detail=True, url_path=action.name, writer=action.role)(post)
    return extend_schema(parameters=[ActionParameters])(routed)


def entries_of(request: Request) -> list[reading.Entry]:
    """The body as YAML or JSON, whatever its Content-Type says."""
    return reading.read([("", request.stream.read(reading.MOST_BYTES + 1) if request.stream else b"")])


def if_match(request: Request) -> Precondition | None:
    """What the If-Match header asks for. A proxy that compresses responses makes ETags weak, so W/ is ignored."""
    if (header := request.headers.get("If-Match")) is None:
        return None
    return at_versions(*(tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")))


class ManifestPart(serializers.JSONField):
    """The top-level part of a document that has this field's name, as the caller may see it."""

    def __init__(self) -> None:
        super().__init__(source="*", read_only=True)

    def to_representation(self, value: Any) -> Any:
        to_admin = may(self.context["request"].user, Role.ADMIN)
        return self.context["view"].kind.shown(value.manifest, to_admin=to_admin).get(self.field_name)


class DocumentSerializer(serializers.ModelSerializer[Any]):
    metadata = ManifestPart()


class DocumentResource(Resource):
    """A body is a whole document, or what GET returns, whose status fields are ignored."""

    kind: ClassVar[DocumentKind[Any]]
    serializer_class: type[DocumentSerializer]
    lookup_field = "name"
    lookup_value_regex = "[^/]+"
    filterset_fields = ["name"]

    def get_queryset(self) -> QuerySet[Any]:
        return self.kind.model._default_manager.all()  # type: ignore[no-any-return]

    def check_precondition(self, row: Any) -> None:
        if precondition := if_match(self.request):
            precondition([Stored.read(self.kind, row.name)])

    def retrieve(self, request: Request, *_: Any, **__: Any) -> Response:
        return self._with_etag(self.get_object())

    def create(self, request: Request) -> Response:
        manifest = self._manifest(self._body(), {})

        def unless_it_exists() -> Object:
            if isinstance(name := manifest["metadata"].get("name"), str) and self.kind.find(name):
                raise Conflict(f"{self.kind.name} {name} exists; change it with PUT, PATCH or apply")
            return manifest

        return self._apply(unless_it_exists, 201)

    def update(self, request: Request, name: str) -> Response:
        body, head = self._body(), {"metadata": {"name": name}}
        return self._apply(lambda: self._manifest(body, head | {"apiVersion": self._stored()["apiVersion"]}))

    def partial_update(self, request: Request, name: str) -> Response:
        body = self._body()
        return self._apply(lambda: self._manifest(body, self._stored()))

    def destroy(self, request: Request, name: str) -> Response:
        chosen = flags(request, "dry_run", "confirm", *self.kind.removal_options)
        refuse_body(request)
        how = chosen.intersection(self.kind.removal_options)
        result = applying.delete(
            self.kind,
            name,
            request.user,
            how,
            dry_run="dry_run" in chosen,
            confirmed="confirm" in chosen,
            precondition=if_match(request),
        )
        waits = result.documents[0].result == "deleting" and not result.dry_run
        return Response(asdict(result), 202 if waits else 200)

    def _stored(self) -> Object:
        manifest: Object = self.get_object().manifest
        return manifest

    def _body(self) -> Object:
        entries = entries_of(self.request)
        if len(entries) != 1 or not isinstance(body := entries[0].body, dict):
            raise Invalid.at("", "", "expected one document; apply/ takes several")
        self._place = entries[0].place
        return body

    def _manifest(self, body: Object, base: Object) -> Object:
        fields = self.serializer_class().fields
        derived = {name for name, field in fields.items() if not isinstance(field, ManifestPart)}
        head = {"apiVersion": next(iter(self.kind.schemas)), "kind": self.kind.name, "metadata": {}}
        named = {"metadata": {"name": body["name"]}} if "name" in body else {}
        given = _merge_patch(named, {key: value for key, value in body.items() if key not in derived}, deletes=False)
        manifest: Object = _merge_patch(head | base, given, deletes=self.request.method == "PATCH")
        if manifest.get("kind") != self.kind.name:
            raise Invalid.at("", "kind", f"this resource takes a {self.kind.name}")
        if not isinstance(manifest.get("metadata"), dict):
            raise Invalid.at("", "metadata", "expected a mapping")
        if base and manifest["metadata"].get("name") != base["metadata"]["name"]:
            raise Invalid.at("", "metadata.name", "a document can't be renamed; create another")
        return manifest

    def _apply(self, build: Callable[[], Object], status: int = 200) -> Response:
        chosen = flags(self.request, "dry_run", "confirm", "strict")
        with applying.editing(build, dry_run="dry_run" in chosen, place=self._place) as entries:
            result = applying.apply(
                entries,
                self.request.user,
                dry_run="dry_run" in chosen,
                confirmed="confirm" in chosen,
                strict="strict" in chosen,
                precondition=if_match(self.request),
            )
            if result.dry_run:
                return Response(asdict(result))
            # Read while the lock is held, so that the ETag is of this change and not of a later one.
            return self._with_etag(self.get_queryset().get(name=result.documents[0].name), status)

    def _with_etag(self, row: Document, status: int = 200) -> Response:
        return Response(self.get_serializer(row).data, status, headers={"ETag": f'"{version_of(row.manifest)}"'})


def _merge_patch(base: Any, patch: Any, *, deletes: bool) -> Any:
    """With `deletes`, a null removes its key, as in RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    merged = base | {key: _merge_patch(base.get(key), value, deletes=deletes) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if not (deletes and key in patch and value is None)}
