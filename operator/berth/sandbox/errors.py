"""What the sandbox raises."""

from berth.model.errors import BerthError


class SandboxError(BerthError):
    """The sandbox could not start, or one of its programs failed."""


def missing_extra(error: ModuleNotFoundError) -> SandboxError:
    return SandboxError(
        f"the sandbox needs the module {error.name}: install Berth with its `sandbox` extra, "
        "as in `pip install '.[sandbox]'`"
    )
