"""Access that a tenant gives to others on purpose."""

from tenantry.spec.base import Spec
from tenantry.spec.names import Text


class Sharing(Spec):
    reason: Text
