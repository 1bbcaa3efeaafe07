apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rollouts.kuberik.com
spec:
  group: kuberik.com
  names:
    kind: Rollout
    plural: rollouts
    singular: rollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.history[0].version.tag
      name: Version
      type: string
    - jsonPath: .status.history[0].bakeStatus
      name: Bake
      type: string
    - jsonPath: .status.releaseCandidates[0].tag
      name: Next
      type: string
    - jsonPath: .status.conditions[?(@.type=="GatesPassing")].reason
      name: Gates
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Takes releases from a Flux ImagePolicy through gates into Flux objects, and
          bakes each one.
        properties:
          spec:
            description: Where releases come from and how each is judged.
            properties:
              availableReleasesMinCount:
                default: 30
                description: How many of the newest releases are never pruned from status.availableReleases.
                format: int32
                minimum: 1.0
                type: integer
              availableReleasesRetentionDays:
                default: 7
                description: >-
                  Releases that were built within this number of days are never pruned from
                  status.availableReleases.
                format: int32
                minimum: 1.0
                type: integer
              bakeTime:
                description: >-
                  How long a release must stay free of errors once its checks are healthy, such
                  as `30m`.
                nullable: true
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              deployTimeout:
                description: >-
                  How long the checks may take to become healthy after a deployment. Absent means
                  no limit.
                nullable: true
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              healthCheckSelector:
                description: Selects the HealthChecks that hold deployments and decide whether a bake passes.
                nullable: true
                properties:
                  namespaceSelector:
                    description: Selects the namespaces to look in. The default is the Rollout's own namespace.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  selector:
                    description: >-
                      Selects HealthChecks by their labels. If absent it selects none, and `{}`
                      selects all.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                type: object
              releasesImagePolicy:
                description: The Flux ImagePolicy whose latest tag is the newest release.
                properties:
                  name:
                    default: ""
                    description: The object's name.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              versionHistoryLimit:
                default: 10
                description: How many deployments the history keeps.
                format: int32
                minimum: 1.0
                type: integer
              wantedVersion:
                description: Deploys this tag and stays on it, regardless of gates, health checks and bakes.
                nullable: true
                type: string
            required:
            - releasesImagePolicy
            type: object
          status:
            description: The Rollout's known releases, its gates and its deployments.
            nullable: true
            properties:
              artifactType:
                description: The media type of the latest release.
                nullable: true
                type: string
              availableReleases:
                description: The known releases, in the order in which they were first seen.
                items:
                  description: A tag, and what its manifest says about it.
                  properties:
                    created:
                      description: The manifest's annotation `org.opencontainers.image.created`.
                      format: date-time
                      nullable: true
                      type: string
                    digest:
                      description: The digest that the ImagePolicy gave when the tag was first seen.
                      nullable: true
                      type: string
                    revision:
                      description: The manifest's annotation `org.opencontainers.image.revision`.
                      nullable: true
                      type: string
                    tag:
                      description: The release's tag. Fairlead never interprets it as a version.
                      type: string
                    version:
                      description: The manifest's annotation `org.opencontainers.image.version`.
                      nullable: true
                      type: string
                  required:
                  - tag
                  type: object
                type: array
              conditions:
                description: |-
                  The conditions `Ready`, `ReleasesUpdated`, `GatesPassing`, `DeploymentBlocked`, `BakeInterrupted` and
                  `BakeFailureDisabled`.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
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
              description:
                description: The latest release's description.
                nullable: true
                type: string
              gatedReleaseCandidates:
                description: The candidates that every passing gate allows.
                items:
                  description: A tag, and what its manifest says about it.
                  properties:
                    created:
                      description: The manifest's annotation `org.opencontainers.image.created`.
                      format: date-time
                      nullable: true
                      type: string
                    digest:
                      description: The digest that the ImagePolicy gave when the tag was first seen.
                      nullable: true
                      type: string
                    revision:
                      description: The manifest's annotation `org.opencontainers.image.revision`.
                      nullable: true
                      type: string
                    tag:
                      description: The release's tag. Fairlead never interprets it as a version.
                      type: string
                    version:
                      description: The manifest's annotation `org.opencontainers.image.version`.
                      nullable: true
                      type: string
                  required:
                  - tag
                  type: object
                type: array
              gates:
                description: The Rollout's gates, and the effect of each.
                items:
                  description: What one gate does to the candidates.
                  properties:
                    allowedVersions:
                      description: The gate's `spec.allowedVersions`, if the gate is passing.
                      items:
                        type: string
                      type: array
                    bypassGates:
                      description: Whether the annotation rollout.kuberik.com/bypass-gates overrides the gate.
                      type: boolean
                    message:
                      description: The gate's effect, for people to read.
                      nullable: true
                      type: string
                    name:
                      description: The gate's name.
                      type: string
                    passing:
                      description: The gate's `spec.passing`.
                      nullable: true
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
              history:
                description: The latest deployments, the newest first.
                items:
                  description: One deployment and its bake.
                  properties:
                    bakeEndTime:
                      description: When the bake passed, failed or was cancelled.
                      format: date-time
                      nullable: true
                      type: string
                    bakeStartTime:
                      description: When the bake began, which is once every health check was healthy.
                      format: date-time
                      nullable: true
                      type: string
                    bakeStatus:
                      description: "The bake's state: `Deploying`, `InProgress`, `Succeeded`, `Failed` or `Cancelled`."
                      nullable: true
                      type: string
                    bakeStatusMessage:
                      description: The bake's state, for people to read.
                      nullable: true
                      type: string
                    failedHealthChecks:
                      description: The health checks that failed the bake.
                      items:
                        description: A check that failed a bake.
                        properties:
                          message:
                            description: The HealthCheck's message, or what the bake was still waiting for.
                            nullable: true
                            type: string
                          name:
                            description: The HealthCheck's name.
                            type: string
                          namespace:
                            description: The HealthCheck's namespace.
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      type: array
                    id:
                      description: The deployment's sequence number.
                      format: int64
                      nullable: true
                      type: integer
                    lastRetryTimestamp:
                      description: When the bake was last started over.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why the release was deployed.
                      nullable: true
                      type: string
                    timestamp:
                      description: When the release was written to the Flux objects.
                      format: date-time
                      type: string
                    triggeredBy:
                      description: Who asked for the deployment.
                      nullable: true
                      properties:
                        kind:
                          description: User for a person, or System for the controller.
                          enum:
                          - User
                          - System
                          type: string
                        name:
                          description: >-
                            The name, as it was given. It is not verified, so rely on the audit log for
                            proof.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    version:
                      description: The release that was deployed.
                      properties:
                        created:
                          description: The manifest's annotation `org.opencontainers.image.created`.
                          format: date-time
                          nullable: true
                          type: string
                        digest:
                          description: The digest that the ImagePolicy gave when the tag was first seen.
                          nullable: true
                          type: string
                        revision:
                          description: The manifest's annotation `org.opencontainers.image.revision`.
                          nullable: true
                          type: string
                        tag:
                          description: The release's tag. Fairlead never interprets it as a version.
                          type: string
                        version:
                          description: The manifest's annotation `org.opencontainers.image.version`.
                          nullable: true
                          type: string
                      required:
                      - tag
                      type: object
                  required:
                  - timestamp
                  - version
                  type: object
                type: array
              releaseCandidates:
                description: The releases that came after the deployed one, the newest first.
                items:
                  description: A tag, and what its manifest says about it.
                  properties:
                    created:
                      description: The manifest's annotation `org.opencontainers.image.created`.
                      format: date-time
                      nullable: true
                      type: string
                    digest:
                      description: The digest that the ImagePolicy gave when the tag was first seen.
                      nullable: true
                      type: string
                    revision:
                      description: The manifest's annotation `org.opencontainers.image.revision`.
                      nullable: true
                      type: string
                    tag:
                      description: The release's tag. Fairlead never interprets it as a version.
                      type: string
                    version:
                      description: The manifest's annotation `org.opencontainers.image.version`.
                      nullable: true
                      type: string
                  required:
                  - tag
                  type: object
                type: array
              source:
                description: The address of the source code, from the latest release's manifest.
                nullable: true
                type: string
              title:
                description: The latest release's title.
                nullable: true
                type: string
            type: object
        title: Rollout
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutgates.kuberik.com
spec:
  group: kuberik.com
  names:
    kind: RolloutGate
    plural: rolloutgates
    singular: rolloutgate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.rolloutRef.name
      name: Rollout
      type: string
    - jsonPath: .spec.passing
      name: Passing
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Blocks or narrows the automatic deployments of one Rollout.
        properties:
          spec:
            description: The rollout that a gate holds, and the releases that it lets through.
            properties:
              allowedVersions:
                description: >-
                  The only tags that may pass. If absent, every tag may pass. An empty list
                  allows none.
                items:
                  type: string
                nullable: true
                type: array
              passing:
                default: true
                description: Whether the gate is open. A closed gate blocks every automatic deployment.
                type: boolean
              rolloutRef:
                description: The Rollout or FleetRollout that the gate holds.
                properties:
                  name:
                    default: ""
                    description: The object's name.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
            required:
            - rolloutRef
            type: object
          status:
            description: A gate reports nothing. Its effect shows in the Rollout's status.
            nullable: true
            type: object
        title: Definition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: healthchecks.kuberik.com
spec:
  group: kuberik.com
  names:
    kind: HealthCheck
    plural: healthchecks
    singular: healthcheck
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.class
      name: Class
      type: string
    - jsonPath: .status.status
      name: Status
      type: string
    - jsonPath: .status.lastChangeTime
      name: Changed
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One health signal, which Rollouts select to hold deployments and to judge bakes.
        properties:
          spec:
            description: Names the controller that reports on the check.
            properties:
              class:
                description: >-
                  Selects the controller that writes the status. Fairlead handles the class
                  `kustomization`.
                nullable: true
                type: string
            type: object
          status:
            description: The latest report.
            nullable: true
            properties:
              lastChangeTime:
                description: >-
                  When `status` last changed. Only a change after a deployment counts as evidence
                  about that deployment.
                format: date-time
                nullable: true
                type: string
              lastErrorTime:
                description: >-
                  When the latest failure began. A failure that began after a deployment fails
                  that deployment's bake.
                format: date-time
                nullable: true
                type: string
              message:
                description: The reason for `status`, for people to read.
                nullable: true
                type: string
              status:
                description: "`Healthy`, `Unhealthy` or `Pending`."
                nullable: true
                type: string
            type: object
        title: Definition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutschedules.kuberik.com
