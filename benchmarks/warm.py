"""Importing this compiles the loops by which LIBSVM and LIBLINEAR read sparse rows.

That takes about a second, which a peer that is timed only once must not be charged.
"""

from liblinear import liblinearutil
from libsvm import svmutil
from scipy import sparse

svmutil.svm_problem([0, 1], sparse.identity(2, format="csr"))
liblinearutil.problem([0, 1], sparse.identity(2, format="csr"))
