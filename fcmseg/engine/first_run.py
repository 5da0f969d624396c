"""The pass takes as long to compile as all other kernels of a fit, so they compile side by side."""

from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import DTypeLike

from fcmseg.base.jit.ahead import compiled_ahead
from fcmseg.engine.clusters import Clusters
from fcmseg.engine.kernels.fused import PASSES
from fcmseg.engine.kernels.plan import SHIFT
from fcmseg.engine.solver.lbfgs import LBFGS
from fcmseg.engine.solver.updates import center_update


def expecting_pass(dtype: DTypeLike, *, wide: bool = False) -> AbstractContextManager[None]:
    """Declare that the work inside will run the pass on points of this type."""
    call = f"compile_pass({np.dtype(dtype).char!r}, {wide})"
    code = f"from {__name__} import compile_pass; {call}"
    return compiled_ahead(PASSES["wide" if wide else "plain"], code, _compile_solver)


def compile_pass(dtype: str, wide: bool) -> None:
    size = 256 if wide else 1
    Clusters(m=2, centers=np.zeros((size, size))).predict(np.zeros((1, size), dtype))


def _compile_solver() -> None:
    update, *_ = center_update(np.zeros((1, 1)), np.zeros((1, SHIFT + 1)), np.ones(1, bool))
    LBFGS().improve(update)
