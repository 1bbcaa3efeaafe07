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
                description: This many of the newest releases are never pruned.
                format: int32
                minimum: 1.0
                type: integer
              availableReleasesRetentionDays:
                default: 7
                description: Releases built within this many days are never pruned.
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
                description: The HealthChecks that hold deployments and judge bakes.
                nullable: true
                properties:
                  namespaceSelector:
                    description: The namespaces to look in. Absent means the Rollout's own.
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
                    description: Their labels. Absent selects none, and `{}` all.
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
                description: Pins this tag, whatever the gates, checks and bakes say.
                nullable: true
                type: string
            required:
            - releasesImagePolicy
            type: object
          status:
            description: What is known, what is waiting and what has been deployed.
            nullable: true
            properties:
              artifactType:
                description: The media type of the latest release.
                nullable: true
                type: string
              availableReleases:
                description: Releases in the order they were first seen.
                items:
                  description: A tag, and what its manifest says about it.
                  properties:
                    created:
                      description: Its `org.opencontainers.image.created`.
                      format: date-time
                      nullable: true
                      type: string
                    digest:
                      description: The digest that the ImagePolicy gave when the tag was first seen.
                      nullable: true
                      type: string
                    revision:
                      description: Its `org.opencontainers.image.revision`.
                      nullable: true
                      type: string
                    tag:
                      description: The tag. It is never interpreted.
                      type: string
                    version:
                      description: Its `org.opencontainers.image.version`.
                      nullable: true
                      type: string
                  required:
                  - tag
                  type: object
                type: array
              conditions:
                description: "`Ready`, `ReleasesUpdated`, `GatesPassing`, `DeploymentBlocked`, `BakeInterrupted` and `BakeFailureDisabled`."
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
                      description: Its `org.opencontainers.image.created`.
                      format: date-time
                      nullable: true
                      type: string
                    digest:
                      description: The digest that the ImagePolicy gave when the tag was first seen.
                      nullable: true
                      type: string
                    revision:
                      description: Its `org.opencontainers.image.revision`.
                      nullable: true
                      type: string
                    tag:
                      description: The tag. It is never interpreted.
                      type: string
                    version:
                      description: Its `org.opencontainers.image.version`.
                      nullable: true
                      type: string
                  required:
                  - tag
                  type: object
                type: array
              gates:
                description: The Rollout's gates, by name.
                items:
                  description: What one gate does to the candidates.
                  properties:
                    allowedVersions:
                      description: Its `spec.allowedVersions`, if it is passing.
                      items:
                        type: string
                      type: array
                    bypassGates:
                      description: Whether a bypass sets it aside.
                      type: boolean
                    message:
                      description: Its effect in words.
                      nullable: true
                      type: string
                    name:
                      description: The gate's name.
                      type: string
                    passing:
                      description: Its `spec.passing`.
                      nullable: true
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
              history:
                description: Deployments, newest first.
                items:
                  description: One deployment and its bake.
                  properties:
                    bakeEndTime:
                      description: When the bake passed, failed or was cancelled.
                      format: date-time
                      nullable: true
                      type: string
                    bakeStartTime:
                      description: When every check had turned healthy.
                      format: date-time
                      nullable: true
                      type: string
                    bakeStatus:
                      description: "`Deploying`, `InProgress`, `Succeeded`, `Failed` or `Cancelled`."
                      nullable: true
                      type: string
                    bakeStatusMessage:
                      description: The bake's state in words.
                      nullable: true
                      type: string
                    failedHealthChecks:
                      description: The checks that failed it.
                      items:
                        description: A check that failed a bake.
                        properties:
                          message:
                            description: What it said, or what it lacked.
                            nullable: true
                            type: string
                          name:
                            description: Its name.
                            type: string
                          namespace:
                            description: Its namespace.
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      type: array
                    id:
                      description: One more than the deployment before.
                      format: int64
                      nullable: true
                      type: integer
                    lastRetryTimestamp:
                      description: When the bake was last started over.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: Why it was deployed.
                      nullable: true
                      type: string
                    timestamp:
                      description: When the Flux objects had it.
                      format: date-time
                      type: string
                    triggeredBy:
                      description: Who asked.
                      nullable: true
                      properties:
                        kind:
                          description: A person or the controller.
                          enum:
                          - User
                          - System
                          type: string
                        name:
                          description: Their name, as it was given. The audit log is the proof.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    version:
                      description: What was deployed.
                      properties:
                        created:
                          description: Its `org.opencontainers.image.created`.
                          format: date-time
                          nullable: true
                          type: string
                        digest:
                          description: The digest that the ImagePolicy gave when the tag was first seen.
                          nullable: true
                          type: string
                        revision:
                          description: Its `org.opencontainers.image.revision`.
                          nullable: true
                          type: string
                        tag:
                          description: The tag. It is never interpreted.
                          type: string
                        version:
                          description: Its `org.opencontainers.image.version`.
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
                description: The releases after the current one, newest first.
                items:
                  description: A tag, and what its manifest says about it.
                  properties:
                    created:
                      description: Its `org.opencontainers.image.created`.
                      format: date-time
                      nullable: true
                      type: string
                    digest:
                      description: The digest that the ImagePolicy gave when the tag was first seen.
                      nullable: true
                      type: string
                    revision:
                      description: Its `org.opencontainers.image.revision`.
                      nullable: true
                      type: string
                    tag:
                      description: The tag. It is never interpreted.
                      type: string
                    version:
                      description: Its `org.opencontainers.image.version`.
                      nullable: true
                      type: string
                  required:
                  - tag
                  type: object
                type: array
              source:
                description: Where the latest release says its source code is.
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
            description: Which Rollout a gate stands in front of, and what it lets through.
            properties:
              allowedVersions:
                description: The only tags that may pass. Absent allows all, and an empty list none.
                items:
                  type: string
                nullable: true
                type: array
              passing:
                default: true
                description: False blocks every automatic deployment.
                type: boolean
              rolloutRef:
                description: The Rollout.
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
            description: Who reports on a check.
            properties:
              class:
                description: The controller that writes the status. Fairlead serves `kustomization`.
                nullable: true
                type: string
            type: object
          status:
            description: The latest report.
            nullable: true
            properties:
              lastChangeTime:
                description: >-
                  When `status` last changed. Only a change since a deployment counts as evidence
                  about it.
                format: date-time
                nullable: true
                type: string
              lastErrorTime:
                description: When the latest failure began. One since a deployment fails its bake.
                format: date-time
                nullable: true
                type: string
              message:
                description: Why.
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
                description: What being active means.
                enum:
                - Allow
                - Deny
                type: string
              rolloutSelector:
                description: The Rollouts' labels. `{}` selects all.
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
                description: The schedule is active while any of these matches. At most 1,000 are evaluated.
                items:
                  description: Matches while all the parts that it has match.
                  properties:
                    dateRange:
                      description: The dates on which the window opens.
                      nullable: true
                      properties:
                        end:
                          description: The last, as `YYYY-MM-DD`.
                          pattern: ^\d{4}-\d{2}-\d{2}$
                          type: string
                        start:
                          description: The first, as `YYYY-MM-DD`.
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
                      description: Shown in `status.activeRules`.
                      nullable: true
                      type: string
                    timeRange:
                      description: The hours. Absent means all day.
                      nullable: true
                      properties:
                        end:
                          description: The first minute after it, as `HH:MM`.
                          pattern: ^([01]\d|2[0-3]):[0-5]\d$
                          type: string
                        start:
                          description: The first minute inside it, as `HH:MM`.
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
            description: Where a schedule stands.
            nullable: true
            properties:
              active:
                description: Whether any rule matches now.
                type: boolean
              activeRules:
                description: The names of the rules that do.
                items:
                  type: string
                type: array
              conditions:
                description: "`Ready`."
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
                description: The gates that it keeps.
                items:
                  type: string
                type: array
              matchingRollouts:
                description: How many Rollouts it selects.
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
                description: What being active means.
                enum:
                - Allow
                - Deny
                type: string
              namespaceSelector:
                description: The namespaces' labels. Absent selects all.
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
                description: The Rollouts' labels. `{}` selects all.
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
                description: The schedule is active while any of these matches. At most 1,000 are evaluated.
                items:
                  description: Matches while all the parts that it has match.
                  properties:
                    dateRange:
                      description: The dates on which the window opens.
                      nullable: true
                      properties:
                        end:
                          description: The last, as `YYYY-MM-DD`.
                          pattern: ^\d{4}-\d{2}-\d{2}$
                          type: string
                        start:
                          description: The first, as `YYYY-MM-DD`.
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
                      description: Shown in `status.activeRules`.
                      nullable: true
                      type: string
                    timeRange:
                      description: The hours. Absent means all day.
                      nullable: true
                      properties:
                        end:
                          description: The first minute after it, as `HH:MM`.
                          pattern: ^([01]\d|2[0-3]):[0-5]\d$
                          type: string
                        start:
                          description: The first minute inside it, as `HH:MM`.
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
            description: Where a schedule stands.
            nullable: true
            properties:
              active:
                description: Whether any rule matches now.
                type: boolean
              activeRules:
                description: The names of the rules that do.
                items:
                  type: string
                type: array
              conditions:
                description: "`Ready`."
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
                description: The gates that it keeps.
                items:
                  type: string
                type: array
              matchingRollouts:
                description: How many Rollouts it selects.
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
                description: The labels that a matching cluster is given by its management cluster.
                items:
                  description: A label for a cluster.
                  properties:
                    key:
                      description: Its key.
                      type: string
                    value:
                      description: Its value.
                      type: string
                  required:
                  - key
                  - value
                  type: object
                type: array
              deployedResourceConstraint:
                description: What must be deployed in the cluster.
                nullable: true
                properties:
                  aggregatedClassification:
                    description: >-
                      A Lua script whose function `evaluate` is given them as `resources`, and
                      returns `{matching = BOOLEAN}`.
                    type: string
                  resourceSelectors:
                    description: Without a script, each must select at least one object.
                    items:
                      description: Picks objects of one kind. Every filter that is set must hold.
                      properties:
                        evaluate:
                          description: >-
                            A Lua script whose function `evaluate` is given each object as `obj`, and
                            returns `{matching = BOOLEAN}`.
                          type: string
                        evaluateCEL:
                          description: >-
                            CEL rules over `resource`. An object that one of them or the Lua script accepts
                            is selected.
                          items:
                            description: A CEL expression. Anything but `true`, an error included, counts as false.
                            properties:
                              name:
                                description: Names it in Events.
                                type: string
                              rule:
                                description: The expression.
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
                          description: The kind. One that the cluster does not serve selects nothing.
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
                                description: How it is tested. `Different` also holds if the label is absent.
                                enum:
                                - Equal
                                - Different
                                - Has
                                - DoesNotHave
                                type: string
                              value:
                                description: What it is compared with.
                                type: string
                            required:
                            - key
                            - operation
                            type: object
                          type: array
                        name:
                          description: Only objects of this name.
                          type: string
                        namespace:
                          description: Only objects in this namespace.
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
                      description: How the cluster's version must stand to it.
                      enum:
                      - Equal
                      - NotEqual
                      - GreaterThan
                      - LessThan
                      - GreaterThanOrEqualTo
                      - LessThanOrEqualTo
                      type: string
                    version:
                      description: Such as `1.29.3`, or `1.29` for the whole series.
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
                description: The name of that object.
                type: string
              clusterNamespace:
                description: The namespace of its object in the management cluster.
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
            description: How far a ClassifierReport has got, and what the management cluster made of it.
            nullable: true
            properties:
              agentFailureMessage:
                description: Why the agent cannot bring it up to date. Its spec is then the last good result.
                nullable: true
                type: string
              deploymentStatus:
                description: Set by Sveltos.
                nullable: true
                type: string
              failureMessage:
                description: Why the management cluster could not act on it.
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
                description: The labels that it asks for and another Classifier owns.
                items:
                  description: A label that a Classifier could not set.
                  properties:
                    failureMessage:
                      description: Why not.
                      nullable: true
                      type: string
                    key:
                      description: Its key.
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
                  A Lua script whose function `evaluate` is given them as `resources`, and returns
                  `{resources = {{resource = OBJECT, status = "Healthy", message = TEXT}, ...}}`.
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
                    description: How many evaluations in a row, 10 s apart, must find it so.
                    format: int32
                    type: integer
                type: object
              resourceSelectors:
                description: The objects to judge.
                items:
                  description: Picks objects of one kind. Every filter that is set must hold.
                  properties:
                    evaluate:
                      description: >-
                        A Lua script whose function `evaluate` is given each object as `obj`, and
                        returns `{matching = BOOLEAN}`.
                      type: string
                    evaluateCEL:
                      description: >-
                        CEL rules over `resource`. An object that one of them or the Lua script accepts
                        is selected.
                      items:
                        description: A CEL expression. Anything but `true`, an error included, counts as false.
                        properties:
                          name:
                            description: Names it in Events.
                            type: string
                          rule:
                            description: The expression.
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
                      description: The kind. One that the cluster does not serve selects nothing.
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
                            description: How it is tested. `Different` also holds if the label is absent.
                            enum:
                            - Equal
                            - Different
                            - Has
                            - DoesNotHave
                            type: string
                          value:
                            description: What it is compared with.
                            type: string
                        required:
                        - key
                        - operation
                        type: object
                      type: array
                    name:
                      description: Only objects of this name.
                      type: string
                    namespace:
                      description: Only objects in this namespace.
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
                description: The name of that object.
                type: string
              clusterNamespace:
                description: The namespace of its object in the management cluster.
                type: string
              clusterType:
                description: "`Capi` or `Sveltos`."
                type: string
              healthCheckName:
                description: The HealthCheck's name.
                type: string
              resourceStatuses:
                description: The script's verdicts, in its order.
                items:
                  description: One object's health.
                  properties:
                    healthStatus:
                      description: The verdict.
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
                      description: The object.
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
                      description: If objects are collected, its JSON.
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
            description: How far a report has got.
            nullable: true
            properties:
              agentFailureMessage:
                description: Why the agent cannot bring it up to date. Its spec is then the last good result.
                nullable: true
                type: string
              failureMessage:
                description: Why the management cluster could not act on it.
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
                  A Lua script whose function `evaluate` is given them as `resources`, and returns
                  `{resources = {OBJECT, ...}}` to be listed in their place.
                type: string
              collectResources:
                default: false
                description: Copies each listed object into the report.
                type: boolean
              messagingMatchCriteria:
                description: A CloudEvent from NATS or JetStream is collected if it meets one of these.
                items:
                  description: >-
                    Regular expressions, all of which must be found in their fields. An empty one
                    always is.
                  properties:
                    cloudEventSource:
                      description: For the event's `source`.
                      type: string
                    cloudEventSubject:
                      description: For the event's `subject`.
                      type: string
                    cloudEventType:
                      description: For the event's `type`.
                      type: string
                    subject:
                      description: For the NATS subject, or the name of the subscription or stream.
                      type: string
                  type: object
                type: array
              resourceSelectors:
                description: The objects to list.
                items:
                  description: Picks objects of one kind. Every filter that is set must hold.
                  properties:
                    evaluate:
                      description: >-
                        A Lua script whose function `evaluate` is given each object as `obj`, and
                        returns `{matching = BOOLEAN}`.
                      type: string
                    evaluateCEL:
                      description: >-
                        CEL rules over `resource`. An object that one of them or the Lua script accepts
                        is selected.
                      items:
                        description: A CEL expression. Anything but `true`, an error included, counts as false.
                        properties:
                          name:
                            description: Names it in Events.
                            type: string
                          rule:
                            description: The expression.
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
                      description: The kind. One that the cluster does not serve selects nothing.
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
                            description: How it is tested. `Different` also holds if the label is absent.
                            enum:
                            - Equal
                            - Different
                            - Has
                            - DoesNotHave
                            type: string
                          value:
                            description: What it is compared with.
                            type: string
                        required:
                        - key
                        - operation
                        type: object
                      type: array
                    name:
                      description: Only objects of this name.
                      type: string
                    namespace:
                      description: Only objects in this namespace.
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
                description: The name of that object.
                type: string
              clusterNamespace:
                description: The namespace of its object in the management cluster.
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
                description: If they are collected, the JSON of each, followed by a newline and `---`.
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
            description: How far a report has got.
            nullable: true
            properties:
              agentFailureMessage:
                description: Why the agent cannot bring it up to date. Its spec is then the last good result.
                nullable: true
                type: string
              failureMessage:
                description: Why the management cluster could not act on it.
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
                description: The workloads.
                items:
                  description: Names a workload.
                  properties:
                    kind:
                      description: Its kind.
                      enum:
                      - DaemonSet
                      - Deployment
                      - StatefulSet
                      type: string
                    name:
                      description: Its name.
                      minLength: 1
                      type: string
                    namespace:
                      description: Its namespace.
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
            description: The workloads that a change of one ConfigMap or Secret concerns.
            properties:
              clusterName:
                description: The name of that object.
                type: string
              clusterNamespace:
                description: The namespace of its object in the management cluster.
                type: string
              clusterType:
                description: "`Capi` or `Sveltos`."
                type: string
              resourcesToReload:
                description: The workloads.
                items:
                  description: Names a workload.
                  properties:
                    kind:
                      description: Its kind.
                      enum:
                      - DaemonSet
                      - Deployment
                      - StatefulSet
                      type: string
                    name:
                      description: Its name.
                      minLength: 1
                      type: string
                    namespace:
                      description: Its namespace.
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
            description: How far a report has got.
            nullable: true
            properties:
              agentFailureMessage:
                description: Why the agent cannot bring it up to date. Its spec is then the last good result.
                nullable: true
                type: string
              failureMessage:
                description: Why the management cluster could not act on it.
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
                description: How many failed probes in a row make its connection `Down`.
                format: int64
                type: integer
              data:
                additionalProperties:
                  type: string
                description: Used by Sveltos.
                type: object
              kubeconfigKeyName:
                description: The Secret's key. The default is `kubeconfig`, or else the first.
                type: string
              kubeconfigName:
                description: >-
                  The Secret in this namespace that has its kubeconfig. The default is
                  `NAME-sveltos-kubeconfig`.
                type: string
              livenessChecks:
                description: Used by Sveltos.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              paused:
                description: Has the cluster left alone.
                type: boolean
              pullMode:
                default: false
                description: >-
                  The cluster fetches its own configuration, so it cannot be reached with a
                  kubeconfig.
                type: boolean
              readinessChecks:
                description: Used by Sveltos.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              tokenRequestRenewalOption:
                description: "Has the kubeconfig's token renewed: `renewTokenRequestInterval`, `tokenDuration`, `saName`, `saNamespace` and `kubeconfigKeyName`."
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              workloadIdentity:
                description: The cluster is reached with a cloud identity, which Fairlead does not support.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            description: How the connection to a managed cluster stands.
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
                description: Why the last one did.
                nullable: true
                type: string
              lastReconciledTokenRequestAt:
                description: When its token was last renewed.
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
                description: Whether it has been reached and can be configured.
                nullable: true
                type: boolean
              version:
                description: Its API server's version.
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
                      description: Fairlead's agent goes by `SveltosAgent`.
                      type: string
                    logLevel:
                      description: "`LogLevelInfo`, `LogLevelDebug` or `LogLevelVerbose`. Any other leaves the level that it started with."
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
                  Jobs that must succeed in a cluster, one after another, before anything is set
                  there.
                items:
                  description: A Job that runs ahead of the release, such as a migration.
                  properties:
                    job:
                      description: The Job.
                      properties:
                        args:
                          description: Replaces that container's arguments.
                          items:
                            type: string
                          maxItems: 32
                          type: array
                        automountServiceAccountToken:
                          description: >-
                            Gives its Pod a token. With that of the rollout's account it can change the
                            namespace's workloads.
                          type: boolean
                        command:
                          description: Replaces the entrypoint of its first container.
                          items:
                            type: string
                          maxItems: 32
                          type: array
                        env:
                          additionalProperties:
                            type: string
                          description: Is added to that container's environment.
                          type: object
                        envFrom:
                          description: >-
                            Secrets and ConfigMaps of the member's namespace whose keys become its
                            environment too.
                          items:
                            description: Sets exactly one of its fields.
                            properties:
                              configMapRef:
                                description: A ConfigMap.
                                nullable: true
                                properties:
                                  name:
                                    default: ""
                                    description: The object's name.
                                    type: string
                                type: object
                                x-kubernetes-map-type: atomic
                              secretRef:
                                description: A Secret.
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
                            A CronJob of the member's namespace, usually a suspended one, whose Pod
                            template is used instead.
                          maxLength: 52
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        image:
                          description: The image of its one container.
                          maxLength: 512
                          minLength: 1
                          nullable: true
                          type: string
                        imagePullSecrets:
                          description: Secrets of the member's namespace with which its image is pulled.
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
                            The user to run as. A namespace that enforces the restricted Pod standard needs
                            one.
                          format: int64
                          minimum: 1.0
                          nullable: true
                          type: integer
                        template:
                          description: A whole Pod template instead. Its first container gives the verdict.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        timeout:
                          description: How long its container may run. The default is 5m for a check, and 1h in before.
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
                      description: What messages call it.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    once:
                      description: >-
                        Runs it in the run's first cluster alone, as for a database that the clusters
                        share.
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
                description: What must hold besides the target's own health.
                items:
                  description: One piece of evidence from each cluster.
                  properties:
                    compare:
                      description: A rate of bad events that must be no worse than a baseline's.
                      nullable: true
                      properties:
                        bad:
                          description: Counts the bad events. An empty result means none.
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
                          description: Counts the good events instead, such as those in a histogram's bucket.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                        interval:
                          description: >-
                            How often it is asked, and the length of $(WINDOW). It must cover two scrapes
                            or more. The default is 1m.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                        minDetectableRate:
                          description: >-
                            A rate that need not be told from none. The lower it is, the more events a pass
                            takes. The default is 0.005.
                          format: double
                          maximum: 0.5
                          minimum: 1.0e-6
                          nullable: true
                          type: number
                        service:
                          description: >-
                            A Service in the member, which is asked through its API server as the rollout's
                            account.
                          nullable: true
                          properties:
                            https:
                              description: Speaks HTTPS to it. The API server does not verify its certificate.
                              type: boolean
                            name:
                              description: The Service's name.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: Its namespace. The default is the FleetRollout's.
                              maxLength: 63
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            pathPrefix:
                              description: What each request's path begins with, such as /prometheus.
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
                          description: A server that the operator was given with --prometheus NAME=URL.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          type: string
                        tolerance:
                          description: How many times the baseline's rate the release may have. The default is 1.5.
                          format: double
                          maximum: 100.0
                          minimum: 1.0
                          nullable: true
                          type: number
                        total:
                          description: Counts all events.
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
                      description: A lib.projectsveltos.io HealthCheck on the hub.
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    http:
                      description: A request that must get the expected answer.
                      nullable: true
                      properties:
                        condition:
                          description: >-
                            A CEL expression that must be true. It has `body` as text, `json`, `version`
                            and `cluster`.
                          maxLength: 2048
                          minLength: 1
                          nullable: true
                          type: string
                        failures:
                          description: How many bad answers in a row fail the cluster. The default is 3.
                          format: uint16
                          maximum: 1000.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        interval:
                          description: How often it is asked. The default is 10s.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                        path:
                          description: >-
                            The path and the query, in which $(VERSION) and $(CLUSTER) are replaced. The
                            default is /.
                          maxLength: 1024
                          type: string
                        service:
                          description: The Service.
                          properties:
                            https:
                              description: Speaks HTTPS to it. The API server does not verify its certificate.
                              type: boolean
                            name:
                              description: The Service's name.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: Its namespace. The default is the FleetRollout's.
                              maxLength: 63
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            pathPrefix:
                              description: What each request's path begins with, such as /prometheus.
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
                          description: The status that it must answer with. The default is 200.
                          format: uint16
                          maximum: 599.0
                          minimum: 200.0
                          nullable: true
                          type: integer
                      required:
                      - service
                      type: object
                    job:
                      description: A Job that must succeed.
                      nullable: true
                      properties:
                        args:
                          description: Replaces that container's arguments.
                          items:
                            type: string
                          maxItems: 32
                          type: array
                        automountServiceAccountToken:
                          description: >-
                            Gives its Pod a token. With that of the rollout's account it can change the
                            namespace's workloads.
                          type: boolean
                        command:
                          description: Replaces the entrypoint of its first container.
                          items:
                            type: string
                          maxItems: 32
                          type: array
                        env:
                          additionalProperties:
                            type: string
                          description: Is added to that container's environment.
                          type: object
                        envFrom:
                          description: >-
                            Secrets and ConfigMaps of the member's namespace whose keys become its
                            environment too.
                          items:
                            description: Sets exactly one of its fields.
                            properties:
                              configMapRef:
                                description: A ConfigMap.
                                nullable: true
                                properties:
                                  name:
                                    default: ""
                                    description: The object's name.
                                    type: string
                                type: object
                                x-kubernetes-map-type: atomic
                              secretRef:
                                description: A Secret.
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
                            A CronJob of the member's namespace, usually a suspended one, whose Pod
                            template is used instead.
                          maxLength: 52
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        image:
                          description: The image of its one container.
                          maxLength: 512
                          minLength: 1
                          nullable: true
                          type: string
                        imagePullSecrets:
                          description: Secrets of the member's namespace with which its image is pulled.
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
                            The user to run as. A namespace that enforces the restricted Pod standard needs
                            one.
                          format: int64
                          minimum: 1.0
                          nullable: true
                          type: integer
                        template:
                          description: A whole Pod template instead. Its first container gives the verdict.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        timeout:
                          description: How long its container may run. The default is 5m for a check, and 1h in before.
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
                      description: What messages call it.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    prometheus:
                      description: A query whose result must stay within bounds.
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
                          description: How often it is asked. The default is 30s.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 90s, 1h30m or 2d
                            rule: >-
                              self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                        max:
                          description: The highest good value.
                          format: double
                          nullable: true
                          type: number
                        min:
                          description: The lowest good value.
                          format: double
                          nullable: true
                          type: number
                        query:
                          description: PromQL, in whose strings $(VERSION), $(CLUSTER) and $(PODS) are replaced.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        service:
                          description: >-
                            A Service in the member, which is asked through its API server as the rollout's
                            account.
                          nullable: true
                          properties:
                            https:
                              description: Speaks HTTPS to it. The API server does not verify its certificate.
                              type: boolean
                            name:
                              description: The Service's name.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: Its namespace. The default is the FleetRollout's.
                              maxLength: 63
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            pathPrefix:
                              description: What each request's path begins with, such as /prometheus.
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
                          description: A server that the operator was given with --prometheus NAME=URL.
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
                description: Picks members by their labels. Absent means the hub itself.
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
                description: >-
                  How long new Pods must stay ready before their cluster is verified, and how
                  long they may fail at first. The default is 30s.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 90s, 1h30m or 2d
                  rule: >-
                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
              onDrift:
                description: What happens when another manager changes the field after a run.
                enum:
                - Report
                - Restore
                type: string
              onFailure:
                default: RollbackAll
                description: What happens when more clusters of a wave fail than it allows.
                enum:
                - RollbackAll
                - RollbackWave
                - Halt
                type: string
              paused:
                description: Stops forward writes. Bakes and rollbacks go on.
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
                description: Where the release comes from.
                properties:
                  after:
                    description: >-
                      Another FleetRollout, whose releases follow here once it has verified and kept
                      them.
                    nullable: true
                    properties:
                      name:
                        description: Its name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: Its namespace, if that is another. It must list this one in promotesTo.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      soak:
                        description: How long it must have kept a release healthy. The default is 0s.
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
                    description: A Flux ImagePolicy in this namespace, whose latest tag is released.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  insecure:
                    description: Allows plain HTTP in asking for digests.
                    type: boolean
                  pinDigest:
                    description: >-
                      Writes TAG@DIGEST to every image. Otherwise only those that have a digest get
                      one.
                    type: boolean
                  pullSecrets:
                    description: >-
                      Secrets of this namespace with which to ask for digests, before those that a
                      workload uses.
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
                    description: A repository whose highest tag is released.
                    nullable: true
                    properties:
                      image:
                        description: Its name, without a tag.
                        maxLength: 512
                        minLength: 1
                        type: string
                      insecure:
                        description: Allows plain HTTP.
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
                        description: A Secret with the key .dockerconfigjson.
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
                          The range to choose from, such as ">=1.2.0 <2.0.0" or "1.x". The default is
                          every version.
                        maxLength: 256
                        type: string
                    required:
                    - image
                    type: object
                  version:
                    description: A tag, or TAG@DIGEST.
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
                  How many FleetRuns are kept, besides the latest three catch-ups. The default is
                  10.
                format: uint16
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: integer
              serviceAccountName:
                default: fairlead-release
                description: >-
                  The account, in the namespace of this object's name, as which everything is
                  read and written.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              target:
                description: What is set in each cluster, if that is one thing.
                nullable: true
                properties:
                  apiVersion:
                    description: The API version of an object whose field is named by path.
                    maxLength: 253
                    nullable: true
                    pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                    type: string
                  container:
                    description: >-
                      The one container that gets the release. The default is each that runs the main
                      container's repository.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  health:
                    description: >-
                      How an object whose field is named by path is judged. The default is by its
                      conditions.
                    nullable: true
                    properties:
                      failed:
                        description: True if it has failed.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      healthCheck:
                        description: A lib.projectsveltos.io HealthCheck on the hub.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      healthy:
                        description: True once the object runs the release and is healthy.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of healthy and healthCheck
                      rule: has(self.healthy) != has(self.healthCheck)
                  image:
                    description: >-
                      An image repository. It picks a workload's containers or an Application's
                      Kustomize image. For other fields, it names the image whose tag the field holds.
                    maxLength: 255
                    nullable: true
                    pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                    type: string
                  kind:
                    description: The object's kind.
                    maxLength: 63
                    pattern: ^[A-Za-z][A-Za-z0-9]*$
                    type: string
                  name:
                    description: Its name, in which $(CLUSTER) is replaced by the member's.
                    maxLength: 253
                    pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                    type: string
                  namespace:
                    description: Its namespace. The default is that of the FleetRollout.
                    maxLength: 63
                    nullable: true
                    pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                    type: string
                  "on":
                    description: >-
                      With hub, an Application is written on the hub, and its workloads are judged in
                      the member.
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
                    description: The name of one of an Application's Helm parameters.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  path:
                    description: >-
                      Any field, such as `spec.version` or
                      `spec.template.spec.containers[name=app].image`.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  source:
                    description: The name, ref, chart or path of one of an Application's sources.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  takeOver:
                    description: Writes the field even if Flux, Argo CD or Helm manages it, and may put it back.
                    type: boolean
                  template:
                    description: What a path, value, parameter or variable is set to. The default is $(VERSION).
                    maxLength: 512
                    nullable: true
                    type: string
                  "true":
                    description: The same as on. kubectl reads that key as true unless it is quoted.
                    enum:
                    - member
                    - hub
                    - null
                    nullable: true
                    type: string
                  value:
                    description: A path in the Helm values of a HelmRelease or an Application, such as image.tag.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  variable:
                    description: The variable of a Kustomization's postBuild.substitute.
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
                description: What is set in each cluster, in this order. They are judged and reverted as one.
                items:
                  description: A field of an object, or the images of a workload.
                  properties:
                    apiVersion:
                      description: The API version of an object whose field is named by path.
                      maxLength: 253
                      nullable: true
                      pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                      type: string
                    container:
                      description: >-
                        The one container that gets the release. The default is each that runs the main
                        container's repository.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    health:
                      description: >-
                        How an object whose field is named by path is judged. The default is by its
                        conditions.
                      nullable: true
                      properties:
                        failed:
                          description: True if it has failed.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        healthCheck:
                          description: A lib.projectsveltos.io HealthCheck on the hub.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        healthy:
                          description: True once the object runs the release and is healthy.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of healthy and healthCheck
                        rule: has(self.healthy) != has(self.healthCheck)
                    image:
                      description: >-
                        An image repository. It picks a workload's containers or an Application's
                        Kustomize image. For other fields, it names the image whose tag the field holds.
                      maxLength: 255
                      nullable: true
                      pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                      type: string
                    kind:
                      description: The object's kind.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    name:
                      description: Its name, in which $(CLUSTER) is replaced by the member's.
                      maxLength: 253
                      pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                      type: string
                    namespace:
                      description: Its namespace. The default is that of the FleetRollout.
                      maxLength: 63
                      nullable: true
                      pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                      type: string
                    "on":
                      description: >-
                        With hub, an Application is written on the hub, and its workloads are judged in
                        the member.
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
                      description: The name of one of an Application's Helm parameters.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    path:
                      description: >-
                        Any field, such as `spec.version` or
                        `spec.template.spec.containers[name=app].image`.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    source:
                      description: The name, ref, chart or path of one of an Application's sources.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    takeOver:
                      description: Writes the field even if Flux, Argo CD or Helm manages it, and may put it back.
                      type: boolean
                    template:
                      description: What a path, value, parameter or variable is set to. The default is $(VERSION).
                      maxLength: 512
                      nullable: true
                      type: string
                    "true":
                      description: The same as on. kubectl reads that key as true unless it is quoted.
                      enum:
                      - member
                      - hub
                      - null
                      nullable: true
                      type: string
                    value:
                      description: A path in the Helm values of a HelmRelease or an Application, such as image.tag.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    variable:
                      description: The variable of a Kustomization's postBuild.substitute.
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
                description: >-
                  The route through which the waves' steps shift traffic. Absent means that a
                  weight is a share of the Pods.
                nullable: true
                properties:
                  grpcRoute:
                    description: The name of a GRPCRoute.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  httpRoute:
                    description: The name of an HTTPRoute.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  service:
                    description: >-
                      The backend whose traffic is split, if several of the route's select the
                      Deployment's Pods.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  settle:
                    description: >-
                      How long the gateway needs to apply a change that it has accepted, and to
                      finish requests. The default is 10s.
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
                description: In order. Absent means one wave of everything.
                items:
                  description: Clusters that get the release together.
                  properties:
                    approval:
                      description: Has it wait for an approval in the FleetRun.
                      type: boolean
                    approvers:
                      description: Has it wait for approvals from these groups.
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
                      description: How long its clusters must stay well once all are verified. The default is 0s.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write a duration such as 90s, 1h30m or 2d
                        rule: >-
                          self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                    checks:
                      description: What must hold in its clusters besides spec.checks.
                      items:
                        description: One piece of evidence from each cluster.
                        properties:
                          compare:
                            description: A rate of bad events that must be no worse than a baseline's.
                            nullable: true
                            properties:
                              bad:
                                description: Counts the bad events. An empty result means none.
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
                                description: Counts the good events instead, such as those in a histogram's bucket.
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                              interval:
                                description: >-
                                  How often it is asked, and the length of $(WINDOW). It must cover two scrapes
                                  or more. The default is 1m.
                                maxLength: 32
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: write a duration such as 90s, 1h30m or 2d
                                  rule: >-
                                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                              minDetectableRate:
                                description: >-
                                  A rate that need not be told from none. The lower it is, the more events a pass
                                  takes. The default is 0.005.
                                format: double
                                maximum: 0.5
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              service:
                                description: >-
                                  A Service in the member, which is asked through its API server as the rollout's
                                  account.
                                nullable: true
                                properties:
                                  https:
                                    description: Speaks HTTPS to it. The API server does not verify its certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: Its namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: What each request's path begins with, such as /prometheus.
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
                                description: A server that the operator was given with --prometheus NAME=URL.
                                maxLength: 63
                                minLength: 1
                                nullable: true
                                type: string
                              tolerance:
                                description: How many times the baseline's rate the release may have. The default is 1.5.
                                format: double
                                maximum: 100.0
                                minimum: 1.0
                                nullable: true
                                type: number
                              total:
                                description: Counts all events.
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
                            description: A lib.projectsveltos.io HealthCheck on the hub.
                            maxLength: 253
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          http:
                            description: A request that must get the expected answer.
                            nullable: true
                            properties:
                              condition:
                                description: >-
                                  A CEL expression that must be true. It has `body` as text, `json`, `version`
                                  and `cluster`.
                                maxLength: 2048
                                minLength: 1
                                nullable: true
                                type: string
                              failures:
                                description: How many bad answers in a row fail the cluster. The default is 3.
                                format: uint16
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              interval:
                                description: How often it is asked. The default is 10s.
                                maxLength: 32
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: write a duration such as 90s, 1h30m or 2d
                                  rule: >-
                                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                              path:
                                description: >-
                                  The path and the query, in which $(VERSION) and $(CLUSTER) are replaced. The
                                  default is /.
                                maxLength: 1024
                                type: string
                              service:
                                description: The Service.
                                properties:
                                  https:
                                    description: Speaks HTTPS to it. The API server does not verify its certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: Its namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: What each request's path begins with, such as /prometheus.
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
                                description: The status that it must answer with. The default is 200.
                                format: uint16
                                maximum: 599.0
                                minimum: 200.0
                                nullable: true
                                type: integer
                            required:
                            - service
                            type: object
                          job:
                            description: A Job that must succeed.
                            nullable: true
                            properties:
                              args:
                                description: Replaces that container's arguments.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              automountServiceAccountToken:
                                description: >-
                                  Gives its Pod a token. With that of the rollout's account it can change the
                                  namespace's workloads.
                                type: boolean
                              command:
                                description: Replaces the entrypoint of its first container.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              env:
                                additionalProperties:
                                  type: string
                                description: Is added to that container's environment.
                                type: object
                              envFrom:
                                description: >-
                                  Secrets and ConfigMaps of the member's namespace whose keys become its
                                  environment too.
                                items:
                                  description: Sets exactly one of its fields.
                                  properties:
                                    configMapRef:
                                      description: A ConfigMap.
                                      nullable: true
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    secretRef:
                                      description: A Secret.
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
                                  A CronJob of the member's namespace, usually a suspended one, whose Pod
                                  template is used instead.
                                maxLength: 52
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              image:
                                description: The image of its one container.
                                maxLength: 512
                                minLength: 1
                                nullable: true
                                type: string
                              imagePullSecrets:
                                description: Secrets of the member's namespace with which its image is pulled.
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
                                  The user to run as. A namespace that enforces the restricted Pod standard needs
                                  one.
                                format: int64
                                minimum: 1.0
                                nullable: true
                                type: integer
                              template:
                                description: A whole Pod template instead. Its first container gives the verdict.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              timeout:
                                description: How long its container may run. The default is 5m for a check, and 1h in before.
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
                            description: What messages call it.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          prometheus:
                            description: A query whose result must stay within bounds.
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
                                description: How often it is asked. The default is 30s.
                                maxLength: 32
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: write a duration such as 90s, 1h30m or 2d
                                  rule: >-
                                    self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                              max:
                                description: The highest good value.
                                format: double
                                nullable: true
                                type: number
                              min:
                                description: The lowest good value.
                                format: double
                                nullable: true
                                type: number
                              query:
                                description: PromQL, in whose strings $(VERSION), $(CLUSTER) and $(PODS) are replaced.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              service:
                                description: >-
                                  A Service in the member, which is asked through its API server as the rollout's
                                  account.
                                nullable: true
                                properties:
                                  https:
                                    description: Speaks HTTPS to it. The API server does not verify its certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: Its namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: What each request's path begins with, such as /prometheus.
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
                                description: A server that the operator was given with --prometheus NAME=URL.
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
                      description: How many may fail. The default is 0.
                      nullable: true
                      pattern: ^(100|[0-9]{1,2})%$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number of clusters, or a whole percentage from 0% to 100%
                        rule: "type(self) == int ? self >= 0 : self == '100%' || (self.endsWith('%') && size(self) < 4)"
                    maxParallel:
                      description: How many are changed at once. The default is 1.
                      nullable: true
                      pattern: ^(100|[0-9]{1,2})%$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number of clusters, or a whole percentage from 0% to 100%
                        rule: "type(self) == int ? self >= 0 : self == '100%' || (self.endsWith('%') && size(self) < 4)"
                    maxUnverified:
                      description: How many may give no verdict. The default is 0.
                      nullable: true
                      pattern: ^(100|[0-9]{1,2})%$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number of clusters, or a whole percentage from 0% to 100%
                        rule: "type(self) == int ? self >= 0 : self == '100%' || (self.endsWith('%') && size(self) < 4)"
                    name:
                      description: What approvals and messages call it.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    optional:
                      description: Skips it if it is empty, where the run would otherwise wait.
                      type: boolean
                    selector:
                      description: Picks among the clusters that no earlier wave has. Absent picks all.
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
                      description: >-
                        The shares of traffic that a copy of the first target gets in each cluster,
                        before the targets are set.
                      items:
                        description: One share of a cluster's traffic.
                        properties:
                          bake:
                            description: How long the release must stay well with it. The default is 0s.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: write a duration such as 90s, 1h30m or 2d
                              rule: >-
                                self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')
                          weight:
                            description: The release's percentage of the requests, or without `traffic` of the Pods.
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
                      description: How many of those it takes. The default is all.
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
            description: Where the rollout stands.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling, Stalled, ReleaseFound, InSync and Healthy.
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
                description: Everything that stands in the release's way, with up to ten clusters.
                items:
                  description: Something that a release waits for.
                  properties:
                    message:
                      description: What it is.
                      type: string
                    reason:
                      description: One word for it.
                      type: string
                    subject:
                      description: The wave, cluster, schedule or other FleetRollout that it is about.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              message:
                description: What happens next, or what holds it.
                type: string
              notPromoted:
                description: >-
                  The releases that the FleetRollout in release.after has rejected, or replaced
                  before they came here.
                items:
                  type: string
                type: array
              observedGeneration:
                default: 0
                description: The generation that this speaks of.
                format: int64
                type: integer
              phase:
                description: That of its latest run, or Waiting before the first. It is never Superseded.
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
                  description: Something that a person asked for, or an edit that took a control away.
                  properties:
                    action:
                      default: Approve
                      description: What was asked.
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
                      description: When they say that they asked.
                      format: date-time
                      nullable: true
                      type: string
                    by:
                      description: Who asked, or for an edit its field manager.
                      type: string
                    cluster:
                      description: The cluster that was to be skipped, paused or resumed.
                      nullable: true
                      type: string
                    groups:
                      description: The approver groups that they are in.
                      items:
                        type: string
                      type: array
                    reason:
                      description: Why.
                      type: string
                    recordedAt:
                      description: When the operator took it.
                      format: date-time
                      nullable: true
                      type: string
                    refused:
                      description: Whether it could not be carried out.
                      type: boolean
                    run:
                      default: 0
                      description: The number of the run that was the latest then.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    skip:
                      description: What the run was not to wait for.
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
                      description: The release that it was about.
                      type: string
                    wave:
                      description: The wave that it was about.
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
                  description: A release that got through.
                  properties:
                    digests:
                      description: The images that ran under its tag when it was verified, as NAME@DIGEST.
                      items:
                        type: string
                      type: array
                    first:
                      description: Whether no release came before it.
                      type: boolean
                    keptSeconds:
                      description: How long it was kept so before that. A failure sets this back to 0.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    keptSince:
                      description: >-
                        Since when it has been the fleet's version, healthy in some cluster and failing
                        in none.
                      format: date-time
                      nullable: true
                      type: string
                    pinned:
                      description: The digests that were written with its tag, as REPOSITORY@DIGEST.
                      items:
                        type: string
                      type: array
                    rolledBack:
                      description: Whether a rollback has left it or passed over it.
                      type: boolean
                    verifiedAt:
                      description: When its run ended.
                      format: date-time
                      nullable: true
                      type: string
                    version:
                      description: Its name.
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
                description: >-
                  The last release whose run ended Succeeded or Partial, or that a rollback went
                  to.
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
              What people ask of a run. Requests can only be added, and only the latest run
              of a FleetRollout acts on them.
            properties:
              approvals:
                description: The waves that may begin.
                items:
                  description: Lets one wave begin.
                  properties:
                    at:
                      description: When they say that they asked.
                      format: date-time
                      nullable: true
                      type: string
                    by:
                      description: Who asked. The admission policy allows only the caller's own name.
                      maxLength: 256
                      type: string
                    groups:
                      description: >-
                        Those of the wave's approver groups that they are in. The admission policy
                        checks that too.
                      items:
                        maxLength: 256
                        type: string
                      maxItems: 10
                      type: array
                    reason:
                      description: Why.
                      maxLength: 256
                      type: string
                    wave:
                      description: The wave.
                      maxLength: 63
                      type: string
                  required:
                  - wave
                  type: object
                maxItems: 100
                type: array
              requests:
                description: Expedites, skips, and any further retries and rollbacks.
                items:
                  description: One request of any kind but an approval.
                  properties:
                    expedite:
                      description: Lifts bakes, freezes, approvals or gates.
                      nullable: true
                      properties:
                        at:
                          description: When they say that they asked.
                          format: date-time
                          nullable: true
                          type: string
                        by:
                          description: Who asked. The admission policy allows only the caller's own name.
                          maxLength: 256
                          type: string
                        reason:
                          description: Why.
                          maxLength: 256
                          type: string
                        skip:
                          description: What the run is not to wait for.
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
                          description: The release. If this run is not bringing it, the request is for the next run.
                          maxLength: 128
                          type: string
                      required:
                      - skip
                      - version
                      type: object
                    retry:
                      description: A further retry.
                      nullable: true
                      properties:
                        at:
                          description: When they say that they asked.
                          format: date-time
                          nullable: true
                          type: string
                        by:
                          description: Who asked. The admission policy allows only the caller's own name.
                          maxLength: 256
                          type: string
                        reason:
                          description: Why.
                          maxLength: 256
                          type: string
                      type: object
                    rollback:
                      description: A further rollback.
                      nullable: true
                      properties:
                        at:
                          description: When they say that they asked.
                          format: date-time
                          nullable: true
                          type: string
                        by:
                          description: Who asked. The admission policy allows only the caller's own name.
                          maxLength: 256
                          type: string
                        reason:
                          description: Why.
                          maxLength: 256
                          type: string
                        to:
                          description: Takes every cluster to this one of the FleetRollout's status.releases.
                          maxLength: 128
                          nullable: true
                          type: string
                        toOriginal:
                          description: Takes every cluster to what it had before Fairlead's first write.
                          type: boolean
                      type: object
                    skip:
                      description: Leaves a cluster out.
                      nullable: true
                      properties:
                        at:
                          description: When they say that they asked.
                          format: date-time
                          nullable: true
                          type: string
                        by:
                          description: Who asked. The admission policy allows only the caller's own name.
                          maxLength: 256
                          type: string
                        cluster:
                          description: The name of its member.
                          maxLength: 253
                          type: string
                        reason:
                          description: Why.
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
                description: Starts a new run of the release, once this one is waiting or over.
                nullable: true
                properties:
                  at:
                    description: When they say that they asked.
                    format: date-time
                    nullable: true
                    type: string
                  by:
                    description: Who asked. The admission policy allows only the caller's own name.
                    maxLength: 256
                    type: string
                  reason:
                    description: Why.
                    maxLength: 256
                    type: string
                type: object
              rollback:
                description: Undoes this run, or takes every cluster to an earlier release.
                nullable: true
                properties:
                  at:
                    description: When they say that they asked.
                    format: date-time
                    nullable: true
                    type: string
                  by:
                    description: Who asked. The admission policy allows only the caller's own name.
                    maxLength: 256
                    type: string
                  reason:
                    description: Why.
                    maxLength: 256
                    type: string
                  to:
                    description: Takes every cluster to this one of the FleetRollout's status.releases.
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
                description: The fleet's version when it began.
                nullable: true
                type: string
              catchUp:
                description: Whether it only brings clusters that are behind to the fleet's version.
                type: boolean
              clusters:
                description: By name. Of a large fleet it has 20, those in trouble first.
                items:
                  description: One cluster in a run.
                  properties:
                    bakeRestarts:
                      description: How often its bake has begun again.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    bakedSeconds:
                      description: How long it has been seen healthy in that stretch.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    bakedSince:
                      description: >-
                        When its present stretch of baking began. A restart or a bad sample ends the
                        stretch.
                      format: date-time
                      nullable: true
                      type: string
                    baseline:
                      description: What else was found with that value.
                      properties:
                        build:
                          description: A fingerprint of the manifests that the target Kustomization had built.
                          nullable: true
                          type: string
                        faults:
                          description: What was wrong already. The release is not blamed for it.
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
                                description: What was wrong.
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
                                description: The node on which a DaemonSet had it, unless it did on most.
                                nullable: true
                                type: string
                              object:
                                description: The object, as KIND/NAMESPACE/NAME.
                                type: string
                              pod:
                                description: The Pod that had it, unless most did.
                                nullable: true
                                type: string
                              reason:
                                description: >-
                                  The reason in a Kustomization's Ready condition, or the tag that could not be
                                  pulled.
                                nullable: true
                                type: string
                            required:
                            - kind
                            - object
                            type: object
                          type: array
                        rates:
                          description: What each compare check counted.
                          items:
                            description: A cluster's events in the hour before a release.
                            properties:
                              at:
                                description: When that hour ended.
                                format: date-time
                                nullable: true
                                type: string
                              bad:
                                description: How many were bad.
                                format: int64
                                type: integer
                              queries:
                                description: A fingerprint of the check's queries.
                                type: string
                              total:
                                description: How many there were.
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
                          description: A fingerprint of the source revision that it had built them from.
                          nullable: true
                          type: string
                      type: object
                    failure:
                      description: Why the release failed there.
                      nullable: true
                      type: string
                    jobsPassed:
                      description: Whether its check Jobs have succeeded.
                      type: boolean
                    kind:
                      description: Its kind.
                      enum:
                      - SveltosCluster
                      - Cluster
                      - Hub
                      type: string
                    message:
                      description: Why, if it is unverified or could not be reverted.
                      type: string
                    name:
                      description: The name of its object on the hub.
                      type: string
                    namespace:
                      description: That object's namespace.
                      type: string
                    owesRevert:
                      description: Whether it could not be reached for a rollback, and gets that when it returns.
                      type: boolean
                    previous:
                      description: >-
                        What a rollback restores, stored before the first write. Empty means that the
                        field was not set.
                      nullable: true
                      type: string
                    standing:
                      description: How it stood with the run's base.
                      enum:
                      - Behind
                      - Current
                      - Failed
                      type: string
                    state:
                      description: Where it stands.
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
                        The index of its wave's step that it is at. It is one past the last while the
                        targets are set.
                      format: uint8
                      maximum: 255.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    uid:
                      description: Its UID.
                      type: string
                    wasUnhealthy:
                      description: Whether it was unhealthy with that value.
                      type: boolean
                    wave:
                      description: Its wave, if the run has one for it.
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
                description: When it ended.
                format: date-time
                nullable: true
                type: string
              expedited:
                description: What it has been told not to wait for.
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
                description: Whether it has begun to write, so that its plan no longer follows the labels.
                type: boolean
              message:
                default: ""
                description: What happens next, or what holds it.
                type: string
              observedGeneration:
                description: The generation whose requests have been looked at.
                format: int64
                nullable: true
                type: integer
              omittedClusters:
                description: How many clusters are left out of that list.
                format: uint32
                minimum: 0.0
                type: integer
              phase:
                description: Where it stands.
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
                description: One word for the message.
                type: string
              rejected:
                description: Releases that were waiting for a retry.
                items:
                  type: string
                type: array
              rollback:
                description: Set once it has turned back.
                nullable: true
                properties:
                  cause:
                    description: The failure, or the request.
                    type: string
                  overruled:
                    description: >-
                      A retry that was in the spec when a person asked for the rollback. Only a
                      different one undoes it.
                    nullable: true
                    properties:
                      at:
                        description: When they say that they asked.
                        format: date-time
                        nullable: true
                        type: string
                      by:
                        description: Who asked. The admission policy allows only the caller's own name.
                        maxLength: 256
                        type: string
                      reason:
                        description: Why.
                        maxLength: 256
                        type: string
                    type: object
                  to:
                    description: >-
                      The release that every cluster goes to. Without a destination, each goes to its
                      previous value.
                    nullable: true
                    type: string
                  toOriginal:
                    description: Whether each cluster goes to what it had before Fairlead's first write.
                    type: boolean
                  wave:
                    description: The one wave that is reverted. Absent means all.
                    nullable: true
                    type: string
                required:
                - cause
                type: object
              series:
                description: The weights and the checks' results in a few clusters.
                items:
                  description: The results of one check in one cluster, or the release's share of its traffic.
                  properties:
                    check:
                      description: The check's name. Absent means the release's weight, as a percentage.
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
                      description: The oldest first.
                      items:
                        description: One result.
                        properties:
                          at:
                            description: When it was found.
                            format: date-time
                            nullable: true
                            type: string
                          baseline:
                            description: The share of bad events that it was compared with.
                            format: double
                            nullable: true
                            type: number
                          value:
                            description: A query's value, or the share of bad events.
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
                description: When it began.
                format: date-time
                nullable: true
                type: string
              startedBy:
                description: The source, field manager or person that began it.
                type: string
              target:
                description: Its first target.
                properties:
                  apiVersion:
                    description: The API version of an object whose field is named by path.
                    maxLength: 253
                    nullable: true
                    pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                    type: string
                  container:
                    description: >-
                      The one container that gets the release. The default is each that runs the main
                      container's repository.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  health:
                    description: >-
                      How an object whose field is named by path is judged. The default is by its
                      conditions.
                    nullable: true
                    properties:
                      failed:
                        description: True if it has failed.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      healthCheck:
                        description: A lib.projectsveltos.io HealthCheck on the hub.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      healthy:
                        description: True once the object runs the release and is healthy.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                    type: object
                  image:
                    description: >-
                      An image repository. It picks a workload's containers or an Application's
                      Kustomize image. For other fields, it names the image whose tag the field holds.
                    maxLength: 255
                    nullable: true
                    pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                    type: string
                  kind:
                    description: The object's kind.
                    maxLength: 63
                    pattern: ^[A-Za-z][A-Za-z0-9]*$
                    type: string
                  name:
                    description: Its name, in which $(CLUSTER) is replaced by the member's.
                    maxLength: 253
                    pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                    type: string
                  namespace:
                    description: Its namespace. The default is that of the FleetRollout.
                    maxLength: 63
                    nullable: true
                    pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                    type: string
                  "on":
                    description: >-
                      With hub, an Application is written on the hub, and its workloads are judged in
                      the member.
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
                    description: The name of one of an Application's Helm parameters.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  path:
                    description: >-
                      Any field, such as `spec.version` or
                      `spec.template.spec.containers[name=app].image`.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  source:
                    description: The name, ref, chart or path of one of an Application's sources.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  takeOver:
                    description: Writes the field even if Flux, Argo CD or Helm manages it, and may put it back.
                    type: boolean
                  template:
                    description: What a path, value, parameter or variable is set to. The default is $(VERSION).
                    maxLength: 512
                    nullable: true
                    type: string
                  "true":
                    description: The same as on. kubectl reads that key as true unless it is quoted.
                    enum:
                    - member
                    - hub
                    - null
                    nullable: true
                    type: string
                  value:
                    description: A path in the Helm values of a HelmRelease or an Application, such as image.tag.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  variable:
                    description: The variable of a Kustomization's postBuild.substitute.
                    maxLength: 253
                    nullable: true
                    pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    type: string
                required:
                - kind
                - name
                type: object
              version:
                description: The release.
                type: string
              waves:
                description: In order.
                items:
                  description: One wave of a run.
                  properties:
                    approval:
                      description: Whether it needs an approval.
                      type: boolean
                    approvedBy:
                      description: The people whose approvals count.
                      items:
                        type: string
                      type: array
                    approvers:
                      description: Who may give that.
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
                      description: The rollout's checks, if they differ from those of the wave before.
                      items:
                        description: One piece of evidence from each cluster.
                        properties:
                          compare:
                            description: A rate of bad events that must be no worse than a baseline's.
                            nullable: true
                            properties:
                              bad:
                                description: Counts the bad events. An empty result means none.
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
                                description: Counts the good events instead, such as those in a histogram's bucket.
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                              interval:
                                description: >-
                                  How often it is asked, and the length of $(WINDOW). It must cover two scrapes
                                  or more. The default is 1m.
                                maxLength: 32
                                nullable: true
                                type: string
                              minDetectableRate:
                                description: >-
                                  A rate that need not be told from none. The lower it is, the more events a pass
                                  takes. The default is 0.005.
                                format: double
                                maximum: 0.5
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              service:
                                description: >-
                                  A Service in the member, which is asked through its API server as the rollout's
                                  account.
                                nullable: true
                                properties:
                                  https:
                                    description: Speaks HTTPS to it. The API server does not verify its certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: Its namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: What each request's path begins with, such as /prometheus.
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
                                description: A server that the operator was given with --prometheus NAME=URL.
                                maxLength: 63
                                minLength: 1
                                nullable: true
                                type: string
                              tolerance:
                                description: How many times the baseline's rate the release may have. The default is 1.5.
                                format: double
                                maximum: 100.0
                                minimum: 1.0
                                nullable: true
                                type: number
                              total:
                                description: Counts all events.
                                maxLength: 4096
                                minLength: 1
                                type: string
                            required:
                            - total
                            type: object
                          healthCheck:
                            description: A lib.projectsveltos.io HealthCheck on the hub.
                            maxLength: 253
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          http:
                            description: A request that must get the expected answer.
                            nullable: true
                            properties:
                              condition:
                                description: >-
                                  A CEL expression that must be true. It has `body` as text, `json`, `version`
                                  and `cluster`.
                                maxLength: 2048
                                minLength: 1
                                nullable: true
                                type: string
                              failures:
                                description: How many bad answers in a row fail the cluster. The default is 3.
                                format: uint16
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              interval:
                                description: How often it is asked. The default is 10s.
                                maxLength: 32
                                nullable: true
                                type: string
                              path:
                                description: >-
                                  The path and the query, in which $(VERSION) and $(CLUSTER) are replaced. The
                                  default is /.
                                maxLength: 1024
                                type: string
                              service:
                                description: The Service.
                                properties:
                                  https:
                                    description: Speaks HTTPS to it. The API server does not verify its certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: Its namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: What each request's path begins with, such as /prometheus.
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
                                description: The status that it must answer with. The default is 200.
                                format: uint16
                                maximum: 599.0
                                minimum: 200.0
                                nullable: true
                                type: integer
                            required:
                            - service
                            type: object
                          job:
                            description: A Job that must succeed.
                            nullable: true
                            properties:
                              args:
                                description: Replaces that container's arguments.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              automountServiceAccountToken:
                                description: >-
                                  Gives its Pod a token. With that of the rollout's account it can change the
                                  namespace's workloads.
                                type: boolean
                              command:
                                description: Replaces the entrypoint of its first container.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              env:
                                additionalProperties:
                                  type: string
                                description: Is added to that container's environment.
                                type: object
                              envFrom:
                                description: >-
                                  Secrets and ConfigMaps of the member's namespace whose keys become its
                                  environment too.
                                items:
                                  description: Sets exactly one of its fields.
                                  properties:
                                    configMapRef:
                                      description: A ConfigMap.
                                      nullable: true
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    secretRef:
                                      description: A Secret.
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
                                  A CronJob of the member's namespace, usually a suspended one, whose Pod
                                  template is used instead.
                                maxLength: 52
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              image:
                                description: The image of its one container.
                                maxLength: 512
                                minLength: 1
                                nullable: true
                                type: string
                              imagePullSecrets:
                                description: Secrets of the member's namespace with which its image is pulled.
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
                                  The user to run as. A namespace that enforces the restricted Pod standard needs
                                  one.
                                format: int64
                                minimum: 1.0
                                nullable: true
                                type: integer
                              template:
                                description: A whole Pod template instead. Its first container gives the verdict.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              timeout:
                                description: How long its container may run. The default is 5m for a check, and 1h in before.
                                maxLength: 32
                                nullable: true
                                type: string
                            type: object
                          name:
                            description: What messages call it.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          prometheus:
                            description: A query whose result must stay within bounds.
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
                                description: How often it is asked. The default is 30s.
                                maxLength: 32
                                nullable: true
                                type: string
                              max:
                                description: The highest good value.
                                format: double
                                nullable: true
                                type: number
                              min:
                                description: The lowest good value.
                                format: double
                                nullable: true
                                type: number
                              query:
                                description: PromQL, in whose strings $(VERSION), $(CLUSTER) and $(PODS) are replaced.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              service:
                                description: >-
                                  A Service in the member, which is asked through its API server as the rollout's
                                  account.
                                nullable: true
                                properties:
                                  https:
                                    description: Speaks HTTPS to it. The API server does not verify its certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: Its namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: What each request's path begins with, such as /prometheus.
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
                                description: A server that the operator was given with --prometheus NAME=URL.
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
                      description: How many may fail.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    maxParallel:
                      description: How many clusters are changed at once.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    maxUnverified:
                      description: How many may give no verdict.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    name:
                      description: Its name.
                      type: string
                    ownChecks:
                      description: The checks that it has besides.
                      items:
                        description: One piece of evidence from each cluster.
                        properties:
                          compare:
                            description: A rate of bad events that must be no worse than a baseline's.
                            nullable: true
                            properties:
                              bad:
                                description: Counts the bad events. An empty result means none.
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
                                description: Counts the good events instead, such as those in a histogram's bucket.
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                              interval:
                                description: >-
                                  How often it is asked, and the length of $(WINDOW). It must cover two scrapes
                                  or more. The default is 1m.
                                maxLength: 32
                                nullable: true
                                type: string
                              minDetectableRate:
                                description: >-
                                  A rate that need not be told from none. The lower it is, the more events a pass
                                  takes. The default is 0.005.
                                format: double
                                maximum: 0.5
                                minimum: 1.0e-6
                                nullable: true
                                type: number
                              service:
                                description: >-
                                  A Service in the member, which is asked through its API server as the rollout's
                                  account.
                                nullable: true
                                properties:
                                  https:
                                    description: Speaks HTTPS to it. The API server does not verify its certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: Its namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: What each request's path begins with, such as /prometheus.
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
                                description: A server that the operator was given with --prometheus NAME=URL.
                                maxLength: 63
                                minLength: 1
                                nullable: true
                                type: string
                              tolerance:
                                description: How many times the baseline's rate the release may have. The default is 1.5.
                                format: double
                                maximum: 100.0
                                minimum: 1.0
                                nullable: true
                                type: number
                              total:
                                description: Counts all events.
                                maxLength: 4096
                                minLength: 1
                                type: string
                            required:
                            - total
                            type: object
                          healthCheck:
                            description: A lib.projectsveltos.io HealthCheck on the hub.
                            maxLength: 253
                            nullable: true
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          http:
                            description: A request that must get the expected answer.
                            nullable: true
                            properties:
                              condition:
                                description: >-
                                  A CEL expression that must be true. It has `body` as text, `json`, `version`
                                  and `cluster`.
                                maxLength: 2048
                                minLength: 1
                                nullable: true
                                type: string
                              failures:
                                description: How many bad answers in a row fail the cluster. The default is 3.
                                format: uint16
                                maximum: 1000.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                              interval:
                                description: How often it is asked. The default is 10s.
                                maxLength: 32
                                nullable: true
                                type: string
                              path:
                                description: >-
                                  The path and the query, in which $(VERSION) and $(CLUSTER) are replaced. The
                                  default is /.
                                maxLength: 1024
                                type: string
                              service:
                                description: The Service.
                                properties:
                                  https:
                                    description: Speaks HTTPS to it. The API server does not verify its certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: Its namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: What each request's path begins with, such as /prometheus.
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
                                description: The status that it must answer with. The default is 200.
                                format: uint16
                                maximum: 599.0
                                minimum: 200.0
                                nullable: true
                                type: integer
                            required:
                            - service
                            type: object
                          job:
                            description: A Job that must succeed.
                            nullable: true
                            properties:
                              args:
                                description: Replaces that container's arguments.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              automountServiceAccountToken:
                                description: >-
                                  Gives its Pod a token. With that of the rollout's account it can change the
                                  namespace's workloads.
                                type: boolean
                              command:
                                description: Replaces the entrypoint of its first container.
                                items:
                                  type: string
                                maxItems: 32
                                type: array
                              env:
                                additionalProperties:
                                  type: string
                                description: Is added to that container's environment.
                                type: object
                              envFrom:
                                description: >-
                                  Secrets and ConfigMaps of the member's namespace whose keys become its
                                  environment too.
                                items:
                                  description: Sets exactly one of its fields.
                                  properties:
                                    configMapRef:
                                      description: A ConfigMap.
                                      nullable: true
                                      properties:
                                        name:
                                          default: ""
                                          description: The object's name.
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    secretRef:
                                      description: A Secret.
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
                                  A CronJob of the member's namespace, usually a suspended one, whose Pod
                                  template is used instead.
                                maxLength: 52
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              image:
                                description: The image of its one container.
                                maxLength: 512
                                minLength: 1
                                nullable: true
                                type: string
                              imagePullSecrets:
                                description: Secrets of the member's namespace with which its image is pulled.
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
                                  The user to run as. A namespace that enforces the restricted Pod standard needs
                                  one.
                                format: int64
                                minimum: 1.0
                                nullable: true
                                type: integer
                              template:
                                description: A whole Pod template instead. Its first container gives the verdict.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              timeout:
                                description: How long its container may run. The default is 5m for a check, and 1h in before.
                                maxLength: 32
                                nullable: true
                                type: string
                            type: object
                          name:
                            description: What messages call it.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          prometheus:
                            description: A query whose result must stay within bounds.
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
                                description: How often it is asked. The default is 30s.
                                maxLength: 32
                                nullable: true
                                type: string
                              max:
                                description: The highest good value.
                                format: double
                                nullable: true
                                type: number
                              min:
                                description: The lowest good value.
                                format: double
                                nullable: true
                                type: number
                              query:
                                description: PromQL, in whose strings $(VERSION), $(CLUSTER) and $(PODS) are replaced.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              service:
                                description: >-
                                  A Service in the member, which is asked through its API server as the rollout's
                                  account.
                                nullable: true
                                properties:
                                  https:
                                    description: Speaks HTTPS to it. The API server does not verify its certificate.
                                    type: boolean
                                  name:
                                    description: The Service's name.
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: Its namespace. The default is the FleetRollout's.
                                    maxLength: 63
                                    nullable: true
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                  pathPrefix:
                                    description: What each request's path begins with, such as /prometheus.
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
                                description: A server that the operator was given with --prometheus NAME=URL.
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
                      description: A fingerprint of what picked its clusters.
                      type: string
                    state:
                      description: Where it stands.
                      enum:
                      - Pending
                      - Active
                      - Passed
                      - Skipped
                      type: string
                    steps:
                      description: Its steps.
                      items:
                        description: A step of a run.
                        properties:
                          bakeSeconds:
                            description: How long it must bake.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          weight:
                            description: The release's percentage.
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
                      description: Their route.
                      nullable: true
                      properties:
                        grpcRoute:
                          description: The name of a GRPCRoute.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        httpRoute:
                          description: The name of an HTTPRoute.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        service:
                          description: >-
                            The backend whose traffic is split, if several of the route's select the
                            Deployment's Pods.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        settle:
                          description: >-
                            How long the gateway needs to apply a change that it has accepted, and to
                            finish requests. The default is 10s.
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
            description: >-
              All of it is in the spec and it has no owner, so it survives its FleetRollout
              and a backup without status.
            properties:
              announced:
                description: What has had its transition, so that it gets no second one.
                items:
                  description: An event that has had its transition.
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
                      description: The run's number. Absent for the state of the clusters or the spec.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    subject:
                      description: What tells it from the run's other events of this type.
                      type: string
                  required:
                  - event
                  - subject
                  type: object
                type: array
              bypassed:
                description: >-
                  The releases that an annotation names and has already let past freezes and
                  gates once.
                items:
                  type: string
                type: array
              history:
                description: The runs before it, the oldest first.
                items:
                  description: How an earlier run ended.
                  properties:
                    catchUp:
                      description: Whether it only brought clusters that were behind to the fleet's version.
                      type: boolean
                    endedAt:
                      description: When it ended.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The start of its last message.
                      type: string
                    number:
                      description: The number in its FleetRun's name.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    phase:
                      description: How it ended.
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
                      description: Why.
                      type: string
                    rollback:
                      description: Whether it only took the fleet to an earlier release.
                      type: boolean
                    startedAt:
                      description: When it began.
                      format: date-time
                      nullable: true
                      type: string
                    startedBy:
                      description: The source, field manager or person that began it.
                      type: string
                    version:
                      description: The release that it brought, or that it took away.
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
                description: A fingerprint of the FleetRollout's last action that is among them.
                nullable: true
                type: string
              orphanedAt:
                description: When its FleetRollout was found to be gone.
                format: date-time
                nullable: true
                type: string
              rejected:
                description: The releases that wait for a retry, the oldest first.
                items:
                  type: string
                type: array
              releases:
                description: The latest releases that got through, the oldest first.
                items:
                  description: A release that got through.
                  properties:
                    digests:
                      description: The images that ran under its tag when it was verified, as NAME@DIGEST.
                      items:
                        type: string
                      type: array
                    first:
                      description: Whether no release came before it.
                      type: boolean
                    keptSeconds:
                      description: How long it was kept so before that. A failure sets this back to 0.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    keptSince:
                      description: >-
                        Since when it has been the fleet's version, healthy in some cluster and failing
                        in none.
                      format: date-time
                      nullable: true
                      type: string
                    pinned:
                      description: The digests that were written with its tag, as REPOSITORY@DIGEST.
                      items:
                        type: string
                      type: array
                    rolledBack:
                      description: Whether a rollback has left it or passed over it.
                      type: boolean
                    verifiedAt:
                      description: When its run ended.
                      format: date-time
                      nullable: true
                      type: string
                    version:
                      description: Its name.
                      type: string
                  required:
                  - version
                  type: object
                type: array
              requests:
                description: The latest requests that were taken, the oldest first.
                items:
                  description: Something that a person asked for, or an edit that took a control away.
                  properties:
                    action:
                      default: Approve
                      description: What was asked.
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
                      description: When they say that they asked.
                      format: date-time
                      nullable: true
                      type: string
                    by:
                      description: Who asked, or for an edit its field manager.
                      type: string
                    cluster:
                      description: The cluster that was to be skipped, paused or resumed.
                      nullable: true
                      type: string
                    groups:
                      description: The approver groups that they are in.
                      items:
                        type: string
                      type: array
                    reason:
                      description: Why.
                      type: string
                    recordedAt:
                      description: When the operator took it.
                      format: date-time
                      nullable: true
                      type: string
                    refused:
                      description: Whether it could not be carried out.
                      type: boolean
                    run:
                      default: 0
                      description: The number of the run that was the latest then.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    skip:
                      description: What the run was not to wait for.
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
                      description: The release that it was about.
                      type: string
                    wave:
                      description: The wave that it was about.
                      nullable: true
                      type: string
                  type: object
                type: array
              retriedRun:
                description: >-
                  The number of the last run that was retried. Failures up to that run hold no
                  cluster back.
                format: uint32
                minimum: 0.0
                type: integer
              run:
                description: The latest run.
                nullable: true
                properties:
                  base:
                    description: The fleet's version when it began.
                    nullable: true
                    type: string
                  before:
                    description: The Jobs that run ahead of that.
                    items:
                      description: A Job that runs ahead of the release, such as a migration.
                      properties:
                        job:
                          description: The Job.
                          properties:
                            args:
                              description: Replaces that container's arguments.
                              items:
                                type: string
                              maxItems: 32
                              type: array
                            automountServiceAccountToken:
                              description: >-
                                Gives its Pod a token. With that of the rollout's account it can change the
                                namespace's workloads.
                              type: boolean
                            command:
                              description: Replaces the entrypoint of its first container.
                              items:
                                type: string
                              maxItems: 32
                              type: array
                            env:
                              additionalProperties:
                                type: string
                              description: Is added to that container's environment.
                              type: object
                            envFrom:
                              description: >-
                                Secrets and ConfigMaps of the member's namespace whose keys become its
                                environment too.
                              items:
                                description: Sets exactly one of its fields.
                                properties:
                                  configMapRef:
                                    description: A ConfigMap.
                                    nullable: true
                                    properties:
                                      name:
                                        default: ""
                                        description: The object's name.
                                        type: string
                                    type: object
                                    x-kubernetes-map-type: atomic
                                  secretRef:
                                    description: A Secret.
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
                                A CronJob of the member's namespace, usually a suspended one, whose Pod
                                template is used instead.
                              maxLength: 52
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            image:
                              description: The image of its one container.
                              maxLength: 512
                              minLength: 1
                              nullable: true
                              type: string
                            imagePullSecrets:
                              description: Secrets of the member's namespace with which its image is pulled.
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
                                The user to run as. A namespace that enforces the restricted Pod standard needs
                                one.
                              format: int64
                              minimum: 1.0
                              nullable: true
                              type: integer
                            template:
                              description: A whole Pod template instead. Its first container gives the verdict.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            timeout:
                              description: How long its container may run. The default is 5m for a check, and 1h in before.
                              maxLength: 32
                              nullable: true
                              type: string
                          type: object
                        name:
                          description: What messages call it.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        once:
                          description: >-
                            Runs it in the run's first cluster alone, as for a database that the clusters
                            share.
                          type: boolean
                      required:
                      - job
                      - name
                      type: object
                    type: array
                  catchUp:
                    description: Whether it only brings clusters that are behind to the fleet's version.
                    type: boolean
                  digests:
                    description: The images that its verified clusters have pulled under its tag, as NAME@DIGEST.
                    items:
                      type: string
                    type: array
                  endedAt:
                    description: When it ended.
                    format: date-time
                    nullable: true
                    type: string
                  expedited:
                    description: What it has been told not to wait for.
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
                    description: What it said when its phase or reason last changed.
                    type: string
                  number:
                    description: The number in its FleetRun's name.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  phase:
                    description: Where it stands.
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
                    description: The digests that its tag was resolved to, as REPOSITORY@DIGEST.
                    items:
                      type: string
                    type: array
                  plan:
                    description: Whether the clusters' waves still follow their labels.
                    enum:
                    - Open
                    - Locked
                    - Edited
                    type: string
                  reason:
                    description: Why.
                    type: string
                  retry:
                    description: Whether a retry began it.
                    type: boolean
                  rollback:
                    description: Set once it has turned back.
                    nullable: true
                    properties:
                      cause:
                        description: The failure, or the request.
                        type: string
                      overruled:
                        description: >-
                          A retry that was in the spec when a person asked for the rollback. Only a
                          different one undoes it.
                        nullable: true
                        properties:
                          at:
                            description: When they say that they asked.
                            format: date-time
                            nullable: true
                            type: string
                          by:
                            description: Who asked. The admission policy allows only the caller's own name.
                            maxLength: 256
                            type: string
                          reason:
                            description: Why.
                            maxLength: 256
                            type: string
                        type: object
                      to:
                        description: >-
                          The release that every cluster goes to. Without a destination, each goes to its
                          previous value.
                        nullable: true
                        type: string
                      toOriginal:
                        description: Whether each cluster goes to what it had before Fairlead's first write.
                        type: boolean
                      wave:
                        description: The one wave that is reverted. Absent means all.
                        nullable: true
                        type: string
                    required:
                    - cause
                    type: object
                  startedAt:
                    description: When it began.
                    format: date-time
                    nullable: true
                    type: string
                  startedBy:
                    description: The source, field manager or person that began it.
                    type: string
                  targets:
                    description: What it sets.
                    items:
                      description: A field of an object, or the images of a workload.
                      properties:
                        apiVersion:
                          description: The API version of an object whose field is named by path.
                          maxLength: 253
                          nullable: true
                          pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                          type: string
                        container:
                          description: >-
                            The one container that gets the release. The default is each that runs the main
                            container's repository.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        health:
                          description: >-
                            How an object whose field is named by path is judged. The default is by its
                            conditions.
                          nullable: true
                          properties:
                            failed:
                              description: True if it has failed.
                              maxLength: 1024
                              minLength: 1
                              nullable: true
                              type: string
                            healthCheck:
                              description: A lib.projectsveltos.io HealthCheck on the hub.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            healthy:
                              description: True once the object runs the release and is healthy.
                              maxLength: 1024
                              minLength: 1
                              nullable: true
                              type: string
                          type: object
                        image:
                          description: >-
                            An image repository. It picks a workload's containers or an Application's
                            Kustomize image. For other fields, it names the image whose tag the field holds.
                          maxLength: 255
                          nullable: true
                          pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                          type: string
                        kind:
                          description: The object's kind.
                          maxLength: 63
                          pattern: ^[A-Za-z][A-Za-z0-9]*$
                          type: string
                        name:
                          description: Its name, in which $(CLUSTER) is replaced by the member's.
                          maxLength: 253
                          pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                          type: string
                        namespace:
                          description: Its namespace. The default is that of the FleetRollout.
                          maxLength: 63
                          nullable: true
                          pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                          type: string
                        "on":
                          description: >-
                            With hub, an Application is written on the hub, and its workloads are judged in
                            the member.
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
                          description: The name of one of an Application's Helm parameters.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        path:
                          description: >-
                            Any field, such as `spec.version` or
                            `spec.template.spec.containers[name=app].image`.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        source:
                          description: The name, ref, chart or path of one of an Application's sources.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        takeOver:
                          description: Writes the field even if Flux, Argo CD or Helm manages it, and may put it back.
                          type: boolean
                        template:
                          description: What a path, value, parameter or variable is set to. The default is $(VERSION).
                          maxLength: 512
                          nullable: true
                          type: string
                        "true":
                          description: The same as on. kubectl reads that key as true unless it is quoted.
                          enum:
                          - member
                          - hub
                          - null
                          nullable: true
                          type: string
                        value:
                          description: A path in the Helm values of a HelmRelease or an Application, such as image.tag.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        variable:
                          description: The variable of a Kustomization's postBuild.substitute.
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
                    description: The release that it brings, or that it takes away.
                    type: string
                  waves:
                    description: In order.
                    items:
                      description: One wave of a run.
                      properties:
                        approval:
                          description: Whether it needs an approval.
                          type: boolean
                        approvedBy:
                          description: The people whose approvals count.
                          items:
                            type: string
                          type: array
                        approvers:
                          description: Who may give that.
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
                          description: The rollout's checks, if they differ from those of the wave before.
                          items:
                            description: One piece of evidence from each cluster.
                            properties:
                              compare:
                                description: A rate of bad events that must be no worse than a baseline's.
                                nullable: true
                                properties:
                                  bad:
                                    description: Counts the bad events. An empty result means none.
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
                                    description: Counts the good events instead, such as those in a histogram's bucket.
                                    maxLength: 4096
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  interval:
                                    description: >-
                                      How often it is asked, and the length of $(WINDOW). It must cover two scrapes
                                      or more. The default is 1m.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  minDetectableRate:
                                    description: >-
                                      A rate that need not be told from none. The lower it is, the more events a pass
                                      takes. The default is 0.005.
                                    format: double
                                    maximum: 0.5
                                    minimum: 1.0e-6
                                    nullable: true
                                    type: number
                                  service:
                                    description: >-
                                      A Service in the member, which is asked through its API server as the rollout's
                                      account.
                                    nullable: true
                                    properties:
                                      https:
                                        description: Speaks HTTPS to it. The API server does not verify its certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: Its namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: What each request's path begins with, such as /prometheus.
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
                                    description: A server that the operator was given with --prometheus NAME=URL.
                                    maxLength: 63
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  tolerance:
                                    description: How many times the baseline's rate the release may have. The default is 1.5.
                                    format: double
                                    maximum: 100.0
                                    minimum: 1.0
                                    nullable: true
                                    type: number
                                  total:
                                    description: Counts all events.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                required:
                                - total
                                type: object
                              healthCheck:
                                description: A lib.projectsveltos.io HealthCheck on the hub.
                                maxLength: 253
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              http:
                                description: A request that must get the expected answer.
                                nullable: true
                                properties:
                                  condition:
                                    description: >-
                                      A CEL expression that must be true. It has `body` as text, `json`, `version`
                                      and `cluster`.
                                    maxLength: 2048
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  failures:
                                    description: How many bad answers in a row fail the cluster. The default is 3.
                                    format: uint16
                                    maximum: 1000.0
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  interval:
                                    description: How often it is asked. The default is 10s.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  path:
                                    description: >-
                                      The path and the query, in which $(VERSION) and $(CLUSTER) are replaced. The
                                      default is /.
                                    maxLength: 1024
                                    type: string
                                  service:
                                    description: The Service.
                                    properties:
                                      https:
                                        description: Speaks HTTPS to it. The API server does not verify its certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: Its namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: What each request's path begins with, such as /prometheus.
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
                                    description: The status that it must answer with. The default is 200.
                                    format: uint16
                                    maximum: 599.0
                                    minimum: 200.0
                                    nullable: true
                                    type: integer
                                required:
                                - service
                                type: object
                              job:
                                description: A Job that must succeed.
                                nullable: true
                                properties:
                                  args:
                                    description: Replaces that container's arguments.
                                    items:
                                      type: string
                                    maxItems: 32
                                    type: array
                                  automountServiceAccountToken:
                                    description: >-
                                      Gives its Pod a token. With that of the rollout's account it can change the
                                      namespace's workloads.
                                    type: boolean
                                  command:
                                    description: Replaces the entrypoint of its first container.
                                    items:
                                      type: string
                                    maxItems: 32
                                    type: array
                                  env:
                                    additionalProperties:
                                      type: string
                                    description: Is added to that container's environment.
                                    type: object
                                  envFrom:
                                    description: >-
                                      Secrets and ConfigMaps of the member's namespace whose keys become its
                                      environment too.
                                    items:
                                      description: Sets exactly one of its fields.
                                      properties:
                                        configMapRef:
                                          description: A ConfigMap.
                                          nullable: true
                                          properties:
                                            name:
                                              default: ""
                                              description: The object's name.
                                              type: string
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        secretRef:
                                          description: A Secret.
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
                                      A CronJob of the member's namespace, usually a suspended one, whose Pod
                                      template is used instead.
                                    maxLength: 52
                                    nullable: true
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                  image:
                                    description: The image of its one container.
                                    maxLength: 512
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  imagePullSecrets:
                                    description: Secrets of the member's namespace with which its image is pulled.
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
                                      The user to run as. A namespace that enforces the restricted Pod standard needs
                                      one.
                                    format: int64
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  template:
                                    description: A whole Pod template instead. Its first container gives the verdict.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  timeout:
                                    description: How long its container may run. The default is 5m for a check, and 1h in before.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                type: object
                              name:
                                description: What messages call it.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              prometheus:
                                description: A query whose result must stay within bounds.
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
                                    description: How often it is asked. The default is 30s.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  max:
                                    description: The highest good value.
                                    format: double
                                    nullable: true
                                    type: number
                                  min:
                                    description: The lowest good value.
                                    format: double
                                    nullable: true
                                    type: number
                                  query:
                                    description: PromQL, in whose strings $(VERSION), $(CLUSTER) and $(PODS) are replaced.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                  service:
                                    description: >-
                                      A Service in the member, which is asked through its API server as the rollout's
                                      account.
                                    nullable: true
                                    properties:
                                      https:
                                        description: Speaks HTTPS to it. The API server does not verify its certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: Its namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: What each request's path begins with, such as /prometheus.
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
                                    description: A server that the operator was given with --prometheus NAME=URL.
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
                          description: How many may fail.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        maxParallel:
                          description: How many clusters are changed at once.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        maxUnverified:
                          description: How many may give no verdict.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        name:
                          description: Its name.
                          type: string
                        ownChecks:
                          description: The checks that it has besides.
                          items:
                            description: One piece of evidence from each cluster.
                            properties:
                              compare:
                                description: A rate of bad events that must be no worse than a baseline's.
                                nullable: true
                                properties:
                                  bad:
                                    description: Counts the bad events. An empty result means none.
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
                                    description: Counts the good events instead, such as those in a histogram's bucket.
                                    maxLength: 4096
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  interval:
                                    description: >-
                                      How often it is asked, and the length of $(WINDOW). It must cover two scrapes
                                      or more. The default is 1m.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  minDetectableRate:
                                    description: >-
                                      A rate that need not be told from none. The lower it is, the more events a pass
                                      takes. The default is 0.005.
                                    format: double
                                    maximum: 0.5
                                    minimum: 1.0e-6
                                    nullable: true
                                    type: number
                                  service:
                                    description: >-
                                      A Service in the member, which is asked through its API server as the rollout's
                                      account.
                                    nullable: true
                                    properties:
                                      https:
                                        description: Speaks HTTPS to it. The API server does not verify its certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: Its namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: What each request's path begins with, such as /prometheus.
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
                                    description: A server that the operator was given with --prometheus NAME=URL.
                                    maxLength: 63
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  tolerance:
                                    description: How many times the baseline's rate the release may have. The default is 1.5.
                                    format: double
                                    maximum: 100.0
                                    minimum: 1.0
                                    nullable: true
                                    type: number
                                  total:
                                    description: Counts all events.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                required:
                                - total
                                type: object
                              healthCheck:
                                description: A lib.projectsveltos.io HealthCheck on the hub.
                                maxLength: 253
                                nullable: true
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              http:
                                description: A request that must get the expected answer.
                                nullable: true
                                properties:
                                  condition:
                                    description: >-
                                      A CEL expression that must be true. It has `body` as text, `json`, `version`
                                      and `cluster`.
                                    maxLength: 2048
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  failures:
                                    description: How many bad answers in a row fail the cluster. The default is 3.
                                    format: uint16
                                    maximum: 1000.0
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  interval:
                                    description: How often it is asked. The default is 10s.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  path:
                                    description: >-
                                      The path and the query, in which $(VERSION) and $(CLUSTER) are replaced. The
                                      default is /.
                                    maxLength: 1024
                                    type: string
                                  service:
                                    description: The Service.
                                    properties:
                                      https:
                                        description: Speaks HTTPS to it. The API server does not verify its certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: Its namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: What each request's path begins with, such as /prometheus.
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
                                    description: The status that it must answer with. The default is 200.
                                    format: uint16
                                    maximum: 599.0
                                    minimum: 200.0
                                    nullable: true
                                    type: integer
                                required:
                                - service
                                type: object
                              job:
                                description: A Job that must succeed.
                                nullable: true
                                properties:
                                  args:
                                    description: Replaces that container's arguments.
                                    items:
                                      type: string
                                    maxItems: 32
                                    type: array
                                  automountServiceAccountToken:
                                    description: >-
                                      Gives its Pod a token. With that of the rollout's account it can change the
                                      namespace's workloads.
                                    type: boolean
                                  command:
                                    description: Replaces the entrypoint of its first container.
                                    items:
                                      type: string
                                    maxItems: 32
                                    type: array
                                  env:
                                    additionalProperties:
                                      type: string
                                    description: Is added to that container's environment.
                                    type: object
                                  envFrom:
                                    description: >-
                                      Secrets and ConfigMaps of the member's namespace whose keys become its
                                      environment too.
                                    items:
                                      description: Sets exactly one of its fields.
                                      properties:
                                        configMapRef:
                                          description: A ConfigMap.
                                          nullable: true
                                          properties:
                                            name:
                                              default: ""
                                              description: The object's name.
                                              type: string
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        secretRef:
                                          description: A Secret.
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
                                      A CronJob of the member's namespace, usually a suspended one, whose Pod
                                      template is used instead.
                                    maxLength: 52
                                    nullable: true
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                  image:
                                    description: The image of its one container.
                                    maxLength: 512
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  imagePullSecrets:
                                    description: Secrets of the member's namespace with which its image is pulled.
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
                                      The user to run as. A namespace that enforces the restricted Pod standard needs
                                      one.
                                    format: int64
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  template:
                                    description: A whole Pod template instead. Its first container gives the verdict.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  timeout:
                                    description: How long its container may run. The default is 5m for a check, and 1h in before.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                type: object
                              name:
                                description: What messages call it.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              prometheus:
                                description: A query whose result must stay within bounds.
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
                                    description: How often it is asked. The default is 30s.
                                    maxLength: 32
                                    nullable: true
                                    type: string
                                  max:
                                    description: The highest good value.
                                    format: double
                                    nullable: true
                                    type: number
                                  min:
                                    description: The lowest good value.
                                    format: double
                                    nullable: true
                                    type: number
                                  query:
                                    description: PromQL, in whose strings $(VERSION), $(CLUSTER) and $(PODS) are replaced.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                  service:
                                    description: >-
                                      A Service in the member, which is asked through its API server as the rollout's
                                      account.
                                    nullable: true
                                    properties:
                                      https:
                                        description: Speaks HTTPS to it. The API server does not verify its certificate.
                                        type: boolean
                                      name:
                                        description: The Service's name.
                                        maxLength: 63
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      namespace:
                                        description: Its namespace. The default is the FleetRollout's.
                                        maxLength: 63
                                        nullable: true
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                        type: string
                                      pathPrefix:
                                        description: What each request's path begins with, such as /prometheus.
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
                                    description: A server that the operator was given with --prometheus NAME=URL.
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
                          description: A fingerprint of what picked its clusters.
                          type: string
                        state:
                          description: Where it stands.
                          enum:
                          - Pending
                          - Active
                          - Passed
                          - Skipped
                          type: string
                        steps:
                          description: Its steps.
                          items:
                            description: A step of a run.
                            properties:
                              bakeSeconds:
                                description: How long it must bake.
                                format: uint32
                                minimum: 0.0
                                type: integer
                              weight:
                                description: The release's percentage.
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
                          description: Their route.
                          nullable: true
                          properties:
                            grpcRoute:
                              description: The name of a GRPCRoute.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            httpRoute:
                              description: The name of an HTTPRoute.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            service:
                              description: >-
                                The backend whose traffic is split, if several of the route's select the
                                Deployment's Pods.
                              maxLength: 63
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            settle:
                              description: >-
                                How long the gateway needs to apply a change that it has accepted, and to
                                finish requests. The default is 10s.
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
                description: The number of the last run that got through.
                format: uint32
                minimum: 0.0
                type: integer
              targets:
                description: The fields in which they were verified.
                items:
                  description: A field of an object, or the images of a workload.
                  properties:
                    apiVersion:
                      description: The API version of an object whose field is named by path.
                      maxLength: 253
                      nullable: true
                      pattern: ^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$
                      type: string
                    container:
                      description: >-
                        The one container that gets the release. The default is each that runs the main
                        container's repository.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    health:
                      description: >-
                        How an object whose field is named by path is judged. The default is by its
                        conditions.
                      nullable: true
                      properties:
                        failed:
                          description: True if it has failed.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        healthCheck:
                          description: A lib.projectsveltos.io HealthCheck on the hub.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        healthy:
                          description: True once the object runs the release and is healthy.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                    image:
                      description: >-
                        An image repository. It picks a workload's containers or an Application's
                        Kustomize image. For other fields, it names the image whose tag the field holds.
                      maxLength: 255
                      nullable: true
                      pattern: ^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$
                      type: string
                    kind:
                      description: The object's kind.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    name:
                      description: Its name, in which $(CLUSTER) is replaced by the member's.
                      maxLength: 253
                      pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                      type: string
                    namespace:
                      description: Its namespace. The default is that of the FleetRollout.
                      maxLength: 63
                      nullable: true
                      pattern: ^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$
                      type: string
                    "on":
                      description: >-
                        With hub, an Application is written on the hub, and its workloads are judged in
                        the member.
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
                      description: The name of one of an Application's Helm parameters.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    path:
                      description: >-
                        Any field, such as `spec.version` or
                        `spec.template.spec.containers[name=app].image`.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    source:
                      description: The name, ref, chart or path of one of an Application's sources.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    takeOver:
                      description: Writes the field even if Flux, Argo CD or Helm manages it, and may put it back.
                      type: boolean
                    template:
                      description: What a path, value, parameter or variable is set to. The default is $(VERSION).
                      maxLength: 512
                      nullable: true
                      type: string
                    "true":
                      description: The same as on. kubectl reads that key as true unless it is quoted.
                      enum:
                      - member
                      - hub
                      - null
                      nullable: true
                      type: string
                    value:
                      description: A path in the Helm values of a HelmRelease or an Application, such as image.tag.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    variable:
                      description: The variable of a Kustomization's postBuild.substitute.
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
                description: The latest transitions, the oldest first.
                items:
                  description: Something that happened, which Notifiers pass on.
                  properties:
                    at:
                      description: When it happened.
                      format: date-time
                      nullable: true
                      type: string
                    catchUp:
                      description: >-
                        Whether it happened to a run that only brings clusters that are behind to the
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
                      description: The RolloutGate that is shut.
                      nullable: true
                      type: string
                    message:
                      description: Where and why.
                      type: string
                    number:
                      description: >-
                        One more than that of the transition before, so that a reader can tell which it
                        has seen.
                      format: int64
                      type: integer
                    reason:
                      description: One word for the message.
                      type: string
                    run:
                      description: The latest run's number.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    version:
                      description: The release.
                      type: string
                    wave:
                      description: The wave that has passed or waits.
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
                description: "The fleet's release: the last that got through, or that a rollback went to."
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
            description: One receiver, and what it is told.
            properties:
              events:
                description: What is told. Absent means everything but `restarted`.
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
                description: Keeps a deployment on the commit of each release.
                nullable: true
                properties:
                  environment:
                    description: The deployments' environment. The default is the rollout's NAMESPACE/NAME.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  image:
                    description: >-
                      The image whose tags are a FleetRollout's releases, if neither its source nor
                      its targets name one.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    type: string
                  repository:
                    description: OWNER/NAME.
                    maxLength: 200
                    pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*/[.]?[A-Za-z0-9_-][A-Za-z0-9._-]*$
                    type: string
                  secretRef:
                    description: >-
                      A Secret with the key `token`, which may write deployments. For GitHub
                      Enterprise, `url` is the API's address.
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
                description: Picks rollouts by their labels. Absent means every rollout of the namespace.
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
                description: Keeps a thread for each run.
                nullable: true
                properties:
                  channel:
                    description: The channel's ID or name.
                    maxLength: 100
                    minLength: 1
                    type: string
                  secretRef:
                    description: A Secret with the key `token`, which is a bot token with the scope chat:write.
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
                description: Posts cards to the workflow at the Secret's `url`.
                nullable: true
                properties:
                  secretRef:
                    description: A Secret with the key `url`.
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
                description: Posts CloudEvents to the Secret's `url`, signed with its `key` if it has one.
                nullable: true
                properties:
                  secretRef:
                    description: A Secret with the key `url`.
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
            description: What has been sent, and what waits.
            nullable: true
            properties:
              conditions:
                description: "`Ready`."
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
                  How many messages were given up, because the receiver rejected them or the
                  queue was full for too long.
                format: uint32
                minimum: 0.0
                type: integer
              failures:
                description: How many attempts in a row have failed.
                format: uint32
                minimum: 0.0
                type: integer
              lastError:
                description: Why the last attempt failed. It is empty after one that succeeded.
                type: string
              lastSentAt:
                description: When the receiver last took a message.
                format: date-time
                nullable: true
                type: string
              nextAttemptAt:
                description: Nothing is sent before then.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation that has been looked at.
                format: int64
                nullable: true
                type: integer
              queue:
                description: The messages that wait, the oldest first.
                items:
                  description: One event of a rollout.
                  properties:
                    at:
                      description: When.
                      format: date-time
                      nullable: true
                      type: string
                    catchUp:
                      description: Whether that run only brings clusters that are behind to the fleet's version.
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
                      description: The RolloutGate that is shut.
                      nullable: true
                      type: string
                    id:
                      description: The same in every attempt, and for every Notifier.
                      type: string
                    kind:
                      description: The rollout's kind.
                      enum:
                      - Rollout
                      - FleetRollout
                      - Workload
                      type: string
                    message:
                      description: Where and why.
                      type: string
                    name:
                      description: The rollout's name.
                      type: string
                    reason:
                      description: One word for the message.
                      type: string
                    run:
                      description: The number of a FleetRollout's run, or the ID of a Rollout's deployment.
                      format: int64
                      type: integer
                    version:
                      description: The release.
                      type: string
                    wave:
                      description: The wave that has passed or waits.
                      nullable: true
                      type: string
                    workload:
                      description: For a workload, its own kind.
                      nullable: true
                      properties:
                        apiVersion:
                          description: Such as `apps/v1`.
                          type: string
                        kind:
                          description: Such as `Deployment`.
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
                description: How often the receiver has rejected the first message of the queue.
                format: uint32
                minimum: 0.0
                type: integer
              rollouts:
                description: How far each rollout's events have been queued.
                items:
                  description: >-
                    A Notifier's place in the events of one rollout, or in the restarts of all
                    workloads.
                  properties:
                    at:
                      description: The time of the latest event.
                      format: date-time
                      nullable: true
                      type: string
                    goneAt:
                      description: Since when the rollout has been gone.
                      format: date-time
                      nullable: true
                      type: string
                    kind:
                      description: The rollout's kind.
                      enum:
                      - Rollout
                      - FleetRollout
                      - Workload
                      type: string
                    name:
                      description: The rollout's name.
                      type: string
                    position:
                      description: The number of the last transition or deployment that was looked at.
                      format: int64
                      type: integer
                    seen:
                      description: The IDs of the events at that position.
                      items:
                        type: string
                      type: array
                    thread:
                      description: What the next message of the latest run is added to.
                      nullable: true
                      properties:
                        id:
                          description: The receiver's name for it.
                          type: string
                        receiver:
                          description: A fingerprint of the channel or the repository.
                          type: string
                        run:
                          description: The run that it is about.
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
                    description: Why it failed.
                    nullable: true
                    type: string
                  id:
                    description: The value of the annotation that asked for it.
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
