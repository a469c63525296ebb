"""What a tenant may ask of the cluster, beyond its quota."""

from tenantry.spec.base import Spec


class Limits(Spec):
    pass
