"""All that touches numba's internals: vector lanes, bundles of arrays, the compiler and its cache."""
