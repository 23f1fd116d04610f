apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentiflows.agentflow.dev
spec:
  group: agentflow.dev
  names:
    categories:
    - agentflow
    kind: Agentiflow
    plural: agentiflows
    shortNames:
    - af
    singular: agentiflow
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.round
      name: Round
      type: integer
    - jsonPath: .status.goalsSummary
      name: Goals
      type: string
    - jsonPath: .status.coverageSummary
      name: Coverage
      type: string
    - jsonPath: .status.spendSummary
      name: Spend
      type: string
    - jsonPath: .status.unitsSummary
      name: Units
      type: string
    - jsonPath: .status['stopReason','reason']
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.trigger.nextTick
      name: Next tick
      priority: 1
      type: string
    - jsonPath: .status.run
      name: Run
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A lead agent that steers a fleet toward measurable goals, inside a budget.
        properties:
          spec:
            description: A lead agent that steers a fleet toward measurable goals, inside a budget.
            properties:
              agentDefaults:
                description: Settings for every agent of the pool.
                nullable: true
                properties:
                  agent:
                    description: '`builtin`, the default, or `claude`, `codex`, `pi` or `kimi`.'
                    enum:
                    - codex
                    - claude
                    - kimi
                    - pi
                    - builtin
                    - shell
                    - python
                    - sync
                    - approval
                    - pipeline
                    - null
                    type: string
                  auth:
                    description: How an agent's calls are paid for.
                    enum:
                    - subscription
                    - api_key
                    type: string
                  budget:
                    description: Caps for each unit of this agent, or for all rounds of the lead.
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
                  compactAtPercent:
                    description: How full the context is when it is compacted, from 10 to 95. Defaults to 80.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  contextWindow:
                    description: The size of a model's context.
                    enum:
                    - default
                    - 1m
                    type: string
                  contextWindowTokens:
                    description: The most input tokens of one call. Defaults to the model's.
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                  effort:
                    description: How hard the model thinks.
                    enum:
                    - auto
                    - minimal
                    - low
                    - medium
                    - high
                    - max
                    - null
                    type: string
                  env:
                    additionalProperties:
                      type: string
                    description: Environment variables, laid over `envFrom`.
                    nullable: true
                    type: object
                  envFrom:
                    description: Secrets and ConfigMaps whose keys become environment variables.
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
                    description: More arguments for that program.
                    items:
                      type: string
                    type: array
                  fallbacks:
                    description: Models of the same provider that take over, in turn, from one that is not served.
                    items:
                      description: A model that takes over.
                      properties:
                        model:
                          description: Its name.
                          type: string
                      required:
                      - model
                      type: object
                    type: array
                  findingsProfile:
                    description: The form of a finding.
                    enum:
                    - summary
                    - full
                    type: string
                  maxTokens:
                    description: The most output tokens of one call.
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                  maxTurns:
                    description: The most model calls of one unit. Defaults to 50.
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                  mcps:
                    description: MCP servers for it.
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
                  messaging:
                    description: False withdraws the board and messages.
                    type: boolean
                  model:
                    description: The model's name.
                    type: string
                  outputFormat:
                    description: The form of an agent's last answer.
                    enum:
                    - text
                    - json
                    type: string
                  outputSchema:
                    description: A JSON Schema that the answer of each of its units must fit. The lead's rounds are not held to it.
                    x-kubernetes-preserve-unknown-fields: true
                  permissionMode:
                    description: What an agent's tools may do, from the least to the most.
                    enum:
                    - readonly
                    - ask
                    - bypass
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
                  skills:
                    description: Skill files to place before its task.
                    items:
                      type: string
                    type: array
                  target:
                    description: Where it runs, in a flow without `target`.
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
                  thinkingDisplay:
                    description: What comes back of a model's reasoning.
                    enum:
                    - summarized
                    - omitted
                    type: string
                  timeoutSeconds:
                    description: How long one unit or round may take. Defaults to 1800 for a unit, and to no limit for the lead.
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                type: object
              agents:
                description: Agents defined here. Other names in the pool are ConfigMaps, or agents that agentflow comes with.
                items:
                  description: An agent that a flow can start.
                  properties:
                    agent:
                      description: '`builtin`, the default, or `claude`, `codex`, `pi` or `kimi`.'
                      enum:
                      - codex
                      - claude
                      - kimi
                      - pi
                      - builtin
                      - shell
                      - python
                      - sync
                      - approval
                      - pipeline
                      - null
                      type: string
                    auth:
                      description: How an agent's calls are paid for.
                      enum:
                      - subscription
                      - api_key
                      type: string
                    budget:
                      description: Caps for each unit of this agent, or for all rounds of the lead.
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
                    compactAtPercent:
                      description: How full the context is when it is compacted, from 10 to 95. Defaults to 80.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    contextWindow:
                      description: The size of a model's context.
                      enum:
                      - default
                      - 1m
                      type: string
                    contextWindowTokens:
                      description: The most input tokens of one call. Defaults to the model's.
                      maximum: 4294967295.0
                      minimum: 1.0
                      type: integer
                    description:
                      description: What the lead is told that it is for.
                      type: string
                    dispatchableAgents:
                      description: The pool agents that it may start, or `*`. Defaults to all.
                      items:
                        type: string
                      type: array
                    dispatchableWorkflows:
                      description: The pool workflows that it may start, or `*`. Defaults to all.
                      items:
                        type: string
                      type: array
                    effort:
                      description: How hard the model thinks.
                      enum:
                      - auto
                      - minimal
                      - low
                      - medium
                      - high
                      - max
                      - null
                      type: string
                    env:
                      additionalProperties:
                        type: string
                      description: Environment variables, laid over `envFrom`.
                      nullable: true
                      type: object
                    envFrom:
                      description: Secrets and ConfigMaps whose keys become environment variables.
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
                      description: More arguments for that program.
                      items:
                        type: string
                      type: array
                    fallbacks:
                      description: Models of the same provider that take over, in turn, from one that is not served.
                      items:
                        description: A model that takes over.
                        properties:
                          model:
                            description: Its name.
                            type: string
                        required:
                        - model
                        type: object
                      type: array
                    findingsProfile:
                      description: The form of a finding.
                      enum:
                      - summary
                      - full
                      type: string
                    maxTokens:
                      description: The most output tokens of one call.
                      maximum: 4294967295.0
                      minimum: 1.0
                      type: integer
                    maxTurns:
                      description: The most model calls of one unit. Defaults to 50.
                      maximum: 4294967295.0
                      minimum: 1.0
                      type: integer
                    mcps:
                      description: MCP servers for it.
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
                    messaging:
                      description: False withdraws the board and messages.
                      type: boolean
                    model:
                      description: The model's name.
                      type: string
                    name:
                      description: What the pool calls it.
                      type: string
                    outputFormat:
                      description: The form of an agent's last answer.
                      enum:
                      - text
                      - json
                      type: string
                    outputSchema:
                      description: A JSON Schema that the answer of each of its units must fit. The lead's rounds are not held to it.
                      x-kubernetes-preserve-unknown-fields: true
                    permissionMode:
                      description: What an agent's tools may do, from the least to the most.
                      enum:
                      - readonly
                      - ask
                      - bypass
                      type: string
                    prompt:
                      description: Its standing instructions. It is plain text, but for `{{ inputs.NAME }}`.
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
                    skills:
                      description: Skill files to place before its task.
                      items:
                        type: string
                      type: array
                    target:
                      description: Where it runs, in a flow without `target`.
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
                    thinkingDisplay:
                      description: What comes back of a model's reasoning.
                      enum:
                      - summarized
                      - omitted
                      type: string
                    timeoutSeconds:
                      description: How long one unit or round may take. Defaults to 1800 for a unit, and to no limit for the lead.
                      maximum: 4294967295.0
                      minimum: 1.0
                      type: integer
                    tools:
                      description: Tools by name, as `ns.*`, or `*`.
                      items:
                        type: string
                      type: array
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              budget:
                description: Hard caps for the lead and all descendants. An edit takes effect in the current run.
                nullable: true
                properties:
                  allowSubscription:
                    description: Accepts agents on a subscription login, which are counted only when they end and can pass a cap.
                    type: boolean
                  rounds:
                    description: The most rounds.
                    maximum: 4294967295.0
                    minimum: 0.0
                    type: integer
                  softAt:
                    description: The fraction of any cap from which the lead is told to wrap up. Defaults to 0.8.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    type: number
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
              concurrency:
                description: How many descendants are at work at once. Defaults to 8. An edit takes effect in the current run.
                maximum: 4294967295.0
                minimum: 1.0
                type: integer
              coverage:
                description: How much of the scope must be reviewed.
                nullable: true
                properties:
                  depth:
                    description: The rung that counts. Defaults to the last of each ladder.
                    type: string
                  kinds:
                    description: The kinds that are measured. Defaults to those that each profile enumerates.
                    items:
                      type: string
                    type: array
                  reach:
                    description: A fraction above 0, up to 1.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    type: number
                    x-kubernetes-validations:
                    - message: must be above 0, and at most 1
                      rule: self > 0.0
                required:
                - reach
                type: object
              description:
                description: What the flow is for.
                type: string
              engagementProfiles:
                description: The profiles that define kinds of asset and their depths. Defaults to `code`.
                items:
                  type: string
                type: array
              goals:
                description: 'What the evidence must show. Without goals and `coverage`: the whole scope reviewed, and a verdict on every finding.'
                items:
                  description: One measurable goal.
                  properties:
                    id:
                      description: Unique within the flow.
                      type: string
                    objective:
                      description: What the lead is told.
                      type: string
                    required:
                      description: False only reports it. Defaults to true.
                      type: boolean
                    target:
                      description: What is counted.
                      properties:
                        allJudged:
                          description: 'Instead of a count: once the review is done, each of these findings has a verdict.'
                          type: boolean
                        asset:
                          description: The assets that count.
                          nullable: true
                          properties:
                            kind:
                              description: Such as `code:file`.
                              type: string
                            locator:
                              additionalProperties:
                                type: string
                              description: Coordinates that they have, such as `path`.
                              nullable: true
                              type: object
                          required:
                          - kind
                          type: object
                        countGte:
                          description: How many are needed. Defaults to 1 for assets.
                          maximum: 4294967295.0
                          minimum: 1.0
                          type: integer
                        depthAtLeast:
                          description: The rung that an asset must have reached.
                          type: string
                        findings:
                          description: The findings that count. A disputed one never does.
                          nullable: true
                          properties:
                            classification:
                              description: An id that they have, such as `CWE-89`.
                              type: string
                            minSeverity:
                              description: The least severity.
                              enum:
                              - info
                              - low
                              - medium
                              - high
                              - critical
                              - null
                              type: string
                          type: object
                        verified:
                          description: Counts only what another unit has confirmed.
                          type: boolean
                        verifyCheck:
                          description: What a verified finding needs.
                          enum:
                          - confirmed
                          - with_poc
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: needs exactly one of `findings` or `asset`
                        rule: has(self.findings) != has(self.asset)
                      - message: '`depthAtLeast` goes with `asset`, which needs it'
                        rule: has(self.asset) == has(self.depthAtLeast)
                      - message: '`findings` needs exactly one of `countGte` or `allJudged`'
                        rule: '!has(self.findings) || has(self.countGte) != self.?allJudged.orValue(false)'
                    verifyWith:
                      description: The pool agent whose verdicts alone count. It turns `verified` on.
                      type: string
                  required:
                  - id
                  - objective
                  - target
                  type: object
                  x-kubernetes-validations:
                  - message: '`verifyCheck` needs `verified` or `verifyWith`'
                    rule: '!has(self.target.verifyCheck) || has(self.verifyWith) || self.target.?verified.orValue(false)'
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              historyLimit:
                description: How many ended runs are kept, for each repository. Defaults to 10 with a `trigger`, and else to all.
                maximum: 4294967295.0
                minimum: 1.0
                type: integer
              inputs:
                additionalProperties:
                  description: A value that prompts read as `inputs.NAME`.
                  properties:
                    default:
                      description: Without one, the input is required.
                      x-kubernetes-preserve-unknown-fields: true
                    description:
                      description: What it is for.
                      type: string
                    enum:
                      description: The only values that it may have.
                      items:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      minItems: 1
                      type: array
                    type:
                      description: Defaults to the type of `default`, or else to `string`.
                      enum:
                      - string
                      - integer
                      - number
                      - boolean
                      - list
                      - null
                      type: string
                    value:
                      description: What `--input` sets. A trigger, `rerun` or a dispatching lead may give one run another.
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                description: Typed values that prompts, objectives and the workspace's `url` and `ref` read as `{{ inputs.NAME }}`.
                nullable: true
                type: object
              lead:
                description: The pool agent that plans each round. Defaults to `lead`.
                type: string
              messaging:
                description: False withdraws the board and messages from agents.
                type: boolean
              notify:
                description: Posts a signed summary when a run ends. An edit starts no run.
                nullable: true
                properties:
                  retryFor:
                    description: How long a post that fails is tried again, such as `10m`. Defaults to `1h`.
                    type: string
                  secretRef:
                    description: A Secret whose `secret` signs it. No node may be given it.
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  url:
                    description: Where to post it.
                    type: string
                required:
                - secretRef
                - url
                type: object
              pool:
                description: What the lead may start. Defaults to `lead`, `reviewer`, `verifier` and the agents defined here.
                nullable: true
                properties:
                  agents:
                    description: Agents by name, the lead among them.
                    items:
                      type: string
                    type: array
                  workflows:
                    description: 'Pipelines with `template: true` in the same namespace, or `*` for all of them.'
                    items:
                      type: string
                    type: array
                type: object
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
              profiles:
                description: Profiles of your own. One replaces the shipped profile with its id.
                items:
                  description: One kind of review.
                  properties:
                    assetKinds:
                      description: What can be reviewed.
                      items:
                        description: A kind of thing that can be reviewed.
                        properties:
                          coordinates:
                            description: What tells one from another, such as `path` or `host`.
                            items:
                              type: string
                            type: array
                          files:
                            description: Makes each file of the scope that matches one of these globs an asset of this kind.
                            items:
                              type: string
                            type: array
                          id:
                            description: Unique within the profile.
                            type: string
                          label:
                            description: For people.
                            type: string
                          parent:
                            description: The kind that holds it. A kind without one can be a scope's root.
                            type: string
                        required:
                        - id
                        type: object
                      type: array
                    classificationSystems:
                      description: The systems that agents are told to classify findings in, such as `CWE`.
                      items:
                        type: string
                      type: array
                    completeness:
                      description: What a full report about one of its assets must have.
                      items:
                        description: One thing that a full report must have.
                        properties:
                          id:
                            description: Unique within the profile.
                            type: string
                          label:
                            description: What an agent is told when it is missing.
                            type: string
                          required:
                            description: False only mentions it. Defaults to true.
                            type: boolean
                          satisfiedWhen:
                            description: 'A predicate, such as `{has_field: root_cause}`.'
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - id
                        - label
                        - satisfiedWhen
                        type: object
                      type: array
                    coverage:
                      description: What is measured, and how deep.
                      nullable: true
                      properties:
                        depthLadder:
                          description: Depths, from the shallowest.
                          items:
                            type: string
                          type: array
                        enumerates:
                          description: The kinds that count.
                          items:
                            type: string
                          type: array
                      required:
                      - depthLadder
                      - enumerates
                      type: object
                    id:
                      description: What `engagementProfiles` calls it, and what its kinds start with.
                      type: string
                    includes:
                      description: Profiles that come with it.
                      items:
                        type: string
                      type: array
                    name:
                      description: For people.
                      type: string
                  required:
                  - id
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              report:
                description: Posts each run's results to its commit and pull request. An edit starts no run.
                nullable: true
                properties:
                  failOn:
                    description: The least severity of an open finding that fails the status. Defaults to `high`.
                    enum:
                    - info
                    - low
                    - medium
                    - high
                    - critical
                    - null
                    type: string
                  github:
                    description: A status on the commit and, on a pull request, inline comments and one summary.
                    properties:
                      apiUrl:
                        description: Defaults to `https://api.github.com`.
                        type: string
                      context:
                        description: The name of the status, which also tells this review's comments from another's. Defaults to `agentflow/NAME`.
                        type: string
                      secretRef:
                        description: A Secret with `token`, or with an App's `appId` and `privateKey`. No node may be given it.
                        properties:
                          name:
                            description: Its name.
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  retryFor:
                    description: How long a post that fails is tried again, such as `10m`. Defaults to `1h`.
                    type: string
                required:
                - github
                type: object
              round:
                description: Limits of rounds.
                nullable: true
                properties:
                  ceiling:
                    description: Ends the run between two rounds, with no warning to the lead.
                    nullable: true
                    properties:
                      rounds:
                        description: The most rounds.
                        maximum: 4294967295.0
                        minimum: 0.0
                        type: integer
                      wallClock:
                        description: The time after which no round starts, such as `3h`.
                        type: string
                    type: object
                  leadMaxTurns:
                    description: The most model calls of the lead in one round. Defaults to 50.
                    maximum: 4294967295.0
                    minimum: 1.0
                    type: integer
                type: object
              scope:
                description: What the fleet may look at.
                properties:
                  authorized:
                    description: 'Must be true: you say that you may have this examined.'
                    type: boolean
                    x-kubernetes-validations:
                    - message: 'must be true: you say that you may have this scope examined'
                      rule: self
                  mode:
                    description: Free text for the lead, such as `read-only`.
                    type: string
                  roots:
                    description: Where it begins. Defaults, for profiles of files, to the whole working directory.
                    items:
                      description: A directory, a host or a site, and everything in it.
                      properties:
                        changed:
                          description: 'With `path`: only files that have changed are to be reviewed. Agents can still read the others.'
                          nullable: true
                          properties:
                            limit:
                              description: With more files than this, the run fails before it spends. Defaults to 1,000 for a fan-out.
                              maximum: 100000.0
                              minimum: 1.0
                              type: integer
                            ref:
                              description: A branch, a tag or a commit. Its merge base with the checkout is compared.
                              type: string
                            since:
                              description: A commit that differs from run to run.
                              enum:
                              - base
                              - last_run
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: needs `since` or `ref`
                            rule: has(self.since) || has(self.ref)
                        exclude:
                          description: 'With `path`: no files that match one of these.'
                          items:
                            type: string
                          type: array
                        host:
                          description: A host's name or address, or a range of addresses.
                          type: string
                        include:
                          description: 'With `path`: only files that match one of these globs, relative to it.'
                          items:
                            type: string
                          type: array
                        kind:
                          description: A kind without a parent, such as `code:repo`.
                          type: string
                        path:
                          description: A directory or a file, relative to the working directory.
                          type: string
                        resourceId:
                          description: The id of an account or another resource.
                          type: string
                        sha256:
                          description: The digest of a binary or an image.
                          type: string
                        url:
                          description: A site's address.
                          type: string
                      required:
                      - kind
                      type: object
                    type: array
                required:
                - authorized
                type: object
              suspend:
                description: Holds new launches and rounds. An edit takes effect in the current run.
                type: boolean
              target:
                description: Where the lead and every descendant run.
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
              trigger:
                description: What starts runs. With it, applying starts none, and an edit counts from the next run on.
                nullable: true
                properties:
                  git:
                    description: Starts a run when the workspace's ref has moved.
                    nullable: true
                    properties:
                      interval:
                        description: How often the ref is looked at. Defaults to `1m`.
                        type: string
                    type: object
                  missed:
                    description: What becomes of ticks that could not be acted on in time.
                    enum:
                    - run
                    - skip
                    type: string
                  overlap:
                    description: What a trigger does while a run of the same repository is at work.
                    enum:
                    - queue
                    - skip
                    - replace
                    - side_by_side
                    type: string
                  repositories:
                    description: Each takes the place of `workspace.git`, and has runs and a history of its own.
                    items:
                      description: One of the repositories that an object serves.
                      properties:
                        inputs:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          description: Values of `spec.inputs` for this repository's runs.
                          nullable: true
                          type: object
                        name:
                          description: What webhooks call it. Defaults to the URL's path, such as `acme/ledger`.
                          type: string
                        ref:
                          description: Defaults to that of `workspace.git`.
                          type: string
                        secretRef:
                          description: Defaults to that of `workspace.git`.
                          nullable: true
                          properties:
                            name:
                              description: Its name.
                              type: string
                          required:
                          - name
                          type: object
                        url:
                          description: As in `workspace.git`.
                          type: string
                      required:
                      - url
                      type: object
                    maxItems: 1000
                    minItems: 1
                    type: array
                  schedule:
                    description: A cron line as a `CronJob` takes it, such as `0 2 * * *`, `@daily` or `@every 6h`.
                    maxLength: 200
                    type: string
                    x-kubernetes-validations:
                    - message: must be five cron fields such as `0 2 * * *`, a name such as `@daily`, or like `@every 6h`
                      rule: self.matches("(?i)^ *(@(yearly|annually|monthly|weekly|daily|midnight|hourly|every +0*[1-9][0-9]*[hms]([0-9]+[ms])*)|([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)* +([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)* +([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)* +([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?)* +([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?(,([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?)*) *$")
                    - message: each range must rise
                      rule: self.findAll('[0-9]+-[0-9]+').all(r, int(r.split('-')[0]) <= int(r.split('-')[1]))
                    - message: names a day that never comes
                      rule: '!self.matches(''(?i) (3[01] +(0?2|feb)|31 +(0?[469]|11|apr|jun|sep|nov)) +[*?] *$'')'
                  skipUnchanged:
                    description: False has a tick run even if the last completed run had the same commit and spec.
                    type: boolean
                  timeZone:
                    description: The schedule's time zone, such as `Europe/Berlin`. Defaults to UTC.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a name of the IANA database, such as `Europe/Berlin`
                      rule: self.matches('^[A-Z]') && self != 'Local' && timestamp(0).getHours(self) >= 0
                  webhook:
                    description: Starts a run for a push or a pull request that GitHub or GitLab reports.
                    nullable: true
                    properties:
                      branches:
                        description: Globs of the branches that are pushed, or that pull requests go into. One that starts with `!` excludes.
                        items:
                          type: string
                        type: array
                      drafts:
                        description: True also runs drafts.
                        type: boolean
                      events:
                        description: Defaults to `pull_request`.
                        items:
                          description: What a webhook reports.
                          enum:
                          - push
                          - pull_request
                          type: string
                        minItems: 1
                        type: array
                      forks:
                        description: True also runs pull requests from forks, whose code is a stranger's.
                        type: boolean
                      paths:
                        description: Globs of which a changed file must match one. One that starts with `!` excludes.
                        items:
                          type: string
                        type: array
                      secretRef:
                        description: A Secret whose key `secret` holds the webhook's secret.
                        properties:
                          name:
                            description: Its name.
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                type: object
                x-kubernetes-validations:
                - message: needs `schedule`, `git` or `webhook`
                  rule: has(self.schedule) || has(self.git) || has(self.webhook)
                - fieldPath: .timeZone
                  message: needs `schedule`
                  rule: has(self.schedule) || !has(self.timeZone)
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
                description: Where agents work, relative to `workspace` or, without one, to the current directory.
                type: string
              workspace:
                description: The files that agents work on. Without it, local mode works in `workingDir` and a cluster starts empty.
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
            required:
            - scope
            type: object
            x-kubernetes-validations:
            - fieldPath: .workingDir
              message: must be a relative path that stays inside `workspace`
              rule: '!has(self.workspace) || !has(self.workingDir) || !self.workingDir.matches(''^(/|[.][.](/|$))'')'
            - fieldPath: .workers.replicas
              message: more than 1 needs `workspace.claimName` or `workspace.readOnly`, so that all see the same files
              rule: self.?workers.?replicas.orValue(1) == 1 || self.?workspace.?claimName.hasValue() || self.?workspace.?readOnly.orValue(false)
            - fieldPath: .workspace.git.url
              message: is required
              rule: '!self.?workspace.?git.hasValue() || has(self.workspace.git.url) || self.?trigger.?repositories.hasValue()'
            - fieldPath: .trigger.git
              message: needs `workspace.git` or `trigger.repositories`
              rule: '!self.?trigger.?git.hasValue() || self.?workspace.?git.hasValue() || self.?trigger.?repositories.hasValue()'
            - fieldPath: .lead
              message: must be in `pool.agents`
              rule: '!has(self.pool) || !has(self.pool.agents) || self.?lead.orValue(''lead'') in self.pool.agents'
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
              complete:
                description: Whether the review has ended with nothing that it was asked for left undone.
                type: boolean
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
              coverage:
                description: The fraction of the scope that is reviewed.
                format: double
                type: number
              coverageSummary:
                description: Coverage as a percentage, for a table.
                type: string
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
              findings:
                description: How many distinct findings there are, disputed ones aside.
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
              finishedAt:
                description: When it ended.
                format: date-time
                type: string
              goals:
                description: Where each goal stands.
                items:
                  description: Where one goal stands.
                  properties:
                    current:
                      description: How many count.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    detail:
                      description: What is missing, for people.
                      type: string
                    id:
                      description: The goal's.
                      type: string
                    met:
                      description: Whether the evidence satisfies it.
                      type: boolean
                    target:
                      description: How many are needed.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                  required:
                  - current
                  - id
                  - met
                  - target
                  type: object
                type: array
              goalsSummary:
                description: Goals met and goals in all, for a table.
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
              round:
                description: How many rounds have begun.
                maximum: 4294967295.0
                minimum: 0.0
                type: integer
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
              stopReason:
                description: Why an Agentiflow's run ended.
                enum:
                - goals_met
                - coverage_reached
                - nothing_changed
                - budget_exhausted:usd
                - budget_exhausted:tokens
                - budget_exhausted:rounds
                - budget_exhausted:wall_clock
                - budget_exhausted:namespace
                - operator_stop
                - operator_stop:now
                - ceiling
                - stalled
                - error
                type: string
              trigger:
                description: Where the trigger stands. The other fields then describe the newest run.
                nullable: true
                properties:
                  active:
                    description: How many runs are at work.
                    minimum: 0.0
                    type: integer
                  fault:
                    description: What keeps the trigger from working.
                    type: string
                  lastSkip:
                    description: Why the trigger last fired without starting a run.
                    type: string
                  lastTick:
                    description: The last tick of the schedule that was dealt with.
                    format: date-time
                    type: string
                  nextTick:
                    description: The schedule's next tick.
                    format: date-time
                    type: string
                  queued:
                    description: How many wait for their turn.
                    minimum: 0.0
                    type: integer
                  webhook:
                    description: Where webhooks go.
                    type: string
                type: object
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
              unitsSummary:
                description: Units ended and units in all, for a table.
                type: string
              unreviewed:
                description: What has not been reviewed and why, in brief. The `findings` command names all of it.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: Agentiflow
        type: object
        x-kubernetes-validations:
        - message: '`metadata.name` must be at most 63 characters'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
