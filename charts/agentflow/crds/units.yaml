apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: units.agentflow.dev
spec:
  group: agentflow.dev
  names:
    categories:
    - agentflow
    kind: Unit
    plural: units
    shortNames:
    - un
    singular: unit
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.labels.agentflow\.dev/pipeline
      name: Pipeline
      type: string
    - jsonPath: .spec.id
      name: Node
      type: string
    - jsonPath: .spec.agent
      name: Agent
      type: string
    - jsonPath: .status.attempts
      name: Attempts
      type: integer
    - jsonPath: .status.spendSummary
      name: Spend
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.labels.agentflow\.dev/agentiflow
      name: Agentiflow
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One node of a run, or a run of one node.
        properties:
          spec:
            description: One node. Applied by hand, it is a run of that node alone.
            properties:
              agent:
                description: 'What runs the prompt: `codex`, `claude`, `pi`, `kimi`, `builtin`, `shell`, `python`, `sync`, `approval` or `pipeline`.'
                maxLength: 100
                type: string
                x-kubernetes-validations:
                - message: must be `codex`, `claude`, `kimi`, `pi`, `builtin`, `shell`, `python`, `sync`, `approval` or `pipeline`
                  rule: self.trim() in ['codex','claude','kimi','pi','builtin','shell','python','sync','approval','pipeline'] || self.contains('{{')
              auth:
                description: How an agent's calls are paid for.
                enum:
                - subscription
                - api_key
                type: string
              budget:
                description: Caps for all attempts of the node, or of each member of a group.
                nullable: true
                properties:
                  allowSubscription:
                    description: Accepts agents on a subscription login, which are counted only when they end and can pass a cap.
                    type: boolean
                  tokens:
                    description: The most tokens that they may use, cached input included.
                    maximum: 1000000000000000.0
                    minimum: 0.0
                    type: integer
                  usd:
                    description: The most dollars that model calls may cost.
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: number
                  wallClock:
                    description: The longest time at work, such as `90s`, `30m` or `1h30m`.
                    pattern: '[0-9] *[A-Za-z]'
                    type: string
                type: object
              cache:
                description: True takes the result of an earlier run that had the same launch and `cacheFiles`, if there is one.
                type: boolean
              cacheFiles:
                description: The files, directories and globs, relative to `workingDir`, on which a cached result depends.
                items:
                  type: string
                type: array
              capture:
                description: 'What becomes the node''s output: `final`, the default, or `trace`, which is all of stdout.'
                maxLength: 100
                type: string
                x-kubernetes-validations:
                - message: must be `final` or `trace`
                  rule: self.trim() in ['final','trace'] || self.contains('{{')
              description:
                description: What the node is for.
                type: string
              env:
                additionalProperties:
                  type: string
                description: Environment variables, laid over `envFrom` and the provider's.
                nullable: true
                type: object
              envFrom:
                description: Secrets and ConfigMaps whose keys become environment variables. Later ones win.
                items:
                  description: A Secret or ConfigMap whose keys become environment variables.
                  properties:
                    configMapRef:
                      description: A ConfigMap in the same namespace.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          type: string
                        optional:
                          description: True lets the node run without it.
                          type: boolean
                      required:
                      - name
                      type: object
                    prefix:
                      description: Put before each variable's name.
                      type: string
                    secretRef:
                      description: A Secret in the same namespace.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          type: string
                        optional:
                          description: True lets the node run without it.
                          type: boolean
                      required:
                      - name
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of `secretRef` or `configMapRef`
                    rule: has(self.secretRef) != has(self.configMapRef)
                type: array
              executable:
                description: The agent's program, when it is not the usual one on `PATH`.
                type: string
              extraArgs:
                description: More arguments for the agent's program.
                items:
                  type: string
                type: array
              findings:
                description: True lets an agent file findings with tools, and takes a script's stdout as SARIF or as findings in JSON.
                type: boolean
              id:
                description: The node's id. Defaults to `main`.
                type: string
              mcps:
                description: MCP servers for the agent.
                items:
                  description: An MCP server.
                  properties:
                    args:
                      description: Its arguments.
                      items:
                        type: string
                      type: array
                    command:
                      description: The program of a `stdio` server.
                      type: string
                    env:
                      additionalProperties:
                        type: string
                      description: Its environment.
                      nullable: true
                      type: object
                    headers:
                      additionalProperties:
                        type: string
                      description: Headers to send to it.
                      nullable: true
                      type: object
                    name:
                      description: Unique within the node.
                      type: string
                    transport:
                      description: How an MCP server is reached.
                      enum:
                      - stdio
                      - streamable_http
                      type: string
                    url:
                      description: The address of a `streamable_http` server.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: '`command` is required when `transport` is `stdio`'
                    rule: self.?transport.orValue('stdio') != 'stdio' || has(self.command)
                  - message: '`url` is not allowed when `transport` is `stdio`'
                    rule: self.?transport.orValue('stdio') != 'stdio' || !has(self.url) || self.url < '!' || self.url >= '{'
                  - message: '`url` is required when `transport` is `streamable_http`'
                    rule: self.?transport.orValue('stdio') != 'streamable_http' || has(self.url)
                  - message: '`command` is not allowed when `transport` is `streamable_http`'
                    rule: self.?transport.orValue('stdio') != 'streamable_http' || !has(self.command) || self.command < '!' || self.command >= '{'
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              model:
                description: The model's name. Empty means the agent's own choice.
                type: string
              onFailureRestart:
                description: Nodes or groups that run again, with what follows them, when this node fails.
                items:
                  type: string
                type: array
              outputKey:
                description: Publishes the output under this name in the `outputs` of `--output json`.
                type: string
              outputSchema:
                description: A JSON Schema that the output must fit. An agent is told it, and is asked again when its answer does not.
                x-kubernetes-preserve-unknown-fields: true
              pricing:
                description: Models' prices, which replace those that agentflow comes with.
                items:
                  description: What a model costs, and what it can take.
                  properties:
                    cacheReadPerMtok:
                      description: For input read from a cache. Defaults to the input rate.
                      maximum: 1000000000.0
                      minimum: 0.0
                      type: number
                    cacheWrite1hPerMtok:
                      description: For input written to a cache for an hour. Defaults to twice the input rate.
                      maximum: 1000000000.0
                      minimum: 0.0
                      type: number
                    cacheWritePerMtok:
                      description: For input written to a cache. Defaults to 1.25 times the input rate.
                      maximum: 1000000000.0
                      minimum: 0.0
                      type: number
                    contextWindow:
                      description: The most input tokens of one call.
                      maximum: 4294967295.0
                      minimum: 1.0
                      type: integer
                    inputPerMtok:
                      description: Dollars for a million input tokens.
                      maximum: 1000000000.0
                      minimum: 0.0
                      type: number
                    longContext:
                      description: Rates for all tokens of a call with a long input.
                      items:
                        description: Rates that apply above an input size.
                        properties:
                          aboveTokens:
                            description: They apply to calls with more input tokens than this.
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                          cacheReadPerMtok:
                            description: For input read from a cache. Defaults to the input rate.
                            maximum: 1000000000.0
                            minimum: 0.0
                            type: number
                          cacheWrite1hPerMtok:
                            description: For input written to a cache for an hour. Defaults to twice the input rate.
                            maximum: 1000000000.0
                            minimum: 0.0
                            type: number
                          cacheWritePerMtok:
                            description: For input written to a cache. Defaults to 1.25 times the input rate.
                            maximum: 1000000000.0
                            minimum: 0.0
                            type: number
                          inputPerMtok:
                            description: Dollars for a million input tokens.
                            maximum: 1000000000.0
                            minimum: 0.0
                            type: number
                          outputPerMtok:
                            description: Dollars for a million output tokens.
                            maximum: 1000000000.0
                            minimum: 0.0
                            type: number
                          reasoningPerMtok:
                            description: For reasoning. Defaults to the output rate.
                            maximum: 1000000000.0
                            minimum: 0.0
                            type: number
                        required:
                        - aboveTokens
                        - inputPerMtok
                        - outputPerMtok
                        type: object
                      type: array
                    maxOutputTokens:
                      description: The most output tokens of one call.
                      maximum: 4294967295.0
                      minimum: 1.0
                      type: integer
                    model:
                      description: The model's name, as calls give it.
                      type: string
                    outputPerMtok:
                      description: Dollars for a million output tokens.
                      maximum: 1000000000.0
                      minimum: 0.0
                      type: number
                    reasoningPerMtok:
                      description: For reasoning. Defaults to the output rate.
                      maximum: 1000000000.0
                      minimum: 0.0
                      type: number
                  required:
                  - inputPerMtok
                  - model
                  - outputPerMtok
                  type: object
                type: array
              prompt:
                description: 'A Jinja template: an agent''s task, or a script. A Pipeline''s Units keep theirs in the run directory.'
                type: string
              provider:
                description: Where the model is served.
                nullable: true
                properties:
                  apiKeyEnv:
                    description: The environment variable that holds the key.
                    type: string
                  baseUrl:
                    description: The API's address.
                    type: string
                  env:
                    additionalProperties:
                      type: string
                    description: Environment variables for the agent.
                    nullable: true
                    type: object
                  file:
                    description: 'For `script`: the file of replies, relative to `workingDir`.'
                    type: string
                  headers:
                    additionalProperties:
                      type: string
                    description: Headers to send with every call.
                    nullable: true
                    type: object
                  inherit:
                    description: False takes nothing from the provider in the defaults.
                    type: boolean
                  maxConcurrentCalls:
                    description: How many calls it is sent at once. Defaults to 128.
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                  name:
                    description: '`openai`, `anthropic` or `kimi`, which supply `baseUrl` and `apiKeyEnv`; `script`; or a name of your own.'
                    type: string
                  wireApi:
                    description: 'The API''s dialect: `chat`, `responses` or `messages`.'
                    type: string
                type: object
              repoInstructionsMode:
                description: Whether an agent reads the repository's instruction files.
                enum:
                - inherit
                - ignore
                type: string
              retries:
                description: How many more attempts follow a failed one. Defaults to 0.
                maximum: 4294967295.0
                minimum: 0.0
                x-kubernetes-int-or-string: true
              retryBackoffMaxSeconds:
                description: The longest exponential wait. Defaults to 300.
                format: double
                minimum: 0.0
                type: number
              retryBackoffSeconds:
                description: The wait before the first retry. Defaults to 1.
                format: double
                minimum: 0.0
                type: number
              retryBackoffStrategy:
                description: How the wait between attempts grows.
                enum:
                - exponential
                - linear
                type: string
              schedule:
                description: Runs the node again and again while a group is at work.
                nullable: true
                properties:
                  actuation:
                    description: Whether a periodic node steers the group that it watches.
                    enum:
                    - none
                    - output_json
                    type: string
                  everySeconds:
                    description: From the start of one tick to the start of the next.
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                  untilFanoutSettlesFrom:
                    description: The group whose end stops the ticks.
                    type: string
                required:
                - everySeconds
                - untilFanoutSettlesFrom
                type: object
              skills:
                description: Skill files to place before the prompt.
                items:
                  type: string
                type: array
              startFrom:
                description: Entries of `dependsOn` whose edits its private copy starts with.
                items:
                  type: string
                type: array
              successCriteria:
                description: Checks that must all pass, besides exit status 0.
                items:
                  description: A check that an attempt must pass.
                  properties:
                    caseSensitive:
                      description: Defaults to true for `output_regex`, otherwise to false.
                      type: boolean
                    kind:
                      description: What is checked.
                      enum:
                      - output_contains
                      - output_regex
                      - file_exists
                      - file_nonempty
                      - file_contains
                      type: string
                    multiline:
                      description: Whether `^` and `$` match at every line. Defaults to true.
                      type: boolean
                    path:
                      description: The file, relative to the node's working directory.
                      type: string
                    value:
                      description: The text or pattern to find.
                      type: string
                  required:
                  - kind
                  type: object
                  x-kubernetes-validations:
                  - message: '`value` goes with `output_contains`, `output_regex` and `file_contains`, which need it'
                    rule: has(self.value) != (self.kind == 'file_exists' || self.kind == 'file_nonempty')
                  - message: '`path` goes with `file_exists`, `file_nonempty` and `file_contains`, which need it'
                    rule: has(self.path) == self.kind.startsWith('file_')
                type: array
              target:
                description: Where the node runs. Defaults to the run's worker.
                nullable: true
                properties:
                  ami:
                    description: 'EC2: the machine image.'
                    type: string
                  appMount:
                    description: 'Docker, container, VM: where a read-only copy of AgentFlow appears.'
                    type: string
                  assignPublicIp:
                    description: 'ECS: gives the task a public address. Defaults to true.'
                    type: boolean
                  binary:
                    description: 'VM: the hypervisor''s program. Defaults to `cloud-hypervisor`.'
                    type: string
                  bootTimeoutSeconds:
                    description: 'VM: how long booting may take. Defaults to 60.'
                    maximum: 3600.0
                    minimum: 1.0
                    type: integer
                  bootstrap:
                    description: A preset for a local target's shell fields.
                    enum:
                    - kimi
                    - none
                    type: string
                  cluster:
                    description: 'ECS: the cluster. Defaults to `agentflow`.'
                    type: string
                  cpu:
                    description: 'ECS: CPU units. Defaults to `"1024"`.'
                    type: string
                  cpus:
                    description: 'VM: virtual CPUs. Defaults to 2.'
                    maximum: 256.0
                    minimum: 1.0
                    type: integer
                  cwd:
                    description: 'Local, Pod, SSH: the working directory, relative to the pipeline''s. It is created if it is missing.'
                    type: string
                  dind:
                    description: 'Docker: starts a daemon inside the container. Needs `privileged`.'
                    type: boolean
                  dockerDaemonSocket:
                    description: 'Docker: the socket that `mountDockerDaemon` shares.'
                    type: string
                  dockerfile:
                    description: 'ECS: a Dockerfile to build the image from.'
                    type: string
                  engine:
                    description: 'Docker, container: `docker`, the default, `podman`, or another client, which names its socket.'
                    type: string
                  entrypoint:
                    description: 'Docker, container: replaces the image''s entrypoint.'
                    type: string
                  executionRole:
                    description: 'ECS: the role that pulls a private image.'
                    type: string
                  extraArgs:
                    description: 'Docker, container: resource, lifecycle and log options of `docker run`.'
                    items:
                      type: string
                    type: array
                  forwardCredentials:
                    description: 'SSH, EC2, ECS: lends the caller''s login to an agent that runs on one.'
                    type: boolean
                  guestAgentPort:
                    description: 'VM: the guest''s vsock port. Defaults to 4050.'
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  host:
                    description: 'SSH: the machine.'
                    type: string
                  identityFile:
                    description: 'SSH, EC2: the private key.'
                    type: string
                  image:
                    description: 'Pod, Docker, container, ECS: the image. A Pod''s defaults to that of `workers`.'
                    type: string
                  inherit:
                    description: False takes nothing from the target in `nodeDefaults` and `agentDefaults`.
                    type: boolean
                  inheritCredentials:
                    description: 'Docker, VM: lets the agent read the caller''s login files.'
                    type: boolean
                  initPath:
                    description: 'VM: a program of the image that starts as root and process 1, and must run its arguments.'
                    type: string
                  initramfs:
                    description: 'VM: holds the modules that `kernel` needs, as `agentflow rootfs` packs them.'
                    type: string
                  installAgents:
                    description: 'EC2, ECS: the agents to install. Defaults to `codex` and `claude`.'
                    items:
                      type: string
                    type: array
                  instanceType:
                    description: 'EC2: the instance type. Defaults to `t3.medium`.'
                    type: string
                  kernel:
                    description: 'VM: the kernel to boot.'
                    type: string
                  kernelArgs:
                    description: 'VM: more kernel arguments.'
                    items:
                      type: string
                    type: array
                  keyName:
                    description: 'EC2: the key pair.'
                    type: string
                  kind:
                    description: The executors.
                    enum:
                    - local
                    - pod
                    - docker
                    - container
                    - cloud_hypervisor
                    - ssh
                    - ec2
                    - ecs
                    type: string
                  memory:
                    description: 'ECS: memory in MiB. Defaults to `"2048"`.'
                    type: string
                  memoryMib:
                    description: 'VM: memory in MiB. Defaults to 4096.'
                    maximum: 4294967295.0
                    minimum: 256.0
                    type: integer
                  mountDockerDaemon:
                    description: 'Docker: shares the host''s Docker socket, which amounts to root on the host.'
                    type: boolean
                  mounts:
                    description: 'Docker, VM: more host paths to share.'
                    items:
                      description: A host path that a container or VM sees.
                      properties:
                        readOnly:
                          description: Defaults to false for Docker and true for a VM.
                          type: boolean
                        source:
                          description: The path on the host, relative to the pipeline's working directory.
                          type: string
                        target:
                          description: The absolute path inside.
                          type: string
                      required:
                      - source
                      - target
                      type: object
                    type: array
                  networkPolicy:
                    description: 'Docker, VM: the network to join.'
                    nullable: true
                    properties:
                      addHosts:
                        additionalProperties:
                          type: string
                        description: 'Docker: host names, each with an address or `host-gateway`.'
                        nullable: true
                        type: object
                      aliases:
                        description: 'Docker: the container''s names on a `custom` network.'
                        items:
                          type: string
                        type: array
                      dhcp:
                        description: 'VM: the guest asks for its address.'
                        type: boolean
                      dns:
                        description: Name servers.
                        items:
                          type: string
                        type: array
                      gateway:
                        description: 'VM: the guest''s default route.'
                        type: string
                      guestAddress:
                        description: 'VM: the guest''s address, such as `192.168.249.2/24`.'
                        type: string
                      hostIp:
                        description: 'VM: the host''s IPv4 address on the device.'
                        type: string
                      hostMask:
                        description: 'VM: the netmask of `hostIp`.'
                        type: string
                      hosts:
                        description: What `gateway` lets commands reach through a proxy, such as `pypi.org:443`, `*.example.com` or `10.0.0.0/8`. Defaults to nothing, or to an Agentiflow's `host` and `url` roots.
                        items:
                          type: string
                        type: array
                      mac:
                        description: 'VM: the guest''s MAC address.'
                        type: string
                      mode:
                        description: How a container or VM is connected.
                        enum:
                        - none
                        - gateway
                        - bridge
                        - host
                        - custom
                        - tap
                        type: string
                      name:
                        description: 'Docker: the network that `custom` joins.'
                        type: string
                      numQueues:
                        description: 'VM: an even number of queues. Defaults to 2.'
                        maximum: 256.0
                        minimum: 2.0
                        type: integer
                      tap:
                        description: 'VM: an existing TAP device. By default one is created.'
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .hosts
                      message: 'needs `mode: gateway`'
                      rule: '!has(self.hosts) || self.?mode.orValue('''') == ''gateway'''
                  nssWrapperPath:
                    description: 'VM: an `nss_wrapper` library of the image, which the node''s programs preload.'
                    type: string
                  port:
                    description: 'SSH: its port. Defaults to the client''s, usually 22.'
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  privileged:
                    description: 'Docker: runs the container privileged.'
                    type: boolean
                  region:
                    description: 'EC2, ECS: the region. Defaults to `us-east-1`.'
                    type: string
                  remoteWorkdir:
                    description: 'SSH, EC2, ECS: the working directory. Defaults to the local path, or on AWS to `~/workspace`.'
                    type: string
                  resources:
                    description: 'Pod: what the container asks for and may use. Defaults to that of `workers`.'
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: The most that it may use.
                        nullable: true
                        type: object
                      requests:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: 'What is set aside for the container, such as `{cpu: 500m, memory: 1Gi}`.'
                        nullable: true
                        type: object
                    type: object
                  rootfs:
                    description: 'VM: the directory that becomes the guest''s read-only root.'
                    type: string
                  runtimeMount:
                    description: 'Docker, container, VM: where the node''s own files appear. Defaults to `/agentflow-runtime`.'
                    type: string
                  seccomp:
                    description: What the hypervisor does about a system call that it should not need.
                    enum:
                    - "true"
                    - "false"
                    - log
                    type: string
                  secretRef:
                    description: 'SSH: a Secret with `ssh-privatekey` and `known_hosts`. EC2, ECS: one with AWS''s variables.'
                    nullable: true
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  securityGroupIds:
                    description: 'EC2: the security groups.'
                    items:
                      type: string
                    type: array
                  securityGroups:
                    description: 'ECS: the security groups.'
                    items:
                      type: string
                    type: array
                  shared:
                    description: 'EC2, ECS: nodes that give the same name share one machine.'
                    type: string
                  shell:
                    description: 'Local, Pod, SSH: a shell command line that wraps the node''s command, such as `bash -lc`.'
                    type: string
                  shellInit:
                    description: 'Local, Pod, SSH: commands that `shell` runs first. The node fails if one does.'
                    items:
                      type: string
                    type: array
                  shellInteractive:
                    description: 'Local, Pod, SSH: starts `shell` as an interactive shell.'
                    type: boolean
                  shellLogin:
                    description: 'Local, Pod, SSH: starts `shell` as a login shell.'
                    type: boolean
                  shutdownTimeoutSeconds:
                    description: 'VM: how long shutting down may take. Defaults to 5.'
                    format: double
                    maximum: 60.0
                    minimum: 0.1
                    type: number
                  snapshot:
                    description: 'EC2: saves an image of the instance afterwards.'
                    type: boolean
                  spot:
                    description: 'EC2: asks for a spot instance.'
                    type: boolean
                  subnetId:
                    description: 'EC2: the subnet.'
                    type: string
                  subnets:
                    description: 'ECS: the subnets.'
                    items:
                      type: string
                    type: array
                  terminate:
                    description: 'EC2: ends the instance afterwards. Defaults to true.'
                    type: boolean
                  user:
                    description: 'Docker, VM: whom the node runs as. Defaults to `host`, the caller. Empty means the image''s user.'
                    type: string
                  userData:
                    description: 'EC2: what the instance runs as it boots.'
                    type: string
                  username:
                    description: 'SSH, EC2: the account. On EC2 it defaults to `ubuntu`.'
                    type: string
                  virtiofsd:
                    description: 'VM: the file server''s program. Defaults to `virtiofsd`.'
                    type: string
                  vsockCid:
                    description: 'VM: the guest''s vsock address. Defaults to 3, as each machine''s vsock is its own.'
                    maximum: 4294967294.0
                    minimum: 3.0
                    type: integer
                  workdirMount:
                    description: 'Docker, container, VM: where the workspace appears. Defaults to `/workspace`.'
                    type: string
                  workdirReadOnly:
                    description: 'Docker, VM: keeps the node from writing to the workspace.'
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: '`extraArgs` takes only resource and lifecycle options'
                  rule: self.?kind.orValue('') != 'docker' || !has(self.extraArgs) || size(self.extraArgs) == 0 || !(self.extraArgs[0] in ['--privileged', '--network', '--mount', '--volume', '-v'])
              timeoutSeconds:
                description: How long one attempt may take. Defaults to 1800.
                maximum: 4294967295.0
                minimum: 1.0
                x-kubernetes-int-or-string: true
              tools:
                description: 'What the agent may do: `read_only`, the default, or `read_write`.'
                maxLength: 100
                type: string
                x-kubernetes-validations:
                - message: must be `read_only` or `read_write`
                  rule: self.trim() in ['read_only','read_write'] || self.contains('{{')
              useWorktree:
                description: True gives each attempt a private copy of the working directory, and keeps its changes as a patch.
                type: boolean
              workers:
                description: The Pods that do the work in a cluster.
                nullable: true
                properties:
                  image:
                    description: The image that nodes run in. Defaults to the operator's own.
                    type: string
                  imagePullPolicy:
                    description: When an image is pulled.
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                    type: string
                  imagePullSecrets:
                    description: Secrets with which to pull the image.
                    items:
                      description: A Secret in the same namespace.
                      properties:
                        name:
                          description: Its name.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the Pod's machine must have.
                    nullable: true
                    type: object
                  replicas:
                    description: How many Pods share the nodes. Defaults to 1. More need `workspace.claimName` or `workspace.readOnly`.
                    maximum: 64.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: What the container asks for and may use.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: The most that it may use.
                        nullable: true
                        type: object
                      requests:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: 'What is set aside for the container, such as `{cpu: 500m, memory: 1Gi}`.'
                        nullable: true
                        type: object
                    type: object
                  runtimeClassName:
                    description: The runtime class, such as one for a sandbox.
                    type: string
                  serviceAccountName:
                    description: A service account that the operator allows.
                    type: string
                  tolerations:
                    description: Taints that the Pod's machine may have.
                    items:
                      description: Lets a Pod run on a machine with a matching taint.
                      properties:
                        effect:
                          description: What a taint does to Pods that do not tolerate it.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key. Without one, `Exists` matches every taint.
                          type: string
                        operator:
                          description: How a taint's value is matched.
                          enum:
                          - Equal
                          - Exists
                          type: string
                        tolerationSeconds:
                          description: How long the Pod stays once its machine gets a `NoExecute` taint. By default it stays for good.
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                        value:
                          description: The value that `Equal` matches.
                          type: string
                      type: object
                    type: array
                type: object
              workingDir:
                description: Where the node runs, relative to `workspace` or, without one, to the manifest.
                type: string
              workspace:
                description: The files that the node works on. Without it, a cluster starts from an empty directory.
                nullable: true
                properties:
                  claimName:
                    description: 'In a cluster: a persistent volume claim in the same namespace.'
                    type: string
                  configMapRef:
                    description: A ConfigMap whose keys become the files of a fresh directory.
                    nullable: true
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  git:
                    description: A repository to check out. A run keeps to the commit that it first gets.
                    nullable: true
                    properties:
                      ref:
                        description: A branch, a tag, a commit id or a full name such as `refs/pull/1/head`. Defaults to the remote's `HEAD`.
                        type: string
                        x-kubernetes-validations:
                        - message: must be a branch, a tag, a commit id or a full name such as `refs/pull/1/head`
                          rule: self.contains('{{') || !self.matches('^$|^[-+]|[ ~^:?*]|[.][.]')
                      secretRef:
                        description: A Secret with `password` and perhaps `username`, or with `ssh-privatekey` and `known_hosts`.
                        nullable: true
                        properties:
                          name:
                            description: Its name.
                            type: string
                        required:
                        - name
                        type: object
                      url:
                        description: An HTTP(S), SSH, git or file URL, `user@host:path`, or an absolute path. Only `trigger.repositories` makes up for it.
                        type: string
                    required:
                    - url
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .url
                      message: must be like `https://host/path`, `user@host:path` or `/path`
                      rule: '!has(self.url) || self.url.matches(''^(/|[{][{]|[^-/][^/]*:.)'')'
                    - fieldPath: .url
                      message: must not name a helper, as `ext::` does
                      rule: '!has(self.url) || !self.url.matches(''^[a-zA-Z0-9]+::'')'
                    - fieldPath: .url
                      message: must not hold a password; put that in a Secret, and name it in `secretRef`
                      rule: '!has(self.url) || !self.url.matches(''^[a-z]+://[^/]*:[^/]*@'')'
                  readOnly:
                    description: 'In a cluster: keeps nodes from writing to the workspace.'
                    type: boolean
                  trust:
                    description: Whether the files of a workspace may configure agents.
                    enum:
                    - trusted
                    - untrusted
                    type: string
                type: object
                x-kubernetes-validations:
                - message: '`claimName` cannot go with `git`'
                  rule: '!has(self.git) || !has(self.claimName)'
                - message: '`configMapRef` cannot go with `git` or `claimName`'
                  rule: '!has(self.configMapRef) || !(has(self.git) || has(self.claimName))'
            type: object
            x-kubernetes-validations:
            - fieldPath: .workingDir
              message: must be a relative path that stays inside `workspace`
              rule: '!has(self.workspace) || !has(self.workingDir) || !self.workingDir.matches(''^(/|[.][.](/|$))'')'
            - fieldPath: .workers.replicas
              message: more than 1 needs `workspace.claimName` or `workspace.readOnly`, so that all see the same files
              rule: self.?workers.?replicas.orValue(1) == 1 || self.?workspace.?claimName.hasValue() || self.?workspace.?readOnly.orValue(false)
            - message: '`agent` is required'
              rule: '!has(self.prompt) || !(!has(self.agent))'
            - message: '`shellInit`, `shellLogin` and `shellInteractive` need `shell`, such as `shell: bash`'
              rule: '!has(self.prompt) || !(has(self.target) && !has(self.target.shell) && !has(self.target.bootstrap) && (self.target.?shellLogin.orValue(false) || self.target.?shellInteractive.orValue(false) || has(self.target.shellInit) && size(self.target.shellInit) > 0))'
            - message: '`dind` needs `privileged: true`'
              rule: '!has(self.prompt) || !(has(self.target) && self.target.?dind.orValue(false) && !self.target.?privileged.orValue(false))'
            - message: '`image` is required when `kind` is `container`'
              rule: '!has(self.prompt) || !(has(self.target) && has(self.target.kind) && self.target.kind == ''container'' && !has(self.target.image))'
            - message: codex cannot use this `provider`, which does not serve the Responses API
              rule: '!has(self.prompt) || !(has(self.provider) && self.provider.?name.orValue('''') in [''kimi'',''moonshot'',''moonshot-ai''] && self.?agent.orValue('''') == ''codex'' && !has(self.provider.baseUrl) && !has(self.provider.env) && !has(self.env))'
            - message: '`schedule` needs a target whose `kind` is `local`'
              rule: '!has(self.schedule) || self.?target.?kind.orValue(''local'') == ''local'''
          status:
            default:
              observedGeneration: -1
              phase: Pending
            description: The state of an object's latest run.
            nullable: true
            properties:
              assumedSpend:
                description: The part of `spend` that is the worst case of calls that reported no usage. The bill may be lower by this much.
                nullable: true
                properties:
                  tokens:
                    description: Input and output tokens, cached ones included. Null when any part is unknown.
                    minimum: 0.0
                    nullable: true
                    type: integer
                  usd:
                    description: Dollars. Null when any part of the cost is unknown.
                    maximum: 1000000000.0
                    minimum: 0.0
                    nullable: true
                    type: number
                type: object
              attempts:
                description: 'For a Unit: how often it was launched.'
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              auth:
                description: How model calls were paid for. A `subscription` is counted from what its agent prints, and `scripted` called no model.
                items:
                  description: How an attempt's calls were paid for, and so how they were counted.
                  enum:
                  - api_key
                  - subscription
                  - scripted
                  type: string
                type: array
              budgetWarning:
                description: Present when the run saw 80% of its namespace's budget spent. The condition `BudgetLow` says the same.
                type: string
              commit:
                description: The commit that the run's git workspace is pinned to.
                type: string
              conditions:
                description: '`Ready`, `Reconciling`, `Stalled` and `Finished`.'
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deliveries:
                description: 'How far `report` and `notify` have come: for the latest runs, and for others that are not delivered.'
                items:
                  description: How far the posting of one run has come.
                  properties:
                    attempts:
                      description: How often it was tried.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    message:
                      description: Why the last try failed.
                      type: string
                    run:
                      description: The run's id.
                      type: string
                    state:
                      description: Where it stands.
                      enum:
                      - Pending
                      - Delivered
                      - Failed
                      type: string
                    to:
                      description: The field that asks for it.
                      enum:
                      - report
                      - notify
                      type: string
                  required:
                  - attempts
                  - run
                  - state
                  - to
                  type: object
                type: array
              exitCode:
                description: 'For a Unit: its last attempt''s exit status.'
                format: int32
                type: integer
              finishedAt:
                description: When it ended.
                format: date-time
                type: string
              hub:
                description: In a cluster, the namespace and Service of the operator that holds the run's logs and outputs.
                type: string
              message:
                description: The `reason`, for people.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              optimization:
                description: 'For a Pipeline with `nRun`: how each round went.'
                nullable: true
                properties:
                  best:
                    description: The round whose result is the run's.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  rounds:
                    description: Those that have ended.
                    items:
                      description: How one round went.
                      properties:
                        round:
                          description: From 1.
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                        seconds:
                          description: For how long some node of it was at work.
                          format: double
                          type: number
                        spend:
                          description: What its nodes used, without the optimizer.
                          properties:
                            tokens:
                              description: Input and output tokens, cached ones included. Null when any part is unknown.
                              minimum: 0.0
                              type: integer
                            usd:
                              description: Dollars. Null when any part of the cost is unknown.
                              maximum: 1000000000.0
                              minimum: 0.0
                              type: number
                          type: object
                        success:
                          description: Whether it would have completed as a run of its own.
                          type: boolean
                        units:
                          description: Its nodes, by phase.
                          properties:
                            cancelled:
                              description: Stopped by request.
                              maximum: 4294967295.0
                              minimum: 0.0
                              type: integer
                            completed:
                              description: Ended well.
                              maximum: 4294967295.0
                              minimum: 0.0
                              type: integer
                            failed:
                              description: Ended badly.
                              maximum: 4294967295.0
                              minimum: 0.0
                              type: integer
                            pending:
                              description: Not started.
                              maximum: 4294967295.0
                              minimum: 0.0
                              type: integer
                            running:
                              description: At work.
                              maximum: 4294967295.0
                              minimum: 0.0
                              type: integer
                            skipped:
                              description: Never ran, because of another node.
                              maximum: 4294967295.0
                              minimum: 0.0
                              type: integer
                            total:
                              description: All of them.
                              maximum: 4294967295.0
                              minimum: 0.0
                              type: integer
                          required:
                          - cancelled
                          - completed
                          - failed
                          - pending
                          - running
                          - skipped
                          - total
                          type: object
                      required:
                      - round
                      - seconds
                      - spend
                      - success
                      - units
                      type: object
                    type: array
                required:
                - rounds
                type: object
              output:
                description: 'For a Unit: the start of its output.'
                type: string
              phase:
                description: Where the run stands.
                enum:
                - Pending
                - Running
                - Completed
                - Failed
                - Cancelled
                - Skipped
                type: string
              reason:
                description: Why a run or a node is not simply running or completed.
                enum:
                - ExitCode
                - AgentError
                - Unauthorized
                - CriteriaNotMet
                - Timeout
                - TurnLimit
                - Interrupted
                - Incomplete
                - OutputTooLarge
                - FanoutFailed
                - AwaitingApproval
                - Rejected
                - TemplateError
                - EditConflict
                - LaunchFailed
                - Lost
                - Stopped
                - Superseded
                - Idle
                - TriggerFailed
                - BudgetExhausted
                - BudgetLow
                - BudgetUnenforceable
                - NodeFailed
                - OptimizerFailed
                - InvalidSpec
                - MissingReference
                - WorkerUnavailable
                - Queued
                - Suspended
                - WorkspaceLost
                - StateLost
                - StorageFailed
                - Template
                type: string
              request:
                description: Stands for the spec, its budgets and the rerun and retry annotations that the run answers.
                type: string
              run:
                description: The run's id.
                type: string
              spend:
                description: What the run's model calls have used.
                nullable: true
                properties:
                  tokens:
                    description: Input and output tokens, cached ones included. Null when any part is unknown.
                    minimum: 0.0
                    nullable: true
                    type: integer
                  usd:
                    description: Dollars. Null when any part of the cost is unknown.
                    maximum: 1000000000.0
                    minimum: 0.0
                    nullable: true
                    type: number
                type: object
              spendSummary:
                description: Spend beside its cap, for people.
                type: string
              startedAt:
                description: When work began.
                format: date-time
                type: string
              units:
                description: How many nodes are in each phase.
                nullable: true
                properties:
                  cancelled:
                    description: Stopped by request.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  completed:
                    description: Ended well.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  failed:
                    description: Ended badly.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  pending:
                    description: Not started.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  running:
                    description: At work.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  skipped:
                    description: Never ran, because of another node.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  total:
                    description: All of them.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                required:
                - cancelled
                - completed
                - failed
                - pending
                - running
                - skipped
                - total
                type: object
            type: object
        required:
        - spec
        title: Unit
        type: object
        x-kubernetes-validations:
        - message: '`metadata.name` must be at most 63 characters'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
