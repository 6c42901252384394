apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, listKind: PodGroupList, plural: podgroups, singular: podgroup, shortNames: [pg, pgs]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Pods labelled scheduling.x-k8s.io/pod-group with this object's name start together.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What the gang needs before any member is bound.
              type: object
              properties:
                minMember:
                  description: How many members must fit at once.
                  type: integer
                  format: int32
                minResources:
                  description: What must be free, summed over the nodes.
                  type: object
                  additionalProperties:
                    # A number or a string, as in a Queue. int-or-string would refuse 1.5.
                    x-kubernetes-preserve-unknown-fields: true
                    not: {enum: [true, false, [], {}]}
                    maxItems: 0
                    maxProperties: 0
                    pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                scheduleTimeoutSeconds:
                  description: How long the gang is given to get all of its members bound.
                  type: integer
                  format: int32
            status:
              description: How the members are doing.
              type: object
              properties:
                phase:
                  description: Pending, Scheduling, Running, Unknown, Finished or Failed.
                  type: string
                occupiedBy:
                  description: The controllers of the members.
                  type: string
                running: {description: Members that run., type: integer, format: int32}
                succeeded: {description: Members that ended well., type: integer, format: int32}
                failed: {description: Members that ended badly., type: integer, format: int32}
                scheduleStartTime:
                  description: When enough members first existed.
                  type: string
                  format: date-time
