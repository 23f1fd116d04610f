# The operator's image. Worker Pods use it too: for their init containers, and for nodes unless told otherwise.
# The default is the name that hack/image gives its archive; no registry serves it.
image:
  repository: agentflow.dev/agentflow
  tag: dev
  # Empty means Never for the default repository, and IfNotPresent for any other.
  pullPolicy: ""

# For the operator's Pod, as [{name: SECRET}]. Worker Pods take theirs from workers.defaults.
imagePullSecrets: []

# The namespaces whose Pipelines and Units are run; they must exist. Empty means the whole cluster.
watchNamespaces: []

workers:
  # What a run gets where its spec.workers is silent: image, imagePullPolicy, imagePullSecrets, resources,
  # serviceAccountName, nodeSelector, tolerations and runtimeClassName.
  defaults: {}
  # The service accounts that a manifest may name.
  allowedServiceAccounts: []

gateway:
  # The model providers that manifests may name. The operator calls no other address.
  allowedOrigins:
    - https://api.anthropic.com
    - https://api.openai.com
    - https://api.moonshot.ai
    - https://api.kimi.com

posting:
  # Where spec.report and spec.notify may post. The operator posts to no other address.
  allowedOrigins:
    - https://api.github.com

triggers:
  # The git hosts whose refs the operator lists itself. Any other is asked from a short-lived Pod in the object's
  # namespace.
  gitHosts: [github.com, gitlab.com]
  # Where forges reach the Service's `webhook` port, such as https://hooks.example.com. It shows in statuses.
  webhookOrigin: ""

# Budgets for namespaces, and limits on concurrent runs. docs/budgets.md and docs/operations.md describe them.
limits: {}
#  concurrentRuns: 20
#  default: {concurrentRuns: 5, budget: {per: month, usd: 200}}
#  namespaces:
#    payments: {budget: {per: day, usd: 50, tokens: 20000000}}
#  pricing: [{model: my-model, inputPerMtok: 3, outputPerMtok: 15}]

metrics:
  # The namespaces that the NetworkPolicy lets scrape. Metrics show every namespace's spend.
  allowFrom: [monitoring]
  # For the Prometheus Operator.
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  # A ConfigMap that Grafana's sidecar finds by these labels.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

# `text` or `json`, for the operator's log.
logFormat: text

# More variables for the operator, as in a container's `env`: OTEL_EXPORTER_OTLP_ENDPOINT turns traces on.
env: []

# Containers and VMs, which reach past a worker's Pod. docs/cluster.md says what each permission amounts to.
executors:
  # For each permission, the namespaces that have it. They must exist.
  allow:
    docker: []
    kvm: []
    hostMounts: []
    privileged: []
    daemonSocket: []
    hostNetwork: []
  docker:
    # The engine's socket on each machine, and the id of the group that may use it.
    socket: /var/run/docker.sock
    group: null
    # The kubelet's --root-dir, below which the engine finds a Pod's files.
    kubeletDir: /var/lib/kubelet
    # The machines that have an engine.
    nodeSelector: {}
    # Where the DaemonSet that reaps containers runs. It must admit a hostPath. Empty means the release's.
    reaperNamespace: ""
  kvm:
    # What a device plugin offers /dev/kvm as, and the id of the device's group if not everyone may use it.
    # With this name, the chart runs a plugin of its own.
    resource: agentflow.dev/kvm
    group: null

workspace:
  # With a storage class, each run's workspace is a claim of its own and outlives a worker Pod.
  # Without one it is an emptyDir.
  storageClass: ""
  # The size of such a claim.
  size: 10Gi

# The volume for run directories: journals, logs and outputs.
persistence:
  # Makes a claim, which `helm uninstall` keeps. If false, all runs are lost with the operator's Pod.
  enabled: true
  # Empty means the cluster's default class.
  storageClass: ""
  size: 10Gi
  # A claim of your own. It takes the place of the three settings above.
  existingClaim: ""
  # Hands the volume to user 65532 in an init container that runs as root, which the `restricted` Pod Security
  # Standard forbids. It is for volumes that fsGroup does not reach, such as hostPath.
  chown: false

networkPolicy:
  # Lets only worker Pods reach the operator's link port.
  enabled: true

userRoles:
  # Makes the view and edit ClusterRoles, and adds them to Kubernetes' own view, edit and admin.
  enabled: true

# For the operator's Pod.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []

# Further objects to install, such as Pipelines. Helm does not render them, so {{ }} needs no escaping.
extraObjects: []
