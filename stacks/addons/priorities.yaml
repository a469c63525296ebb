apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: customer-facing}
value: 1000
description: For pods that serve customers. A tenant needs it in limits.priorityClasses.
