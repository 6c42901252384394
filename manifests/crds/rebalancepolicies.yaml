apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rebalancepolicies.berth.dev
  labels:
    app.kubernetes.io/name: berth
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: RebalancePolicy
    listKind: RebalancePolicyList
    plural: rebalancepolicies
    singular: rebalancepolicy
    shortNames: [rpol]
    categories: [berth]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Goals, type: string, jsonPath: .spec.goals}
        - {name: Dry-Run, type: boolean, jsonPath: .spec.dryRun}
        - {name: Priority, type: integer, jsonPath: .spec.priority}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Planned, type: integer, jsonPath: .status.planned}
        - {name: Moved, type: integer, jsonPath: .status.moved}
        - name: Message
          type: string
          priority: 1
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A RebalancePolicy lets Berth move its running pods. It evicts a pod only once it has room for
            the replacement, which it then places there.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which pods may be moved, what for, and how fast.
              type: object
              required: [goals]
              properties:
                goals:
                  description: >-
                    MakeRoom lets a waiting pod or gang in. Repair restores required spread and affinity.
                    Relieve cools nodes whose measured load stays high. Consolidate empties whole nodes.
                  type: array
                  minItems: 1
                  x-kubernetes-list-type: set
                  items:
                    type: string
                    enum: [MakeRoom, Repair, Relieve, Consolidate]
                namespaceSelector:
                  description: Chooses pods by their namespace's labels. Left out, it matches every namespace.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties: &selector
                    matchLabels:
                      description: Labels that must all be present, with these values.
                      type: object
                      maxProperties: 64
                      additionalProperties: {type: string, maxLength: 63}
                    matchExpressions:
                      description: Requirements that must all hold.
                      type: array
                      maxItems: 64
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values; Exists and DoesNotExist take none
                        properties:
                          key:
                            description: The label's key.
                            type: string
                            minLength: 1
                            maxLength: 317
                          operator:
                            description: How the label relates to the values.
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            description: The values for In and NotIn.
                            type: array
                            x-kubernetes-list-type: atomic
                            items: {type: string, maxLength: 63}
                podSelector:
                  description: Chooses pods by their labels. Left out, it matches every pod.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties: *selector
                priority:
                  description: >-
                    Of the policies that match a pod, the highest priority wins, then the first name.
                    Policies are not merged.
                  type: integer
                  format: int32
                  default: 0
                nodeSelector:
                  description: The nodes that pods may be moved from. Left out, it matches every node.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties: *selector
                minAgeSeconds:
                  description: Younger pods stay.
                  type: integer
                  format: int64
                  minimum: 0
                  default: 300
                alsoEvict:
                  description: >-
                    Pods that otherwise stay: those with no controller, those with local storage, members of
                    a gang or a LeaderWorkerSet's group, those annotated against disruption, a workload's last
                    ready pod, the pods of Jobs and operators, and those of a system priority class.
                  type: array
                  default: []
                  x-kubernetes-list-type: set
                  items:
                    type: string
                    enum: [Unmanaged, LocalStorage, GangMembers, DoNotDisrupt, LastReplica, Jobs, Critical]
                maxPerMinute:
                  description: The most pods to evict in a minute. Disruption budgets always hold.
                  type: integer
                  format: int32
                  minimum: 1
                  default: 10
                dryRun:
                  description: Write the events, but evict nothing. A dry run shadows no other policy.
                  type: boolean
                  default: false
                hotAbovePercent:
                  description: >-
                    For Relieve, a node is hot if its measured cpu or memory is above this part of its
                    allocatable.
                  type: integer
                  minimum: 1
                  maximum: 100
                  default: 80
                hotForSeconds:
                  description: For Relieve, how long a node must have been hot.
                  type: integer
                  format: int64
                  minimum: 0
                  default: 300
            status:
              description: What Berth made of the policy.
              type: object
              properties:
                planned:
                  description: Pods whose moves are planned. For a dry run, those that would have been moved.
                  type: integer
                moved:
                  description: Pods that the policy has moved since it was created.
                  type: integer
                moves:
                  description: The moves that are under way, so that another replica can finish them.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [namespace, name, uid, lineage, from, to]
                    properties:
                      namespace: {description: The pod's namespace., type: string}
                      name: {description: The pod's name., type: string}
                      uid: {description: The pod's UID., type: string}
                      lineage:
                        description: What its replacement is known by, which is its controller's UID or its name.
                        type: string
                      from: {description: The node that it leaves., type: string}
                      to: {description: The node for its replacement., type: string}
                      controller: {description: Its controller's UID., type: string}
                      since: {description: When the move began in seconds since 1970., type: integer, format: int64}
                      requests:
                        description: The room to keep for the replacement.
                        type: object
                        additionalProperties: {type: string}
                conditions:
                  description: >-
                    Ready says whether the policy is in force, and if not, why. Shadowed says whether a
                    policy that outranks this one can take its pods. Unmatched says whether a selector
                    matches nothing. With Relieve or metrics, Measured says whether the nodes' load is known.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, lastTransitionTime]
                    properties:
                      type:
                        description: The condition's name.
                        type: string
                        maxLength: 316
                      status:
                        description: Whether the condition holds.
                        type: string
                        enum: ["True", "False", Unknown]
                      reason:
                        description: The cause of the last transition, in CamelCase.
                        type: string
                        minLength: 1
                        maxLength: 1024
                      message:
                        description: The cause, for people.
                        type: string
                        maxLength: 32768
                      observedGeneration:
                        description: The metadata.generation that the condition describes.
                        type: integer
                        format: int64
                        minimum: 0
                      lastTransitionTime:
                        description: When the status last changed.
                        type: string
                        format: date-time
