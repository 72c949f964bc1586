"""Starts firsttoken in a program of `firsttoken run`, which puts this folder on PYTHONPATH.

Children inherit that variable, so any Python may run this file, however old and whatever it has
installed. One without firsttoken must go on as if the file were not there.
"""

import os
import sys

_this_module = sys.modules.pop(__name__)
_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
try:
    __import__(__name__)  # The one that this file hides, if there is one.
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this_module)
    try:
        from firsttoken.distro.startup import start_as_guest
    except Exception:
        pass
    else:
        start_as_guest()
