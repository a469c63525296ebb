"""Runs `tenantry import` over a list of objects in place of a cluster."""

from tenantry.files import write_together
from tenantry.fleet.reader import Fleet
from tenantry.live.importing.contents import ObjectsToImport
from tenantry.live.importing.run import plan_import
from tenantry.objects.live import LiveObject
from tenantry.pipeline import load_cluster
from tests.support.tenant_files import write_files


class Imported:
    """A fleet after an import of the cluster `dev`, which must leave it passing `check`."""

    def __init__(self, folder, objects, files=None, **options):
        self.root = folder / "stacks"
        if not self.root.exists():
            write_files(self.root, {"clusters.yaml": "dev: {context: dev}\n"})
        write_files(self.root, files or {})
        self.before = {p: p.read_bytes() for p in self.root.rglob("*") if p.is_file()}
        fleet = Fleet(self.root)
        self.was = load_cluster(fleet, "dev")
        contents = ObjectsToImport(map(LiveObject, objects))
        self.result = plan_import(fleet, self.was, contents, **options)
        write_together(self.result.draft.files)
        self.cluster = load_cluster(Fleet(self.root), "dev")
        assert not self.cluster.verdict.findings

    @property
    def tenants(self):
        return {tenant.name: list(tenant.namespaces) for tenant in self.result.tenants.values()}

    def settings(self, namespace):
        for name, tenant in self.cluster.spec.tenants.items():
            if namespace in tenant.namespace_names(name):
                return tenant.settings_of(namespace)
        raise AssertionError(f"no tenant has {namespace}")

    def text(self, name):
        return (self.root / name).read_text()

    def told(self, kind):
        return "\n".join(": ".join(note) for note in getattr(self.result.notes, kind))

    def changed_objects(self):
        """What was rendered for a tenant before, and is now different."""
        now = {obj.key: obj.body for obj in self.cluster.rendering.objects}
        return [o.key for o in self.was.rendering.objects if o.tenant and now.get(o.key) != o.body]
