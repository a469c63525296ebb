# One tenant, named as this file. It gets a namespace of that name, with a quota and network
# policies that keep other tenants out.
owners: {groups: [shop-admins]}
editors: {groups: [shop-developers]}
