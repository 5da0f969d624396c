"""Pickling what makes its maps on demand, so that a result can cross to another process."""

import io
import pickle
from pkgutil import resolve_name
from typing import Any

import cloudpickle


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
            # By name, since a kernel that travels as code is compiled again.
            return resolve_name, (f"{value.__module__}:{value.__qualname__}",)
        return super().reducer_override(value)


def reduce_with_closures(kind: type, fields: dict[str, Any]) -> tuple[Any, ...]:
    """What `__reduce__` returns for an object with these attributes."""
    _Pickler(stream := io.BytesIO()).dump(fields)
    return _restored, (kind, stream.getvalue())


def _restored(kind: Any, fields: bytes) -> Any:
    restored = kind.__new__(kind)
    vars(restored).update(pickle.loads(fields))
    return restored
