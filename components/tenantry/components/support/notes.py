"""How the messages start that a program logs as information, and tenantry's commands pass on."""

NEW_EXCEPTION = "Exception to isolation: "
NOT_SHOWN = "Not shown: "


def is_note(message: str) -> bool:
    """Whether a message is one of those."""
    return message.startswith((NEW_EXCEPTION, NOT_SHOWN))
