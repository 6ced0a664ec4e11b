"""The kinds of array that functions take and give, their errors, their cache and their threads."""

import array
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch

import lanewise as lw

X = np.arange(12, dtype=np.float32).reshape(3, 4)
IMAGE = np.ones((1, 2, 5, 5), np.float32)
FILTER = np.ones((3, 2, 3, 3), np.float32)


class Foreign:
    """An array of a library that speaks only DLPack and the array API."""

    def __init__(self, data):
        self.data = data

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(data):
        return Foreign(np.from_dlpack(data))


def read_only(data):
    view = data.view()
    view.flags.writeable = False
    return view


def test_results_are_of_the_kind_given():
    tensor = lw.matmul(torch.tensor(X), X.T)
    assert torch.equal(tensor, torch.tensor(X @ X.T))
    assert lw.reorder(memoryview(X[::-1])).tolist() == X[::-1].tolist()
    assert isinstance(lw.reorder(memoryview(X)), memoryview)
    np.testing.assert_array_equal(lw.reorder(Foreign(read_only(X)[:, ::-2])).data, X[:, ::-2])
    assert lw.reorder(array.array("i", [1, -2])).tolist() == [1, -2]
    assert lw.reorder(b"ab").tolist() == [97, 98]
    out = Foreign(np.empty_like(X))
    assert lw.reorder(X, out=out) is out
    np.testing.assert_array_equal(out.data, X)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats(name):
    dtype = getattr(ml_dtypes, name, np.float16)
    narrow = lw.reorder(X, dtype=dtype)
    assert narrow.dtype == dtype
    assert narrow.tobytes() == X.astype(dtype).tobytes()
    tensor = lw.reorder(torch.tensor(X), dtype=getattr(torch, name))
    np.testing.assert_array_equal(lw.reorder(tensor, dtype="float32"), narrow.astype(np.float32))
    np.testing.assert_array_equal(lw.reorder(narrow.T, dtype=np.float32), tensor.float().T)


@pytest.mark.parametrize("size", [5, 100])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_results_keep_the_memory_format(size, memory_format):
    x = torch.ones(1, 8, size, size).contiguous(memory_format=memory_format)
    w = torch.ones(8, 8, 1, 1)
    assert lw.conv(x, w).stride() == x.stride()
    assert lw.conv(x.numpy(), w).strides[1:] == x.numpy().strides[1:]


