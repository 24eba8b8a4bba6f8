import gc
import os

# scikit-learn skips one estimator check unless this is set before SciPy loads.
os.environ["SCIPY_ARRAY_API"] = "1"

import pytest
from hypothesis import settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
settings.load_profile("seeded")


@pytest.fixture
def no_garbage_collection():
    # Python drops an interrupt that arrives in a finaliser or a collector's callback.
    gc.disable()
    yield
    gc.enable()
