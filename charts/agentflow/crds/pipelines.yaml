apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pipelines.agentflow.dev
spec:
  group: agentflow.dev
  names:
    categories:
    - agentflow
    kind: Pipeline
    plural: pipelines
    shortNames:
    - pl
    singular: pipeline
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.spendSummary
      name: Spend
      type: string
    - jsonPath: .status.units.completed
      name: Completed
      type: integer
    - jsonPath: .status.units.total
      name: Units
      type: integer
    - jsonPath: .status.reason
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
        description: A graph of agent nodes, with fan-out and merge.
        properties:
          spec:
            description: A graph of agent nodes, with fan-out and merge.
            properties:
              agentDefaults:
                additionalProperties:
                  description: How a node runs. Absent fields come from the pipeline's defaults.
                  properties:
                    agent:
                      maxLength: 100
                      type: string
                    auth:
                      enum:
                      - subscription
                      - api_key
                      type: string
                    budget:
                      nullable: true
                      properties:
                        allowSubscription:
                          type: boolean
                        tokens:
                          maximum: 1000000000000000.0
                          minimum: 0.0
                          type: integer
                        usd:
                          maximum: 1000000000.0
                          minimum: 0.0
                          type: number
                        wallClock:
                          pattern: '[0-9] *[A-Za-z]'
                          type: string
                      type: object
                    cache:
                      type: boolean
                    cacheFiles:
                      items:
                        type: string
                      type: array
                    capture:
                      maxLength: 100
                      type: string
                    description:
                      type: string
                    env:
                      additionalProperties:
                        type: string
                      nullable: true
                      type: object
                    envFrom:
                      items:
                        properties:
                          configMapRef:
                            nullable: true
                            properties:
                              name:
                                type: string
                              optional:
                                type: boolean
                            required:
                            - name
                            type: object
                          prefix:
                            type: string
                          secretRef:
                            nullable: true
                            properties:
                              name:
                                type: string
                              optional:
                                type: boolean
                            required:
                            - name
                            type: object
                        type: object
                      type: array
                    executable:
                      type: string
                    extraArgs:
                      items:
                        type: string
                      type: array
                    findings:
                      type: boolean
                    mcps:
                      items:
                        properties:
                          args:
                            items:
                              type: string
                            type: array
                          command:
                            type: string
                          env:
                            additionalProperties:
                              type: string
                            nullable: true
                            type: object
                          headers:
                            additionalProperties:
                              type: string
                            nullable: true
                            type: object
                          name:
                            type: string
                          transport:
                            enum:
                            - stdio
                            - streamable_http
                            type: string
                          url:
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    model:
                      type: string
                    onFailureRestart:
                      items:
                        type: string
                      type: array
                    outputKey:
                      type: string
                    outputSchema:
                      x-kubernetes-preserve-unknown-fields: true
                    provider:
                      nullable: true
                      properties:
                        apiKeyEnv:
                          type: string
                        baseUrl:
                          type: string
                        env:
                          additionalProperties:
                            type: string
                          nullable: true
                          type: object
                        file:
                          type: string
                        headers:
                          additionalProperties:
                            type: string
                          nullable: true
                          type: object
                        inherit:
                          type: boolean
                        maxConcurrentCalls:
                          maximum: 4294967295.0
                          minimum: 1.0
                          type: integer
                        name:
                          type: string
                        wireApi:
                          type: string
                      type: object
                    repoInstructionsMode:
                      enum:
                      - inherit
                      - ignore
                      type: string
                    retries:
                      maximum: 4294967295.0
                      minimum: 0.0
                      x-kubernetes-int-or-string: true
                    retryBackoffMaxSeconds:
                      format: double
                      minimum: 0.0
                      type: number
                    retryBackoffSeconds:
                      format: double
                      minimum: 0.0
                      type: number
                    retryBackoffStrategy:
                      enum:
                      - exponential
                      - linear
                      type: string
                    schedule:
                      nullable: true
                      properties:
                        actuation:
                          enum:
                          - none
                          - output_json
                          type: string
                        everySeconds:
                          maximum: 4294967295.0
                          minimum: 1.0
                          type: integer
                        untilFanoutSettlesFrom:
                          type: string
                      required:
                      - everySeconds
                      - untilFanoutSettlesFrom
                      type: object
                    skills:
                      items:
                        type: string
                      type: array
                    startFrom:
                      items:
                        type: string
                      type: array
                    successCriteria:
                      items:
                        properties:
                          caseSensitive:
                            type: boolean
                          kind:
                            enum:
                            - output_contains
                            - output_regex
                            - file_exists
                            - file_nonempty
                            - file_contains
                            type: string
                          multiline:
                            type: boolean
                          path:
                            type: string
                          value:
                            type: string
                        required:
                        - kind
                        type: object
                      type: array
                    target:
                      nullable: true
                      properties:
                        ami:
                          type: string
                        appMount:
                          type: string
                        assignPublicIp:
                          type: boolean
                        binary:
                          type: string
                        bootTimeoutSeconds:
                          maximum: 3600.0
                          minimum: 1.0
                          type: integer
                        bootstrap:
                          enum:
                          - kimi
                          - none
                          type: string
                        cluster:
                          type: string
                        cpu:
                          type: string
                        cpus:
                          maximum: 256.0
                          minimum: 1.0
                          type: integer
                        cwd:
                          type: string
                        dind:
                          type: boolean
                        dockerDaemonSocket:
                          type: string
                        dockerfile:
                          type: string
                        engine:
                          type: string
                        entrypoint:
                          type: string
                        executionRole:
                          type: string
                        extraArgs:
                          items:
                            type: string
                          type: array
                        forwardCredentials:
                          type: boolean
                        guestAgentPort:
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        host:
                          type: string
                        identityFile:
                          type: string
                        image:
                          type: string
                        inherit:
                          type: boolean
                        inheritCredentials:
                          type: boolean
                        initPath:
                          type: string
                        initramfs:
                          type: string
                        installAgents:
                          items:
                            type: string
                          type: array
                        instanceType:
                          type: string
                        kernel:
                          type: string
                        kernelArgs:
                          items:
                            type: string
                          type: array
                        keyName:
                          type: string
                        kind:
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
                          type: string
                        memoryMib:
                          maximum: 4294967295.0
                          minimum: 256.0
                          type: integer
                        mountDockerDaemon:
                          type: boolean
                        mounts:
                          items:
                            properties:
                              readOnly:
                                type: boolean
                              source:
                                type: string
                              target:
                                type: string
                            required:
                            - source
                            - target
                            type: object
                          type: array
                        networkPolicy:
                          nullable: true
                          properties:
                            addHosts:
                              additionalProperties:
                                type: string
                              nullable: true
                              type: object
                            aliases:
                              items:
                                type: string
                              type: array
                            dhcp:
                              type: boolean
                            dns:
                              items:
                                type: string
                              type: array
                            gateway:
                              type: string
                            guestAddress:
                              type: string
                            hostIp:
                              type: string
                            hostMask:
                              type: string
                            hosts:
                              items:
                                type: string
                              type: array
                            mac:
                              type: string
                            mode:
                              enum:
                              - none
                              - gateway
                              - bridge
                              - host
                              - custom
                              - tap
                              type: string
                            name:
                              type: string
                            numQueues:
                              maximum: 256.0
                              minimum: 2.0
                              type: integer
                            tap:
                              type: string
                          type: object
                        nssWrapperPath:
                          type: string
                        port:
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        privileged:
                          type: boolean
                        region:
                          type: string
                        remoteWorkdir:
                          type: string
                        resources:
                          nullable: true
                          properties:
                            limits:
                              additionalProperties:
                                minimum: 0.0
                                pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                x-kubernetes-preserve-unknown-fields: true
                              nullable: true
                              type: object
                            requests:
                              additionalProperties:
                                minimum: 0.0
                                pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                x-kubernetes-preserve-unknown-fields: true
                              nullable: true
                              type: object
                          type: object
                        rootfs:
                          type: string
                        runtimeMount:
                          type: string
                        seccomp:
                          enum:
                          - "true"
                          - "false"
                          - log
                          type: string
                        secretRef:
                          nullable: true
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        securityGroupIds:
                          items:
                            type: string
                          type: array
                        securityGroups:
                          items:
                            type: string
                          type: array
                        shared:
                          type: string
                        shell:
                          type: string
                        shellInit:
                          items:
                            type: string
                          type: array
                        shellInteractive:
                          type: boolean
                        shellLogin:
                          type: boolean
                        shutdownTimeoutSeconds:
                          format: double
                          maximum: 60.0
                          minimum: 0.1
                          type: number
                        snapshot:
                          type: boolean
                        spot:
                          type: boolean
                        subnetId:
                          type: string
                        subnets:
                          items:
                            type: string
                          type: array
                        terminate:
                          type: boolean
                        user:
                          type: string
                        userData:
                          type: string
                        username:
                          type: string
                        virtiofsd:
                          type: string
                        vsockCid:
                          maximum: 4294967294.0
                          minimum: 3.0
                          type: integer
                        workdirMount:
                          type: string
                        workdirReadOnly:
                          type: boolean
                      type: object
                    timeoutSeconds:
                      maximum: 4294967295.0
                      minimum: 1.0
                      x-kubernetes-int-or-string: true
                    tools:
                      maxLength: 100
                      type: string
                    useWorktree:
                      type: boolean
                  type: object
                  x-kubernetes-validations:
                  - message: '`agent` cannot be set here; set it in `nodeDefaults`'
                    rule: '!has(self.agent)'
                description: Settings for the nodes of one agent, laid over `nodeDefaults`.
                maxProperties: 10
                nullable: true
                type: object
                x-kubernetes-validations:
                - message: each key must be `codex`, `claude`, `kimi`, `pi`, `builtin`, `shell`, `python`, `sync`, `approval` or `pipeline`
                  rule: self.all(key, key in ['codex','claude','kimi','pi','builtin','shell','python','sync','approval','pipeline'])
              budget:
                description: Hard caps for the whole run. An edit takes effect in the current run, and raising a cap continues it.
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
              concurrency:
                description: How many nodes run at once. Defaults to 4. An edit takes effect in the current run.
                maximum: 4294967295.0
                minimum: 1.0
                type: integer
              description:
                description: What the pipeline is for.
                type: string
              failFast:
                description: Skips every node that has not started once one has failed.
                type: boolean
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
                description: Typed values that prompts and the workspace's `url` and `ref` read as `{{ inputs.NAME }}`.
                nullable: true
                type: object
              localTargetDefaults:
                description: Fills the fields that a local target leaves out.
                nullable: true
                properties:
                  ami:
                    type: string
                  appMount:
                    type: string
                  assignPublicIp:
                    type: boolean
                  binary:
                    type: string
                  bootTimeoutSeconds:
                    maximum: 3600.0
                    minimum: 1.0
                    type: integer
                  bootstrap:
                    enum:
                    - kimi
                    - none
                    type: string
                  cluster:
                    type: string
                  cpu:
                    type: string
                  cpus:
                    maximum: 256.0
                    minimum: 1.0
                    type: integer
                  cwd:
                    type: string
                  dind:
                    type: boolean
                  dockerDaemonSocket:
                    type: string
                  dockerfile:
                    type: string
                  engine:
                    type: string
                  entrypoint:
                    type: string
                  executionRole:
                    type: string
                  extraArgs:
                    items:
                      type: string
                    type: array
                  forwardCredentials:
                    type: boolean
                  guestAgentPort:
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  host:
                    type: string
                  identityFile:
                    type: string
                  image:
                    type: string
                  inherit:
                    type: boolean
                  inheritCredentials:
                    type: boolean
                  initPath:
                    type: string
                  initramfs:
                    type: string
                  installAgents:
                    items:
                      type: string
                    type: array
                  instanceType:
                    type: string
                  kernel:
                    type: string
                  kernelArgs:
                    items:
                      type: string
                    type: array
                  keyName:
                    type: string
                  kind:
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
                    x-kubernetes-validations:
                    - message: must be `local`
                      rule: self == 'local'
                  memory:
                    type: string
                  memoryMib:
                    maximum: 4294967295.0
                    minimum: 256.0
                    type: integer
                  mountDockerDaemon:
                    type: boolean
                  mounts:
                    items:
                      properties:
                        readOnly:
                          type: boolean
                        source:
                          type: string
                        target:
                          type: string
                      required:
                      - source
                      - target
                      type: object
                    type: array
                  networkPolicy:
                    nullable: true
                    properties:
                      addHosts:
                        additionalProperties:
                          type: string
                        nullable: true
                        type: object
                      aliases:
                        items:
                          type: string
                        type: array
                      dhcp:
                        type: boolean
                      dns:
                        items:
                          type: string
                        type: array
                      gateway:
                        type: string
                      guestAddress:
                        type: string
                      hostIp:
                        type: string
                      hostMask:
                        type: string
                      hosts:
                        items:
                          type: string
                        type: array
                      mac:
                        type: string
                      mode:
                        enum:
                        - none
                        - gateway
                        - bridge
                        - host
                        - custom
                        - tap
                        type: string
                      name:
                        type: string
                      numQueues:
                        maximum: 256.0
                        minimum: 2.0
                        type: integer
                      tap:
                        type: string
                    type: object
                  nssWrapperPath:
                    type: string
                  port:
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  privileged:
                    type: boolean
                  region:
                    type: string
                  remoteWorkdir:
                    type: string
                  resources:
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        nullable: true
                        type: object
                      requests:
                        additionalProperties:
                          minimum: 0.0
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-preserve-unknown-fields: true
                        nullable: true
                        type: object
                    type: object
                  rootfs:
                    type: string
                  runtimeMount:
                    type: string
                  seccomp:
                    enum:
                    - "true"
                    - "false"
                    - log
                    type: string
                  secretRef:
                    nullable: true
                    properties:
                      name:
                        type: string
                    required:
                    - name
                    type: object
                  securityGroupIds:
                    items:
                      type: string
                    type: array
                  securityGroups:
                    items:
                      type: string
                    type: array
                  shared:
                    type: string
                  shell:
                    type: string
                  shellInit:
                    items:
                      type: string
                    type: array
                  shellInteractive:
                    type: boolean
                  shellLogin:
                    type: boolean
                  shutdownTimeoutSeconds:
                    format: double
                    maximum: 60.0
                    minimum: 0.1
                    type: number
                  snapshot:
                    type: boolean
                  spot:
                    type: boolean
                  subnetId:
                    type: string
                  subnets:
                    items:
                      type: string
                    type: array
                  terminate:
                    type: boolean
                  user:
                    type: string
                  userData:
                    type: string
                  username:
                    type: string
                  virtiofsd:
                    type: string
                  vsockCid:
                    maximum: 4294967294.0
                    minimum: 3.0
                    type: integer
                  workdirMount:
                    type: string
                  workdirReadOnly:
                    type: boolean
                type: object
              maxIterations:
                description: How often a node with `onFailureRestart` may run. Defaults to 10.
                maximum: 4294967295.0
                minimum: 1.0
                type: integer
              nRun:
                description: How many rounds run the graph. The best one's result is the run's. Defaults to 1.
                maximum: 100.0
                minimum: 1.0
                type: integer
              nodeDefaults:
                description: Settings for every node.
                nullable: true
                properties:
                  agent:
                    maxLength: 100
                    type: string
                  auth:
                    enum:
                    - subscription
                    - api_key
                    type: string
                  budget:
                    nullable: true
                    properties:
                      allowSubscription:
                        type: boolean
                      tokens:
                        maximum: 1000000000000000.0
                        minimum: 0.0
                        type: integer
                      usd:
                        maximum: 1000000000.0
                        minimum: 0.0
                        type: number
                      wallClock:
                        pattern: '[0-9] *[A-Za-z]'
                        type: string
                    type: object
                  cache:
                    type: boolean
                  cacheFiles:
                    items:
                      type: string
                    type: array
                  capture:
                    maxLength: 100
                    type: string
                  description:
                    type: string
                  env:
                    additionalProperties:
                      type: string
                    nullable: true
                    type: object
                  envFrom:
                    items:
                      properties:
                        configMapRef:
                          nullable: true
                          properties:
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                        prefix:
                          type: string
                        secretRef:
                          nullable: true
                          properties:
                            name:
                              type: string
                            optional:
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
                    type: string
                  extraArgs:
                    items:
                      type: string
                    type: array
                  findings:
                    type: boolean
                  mcps:
                    items:
                      properties:
                        args:
                          items:
                            type: string
                          type: array
                        command:
                          type: string
                        env:
                          additionalProperties:
                            type: string
                          nullable: true
                          type: object
                        headers:
                          additionalProperties:
                            type: string
                          nullable: true
                          type: object
                        name:
                          type: string
                        transport:
                          enum:
                          - stdio
                          - streamable_http
                          type: string
                        url:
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
                    type: string
                  onFailureRestart:
                    items:
                      type: string
                    type: array
                  outputKey:
                    type: string
                  outputSchema:
                    x-kubernetes-preserve-unknown-fields: true
                  provider:
                    nullable: true
                    properties:
                      apiKeyEnv:
                        type: string
                      baseUrl:
                        type: string
                      env:
                        additionalProperties:
                          type: string
                        nullable: true
                        type: object
                      file:
                        type: string
                      headers:
                        additionalProperties:
                          type: string
                        nullable: true
                        type: object
                      inherit:
                        type: boolean
                      maxConcurrentCalls:
                        maximum: 4294967295.0
                        minimum: 1.0
                        type: integer
                      name:
                        type: string
                      wireApi:
                        type: string
                    type: object
                  repoInstructionsMode:
                    enum:
                    - inherit
                    - ignore
                    type: string
                  retries:
                    maximum: 4294967295.0
                    minimum: 0.0
                    x-kubernetes-int-or-string: true
                  retryBackoffMaxSeconds:
                    format: double
                    minimum: 0.0
                    type: number
                  retryBackoffSeconds:
                    format: double
                    minimum: 0.0
                    type: number
                  retryBackoffStrategy:
                    enum:
                    - exponential
                    - linear
                    type: string
                  schedule:
                    nullable: true
                    properties:
                      actuation:
                        enum:
                        - none
                        - output_json
                        type: string
                      everySeconds:
                        maximum: 4294967295.0
                        minimum: 1.0
                        type: integer
                      untilFanoutSettlesFrom:
                        type: string
                    required:
                    - everySeconds
                    - untilFanoutSettlesFrom
                    type: object
                  skills:
                    items:
                      type: string
                    type: array
                  startFrom:
                    items:
                      type: string
                    type: array
                  successCriteria:
                    items:
                      properties:
                        caseSensitive:
                          type: boolean
                        kind:
                          enum:
                          - output_contains
                          - output_regex
                          - file_exists
                          - file_nonempty
                          - file_contains
                          type: string
                        multiline:
                          type: boolean
                        path:
                          type: string
                        value:
                          type: string
                      required:
                      - kind
                      type: object
                    type: array
                  target:
                    nullable: true
                    properties:
                      ami:
                        type: string
                      appMount:
                        type: string
                      assignPublicIp:
                        type: boolean
                      binary:
                        type: string
                      bootTimeoutSeconds:
                        maximum: 3600.0
                        minimum: 1.0
                        type: integer
                      bootstrap:
                        enum:
                        - kimi
                        - none
                        type: string
                      cluster:
                        type: string
                      cpu:
                        type: string
                      cpus:
                        maximum: 256.0
                        minimum: 1.0
                        type: integer
                      cwd:
                        type: string
                      dind:
                        type: boolean
                      dockerDaemonSocket:
                        type: string
                      dockerfile:
                        type: string
                      engine:
                        type: string
                      entrypoint:
                        type: string
                      executionRole:
                        type: string
                      extraArgs:
                        items:
                          type: string
                        type: array
                      forwardCredentials:
                        type: boolean
                      guestAgentPort:
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                      host:
                        type: string
                      identityFile:
                        type: string
                      image:
                        type: string
                      inherit:
                        type: boolean
                      inheritCredentials:
                        type: boolean
                      initPath:
                        type: string
                      initramfs:
                        type: string
                      installAgents:
                        items:
                          type: string
                        type: array
                      instanceType:
                        type: string
                      kernel:
                        type: string
                      kernelArgs:
                        items:
                          type: string
                        type: array
                      keyName:
                        type: string
                      kind:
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
                        type: string
                      memoryMib:
                        maximum: 4294967295.0
                        minimum: 256.0
                        type: integer
                      mountDockerDaemon:
                        type: boolean
                      mounts:
                        items:
                          properties:
                            readOnly:
                              type: boolean
                            source:
                              type: string
                            target:
                              type: string
                          required:
                          - source
                          - target
                          type: object
                        type: array
                      networkPolicy:
                        nullable: true
                        properties:
                          addHosts:
                            additionalProperties:
                              type: string
                            nullable: true
                            type: object
                          aliases:
                            items:
                              type: string
                            type: array
                          dhcp:
                            type: boolean
                          dns:
                            items:
                              type: string
                            type: array
                          gateway:
                            type: string
                          guestAddress:
                            type: string
                          hostIp:
                            type: string
                          hostMask:
                            type: string
                          hosts:
                            items:
                              type: string
                            type: array
                          mac:
                            type: string
                          mode:
                            enum:
                            - none
                            - gateway
                            - bridge
                            - host
                            - custom
                            - tap
                            type: string
                          name:
                            type: string
                          numQueues:
                            maximum: 256.0
                            minimum: 2.0
                            type: integer
                          tap:
                            type: string
                        type: object
                      nssWrapperPath:
                        type: string
                      port:
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                      privileged:
                        type: boolean
                      region:
                        type: string
                      remoteWorkdir:
                        type: string
                      resources:
                        nullable: true
                        properties:
                          limits:
                            additionalProperties:
                              minimum: 0.0
                              pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                            type: object
                          requests:
                            additionalProperties:
                              minimum: 0.0
                              pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                            type: object
                        type: object
                      rootfs:
                        type: string
                      runtimeMount:
                        type: string
                      seccomp:
                        enum:
                        - "true"
                        - "false"
                        - log
                        type: string
                      secretRef:
                        nullable: true
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      securityGroupIds:
                        items:
                          type: string
                        type: array
                      securityGroups:
                        items:
                          type: string
                        type: array
                      shared:
                        type: string
                      shell:
                        type: string
                      shellInit:
                        items:
                          type: string
                        type: array
                      shellInteractive:
                        type: boolean
                      shellLogin:
                        type: boolean
                      shutdownTimeoutSeconds:
                        format: double
                        maximum: 60.0
                        minimum: 0.1
                        type: number
                      snapshot:
                        type: boolean
                      spot:
                        type: boolean
                      subnetId:
                        type: string
                      subnets:
                        items:
                          type: string
                        type: array
                      terminate:
                        type: boolean
                      user:
                        type: string
                      userData:
                        type: string
                      username:
                        type: string
                      virtiofsd:
                        type: string
                      vsockCid:
                        maximum: 4294967294.0
                        minimum: 3.0
                        type: integer
                      workdirMount:
                        type: string
                      workdirReadOnly:
                        type: boolean
                    type: object
                  timeoutSeconds:
                    maximum: 4294967295.0
                    minimum: 1.0
                    x-kubernetes-int-or-string: true
                  tools:
                    maxLength: 100
                    type: string
                  useWorktree:
                    type: boolean
                type: object
              nodes:
                description: The graph.
                items:
                  description: One step of a pipeline, or with `fanout` a group of them.
                  properties:
                    agent:
                      description: 'What runs the prompt: `codex`, `claude`, `pi`, `kimi`, `builtin`, `shell`, `python`, `sync`, `approval` or `pipeline`.'
                      maxLength: 100
                      type: string
                      x-kubernetes-validations:
                      - message: must be `codex`, `claude`, `kimi`, `pi`, `builtin`, `shell`, `python`, `sync`, `approval` or `pipeline`
                        rule: self.trim() in ['codex','claude','kimi','pi','builtin','shell','python','sync','approval','pipeline'] || self.contains('{{')
                    always:
                      description: True runs the node however its dependencies have ended. Their failure still fails the run.
                      type: boolean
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
                    dependsOn:
                      description: Nodes or groups that must complete first.
                      items:
                        type: string
                      type: array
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
                    fanout:
                      description: Makes this node a group with one member for each item.
                      nullable: true
                      properties:
                        as:
                          description: Another name for the member in templates, besides `item`.
                          type: string
                        batches:
                          description: One member for each batch of an earlier group.
                          nullable: true
                          properties:
                            from:
                              description: A group listed earlier.
                              type: string
                            size:
                              description: Members to a batch. The last may have fewer.
                              maximum: 4294967295.0
                              minimum: 1.0
                              type: integer
                          required:
                          - from
                          - size
                          type: object
                        changed:
                          description: One member for each changed file, with `path`, `dir`, `change`, `previous_path` and `base`.
                          nullable: true
                          properties:
                            exclude:
                              description: No files that match one of these.
                              items:
                                type: string
                              type: array
                            include:
                              description: Only files that match one of these globs.
                              items:
                                type: string
                              minItems: 1
                              type: array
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
                        count:
                          description: That many members, with the values 0, 1, 2 and so on.
                          maximum: 4294967295.0
                          minimum: 1.0
                          type: integer
                        derive:
                          description: More member fields, worked out in order.
                          items:
                            description: A computed member field.
                            properties:
                              name:
                                description: The field's name.
                                type: string
                              value:
                                description: Its value. Strings may hold paths such as `{{ item.name }}`.
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - name
                            - value
                            type: object
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        exclude:
                          description: 'Partial objects: combinations of `matrix` that match one are left out.'
                          items:
                            nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          minItems: 1
                          type: array
                        findings:
                          description: One member for each open finding of a review.
                          nullable: true
                          properties:
                            confirmed:
                              description: True takes only those that a verifier has confirmed.
                              type: boolean
                            from:
                              description: A Pipeline or an Agentiflow, as `NAME` or `KIND/NAME`, whose latest run is read. It is a template. Defaults to this run.
                              type: string
                            severity:
                              description: The lowest severity.
                              enum:
                              - info
                              - low
                              - medium
                              - high
                              - critical
                              - null
                              type: string
                          type: object
                        glob:
                          description: Patterns as in a `.gitignore`. There is one member for each file that matches when the dependencies have ended.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        groupBy:
                          description: One member for each distinct set of field values in an earlier group.
                          nullable: true
                          properties:
                            fields:
                              description: Fields that every one of its members has.
                              items:
                                type: string
                              minItems: 1
                              type: array
                            from:
                              description: A group listed earlier.
                              type: string
                          required:
                          - fields
                          - from
                          type: object
                        include:
                          description: Objects to add after the combinations of `matrix`.
                          items:
                            nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          minItems: 1
                          type: array
                        items:
                          description: A Jinja expression, such as `nodes.plan.json.files`. There is one member for each item of the list that it gives.
                          type: string
                        limit:
                          description: The most members that `items`, `glob` or `findings` may give. More fail the group. Defaults to 1000.
                          maximum: 4294967295.0
                          minimum: 1.0
                          type: integer
                        matrix:
                          description: One member for each combination. The last axis changes fastest.
                          items:
                            description: One dimension of a matrix.
                            properties:
                              name:
                                description: The member field that holds the value.
                                type: string
                              values:
                                description: Its values.
                                items:
                                  nullable: true
                                  x-kubernetes-preserve-unknown-fields: true
                                minItems: 1
                                type: array
                            required:
                            - name
                            - values
                            type: object
                          minItems: 1
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        values:
                          description: One member for each value.
                          items:
                            nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          minItems: 1
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - message: needs exactly one of `count`, `values`, `matrix`, `groupBy`, `batches`, `changed`, `items`, `glob` or `findings`
                        rule: '(has(dyn(self).count) ? 1 : 0) + (has(dyn(self).values) ? 1 : 0) + (has(dyn(self).matrix) ? 1 : 0) + (has(dyn(self).groupBy) ? 1 : 0) + (has(dyn(self).batches) ? 1 : 0) + (has(dyn(self).changed) ? 1 : 0) + (has(dyn(self).items) ? 1 : 0) + (has(dyn(self).glob) ? 1 : 0) + (has(dyn(self).findings) ? 1 : 0) == 1'
                      - message: '`include` and `exclude` need `matrix`'
                        rule: has(self.matrix) || !has(dyn(self).include) && !has(dyn(self).exclude)
                    findings:
                      description: True lets an agent file findings with tools, and takes a script's stdout as SARIF or as findings in JSON.
                      type: boolean
                    id:
                      description: The name that other nodes and templates use.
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
                    minCompleted:
                      description: Runs the node when this many of its dependencies, or a share such as `80%`, have completed. It excuses the others.
                      maximum: 4294967295.0
                      minimum: 0.0
                      x-kubernetes-int-or-string: true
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
                    pipeline:
                      description: 'The Pipeline that a node with `agent: pipeline` runs.'
                      nullable: true
                      properties:
                        inputs:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          description: Values for its inputs. Text is a template, as a prompt is.
                          nullable: true
                          type: object
                        name:
                          description: 'A Pipeline of the same namespace with `template: true`.'
                          type: string
                      required:
                      - name
                      type: object
                    prompt:
                      description: 'A Jinja template: an agent''s task, the script of a `shell` or `python` node, or a gate''s question.'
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
                    when:
                      description: A Jinja expression. The node is skipped unless it holds.
                      type: string
                  required:
                  - id
                  type: object
                  x-kubernetes-validations:
                  - message: '`schedule` needs a target whose `kind` is `local`'
                    rule: '!has(self.schedule) || self.?target.?kind.orValue(''local'') == ''local'''
                  - message: '`prompt` is required'
                    rule: has(self.prompt) || has(self.pipeline)
                maxItems: 65536
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: each node needs an `id` of its own
                  rule: 'size(self) > 250 || size(self.transformMapEntry(i, n, {n.id: i})) == size(self)'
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
              optimizeNodes:
                description: The nodes that the optimizer may change. Defaults to those that call a model, so scripts are fixed.
                items:
                  type: string
                minItems: 1
                type: array
              optimizer:
                description: The agent that edits the graph between rounds. Its settings come from the defaults.
                enum:
                - codex
                - claude
                - kimi
                - pi
                - builtin
                - null
                type: string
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
              scratchboard:
                description: Collects lines of output that begin with `SCRATCHBOARD:` in a file that every node can read.
                type: boolean
              suspend:
                description: Holds new launches and lets running nodes finish. An edit takes effect in the current run.
                type: boolean
              template:
                description: True makes it a workflow for an Agentiflow or another Pipeline to start. It never runs by itself.
                type: boolean
              title:
                description: What templates see as `pipeline.name`. Defaults to `metadata.name`.
                type: string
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
              useWorktree:
                description: Gives each attempt a private copy of the working directory, and keeps its changes as a patch.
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
                description: Where nodes run, relative to `workspace` or, without one, to the manifest.
                type: string
              workspace:
                description: The files that nodes work on. Without it, local mode works in `workingDir` and a cluster starts empty.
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
            - nodes
            type: object
            x-kubernetes-validations:
            - fieldPath: .workingDir
              message: must be a relative path that stays inside `workspace`
              rule: '!has(self.workspace) || !has(self.workingDir) || !self.workingDir.matches(''^(/|[.][.](/|$))'')'
            - fieldPath: .workers.replicas
              message: more than 1 needs `workspace.claimName` or `workspace.readOnly`, so that all see the same files
              rule: self.?workers.?replicas.orValue(1) == 1 || self.?workspace.?claimName.hasValue() || self.?workspace.?readOnly.orValue(false)
            - fieldPath: .nodes
              message: '`agent` is required'
              messageExpression: '''node `%s`: `agent` is required''.format([self.nodes.filter(n, !has(n.agent))[0].id])'
              rule: has(self.nodeDefaults) && has(self.nodeDefaults.agent) || size(self.nodes) > 250 || !self.nodes.exists(n, !has(n.agent))
            - fieldPath: .nodes
              message: '`shellInit`, `shellLogin` and `shellInteractive` need `shell`, such as `shell: bash`'
              messageExpression: '''node `%s`: `shellInit`, `shellLogin` and `shellInteractive` need `shell`, such as `shell: bash`''.format([self.nodes.filter(n, has(n.target) && !has(n.target.shell) && !has(n.target.bootstrap) && (n.target.?shellLogin.orValue(false) || n.target.?shellInteractive.orValue(false) || has(n.target.shellInit) && size(n.target.shellInit) > 0))[0].id])'
              rule: has(self.localTargetDefaults) || has(self.agentDefaults) || has(self.nodeDefaults) && has(self.nodeDefaults.target) || size(self.nodes) > 250 || !self.nodes.exists(n, has(n.target) && !has(n.target.shell) && !has(n.target.bootstrap) && (n.target.?shellLogin.orValue(false) || n.target.?shellInteractive.orValue(false) || has(n.target.shellInit) && size(n.target.shellInit) > 0))
            - fieldPath: .nodes
              message: '`dind` needs `privileged: true`'
              messageExpression: '''node `%s`: `dind` needs `privileged: true`''.format([self.nodes.filter(n, has(n.target) && n.target.?dind.orValue(false) && !n.target.?privileged.orValue(false))[0].id])'
              rule: has(self.agentDefaults) || has(self.nodeDefaults) && has(self.nodeDefaults.target) || size(self.nodes) > 250 || !self.nodes.exists(n, has(n.target) && n.target.?dind.orValue(false) && !n.target.?privileged.orValue(false))
            - fieldPath: .nodes
              message: '`image` is required when `kind` is `container`'
              messageExpression: '''node `%s`: `image` is required when `kind` is `container`''.format([self.nodes.filter(n, has(n.target) && has(n.target.kind) && n.target.kind == ''container'' && !has(n.target.image))[0].id])'
              rule: has(self.agentDefaults) || has(self.nodeDefaults) && has(self.nodeDefaults.target) || size(self.nodes) > 250 || !self.nodes.exists(n, has(n.target) && has(n.target.kind) && n.target.kind == 'container' && !has(n.target.image))
            - fieldPath: .nodes
              message: codex cannot use this `provider`, which does not serve the Responses API
              messageExpression: '''node `%s`: codex cannot use this `provider`, which does not serve the Responses API''.format([self.nodes.filter(n, has(n.provider) && n.provider.?name.orValue('''') in [''kimi'',''moonshot'',''moonshot-ai''] && n.?agent.orValue('''') == ''codex'' && !has(n.provider.baseUrl) && !has(n.provider.env) && !has(n.env))[0].id])'
              rule: has(self.nodeDefaults) || has(self.agentDefaults) || size(self.nodes) > 250 || !self.nodes.exists(n, has(n.provider) && n.provider.?name.orValue('') in ['kimi','moonshot','moonshot-ai'] && n.?agent.orValue('') == 'codex' && !has(n.provider.baseUrl) && !has(n.provider.env) && !has(n.env))
            - fieldPath: .budget
              message: cannot be set in a workflow, which takes it from the run that starts it
              rule: '!self.?template.orValue(false) || !has(self.budget)'
            - fieldPath: .workspace
              message: cannot be set in a workflow, which takes it from the run that starts it
              rule: '!self.?template.orValue(false) || !has(self.workspace)'
            - fieldPath: .workers
              message: cannot be set in a workflow, which takes it from the run that starts it
              rule: '!self.?template.orValue(false) || !has(self.workers)'
            - fieldPath: .workingDir
              message: cannot be set in a workflow, which takes it from the run that starts it
              rule: '!self.?template.orValue(false) || !has(self.workingDir)'
            - fieldPath: .trigger
              message: cannot be set in a workflow, which takes it from the run that starts it
              rule: '!self.?template.orValue(false) || !has(self.trigger)'
            - fieldPath: .report
              message: cannot be set in a workflow, which takes it from the run that starts it
              rule: '!self.?template.orValue(false) || !has(self.report)'
            - fieldPath: .notify
              message: cannot be set in a workflow, which takes it from the run that starts it
              rule: '!self.?template.orValue(false) || !has(self.notify)'
            - fieldPath: .workspace.git.url
              message: is required
              rule: '!self.?workspace.?git.hasValue() || has(self.workspace.git.url) || self.?trigger.?repositories.hasValue()'
            - fieldPath: .trigger.git
              message: needs `workspace.git` or `trigger.repositories`
              rule: '!self.?trigger.?git.hasValue() || self.?workspace.?git.hasValue() || self.?trigger.?repositories.hasValue()'
            - fieldPath: .nodeDefaults.agent
              message: must be `codex`, `claude`, `kimi`, `pi`, `builtin`, `shell`, `python`, `sync`, `approval` or `pipeline`
              rule: '!has(self.nodeDefaults) || !has(self.nodeDefaults.agent) || self.nodeDefaults.agent.trim() in [''codex'',''claude'',''kimi'',''pi'',''builtin'',''shell'',''python'',''sync'',''approval'',''pipeline''] || self.nodeDefaults.agent.contains(''{{'') || size(self.nodes) > 250 || self.nodes.all(n, has(n.agent))'
            - fieldPath: .nodeDefaults.tools
              message: must be `read_only` or `read_write`
              rule: '!has(self.nodeDefaults) || !has(self.nodeDefaults.tools) || self.nodeDefaults.tools.trim() in [''read_only'',''read_write''] || self.nodeDefaults.tools.contains(''{{'') || has(self.agentDefaults) || size(self.nodes) > 250 || self.nodes.all(n, has(n.tools))'
            - fieldPath: .nodeDefaults.capture
              message: must be `final` or `trace`
              rule: '!has(self.nodeDefaults) || !has(self.nodeDefaults.capture) || self.nodeDefaults.capture.trim() in [''final'',''trace''] || self.nodeDefaults.capture.contains(''{{'') || has(self.agentDefaults) || size(self.nodes) > 250 || self.nodes.all(n, has(n.capture))'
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
            type: object
        required:
        - spec
        title: Pipeline
        type: object
        x-kubernetes-validations:
        - message: '`metadata.name` must be at most 63 characters'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
