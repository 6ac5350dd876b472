"""How the apps hear of clusters without importing each other. Each is sent inside the transaction of its change."""

from django.dispatch import Signal

# With `cluster`: it was added, relabelled, paused or resumed, or it went out of reach or came back.
cluster_changed = Signal()
# With `cluster` and `changes`, a list of (before, after) `NamespaceFacts`, either of which may be None.
namespaces_changed = Signal()
