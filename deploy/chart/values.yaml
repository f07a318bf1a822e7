image:
  # Required: where you pushed the image that `make image` built, and its tag.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  # The names of Secrets to pull it with.
  pullSecrets: []

# Required: where recordings go, as s3://BUCKET/PREFIX. It may end in ?endpoint=URL&region=NAME.
remote: ""

# Required: the name of a Secret that you made. Its keys are:
#   STEPWIND_TOKEN            the clients' full token, which is also E2B's key
#   STEPWIND_READ_TOKEN       optional: the read-only token
#   STEPWIND_FLEET_KEY        secures the way to the recorders, and seals sessions' private state in the bucket
#   STEPWIND_SHARED_DATABASE  optional: a PostgreSQL URL, for shared paths
# The chart makes none of them, because the fleet's key must outlive every upgrade.
secret: ""

# The name of a Secret with the bucket's AWS_* variables. Leave it empty if the service accounts have a role.
bucketSecret: ""

# The fleet's name. It is the release's if this is empty.
fleet: ""

# The domain whose names all lead to the gateway, for E2B's clients.
e2bDomain: ""

# Images for sandboxes, which every pod adds to its store before it starts. Name them by digest, so that all pods get the same.
images: []
# The name of a Secret of the type kubernetes.io/dockerconfigjson, for their registries.
imagesSecret: ""

# These go on every container, for such things as a proxy or a private certificate authority.
env: []
volumes: []
volumeMounts: []

recorder:
  replicas: 3
  # Live machines in one pod. The memory below allows for this many of 512 MiB, and for their snapshots.
  maxMachines: 16
  # How long a machine runs unused before it is stopped.
  idleTimeout: 2m
  # Acknowledge a step only once it is in the bucket.
  durable: false
  # How long after a recorder falls silent its sessions may go on elsewhere.
  leaseSeconds: 15
  # A pod that is ending gives running steps drainSeconds to finish, and then has uploadSeconds to hand its sessions over.
  drainSeconds: 60
  uploadSeconds: 120
  # More flags, such as those of E2B's default template: [--memory, 1G, --allow, packages].
  args: []

  # What the pod may do. templates/_security.tpl has the reason for each setting.
  #   userNamespace  for gVisor, and the default. It needs Kubernetes 1.33, Linux 6.3, and containerd 2.0 or CRI-O 1.25.
  #   privileged     for gVisor on older clusters
  #   restricted     for Firecracker, and the default if kvm.resource is set. gVisor cannot run.
  privileges: ""
  kvm:
    # The resource by which a device plugin offers /dev/kvm. The image must then have Firecracker and a kernel.
    resource: ""
    # The number of the group that may open /dev/kvm, unless everyone may.
    group: 0
  # This is laid over the container's security context, as for a seccomp profile of your own.
  securityContext: {}

  # The store is a cache of the bucket, and counts as ephemeral storage.
  resources:
    requests: {cpu: "4", memory: 12Gi, ephemeral-storage: 20Gi}
    limits: {cpu: "8", memory: 16Gi, ephemeral-storage: 100Gi}
  # How many pods a node's drain may take away at once.
  maxUnavailable: 1
  autoscaling:
    enabled: false
    minReplicas: 3
    maxReplicas: 30
    metrics:
      - type: Resource
        resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
    # Each pod that goes must move its sessions, so they go slowly.
    behavior:
      scaleDown:
        stabilizationWindowSeconds: 600
        policies: [{type: Pods, value: 1, periodSeconds: 180}]
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

gateway:
  replicas: 2
  # How long a new session waits when every recorder is full. E2B's SDKs give up after 60 seconds.
  queueSeconds: 45
  # How much of the bucket one gateway keeps on its disk.
  cache: 10G
  # What else clients call the gateway. The Service's and the Ingress's names are added for you.
  hostNames: []
  clusterDomain: cluster.local
  # The name of a Secret of the type kubernetes.io/tls. With it, the gateway itself serves HTTPS.
  tlsSecret: ""
  args: []
  service:
    type: ClusterIP
    port: 7337
    annotations: {}
  ingress:
    # There is an Ingress if this is set. It also takes *.e2bDomain.
    host: ""
    className: ""
    tlsSecret: ""
    # Steps stream for long and uploads are large, so lift the controller's limits on time and size here.
    annotations: {}
  securityContext: {}
  resources:
    requests: {cpu: 250m, memory: 512Mi, ephemeral-storage: 12Gi}
    limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 30Gi}
  maxUnavailable: 1
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    metrics:
      - type: Resource
        resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
    behavior: {}
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Deletes old sessions from the bucket, on a schedule.
prune:
  enabled: false
  schedule: "17 3 * * *"
  olderThan: 30d
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 2Gi}

# Lets only gateways reach the recorders. The two lists are NetworkPolicy peers, and an empty one means everybody.
networkPolicy:
  enabled: false
  clients: []
  scrapers: []
