apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: evictionpolicies.berth.dev
  labels:
    app.kubernetes.io/name: berth
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: EvictionPolicy
    listKind: EvictionPolicyList
    plural: evictionpolicies
    singular: evictionpolicy
    shortNames: [epol]
    categories: [berth]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Taint, type: string, jsonPath: '.spec.taints[0].key'}
        - {name: Dry-Run, type: boolean, jsonPath: .spec.dryRun}
        - {name: Priority, type: integer, jsonPath: .spec.priority}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: Blocked, type: integer, jsonPath: .status.blocked}
        - {name: Evicted, type: integer, jsonPath: .status.evicted}
        - name: Drained
          type: string
          priority: 1
          jsonPath: '.status.conditions[?(@.type=="Drained")].status'
        - name: Message
          type: string
          priority: 1
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            An EvictionPolicy says how Berth moves its pods off nodes that carry the listed taints. Other
            NoExecute taints keep Kubernetes' contract.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which taints and pods the policy governs, and how the pods leave.
              type: object
              required: [taints]
              properties:
                taints:
                  description: The taints that the policy governs. With any effect, they drain a node.
                  type: array
                  minItems: 1
                  maxItems: 64
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key:
                        description: The taint's key.
                        type: string
                        maxLength: 317
                        pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$'
                      value:
                        description: The taint's value. Left out, any value matches.
                        type: string
                        maxLength: 63
                      effect:
                        description: The taint's effect.
                        type: string
                        enum: [NoSchedule, PreferNoSchedule, NoExecute]
                      afterSeconds:
                        description: How long the taint stands before pods begin to leave.
                        type: integer
                        format: int64
                        minimum: 0
                        default: 0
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
                respectDisruptionBudgets:
                  description: Use the Eviction API, and try again when a PodDisruptionBudget allows.
                  type: boolean
                  default: true
                requireReplacement:
                  description: Evict a pod only when it would fit on another node. NoExecute taints do not wait for that.
                  type: boolean
                  default: true
                replacementWaitSeconds:
                  description: >-
                    With requireReplacement, stop asking for room after this long, so that an autoscaler
                    sees a pending pod. Left out, wait for ever.
                  type: integer
                  format: int64
                  minimum: 0
                forceAfterSeconds:
                  description: After this long, delete the pod despite budgets, replacements and room. Left out, never.
                  type: integer
                  format: int64
                  minimum: 0
                alsoEvict:
                  description: >-
                    Pods that a drain otherwise leaves and reports: those with no controller, those with
                    local storage, members of a gang, and those annotated against disruption.
                  type: array
                  default: []
                  x-kubernetes-list-type: set
                  items:
                    type: string
                    enum: [Unmanaged, LocalStorage, GangMembers, DoNotDisrupt]
                maxPerMinute:
                  description: The most pods to evict in a minute. The lowest priority goes first.
                  type: integer
                  format: int32
                  minimum: 1
                  default: 60
                dryRun:
                  description: Write the events, but evict nothing. A dry run shadows no other policy.
                  type: boolean
                  default: false
            status:
              description: What Berth made of the policy.
              type: object
              properties:
                inForceSince:
                  description: When Berth first saw this version. Waits for room and for force begin no earlier.
                  type: string
                  format: date-time
                waiting:
                  description: Pods that will be evicted when their time or their turn comes.
                  type: integer
                blocked:
                  description: >-
                    Pods held back by a budget, a lack of room, a replacement that does not come, an exemption
                    or an invalid policy, and those of other schedulers, which Berth does not evict.
                  type: integer
                unreplaced:
                  description: Evicted pods whose controller has failed to create the replacement.
                  type: integer
                awaited:
                  description: Up to 200 evicted pods whose replacements have no node yet, for the next leader.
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
                      to: {description: The node for its replacement if one was found., type: string}
                      controller: {description: Its controller's UID., type: string}
                      since: {description: When it was evicted in seconds since 1970., type: integer, format: int64}
                      requests:
                        description: The room to keep for the replacement.
                        type: object
                        additionalProperties: {type: string}
                drainedNodes:
                  description: The nodes with one of its taints that hold only DaemonSets' and static pods.
                  type: array
                  x-kubernetes-list-type: set
                  items: {type: string}
                evicted:
                  description: Pods that the policy has evicted since it was created.
                  type: integer
                conditions:
                  description: >-
                    Ready says whether the policy is in force, and if not, why. Shadowed says whether a
                    policy that outranks this one can take its pods for the same taints. Unmatched says
                    whether its namespaceSelector matches no namespace. Drained says whether there are nodes
                    with one of its taints, and all hold only DaemonSets' and static pods.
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
