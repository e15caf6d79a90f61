import subprocess

import pytest


@pytest.fixture(params=["glibc", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def allocator(request):
    """The environment in which a program has this allocator."""
    if request.param == "glibc":
        return {}
    environment = {"LD_PRELOAD": request.param}
    if subprocess.run(["/bin/true"], env=environment, capture_output=True).stderr:
        pytest.skip(f"needs {request.param}")
    return environment
