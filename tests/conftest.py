import os

# scikit-learn skips one estimator check unless this is set before SciPy loads.
os.environ["SCIPY_ARRAY_API"] = "1"

from hypothesis import settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
settings.load_profile("seeded")
