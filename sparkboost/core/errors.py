"""The errors that users are meant to read."""


class InputError(ValueError):
    """Data, a parameter or a saved file is wrong. The message names the place, value and fix."""


class TrainingError(RuntimeError):
    """A fit cannot go on for a reason outside its input, such as a full scratch disk."""
