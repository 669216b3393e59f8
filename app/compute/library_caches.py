"""pyopencl and PoCL keep caches of their own in the home folder, and fail if they cannot."""

import os
import tempfile

import platformdirs
import portalocker
import pyopencl as cl

from femtolab.folders import cache_folder


def avoid_unusable_caches() -> None:
    """Call before the first platform query."""
    caches = platformdirs.user_cache_path()
    try:
        caches.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(buffering=0, dir=caches) as file:
            file.write(b"0")  # a quota shows only now
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except (OSError, portalocker.LockException):
        cl._PYOPENCL_NO_CACHE = True  # its variable was read at import
        os.environ.setdefault("POCL_CACHE_DIR", str(cache_folder("pocl")))
