"""Our extensions to numba. No other folder touches numba's or LLVM's internals."""