spec:
  group: kuberik.com
  names:
    kind: RolloutSchedule
    plural: rolloutschedules
    singular: rolloutschedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .status.active
      name: Active
      type: boolean
    - jsonPath: .status.matchingRollouts
      name: Matching
      type: integer
    - jsonPath: .status.nextTransition
      name: Changes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Opens and closes a gate on Rollouts in its namespace by the clock.
        properties:
          spec:
            description: When the selected Rollouts may deploy.
            properties:
              action:
                default: Deny
                description: >-
                  Allow permits deployments only while the schedule is active. Deny permits them
                  only while it is not.
                enum:
                - Allow
                - Deny
                type: string
              rolloutSelector:
                description: Selects rollouts by their labels. `{}` selects all.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              rules:
                description: >-
                  The schedule is active while any of these rules matches. At most 1,000 rules
                  are allowed.
                items:
                  description: >-
                    A recurring window of time. The rule matches when every field that is set
                    matches.
                  properties:
                    dateRange:
                      description: The dates on which the window opens.
                      nullable: true
                      properties:
                        end:
                          description: The last date, as `YYYY-MM-DD`.
                          pattern: ^\d{4}-\d{2}-\d{2}$
                          type: string
                        start:
                          description: The first date, as `YYYY-MM-DD`.
                          pattern: ^\d{4}-\d{2}-\d{2}$
                          type: string
                      required:
                      - end
                      - start
                      type: object
                    daysOfWeek:
                      description: The days on which the window opens. Absent or empty means every day.
                      items:
                        description: A day of the week.
                        enum:
                        - Monday
                        - Tuesday
                        - Wednesday
                        - Thursday
                        - Friday
                        - Saturday
                        - Sunday
                        type: string
                      type: array
                    name:
                      description: The name that `status.activeRules` shows for this rule.
                      nullable: true
                      type: string
                    timeRange:
                      description: >-
                        The window's hours. It runs past midnight unless `end` is after `start`. The
                        default is all day.
                      nullable: true
                      properties:
                        end:
                          description: The first minute after the window, as `HH:MM`.
                          pattern: ^([01]\d|2[0-3]):[0-5]\d$
                          type: string
                        start:
                          description: The first minute of the window, as `HH:MM`.
                          pattern: ^([01]\d|2[0-3]):[0-5]\d$
                          type: string
                      required:
                      - end
                      - start
                      type: object
                  type: object
                minItems: 1
                type: array
              timezone:
                default: UTC
                description: The IANA time zone whose wall clock the rules follow.
                type: string
            required:
            - rolloutSelector
            - rules
            type: object
          status:
            description: A schedule's current state.
            nullable: true
            properties:
              active:
                description: Whether any rule matches now.
                type: boolean
              activeRules:
                description: The names of the rules that match now.
                items:
                  type: string
                type: array
              conditions:
                description: >-
                  The condition `Ready`, which is false if the schedule is invalid or its gates
                  cannot be written.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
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
              managedGates:
                description: The RolloutGates that the schedule manages.
                items:
                  type: string
                type: array
              matchingRollouts:
                description: How many Rollouts the schedule selects.
                format: int64
                type: integer
              nextTransition:
                description: When `active` next changes, if it ever does.
                format: date-time
                nullable: true
                type: string
            type: object
        title: RolloutSchedule
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterrolloutschedules.kuberik.com
spec:
  group: kuberik.com
  names:
    kind: ClusterRolloutSchedule
    plural: clusterrolloutschedules
    singular: clusterrolloutschedule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .status.active
      name: Active
      type: boolean
    - jsonPath: .status.matchingRollouts
      name: Matching
      type: integer
    - jsonPath: .status.nextTransition
      name: Changes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Opens and closes a gate on Rollouts across namespaces by the clock.
        properties:
          spec:
            description: When the selected Rollouts of the selected namespaces may deploy.
            properties:
              action:
                default: Deny
                description: >-
                  Allow permits deployments only while the schedule is active. Deny permits them
                  only while it is not.
                enum:
                - Allow
                - Deny
                type: string
              namespaceSelector:
                description: Selects namespaces by their labels. The default is all namespaces.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              rolloutSelector:
                description: Selects rollouts by their labels. `{}` selects all.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              rules:
                description: >-
                  The schedule is active while any of these rules matches. At most 1,000 rules
                  are allowed.
                items:
                  description: >-
                    A recurring window of time. The rule matches when every field that is set
                    matches.
                  properties:
                    dateRange:
                      description: The dates on which the window opens.
                      nullable: true
                      properties:
                        end:
                          description: The last date, as `YYYY-MM-DD`.
                          pattern: ^\d{4}-\d{2}-\d{2}$
                          type: string
                        start:
                          description: The first date, as `YYYY-MM-DD`.
                          pattern: ^\d{4}-\d{2}-\d{2}$
                          type: string
                      required:
                      - end
                      - start
                      type: object
                    daysOfWeek:
                      description: The days on which the window opens. Absent or empty means every day.
                      items:
                        description: A day of the week.
                        enum:
                        - Monday
                        - Tuesday
                        - Wednesday
                        - Thursday
                        - Friday
                        - Saturday
                        - Sunday
                        type: string
                      type: array
                    name:
                      description: The name that `status.activeRules` shows for this rule.
                      nullable: true
                      type: string
                    timeRange:
                      description: >-
                        The window's hours. It runs past midnight unless `end` is after `start`. The
                        default is all day.
                      nullable: true
                      properties:
                        end:
                          description: The first minute after the window, as `HH:MM`.
                          pattern: ^([01]\d|2[0-3]):[0-5]\d$
                          type: string
                        start:
                          description: The first minute of the window, as `HH:MM`.
                          pattern: ^([01]\d|2[0-3]):[0-5]\d$
                          type: string
                      required:
                      - end
                      - start
                      type: object
                  type: object
                minItems: 1
                type: array
              timezone:
                default: UTC
                description: The IANA time zone whose wall clock the rules follow.
                type: string
            required:
            - rolloutSelector
            - rules
            type: object
          status:
            description: A schedule's current state.
            nullable: true
            properties:
              active:
                description: Whether any rule matches now.
                type: boolean
              activeRules:
                description: The names of the rules that match now.
                items:
                  type: string
                type: array
              conditions:
                description: >-
                  The condition `Ready`, which is false if the schedule is invalid or its gates
                  cannot be written.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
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
              managedGates:
                description: The RolloutGates that the schedule manages.
                items:
                  type: string
                type: array
              matchingRollouts:
                description: How many Rollouts the schedule selects.
                format: int64
                type: integer
              nextTransition:
                description: When `active` next changes, if it ever does.
                format: date-time
                nullable: true
                type: string
            type: object
        title: ClusterRolloutSchedule
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: classifiers.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: Classifier
    plural: classifiers
    singular: classifier
  scope: Cluster
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for ClassifierSpec via `CustomResource`
        properties:
          spec:
            description: Says whether a cluster is of a certain class.
            properties:
              classifierLabels:
                description: The labels that the management cluster gives a matching cluster.
                items:
                  description: A label for a cluster.
                  properties:
                    key:
                      description: The label's key.
                      type: string
                    value:
                      description: The label's value.
                      type: string
                  required:
                  - key
                  - value
                  type: object
                type: array
              deployedResourceConstraint:
                description: Objects that must exist in the cluster.
                nullable: true
                properties:
                  aggregatedClassification:
                    description: |-
                      A Lua script whose function `evaluate` is given the selected objects as `resources`, and returns `{matching
                      = BOOLEAN}`.
                    type: string
                  resourceSelectors:
                    description: >-
                      Selects the objects. Without aggregatedClassification, each selector must match
                      at least one object.
                    items:
                      description: Selects objects of one kind. An object must pass every filter that is set.
                      properties:
                        evaluate:
                          description: >-
                            A Lua script whose function `evaluate` is given each object as `obj`, and
                            returns `{matching = BOOLEAN}`.
                          type: string
                        evaluateCEL:
                          description: |-
                            CEL rules, in which the object is `resource`.
                            An object is selected if any rule or the Lua script accepts it.
                          items:
                            description: A CEL expression. Anything but `true`, an error included, counts as false.
                            properties:
                              name:
                                description: The name that Events use for this rule.
                                type: string
                              rule:
                                description: >-
                                  The CEL expression. Any result other than `true`, including an error, counts as
                                  false.
                                type: string
                            required:
                            - name
                            - rule
                            type: object
                          type: array
                        group:
                          description: The API group, which is empty for the core group.
                          type: string
                        kind:
                          description: The objects' kind. A kind that the cluster does not serve selects nothing.
                          minLength: 1
                          type: string
                        labelFilters:
                          description: Conditions on single labels.
                          items:
                            description: A condition on one label.
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operation:
                                description: How the label is tested. `Different` is also true if the label is absent.
                                enum:
                                - Equal
                                - Different
                                - Has
                                - DoesNotHave
                                type: string
                              value:
                                description: The value that the label is compared with.
                                type: string
                            required:
                            - key
                            - operation
                            type: object
                          type: array
                        name:
                          description: Selects only objects with this name.
                          type: string
                        namespace:
                          description: Selects only objects in this namespace.
                          type: string
                        selector:
                          description: A standard label selector.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        version:
                          description: The API version.
                          type: string
                      required:
                      - group
                      - kind
                      - version
                      type: object
                    type: array
                required:
                - resourceSelectors
                type: object
              kubernetesVersionConstraints:
                description: Constraints on the API server's version, all of which must hold.
                items:
                  description: A comparison of the cluster's version with another.
                  properties:
                    comparison:
                      description: How the cluster's version must compare with `version`.
                      enum:
                      - Equal
                      - NotEqual
                      - GreaterThan
                      - LessThan
                      - GreaterThanOrEqualTo
                      - LessThanOrEqualTo
                      type: string
                    version:
                      description: The version to compare with, such as `1.29.3`, or `1.29` for the whole series.
                      type: string
                  required:
                  - comparison
                  - version
                  type: object
                type: array
            required:
            - classifierLabels
            type: object
          status:
            nullable: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
        title: ClassifierDefinition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: classifierreports.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: ClassifierReport
    plural: classifierreports
    singular: classifierreport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.match
      name: Match
      type: boolean
    - jsonPath: .status.phase
      name: Phase
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for ClassifierReportSpec via `CustomResource`
        properties:
          spec:
            description: Whether a cluster matches a Classifier.
            properties:
              classifierName:
                description: The Classifier's name.
                type: string
              clusterName:
                description: The name of the cluster's object in the management cluster.
                type: string
              clusterNamespace:
                description: The namespace of the cluster's object in the management cluster.
                type: string
              clusterType:
                description: "`Capi` or `Sveltos`."
                type: string
              match:
                description: Whether the cluster matches.
                type: boolean
            required:
            - classifierName
            - clusterName
            - clusterNamespace
            - clusterType
            - match
            type: object
          status:
            description: >-
              The state of a ClassifierReport's delivery, and the labels that resulted from
              it.
            nullable: true
            properties:
              agentFailureMessage:
                description: >-
                  Why the agent cannot update the report. The spec then holds the last good
                  result.
                nullable: true
                type: string
              deploymentStatus:
                description: Set by Sveltos.
                nullable: true
                type: string
              failureMessage:
                description: Why the management cluster could not act on the report.
                nullable: true
                type: string
              hash:
                description: Set by Sveltos.
                format: byte
                nullable: true
                type: string
              managedLabels:
                description: The keys of the cluster's labels that this Classifier owns.
                items:
                  type: string
                type: array
              phase:
                description: >-
                  The agent sets `WaitingForDelivery`, and whoever delivers the report sets
                  `Processed`.
                enum:
                - WaitingForDelivery
                - Delivering
                - Processed
                - null
                nullable: true
                type: string
              unmanagedLabels:
                description: The labels that this Classifier asks for, but that another Classifier owns.
                items:
                  description: A label that a Classifier could not set.
                  properties:
                    failureMessage:
                      description: Why the label could not be set.
                      nullable: true
                      type: string
                    key:
                      description: The label's key.
                      type: string
                  required:
                  - key
                  type: object
                type: array
            type: object
        title: ClassifierReportDefinition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: healthchecks.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: HealthCheck
    plural: healthchecks
    singular: healthcheck
  scope: Cluster
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for HealthCheckSpec via `CustomResource`
        properties:
          spec:
            description: Judges the health of objects with a script.
            properties:
              collectResources:
                default: false
                description: Copies each judged object into the report.
                type: boolean
              evaluateHealth:
                description: |-
                  A Lua script whose function `evaluate` is given the selected objects as `resources`, and returns `{resources
                  = {{resource = OBJECT, status = "Healthy", message = TEXT}, ...}}`.
                minLength: 1
                type: string
              evaluateIndependently:
                default: true
                description: "Has no effect: the script is always called once, with every object."
                type: boolean
              flapping:
                description: Keeps an object out of the report while it has been unhealthy only briefly.
                nullable: true
                properties:
                  consecutiveEvaluations:
                    default: 0
                    description: >-
                      How many evaluations in a row, 10 s apart, must find an object unhealthy before
                      it is reported.
                    format: int32
                    type: integer
                type: object
              resourceSelectors:
                description: The objects to judge.
                items:
                  description: Selects objects of one kind. An object must pass every filter that is set.
                  properties:
                    evaluate:
                      description: >-
                        A Lua script whose function `evaluate` is given each object as `obj`, and
                        returns `{matching = BOOLEAN}`.
                      type: string
                    evaluateCEL:
                      description: |-
                        CEL rules, in which the object is `resource`.
                        An object is selected if any rule or the Lua script accepts it.
                      items:
                        description: A CEL expression. Anything but `true`, an error included, counts as false.
                        properties:
                          name:
                            description: The name that Events use for this rule.
                            type: string
                          rule:
                            description: >-
                              The CEL expression. Any result other than `true`, including an error, counts as
                              false.
                            type: string
                        required:
                        - name
                        - rule
                        type: object
                      type: array
                    group:
                      description: The API group, which is empty for the core group.
                      type: string
                    kind:
                      description: The objects' kind. A kind that the cluster does not serve selects nothing.
                      minLength: 1
                      type: string
                    labelFilters:
                      description: Conditions on single labels.
                      items:
                        description: A condition on one label.
                        properties:
                          key:
                            description: The label's key.
                            type: string
                          operation:
                            description: How the label is tested. `Different` is also true if the label is absent.
                            enum:
                            - Equal
                            - Different
                            - Has
                            - DoesNotHave
                            type: string
                          value:
                            description: The value that the label is compared with.
                            type: string
                        required:
                        - key
                        - operation
                        type: object
                      type: array
                    name:
                      description: Selects only objects with this name.
                      type: string
                    namespace:
                      description: Selects only objects in this namespace.
                      type: string
                    selector:
                      description: A standard label selector.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: >-
                            matchExpressions is a list of label selector requirements. The requirements are
                            ANDed.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: >-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                            "key", the operator is "In", and the values array contains only "value". The
                            requirements are ANDed.
                          type: object
                      type: object
                    version:
                      description: The API version.
                      type: string
                  required:
                  - group
                  - kind
                  - version
                  type: object
                type: array
            required:
            - evaluateHealth
            - resourceSelectors
            type: object
        title: HealthCheckDefinition
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: healthcheckreports.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: HealthCheckReport
    plural: healthcheckreports
    singular: healthcheckreport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for HealthCheckReportSpec via `CustomResource`
        properties:
          spec:
            description: What a HealthCheck found in a cluster.
            properties:
              clusterName:
                description: The name of the cluster's object in the management cluster.
                type: string
              clusterNamespace:
                description: The namespace of the cluster's object in the management cluster.
                type: string
              clusterType:
                description: "`Capi` or `Sveltos`."
                type: string
              healthCheckName:
                description: The HealthCheck's name.
                type: string
              resourceStatuses:
                description: The health of each object, in the order that the script returned.
                items:
                  description: One object's health.
                  properties:
                    healthStatus:
                      description: The object's health, according to the script.
                      enum:
                      - Healthy
                      - Progressing
                      - Degraded
                      - Suspended
                      type: string
                    message:
                      description: The script's reason.
                      type: string
                    objectRef:
                      description: The object that was judged.
                      properties:
                        apiVersion:
                          description: API version of the referent.
                          type: string
                        fieldPath:
                          description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                          type: string
                        kind:
                          description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                          type: string
                        name:
                          description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                          type: string
                        namespace:
                          description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                          type: string
                        resourceVersion:
                          description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                          type: string
                        uid:
                          description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                          type: string
                      type: object
                    resource:
                      description: With collectResources, the object's JSON.
                      format: byte
                      nullable: true
                      type: string
                  required:
                  - healthStatus
                  - objectRef
                  type: object
                type: array
            required:
            - clusterName
            - clusterNamespace
            - clusterType
            - healthCheckName
            type: object
          status:
            description: The state of a report's delivery.
            nullable: true
            properties:
              agentFailureMessage:
                description: >-
                  Why the agent cannot update the report. The spec then holds the last good
                  result.
                nullable: true
                type: string
              failureMessage:
                description: Why the management cluster could not act on the report.
                nullable: true
                type: string
              phase:
                description: >-
                  The agent sets `WaitingForDelivery`, and whoever delivers the report sets
                  `Processed`.
                enum:
                - WaitingForDelivery
                - Delivering
                - Processed
                - null
                nullable: true
                type: string
            type: object
        title: HealthCheckReportDefinition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: eventsources.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: EventSource
    plural: eventsources
    singular: eventsource
  scope: Cluster
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for EventSourceSpec via `CustomResource`
        properties:
          spec:
            description: Lists objects, and collects CloudEvents.
            properties:
              aggregatedSelection:
                description: |-
                  A Lua script whose function `evaluate` is given the selected objects as `resources`, and returns the objects
                  to list instead, as `{resources = {OBJECT, ...}}`.
                type: string
              collectResources:
                default: false
                description: Copies each listed object into the report.
                type: boolean
              messagingMatchCriteria:
                description: >-
                  A CloudEvent from NATS or JetStream is collected if it matches any of these
                  entries.
                items:
                  description: >-
                    Regular expressions for a CloudEvent's fields. All must match, and an empty one
                    matches anything.
                  properties:
                    cloudEventSource:
                      description: A regular expression for the event's `source`.
                      type: string
                    cloudEventSubject:
                      description: A regular expression for the event's `subject`.
                      type: string
                    cloudEventType:
                      description: A regular expression for the event's `type`.
                      type: string
                    subject:
                      description: >-
                        A regular expression for the NATS subject, or for the name of the subscription
                        or stream.
                      type: string
                  type: object
                type: array
              resourceSelectors:
                description: The objects to list.
                items:
                  description: Selects objects of one kind. An object must pass every filter that is set.
                  properties:
                    evaluate:
                      description: >-
                        A Lua script whose function `evaluate` is given each object as `obj`, and
                        returns `{matching = BOOLEAN}`.
                      type: string
                    evaluateCEL:
                      description: |-
                        CEL rules, in which the object is `resource`.
                        An object is selected if any rule or the Lua script accepts it.
                      items:
                        description: A CEL expression. Anything but `true`, an error included, counts as false.
                        properties:
                          name:
                            description: The name that Events use for this rule.
                            type: string
                          rule:
                            description: >-
                              The CEL expression. Any result other than `true`, including an error, counts as
                              false.
                            type: string
                        required:
                        - name
                        - rule
                        type: object
                      type: array
                    group:
                      description: The API group, which is empty for the core group.
                      type: string
                    kind:
                      description: The objects' kind. A kind that the cluster does not serve selects nothing.
                      minLength: 1
                      type: string
                    labelFilters:
                      description: Conditions on single labels.
                      items:
                        description: A condition on one label.
                        properties:
                          key:
                            description: The label's key.
                            type: string
                          operation:
                            description: How the label is tested. `Different` is also true if the label is absent.
                            enum:
                            - Equal
                            - Different
                            - Has
                            - DoesNotHave
                            type: string
                          value:
                            description: The value that the label is compared with.
                            type: string
                        required:
                        - key
                        - operation
                        type: object
                      type: array
                    name:
                      description: Selects only objects with this name.
                      type: string
                    namespace:
                      description: Selects only objects in this namespace.
                      type: string
                    selector:
                      description: A standard label selector.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: >-
                            matchExpressions is a list of label selector requirements. The requirements are
                            ANDed.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: >-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                            "key", the operator is "In", and the values array contains only "value". The
                            requirements are ANDed.
                          type: object
                      type: object
                    version:
                      description: The API version.
                      type: string
                  required:
                  - group
                  - kind
                  - version
                  type: object
                type: array
            type: object
        title: EventSourceDefinition
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: eventreports.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: EventReport
    plural: eventreports
    singular: eventreport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for EventReportSpec via `CustomResource`
        properties:
          spec:
            description: What an EventSource found in a cluster.
            properties:
              cloudEvents:
                description: The JSON of each CloudEvent that has not been delivered yet.
                items:
                  format: byte
                  type: string
                type: array
              clusterName:
                description: The name of the cluster's object in the management cluster.
                type: string
              clusterNamespace:
                description: The namespace of the cluster's object in the management cluster.
                type: string
              clusterType:
                description: "`Capi` or `Sveltos`."
                type: string
              eventSourceName:
                description: The EventSource's name.
                type: string
              matchingResources:
                description: The objects that match now.
                items:
                  description: >-
                    ObjectReference contains enough information to let you inspect or modify the
                    referred object.
                  properties:
                    apiVersion:
                      description: API version of the referent.
                      type: string
                    fieldPath:
                      description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                      type: string
                    kind:
                      description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                      type: string
                    name:
                      description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                      type: string
                    namespace:
                      description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                      type: string
                    resourceVersion:
                      description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                      type: string
                    uid:
                      description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                      type: string
                  type: object
                type: array
              resources:
                description: >-
                  With collectResources, the JSON of each matching object, each followed by a
                  newline and `---`.
                format: byte
                nullable: true
                type: string
            required:
            - clusterName
            - clusterNamespace
            - clusterType
            - eventSourceName
            type: object
          status:
            description: The state of a report's delivery.
            nullable: true
            properties:
              agentFailureMessage:
                description: >-
                  Why the agent cannot update the report. The spec then holds the last good
                  result.
                nullable: true
                type: string
              failureMessage:
                description: Why the management cluster could not act on the report.
                nullable: true
                type: string
              phase:
                description: >-
                  The agent sets `WaitingForDelivery`, and whoever delivers the report sets
                  `Processed`.
                enum:
                - WaitingForDelivery
                - Delivering
                - Processed
                - null
                nullable: true
                type: string
            type: object
        title: EventReportDefinition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reloaders.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: Reloader
    plural: reloaders
    singular: reloader
  scope: Cluster
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for ReloaderSpec via `CustomResource`
        properties:
          spec:
            description: Lists workloads that are to restart when their ConfigMaps or Secrets change.
            properties:
              reloaderInfo:
                description: The workloads to restart when their ConfigMaps or Secrets change.
                items:
                  description: Names a workload.
                  properties:
                    kind:
                      description: The workload's kind.
                      enum:
                      - DaemonSet
                      - Deployment
                      - StatefulSet
                      type: string
                    name:
                      description: The workload's name.
                      minLength: 1
                      type: string
                    namespace:
                      description: The workload's namespace.
                      minLength: 1
                      type: string
                    value:
                      description: Has no effect.
                      type: string
                  required:
                  - kind
                  - name
                  - namespace
                  type: object
                type: array
            type: object
        title: ReloaderDefinition
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reloaderreports.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: ReloaderReport
    plural: reloaderreports
    singular: reloaderreport
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for ReloaderReportSpec via `CustomResource`
        properties:
          spec:
            description: The workloads to restart because one ConfigMap or Secret has changed.
            properties:
              clusterName:
                description: The name of the cluster's object in the management cluster.
                type: string
              clusterNamespace:
                description: The namespace of the cluster's object in the management cluster.
                type: string
              clusterType:
                description: "`Capi` or `Sveltos`."
                type: string
              resourcesToReload:
                description: The workloads to restart.
                items:
                  description: Names a workload.
                  properties:
                    kind:
                      description: The workload's kind.
                      enum:
                      - DaemonSet
                      - Deployment
                      - StatefulSet
                      type: string
                    name:
                      description: The workload's name.
                      minLength: 1
                      type: string
                    namespace:
                      description: The workload's namespace.
                      minLength: 1
                      type: string
                    value:
                      description: Has no effect.
                      type: string
                  required:
                  - kind
                  - name
                  - namespace
                  type: object
                type: array
            required:
            - clusterName
            - clusterNamespace
            - clusterType
            type: object
          status:
            description: The state of a report's delivery.
            nullable: true
            properties:
              agentFailureMessage:
                description: >-
                  Why the agent cannot update the report. The spec then holds the last good
                  result.
                nullable: true
                type: string
              failureMessage:
                description: Why the management cluster could not act on the report.
                nullable: true
                type: string
              phase:
                description: >-
                  The agent sets `WaitingForDelivery`, and whoever delivers the report sets
                  `Processed`.
                enum:
                - WaitingForDelivery
                - Delivering
                - Processed
                - null
                nullable: true
                type: string
            type: object
        title: ReloaderReportDefinition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sveltosclusters.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: SveltosCluster
    plural: sveltosclusters
    singular: sveltoscluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .status.connectionStatus
      name: Connection
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for SveltosClusterSpec via `CustomResource`
        properties:
          spec:
            description: A managed cluster, as its management cluster knows it.
            properties:
              activeWindow:
                description: Used by Sveltos.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              consecutiveFailureThreshold:
                default: 3
                description: How many failed probes in a row set status.connectionStatus to `Down`.
                format: int64
                type: integer
              data:
                additionalProperties:
                  type: string
                description: Used by Sveltos.
                type: object
              kubeconfigKeyName:
                description: >-
                  The kubeconfig's key in the Secret. The default is `kubeconfig`, or else the
                  Secret's first key.
                type: string
              kubeconfigName:
                description: >-
                  The Secret in this namespace that holds the cluster's kubeconfig. The default
                  is `NAME-sveltos-kubeconfig`.
                type: string
              livenessChecks:
                description: Used by Sveltos.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              paused:
                description: Pauses the member, so that the cluster is left alone.
                type: boolean
              pullMode:
                default: false
                description: >-
                  Whether the cluster fetches its own configuration. Such a cluster cannot be
                  reached with a kubeconfig.
                type: boolean
              readinessChecks:
                description: Used by Sveltos.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              tokenRequestRenewalOption:
                description: |-
                  Turns on renewal of the kubeconfig's token. Its fields are `renewTokenRequestInterval`, `tokenDuration`,
                  `saName`, `saNamespace` and `kubeconfigKeyName`.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              workloadIdentity:
                description: >-
                  A cloud identity with which Sveltos reaches the cluster. Fairlead does not
                  support this.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            description: The state of the connection to a managed cluster.
            nullable: true
            properties:
              activeWindowHash:
                description: Set by Sveltos.
                format: byte
                nullable: true
                type: string
              agentLastReportTime:
                description: Set by Sveltos.
                format: date-time
                nullable: true
                type: string
              connectionFailures:
                default: 0
                description: How many probes in a row have failed.
                format: int64
                type: integer
              connectionStatus:
                description: "`Healthy` or `Down`."
                nullable: true
                type: string
              failureMessage:
                description: Why the last probe failed.
                nullable: true
                type: string
              lastReconciledTokenRequestAt:
                description: When the kubeconfig's token was last renewed.
                nullable: true
                type: string
              nextPause:
                description: Set by Sveltos.
                format: date-time
                nullable: true
                type: string
              nextUnpause:
                description: Set by Sveltos.
                format: date-time
                nullable: true
                type: string
              ready:
                description: Whether the cluster has been reached and can be configured.
                nullable: true
                type: boolean
              version:
                description: The version of the cluster's API server.
                nullable: true
                type: string
            type: object
        title: SveltosClusterDefinition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: debuggingconfigurations.lib.projectsveltos.io