def test_autograd_is_never_misled():
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(TypeError, match=r"softmax: x requires grad.*detach"):
        lw.softmax(x)
    saved = x.exp()
    with torch.no_grad():
        lw.softmax(x, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()
    with torch.inference_mode():
        assert lw.softmax(x, out=torch.empty(3)).sum() == pytest.approx(1)


def test_out_may_be_the_input_or_lie_between_its_elements():
    x = X.copy()
    np.testing.assert_array_equal(lw.softmax(x, out=x), lw.softmax(X))
    x = X.copy()
    lw.reorder(x[:, ::2], out=x[:, 1::2])
    np.testing.assert_array_equal(x[:, 1::2], X[:, ::2])


def test_overlap_is_refused_before_anything_is_written():
    x = np.arange(64, dtype=np.float32).reshape(8, 8)
    for call in (
        lambda: lw.reorder(x.T, out=x),
        lambda: lw.matmul(x, x, out=x),
        lambda: lw.reorder(x[:4, 1:5], out=x[2:6, :4]),
    ):
        with pytest.raises(ValueError, match="overlaps"):
            call()
    np.testing.assert_array_equal(x.ravel(), np.arange(64))


ERRORS = [
    (TypeError, "softmax: x is float64.*astype", lambda: lw.softmax(X.astype(np.float64))),
    (TypeError, "b is torch.float64.*float32", lambda: lw.matmul(X, torch.ones(4).double())),
    (TypeError, "x is int64.*astype", lambda: lw.softmax(X.astype(np.int64))),
    (TypeError, "a is int32.*astype", lambda: lw.matmul(X.astype(np.int32), X.T)),
    (TypeError, "x is complex64", lambda: lw.reorder(X.astype(np.complex64))),
    (TypeError, "x is object", lambda: lw.reorder(X.astype(object))),
    (TypeError, "x is >f4.*byte order", lambda: lw.reorder(X.astype(">f4"))),
    (TypeError, "format '>f'", lambda: lw.reorder(memoryview(X.astype(">f4")))),
    (TypeError, "Pack two", lambda: lw.reorder(np.zeros(2, ml_dtypes.int4))),
    (TypeError, "x is a list.*asarray", lambda: lw.softmax([1.0, 2.0])),
    (TypeError, "w is None", lambda: lw.conv(IMAGE, None)),
    (TypeError, "x is .*CPU", lambda: lw.softmax(torch.ones(3, device="meta"))),
    (TypeError, "no strided memory", lambda: lw.softmax(torch.ones(3).to_sparse())),
    (TypeError, "resolve_neg", lambda: lw.reorder(torch.ones(3).cfloat().conj().imag)),
    (TypeError, "multiply int8 by float32", lambda: lw.conv(IMAGE.astype(np.int8), FILTER)),
    (TypeError, "to one type", lambda: lw.concat([X, X.astype(np.int8)])),
    (TypeError, "out is float16", lambda: lw.softmax(X, out=X.astype(np.float16))),
    (TypeError, "out is bool", lambda: lw.reorder(X, out=X > 0)),
    (TypeError, "stride is 1.5.*integer", lambda: lw.conv(IMAGE, FILTER, stride=1.5)),
    (TypeError, "is no step", lambda: lw.elementwise(X, "relu")),
    (TypeError, "empty: tensor is a ndarray", lambda: lw.empty(X)),
    (ValueError, "out has the shape", lambda: lw.softmax(X, out=X.T.copy())),
    (ValueError, "out is read-only", lambda: lw.softmax(X, out=read_only(X.copy()))),
    (ValueError, "out is read-only", lambda: lw.softmax(X, out=Foreign(read_only(X.copy())))),
    (ValueError, "overlap", lambda: lw.softmax(X, out=torch.ones(4).expand(3, 4))),
    (ValueError, "Give a copy", lambda: lw.softmax(np.frombuffer(bytes(9), "f4", 2, 1))),
    (ValueError, "Give a copy", lambda: lw.softmax(np.zeros(3, "f4,u1")["f0"])),
    (ValueError, "13 dimensions", lambda: lw.softmax(np.ones((1,) * 13, np.float32))),
    (ValueError, "channels", lambda: lw.conv(IMAGE, FILTER[:, :1])),
    (ValueError, "bias has the shape", lambda: lw.conv(IMAGE, FILTER, X[0])),
    (ValueError, "padding is 'full'", lambda: lw.conv(IMAGE, FILTER, padding="full")),
    (ValueError, "'same' needs 1", lambda: lw.conv(IMAGE, FILTER, padding="same", stride=2)),
    (ValueError, "mean has the shape", lambda: lw.batch_norm(IMAGE, X[0], X[0])),
    (ValueError, "one of 'sum'", lambda: lw.reduce(X, "median")),
    (ValueError, "axis is empty", lambda: lw.reduce(X, "sum", ())),
    (ValueError, "add_dst", lambda: lw.elementwise(X, lw.steps.add_dst())),
    (ValueError, "sources", lambda: lw.concat([])),
    (ValueError, "threads is 0", lambda: lw.set_num_threads(0)),
]


@pytest.mark.parametrize(("error", "message", "call"), ERRORS, ids=[row[1] for row in ERRORS])
def test_errors_say_what_is_wrong(error, message, call):
    with pytest.raises(error, match=message) as caught:
        call()
    assert isinstance(caught.value, lw.Error) == (error is ValueError)


def test_attributes_that_change_in_place_are_seen():
    stride, axis = [1, 1], np.array(0)
    assert lw.conv(IMAGE, FILTER, stride=stride).shape == (1, 3, 3, 3)
    assert lw.reduce(X, "sum", axis).shape == (4,)
    stride[0], axis[...] = 2, 1
    assert lw.conv(IMAGE, FILTER, stride=stride).shape == (1, 3, 2, 3)
    assert lw.reduce(X, "sum", axis).shape == (3,)


@pytest.fixture
def planned(monkeypatch):
    """The operators that the functions plan."""
    found = []
    monkeypatch.setattr(lw._dispatch, "plan", lambda op: found.append(op) or lw.plan(op))
    return found


def test_numpys_scalars_are_attributes_like_pythons(planned):
    x = np.arange(210, dtype=np.float32).reshape(5, 6, 7)
    first = lw.reduce(x, "norm", (np.int64(0), np.uint8(2)), keepdims=np.True_, p=np.float32(1))
    np.testing.assert_allclose(first, x.sum((0, 2), keepdims=True), 1e-6, strict=True)
    planned.clear()
    np.testing.assert_array_equal(lw.reduce(x, "norm", (0, 2), keepdims=True, p=1.0), first)
    lw.reduce(x, "norm", (np.int32(0), np.int8(2)), keepdims=np.True_, p=np.float16(1))
    assert not planned
    assert lw.reduce(x, "norm", (0, np.int64(1)), keepdims=np.False_, p=1.0).shape == (7,)
    assert lw.conv(x, x[:, :, :3], padding="same", dilation=np.uint8(130)).shape == (5, 5, 7)


def test_a_range_is_a_sequence():
    assert lw.reduce(IMAGE, "sum", range(2, 4)).shape == (1, 2)
    assert lw.conv(IMAGE, FILTER, padding=range(2)).shape == (1, 3, 3, 5)


def test_the_cache_is_bounded_and_holds_no_arrays(planned):
    x = np.ones(1000, np.float16)
    references = sys.getrefcount(x)
    for size in range(1, 301):
        lw.softmax(x[:size])
        lw.softmax(x)
    assert len(planned) == 301
    lw.softmax(x[:1])
    assert len(planned) == 302
    assert sys.getrefcount(x) == references


def test_threads_share_the_cache():
    def sums(first):
        sizes = range(first, 400, 2)
        return all(lw.reduce(np.ones(size, np.float32), "sum") == size for size in sizes)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(sums, [1, 2, 1, 2]))


