"""`tenantry import`: what a cluster holds in, drafts of tenant files out.

Only `contents.py` asks the cluster, and nothing here writes a file. `selection.py` groups the
namespaces into tenants, `convert.py` gives each its settings, `layout.py` spreads those over files,
and `fitting.py` changes them until the files pass `check`.
"""
