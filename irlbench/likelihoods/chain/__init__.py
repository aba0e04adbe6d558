"""A round-by-round log as one Gaussian chain: its arrays, expectation propagation, and the filter."""