def test_a_run_releases_the_gil():
    a = np.ones((512, 512), np.float32)
    out = lw.matmul(a, a)
    lw.matmul(a, a, out=out)
    gate, passed = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: passed.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The GIL now changes hands only where it is released.
    try:
        other.start()
        gate.release()
        assert any(lw.matmul(a, a, out=out) is out and passed for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_threads_and_forks_give_the_same_bits_without_pytorch():
    script = """if True:
        import os, sys, numpy as np, lanewise as lw
        a = np.random.default_rng(0).standard_normal((300, 300), np.float32)
        assert lw.get_num_threads() == 3
        expected = lw.matmul(a, a)
        if os.fork() == 0:
            os._exit(not (lw.matmul(a, a) == expected).all())
        assert os.wait()[1] == 0
        lw.set_num_threads(1)
        assert lw.get_num_threads() == 1 and (lw.matmul(a, a) == expected).all()
        lw.set_num_threads(None)
        assert lw.get_num_threads() == 3 and "torch" not in sys.modules
    """
    environment = os.environ | {"OMP_NUM_THREADS": "3"}
    subprocess.run(
        [sys.executable, "-Wignore", "-c", script], env=environment, check=True, timeout=120
    )


def test_a_daemon_thread_may_be_in_a_call_at_exit():
    script = """if True:
        import threading, numpy as np, lanewise as lw
        a, started = np.ones((128, 128), np.float32), threading.Event()
        def work():
            while lw.matmul(a, a).size:
                started.set()
        threading.Thread(target=work, daemon=True).start()
        started.wait()
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_tensor_without_memory_and_a_boolean_result_are_refused():
    with pytest.raises(TypeError, match="no memory of its own"):
        lw.softmax(torch._efficientzerotensor(4, 4)[1:])
    with pytest.raises(TypeError, match="dtype is bool"):
        lw.reorder(X, dtype=bool)
