apiVersion: berth.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  creationTimestamp: '2027-01-02T10:29:56Z'
  generation: 2
  name: ml
  resourceVersion: '252'
  uid: 4a2a3645-7e9f-4b13-a9c2-0e294a7504d2
spec:
  namespaceSelector:
    matchExpressions:
    - key: team
      operator: NotIn
      values:
      - web
  plugins:
  - enabled: true
    name: Typo
  podSelector:
    matchExpressions:
    - key: team
      operator: NotIn
      values:
      - web
  preemption:
    enabled: false
  priority: 10
  schedulerNames:
  - ml
status:
  conditions:
  - lastTransitionTime: '2027-01-02T10:29:58Z'
    message: 'spec.plugins[0].name: unknown plugin ''Typo''; the nearest valid name
      is ''GangTopology'', and a Python plugin must be installed or in --plugin-dir.
      Generation 1 stays in force.'
    observedGeneration: 2
    reason: InvalidPolicy
    status: 'False'
    type: Ready
  - lastTransitionTime: '2027-01-02T10:29:58Z'
    message: No policy that outranks this one can match its pods.
    observedGeneration: 2
    reason: NotShadowed
    status: 'False'
    type: Shadowed
  - lastTransitionTime: '2027-01-02T10:29:58Z'
    message: The cluster has what the policy names.
    observedGeneration: 2
    reason: Matched
    status: 'False'
    type: Unmatched
  lastGood:
    generation: 1
    spec:
      namespaceSelector:
        matchExpressions:
        - key: team
          operator: NotIn
          values:
          - web
      nodeSelector:
        matchLabels:
          pool: gpu
      plugins:
      - args:
          scoringStrategy:
            type: MostAllocated
        enabled: true
        name: NodeResourcesFit
        weight: 5
      - enabled: false
        name: ImageLocality
      podSelector:
        matchExpressions:
        - key: team
          operator: NotIn
          values:
          - web
      preemption:
        enabled: false
      priority: 10
      schedulerNames:
      - ml
---
apiVersion: berth.dev/v1alpha1
kind: EvictionPolicy
metadata:
  creationTimestamp: '2027-01-02T10:29:56Z'
  generation: 1
  name: drain
  resourceVersion: '260'
  uid: 287ea038-4ab7-46d7-abf4-6aca3c71face
spec:
  alsoEvict:
  - Unmanaged
  - LocalStorage
  dryRun: false
  forceAfterSeconds: 900
  maxPerMinute: 30
  namespaceSelector:
    matchExpressions:
    - key: team
      operator: NotIn
      values:
      - web
  podSelector:
    matchExpressions:
    - key: team
      operator: NotIn
      values:
      - web
  priority: 3
  replacementWaitSeconds: 600
  requireReplacement: true
  respectDisruptionBudgets: true
  taints:
  - afterSeconds: 0
    effect: NoSchedule
    key: maintenance
status:
  blocked: 0
  conditions:
  - lastTransitionTime: '2027-01-02T10:29:58Z'
    message: The policy is in force.
    observedGeneration: 1
    reason: InForce
    status: 'True'
    type: Ready
  - lastTransitionTime: '2027-01-02T10:29:58Z'
    message: No policy that outranks this one can match its pods.
    observedGeneration: 1
    reason: NotShadowed
    status: 'False'
    type: Shadowed
  - lastTransitionTime: '2027-01-02T10:29:58Z'
    message: The cluster has what the policy names.
    observedGeneration: 1
    reason: Matched
    status: 'False'
    type: Unmatched
  evicted: 1
  inForceSince: '2027-01-02T10:29:57Z'
  waiting: 0
---
apiVersion: v1
kind: Node
metadata:
  creationTimestamp: '2027-01-02T10:29:54Z'
  labels:
    kubernetes.io/hostname: ailing
  name: ailing
  resourceVersion: '256'
  uid: 9c501fb7-5d98-4789-8959-303e5b97c307
spec:
  taints:
  - effect: NoExecute
    key: ill
status:
  allocatable:
    cpu: '4'
    memory: 16Gi
    pods: '110'
  capacity:
    cpu: '4'
    memory: 16Gi
    pods: '110'
  conditions:
  - lastHeartbeatTime: '2027-01-02T10:29:54Z'
    lastTransitionTime: '2027-01-02T10:29:54Z'
    reason: KubeletReady
    status: 'True'
    type: Ready
  daemonEndpoints:
    kubeletEndpoint:
      Port: 0
  nodeInfo:
    architecture: ''
    bootID: ''
    containerRuntimeVersion: ''
    kernelVersion: ''
    kubeProxyVersion: ''
    kubeletVersion: ''
    machineID: ''
    operatingSystem: ''
    osImage: ''
    systemUUID: ''
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2027-01-02T10:29:56Z'
  generation: 1
  name: counting
  namespace: shop
  resourceVersion: '257'
  uid: ad3c21b0-1a96-478b-aeb2-dd059f071a66
spec:
  containers:
  - image: pause
    imagePullPolicy: Always
    name: main
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-txspp
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: ailing
  nodeSelector:
    kubernetes.io/hostname: ailing
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: berth
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: ill
    operator: Exists
    tolerationSeconds: 7200
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: kube-api-access-txspp
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
      - downwardAPI:
          items:
          - fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
            path: namespace
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2027-01-02T10:29:59Z'
    message: ill:NoExecute since 2027-01-02T10:29:59Z
    reason: CountingDown
    status: 'True'
    type: berth.dev/Tainted
  - lastProbeTime: null
    lastTransitionTime: '2027-01-02T10:29:58Z'
    status: 'True'
    type: PodScheduled
  phase: Pending
  qosClass: BestEffort
---
kind: Event
note: Will be evicted at 2027-01-02T12:29:59Z for the taint ill:NoExecute on ailing.
