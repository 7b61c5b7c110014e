"""What tabdelta raises. Unless it is a `CommitError`, no table was changed."""


class TabdeltaError(Exception):
    """Any failure of a job."""


class OptionsError(TabdeltaError, ValueError):
    """An option is unknown, invalid or missing."""


class SchemaError(TabdeltaError, ValueError):
    """A column is missing or ambiguous, or its two types have no common meaning."""


class DuplicateKeyError(TabdeltaError, ValueError):
    """A key occurs more than once in a table."""


class ReadError(TabdeltaError):
    """A table or a change set can't be read whole."""


class WriteError(TabdeltaError):
    """An output or a temporary file can't be written."""


class LoadError(TabdeltaError):
    """A guard or the server refused a load."""


class CommitError(TabdeltaError):
    """A load's commit failed, and took effect wholly or not at all."""
