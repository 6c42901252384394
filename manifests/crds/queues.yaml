apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.berth.dev
  labels:
    app.kubernetes.io/name: berth
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    categories: [berth]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Guaranteed, type: string, jsonPath: .status.summary.guaranteed}
        - {name: Limit, type: string, priority: 1, jsonPath: .status.summary.limit}
        - {name: Weight, type: integer, priority: 1, jsonPath: .spec.weight}
        - {name: Used, type: string, jsonPath: .status.summary.used}
        - {name: Borrowed, type: string, jsonPath: .status.summary.borrowed}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - name: Message
          type: string
          priority: 1
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A Queue gives a team a guaranteed part of the cluster, and lets it borrow what other teams leave
            idle until they need it back.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which pods are the team's, and how much they may use.
              type: object
              required: [namespaceSelector]
              properties:
                namespaceSelector:
                  description: >-
                    Chooses pods by their namespace's labels. It is required, since a pod's owner picks the
                    pod's own labels. {} matches every namespace.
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
                    Of the Queues that match a pod, the highest priority wins, then the first name. It has no
                    say in which Queue's pods go first.
                  type: integer
                  format: int32
                  default: 0
                guaranteed:
                  description: >-
                    What the team can always get, by reclaiming it from borrowers. A key is a resource such
                    as cpu, memory or nvidia.com/gpu, or CLASS.deviceclass.resource.k8s.io/devices.
                  type: object
                  maxProperties: 64
                  additionalProperties: &quantity
                    # A number or a string. int-or-string would refuse 1.5, and a schema can name no other
                    # pair of types, so this one has no type and rules the others out.
                    x-kubernetes-preserve-unknown-fields: true
                    not: {enum: [true, false, [], {}]}
                    maxItems: 0
                    maxProperties: 0
                    minimum: 0
                    maxLength: 64
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                limit:
                  description: >-
                    The most that the team may use, its guarantee included. Of a resource that is left out,
                    it may borrow all that is idle.
                  type: object
                  maxProperties: 64
                  additionalProperties: *quantity
                weight:
                  description: The team's part of what is idle, relative to the other Queues' weights.
                  type: integer
                  format: int32
                  minimum: 1
                  default: 1
                minRuntimeSeconds:
                  description: The team's pods are not reclaimed until they have run for this long.
                  type: integer
                  format: int64
                  minimum: 0
                  default: 0
            status:
              description: What Berth made of the Queue, and what its pods use.
              type: object
              properties:
                used:
                  description: The requests of its bound and reserved pods, in resources that some Queue names.
                  type: object
                  additionalProperties: {type: string}
                borrowed:
                  description: The part of that which is beyond its guarantee.
                  type: object
                  additionalProperties: {type: string}
                summary:
                  description: The amounts as text for kubectl's columns, such as cpu=8,memory=32Gi or <none>.
                  type: object
                  properties:
                    guaranteed: {description: What spec.guaranteed has., type: string}
                    limit: {description: What spec.limit has., type: string}
                    used: {description: What status.used has., type: string}
                    borrowed: {description: What status.borrowed has., type: string}
                waiting:
                  description: Its pods that wait for a node.
                  type: integer
                conditions:
                  description: >-
                    Ready says whether the Queue is in force, and if not, why. Shadowed says whether a Queue
                    that outranks this one can take its pods. Unmatched says whether it names namespaces or
                    resources that the cluster lacks. Overpromised says whether the guarantees of all Queues
                    add up to more than the ready, uncordoned nodes have of a resource that this one is
                    guaranteed.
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
