"""An eager tensor runtime with an autograd tape. docs/python.md is the manual."""

from topcell import nn as nn
from topcell import onnx as onnx
from topcell import optim as optim
from topcell._cells import *  # noqa: F403
from topcell._core import pool_bytes as pool_bytes
from topcell._core import release_pool as release_pool
from topcell._core import set_pool_limit as set_pool_limit
from topcell._core import set_thread_count as set_thread_count
from topcell._core import thread_count as thread_count
from topcell._core import version as _version
from topcell._dtypes import *  # noqa: F403
from topcell._files import *  # noqa: F403
from topcell._functional import *  # noqa: F403
from topcell._jit import *  # noqa: F403
from topcell._ops import *  # noqa: F403
from topcell._random import *  # noqa: F403
from topcell._tapes import *  # noqa: F403
from topcell._tensors import *  # noqa: F403

__version__ = _version()
