import pickle

import numpy as np
import pytest

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import read_npy, read_pickle
from tests.tiny import Call

DTYPES = ["?", "u1", "<i2", ">i4", "i8", "f2", "f4", ">f8", "c8", "S3", "U2", ">U2", "O"]
REBUILD = np.zeros(0).__reduce__()[0]


def read(value, folder, protocol=2):
    (folder / "a.pkl").write_bytes(pickle.dumps(value, protocol))
    return read_pickle(folder / "a.pkl")


def array(shape, dtype, data):
    return Call(REBUILD, np.ndarray, (0,), b"b", state=(1, shape, dtype, False, data))


@pytest.mark.parametrize("protocol", range(6))
def test_any_plain_array_comes_back_as_it_was(tmp_path, protocol):
    rng, arrays = np.random.default_rng(protocol), []
    for code in DTYPES * 4:
        values = np.asarray(rng.integers(0, 99, rng.integers(0, 4, rng.integers(0, 4))), code)
        arrays.append(values.T if rng.random() < 0.5 else values)
    found = read(dict(arrays=arrays, again=arrays, one=np.float32(0.5)), tmp_path, protocol)
    assert found["one"] == 0.5 and found["again"] is found["arrays"]
    for ours, theirs in zip(found["arrays"], arrays, strict=True):
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
        assert ours.tolist() == theirs.tolist()


def test_a_npy_file_may_hold_dicts(tmp_path):
    np.save(tmp_path / "a.npy", np.array([dict(xy=np.ones(2)), None]))
    assert read_npy(tmp_path / "a.npy")[0]["xy"].tolist() == [1, 1]


def test_no_bytes_become_pointers(tmp_path):
    assert read(Call(np.ndarray, (1,), "O", bytes(8)), tmp_path).size == 0
    objects = np.dtype("O")
    disguised = Call(np.dtype, "O8", False, True, state=(3, "|", None, None, None, -1, -1, 0))
    for forged in (array((1,), disguised, bytes(1)), array((1,), disguised, bytes(8))):
        with pytest.raises(InputError, match=r"a\.pkl"):
            read(forged, tmp_path)
    with pytest.raises(InputError, match="has 1 objects"):
        read(array((1000,), objects, [None]), tmp_path)
    fields = (3, "|", None, ("a",), dict(a=(objects, 0)), 8, 1, 0)
    inside = array((1,), Call(np.dtype, "S8", False, True, state=fields), bytes(8))
    assert read(inside, tmp_path).dtype.names is None


def test_a_pickle_cannot_change_what_it_is_allowed_to_call(tmp_path):
    (tmp_path / "a.pkl").write_bytes(b"cnumpy\ndtype\n}Va\nNsb.")
    with pytest.raises(InputError, match="setattr"):
        read_pickle(tmp_path / "a.pkl")
