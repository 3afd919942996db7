- op: add
  path: /spec/template/spec/containers/-
  value:
    name: provider
    image: registry.example.com/ca-external-grpc-cloud-provider:v1.34.6 # your image of the wrapper
    command: [/ca-external-grpc-cloud-provider]
    args:
      # The wrapper's default is every interface, on the adapter's port.
      - --address=127.0.0.1:8088
      - --cloud-provider=hetzner
      - --nodes=0:10:cpx32:fsn1:workers
    envFrom:
      - secretRef: {name: cloud-provider}
    resources:
      requests: {cpu: 50m, memory: 128Mi}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
