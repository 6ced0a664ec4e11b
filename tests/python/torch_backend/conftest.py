import warnings

import pytest
import torch


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    # A call that Lanewise refuses would pass every comparison, since PyTorch then runs it.
    warnings.filterwarnings("error", "lanewise")
