"""The errors that irlbench raises on purpose."""


class InputError(ValueError):
    """A setting or a file is wrong. The command line ends with exit status 2."""


class Unsupported(Exception):
    """An estimator does not apply to this demonstration. Becomes an `unsupported` row."""


class Mismatch(Exception):
    """The stated learner cannot have made this log. Becomes a `mismatch` row."""


class NoLikelihood(Unsupported):
    """A route cannot say how likely this log is, so the next route has to stand in."""
