"""The watcher role: it runs the standing watches and those that rows ask for."""

import threading
from functools import partial

import structlog
from django.conf import settings
from django.db import close_old_connections, connection
from django.db.models import Count, Sum

from controlplane.engine.dispatcher import Dispatcher, WatchListener
from controlplane.engine.models import WatchRequest, WatchStatus
from controlplane.engine.registry import registry
from controlplane.engine.watches import Watch, consolidated
from controlplane.kube.connection import Connection
from controlplane.kube.watch import Follower

_FOLLOW_SECONDS = 0.3

log = structlog.get_logger()


class Watcher:
    name = "watcher"

    def __init__(self) -> None:
        self._dispatchers = {name: Dispatcher(kind()) for name, kind in registry.subscriptions.items()}
        self._standing = [watch for kind in registry.subscriptions.values() for watch in kind.standing()]
        self._running: dict[Watch, tuple[Follower, WatchListener]] = {}
        self._requests_seen: object = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="watcher", daemon=True)

    def start(self) -> None:
        WatchStatus.objects.all().delete()
        for take_over in registry.on_start:
            take_over()
        for dispatcher in self._dispatchers.values():
            dispatcher.start()
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._run_only(set())
        for dispatcher in self._dispatchers.values():
            dispatcher.stop()
        for dispatcher in self._dispatchers.values():
            dispatcher.join(5)

    def problem(self) -> str:
        """A watch that fails is the cluster's trouble and is reported there. It doesn't make this role unready."""
        if not all(thread.is_alive() for thread in (self._thread, *self._dispatchers.values())):
            return "it has stopped"
        starting = (watch for watch in self._standing if watch not in self._dispatchers[watch.subscription].problems)
        return next((f"listing {watch}" for watch in starting), "")

    def _supervise(self) -> None:
        while not self._stopped.is_set():
            try:
                self._follow_requests()
            except Exception:
                log.exception("reading the watch requests broke")
                self._stopped.wait(2)
                close_old_connections()
            self._stopped.wait(_FOLLOW_SECONDS)
        connection.close()

    def _follow_requests(self) -> None:
        # Requests are added and deleted but never edited, so these two numbers show any change.
        fingerprint = WatchRequest.objects.aggregate(Count("pk"), Sum("pk"))
        if fingerprint != self._requests_seen:
            columns = ("subscription", "cluster", "kind", "plural", "namespaced", "namespace", "name", "selector")
            distinct = WatchRequest.objects.filter(subscription__in=self._dispatchers).values(*columns).distinct()
            requested = [WatchRequest(**values).watch for values in distinct]
            self._run_only(consolidated([*self._standing, *requested]))
            self._requests_seen = fingerprint

    def _run_only(self, watches: set[Watch]) -> None:
        for watch in watches - self._running.keys():
            listener = self._dispatchers[watch.subscription].listener(watch)
            connect = partial(_connect, watch.cluster)
            follower = Follower(connect, watch.scope, listener, settings.WATCH_TIMEOUT.total_seconds())
            self._running[watch] = follower, listener
            follower.start()
        for watch in self._running.keys() - watches:
            follower, listener = self._running.pop(watch)
            listener.close()
            follower.stop()


def _connect(cluster: str) -> Connection:
    try:
        return registry.connect(cluster)
    finally:
        connection.close()  # There is a thread for each watch, which is too many to each keep one.
