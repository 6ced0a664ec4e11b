"""Run by the suite in each fresh environment into which pip has installed the package."""

import importlib.metadata
import sys
from pathlib import Path

import numpy as np

import lanewise as lw

folder = Path(lw.__file__).parent
assert folder.is_relative_to(sys.prefix), folder
for name in ("py.typed", "_core.pyi", "torch/__init__.py"):
    assert (folder / name).is_file(), name

assert {each.name for each in importlib.metadata.distributions()} == {"lanewise", "numpy"}
assert importlib.metadata.version("lanewise") == lw.__version__
(entry,) = importlib.metadata.entry_points(group="torch_dynamo_backends")
assert (entry.name, entry.value) == ("lanewise", "lanewise.torch:backend")

y = lw.conv(np.ones((1, 64, 32, 32), np.float32), np.ones((8, 64, 3, 3), np.float32))
np.testing.assert_allclose(y, np.full((1, 8, 30, 30), 576.0), rtol=2e-5)
