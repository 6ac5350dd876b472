"""The product's settings, cut off from whatever the developer's shell points at."""

import atexit
import os
import shutil
import tempfile

_scratch = tempfile.mkdtemp(prefix="mirrorplane-tests-")
atexit.register(shutil.rmtree, _scratch, ignore_errors=True)

for _name in [name for name in os.environ if name.startswith(("MIRRORPLANE_", "KUBERNETES_", "HELM_"))]:
    del os.environ[_name]
os.environ |= {
    "GOGC": "400",  # The API servers, etcd and Helm spend memory to save processor time.
    "KUBECONFIG": f"{_scratch}/no-kubeconfig",
    "MIRRORPLANE_DATA_DIR": _scratch,
    "MIRRORPLANE_STRICT_WATCHES": "true",
}
ON_POSTGRES = os.environ.get("TEST_DATABASE") == "postgres"
if ON_POSTGRES:
    os.environ["MIRRORPLANE_DATABASE_URL"] = "postgres://127.0.0.1:1/postgres"  # conftest.py fills in the real server.

from controlplane.settings import *  # noqa: E402, F403
from controlplane.settings import DATABASES  # noqa: E402

if not ON_POSTGRES:
    DATABASES["default"]["TEST"] = {"NAME": f"{_scratch}/test.sqlite3"}  # A file, as in use: threads share it.
# Otherwise each test client would read the list of all static files before its first request.
WHITENOISE_AUTOREFRESH = True
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
