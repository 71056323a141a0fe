"""Keep the threads of linear algebra libraries from using CPU time while they wait for work."""

import os
from contextlib import AbstractContextManager

lazy from threadpoolctl import threadpool_limits

# OpenBLAS threads spin for 2 to this power of CPU cycles before they sleep. Its default of 28
# costs about 0.1 seconds per thread, when the library loads and after each parallel call.
BLAS_SPIN_EXPONENT = 18


def shorten_blas_spinning() -> None:
    """Set the spin time of OpenBLAS, unless the user has. It must precede the import of NumPy."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", str(BLAS_SPIN_EXPONENT))


def limit_blas_threads() -> AbstractContextManager[object]:
    """Run BLAS on one thread, for a block whose matrices are too small to gain from more."""
    return threadpool_limits(1, user_api="blas")
