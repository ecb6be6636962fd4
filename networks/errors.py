"""The failures that are reported to users in one sentence."""


class VeridetError(Exception):
    """A failure whose message is a plain sentence for the user."""


class InputError(VeridetError, ValueError):
    """A file, array or option that cannot be used."""


class SoundnessError(VeridetError):
    """Two computations that must agree did not, so no verdict may be trusted."""
