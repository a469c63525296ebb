# A small operator, packaged as most are: one install for the whole cluster.
apiVersion: v1
kind: Namespace
metadata: {name: widget-system}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {size: {type: integer}}}
            status: {type: object, properties: {ready: {type: boolean}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: widget-operator, namespace: widget-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widget-operator}
rules:
  - {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: ["*"]}
  - {apiGroups: [""], resources: [configmaps, namespaces, nodes], verbs: [get, list, watch, patch]}
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: widget-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widget-operator}
subjects:
  - {kind: ServiceAccount, name: widget-operator, namespace: widget-system}
---
apiVersion: v1
kind: Secret
metadata: {name: widget-license, namespace: widget-system}
stringData: {key: trial-license}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: widget-operator, namespace: widget-system}
spec:
  selector: {matchLabels: {app: widget-operator}}
  template:
    metadata: {labels: {app: widget-operator}}
    spec:
      serviceAccountName: widget-operator
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: manager
          image: registry.example.com/widget-operator:v1.2.0
          args: ["--callback=https://widget-operator.widget-system.svc"]
          env:
            - {name: LICENSE, valueFrom: {secretKeyRef: {name: widget-license, key: key}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: widget-operator, namespace: widget-system}
spec:
  selector: {app: widget-operator}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: widget-operator}
webhooks:
  - name: widgets.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: widget-operator, namespace: widget-system}}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}
