"""Unpickling that builds data and runs nothing else."""

import collections
import pickle
from typing import IO, Any

import numpy as np

# numpy 2 renamed `core`, and files name whichever their writer had.
_REBUILDERS = {
    "multiarray._reconstruct": np.zeros(0).__reduce__()[0],
    "multiarray.scalar": np.float32(0).__reduce__()[0],
    "numeric._frombuffer": np.zeros(1).__reduce_ex__(5)[0],
}
PLAIN_DATA: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
    "builtins.bytes": lambda: b"",  # protocol 2 pickles an empty array's data so
    "builtins.list": list,
    "builtins.dict": dict,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # and other bytes so
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    **{
        f"numpy.{core}.{name}": function
        for core in ("core", "_core")
        for name, function in _REBUILDERS.items()
    },
}


class Unpickler(pickle.Unpickler):
    """Refuses every name outside `allowed`."""

    allowed = PLAIN_DATA

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if path not in self.allowed:
            raise pickle.UnpicklingError(f"Unsupported global: GLOBAL {path} is not plain data")
        return self.allowed[path]

    @classmethod
    def read(cls, file: IO[bytes], **options: Any) -> Any:
        """The next object in `file`."""
        return cls(file, **options).load()
