"""Why an adapter leaves a task as written. Each message is a sentence for the task's log."""


class RefusedError(ValueError):
    """A size cannot be applied safely."""


class NotKnownYetError(RefusedError):
    """The answer lies in a template, an XCom or a mapped argument, and may be there once the task runs."""


class DeclarationError(Exception):
    """A mistake in the lines that describe an in-house operator."""
