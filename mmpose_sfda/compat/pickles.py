"""Unpickling that builds data and runs nothing else.

Allowing numpy's names is not enough. Its constructor, and a dtype with a forged state, can make an
array take a file's bytes for pointers to objects. So those names get stand-ins.
"""

import collections
import math
import pickle
from typing import IO, Any

import numpy as np

_scalar: Any = np.float32(0).__reduce__()[0]
_frombuffer: Any = np.zeros(1).__reduce_ex__(5)[0]


def refusal(what: str) -> pickle.UnpicklingError:
    """The error for something that is not plain data, in the words of torch's own."""
    return pickle.UnpicklingError(f"Unsupported global: GLOBAL {what} is not plain data")


def _empty_array(*_: Any) -> np.ndarray:
    """A real pickle gives the array its shape and contents afterwards, as its state."""
    return np.empty(0)


def _dtype(code: Any, kinds: str) -> np.dtype:
    if not isinstance(code, str) or np.dtype(code).kind not in kinds:
        raise refusal(f"numpy.dtype({code if isinstance(code, str) else '...'})")
    return np.dtype(code, copy=True)


# numpy 2 renamed `core`, and files name whichever their writer had.
_REBUILDERS = {
    "multiarray._reconstruct": _empty_array,
    "multiarray.scalar": lambda dtype, data: _scalar(dtype, data),  # with no data, it allocates
    "numeric._frombuffer": lambda *parts: _frombuffer(*parts).copy(),  # a view could dangle
}
PLAIN_DATA: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
    "builtins.bytes": lambda: b"",  # protocol 2 pickles an empty array's data so
    "builtins.list": list,
    "builtins.dict": dict,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # and other bytes so
    "numpy.ndarray": _empty_array,
    "numpy.dtype": lambda code, *_: _dtype(code, "biufcSU"),
    **{
        f"numpy.{core}.{name}": function
        for core in ("core", "_core")
        for name, function in _REBUILDERS.items()
    },
}


class Unpickler(pickle._Unpickler):
    """Refuses every name outside `allowed`. Unlike the compiled one, it can check each state."""

    allowed = {**PLAIN_DATA, "numpy.dtype": lambda code, *_: _dtype(code, "biufcSUO")}
    stack: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if path not in self.allowed:
            raise refusal(path)
        return self.allowed[path]

    def load_build(self) -> None:
        target, state = self.stack[-2:]
        if isinstance(target, np.dtype):  # only its byte order is the file's to choose
            own: Any = target.__reduce__()[2]
            self.stack[-1] = own[0], state[1], *own[2:]
        elif isinstance(target, np.ndarray):
            shape, dtype, _, data = state[-4:]
            if dtype.hasobject and len(data) != math.prod(shape):  # numpy would read past the end
                raise pickle.UnpicklingError(f"an array of shape {shape} has {len(data)} objects")
        elif callable(target):
            raise refusal("setattr")
        super().load_build()  # type: ignore[misc]

    dispatch = {**pickle._Unpickler.dispatch, pickle.BUILD[0]: load_build}  # type: ignore[dict-item]

    @classmethod
    def read(cls, file: IO[bytes], **options: Any) -> Any:
        """The next object in `file`."""
        return cls(file, **options).load()
