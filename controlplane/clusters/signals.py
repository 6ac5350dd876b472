"""How the apps hear of clusters without importing each other."""

from django.dispatch import Signal

# Some clusters were added, relabelled, paused or resumed, or became unreachable or reachable. Argument: `clusters`, a
# list of at most a few hundred. It is sent inside the change's transaction, under the `DECISIONS` lock.
clusters_changed = Signal()

# The same for each of those clusters in turn, for programs written for earlier releases. Argument: `cluster`.
cluster_changed = Signal()

# Namespaces were created, changed or deleted. Arguments: `cluster`, and `changes`, a list of (before, after)
# `NamespaceFacts`, either of which may be None. It is sent inside the change's transaction.
namespaces_changed = Signal()

# mirrorplane is being uninstalled, and revokes its own access to every seed. Arguments: `hub`, a client, and `say`,
# which prints progress. A receiver returns a message for each seed where it failed. It is sent outside any transaction.
revoking_access = Signal()

# The database of a former hub has passed to this hub. Argument: `former`, that hub's uid. The hub's objects have new
# uids and versions, and some may not be restored yet. It is sent inside the transaction, under the `DECISIONS` lock.
hub_replaced = Signal()
