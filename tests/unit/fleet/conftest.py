from tests.support.stacks import stacks  # noqa: F401