spec:
  group: lib.projectsveltos.io
  names:
    kind: DebuggingConfiguration
    plural: debuggingconfigurations
    singular: debuggingconfiguration
  scope: Cluster
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Auto-generated derived type for DebuggingConfigurationSpec via `CustomResource`
        properties:
          spec:
            description: Changes how much running components log.
            properties:
              configuration:
                description: One entry for each component.
                items:
                  description: One component's verbosity.
                  properties:
                    component:
                      description: The component's name. Fairlead's agent is `SveltosAgent`.
                      type: string
                    logLevel:
                      description: |-
                        `LogLevelInfo`, `LogLevelDebug` or `LogLevelVerbose`.
                        With any other value, the component logs at its initial level.
                      type: string
                  required:
                  - component
                  type: object
                type: array
            type: object
        title: DebuggingConfigurationDefinition
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetrollouts.fairlead.dev
spec:
  group: fairlead.dev
  names:
    kind: FleetRollout
    plural: fleetrollouts
    singular: fleetrollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="InSync")].status
      name: In sync
      type: string
    - jsonPath: .status.conditions[?(@.type=="Healthy")].status
      name: Healthy
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Moves a release through waves of clusters, verifies it in each, and rolls it
          back when it fails.
        properties:
          spec:
            description: What to release, where, and how it is verified.
            properties:
              before:
                description: >-
                  Jobs that must succeed in a cluster, one after another, before its targets are
                  written.
                items:
                  description: A Job that runs before the targets are written, such as a database migration.
                  properties:
                    job:
                      description: The Job to run.
                      properties:
                        args:
                          description: Replaces the arguments of the Pod's first container.
                          items:
                            type: string
                          maxItems: 32
                          type: array
                        automountServiceAccountToken:
                          description: |-
                            Mounts a ServiceAccount token in the Pod.
                            With the release account's token, the Job can change the namespace's workloads.
                          type: boolean
                        command:
                          description: Replaces the entrypoint of the Pod's first container.
                          items:
                            type: string
                          maxItems: 32
                          type: array
                        env:
                          additionalProperties:
                            type: string
                          description: Environment variables to add to the Pod's first container.
                          type: object
                        envFrom:
                          description: >-
                            Secrets and ConfigMaps in the member whose keys become environment variables of
                            the first container.
                          items:
                            description: A source of environment variables. Set exactly one of its fields.
                            properties:
                              configMapRef:
                                description: A ConfigMap whose keys become environment variables.
                                nullable: true
                                properties:
                                  name:
                                    default: ""
                                    description: The object's name.
                                    type: string
                                type: object
                                x-kubernetes-map-type: atomic
                              secretRef:
                                description: A Secret whose keys become environment variables.
                                nullable: true
                                properties:
                                  name:
                                    default: ""
                                    description: The object's name.
                                    type: string
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                            x-kubernetes-validations:
                            - message: set exactly one of secretRef and configMapRef
                              rule: has(self.secretRef) != has(self.configMapRef)
                          maxItems: 10
                          type: array
                        from:
                          description: >-
                            Runs the Pod template of this CronJob in the member. Suspend the CronJob, or it
                            also runs on its schedule.
                          maxLength: 52
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        image:
                          description: >-
                            Runs a Pod with one container of this image. Set exactly one of image, template
                            and from.
                          maxLength: 512
                          minLength: 1
                          nullable: true
                          type: string
                        imagePullSecrets:
                          description: Secrets in the member for pulling the Job's image.
                          items:
                            description: Names an object in the same namespace.
                            properties:
                              name:
                                default: ""
                                description: The object's name.
                                type: string
                            type: object
                            x-kubernetes-map-type: atomic
                          maxItems: 10
                          type: array
                        runAsUser:
                          description: >-
                            The UID to run as. Set it if the namespace enforces the restricted Pod Security
                            Standard.
                          format: int64
                          minimum: 1.0
                          nullable: true
                          type: integer
                        template:
                          description: Runs this Pod template. The exit code of its first container decides the result.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        timeout:
                          description: >-
                            How long the Job's container may run. The default is 5m for a check, and 1h for
                            a Job in spec.before.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of image, template and from
                        rule: "[has(self.image), has(self.template), has(self.from)].exists_one(set, set)"
                    name:
                      description: The name that messages use for this Job.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    once:
                      description: >-
                        Runs the Job only in the run's first cluster, such as for a database that all
                        clusters share.
                      type: boolean
                  required:
                  - job
                  - name
                  type: object
                maxItems: 5
                type: array
                x-kubernetes-validations:
                - message: two Jobs have the same name
                  rule: self.all(a, self.exists_one(b, b.name == a.name))
              checks:
                description: Checks that every cluster must pass, in addition to its targets being healthy.
                items:
                  description: >-
                    A test that each cluster must pass. Set exactly one of job, prometheus,
                    compare, http and healthCheck.
                  properties:
                    compare:
                      description: >-
                        Compares the release's rate of bad events, such as failed requests, with a
                        baseline's.
                      nullable: true
                      properties:
                        bad:
                          description: >-
                            A query that counts the bad events of $(PODS) in $(WINDOW). An empty result
                            counts as zero.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                        falseAlarmRate:
                          description: >-
                            The chance that a release within the tolerance fails anywhere in a run. The
                            default is 0.01.
                          format: double
                          maximum: 0.5
                          minimum: 1.0e-6
                          nullable: true
                          type: number
                        good:
                          description: >-
                            Instead of bad, a query that counts the good events, such as the requests in a
                            histogram's bucket.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                        interval:
                          description: |-
                            How often the queries run, and the length of $(WINDOW). It must cover at least two scrapes.
                            The default is 1m.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                        minDetectableRate:
                          description: |-
                            A rate of bad events below this is too low to matter. The lower you set it, the more events a pass needs.
                            The default is 0.005.
                          format: double
                          maximum: 0.5
                          minimum: 1.0e-6
                          nullable: true
                          type: number
                        service:
                          description: >-
                            A Prometheus Service in the member. Fairlead queries it through the API server,
                            as the release account.
                          nullable: true
                          properties:
                            https:
                              description: >-
                                Uses HTTPS to reach the Service. The API server does not verify the Service's
                                certificate.
                              type: boolean
                            name:
                              description: The Service's name.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: The Service's namespace. The default is the FleetRollout's.
                              maxLength: 63
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            pathPrefix:
                              description: A prefix for the path of each request, such as /prometheus.
                              maxLength: 256
                              type: string
                            port:
                              description: The port's number or name.
                              maxLength: 63
                              maximum: 65535.0
                              minimum: 1.0
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              x-kubernetes-int-or-string: true
                          required:
                          - name
                          - port
                          type: object
                        source:
                          description: >-
                            The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                            Set either source or service.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          type: string
                        tolerance:
                          description: >-
                            The highest acceptable rate of bad events, as a multiple of the baseline's
                            rate. The default is 1.5.
                          format: double
                          maximum: 100.0
                          minimum: 1.0
                          nullable: true
                          type: number
                        total:
                          description: A query that counts all events of $(PODS) in $(WINDOW).
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - total
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of source and service
                        rule: has(self.source) != has(self.service)
                      - message: set exactly one of bad and good
                        rule: has(self.bad) != has(self.good)
                    healthCheck:
                      description: >-
                        The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                        against the member.
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    http:
                      description: >-
                        Sends a GET request to a Service in the member. The response must be as
                        expected.
                      nullable: true
                      properties:
                        condition:
                          description: |-
                            A CEL expression that must be true.
                            It can use `body` (the response as text), `json` (the parsed body), `version` and `cluster`.
                          maxLength: 2048
                          minLength: 1
                          nullable: true
                          type: string
                        failures:
                          description: How many wrong responses in a row fail the cluster. The default is 3.
                          format: uint16
                          maximum: 1000.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        interval:
                          description: How often the request is sent. The default is 10s.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                        path:
                          description: >-
                            The path to request, with any query string. $(VERSION) and $(CLUSTER) are
                            replaced. The default is /.
                          maxLength: 1024
                          type: string
                        service:
                          description: >-
                            The Service in the member. Fairlead reaches it through the API server, as the
                            release account.
                          properties:
                            https:
                              description: >-
                                Uses HTTPS to reach the Service. The API server does not verify the Service's
                                certificate.
                              type: boolean
                            name:
                              description: The Service's name.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: The Service's namespace. The default is the FleetRollout's.
                              maxLength: 63
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            pathPrefix:
                              description: A prefix for the path of each request, such as /prometheus.
                              maxLength: 256
                              type: string
                            port:
                              description: The port's number or name.
                              maxLength: 63
                              maximum: 65535.0
                              minimum: 1.0
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              x-kubernetes-int-or-string: true
                          required:
                          - name
                          - port
                          type: object
                        status:
                          description: The expected HTTP status. The default is 200.
                          format: uint16
                          maximum: 599.0
                          minimum: 200.0
                          nullable: true
                          type: integer
                      required:
                      - service
                      type: object
                    job:
                      description: Runs a Job in the member. The Job must succeed.
                      nullable: true
                      properties:
                        args:
                          description: Replaces the arguments of the Pod's first container.
                          items:
                            type: string
                          maxItems: 32
                          type: array
                        automountServiceAccountToken:
                          description: |-
                            Mounts a ServiceAccount token in the Pod.
                            With the release account's token, the Job can change the namespace's workloads.
                          type: boolean
                        command:
                          description: Replaces the entrypoint of the Pod's first container.
                          items:
                            type: string
                          maxItems: 32
                          type: array
                        env:
                          additionalProperties:
                            type: string
                          description: Environment variables to add to the Pod's first container.
                          type: object
                        envFrom:
                          description: >-
                            Secrets and ConfigMaps in the member whose keys become environment variables of
                            the first container.
                          items:
                            description: A source of environment variables. Set exactly one of its fields.
                            properties:
                              configMapRef:
                                description: A ConfigMap whose keys become environment variables.
                                nullable: true
                                properties:
                                  name:
                                    default: ""
                                    description: The object's name.
                                    type: string
                                type: object
                                x-kubernetes-map-type: atomic
                              secretRef:
                                description: A Secret whose keys become environment variables.
                                nullable: true
                                properties:
                                  name:
                                    default: ""
                                    description: The object's name.
                                    type: string
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                            x-kubernetes-validations:
                            - message: set exactly one of secretRef and configMapRef
                              rule: has(self.secretRef) != has(self.configMapRef)
                          maxItems: 10
                          type: array
                        from:
                          description: >-
                            Runs the Pod template of this CronJob in the member. Suspend the CronJob, or it
                            also runs on its schedule.
                          maxLength: 52
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        image:
                          description: >-
                            Runs a Pod with one container of this image. Set exactly one of image, template
                            and from.
                          maxLength: 512
                          minLength: 1
                          nullable: true
                          type: string
                        imagePullSecrets:
                          description: Secrets in the member for pulling the Job's image.
                          items:
                            description: Names an object in the same namespace.
                            properties:
                              name:
                                default: ""
                                description: The object's name.
                                type: string
                            type: object
                            x-kubernetes-map-type: atomic
                          maxItems: 10
                          type: array
                        runAsUser:
                          description: >-
                            The UID to run as. Set it if the namespace enforces the restricted Pod Security
                            Standard.
                          format: int64
                          minimum: 1.0
                          nullable: true
                          type: integer
                        template:
                          description: Runs this Pod template. The exit code of its first container decides the result.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        timeout:
                          description: >-
                            How long the Job's container may run. The default is 5m for a check, and 1h for
                            a Job in spec.before.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of image, template and from
                        rule: "[has(self.image), has(self.template), has(self.from)].exists_one(set, set)"
                    name:
                      description: The name that messages use for this check.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    prometheus:
                      description: Queries Prometheus. Every series in the result must stay between min and max.
                      nullable: true
                      properties:
                        failures:
                          description: How many bad results in a row fail the cluster. The default is 3.
                          format: uint16
                          maximum: 1000.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        interval:
                          description: How often the query runs. The default is 30s.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                        max:
                          description: The highest value that passes.
                          format: double
                          nullable: true
                          type: number
                        min:
                          description: The lowest value that passes.
                          format: double
                          nullable: true
                          type: number
                        query:
                          description: >-
                            The query, in PromQL. $(VERSION), $(CLUSTER) and $(PODS) are replaced, and must
                            be inside quotes.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        service:
                          description: >-
                            A Prometheus Service in the member. Fairlead queries it through the API server,
                            as the release account.
                          nullable: true
                          properties:
                            https:
                              description: >-
                                Uses HTTPS to reach the Service. The API server does not verify the Service's
                                certificate.
                              type: boolean
                            name:
                              description: The Service's name.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: The Service's namespace. The default is the FleetRollout's.
                              maxLength: 63
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            pathPrefix:
                              description: A prefix for the path of each request, such as /prometheus.
                              maxLength: 256
                              type: string
                            port:
                              description: The port's number or name.
                              maxLength: 63
                              maximum: 65535.0
                              minimum: 1.0
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              x-kubernetes-int-or-string: true
                          required:
                          - name
                          - port
                          type: object
                        source:
                          description: >-
                            The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                            Set either source or service.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - query
                      type: object
                      x-kubernetes-validations:
                      - message: set min, max or both
                        rule: has(self.min) || has(self.max)
                      - message: set exactly one of source and service
                        rule: has(self.source) != has(self.service)
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of job, prometheus, compare, http and healthCheck
                    rule: "[has(self.job), has(self.prometheus), has(self.compare), has(self.http), has(self.healthCheck)].exists_one(set, set)"
                maxItems: 10
                type: array
                x-kubernetes-validations:
                - message: two checks have the same name
                  rule: self.all(a, self.exists_one(b, b.name == a.name))
              clusters:
                description: >-
                  Selects the members to release to, by their labels. If absent, the release goes
                  to the hub itself.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              gracePeriod:
                description: |-
                  How long new Pods must stay ready before their cluster is verified.
                  It is also how long a new container may fail before the release counts as failed. The default is 30s.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 90s, 1h30m or 2d
                  rule: >-
                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
              onDrift:
                description: |-
                  What to do when someone else changes a target after a run. Report, the default, only reports the drift.
                  Restore puts the fleet's version back.
                enum:
                - Report
                - Restore
                type: string
              onFailure:
                default: RollbackAll
                description: |-
                  What to do when more than maxFailed clusters of a wave fail. RollbackAll reverts every cluster that the run
                  changed, RollbackWave reverts the failing wave, and Halt reverts nothing.
                enum:
                - RollbackAll
                - RollbackWave
                - Halt
                type: string
              paused:
                description: >-
                  Stops Fairlead from writing the release to clusters. Bakes and rollbacks
                  continue.
                type: boolean
              promotesTo:
                description: The other namespaces whose FleetRollouts may name this one in release.after.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 100
                type: array
              release:
                description: The version to release, or a source of versions.
                properties:
                  after:
                    description: >-
                      Releases what another FleetRollout has verified and kept healthy, such as the
                      one for staging.
                    nullable: true
                    properties:
                      name:
                        description: The name of the FleetRollout that gets each release first.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: >-
                          The other FleetRollout's namespace, if different. That FleetRollout must list
                          this namespace in promotesTo.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      soak:
                        description: >-
                          How long the other FleetRollout must have kept a release healthy. The default
                          is 0s.
                        maxLength: 32
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: write a duration such as 90s, 1h30m or 2d
                          rule: >-
                            self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                    required:
                    - name
                    type: object
                  imagePolicy:
                    description: >-
                      Releases the latest tag of this Flux ImagePolicy, which is in the
                      FleetRollout's namespace.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  insecure:
                    description: Allows plain HTTP when looking up digests.
                    type: boolean
                  pinDigest:
                    description: >-
                      Writes every image as TAG@DIGEST. Otherwise only images that already have a
                      digest get one.
                    type: boolean
                  pullSecrets:
                    description: >-
                      Secrets in this namespace for looking up digests. They are tried before the
                      workload's own pull Secrets.
                    items:
                      description: Names an object in the same namespace.
                      properties:
                        name:
                          default: ""
                          description: The object's name.
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    maxItems: 10
                    type: array
                  registry:
                    description: >-
                      Releases the highest tag of an image repository. Only tags such as 1.2.3 and
                      v1.2.3 count.
                    nullable: true
                    properties:
                      image:
                        description: The image's name without a tag, such as registry.example/search.
                        maxLength: 512
                        minLength: 1
                        type: string
                      insecure:
                        description: Allows plain HTTP to the registry.
                        type: boolean
                      interval:
                        description: How often the tags are listed. The default is 1m.
                        maxLength: 32
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: write a duration such as 90s, 1h30m or 2d
                          rule: >-
                            self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                      secretRef:
                        description: A Secret whose key .dockerconfigjson holds the login for the registry.
                        nullable: true
                        properties:
                          name:
                            default: ""
                            description: The object's name.
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      semver:
                        description: >-
                          The range of versions to choose from, such as ">=1.2.0 <2.0.0" or "1.x". The
                          default is every version.
                        maxLength: 256
                        type: string
                    required:
                    - image
                    type: object
                  version:
                    description: >-
                      The version to release, as TAG or TAG@DIGEST. It overrides imagePolicy,
                      registry and after.
                    nullable: true
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}(@sha256:[0-9a-f]{64})?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set version, imagePolicy, registry or after
                  rule: >-
                    has(self.version) || has(self.imagePolicy) || has(self.registry) ||
                    has(self.after)
                - message: set imagePolicy or registry, not both
                  rule: "!(has(self.imagePolicy) && has(self.registry))"
                - message: after is a source of its own; remove imagePolicy and registry
                  rule: "!has(self.after) || !(has(self.imagePolicy) || has(self.registry))"
              runHistoryLimit:
                description: >-
                  How many FleetRuns to keep, in addition to those of the latest three catch-ups.
                  The default is 10.
                format: uint16
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: integer
              serviceAccountName:
                default: fairlead-release
                description: |-
                  The release account: the ServiceAccount as which Fairlead reads and writes in each member.
                  A FleetRollout in `shop` uses the account in each member's `shop` namespace.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              target:
                description: >-
                  The workload or field that gets the release in each cluster. Set either target
                  or targets.
                nullable: true
                properties:
                  apiVersion:
                    description: The object's API version. Set it together with path.
                    maxLength: 253
                    nullable: true
                    pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                    type: string
                  container:
                    description: |-
                      The only container that gets the release.
                      The default is every container that runs the main container's repository.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  health:
                    description: >-
                      For a target with a path, how to judge the object's health. By default its
                      conditions decide.
                    nullable: true
                    properties:
                      failed:
                        description: |-
                          A CEL expression that is true if the object has failed.
                          The object is `resource`, and $(VERSION) is replaced.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      healthCheck:
                        description: >-
                          The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                          against the member.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      healthy:
                        description: |-
                          A CEL expression that is true once the object runs the release and is healthy.
                          The object is `resource`, and $(VERSION) is replaced.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of healthy and healthCheck
                      rule: has(self.healthy) != has(self.healthCheck)
                  image:
                    description: |-
                      An image repository. For a workload it selects the containers, and for an Application the Kustomize image.
                      For any other field, it names the image whose tag the field holds.
                    maxLength: 255
                    nullable: true
                    pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                    type: string
                  kind:
                    description: |-
                      The object's kind: Deployment, StatefulSet, DaemonSet, CronJob, Kustomization, OCIRepository, HelmRelease or
                      Application. Any other kind needs apiVersion and path.
                    maxLength: 63
                    pattern: ^[A-Za-z][A-Za-z0-9]*$
                    type: string
                  name:
                    description: The object's name. $(CLUSTER) is replaced by the member's name.
                    maxLength: 253
                    pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                    type: string
                  namespace:
                    description: |-
                      The object's namespace. $(CLUSTER) is replaced by the member's name.
                      The default is the FleetRollout's namespace.
                    maxLength: 63
                    nullable: true
                    pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                    type: string
                  "on":
                    description: |-
                      Set this to hub for an Argo CD Application that is on the hub. Its workloads are still judged in the member.
                      The default is member.
                    enum:
                    - member
                    - hub
                    - null
                    nullable: true
                    type: string
                  optional:
                    description: Skips this target in a cluster that does not have the object.
                    type: boolean
                  parameter:
                    description: For an Application, the name of the Helm parameter to set.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  path:
                    description: |-
                      The field to set in an object of any kind, such as `spec.version` or
                      `spec.template.spec.containers[name=app].image`.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  source:
                    description: >-
                      For an Application with several sources, the name, ref, chart or path of the
                      source to set.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  takeOver:
                    description: >-
                      Writes the field even if Flux, Argo CD or Helm manages it. That tool may then
                      undo the write.
                    type: boolean
                  template:
                    description: >-
                      The text to write to a path, value, parameter or variable. The default is
                      $(VERSION).
                    maxLength: 512
                    nullable: true
                    type: string
                  "true":
                    description: >-
                      The same as `on`. It exists because kubectl reads an unquoted YAML key `on` as
                      `true`.
                    enum:
                    - member
                    - hub
                    - null
                    nullable: true
                    type: string
                  value:
                    description: >-
                      For a HelmRelease or an Application, the path to set in the Helm values, such
                      as image.tag.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  variable:
                    description: For a Kustomization, the variable to set in postBuild.substitute.
                    maxLength: 253
                    nullable: true
                    pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: >-
                    kind must be Deployment, StatefulSet, DaemonSet, CronJob, Kustomization,
                    OCIRepository, HelmRelease or Application; any other needs apiVersion and path
                  rule: >-
                    has(self.apiVersion) || self.kind in ['Deployment', 'StatefulSet', 'DaemonSet',
                    'CronJob', 'Kustomization', 'OCIRepository', 'HelmRelease', 'Application']
                - message: set both apiVersion and path for a field of your choice, or neither
                  rule: has(self.apiVersion) == has(self.path)
                - message: a Kustomization needs a variable, and no other kind takes one
                  rule: has(self.variable) == (self.kind == 'Kustomization' && !has(self.path))
                - message: only a Deployment, StatefulSet, DaemonSet or CronJob has a container
                  rule: "!has(self.container) || self.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'CronJob']"
              targets:
                description: >-
                  Several targets for each cluster. They are written in this order, and judged
                  and reverted together.
                items:
                  description: A field of an object, or the images of a workload.
                  properties:
                    apiVersion:
                      description: The object's API version. Set it together with path.
                      maxLength: 253
                      nullable: true
                      pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                      type: string
                    container:
                      description: |-
                        The only container that gets the release.
                        The default is every container that runs the main container's repository.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    health:
                      description: >-
                        For a target with a path, how to judge the object's health. By default its
                        conditions decide.
                      nullable: true
                      properties:
                        failed:
                          description: |-
                            A CEL expression that is true if the object has failed.
                            The object is `resource`, and $(VERSION) is replaced.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        healthCheck:
                          description: >-
                            The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                            against the member.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        healthy:
                          description: |-
                            A CEL expression that is true once the object runs the release and is healthy.
                            The object is `resource`, and $(VERSION) is replaced.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of healthy and healthCheck
                        rule: has(self.healthy) != has(self.healthCheck)
                    image:
                      description: |-
                        An image repository. For a workload it selects the containers, and for an Application the Kustomize image.
                        For any other field, it names the image whose tag the field holds.
                      maxLength: 255
                      nullable: true
                      pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                      type: string
                    kind:
                      description: |-
                        The object's kind: Deployment, StatefulSet, DaemonSet, CronJob, Kustomization, OCIRepository, HelmRelease or
                        Application. Any other kind needs apiVersion and path.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    name:
                      description: The object's name. $(CLUSTER) is replaced by the member's name.
                      maxLength: 253
                      pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                      type: string
                    namespace:
                      description: |-
                        The object's namespace. $(CLUSTER) is replaced by the member's name.
                        The default is the FleetRollout's namespace.
                      maxLength: 63
                      nullable: true
                      pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                      type: string
                    "on":
                      description: |-
                        Set this to hub for an Argo CD Application that is on the hub. Its workloads are still judged in the member.
                        The default is member.
                      enum:
                      - member
                      - hub
                      - null
                      nullable: true
                      type: string
                    optional:
                      description: Skips this target in a cluster that does not have the object.
                      type: boolean
                    parameter:
                      description: For an Application, the name of the Helm parameter to set.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    path:
                      description: |-
                        The field to set in an object of any kind, such as `spec.version` or
                        `spec.template.spec.containers[name=app].image`.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    source:
                      description: >-
                        For an Application with several sources, the name, ref, chart or path of the
                        source to set.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    takeOver:
                      description: >-
                        Writes the field even if Flux, Argo CD or Helm manages it. That tool may then
                        undo the write.
                      type: boolean
                    template:
                      description: >-
                        The text to write to a path, value, parameter or variable. The default is
                        $(VERSION).
                      maxLength: 512
                      nullable: true
                      type: string
                    "true":
                      description: >-
                        The same as `on`. It exists because kubectl reads an unquoted YAML key `on` as
                        `true`.
                      enum:
                      - member
                      - hub
                      - null
                      nullable: true
                      type: string
                    value:
                      description: >-
                        For a HelmRelease or an Application, the path to set in the Helm values, such
                        as image.tag.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    variable:
                      description: For a Kustomization, the variable to set in postBuild.substitute.
                      maxLength: 253
                      nullable: true
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: >-
                      kind must be Deployment, StatefulSet, DaemonSet, CronJob, Kustomization,
                      OCIRepository, HelmRelease or Application; any other needs apiVersion and path
                    rule: >-
                      has(self.apiVersion) || self.kind in ['Deployment', 'StatefulSet', 'DaemonSet',
                      'CronJob', 'Kustomization', 'OCIRepository', 'HelmRelease', 'Application']
                  - message: set both apiVersion and path for a field of your choice, or neither
                    rule: has(self.apiVersion) == has(self.path)
                  - message: a Kustomization needs a variable, and no other kind takes one
                    rule: has(self.variable) == (self.kind == 'Kustomization' && !has(self.path))
                  - message: only a Deployment, StatefulSet, DaemonSet or CronJob has a container
                    rule: "!has(self.container) || self.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'CronJob']"
                maxItems: 20
                minItems: 1
                type: array
              timeout:
                description: How long one cluster has to become healthy. The default is 10m.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 90s, 1h30m or 2d
                  rule: >-
                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
              traffic:
                description: |-
                  The route in which the waves' steps shift traffic to a canary.
                  If absent, a step's weight is a share of the Pods.
                nullable: true
                properties:
                  grpcRoute:
                    description: The name of a GRPCRoute in the Deployment's namespace.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  httpRoute:
                    description: The name of an HTTPRoute in the Deployment's namespace.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  service:
                    description: >-
                      The Service whose traffic is split. Set it if several of the route's backends
                      select the Deployment's Pods.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  settle:
                    description: |-
                      How long the gateway needs to apply a route that it has accepted, and to finish its requests.
                      The default is 10s.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 90s, 1h30m or 2d
                      rule: >-
                        self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                type: object
                x-kubernetes-validations:
                - message: set exactly one of httpRoute and grpcRoute
                  rule: has(self.httpRoute) != has(self.grpcRoute)
              waves:
                description: >-
                  The groups of clusters that get the release, in order. The default is one wave
                  with every cluster.
                items:
                  description: Clusters that get the release together.
                  properties:
                    approval:
                      description: >-
                        Makes the wave wait for an approval in the FleetRun, which `fairlead approve`
                        adds.
                      type: boolean
                    approvers:
                      description: Makes the wave wait for a number of approvals from users in certain groups.
                      nullable: true
                      properties:
                        count:
                          description: How many different people must approve. The default is 1.
                          format: uint8
                          maximum: 5.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        groups:
                          description: Kubernetes groups. An approver must be in one of them.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 10
                          minItems: 1
                          type: array
                      required:
                      - groups
                      type: object
                    bake:
                      description: >-
                        How long each of the wave's clusters must stay healthy once all are verified.
                        The default is 0s.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write a duration such as 90s, 1h30m or 2d
                        rule: >-
                          self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                    checks:
                      description: Checks that this wave's clusters must pass, in addition to spec.checks.
                      items:
                        description: >-
                          A test that each cluster must pass. Set exactly one of job, prometheus,
                          compare, http and healthCheck.
                        properties:
                          compare:
                            description: >-
                              Compares the release's rate of bad events, such as failed requests, with a
                              baseline's.
                            nullable: true
                            properties:
                              bad:
                                description: >-
                                  A query that counts the bad events of $(PODS) in $(WINDOW). An empty result
                                  counts as zero.
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                              falseAlarmRate:
                                description: >-
                                  The chance that a release within the tolerance fails anywhere in a run. The
                                  default is 0.01.
                                format: double
                                maximum: 0.5
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              good:
                                description: >-
                                  Instead of bad, a query that counts the good events, such as the requests in a
                                  histogram's bucket.
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                              interval:
                                description: |-
                                  How often the queries run, and the length of $(WINDOW). It must cover at least two scrapes.
                                  The default is 1m.
                                maxLength: 32
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: write a duration such as 90s, 1h30m or 2d
                                  rule: >-
                                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                              minDetectableRate:
                                description: |-
                                  A rate of bad events below this is too low to matter. The lower you set it, the more events a pass needs.
                                  The default is 0.005.
                                format: double
                                maximum: 0.5
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              service:
                                description: >-
                                  A Prometheus Service in the member. Fairlead queries it through the API server,
                                  as the release account.
                                nullable: true
                                properties:
                                  https:
                                    description: >-
                                      Uses HTTPS to reach the Service. The API server does not verify the Service's
                                      certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: The Service's namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: A prefix for the path of each request, such as /prometheus.
                                    maxLength: 256
                                    type: string
                                  port:
                                    description: The port's number or name.
                                    maxLength: 63
                                    maximum: 65535.0
                                    minimum: 1.0
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - port
                                type: object
                              source:
                                description: >-
                                  The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                  Set either source or service.
                                maxLength: 63
                                minLength: 1
                                nullable: true
                                type: string
                              tolerance:
                                description: >-
                                  The highest acceptable rate of bad events, as a multiple of the baseline's
                                  rate. The default is 1.5.
                                format: double
                                maximum: 100.0
                                minimum: 1.0
                                nullable: true
                                type: number
                              total:
                                description: A query that counts all events of $(PODS) in $(WINDOW).
                                maxLength: 4096
                                minLength: 1
                                type: string
                            required:
                            - total
                            type: object
                            x-kubernetes-validations:
                            - message: set exactly one of source and service
                              rule: has(self.source) != has(self.service)
                            - message: set exactly one of bad and good
                              rule: has(self.bad) != has(self.good)
                          healthCheck:
                            description: >-
                              The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                              against the member.
                            maxLength: 253
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          http:
                            description: >-
                              Sends a GET request to a Service in the member. The response must be as
                              expected.
                            nullable: true
                            properties:
                              condition:
                                description: |-
                                  A CEL expression that must be true.
                                  It can use `body` (the response as text), `json` (the parsed body), `version` and `cluster`.
                                maxLength: 2048
                                minLength: 1
                                nullable: true
                                type: string
                              failures:
                                description: How many wrong responses in a row fail the cluster. The default is 3.
                                format: uint16
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              interval:
                                description: How often the request is sent. The default is 10s.
                                maxLength: 32
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: write a duration such as 90s, 1h30m or 2d
                                  rule: >-
                                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                              path:
                                description: >-
                                  The path to request, with any query string. $(VERSION) and $(CLUSTER) are
                                  replaced. The default is /.
                                maxLength: 1024
                                type: string
                              service:
                                description: >-
                                  The Service in the member. Fairlead reaches it through the API server, as the
                                  release account.
                                properties:
                                  https:
                                    description: >-
                                      Uses HTTPS to reach the Service. The API server does not verify the Service's
                                      certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: The Service's namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: A prefix for the path of each request, such as /prometheus.
                                    maxLength: 256
                                    type: string
                                  port:
                                    description: The port's number or name.
                                    maxLength: 63
                                    maximum: 65535.0
                                    minimum: 1.0
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - port
                                type: object
                              status:
                                description: The expected HTTP status. The default is 200.
                                format: uint16
                                maximum: 599.0
                                minimum: 200.0
                                nullable: true
                                type: integer
                            required:
                            - service
                            type: object
                          job:
                            description: Runs a Job in the member. The Job must succeed.
                            nullable: true
                            properties:
                              args:
                                description: Replaces the arguments of the Pod's first container.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              automountServiceAccountToken:
                                description: |-
                                  Mounts a ServiceAccount token in the Pod.
                                  With the release account's token, the Job can change the namespace's workloads.
                                type: boolean
                              command:
                                description: Replaces the entrypoint of the Pod's first container.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              env:
                                additionalProperties:
                                  type: string
                                description: Environment variables to add to the Pod's first container.
                                type: object
                              envFrom:
                                description: >-
                                  Secrets and ConfigMaps in the member whose keys become environment variables of
                                  the first container.
                                items:
                                  description: A source of environment variables. Set exactly one of its fields.
                                  properties:
                                    configMapRef:
                                      description: A ConfigMap whose keys become environment variables.
                                      nullable: true
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    secretRef:
                                      description: A Secret whose keys become environment variables.
                                      nullable: true
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  type: object
                                  x-kubernetes-validations:
                                  - message: set exactly one of secretRef and configMapRef
                                    rule: has(self.secretRef) != has(self.configMapRef)
                                maxItems: 10
                                type: array
                              from:
                                description: >-
                                  Runs the Pod template of this CronJob in the member. Suspend the CronJob, or it
                                  also runs on its schedule.
                                maxLength: 52
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              image:
                                description: >-
                                  Runs a Pod with one container of this image. Set exactly one of image, template
                                  and from.
                                maxLength: 512
                                minLength: 1
                                nullable: true
                                type: string
                              imagePullSecrets:
                                description: Secrets in the member for pulling the Job's image.
                                items:
                                  description: Names an object in the same namespace.
                                  properties:
                                    name:
                                      default: ""
                                      description: The object's name.
                                      type: string
                                  type: object
                                  x-kubernetes-map-type: atomic
                                maxItems: 10
                                type: array
                              runAsUser:
                                description: >-
                                  The UID to run as. Set it if the namespace enforces the restricted Pod Security
                                  Standard.
                                format: int64
                                minimum: 1.0
                                nullable: true
                                type: integer
                              template:
                                description: Runs this Pod template. The exit code of its first container decides the result.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              timeout:
                                description: >-
                                  How long the Job's container may run. The default is 5m for a check, and 1h for
                                  a Job in spec.before.
                                maxLength: 32
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: write a duration such as 90s, 1h30m or 2d
                                  rule: >-
                                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                            type: object
                            x-kubernetes-validations:
                            - message: set exactly one of image, template and from
                              rule: "[has(self.image), has(self.template), has(self.from)].exists_one(set, set)"
                          name:
                            description: The name that messages use for this check.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          prometheus:
                            description: Queries Prometheus. Every series in the result must stay between min and max.
                            nullable: true
                            properties:
                              failures:
                                description: How many bad results in a row fail the cluster. The default is 3.
                                format: uint16
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              interval:
                                description: How often the query runs. The default is 30s.
                                maxLength: 32
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: write a duration such as 90s, 1h30m or 2d
                                  rule: >-
                                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                              max:
                                description: The highest value that passes.
                                format: double
                                nullable: true
                                type: number
                              min:
                                description: The lowest value that passes.
                                format: double
                                nullable: true
                                type: number
                              query:
                                description: >-
                                  The query, in PromQL. $(VERSION), $(CLUSTER) and $(PODS) are replaced, and must
                                  be inside quotes.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              service:
                                description: >-
                                  A Prometheus Service in the member. Fairlead queries it through the API server,
                                  as the release account.
                                nullable: true
                                properties:
                                  https:
                                    description: >-
                                      Uses HTTPS to reach the Service. The API server does not verify the Service's
                                      certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: The Service's namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: A prefix for the path of each request, such as /prometheus.
                                    maxLength: 256
                                    type: string
                                  port:
                                    description: The port's number or name.
                                    maxLength: 63
                                    maximum: 65535.0
                                    minimum: 1.0
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - port
                                type: object
                              source:
                                description: >-
                                  The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                  Set either source or service.
                                maxLength: 63
                                minLength: 1
                                nullable: true
                                type: string
                            required:
                            - query
                            type: object
                            x-kubernetes-validations:
                            - message: set min, max or both
                              rule: has(self.min) || has(self.max)
                            - message: set exactly one of source and service
                              rule: has(self.source) != has(self.service)
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of job, prometheus, compare, http and healthCheck
                          rule: "[has(self.job), has(self.prometheus), has(self.compare), has(self.http), has(self.healthCheck)].exists_one(set, set)"
                      maxItems: 5
                      type: array
                    maxFailed:
                      description: >-
                        How many clusters may fail before onFailure applies, as a number or a
                        percentage. The default is 0.
                      nullable: true
                      pattern: ^(100|[0-9]{1,2})%$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number of clusters, or a whole percentage from 0% to 100%
                        rule: "type(self) == int ? self >= 0 : self == '100%' || (self.endsWith('%') && size(self) < 4)"
                    maxParallel:
                      description: >-
                        How many clusters are updated at once, as a number or a percentage. The default
                        is 1.
                      nullable: true
                      pattern: ^(100|[0-9]{1,2})%$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number of clusters, or a whole percentage from 0% to 100%
                        rule: "type(self) == int ? self >= 0 : self == '100%' || (self.endsWith('%') && size(self) < 4)"
                    maxUnverified:
                      description: >-
                        How many clusters may be Unverified before the run waits, as a number or a
                        percentage. The default is 0.
                      nullable: true
                      pattern: ^(100|[0-9]{1,2})%$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number of clusters, or a whole percentage from 0% to 100%
                        rule: "type(self) == int ? self >= 0 : self == '100%' || (self.endsWith('%') && size(self) < 4)"
                    name:
                      description: The name that approvals and messages use for this wave.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    optional:
                      description: >-
                        Skips the wave if it has no clusters. Otherwise an empty wave makes the run
                        wait.
                      type: boolean
                    selector:
                      description: >-
                        Selects the wave's clusters from those that no earlier wave has. The default is
                        all of them.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: >-
                            matchExpressions is a list of label selector requirements. The requirements are
                            ANDed.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: >-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                            "key", the operator is "In", and the values array contains only "value". The
                            requirements are ANDed.
                          type: object
                      type: object
                    steps:
                      description: |-
                        Canary steps. In each cluster, a copy of the first target runs the release and gets these shares of the
                        traffic before the targets are written.
                      items:
                        description: One canary step, in which the release gets a share of a cluster's traffic.
                        properties:
                          bake:
                            description: How long the canary must stay healthy at this weight. The default is 0s.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: write a duration such as 90s, 1h30m or 2d
                              rule: >-
                                self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                          weight:
                            description: >-
                              The percentage of the requests that the canary gets. Without spec.traffic, it
                              is a percentage of the Pods.
                            format: uint8
                            maximum: 100.0
                            minimum: 1.0
                            type: integer
                        required:
                        - weight
                        type: object
                      maxItems: 10
                      type: array
                    take:
                      description: |-
                        How many of the matching clusters, as a number or a percentage. Each run picks the same ones.
                        The default is all.
                      nullable: true
                      pattern: ^(100|[0-9]{1,2})%$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number of clusters, or a whole percentage from 0% to 100%
                        rule: "type(self) == int ? self >= 0 : self == '100%' || (self.endsWith('%') && size(self) < 4)"
                  required:
                  - name
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-validations:
                - message: two waves have the same name
                  rule: self.all(a, self.exists_one(b, b.name == a.name))
            required:
            - release
            type: object
            x-kubernetes-validations:
            - message: set exactly one of target and targets
              rule: has(self.target) != has(self.targets)
          status:
            default:
              observedGeneration: -1
            description: The rollout's current state.
            nullable: true
            properties:
              conditions:
                description: The conditions Ready, Reconciling, Stalled, ReleaseFound, InSync and Healthy.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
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
              holds:
                description: Everything that the release is waiting for. At most ten clusters are listed.
                items:
                  description: Something that a release waits for.
                  properties:
                    message:
                      description: A description of the hold, for people to read.
                      type: string
                    reason:
                      description: The reason for the hold, as one CamelCase word.
                      type: string
                    subject:
                      description: The wave, cluster, schedule or other FleetRollout that the hold is about.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              message:
                description: What happens next, or what the release is waiting for.
                type: string
              notPromoted:
                description: >-
                  The releases that the FleetRollout in release.after rejected, or replaced
                  before they were released here.
                items:
                  type: string
                type: array
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: >-
                  The phase of the latest run, or Waiting before the first run. It is never
                  Superseded.
                enum:
                - Progressing
                - Waiting
                - RollingBack
                - Succeeded
                - Partial
                - RolledBack
                - Halted
                - Superseded
                - null
                nullable: true
                type: string
              refused:
                description: The last five requests to the two latest runs that could not be carried out.
                items:
                  description: A user's request, or an edit that removed a safeguard such as an approval.
                  properties:
                    action:
                      default: Approve
                      description: What was requested or done.
                      enum:
                      - Approve
                      - Retry
                      - Rollback
                      - Expedite
                      - Skip
                      - BypassGates
                      - Pause
                      - Resume
                      - Pin
                      - Unpin
                      - RemoveApproval
                      - EditWaves
                      type: string
                    at:
                      description: When the request was made, according to the user.
                      format: date-time
                      nullable: true
                      type: string
                    by:
                      description: The user who made the request, or the field manager that made the edit.
                      type: string
                    cluster:
                      description: The cluster that was to be skipped, paused or resumed.
                      nullable: true
                      type: string
                    groups:
                      description: The approver groups that the user is in.
                      items:
                        type: string
                      type: array
                    reason:
                      description: The user's reason for the request.
                      type: string
                    recordedAt:
                      description: When the operator recorded the request.
                      format: date-time
                      nullable: true
                      type: string
                    refused:
                      description: Whether the request could not be carried out.
                      type: boolean
                    run:
                      default: 0
                      description: The number of the latest run at the time.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    skip:
                      description: What an expedited run was not to wait for.
                      items:
                        description: What a run can be told not to wait for.
                        enum:
                        - Bakes
                        - Freezes
                        - Approvals
                        - Gates
                        - Steps
                        type: string
                      type: array
                    to:
                      description: >-
                        The release that a rollback was to go to. Empty means what each cluster had
                        before Fairlead.
                      nullable: true
                      type: string
                    version:
                      default: ""
                      description: The release that the request was about.
                      type: string
                    wave:
                      description: The wave that the request was about.
                      nullable: true
                      type: string
                  type: object
                type: array
              rejected:
                description: The latest releases that failed or were rolled back. They wait for a retry.
                items:
                  type: string
                type: array
              release:
                description: The release that the spec asks for now.
                nullable: true
                type: string
              releases:
                description: The releases that a rollback can go to, the oldest first.
                items:
                  description: A release whose run ended Succeeded or Partial.
                  properties:
                    digests:
                      description: >-
                        The images that Pods ran under the release's tag when it was verified, as
                        NAME@DIGEST.
                      items:
                        type: string
                      type: array
                    first:
                      description: Whether this is the first release, with none before it.
                      type: boolean
                    keptSeconds:
                      description: >-
                        How long the release was kept healthy in earlier periods. A failure resets this
                        to 0.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    keptSince:
                      description: >-
                        Since when the release has been the fleet's version, healthy in at least one
                        cluster and failing in none.
                      format: date-time
                      nullable: true
                      type: string
                    pinned:
                      description: The digests that were written with the release's tag, as REPOSITORY@DIGEST.
                      items:
                        type: string
                      type: array
                    rolledBack:
                      description: Whether a rollback has left or skipped this release.
                      type: boolean
                    verifiedAt:
                      description: When the release's run ended.
                      format: date-time
                      nullable: true
                      type: string
                    version:
                      description: The release's version.
                      type: string
                  required:
                  - version
                  type: object
                type: array
              run:
                description: The name of the latest FleetRun.
                nullable: true
                type: string
              version:
                description: "The fleet's version: the last release whose run ended Succeeded or Partial, or that a rollback went to."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: FleetRollout
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetruns.fairlead.dev
spec:
  group: fairlead.dev
  names:
    kind: FleetRun
    plural: fleetruns
    singular: fleetrun
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One attempt of a FleetRollout. Its spec takes approvals and other requests.
        properties:
          spec:
            description: >-
              Users' requests for a run. Requests can only be added, and only a
              FleetRollout's latest run acts on them.
            properties:
              approvals:
                description: Approvals of waves. An entry can be added, but not changed or removed.
                items:
                  description: Lets one wave begin.
                  properties:
                    at:
                      description: When the approval was given, according to the user.
                      format: date-time
                      nullable: true
                      type: string
                    by:
                      description: The user who approves. The admission policy allows only the caller's own name.
                      maxLength: 256
                      type: string
                    groups:
                      description: >-
                        The wave's approver groups that the user is in. The admission policy checks the
                        membership.
                      items:
                        maxLength: 256
                        type: string
                      maxItems: 10
                      type: array
                    reason:
                      description: The user's reason for the approval.
                      maxLength: 256
                      type: string
                    wave:
                      description: The name of the wave to approve.
                      maxLength: 63
                      type: string
                  required:
                  - wave
                  type: object
                maxItems: 100
                type: array
              requests:
                description: >-
                  Requests to expedite the run or skip a cluster, and any retries and rollbacks
                  after the first.
                items:
                  description: One request other than an approval. Set exactly one of its fields.
                  properties:
                    expedite:
                      description: >-
                        Lets the run skip bakes, freezes, approvals, gates or canary steps. Health and
                        checks still apply.
                      nullable: true
                      properties:
                        at:
                          description: When the request was made, according to the user.
                          format: date-time
                          nullable: true
                          type: string
                        by:
                          description: >-
                            The user who makes the request. The admission policy allows only the caller's
                            own name.
                          maxLength: 256
                          type: string
                        reason:
                          description: The user's reason for the request.
                          maxLength: 256
                          type: string
                        skip:
                          description: "What the run does not wait for: any of Bakes, Freezes, Approvals, Gates and Steps."
                          items:
                            description: What a run can be told not to wait for.
                            enum:
                            - Bakes
                            - Freezes
                            - Approvals
                            - Gates
                            - Steps
                            type: string
                          maxItems: 5
                          minItems: 1
                          type: array
                        version:
                          description: >-
                            The release to expedite. If this run is for another release, the request
                            applies to the next run.
                          maxLength: 128
                          type: string
                      required:
                      - skip
                      - version
                      type: object
                    retry:
                      description: Asks for a retry. Use this if spec.retry is already set.
                      nullable: true
                      properties:
                        at:
                          description: When the request was made, according to the user.
                          format: date-time
                          nullable: true
                          type: string
                        by:
                          description: >-
                            The user who makes the request. The admission policy allows only the caller's
                            own name.
                          maxLength: 256
                          type: string
                        reason:
                          description: The user's reason for the request.
                          maxLength: 256
                          type: string
                      type: object
                    rollback:
                      description: Asks for a rollback. Use this if spec.rollback is already set.
                      nullable: true
                      properties:
                        at:
                          description: When the request was made, according to the user.
                          format: date-time
                          nullable: true
                          type: string
                        by:
                          description: >-
                            The user who makes the request. The admission policy allows only the caller's
                            own name.
                          maxLength: 256
                          type: string
                        reason:
                          description: The user's reason for the request.
                          maxLength: 256
                          type: string
                        to:
                          description: >-
                            Takes every cluster to this release, which must be in the FleetRollout's
                            status.releases.
                          maxLength: 128
                          nullable: true
                          type: string
                        toOriginal:
                          description: Takes every cluster to what it had before Fairlead's first write.
                          type: boolean
                      type: object
                    skip:
                      description: Leaves a cluster out of the run. The cluster catches up afterwards.
                      nullable: true
                      properties:
                        at:
                          description: When the request was made, according to the user.
                          format: date-time
                          nullable: true
                          type: string
                        by:
                          description: >-
                            The user who makes the request. The admission policy allows only the caller's
                            own name.
                          maxLength: 256
                          type: string
                        cluster:
                          description: The name of the member to leave out.
                          maxLength: 253
                          type: string
                        reason:
                          description: The user's reason for the request.
                          maxLength: 256
                          type: string
                      required:
                      - cluster
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of expedite, skip, retry and rollback
                    rule: "[has(self.expedite), has(self.skip), has(self.retry), has(self.rollback)].exists_one(set, set)"
                maxItems: 100
                type: array
              retry:
                description: Starts a new run of the release, once this run is waiting or has ended.
                nullable: true
                properties:
                  at:
                    description: When the request was made, according to the user.
                    format: date-time
                    nullable: true
                    type: string
                  by:
                    description: >-
                      The user who makes the request. The admission policy allows only the caller's
                      own name.
                    maxLength: 256
                    type: string
                  reason:
                    description: The user's reason for the request.
                    maxLength: 256
                    type: string
                type: object
              rollback:
                description: Undoes this run, or takes every cluster to an earlier release.
                nullable: true
                properties:
                  at:
                    description: When the request was made, according to the user.
                    format: date-time
                    nullable: true
                    type: string
                  by:
                    description: >-
                      The user who makes the request. The admission policy allows only the caller's
                      own name.
                    maxLength: 256
                    type: string
                  reason:
                    description: The user's reason for the request.
                    maxLength: 256
                    type: string
                  to:
                    description: >-
                      Takes every cluster to this release, which must be in the FleetRollout's
                      status.releases.
                    maxLength: 128
                    nullable: true
                    type: string
                  toOriginal:
                    description: Takes every cluster to what it had before Fairlead's first write.
                    type: boolean
                type: object
            type: object
            x-kubernetes-validations:
            - message: approvals can only be added; keep those that are there as they are
              rule: "!has(oldSelf.approvals) || oldSelf.approvals.all(old, has(self.approvals) && old in self.approvals)"
            - message: requests can only be added; keep those that are there as they are
              rule: "!has(oldSelf.requests) || oldSelf.requests.all(old, has(self.requests) && old in self.requests)"
            - message: retry cannot be changed; add a further one to spec.requests
              rule: "!has(oldSelf.retry) || (has(self.retry) && self.retry == oldSelf.retry)"
            - message: rollback cannot be changed; add a further one to spec.requests
              rule: "!has(oldSelf.rollback) || (has(self.rollback) && self.rollback == oldSelf.rollback)"
          status:
            description: A report on a run, copied from the FleetRecord.
            nullable: true
            properties:
              base:
                description: The fleet's version when the run began.
                nullable: true
                type: string
              catchUp:
                description: >-
                  Whether the run is a catch-up, which brings clusters that are behind to the
                  fleet's version.
                type: boolean
              clusters:
                description: >-
                  The run's clusters, sorted by name. At most 20 are listed, with priority for
                  those in trouble.
                items:
                  description: One cluster in a run.
                  properties:
                    bakeRestarts:
                      description: How often the bake has started over.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    bakedSeconds:
                      description: How long the cluster has been seen healthy in the current bake.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    bakedSince:
                      description: >-
                        When the current bake began. A container restart or a bad sample starts the
                        bake over.
                      format: date-time
                      nullable: true
                      type: string
                    baseline:
                      description: >-
                        The faults and measurements from before the release. Only earlier versions of
                        Fairlead set this field.
                      properties:
                        build:
                          description: A fingerprint of the manifests that the target Kustomization had built.
                          nullable: true
                          type: string
                        faults:
                          description: The faults that already existed. The release is not blamed for them.
                          items:
                            description: Something that was wrong before a release.
                            properties:
                              container:
                                description: The container that had the fault.
                                nullable: true
                                type: string
                              exitCode:
                                description: The container's exit code.
                                format: int32
                                nullable: true
                                type: integer
                              kind:
                                description: The kind of fault.
                                enum:
                                - Exits
                                - CannotPull
                                - CannotStart
                                - NotReady
                                - Unschedulable
                                - Failed
                                type: string
                              lifetimeSeconds:
                                description: How long the container ran before it exited.
                                format: uint32
                                minimum: 0.0
                                nullable: true
                                type: integer
                              node:
                                description: For a DaemonSet, the node that had the fault. It is absent if most nodes had it.
                                nullable: true
                                type: string
                              object:
                                description: The object that had the fault, as KIND/NAMESPACE/NAME.
                                type: string
                              pod:
                                description: The Pod that had the fault. It is absent if most of the workload's Pods had it.
                                nullable: true
                                type: string
                              reason:
                                description: >-
                                  The reason that a Kustomization or another deployer reported, or the tag that
                                  could not be pulled.
                                nullable: true
                                type: string
                            required:
                            - kind
                            - object
                            type: object
                          type: array
                        rates:
                          description: The events that each compare check counted in the hour before the release.
                          items:
                            description: A cluster's events in the hour before a release.
                            properties:
                              at:
                                description: The end of the hour in which the events were counted.
                                format: date-time
                                nullable: true
                                type: string
                              bad:
                                description: The number of bad events.
                                format: int64
                                type: integer
                              queries:
                                description: A fingerprint of the check's queries.
                                type: string
                              total:
                                description: The number of all events.
                                format: int64
                                type: integer
                            required:
                            - bad
                            - queries
                            - total
                            type: object
                          type: array
                        revisions:
                          description: A fingerprint of the revision of each workload whose health Flux waits for.
                          items:
                            type: string
                          type: array
                        source:
                          description: >-
                            A fingerprint of the source revision from which the target Kustomization had
                            built its manifests.
                          nullable: true
                          type: string
                      type: object
                    failure:
                      description: Why the release failed in this cluster.
                      nullable: true
                      type: string
                    jobsPassed:
                      description: Whether the cluster's check Jobs have succeeded.
                      type: boolean
                    kind:
                      description: The member's kind. It is Hub for the hub itself.
                      enum:
                      - SveltosCluster
                      - Cluster
                      - Hub
                      type: string
                    message:
                      description: Why the cluster is unverified or could not be reverted.
                      type: string
                    name:
                      description: The name of the cluster's member on the hub.
                      type: string
                    namespace:
                      description: The member's namespace.
                      type: string
                    owesRevert:
                      description: >-
                        Whether the cluster could not be reached for a rollback. It is reverted when it
                        returns.
                      type: boolean
                    previous:
                      description: |-
                        The value that a rollback restores. It is stored before the first write.
                        Empty means that the field was not set.
                      nullable: true
                      type: string
                    standing:
                      description: |-
                        Whether the cluster has the run's base version (Current), lacks it (Behind), or failed it and waits for a
                        retry (Failed).
                      enum:
                      - Behind
                      - Current
                      - Failed
                      type: string
                    state:
                      description: |-
                        The cluster's state in the run. Current needs no catch-up, and Unchanged needs no revert. Unmatched is
                        selected but in no wave, and Outside is not part of this run. Left has been deleted from the hub.
                      enum:
                      - Pending
                      - Updating
                      - Verified
                      - Current
                      - Unverified
                      - Failed
                      - Reverting
                      - Reverted
                      - Unchanged
                      - RevertFailed
                      - Unmatched
                      - Outside
                      - Left
                      - Skipped
                      type: string
                    step:
                      description: >-
                        The index of the current canary step, or the number of steps once all have
                        passed.
                      format: uint8
                      maximum: 255.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    uid:
                      description: The member's UID.
                      type: string
                    wasUnhealthy:
                      description: Whether the cluster was unhealthy before the release.
                      type: boolean
                    wave:
                      description: The cluster's wave, if it is in one.
                      nullable: true
                      type: string
                    writtenAt:
                      description: When the release was first seen in the field.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - kind
                  - name
                  - state
                  - uid
                  type: object
                type: array
              endedAt:
                description: When the run ended.
                format: date-time
                nullable: true
                type: string
              expedited:
                description: What the run has been told not to wait for.
                items:
                  description: What a run can be told not to wait for.
                  enum:
                  - Bakes
                  - Freezes
                  - Approvals
                  - Gates
                  - Steps
                  type: string
                type: array
              frozen:
                description: >-
                  Whether the run has made its first write. After that, a change of labels moves
                  no cluster to another wave.
                type: boolean
              message:
                default: ""
                description: What happens next, or what the run is waiting for.
                type: string
              observedGeneration:
                description: The generation of the spec whose requests the operator has read.
                format: int64
                nullable: true
                type: integer
              omittedClusters:
                description: How many clusters are left out of `clusters`.
                format: uint32
                minimum: 0.0
                type: integer
              phase:
                description: The run's phase.
                enum:
                - Progressing
                - Waiting
                - RollingBack
                - Succeeded
                - Partial
                - RolledBack
                - Halted
                - Superseded
                type: string
              reason:
                default: Planning
                description: The reason for the phase, as one CamelCase word.
                type: string
              rejected:
                description: The releases that were waiting for a retry when this status was written.
                items:
                  type: string
                type: array
              rollback:
                description: >-
                  The cause and extent of the rollback. It is set once the run starts to roll
                  back.
                nullable: true
                properties:
                  cause:
                    description: The failure or the request that caused the rollback.
                    type: string
                  overruled:
                    description: |-
                      A retry that was already in the spec when a user asked for the rollback.
                      Only earlier versions of Fairlead set this field.
                    nullable: true
                    properties:
                      at:
                        description: When the request was made, according to the user.
                        format: date-time
                        nullable: true
                        type: string
                      by:
                        description: >-
                          The user who makes the request. The admission policy allows only the caller's
                          own name.
                        maxLength: 256
                        type: string
                      reason:
                        description: The user's reason for the request.
                        maxLength: 256
                        type: string
                    type: object
                  to:
                    description: >-
                      The release that every cluster goes to. Without `to` or `toOriginal`, each goes
                      to its own previous value.
                    nullable: true
                    type: string
                  toOriginal:
                    description: Whether each cluster goes to what it had before Fairlead's first write.
                    type: boolean
                  wave:
                    description: The only wave that is reverted. If absent, all waves are.
                    nullable: true
                    type: string
                required:
                - cause
                type: object
              series:
                description: >-
                  The canary weights and the checks' results over time in a few clusters, for the
                  dashboard's plots.
                items:
                  description: The results of one check in one cluster, or the release's share of its traffic.
                  properties:
                    check:
                      description: The check's name. If absent, the series is the canary's weight, as a percentage.
                      nullable: true
                      type: string
                    cluster:
                      description: The member's name.
                      type: string
                    max:
                      description: The check's upper bound.
                      format: double
                      nullable: true
                      type: number
                    min:
                      description: The check's lower bound.
                      format: double
                      nullable: true
                      type: number
                    points:
                      description: The measurements, the oldest first.
                      items:
                        description: One measurement.
                        properties:
                          at:
                            description: When the value was measured.
                            format: date-time
                            nullable: true
                            type: string
                          baseline:
                            description: For a compare check, the baseline's share of bad events.
                            format: double
                            nullable: true
                            type: number
                          value:
                            description: A query's result, the share of bad events, or the canary's weight.
                            format: double
                            type: number
                        required:
                        - value
                        type: object
                      type: array
                  required:
                  - cluster
                  - points
                  type: object
                type: array
              startedAt:
                description: When the run began.
                format: date-time
                nullable: true
                type: string
              startedBy:
                description: The source, field manager or user that started the run.
                type: string
              target:
                description: The run's first target.
                properties:
                  apiVersion:
                    description: The object's API version. Set it together with path.
                    maxLength: 253
                    nullable: true
                    pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                    type: string
                  container:
                    description: |-
                      The only container that gets the release.
                      The default is every container that runs the main container's repository.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  health:
                    description: >-
                      For a target with a path, how to judge the object's health. By default its
                      conditions decide.
                    nullable: true
                    properties:
                      failed:
                        description: |-
                          A CEL expression that is true if the object has failed.
                          The object is `resource`, and $(VERSION) is replaced.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      healthCheck:
                        description: >-
                          The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                          against the member.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      healthy:
                        description: |-
                          A CEL expression that is true once the object runs the release and is healthy.
                          The object is `resource`, and $(VERSION) is replaced.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                    type: object
                  image:
                    description: |-
                      An image repository. For a workload it selects the containers, and for an Application the Kustomize image.
                      For any other field, it names the image whose tag the field holds.
                    maxLength: 255
                    nullable: true
                    pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                    type: string
                  kind:
                    description: |-
                      The object's kind: Deployment, StatefulSet, DaemonSet, CronJob, Kustomization, OCIRepository, HelmRelease or
                      Application. Any other kind needs apiVersion and path.
                    maxLength: 63
                    pattern: ^[A-Za-z][A-Za-z0-9]*$
                    type: string
                  name:
                    description: The object's name. $(CLUSTER) is replaced by the member's name.
                    maxLength: 253
                    pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                    type: string
                  namespace:
                    description: |-
                      The object's namespace. $(CLUSTER) is replaced by the member's name.
                      The default is the FleetRollout's namespace.
                    maxLength: 63
                    nullable: true
                    pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                    type: string
                  "on":
                    description: |-
                      Set this to hub for an Argo CD Application that is on the hub. Its workloads are still judged in the member.
                      The default is member.
                    enum:
                    - member
                    - hub
                    - null
                    nullable: true
                    type: string
                  optional:
                    description: Skips this target in a cluster that does not have the object.
                    type: boolean
                  parameter:
                    description: For an Application, the name of the Helm parameter to set.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  path:
                    description: |-
                      The field to set in an object of any kind, such as `spec.version` or
                      `spec.template.spec.containers[name=app].image`.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  source:
                    description: >-
                      For an Application with several sources, the name, ref, chart or path of the
                      source to set.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  takeOver:
                    description: >-
                      Writes the field even if Flux, Argo CD or Helm manages it. That tool may then
                      undo the write.
                    type: boolean
                  template:
                    description: >-
                      The text to write to a path, value, parameter or variable. The default is
                      $(VERSION).
                    maxLength: 512
                    nullable: true
                    type: string
                  "true":
                    description: >-
                      The same as `on`. It exists because kubectl reads an unquoted YAML key `on` as
                      `true`.
                    enum:
                    - member
                    - hub
                    - null
                    nullable: true
                    type: string
                  value:
                    description: >-
                      For a HelmRelease or an Application, the path to set in the Helm values, such
                      as image.tag.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  variable:
                    description: For a Kustomization, the variable to set in postBuild.substitute.
                    maxLength: 253
                    nullable: true
                    pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    type: string
                required:
                - kind
                - name
                type: object
              version:
                description: The release that the run rolls out or rolls back.
                type: string
              waves:
                description: The run's waves, in order.
                items:
                  description: One wave of a run.
                  properties:
                    approval:
                      description: Whether the wave needs an approval.
                      type: boolean
                    approvedBy:
                      description: The users whose approvals have been accepted.
                      items:
                        type: string
                      type: array
                    approvers:
                      description: Who may approve the wave.
                      nullable: true
                      properties:
                        count:
                          description: How many different people must approve. The default is 1.
                          format: uint8
                          maximum: 5.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        groups:
                          description: Kubernetes groups. An approver must be in one of them.
                          items:
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 10
                          minItems: 1
                          type: array
                      required:
                      - groups
                      type: object
                    bakeSeconds:
                      description: How long each cluster must bake.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    checks:
                      description: >-
                        The FleetRollout's spec.checks. If absent, they are the same as in the previous
                        wave.
                      items:
                        description: >-
                          A test that each cluster must pass. Set exactly one of job, prometheus,
                          compare, http and healthCheck.
                        properties:
                          compare:
                            description: >-
                              Compares the release's rate of bad events, such as failed requests, with a
                              baseline's.
                            nullable: true
                            properties:
                              bad:
                                description: >-
                                  A query that counts the bad events of $(PODS) in $(WINDOW). An empty result
                                  counts as zero.
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                              falseAlarmRate:
                                description: >-
                                  The chance that a release within the tolerance fails anywhere in a run. The
                                  default is 0.01.
                                format: double
                                maximum: 0.5
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              good:
                                description: >-
                                  Instead of bad, a query that counts the good events, such as the requests in a
                                  histogram's bucket.
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                              interval:
                                description: |-
                                  How often the queries run, and the length of $(WINDOW). It must cover at least two scrapes.
                                  The default is 1m.
                                maxLength: 32
                                nullable: true
                                type: string
                              minDetectableRate:
                                description: |-
                                  A rate of bad events below this is too low to matter. The lower you set it, the more events a pass needs.
                                  The default is 0.005.
                                format: double
                                maximum: 0.5
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              service:
                                description: >-
                                  A Prometheus Service in the member. Fairlead queries it through the API server,
                                  as the release account.
                                nullable: true
                                properties:
                                  https:
                                    description: >-
                                      Uses HTTPS to reach the Service. The API server does not verify the Service's
                                      certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: The Service's namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: A prefix for the path of each request, such as /prometheus.
                                    maxLength: 256
                                    type: string
                                  port:
                                    description: The port's number or name.
                                    maxLength: 63
                                    maximum: 65535.0
                                    minimum: 1.0
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - port
                                type: object
                              source:
                                description: >-
                                  The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                  Set either source or service.
                                maxLength: 63
                                minLength: 1
                                nullable: true
                                type: string
                              tolerance:
                                description: >-
                                  The highest acceptable rate of bad events, as a multiple of the baseline's
                                  rate. The default is 1.5.
                                format: double
                                maximum: 100.0
                                minimum: 1.0
                                nullable: true
                                type: number
                              total:
                                description: A query that counts all events of $(PODS) in $(WINDOW).
                                maxLength: 4096
                                minLength: 1
                                type: string
                            required:
                            - total
                            type: object
                          healthCheck:
                            description: >-
                              The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                              against the member.
                            maxLength: 253
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          http:
                            description: >-
                              Sends a GET request to a Service in the member. The response must be as
                              expected.
                            nullable: true
                            properties:
                              condition:
                                description: |-
                                  A CEL expression that must be true.
                                  It can use `body` (the response as text), `json` (the parsed body), `version` and `cluster`.
                                maxLength: 2048
                                minLength: 1
                                nullable: true
                                type: string
                              failures:
                                description: How many wrong responses in a row fail the cluster. The default is 3.
                                format: uint16
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              interval:
                                description: How often the request is sent. The default is 10s.
                                maxLength: 32
                                nullable: true
                                type: string
                              path:
                                description: >-
                                  The path to request, with any query string. $(VERSION) and $(CLUSTER) are
                                  replaced. The default is /.
                                maxLength: 1024
                                type: string
                              service:
                                description: >-
                                  The Service in the member. Fairlead reaches it through the API server, as the
                                  release account.
                                properties:
                                  https:
                                    description: >-
                                      Uses HTTPS to reach the Service. The API server does not verify the Service's
                                      certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: The Service's namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: A prefix for the path of each request, such as /prometheus.
                                    maxLength: 256
                                    type: string
                                  port:
                                    description: The port's number or name.
                                    maxLength: 63
                                    maximum: 65535.0
                                    minimum: 1.0
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - port
                                type: object
                              status:
                                description: The expected HTTP status. The default is 200.
                                format: uint16
                                maximum: 599.0
                                minimum: 200.0
                                nullable: true
                                type: integer
                            required:
                            - service
                            type: object
                          job:
                            description: Runs a Job in the member. The Job must succeed.
                            nullable: true
                            properties:
                              args:
                                description: Replaces the arguments of the Pod's first container.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              automountServiceAccountToken:
                                description: |-
                                  Mounts a ServiceAccount token in the Pod.
                                  With the release account's token, the Job can change the namespace's workloads.
                                type: boolean
                              command:
                                description: Replaces the entrypoint of the Pod's first container.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              env:
                                additionalProperties:
                                  type: string
                                description: Environment variables to add to the Pod's first container.
                                type: object
                              envFrom:
                                description: >-
                                  Secrets and ConfigMaps in the member whose keys become environment variables of
                                  the first container.
                                items:
                                  description: A source of environment variables. Set exactly one of its fields.
                                  properties:
                                    configMapRef:
                                      description: A ConfigMap whose keys become environment variables.
                                      nullable: true
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    secretRef:
                                      description: A Secret whose keys become environment variables.
                                      nullable: true
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  type: object
                                maxItems: 10
                                type: array
                              from:
                                description: >-
                                  Runs the Pod template of this CronJob in the member. Suspend the CronJob, or it
                                  also runs on its schedule.
                                maxLength: 52
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              image:
                                description: >-
                                  Runs a Pod with one container of this image. Set exactly one of image, template
                                  and from.
                                maxLength: 512
                                minLength: 1
                                nullable: true
                                type: string
                              imagePullSecrets:
                                description: Secrets in the member for pulling the Job's image.
                                items:
                                  description: Names an object in the same namespace.
                                  properties:
                                    name:
                                      default: ""
                                      description: The object's name.
                                      type: string
                                  type: object
                                  x-kubernetes-map-type: atomic
                                maxItems: 10
                                type: array
                              runAsUser:
                                description: >-
                                  The UID to run as. Set it if the namespace enforces the restricted Pod Security
                                  Standard.
                                format: int64
                                minimum: 1.0
                                nullable: true
                                type: integer
                              template:
                                description: Runs this Pod template. The exit code of its first container decides the result.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              timeout:
                                description: >-
                                  How long the Job's container may run. The default is 5m for a check, and 1h for
                                  a Job in spec.before.
                                maxLength: 32
                                nullable: true
                                type: string
                            type: object
                          name:
                            description: The name that messages use for this check.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          prometheus:
                            description: Queries Prometheus. Every series in the result must stay between min and max.
                            nullable: true
                            properties:
                              failures:
                                description: How many bad results in a row fail the cluster. The default is 3.
                                format: uint16
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              interval:
                                description: How often the query runs. The default is 30s.
                                maxLength: 32
                                nullable: true
                                type: string
                              max:
                                description: The highest value that passes.
                                format: double
                                nullable: true
                                type: number
                              min:
                                description: The lowest value that passes.
                                format: double
                                nullable: true
                                type: number
                              query:
                                description: >-
                                  The query, in PromQL. $(VERSION), $(CLUSTER) and $(PODS) are replaced, and must
                                  be inside quotes.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              service:
                                description: >-
                                  A Prometheus Service in the member. Fairlead queries it through the API server,
                                  as the release account.
                                nullable: true
                                properties:
                                  https:
                                    description: >-
                                      Uses HTTPS to reach the Service. The API server does not verify the Service's
                                      certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: The Service's namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: A prefix for the path of each request, such as /prometheus.
                                    maxLength: 256
                                    type: string
                                  port:
                                    description: The port's number or name.
                                    maxLength: 63
                                    maximum: 65535.0
                                    minimum: 1.0
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - port
                                type: object
                              source:
                                description: >-
                                  The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                  Set either source or service.
                                maxLength: 63
                                minLength: 1
                                nullable: true
                                type: string
                            required:
                            - query
                            type: object
                        required:
                        - name
                        type: object
                      nullable: true
                      type: array
                    graceSeconds:
                      description: How long Pods must stay ready, and how long a new container may fail.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    maxFailed:
                      description: How many clusters may fail.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    maxParallel:
                      description: How many clusters are updated at once.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    maxUnverified:
                      description: How many clusters may be Unverified.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    name:
                      description: The wave's name.
                      type: string
                    ownChecks:
                      description: The checks of this wave alone.
                      items:
                        description: >-
                          A test that each cluster must pass. Set exactly one of job, prometheus,
                          compare, http and healthCheck.
                        properties:
                          compare:
                            description: >-
                              Compares the release's rate of bad events, such as failed requests, with a
                              baseline's.
                            nullable: true
                            properties:
                              bad:
                                description: >-
                                  A query that counts the bad events of $(PODS) in $(WINDOW). An empty result
                                  counts as zero.
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                              falseAlarmRate:
                                description: >-
                                  The chance that a release within the tolerance fails anywhere in a run. The
                                  default is 0.01.
                                format: double
                                maximum: 0.5
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              good:
                                description: >-
                                  Instead of bad, a query that counts the good events, such as the requests in a
                                  histogram's bucket.
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                              interval:
                                description: |-
                                  How often the queries run, and the length of $(WINDOW). It must cover at least two scrapes.
                                  The default is 1m.
                                maxLength: 32
                                nullable: true
                                type: string
                              minDetectableRate:
                                description: |-
                                  A rate of bad events below this is too low to matter. The lower you set it, the more events a pass needs.
                                  The default is 0.005.
                                format: double
                                maximum: 0.5
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              service:
                                description: >-
                                  A Prometheus Service in the member. Fairlead queries it through the API server,
                                  as the release account.
                                nullable: true
                                properties:
                                  https:
                                    description: >-
                                      Uses HTTPS to reach the Service. The API server does not verify the Service's
                                      certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: The Service's namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: A prefix for the path of each request, such as /prometheus.
                                    maxLength: 256
                                    type: string
                                  port:
                                    description: The port's number or name.
                                    maxLength: 63
                                    maximum: 65535.0
                                    minimum: 1.0
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - port
                                type: object
                              source:
                                description: >-
                                  The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                  Set either source or service.
                                maxLength: 63
                                minLength: 1
                                nullable: true
                                type: string
                              tolerance:
                                description: >-
                                  The highest acceptable rate of bad events, as a multiple of the baseline's
                                  rate. The default is 1.5.
                                format: double
                                maximum: 100.0
                                minimum: 1.0
                                nullable: true
                                type: number
                              total:
                                description: A query that counts all events of $(PODS) in $(WINDOW).
                                maxLength: 4096
                                minLength: 1
                                type: string
                            required:
                            - total
                            type: object
                          healthCheck:
                            description: >-
                              The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                              against the member.
                            maxLength: 253
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          http:
                            description: >-
                              Sends a GET request to a Service in the member. The response must be as
                              expected.
                            nullable: true
                            properties:
                              condition:
                                description: |-
                                  A CEL expression that must be true.
                                  It can use `body` (the response as text), `json` (the parsed body), `version` and `cluster`.
                                maxLength: 2048
                                minLength: 1
                                nullable: true
                                type: string
                              failures:
                                description: How many wrong responses in a row fail the cluster. The default is 3.
                                format: uint16
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              interval:
                                description: How often the request is sent. The default is 10s.
                                maxLength: 32
                                nullable: true
                                type: string
                              path:
                                description: >-
                                  The path to request, with any query string. $(VERSION) and $(CLUSTER) are
                                  replaced. The default is /.
                                maxLength: 1024
                                type: string
                              service:
                                description: >-
                                  The Service in the member. Fairlead reaches it through the API server, as the
                                  release account.
                                properties:
                                  https:
                                    description: >-
                                      Uses HTTPS to reach the Service. The API server does not verify the Service's
                                      certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: The Service's namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: A prefix for the path of each request, such as /prometheus.
                                    maxLength: 256
                                    type: string
                                  port:
                                    description: The port's number or name.
                                    maxLength: 63
                                    maximum: 65535.0
                                    minimum: 1.0
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - port
                                type: object
                              status:
                                description: The expected HTTP status. The default is 200.
                                format: uint16
                                maximum: 599.0
                                minimum: 200.0
                                nullable: true
                                type: integer
                            required:
                            - service
                            type: object
                          job:
                            description: Runs a Job in the member. The Job must succeed.
                            nullable: true
                            properties:
                              args:
                                description: Replaces the arguments of the Pod's first container.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              automountServiceAccountToken:
                                description: |-
                                  Mounts a ServiceAccount token in the Pod.
                                  With the release account's token, the Job can change the namespace's workloads.
                                type: boolean
                              command:
                                description: Replaces the entrypoint of the Pod's first container.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              env:
                                additionalProperties:
                                  type: string
                                description: Environment variables to add to the Pod's first container.
                                type: object
                              envFrom:
                                description: >-
                                  Secrets and ConfigMaps in the member whose keys become environment variables of
                                  the first container.
                                items:
                                  description: A source of environment variables. Set exactly one of its fields.
                                  properties:
                                    configMapRef:
                                      description: A ConfigMap whose keys become environment variables.
                                      nullable: true
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    secretRef:
                                      description: A Secret whose keys become environment variables.
                                      nullable: true
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  type: object
                                maxItems: 10
                                type: array
                              from:
                                description: >-
                                  Runs the Pod template of this CronJob in the member. Suspend the CronJob, or it
                                  also runs on its schedule.
                                maxLength: 52
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              image:
                                description: >-
                                  Runs a Pod with one container of this image. Set exactly one of image, template
                                  and from.
                                maxLength: 512
                                minLength: 1
                                nullable: true
                                type: string
                              imagePullSecrets:
                                description: Secrets in the member for pulling the Job's image.
                                items:
                                  description: Names an object in the same namespace.
                                  properties:
                                    name:
                                      default: ""
                                      description: The object's name.
                                      type: string
                                  type: object
                                  x-kubernetes-map-type: atomic
                                maxItems: 10
                                type: array
                              runAsUser:
                                description: >-
                                  The UID to run as. Set it if the namespace enforces the restricted Pod Security
                                  Standard.
                                format: int64
                                minimum: 1.0
                                nullable: true
                                type: integer
                              template:
                                description: Runs this Pod template. The exit code of its first container decides the result.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              timeout:
                                description: >-
                                  How long the Job's container may run. The default is 5m for a check, and 1h for
                                  a Job in spec.before.
                                maxLength: 32
                                nullable: true
                                type: string
                            type: object
                          name:
                            description: The name that messages use for this check.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          prometheus:
                            description: Queries Prometheus. Every series in the result must stay between min and max.
                            nullable: true
                            properties:
                              failures:
                                description: How many bad results in a row fail the cluster. The default is 3.
                                format: uint16
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              interval:
                                description: How often the query runs. The default is 30s.
                                maxLength: 32
                                nullable: true
                                type: string
                              max:
                                description: The highest value that passes.
                                format: double
                                nullable: true
                                type: number
                              min:
                                description: The lowest value that passes.
                                format: double
                                nullable: true
                                type: number
                              query:
                                description: >-
                                  The query, in PromQL. $(VERSION), $(CLUSTER) and $(PODS) are replaced, and must
                                  be inside quotes.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              service:
                                description: >-
                                  A Prometheus Service in the member. Fairlead queries it through the API server,
                                  as the release account.
                                nullable: true
                                properties:
                                  https:
                                    description: >-
                                      Uses HTTPS to reach the Service. The API server does not verify the Service's
                                      certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: The Service's namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: A prefix for the path of each request, such as /prometheus.
                                    maxLength: 256
                                    type: string
                                  port:
                                    description: The port's number or name.
                                    maxLength: 63
                                    maximum: 65535.0
                                    minimum: 1.0
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    x-kubernetes-int-or-string: true
                                required:
                                - name
                                - port
                                type: object
                              source:
                                description: >-
                                  The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                  Set either source or service.
                                maxLength: 63
                                minLength: 1
                                nullable: true
                                type: string
                            required:
                            - query
                            type: object
                        required:
                        - name
                        type: object
                      type: array
                    pickedBy:
                      description: >-
                        A fingerprint of the wave's name, selector and take, which shows whether they
                        have been edited.
                      type: string
                    state:
                      description: The wave's state.
                      enum:
                      - Pending
                      - Active
                      - Passed
                      - Skipped
                      type: string
                    steps:
                      description: The wave's canary steps.
                      items:
                        description: A canary step, as a run stores it.
                        properties:
                          bakeSeconds:
                            description: How long the canary must stay healthy at this weight.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          weight:
                            description: The percentage of the traffic that the canary gets.
                            format: uint8
                            maximum: 255.0
                            minimum: 0.0
                            type: integer
                        required:
                        - bakeSeconds
                        - weight
                        type: object
                      type: array
                    timeoutSeconds:
                      description: How long a cluster has to become healthy.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    traffic:
                      description: The route in which the steps shift traffic.
                      nullable: true
                      properties:
                        grpcRoute:
                          description: The name of a GRPCRoute in the Deployment's namespace.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        httpRoute:
                          description: The name of an HTTPRoute in the Deployment's namespace.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        service:
                          description: >-
                            The Service whose traffic is split. Set it if several of the route's backends
                            select the Deployment's Pods.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        settle:
                          description: |-
                            How long the gateway needs to apply a route that it has accepted, and to finish its requests.
                            The default is 10s.
                          maxLength: 32
                          nullable: true
                          type: string
                      type: object
                  required:
                  - bakeSeconds
                  - graceSeconds
                  - maxFailed
                  - maxParallel
                  - maxUnverified
                  - name
                  - pickedBy
                  - state
                  - timeoutSeconds
                  type: object
                type: array
            required:
            - phase
            - target
            - version
            type: object
        required:
        - spec
        title: FleetRun
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetrecords.fairlead.dev
spec:
  group: fairlead.dev
  names:
    kind: FleetRecord
    plural: fleetrecords
    singular: fleetrecord
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.run.number
      name: Run
      type: integer
    - jsonPath: .spec.orphanedAt
      name: Orphaned
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What Fairlead has done for the FleetRollout of this name. Back it up, and do
          not edit it.
        properties:
          spec:
            description: |-
              The record.
              It is all in the spec and has no owner, so it outlives its FleetRollout and survives a backup without status.
            properties:
              announced:
                description: The events that already have a transition, so that they do not get a second one.
                items:
                  description: An event that already has a transition.
                  properties:
                    clearedAt:
                      description: Since when the clusters have been healthy again.
                      format: date-time
                      nullable: true
                      type: string
                    event:
                      description: What happened.
                      enum:
                      - started
                      - wave-passed
                      - approval-needed
                      - stalled
                      - failed
                      - rolled-back
                      - succeeded
                      - drifted
                      - unhealthy
                      - restarted
                      type: string
                    run:
                      description: >-
                        The run's number. It is absent for an event about the clusters' state or the
                        spec.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    subject:
                      description: Distinguishes this event from the run's other events of the same type.
                      type: string
                  required:
                  - event
                  - subject
                  type: object
                type: array
              bypassed:
                description: >-
                  The releases whose bypass annotation has been used. Each lets only one run past
                  freezes and gates.
                items:
                  type: string
                type: array
              history:
                description: The runs before the latest, the oldest first.
                items:
                  description: How an earlier run ended.
                  properties:
                    catchUp:
                      description: >-
                        Whether the run was a catch-up, which brings clusters that are behind to the
                        fleet's version.
                      type: boolean
                    endedAt:
                      description: When the run ended.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The beginning of the run's last message.
                      type: string
                    number:
                      description: The run's number, which is also in its FleetRun's name.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    phase:
                      description: The phase in which the run ended.
                      enum:
                      - Progressing
                      - Waiting
                      - RollingBack
                      - Succeeded
                      - Partial
                      - RolledBack
                      - Halted
                      - Superseded
                      type: string
                    reason:
                      default: Planning
                      description: The reason for the phase, as one CamelCase word.
                      type: string
                    rollback:
                      description: Whether the run only took the fleet to an earlier release.
                      type: boolean
                    startedAt:
                      description: When the run began.
                      format: date-time
                      nullable: true
                      type: string
                    startedBy:
                      description: The source, field manager or user that started the run.
                      type: string
                    version:
                      description: The release that the run rolled out or rolled back.
                      type: string
                  required:
                  - message
                  - number
                  - phase
                  - version
                  type: object
                type: array
              image:
                description: The repository of the first image that the targets set.
                nullable: true
                type: string
              lastAction:
                description: >-
                  A fingerprint of the FleetRollout's annotation fairlead.dev/last-action, as
                  last copied to `requests`.
                nullable: true
                type: string
              orphanedAt:
                description: When the record's FleetRollout was found to be gone.
                format: date-time
                nullable: true
                type: string
              rejected:
                description: The releases that wait for a retry, the oldest first.
                items:
                  type: string
                type: array
              releases:
                description: The latest releases whose runs ended Succeeded or Partial, the oldest first.
                items:
                  description: A release whose run ended Succeeded or Partial.
                  properties:
                    digests:
                      description: >-
                        The images that Pods ran under the release's tag when it was verified, as
                        NAME@DIGEST.
                      items:
                        type: string
                      type: array
                    first:
                      description: Whether this is the first release, with none before it.
                      type: boolean
                    keptSeconds:
                      description: >-
                        How long the release was kept healthy in earlier periods. A failure resets this
                        to 0.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    keptSince:
                      description: >-
                        Since when the release has been the fleet's version, healthy in at least one
                        cluster and failing in none.
                      format: date-time
                      nullable: true
                      type: string
                    pinned:
                      description: The digests that were written with the release's tag, as REPOSITORY@DIGEST.
                      items:
                        type: string
                      type: array
                    rolledBack:
                      description: Whether a rollback has left or skipped this release.
                      type: boolean
                    verifiedAt:
                      description: When the release's run ended.
                      format: date-time
                      nullable: true
                      type: string
                    version:
                      description: The release's version.
                      type: string
                  required:
                  - version
                  type: object
                type: array
              requests:
                description: The latest requests that the operator has recorded, the oldest first.
                items:
                  description: A user's request, or an edit that removed a safeguard such as an approval.
                  properties:
                    action:
                      default: Approve
                      description: What was requested or done.
                      enum:
                      - Approve
                      - Retry
                      - Rollback
                      - Expedite
                      - Skip
                      - BypassGates
                      - Pause
                      - Resume
                      - Pin
                      - Unpin
                      - RemoveApproval
                      - EditWaves
                      type: string
                    at:
                      description: When the request was made, according to the user.
                      format: date-time
                      nullable: true
                      type: string
                    by:
                      description: The user who made the request, or the field manager that made the edit.
                      type: string
                    cluster:
                      description: The cluster that was to be skipped, paused or resumed.
                      nullable: true
                      type: string
                    groups:
                      description: The approver groups that the user is in.
                      items:
                        type: string
                      type: array
                    reason:
                      description: The user's reason for the request.
                      type: string
                    recordedAt:
                      description: When the operator recorded the request.
                      format: date-time
                      nullable: true
                      type: string
                    refused:
                      description: Whether the request could not be carried out.
                      type: boolean
                    run:
                      default: 0
                      description: The number of the latest run at the time.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    skip:
                      description: What an expedited run was not to wait for.
                      items:
                        description: What a run can be told not to wait for.
                        enum:
                        - Bakes
                        - Freezes
                        - Approvals
                        - Gates
                        - Steps
                        type: string
                      type: array
                    to:
                      description: >-
                        The release that a rollback was to go to. Empty means what each cluster had
                        before Fairlead.
                      nullable: true
                      type: string
                    version:
                      default: ""
                      description: The release that the request was about.
                      type: string
                    wave:
                      description: The wave that the request was about.
                      nullable: true
                      type: string
                  type: object
                type: array
              retriedRun:
                description: |-
                  The number of the last run that was retried.
                  A failure in that run or an earlier one no longer holds a cluster back.
                format: uint32
                minimum: 0.0
                type: integer
              run:
                description: The latest run.
                nullable: true
                properties:
                  base:
                    description: The fleet's version when the run began.
                    nullable: true
                    type: string
                  before:
                    description: The Jobs that run before the targets are written.
                    items:
                      description: A Job that runs before the targets are written, such as a database migration.
                      properties:
                        job:
                          description: The Job to run.
                          properties:
                            args:
                              description: Replaces the arguments of the Pod's first container.
                              items:
                                type: string
                              maxItems: 32
                              type: array
                            automountServiceAccountToken:
                              description: |-
                                Mounts a ServiceAccount token in the Pod.
                                With the release account's token, the Job can change the namespace's workloads.
                              type: boolean
                            command:
                              description: Replaces the entrypoint of the Pod's first container.
                              items:
                                type: string
                              maxItems: 32
                              type: array
                            env:
                              additionalProperties:
                                type: string
                              description: Environment variables to add to the Pod's first container.
                              type: object
                            envFrom:
                              description: >-
                                Secrets and ConfigMaps in the member whose keys become environment variables of
                                the first container.
                              items:
                                description: A source of environment variables. Set exactly one of its fields.
                                properties:
                                  configMapRef:
                                    description: A ConfigMap whose keys become environment variables.
                                    nullable: true
                                    properties:
                                      name:
                                        default: ""
                                        description: The object's name.
                                        type: string
                                    type: object
                                    x-kubernetes-map-type: atomic
                                  secretRef:
                                    description: A Secret whose keys become environment variables.
                                    nullable: true
                                    properties:
                                      name:
                                        default: ""
                                        description: The object's name.
                                        type: string
                                    type: object
                                    x-kubernetes-map-type: atomic
                                type: object
                              maxItems: 10
                              type: array
                            from:
                              description: >-
                                Runs the Pod template of this CronJob in the member. Suspend the CronJob, or it
                                also runs on its schedule.
                              maxLength: 52
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            image:
                              description: >-
                                Runs a Pod with one container of this image. Set exactly one of image, template
                                and from.
                              maxLength: 512
                              minLength: 1
                              nullable: true
                              type: string
                            imagePullSecrets:
                              description: Secrets in the member for pulling the Job's image.
                              items:
                                description: Names an object in the same namespace.
                                properties:
                                  name:
                                    default: ""
                                    description: The object's name.
                                    type: string
                                type: object
                                x-kubernetes-map-type: atomic
                              maxItems: 10
                              type: array
                            runAsUser:
                              description: >-
                                The UID to run as. Set it if the namespace enforces the restricted Pod Security
                                Standard.
                              format: int64
                              minimum: 1.0
                              nullable: true
                              type: integer
                            template:
                              description: Runs this Pod template. The exit code of its first container decides the result.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            timeout:
                              description: >-
                                How long the Job's container may run. The default is 5m for a check, and 1h for
                                a Job in spec.before.
                              maxLength: 32
                              nullable: true
                              type: string
                          type: object
                        name:
                          description: The name that messages use for this Job.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        once:
                          description: >-
                            Runs the Job only in the run's first cluster, such as for a database that all
                            clusters share.
                          type: boolean
                      required:
                      - job
                      - name
                      type: object
                    type: array
                  catchUp:
                    description: >-
                      Whether the run is a catch-up, which brings clusters that are behind to the
                      fleet's version.
                    type: boolean
                  digests:
                    description: >-
                      The images that the verified clusters have pulled under the release's tag, as
                      NAME@DIGEST.
                    items:
                      type: string
                    type: array
                  endedAt:
                    description: When the run ended.
                    format: date-time
                    nullable: true
                    type: string
                  expedited:
                    description: What the run has been told not to wait for.
                    items:
                      description: What a run can be told not to wait for.
                      enum:
                      - Bakes
                      - Freezes
                      - Approvals
                      - Gates
                      - Steps
                      type: string
                    type: array
                  message:
                    default: ""
                    description: The run's message from when its phase or reason last changed.
                    type: string
                  number:
                    description: The run's number, which is also in its FleetRun's name.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  phase:
                    description: The run's phase.
                    enum:
                    - Progressing
                    - Waiting
                    - RollingBack
                    - Succeeded
                    - Partial
                    - RolledBack
                    - Halted
                    - Superseded
                    type: string
                  pinned:
                    description: The digests that the release's tag was resolved to, as REPOSITORY@DIGEST.
                    items:
                      type: string
                    type: array
                  plan:
                    description: Whether a change of labels can still move a cluster to another wave.
                    enum:
                    - Open
                    - Locked
                    - Edited
                    type: string
                  reason:
                    description: The reason for the phase, as one CamelCase word.
                    type: string
                  retry:
                    description: Whether a retry started the run.
                    type: boolean
                  rollback:
                    description: >-
                      The cause and extent of the rollback. It is set once the run starts to roll
                      back.
                    nullable: true
                    properties:
                      cause:
                        description: The failure or the request that caused the rollback.
                        type: string
                      overruled:
                        description: |-
                          A retry that was already in the spec when a user asked for the rollback.
                          Only earlier versions of Fairlead set this field.
                        nullable: true
                        properties:
                          at:
                            description: When the request was made, according to the user.
                            format: date-time
                            nullable: true
                            type: string
                          by:
                            description: >-
                              The user who makes the request. The admission policy allows only the caller's
                              own name.
                            maxLength: 256
                            type: string
                          reason:
                            description: The user's reason for the request.
                            maxLength: 256
                            type: string
                        type: object
                      to:
                        description: >-
                          The release that every cluster goes to. Without `to` or `toOriginal`, each goes
                          to its own previous value.
                        nullable: true
                        type: string
                      toOriginal:
                        description: Whether each cluster goes to what it had before Fairlead's first write.
                        type: boolean
                      wave:
                        description: The only wave that is reverted. If absent, all waves are.
                        nullable: true
                        type: string
                    required:
                    - cause
                    type: object
                  startedAt:
                    description: When the run began.
                    format: date-time
                    nullable: true
                    type: string
                  startedBy:
                    description: The source, field manager or user that started the run.
                    type: string
                  targets:
                    description: The targets that the run sets.
                    items:
                      description: A field of an object, or the images of a workload.
                      properties:
                        apiVersion:
                          description: The object's API version. Set it together with path.
                          maxLength: 253
                          nullable: true
                          pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                          type: string
                        container:
                          description: |-
                            The only container that gets the release.
                            The default is every container that runs the main container's repository.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        health:
                          description: >-
                            For a target with a path, how to judge the object's health. By default its
                            conditions decide.
                          nullable: true
                          properties:
                            failed:
                              description: |-
                                A CEL expression that is true if the object has failed.
                                The object is `resource`, and $(VERSION) is replaced.
                              maxLength: 1024
                              minLength: 1
                              nullable: true
                              type: string
                            healthCheck:
                              description: >-
                                The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                                against the member.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            healthy:
                              description: |-
                                A CEL expression that is true once the object runs the release and is healthy.
                                The object is `resource`, and $(VERSION) is replaced.
                              maxLength: 1024
                              minLength: 1
                              nullable: true
                              type: string
                          type: object
                        image:
                          description: |-
                            An image repository. For a workload it selects the containers, and for an Application the Kustomize image.
                            For any other field, it names the image whose tag the field holds.
                          maxLength: 255
                          nullable: true
                          pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                          type: string
                        kind:
                          description: |-
                            The object's kind: Deployment, StatefulSet, DaemonSet, CronJob, Kustomization, OCIRepository, HelmRelease or
                            Application. Any other kind needs apiVersion and path.
                          maxLength: 63
                          pattern: ^[A-Za-z][A-Za-z0-9]*$
                          type: string
                        name:
                          description: The object's name. $(CLUSTER) is replaced by the member's name.
                          maxLength: 253
                          pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                          type: string
                        namespace:
                          description: |-
                            The object's namespace. $(CLUSTER) is replaced by the member's name.
                            The default is the FleetRollout's namespace.
                          maxLength: 63
                          nullable: true
                          pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                          type: string
                        "on":
                          description: |-
                            Set this to hub for an Argo CD Application that is on the hub. Its workloads are still judged in the member.
                            The default is member.
                          enum:
                          - member
                          - hub
                          - null
                          nullable: true
                          type: string
                        optional:
                          description: Skips this target in a cluster that does not have the object.
                          type: boolean
                        parameter:
                          description: For an Application, the name of the Helm parameter to set.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        path:
                          description: |-
                            The field to set in an object of any kind, such as `spec.version` or
                            `spec.template.spec.containers[name=app].image`.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        source:
                          description: >-
                            For an Application with several sources, the name, ref, chart or path of the
                            source to set.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        takeOver:
                          description: >-
                            Writes the field even if Flux, Argo CD or Helm manages it. That tool may then
                            undo the write.
                          type: boolean
                        template:
                          description: >-
                            The text to write to a path, value, parameter or variable. The default is
                            $(VERSION).
                          maxLength: 512
                          nullable: true
                          type: string
                        "true":
                          description: >-
                            The same as `on`. It exists because kubectl reads an unquoted YAML key `on` as
                            `true`.
                          enum:
                          - member
                          - hub
                          - null
                          nullable: true
                          type: string
                        value:
                          description: >-
                            For a HelmRelease or an Application, the path to set in the Helm values, such
                            as image.tag.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        variable:
                          description: For a Kustomization, the variable to set in postBuild.substitute.
                          maxLength: 253
                          nullable: true
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                  version:
                    description: The release that the run rolls out or rolls back.
                    type: string
                  waves:
                    description: The run's waves, in order.
                    items:
                      description: One wave of a run.
                      properties:
                        approval:
                          description: Whether the wave needs an approval.
                          type: boolean
                        approvedBy:
                          description: The users whose approvals have been accepted.
                          items:
                            type: string
                          type: array
                        approvers:
                          description: Who may approve the wave.
                          nullable: true
                          properties:
                            count:
                              description: How many different people must approve. The default is 1.
                              format: uint8
                              maximum: 5.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            groups:
                              description: Kubernetes groups. An approver must be in one of them.
                              items:
                                maxLength: 256
                                minLength: 1
                                type: string
                              maxItems: 10
                              minItems: 1
                              type: array
                          required:
                          - groups
                          type: object
                        bakeSeconds:
                          description: How long each cluster must bake.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        checks:
                          description: >-
                            The FleetRollout's spec.checks. If absent, they are the same as in the previous
                            wave.
                          items:
                            description: >-
                              A test that each cluster must pass. Set exactly one of job, prometheus,
                              compare, http and healthCheck.
                            properties:
                              compare:
                                description: >-
                                  Compares the release's rate of bad events, such as failed requests, with a
                                  baseline's.
                                nullable: true
                                properties:
                                  bad:
                                    description: >-
                                      A query that counts the bad events of $(PODS) in $(WINDOW). An empty result
                                      counts as zero.
                                    maxLength: 4096
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  falseAlarmRate:
                                    description: >-
                                      The chance that a release within the tolerance fails anywhere in a run. The
                                      default is 0.01.
                                    format: double
                                    maximum: 0.5
                                    minimum: 1.0e-6
                                    nullable: true
                                    type: number
                                  good:
                                    description: >-
                                      Instead of bad, a query that counts the good events, such as the requests in a
                                      histogram's bucket.
                                    maxLength: 4096
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  interval:
                                    description: |-
                                      How often the queries run, and the length of $(WINDOW). It must cover at least two scrapes.
                                      The default is 1m.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  minDetectableRate:
                                    description: |-
                                      A rate of bad events below this is too low to matter. The lower you set it, the more events a pass needs.
                                      The default is 0.005.
                                    format: double
                                    maximum: 0.5
                                    minimum: 1.0e-6
                                    nullable: true
                                    type: number
                                  service:
                                    description: >-
                                      A Prometheus Service in the member. Fairlead queries it through the API server,
                                      as the release account.
                                    nullable: true
                                    properties:
                                      https:
                                        description: >-
                                          Uses HTTPS to reach the Service. The API server does not verify the Service's
                                          certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: The Service's namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: A prefix for the path of each request, such as /prometheus.
                                        maxLength: 256
                                        type: string
                                      port:
                                        description: The port's number or name.
                                        maxLength: 63
                                        maximum: 65535.0
                                        minimum: 1.0
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - name
                                    - port
                                    type: object
                                  source:
                                    description: >-
                                      The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                      Set either source or service.
                                    maxLength: 63
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  tolerance:
                                    description: >-
                                      The highest acceptable rate of bad events, as a multiple of the baseline's
                                      rate. The default is 1.5.
                                    format: double
                                    maximum: 100.0
                                    minimum: 1.0
                                    nullable: true
                                    type: number
                                  total:
                                    description: A query that counts all events of $(PODS) in $(WINDOW).
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                required:
                                - total
                                type: object
                              healthCheck:
                                description: >-
                                  The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                                  against the member.
                                maxLength: 253
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              http:
                                description: >-
                                  Sends a GET request to a Service in the member. The response must be as
                                  expected.
                                nullable: true
                                properties:
                                  condition:
                                    description: |-
                                      A CEL expression that must be true.
                                      It can use `body` (the response as text), `json` (the parsed body), `version` and `cluster`.
                                    maxLength: 2048
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  failures:
                                    description: How many wrong responses in a row fail the cluster. The default is 3.
                                    format: uint16
                                    maximum: 1000.0
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  interval:
                                    description: How often the request is sent. The default is 10s.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  path:
                                    description: >-
                                      The path to request, with any query string. $(VERSION) and $(CLUSTER) are
                                      replaced. The default is /.
                                    maxLength: 1024
                                    type: string
                                  service:
                                    description: >-
                                      The Service in the member. Fairlead reaches it through the API server, as the
                                      release account.
                                    properties:
                                      https:
                                        description: >-
                                          Uses HTTPS to reach the Service. The API server does not verify the Service's
                                          certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: The Service's namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: A prefix for the path of each request, such as /prometheus.
                                        maxLength: 256
                                        type: string
                                      port:
                                        description: The port's number or name.
                                        maxLength: 63
                                        maximum: 65535.0
                                        minimum: 1.0
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - name
                                    - port
                                    type: object
                                  status:
                                    description: The expected HTTP status. The default is 200.
                                    format: uint16
                                    maximum: 599.0
                                    minimum: 200.0
                                    nullable: true
                                    type: integer
                                required:
                                - service
                                type: object
                              job:
                                description: Runs a Job in the member. The Job must succeed.
                                nullable: true
                                properties:
                                  args:
                                    description: Replaces the arguments of the Pod's first container.
                                    items:
                                      type: string
                                    maxItems: 32
                                    type: array
                                  automountServiceAccountToken:
                                    description: |-
                                      Mounts a ServiceAccount token in the Pod.
                                      With the release account's token, the Job can change the namespace's workloads.
                                    type: boolean
                                  command:
                                    description: Replaces the entrypoint of the Pod's first container.
                                    items:
                                      type: string
                                    maxItems: 32
                                    type: array
                                  env:
                                    additionalProperties:
                                      type: string
                                    description: Environment variables to add to the Pod's first container.
                                    type: object
                                  envFrom:
                                    description: >-
                                      Secrets and ConfigMaps in the member whose keys become environment variables of
                                      the first container.
                                    items:
                                      description: A source of environment variables. Set exactly one of its fields.
                                      properties:
                                        configMapRef:
                                          description: A ConfigMap whose keys become environment variables.
                                          nullable: true
                                          properties:
                                            name:
                                              default: ""
                                              description: The object's name.
                                              type: string
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        secretRef:
                                          description: A Secret whose keys become environment variables.
                                          nullable: true
                                          properties:
                                            name:
                                              default: ""
                                              description: The object's name.
                                              type: string
                                          type: object
                                          x-kubernetes-map-type: atomic
                                      type: object
                                    maxItems: 10
                                    type: array
                                  from:
                                    description: >-
                                      Runs the Pod template of this CronJob in the member. Suspend the CronJob, or it
                                      also runs on its schedule.
                                    maxLength: 52
                                    nullable: true
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                  image:
                                    description: >-
                                      Runs a Pod with one container of this image. Set exactly one of image, template
                                      and from.
                                    maxLength: 512
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  imagePullSecrets:
                                    description: Secrets in the member for pulling the Job's image.
                                    items:
                                      description: Names an object in the same namespace.
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    maxItems: 10
                                    type: array
                                  runAsUser:
                                    description: >-
                                      The UID to run as. Set it if the namespace enforces the restricted Pod Security
                                      Standard.
                                    format: int64
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  template:
                                    description: Runs this Pod template. The exit code of its first container decides the result.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  timeout:
                                    description: >-
                                      How long the Job's container may run. The default is 5m for a check, and 1h for
                                      a Job in spec.before.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                type: object
                              name:
                                description: The name that messages use for this check.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              prometheus:
                                description: Queries Prometheus. Every series in the result must stay between min and max.
                                nullable: true
                                properties:
                                  failures:
                                    description: How many bad results in a row fail the cluster. The default is 3.
                                    format: uint16
                                    maximum: 1000.0
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  interval:
                                    description: How often the query runs. The default is 30s.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  max:
                                    description: The highest value that passes.
                                    format: double
                                    nullable: true
                                    type: number
                                  min:
                                    description: The lowest value that passes.
                                    format: double
                                    nullable: true
                                    type: number
                                  query:
                                    description: >-
                                      The query, in PromQL. $(VERSION), $(CLUSTER) and $(PODS) are replaced, and must
                                      be inside quotes.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                  service:
                                    description: >-
                                      A Prometheus Service in the member. Fairlead queries it through the API server,
                                      as the release account.
                                    nullable: true
                                    properties:
                                      https:
                                        description: >-
                                          Uses HTTPS to reach the Service. The API server does not verify the Service's
                                          certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: The Service's namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: A prefix for the path of each request, such as /prometheus.
                                        maxLength: 256
                                        type: string
                                      port:
                                        description: The port's number or name.
                                        maxLength: 63
                                        maximum: 65535.0
                                        minimum: 1.0
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - name
                                    - port
                                    type: object
                                  source:
                                    description: >-
                                      The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                      Set either source or service.
                                    maxLength: 63
                                    minLength: 1
                                    nullable: true
                                    type: string
                                required:
                                - query
                                type: object
                            required:
                            - name
                            type: object
                          nullable: true
                          type: array
                        graceSeconds:
                          description: How long Pods must stay ready, and how long a new container may fail.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        maxFailed:
                          description: How many clusters may fail.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        maxParallel:
                          description: How many clusters are updated at once.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        maxUnverified:
                          description: How many clusters may be Unverified.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        name:
                          description: The wave's name.
                          type: string
                        ownChecks:
                          description: The checks of this wave alone.
                          items:
                            description: >-
                              A test that each cluster must pass. Set exactly one of job, prometheus,
                              compare, http and healthCheck.
                            properties:
                              compare:
                                description: >-
                                  Compares the release's rate of bad events, such as failed requests, with a
                                  baseline's.
                                nullable: true
                                properties:
                                  bad:
                                    description: >-
                                      A query that counts the bad events of $(PODS) in $(WINDOW). An empty result
                                      counts as zero.
                                    maxLength: 4096
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  falseAlarmRate:
                                    description: >-
                                      The chance that a release within the tolerance fails anywhere in a run. The
                                      default is 0.01.
                                    format: double
                                    maximum: 0.5
                                    minimum: 1.0e-6
                                    nullable: true
                                    type: number
                                  good:
                                    description: >-
                                      Instead of bad, a query that counts the good events, such as the requests in a
                                      histogram's bucket.
                                    maxLength: 4096
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  interval:
                                    description: |-
                                      How often the queries run, and the length of $(WINDOW). It must cover at least two scrapes.
                                      The default is 1m.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  minDetectableRate:
                                    description: |-
                                      A rate of bad events below this is too low to matter. The lower you set it, the more events a pass needs.
                                      The default is 0.005.
                                    format: double
                                    maximum: 0.5
                                    minimum: 1.0e-6
                                    nullable: true
                                    type: number
                                  service:
                                    description: >-
                                      A Prometheus Service in the member. Fairlead queries it through the API server,
                                      as the release account.
                                    nullable: true
                                    properties:
                                      https:
                                        description: >-
                                          Uses HTTPS to reach the Service. The API server does not verify the Service's
                                          certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: The Service's namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: A prefix for the path of each request, such as /prometheus.
                                        maxLength: 256
                                        type: string
                                      port:
                                        description: The port's number or name.
                                        maxLength: 63
                                        maximum: 65535.0
                                        minimum: 1.0
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - name
                                    - port
                                    type: object
                                  source:
                                    description: >-
                                      The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                      Set either source or service.
                                    maxLength: 63
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  tolerance:
                                    description: >-
                                      The highest acceptable rate of bad events, as a multiple of the baseline's
                                      rate. The default is 1.5.
                                    format: double
                                    maximum: 100.0
                                    minimum: 1.0
                                    nullable: true
                                    type: number
                                  total:
                                    description: A query that counts all events of $(PODS) in $(WINDOW).
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                required:
                                - total
                                type: object
                              healthCheck:
                                description: >-
                                  The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                                  against the member.
                                maxLength: 253
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              http:
                                description: >-
                                  Sends a GET request to a Service in the member. The response must be as
                                  expected.
                                nullable: true
                                properties:
                                  condition:
                                    description: |-
                                      A CEL expression that must be true.
                                      It can use `body` (the response as text), `json` (the parsed body), `version` and `cluster`.
                                    maxLength: 2048
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  failures:
                                    description: How many wrong responses in a row fail the cluster. The default is 3.
                                    format: uint16
                                    maximum: 1000.0
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  interval:
                                    description: How often the request is sent. The default is 10s.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  path:
                                    description: >-
                                      The path to request, with any query string. $(VERSION) and $(CLUSTER) are
                                      replaced. The default is /.
                                    maxLength: 1024
                                    type: string
                                  service:
                                    description: >-
                                      The Service in the member. Fairlead reaches it through the API server, as the
                                      release account.
                                    properties:
                                      https:
                                        description: >-
                                          Uses HTTPS to reach the Service. The API server does not verify the Service's
                                          certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: The Service's namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: A prefix for the path of each request, such as /prometheus.
                                        maxLength: 256
                                        type: string
                                      port:
                                        description: The port's number or name.
                                        maxLength: 63
                                        maximum: 65535.0
                                        minimum: 1.0
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - name
                                    - port
                                    type: object
                                  status:
                                    description: The expected HTTP status. The default is 200.
                                    format: uint16
                                    maximum: 599.0
                                    minimum: 200.0
                                    nullable: true
                                    type: integer
                                required:
                                - service
                                type: object
                              job:
                                description: Runs a Job in the member. The Job must succeed.
                                nullable: true
                                properties:
                                  args:
                                    description: Replaces the arguments of the Pod's first container.
                                    items:
                                      type: string
                                    maxItems: 32
                                    type: array
                                  automountServiceAccountToken:
                                    description: |-
                                      Mounts a ServiceAccount token in the Pod.
                                      With the release account's token, the Job can change the namespace's workloads.
                                    type: boolean
                                  command:
                                    description: Replaces the entrypoint of the Pod's first container.
                                    items:
                                      type: string
                                    maxItems: 32
                                    type: array
                                  env:
                                    additionalProperties:
                                      type: string
                                    description: Environment variables to add to the Pod's first container.
                                    type: object
                                  envFrom:
                                    description: >-
                                      Secrets and ConfigMaps in the member whose keys become environment variables of
                                      the first container.
                                    items:
                                      description: A source of environment variables. Set exactly one of its fields.
                                      properties:
                                        configMapRef:
                                          description: A ConfigMap whose keys become environment variables.
                                          nullable: true
                                          properties:
                                            name:
                                              default: ""
                                              description: The object's name.
                                              type: string
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        secretRef:
                                          description: A Secret whose keys become environment variables.
                                          nullable: true
                                          properties:
                                            name:
                                              default: ""
                                              description: The object's name.
                                              type: string
                                          type: object
                                          x-kubernetes-map-type: atomic
                                      type: object
                                    maxItems: 10
                                    type: array
                                  from:
                                    description: >-
                                      Runs the Pod template of this CronJob in the member. Suspend the CronJob, or it
                                      also runs on its schedule.
                                    maxLength: 52
                                    nullable: true
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                  image:
                                    description: >-
                                      Runs a Pod with one container of this image. Set exactly one of image, template
                                      and from.
                                    maxLength: 512
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  imagePullSecrets:
                                    description: Secrets in the member for pulling the Job's image.
                                    items:
                                      description: Names an object in the same namespace.
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    maxItems: 10
                                    type: array
                                  runAsUser:
                                    description: >-
                                      The UID to run as. Set it if the namespace enforces the restricted Pod Security
                                      Standard.
                                    format: int64
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  template:
                                    description: Runs this Pod template. The exit code of its first container decides the result.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  timeout:
                                    description: >-
                                      How long the Job's container may run. The default is 5m for a check, and 1h for
                                      a Job in spec.before.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                type: object
                              name:
                                description: The name that messages use for this check.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              prometheus:
                                description: Queries Prometheus. Every series in the result must stay between min and max.
                                nullable: true
                                properties:
                                  failures:
                                    description: How many bad results in a row fail the cluster. The default is 3.
                                    format: uint16
                                    maximum: 1000.0
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  interval:
                                    description: How often the query runs. The default is 30s.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  max:
                                    description: The highest value that passes.
                                    format: double
                                    nullable: true
                                    type: number
                                  min:
                                    description: The lowest value that passes.
                                    format: double
                                    nullable: true
                                    type: number
                                  query:
                                    description: >-
                                      The query, in PromQL. $(VERSION), $(CLUSTER) and $(PODS) are replaced, and must
                                      be inside quotes.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                  service:
                                    description: >-
                                      A Prometheus Service in the member. Fairlead queries it through the API server,
                                      as the release account.
                                    nullable: true
                                    properties:
                                      https:
                                        description: >-
                                          Uses HTTPS to reach the Service. The API server does not verify the Service's
                                          certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: The Service's namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: A prefix for the path of each request, such as /prometheus.
                                        maxLength: 256
                                        type: string
                                      port:
                                        description: The port's number or name.
                                        maxLength: 63
                                        maximum: 65535.0
                                        minimum: 1.0
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - name
                                    - port
                                    type: object
                                  source:
                                    description: >-
                                      The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL.
                                      Set either source or service.
                                    maxLength: 63
                                    minLength: 1
                                    nullable: true
                                    type: string
                                required:
                                - query
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        pickedBy:
                          description: >-
                            A fingerprint of the wave's name, selector and take, which shows whether they
                            have been edited.
                          type: string
                        state:
                          description: The wave's state.
                          enum:
                          - Pending
                          - Active
                          - Passed
                          - Skipped
                          type: string
                        steps:
                          description: The wave's canary steps.
                          items:
                            description: A canary step, as a run stores it.
                            properties:
                              bakeSeconds:
                                description: How long the canary must stay healthy at this weight.
                                format: uint32
                                minimum: 0.0
                                type: integer
                              weight:
                                description: The percentage of the traffic that the canary gets.
                                format: uint8
                                maximum: 255.0
                                minimum: 0.0
                                type: integer
                            required:
                            - bakeSeconds
                            - weight
                            type: object
                          type: array
                        timeoutSeconds:
                          description: How long a cluster has to become healthy.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        traffic:
                          description: The route in which the steps shift traffic.
                          nullable: true
                          properties:
                            grpcRoute:
                              description: The name of a GRPCRoute in the Deployment's namespace.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            httpRoute:
                              description: The name of an HTTPRoute in the Deployment's namespace.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            service:
                              description: >-
                                The Service whose traffic is split. Set it if several of the route's backends
                                select the Deployment's Pods.
                              maxLength: 63
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            settle:
                              description: |-
                                How long the gateway needs to apply a route that it has accepted, and to finish its requests.
                                The default is 10s.
                              maxLength: 32
                              nullable: true
                              type: string
                          type: object
                      required:
                      - bakeSeconds
                      - graceSeconds
                      - maxFailed
                      - maxParallel
                      - maxUnverified
                      - name
                      - pickedBy
                      - state
                      - timeoutSeconds
                      type: object
                    type: array
                required:
                - number
                - phase
                - plan
                - reason
                - targets
                - version
                type: object
              succeededRun:
                description: The number of the last run that ended Succeeded or Partial.
                format: uint32
                minimum: 0.0
                type: integer
              targets:
                description: The targets in which `releases` were verified.
                items:
                  description: A field of an object, or the images of a workload.
                  properties:
                    apiVersion:
                      description: The object's API version. Set it together with path.
                      maxLength: 253
                      nullable: true
                      pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                      type: string
                    container:
                      description: |-
                        The only container that gets the release.
                        The default is every container that runs the main container's repository.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    health:
                      description: >-
                        For a target with a path, how to judge the object's health. By default its
                        conditions decide.
                      nullable: true
                      properties:
                        failed:
                          description: |-
                            A CEL expression that is true if the object has failed.
                            The object is `resource`, and $(VERSION) is replaced.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        healthCheck:
                          description: >-
                            The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated
                            against the member.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        healthy:
                          description: |-
                            A CEL expression that is true once the object runs the release and is healthy.
                            The object is `resource`, and $(VERSION) is replaced.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                    image:
                      description: |-
                        An image repository. For a workload it selects the containers, and for an Application the Kustomize image.
                        For any other field, it names the image whose tag the field holds.
                      maxLength: 255
                      nullable: true
                      pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                      type: string
                    kind:
                      description: |-
                        The object's kind: Deployment, StatefulSet, DaemonSet, CronJob, Kustomization, OCIRepository, HelmRelease or
                        Application. Any other kind needs apiVersion and path.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    name:
                      description: The object's name. $(CLUSTER) is replaced by the member's name.
                      maxLength: 253
                      pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                      type: string
                    namespace:
                      description: |-
                        The object's namespace. $(CLUSTER) is replaced by the member's name.
                        The default is the FleetRollout's namespace.
                      maxLength: 63
                      nullable: true
                      pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                      type: string
                    "on":
                      description: |-
                        Set this to hub for an Argo CD Application that is on the hub. Its workloads are still judged in the member.
                        The default is member.
                      enum:
                      - member
                      - hub
                      - null
                      nullable: true
                      type: string
                    optional:
                      description: Skips this target in a cluster that does not have the object.
                      type: boolean
                    parameter:
                      description: For an Application, the name of the Helm parameter to set.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    path:
                      description: |-
                        The field to set in an object of any kind, such as `spec.version` or
                        `spec.template.spec.containers[name=app].image`.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    source:
                      description: >-
                        For an Application with several sources, the name, ref, chart or path of the
                        source to set.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    takeOver:
                      description: >-
                        Writes the field even if Flux, Argo CD or Helm manages it. That tool may then
                        undo the write.
                      type: boolean
                    template:
                      description: >-
                        The text to write to a path, value, parameter or variable. The default is
                        $(VERSION).
                      maxLength: 512
                      nullable: true
                      type: string
                    "true":
                      description: >-
                        The same as `on`. It exists because kubectl reads an unquoted YAML key `on` as
                        `true`.
                      enum:
                      - member
                      - hub
                      - null
                      nullable: true
                      type: string
                    value:
                      description: >-
                        For a HelmRelease or an Application, the path to set in the Helm values, such
                        as image.tag.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    variable:
                      description: For a Kustomization, the variable to set in postBuild.substitute.
                      maxLength: 253
                      nullable: true
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                nullable: true
                type: array
              transitions:
                description: The latest events for Notifiers, the oldest first.
                items:
                  description: An event of the rollout, which Notifiers send on.
                  properties:
                    at:
                      description: When the event happened.
                      format: date-time
                      nullable: true
                      type: string
                    catchUp:
                      description: >-
                        Whether the event belongs to a catch-up, which brings clusters that are behind
                        to the fleet's version.
                      type: boolean
                    event:
                      description: What happened.
                      enum:
                      - started
                      - wave-passed
                      - approval-needed
                      - stalled
                      - failed
                      - rolled-back
                      - succeeded
                      - drifted
                      - unhealthy
                      - restarted
                      type: string
                    gate:
                      description: The RolloutGate that holds the release.
                      nullable: true
                      type: string
                    message:
                      description: The details of the event, for people to read.
                      type: string
                    number:
                      description: >-
                        The transition's sequence number, by which a Notifier knows which transitions
                        it has read.
                      format: int64
                      type: integer
                    reason:
                      description: The reason for the event, as one CamelCase word.
                      type: string
                    run:
                      description: The number of the latest run at the time.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    version:
                      description: The release that the event is about.
                      type: string
                    wave:
                      description: The wave that has passed or is waiting.
                      nullable: true
                      type: string
                  required:
                  - event
                  - message
                  - number
                  - reason
                  - run
                  - version
                  type: object
                type: array
              version:
                description: "The fleet's version: the last release whose run ended Succeeded or Partial, or that a rollback went to."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: FleetRecord
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetrecordpages.fairlead.dev
spec:
  group: fairlead.dev
  names:
    kind: FleetRecordPage
    plural: fleetrecordpages
    singular: fleetrecordpage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.rollout
      name: Rollout
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What a FleetRecord knows of some clusters. Back it up, and do not edit it.
        properties:
          spec:
            description: Up to 50 clusters of a FleetRecord.
            properties:
              clusters:
                description: A JSON list with an entry for each cluster, compressed with gzip.
                type: string
              rollout:
                description: The name of the FleetRollout and its FleetRecord.
                type: string
            required:
            - clusters
            - rollout
            type: object
        required:
        - spec
        title: FleetRecordPage
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: notifiers.fairlead.dev
spec:
  group: fairlead.dev
  names:
    kind: Notifier
    plural: notifiers
    singular: notifier
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.lastSentAt
      name: Sent
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Tells a webhook, Slack, Teams or GitHub what happens to the rollouts of its
          namespace.
        properties:
          spec:
            description: One receiver, and the events that are sent to it.
            properties:
              events:
                description: The events to send. The default is all of them except `restarted`.
                items:
                  description: What can happen to a rollout.
                  enum:
                  - started
                  - wave-passed
                  - approval-needed
                  - stalled
                  - failed
                  - rolled-back
                  - succeeded
                  - drifted
                  - unhealthy
                  - restarted
                  type: string
                maxItems: 10
                minItems: 1
                type: array
              github:
                description: >-
                  Reports each run as a GitHub deployment, on the commit that the release was
                  built from.
                nullable: true
                properties:
                  environment:
                    description: The environment of the deployments. The default is the rollout's NAMESPACE/NAME.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  image:
                    description: |-
                      The image whose manifest names the commit of a FleetRollout's release.
                      Set it if neither the FleetRollout's source nor its targets name an image.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    type: string
                  repository:
                    description: The repository, as OWNER/NAME.
                    maxLength: 200
                    pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*/[.]?[A-Za-z0-9_-][A-Za-z0-9._-]*$
                    type: string
                  secretRef:
                    description: |-
                      A Secret whose key `token` holds a token that may write deployments.
                      For GitHub Enterprise, put the API's address in the key `url`.
                    properties:
                      name:
                        default: ""
                        description: The object's name.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - repository
                - secretRef
                type: object
              selector:
                description: Selects rollouts by their labels. The default is every rollout in the namespace.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              slack:
                description: Posts to a Slack channel, with one thread for each run.
                nullable: true
                properties:
                  channel:
                    description: The channel's ID or name.
                    maxLength: 100
                    minLength: 1
                    type: string
                  secretRef:
                    description: A Secret whose key `token` holds a bot token with the scope chat:write.
                    properties:
                      name:
                        default: ""
                        description: The object's name.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - channel
                - secretRef
                type: object
              teams:
                description: Posts cards to the Teams workflow at the Secret's `url`.
                nullable: true
                properties:
                  secretRef:
                    description: A Secret whose key `url` holds the receiver's address.
                    properties:
                      name:
                        default: ""
                        description: The object's name.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - secretRef
                type: object
              webhook:
                description: >-
                  Posts CloudEvents to the Secret's `url`. If the Secret has a `key`, each
                  request is signed with it.
                nullable: true
                properties:
                  secretRef:
                    description: A Secret whose key `url` holds the receiver's address.
                    properties:
                      name:
                        default: ""
                        description: The object's name.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - secretRef
                type: object
            type: object
            x-kubernetes-validations:
            - message: set exactly one of webhook, slack, teams and github
              rule: "[has(self.webhook), has(self.slack), has(self.teams), has(self.github)].exists_one(is_set, is_set)"
          status:
            description: The Notifier's queue, and the outcome of its deliveries.
            nullable: true
            properties:
              conditions:
                description: The condition `Ready`, which is false while messages cannot be delivered.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
              dropped:
                description: >-
                  How many messages were dropped, because the receiver rejected them or the queue
                  was full for too long.
                format: uint32
                minimum: 0.0
                type: integer
              failures:
                description: How many attempts in a row have failed.
                format: uint32
                minimum: 0.0
                type: integer
              lastError:
                description: Why the last attempt failed. It is empty after a successful attempt.
                type: string
              lastSentAt:
                description: When the receiver last accepted a message.
                format: date-time
                nullable: true
                type: string
              nextAttemptAt:
                description: The earliest time at which the next message is sent.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              queue:
                description: The messages that wait to be sent, the oldest first.
                items:
                  description: One event of a rollout.
                  properties:
                    at:
                      description: When the event happened.
                      format: date-time
                      nullable: true
                      type: string
                    catchUp:
                      description: >-
                        Whether the run is a catch-up, which brings clusters that are behind to the
                        fleet's version.
                      type: boolean
                    event:
                      description: What happened.
                      enum:
                      - started
                      - wave-passed
                      - approval-needed
                      - stalled
                      - failed
                      - rolled-back
                      - succeeded
                      - drifted
                      - unhealthy
                      - restarted
                      type: string
                    gate:
                      description: The RolloutGate that holds the release.
                      nullable: true
                      type: string
                    id:
                      description: The event's ID. It is the same in every attempt, and for every Notifier.
                      type: string
                    kind:
                      description: The rollout's kind, or Workload for a restart.
                      enum:
                      - Rollout
                      - FleetRollout
                      - Workload
                      type: string
                    message:
                      description: The details of the event, for people to read.
                      type: string
                    name:
                      description: The name of the rollout or the workload.
                      type: string
                    reason:
                      description: The reason for the event, as one CamelCase word.
                      type: string
                    run:
                      description: The number of a FleetRollout's run, or the ID of a Rollout's deployment.
                      format: int64
                      type: integer
                    version:
                      description: The release that the event is about.
                      type: string
                    wave:
                      description: The wave that has passed or is waiting.
                      nullable: true
                      type: string
                    workload:
                      description: For a restart, the workload's API version and kind.
                      nullable: true
                      properties:
                        apiVersion:
                          description: The workload's API version, such as `apps/v1`.
                          type: string
                        kind:
                          description: The workload's kind, such as `Deployment`.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      type: object
                  required:
                  - event
                  - id
                  - kind
                  - message
                  - name
                  - reason
                  - run
                  - version
                  type: object
                type: array
              rejections:
                description: How often the receiver has rejected the first message in the queue.
                format: uint32
                minimum: 0.0
                type: integer
              rollouts:
                description: A cursor for each rollout, which marks the events that have already been queued.
                items:
                  description: >-
                    A Notifier's place in the events of one rollout, or in the restarts of all
                    workloads.
                  properties:
                    at:
                      description: The time of the latest event that has been read.
                      format: date-time
                      nullable: true
                      type: string
                    goneAt:
                      description: When the rollout was found to be gone.
                      format: date-time
                      nullable: true
                      type: string
                    kind:
                      description: The rollout's kind, or Workload for the cursor of all restarts.
                      enum:
                      - Rollout
                      - FleetRollout
                      - Workload
                      type: string
                    name:
                      description: The rollout's name.
                      type: string
                    position:
                      description: The number of the last transition or deployment that has been read.
                      format: int64
                      type: integer
                    seen:
                      description: The IDs of the events at `position`.
                      items:
                        type: string
                      type: array
                    thread:
                      description: The Slack thread or GitHub deployment that gets the latest run's next message.
                      nullable: true
                      properties:
                        id:
                          description: The ID that Slack or GitHub gave the thread or deployment.
                          type: string
                        receiver:
                          description: A fingerprint of the channel or the repository.
                          type: string
                        run:
                          description: The run that the thread or deployment reports on.
                          format: int64
                          type: integer
                      required:
                      - id
                      - receiver
                      - run
                      type: object
                  required:
                  - kind
                  - name
                  - position
                  type: object
                type: array
              test:
                description: The outcome of the last test message.
                nullable: true
                properties:
                  error:
                    description: Why the test failed. It is absent if the test succeeded.
                    nullable: true
                    type: string
                  id:
                    description: The value of the annotation fairlead.dev/test that asked for the test.
                    type: string
                required:
                - id
                type: object
            type: object
        required:
        - spec
        title: Notifier
        type: object
    served: true
    storage: true
    subresources:
      status: {}
