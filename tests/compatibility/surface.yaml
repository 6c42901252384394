# What a release promises. `make test` fails if an entry goes or narrows; docs/compatibility.md has the rules.
# `make record-release` writes this file by running the release. Review its changes, and do not edit it.

release: cb551df

# Commands, arguments and flags, with the variable that sets each.
commands:
  berth: {}
  kubectl-berth: {}
  berth --version: {type: switch, default: false}
  berth run: {}
  berth run --scheduler-name: {type: string, repeats: true, variable: BERTH_SCHEDULER_NAME}
  berth run --http-address: {type: string, default: '127.0.0.1:8080', variable: BERTH_HTTP_ADDRESS}
  berth run --webhook-address: {type: string, variable: BERTH_WEBHOOK_ADDRESS}
  berth run --leader-elect: {type: switch, default: true, variable: BERTH_LEADER_ELECT}
  berth run --no-leader-elect: {type: switch, default: true, variable: BERTH_LEADER_ELECT}
  berth run --lease-seconds: {type: integer, minimum: 2, maximum: 3600, default: 15, variable: BERTH_LEASE_SECONDS}
  berth run --namespace: {type: string, repeats: true, variable: BERTH_NAMESPACE}
  berth run --dry-run: {type: switch, default: false, variable: BERTH_DRY_RUN}
  berth run --contention-wait: {type: number, minimum: 0, maximum: 300, default: 5.0, variable: BERTH_CONTENTION_WAIT}
  berth run --gang-wait: {type: number, minimum: 0, default: 300.0, variable: BERTH_GANG_WAIT}
  berth run --max-qps: {type: number, minimum: 0, default: 0, variable: BERTH_MAX_QPS}
  berth run --preemption: {type: switch, default: true, variable: BERTH_PREEMPTION}
  berth run --no-preemption: {type: switch, default: true, variable: BERTH_PREEMPTION}
  berth run --eviction: {type: switch, default: true, variable: BERTH_EVICTION}
  berth run --no-eviction: {type: switch, default: true, variable: BERTH_EVICTION}
  berth run --plugin-dir: {type: string, repeats: true, variable: BERTH_PLUGIN_DIR}
  berth run --plugin-budget: {type: number, minimum: 0.001, maximum: 5, default: 0.5, variable: BERTH_PLUGIN_BUDGET}
  berth run --system-namespace: {type: string, default: berth-system, variable: BERTH_SYSTEM_NAMESPACE}
  berth run --kubeconfig: {type: string, variable: BERTH_KUBECONFIG}
  berth run --context: {type: string, variable: BERTH_CONTEXT}
  berth run --log-level: {type: string, enum: [debug, info, warning, error], default: info, variable: BERTH_LOG_LEVEL}
  berth run --log-format: {type: string, enum: [auto, json, text], default: auto, variable: BERTH_LOG_FORMAT}
  berth status: {}
  berth status --watch: {type: switch, default: false}
  berth status -w: {type: switch, default: false}
  berth status --pool-label: {type: string}
  berth status --cluster: {type: string, repeats: true}
  berth status --output: {type: string, enum: [text, json, yaml], default: text}
  berth status -o: {type: string, enum: [text, json, yaml], default: text}
  berth status --scheduler-name: {type: string, repeats: true, variable: BERTH_SCHEDULER_NAME}
  berth status --system-namespace: {type: string, default: berth-system, variable: BERTH_SYSTEM_NAMESPACE}
  berth status --plugin-dir: {type: string, repeats: true, variable: BERTH_PLUGIN_DIR}
  berth status --kubeconfig: {type: string, variable: BERTH_KUBECONFIG}
  berth status --context: {type: string, variable: BERTH_CONTEXT}
  berth explain: {}
  berth explain <argument 1>: {type: string}
  berth explain --filename: {type: string, repeats: true}
  berth explain -f: {type: string, repeats: true}
  berth explain --namespace: {type: string}
  berth explain -n: {type: string}
  berth explain --node: {type: string}
  berth explain --cluster: {type: string, repeats: true}
  berth explain --output: {type: string, enum: [text, json, yaml], default: text}
  berth explain -o: {type: string, enum: [text, json, yaml], default: text}
  berth explain --scheduler-name: {type: string, repeats: true, variable: BERTH_SCHEDULER_NAME}
  berth explain --system-namespace: {type: string, default: berth-system, variable: BERTH_SYSTEM_NAMESPACE}
  berth explain --plugin-dir: {type: string, repeats: true, variable: BERTH_PLUGIN_DIR}
  berth explain --kubeconfig: {type: string, variable: BERTH_KUBECONFIG}
  berth explain --context: {type: string, variable: BERTH_CONTEXT}
  berth simulate: {}
  berth simulate --filename: {type: string, repeats: true}
  berth simulate -f: {type: string, repeats: true}
  berth simulate --policy: {type: string, repeats: true}
  berth simulate --drain: {type: string, repeats: true}
  berth simulate --add-nodes: {type: string, repeats: true}
  berth simulate --include-pending: {type: switch, default: false}
  berth simulate --seed: {type: integer, default: 0}
  berth simulate --namespace: {type: string}
  berth simulate -n: {type: string}
  berth simulate --cluster: {type: string, repeats: true}
  berth simulate --output: {type: string, enum: [text, json, yaml], default: text}
  berth simulate -o: {type: string, enum: [text, json, yaml], default: text}
  berth simulate --scheduler-name: {type: string, repeats: true, variable: BERTH_SCHEDULER_NAME}
  berth simulate --plugin-dir: {type: string, repeats: true, variable: BERTH_PLUGIN_DIR}
  berth simulate --kubeconfig: {type: string, variable: BERTH_KUBECONFIG}
  berth simulate --context: {type: string, variable: BERTH_CONTEXT}
  berth snapshot: {}
  berth snapshot --output: {type: string, enum: [text, json, yaml], default: json}
  berth snapshot -o: {type: string, enum: [text, json, yaml], default: json}
  berth snapshot --cluster: {type: string, repeats: true}
  berth snapshot --plugin-dir: {type: string, repeats: true, variable: BERTH_PLUGIN_DIR}
  berth snapshot --kubeconfig: {type: string, variable: BERTH_KUBECONFIG}
  berth snapshot --context: {type: string, variable: BERTH_CONTEXT}
  berth manifests: {}
  berth manifests --crds: {type: switch, default: false}
  berth manifests --image: {type: string}
  berth sandbox: {}
  berth sandbox --nodes: {type: integer, minimum: 0, default: 3}
  berth sandbox --run: {type: switch, default: false}
  berth sandbox --from: {type: string, repeats: true}
  berth sandbox --kube-scheduler: {type: switch, default: false}
  berth sandbox --kubernetes-version: {type: string, variable: BERTH_SANDBOX_VERSION}
  berth sandbox --controllers: {type: string, default: '*'}
  berth sandbox --feature-gates: {type: string, default: ''}
  berth sandbox --gpus: {type: integer, minimum: 0, maximum: 128, default: 0}
  berth sandbox --metrics: {type: switch, default: false}
  berth policy: {}
  berth policy check: {required: [<argument 1>]}
  berth policy check <argument 1>: {type: string, repeats: true}
  berth policy check --cluster: {type: string, repeats: true}
  berth policy check --plugin-dir: {type: string, repeats: true, variable: BERTH_PLUGIN_DIR}
  berth policy check --output: {type: string, enum: [text, json, yaml], default: text}
  berth policy check -o: {type: string, enum: [text, json, yaml], default: text}
  berth policy diff: {required: [<argument 1>]}
  berth policy diff <argument 1>: {type: string, repeats: true}
  berth policy diff --cluster: {type: string, repeats: true}
  berth policy diff --seed: {type: integer, default: 0}
  berth policy diff --output: {type: string, enum: [text, json, yaml], default: text}
  berth policy diff -o: {type: string, enum: [text, json, yaml], default: text}
  berth policy diff --scheduler-name: {type: string, repeats: true, variable: BERTH_SCHEDULER_NAME}
  berth policy diff --plugin-dir: {type: string, repeats: true, variable: BERTH_PLUGIN_DIR}
  berth policy diff --kubeconfig: {type: string, variable: BERTH_KUBECONFIG}
  berth policy diff --context: {type: string, variable: BERTH_CONTEXT}
  berth policy import: {required: [<argument 1>]}
  berth policy import <argument 1>: {type: string}
  berth policy import --output: {type: string, enum: [text, json, yaml], default: yaml}
  berth policy import -o: {type: string, enum: [text, json, yaml], default: yaml}

# Variables that berth.sandbox reads by itself.
variables:
  BERTH_SANDBOX_BINARIES: read
  BERTH_SANDBOX_VERSION: read

# The files that these runs name are in outputs.py.
exit statuses:
  berth --version: 0
  berth explain small --cluster cluster: 0
  berth explain small --cluster cluster --cluster partial: 0
  berth explain small --cluster cluster --node tainted: 1
  berth explain huge --cluster cluster: 1
  berth explain urgent --cluster cluster: 1
  berth explain stray --cluster cluster: 1
  berth explain -f unclaimed --cluster cluster: 1
  berth explain gang0 --cluster cluster: 1
  berth explain -f fits --cluster cluster: 0
  berth explain absent --cluster cluster: 2
  berth explain small --cluster absent: 2
  berth explain --no-such-flag: 2
  berth simulate -f fits --cluster cluster --cluster partial: 0
  berth simulate -f too-many --cluster cluster: 1
  berth simulate -f too-many --add-nodes auto:b --cluster cluster: 0
  berth simulate --include-pending --cluster cluster: 1
  berth simulate --drain b --cluster cluster: 0
  berth simulate --drain a --cluster one-node: 1
  berth simulate --cluster cluster: 2
  berth simulate --policy repair --cluster misplaced: 0
  berth simulate --include-pending --cluster teams: 1
  berth explain over -n vision --cluster teams: 1
  berth status --cluster one-node: 0
  berth status --cluster cluster: 1
  berth status --cluster teams: 0
  berth status --cluster absent: 2
  berth policy diff repair --cluster misplaced: 0
  berth policy diff smaller-queue --cluster teams: 1
  berth snapshot --cluster one-node --cluster partial: 0
  berth snapshot --cluster absent: 2
  berth policy check harmless: 0
  berth policy check invalid: 2
  berth policy diff harmless --cluster cluster --cluster partial: 0
  berth policy diff confining --cluster cluster: 1
  berth policy diff nowhere --cluster cluster: 1
  berth policy diff invalid --cluster cluster: 2
  berth policy import profiles: 0
  berth policy import fits: 2
  berth run --http-address nonsense --kubeconfig absent: 2
  berth run --http-address 127.0.0.1:0 --kubeconfig absent: 2
  berth explain, without the right to list: 1
  berth run, on SIGTERM: 0

# With -o json, and the types that each field had in those runs.
json fields:
  explain: {types: [object]}
  explain (recorded): {types: [object]}
  explain (recorded) .leftOut: {types: [array]}
  explain (recorded) .leftOut[]: {types: [string]}
  explain (recorded) .message: {types: [string]}
  explain (recorded) .node: {types: ['null']}
  explain (recorded) .nodes: {types: [array]}
  explain (recorded) .pod: {types: [object]}
  explain (recorded) .pod.name: {types: [string]}
  explain (recorded) .pod.namespace: {types: [string]}
  explain (recorded) .recorded: {types: [object]}
  explain (recorded) .recorded.ageSeconds: {types: [integer]}
  explain (recorded) .remedies: {types: [array]}
  explain (recorded) .remedies[]: {types: [object]}
  explain (recorded) .remedies[].message: {types: [string]}
  explain (recorded) .remedies[].node: {types: ['null']}
  explain (recorded) .warnings: {types: [array]}
  explain .filters: {types: [array]}
  explain .filters[]: {types: [object]}
  explain .filters[].plugin: {types: [string]}
  explain .filters[].reasons: {types: [array]}
  explain .filters[].reasons[]: {types: [string]}
  explain .filters[].removed: {types: [integer]}
  explain .gang: {types: ['null', string]}
  explain .leftOut: {types: [array]}
  explain .leftOut[]: {types: [string]}
  explain .message: {types: ['null', string]}
  explain .node: {types: ['null', string]}
  explain .nodes: {types: [array]}
  explain .nodes[]: {types: [object]}
  explain .nodes[].feasible: {types: [boolean]}
  explain .nodes[].name: {types: [string]}
  explain .nodes[].reasons: {types: [array]}
  explain .nodes[].reasons[]: {types: [string]}
  explain .nodes[].scores: {types: [object]}
  explain .nodes[].scores.ImageLocality: {types: [integer]}
  explain .nodes[].scores.NodeResourcesBalancedAllocation: {types: [integer]}
  explain .nodes[].scores.NodeResourcesFit: {types: [integer]}
  explain .nodes[].scores.PodTopologySpread: {types: [integer]}
  explain .nodes[].scores.TaintToleration: {types: [integer]}
  explain .nodes[].total: {types: [integer]}
  explain .pod: {types: [object]}
  explain .pod.name: {types: [string]}
  explain .pod.namespace: {types: [string]}
  explain .policy: {types: ['null', string]}
  explain .preemption: {types: ['null', object]}
  explain .preemption.node: {types: [string]}
  explain .preemption.victims: {types: [array]}
  explain .preemption.victims[]: {types: [object]}
  explain .preemption.victims[].name: {types: [string]}
  explain .preemption.victims[].namespace: {types: [string]}
  explain .queue: {types: ['null', object]}
  explain .queue.borrowed: {types: [object]}
  explain .queue.borrowed.cpu: {types: [integer]}
  explain .queue.guaranteed: {types: [object]}
  explain .queue.guaranteed.cpu: {types: [integer]}
  explain .queue.limit: {types: [object]}
  explain .queue.limit.cpu: {types: [integer]}
  explain .queue.name: {types: [string]}
  explain .queue.place: {types: [string]}
  explain .queue.reclaims: {types: [array]}
  explain .queue.used: {types: [object]}
  explain .queue.used.cpu: {types: [integer]}
  explain .remedies: {types: [array]}
  explain .remedies[]: {types: [object]}
  explain .remedies[].message: {types: [string]}
  explain .remedies[].node: {types: ['null', string]}
  explain .warnings: {types: [array]}
  policy check: {types: [object]}
  policy check .policies: {types: [array]}
  policy check .policies[]: {types: [object]}
  policy check .policies[].error: {types: ['null', string]}
  policy check .policies[].kind: {types: [string]}
  policy check .policies[].name: {types: [string]}
  policy check .policies[].valid: {types: [boolean]}
  policy check .policies[].warnings: {types: [array]}
  policy diff: {types: [object]}
  policy diff .changed: {types: [array]}
  policy diff .changed[]: {types: [object]}
  policy diff .changed[].after: {types: ['null', string]}
  policy diff .changed[].before: {types: ['null', string]}
  policy diff .changed[].message: {types: ['null', string]}
  policy diff .changed[].name: {types: [string]}
  policy diff .changed[].namespace: {types: [string]}
  policy diff .chosen: {types: [array]}
  policy diff .chosen[]: {types: [object]}
  policy diff .chosen[].name: {types: [string]}
  policy diff .chosen[].namespace: {types: [string]}
  policy diff .evicted: {types: [array]}
  policy diff .evicted[]: {types: [object]}
  policy diff .evicted[].name: {types: [string]}
  policy diff .evicted[].namespace: {types: [string]}
  policy diff .evicted[].node: {types: [string]}
  policy diff .leftOut: {types: [array]}
  policy diff .leftOut[]: {types: [string]}
  policy diff .moved: {types: [array]}
  policy diff .moved[]: {types: [object]}
  policy diff .moved[].from: {types: [string]}
  policy diff .moved[].goal: {types: [string]}
  policy diff .moved[].name: {types: [string]}
  policy diff .moved[].namespace: {types: [string]}
  policy diff .moved[].to: {types: [string]}
  policy diff .queues: {types: ['null', object]}
  policy diff .queues.overLimit: {types: [array]}
  policy diff .queues.overLimit[]: {types: [string]}
  policy diff .queues.reclaimed: {types: [array]}
  policy diff .queues.regrouped: {types: [array]}
  policy diff .queues.usage: {types: [array]}
  policy diff .queues.usage[]: {types: [object]}
  policy diff .queues.usage[].borrowed: {types: [object]}
  policy diff .queues.usage[].borrowed.cpu: {types: [integer]}
  policy diff .queues.usage[].guaranteed: {types: [object]}
  policy diff .queues.usage[].guaranteed.cpu: {types: [integer]}
  policy diff .queues.usage[].limit: {types: [object]}
  policy diff .queues.usage[].limit.cpu: {types: [integer]}
  policy diff .queues.usage[].name: {types: [string]}
  policy diff .queues.usage[].used: {types: [object]}
  policy diff .queues.usage[].used.cpu: {types: [integer]}
  policy diff .released: {types: [array]}
  policy diff .released[]: {types: [object]}
  policy diff .released[].name: {types: [string]}
  policy diff .released[].namespace: {types: [string]}
  policy diff .taken: {types: [array]}
  policy diff .taken[]: {types: [object]}
  policy diff .taken[].from: {types: [string]}
  policy diff .taken[].name: {types: [string]}
  policy diff .taken[].namespace: {types: [string]}
  policy diff .utilisation: {types: [object]}
  policy diff .utilisation.after: {types: [object]}
  policy diff .utilisation.after.nodesInUse: {types: [integer]}
  policy diff .utilisation.after.queues: {types: [array]}
  policy diff .utilisation.after.queues[]: {types: [object]}
  policy diff .utilisation.after.queues[].borrowed: {types: [object]}
  policy diff .utilisation.after.queues[].borrowed.cpu: {types: [integer]}
  policy diff .utilisation.after.queues[].guaranteed: {types: [object]}
  policy diff .utilisation.after.queues[].guaranteed.cpu: {types: [integer]}
  policy diff .utilisation.after.queues[].limit: {types: [object]}
  policy diff .utilisation.after.queues[].limit.cpu: {types: [integer]}
  policy diff .utilisation.after.queues[].name: {types: [string]}
  policy diff .utilisation.after.queues[].used: {types: [object]}
  policy diff .utilisation.after.queues[].used.cpu: {types: [integer]}
  policy diff .utilisation.after.resources: {types: [object]}
  policy diff .utilisation.after.resources.cpu: {types: [object]}
  policy diff .utilisation.after.resources.cpu.allocatable: {types: [integer]}
  policy diff .utilisation.after.resources.cpu.requested: {types: [integer]}
  policy diff .utilisation.after.resources.memory: {types: [object]}
  policy diff .utilisation.after.resources.memory.allocatable: {types: [integer]}
  policy diff .utilisation.after.resources.memory.requested: {types: [integer]}
  policy diff .utilisation.after.resources.pods: {types: [object]}
  policy diff .utilisation.after.resources.pods.allocatable: {types: [integer]}
  policy diff .utilisation.after.resources.pods.requested: {types: [integer]}
  policy diff .utilisation.before: {types: [object]}
  policy diff .utilisation.before.nodesInUse: {types: [integer]}
  policy diff .utilisation.before.queues: {types: [array]}
  policy diff .utilisation.before.queues[]: {types: [object]}
  policy diff .utilisation.before.queues[].borrowed: {types: [object]}
  policy diff .utilisation.before.queues[].borrowed.cpu: {types: [integer]}
  policy diff .utilisation.before.queues[].guaranteed: {types: [object]}
  policy diff .utilisation.before.queues[].guaranteed.cpu: {types: [integer]}
  policy diff .utilisation.before.queues[].limit: {types: [object]}
  policy diff .utilisation.before.queues[].limit.cpu: {types: [integer]}
  policy diff .utilisation.before.queues[].name: {types: [string]}
  policy diff .utilisation.before.queues[].used: {types: [object]}
  policy diff .utilisation.before.queues[].used.cpu: {types: [integer]}
  policy diff .utilisation.before.resources: {types: [object]}
  policy diff .utilisation.before.resources.cpu: {types: [object]}
  policy diff .utilisation.before.resources.cpu.allocatable: {types: [integer]}
  policy diff .utilisation.before.resources.cpu.requested: {types: [integer]}
  policy diff .utilisation.before.resources.memory: {types: [object]}
  policy diff .utilisation.before.resources.memory.allocatable: {types: [integer]}
  policy diff .utilisation.before.resources.memory.requested: {types: [integer]}
  policy diff .utilisation.before.resources.pods: {types: [object]}
  policy diff .utilisation.before.resources.pods.allocatable: {types: [integer]}
  policy diff .utilisation.before.resources.pods.requested: {types: [integer]}
  policy diff .warnings: {types: [array]}
  policy diff .warnings[]: {types: [string]}
  policy import: {types: [object]}
  policy import .apiVersion: {types: [string]}
  policy import .items: {types: [array]}
  policy import .items[]: {types: [object]}
  policy import .items[].apiVersion: {types: [string]}
  policy import .items[].kind: {types: [string]}
  policy import .items[].metadata: {types: [object]}
  policy import .items[].metadata.name: {types: [string]}
  policy import .items[].spec: {types: [object]}
  policy import .items[].spec.plugins: {types: [array]}
  policy import .items[].spec.plugins[]: {types: [object]}
  policy import .items[].spec.plugins[].name: {types: [string]}
  policy import .items[].spec.plugins[].weight: {types: [integer]}
  policy import .items[].spec.schedulerNames: {types: [array]}
  policy import .items[].spec.schedulerNames[]: {types: [string]}
  policy import .kind: {types: [string]}
  run (log): {types: [object]}
  run (log) .event: {types: [string]}
  run (log) .level: {types: [string]}
  run (log) .logger: {types: [string]}
  run (log) .timestamp: {types: [string]}
  simulate: {types: [object]}
  simulate .addedNodes: {types: [array]}
  simulate .addedNodes[]: {types: [string]}
  simulate .leftOut: {types: [array]}
  simulate .leftOut[]: {types: [string]}
  simulate .moved: {types: [array]}
  simulate .moved[]: {types: [object]}
  simulate .moved[].from: {types: [string]}
  simulate .moved[].goal: {types: [string]}
  simulate .moved[].name: {types: [string]}
  simulate .moved[].namespace: {types: [string]}
  simulate .moved[].to: {types: [string]}
  simulate .pending: {types: [array]}
  simulate .pending[]: {types: [object]}
  simulate .pending[].message: {types: [string]}
  simulate .pending[].name: {types: [string]}
  simulate .pending[].namespace: {types: [string]}
  simulate .placed: {types: [array]}
  simulate .placed[]: {types: [object]}
  simulate .placed[].name: {types: [string]}
  simulate .placed[].namespace: {types: [string]}
  simulate .placed[].node: {types: [string]}
  simulate .preempted: {types: [array]}
  simulate .preempted[]: {types: [object]}
  simulate .preempted[].name: {types: [string]}
  simulate .preempted[].namespace: {types: [string]}
  simulate .preempted[].node: {types: [string]}
  simulate .reclaimed: {types: [array]}
  simulate .replaced: {types: [array]}
  simulate .staying: {types: [array]}
  simulate .utilisation: {types: [object]}
  simulate .utilisation.after: {types: [object]}
  simulate .utilisation.after.nodesInUse: {types: [integer]}
  simulate .utilisation.after.queues: {types: [array]}
  simulate .utilisation.after.queues[]: {types: [object]}
  simulate .utilisation.after.queues[].borrowed: {types: [object]}
  simulate .utilisation.after.queues[].borrowed.cpu: {types: [integer]}
  simulate .utilisation.after.queues[].guaranteed: {types: [object]}
  simulate .utilisation.after.queues[].guaranteed.cpu: {types: [integer]}
  simulate .utilisation.after.queues[].limit: {types: [object]}
  simulate .utilisation.after.queues[].limit.cpu: {types: [integer]}
  simulate .utilisation.after.queues[].name: {types: [string]}
  simulate .utilisation.after.queues[].used: {types: [object]}
  simulate .utilisation.after.queues[].used.cpu: {types: [integer]}
  simulate .utilisation.after.resources: {types: [object]}
  simulate .utilisation.after.resources.cpu: {types: [object]}
  simulate .utilisation.after.resources.cpu.allocatable: {types: [integer]}
  simulate .utilisation.after.resources.cpu.requested: {types: [integer]}
  simulate .utilisation.after.resources.memory: {types: [object]}
  simulate .utilisation.after.resources.memory.allocatable: {types: [integer]}
  simulate .utilisation.after.resources.memory.requested: {types: [integer]}
  simulate .utilisation.after.resources.pods: {types: [object]}
  simulate .utilisation.after.resources.pods.allocatable: {types: [integer]}
  simulate .utilisation.after.resources.pods.requested: {types: [integer]}
  simulate .utilisation.before: {types: [object]}
  simulate .utilisation.before.nodesInUse: {types: [integer]}
  simulate .utilisation.before.queues: {types: [array]}
  simulate .utilisation.before.queues[]: {types: [object]}
  simulate .utilisation.before.queues[].borrowed: {types: [object]}
  simulate .utilisation.before.queues[].borrowed.cpu: {types: [integer]}
  simulate .utilisation.before.queues[].guaranteed: {types: [object]}
  simulate .utilisation.before.queues[].guaranteed.cpu: {types: [integer]}
  simulate .utilisation.before.queues[].limit: {types: [object]}
  simulate .utilisation.before.queues[].limit.cpu: {types: [integer]}
  simulate .utilisation.before.queues[].name: {types: [string]}
  simulate .utilisation.before.queues[].used: {types: [object]}
  simulate .utilisation.before.queues[].used.cpu: {types: [integer]}
  simulate .utilisation.before.resources: {types: [object]}
  simulate .utilisation.before.resources.cpu: {types: [object]}
  simulate .utilisation.before.resources.cpu.allocatable: {types: [integer]}
  simulate .utilisation.before.resources.cpu.requested: {types: [integer]}
  simulate .utilisation.before.resources.memory: {types: [object]}
  simulate .utilisation.before.resources.memory.allocatable: {types: [integer]}
  simulate .utilisation.before.resources.memory.requested: {types: [integer]}
  simulate .utilisation.before.resources.pods: {types: [object]}
  simulate .utilisation.before.resources.pods.allocatable: {types: [integer]}
  simulate .utilisation.before.resources.pods.requested: {types: [integer]}
  snapshot: {types: [object]}
  snapshot .apiVersion: {types: [string]}
  snapshot .kind: {types: [string]}
  snapshot .objects: {types: [object]}
  snapshot .objects.Node: {types: [array]}
  snapshot .objects.Node[]: {types: [object]}
  snapshot .objects.Pod: {types: [array]}
  snapshot .objects.Pod[]: {types: [object]}
  snapshot .taken: {types: [string]}
  snapshot .unread: {types: [array]}
  snapshot .unread[]: {types: [string]}
  snapshot .version: {types: [integer]}
  status: {types: [object]}
  status .attention: {types: [array]}
  status .attention[]: {types: [string]}
  status .drains: {types: [array]}
  status .leader: {types: ['null']}
  status .leftOut: {types: [array]}
  status .moves: {types: [array]}
  status .notReady: {types: [array]}
  status .poolLabel: {types: ['null', string]}
  status .pools: {types: [array]}
  status .pools[]: {types: [object]}
  status .pools[].cordoned: {types: [integer]}
  status .pools[].name: {types: ['null', string]}
  status .pools[].nodes: {types: [integer]}
  status .pools[].resources: {types: [object]}
  status .pools[].resources.cpu: {types: [object]}
  status .pools[].resources.cpu.allocatable: {types: [integer]}
  status .pools[].resources.cpu.free: {types: [integer]}
  status .pools[].resources.cpu.mostOnOneNode: {types: [integer]}
  status .pools[].resources.memory: {types: [object]}
  status .pools[].resources.memory.allocatable: {types: [integer]}
  status .pools[].resources.memory.free: {types: [integer]}
  status .pools[].resources.memory.mostOnOneNode: {types: [integer]}
  status .queues: {types: [array]}
  status .queues[]: {types: [object]}
  status .queues[].borrowed: {types: [object]}
  status .queues[].borrowed.cpu: {types: [integer]}
  status .queues[].guaranteed: {types: [object]}
  status .queues[].guaranteed.cpu: {types: [integer]}
  status .queues[].limit: {types: [object]}
  status .queues[].limit.cpu: {types: [integer]}
  status .queues[].name: {types: [string]}
  status .queues[].used: {types: [object]}
  status .queues[].used.cpu: {types: [integer]}
  status .queues[].waiting: {types: [integer]}
  status .waiting: {types: [array]}
  status .waiting[]: {types: [object]}
  status .waiting[].count: {types: [integer]}
  status .waiting[].message: {types: [string]}
  status .waiting[].pods: {types: [array]}
  status .waiting[].pods[]: {types: [object]}
  status .waiting[].pods[].name: {types: [string]}
  status .waiting[].pods[].namespace: {types: [string]}
  status .waiting[].reason: {types: [string]}
  status .waiting[].remedy: {types: ['null', string]}

# The names that a policy may use, and what it may set for each.
plugins:
  DynamicResources: {}
  Fragmentation: {values: [resource, shapes, 'enabled: false']}
  GangTopology: {}
  ImageLocality: {values: ['enabled: false']}
  InterPodAffinity: {values: [hardPodAffinityWeight, ignorePreferredTermsOfExistingPods]}
  NodeAffinity: {values: [addedAffinity]}
  NodeDeclaredFeatures: {}
  NodeDraining: {}
  NodeLoad: {values: [resources, 'enabled: false']}
  NodeName: {}
  NodePorts: {}
  NodeResourcesBalancedAllocation: {values: [resources, 'enabled: false']}
  NodeResourcesFit: {values: [scoringStrategy LeastAllocated, scoringStrategy MostAllocated, scoringStrategy RequestedToCapacityRatio, ignoredResources, ignoredResourceGroups]}
  NodeUnschedulable: {}
  NodeVolumeLimits: {}
  PodTopologySpread: {values: [defaultingType, defaultConstraints]}
  TaintToleration: {}
  VolumeBinding: {}
  VolumeRestrictions: {}
  VolumeZone: {}

# A default of ... is not a plain value. An empty entry promises only the name.
python:
  berth.plugins.MAX_SCORE: {value: 100}
  berth.plugins.Args: {call: ()}
  berth.plugins.Change: {}
  berth.plugins.Change.NONE: {}
  berth.plugins.Change.NODE_ADDED: {}
  berth.plugins.Change.NODE_REMOVED: {}
  berth.plugins.Change.NODE_LABELS: {}
  berth.plugins.Change.NODE_ANNOTATIONS: {}
  berth.plugins.Change.NODE_TAINTS: {}
  berth.plugins.Change.NODE_UNCORDONED: {}
  berth.plugins.Change.NODE_ALLOCATABLE: {}
  berth.plugins.Change.POD_PLACED: {}
  berth.plugins.Change.POD_REMOVED: {}
  berth.plugins.Change.POD_SHRUNK: {}
  berth.plugins.Change.POD_LABELS: {}
  berth.plugins.Change.POD_TERMINATING: {}
  berth.plugins.Change.NAMESPACE_LABELS: {}
  berth.plugins.Change.WORKLOADS: {}
  berth.plugins.Change.STORAGE: {}
  berth.plugins.Change.EVICTION_POLICIES: {}
  berth.plugins.Change.DEVICES: {}
  berth.plugins.Change.DEVICE_CLASSES: {}
  berth.plugins.Change.CUSTOM_OBJECTS: {}
  berth.plugins.Change.NODES: {}
  berth.plugins.Change.PODS: {}
  berth.plugins.Cluster: {}
  berth.plugins.CustomObject: {call: '(uid, namespace, name, resource_version, labels, annotations, spec, status, terminating)'}
  berth.plugins.CustomObject.annotations: {}
  berth.plugins.CustomObject.carried_onto: {call: '(self, newer, holder)'}
  berth.plugins.CustomObject.labels: {}
  berth.plugins.CustomObject.lookups: {call: (self)}
  berth.plugins.CustomObject.name: {}
  berth.plugins.CustomObject.namespace: {}
  berth.plugins.CustomObject.patched: {call: '(self, body)'}
  berth.plugins.CustomObject.resource_version: {}
  berth.plugins.CustomObject.spec: {}
  berth.plugins.CustomObject.status: {}
  berth.plugins.CustomObject.taken_for: {call: (self)}
  berth.plugins.CustomObject.terminating: {}
  berth.plugins.CustomObject.uid: {}
  berth.plugins.Event: {}
  berth.plugins.Event.change: {}
  berth.plugins.Event.new: {}
  berth.plugins.Event.node: {}
  berth.plugins.Event.old: {}
  berth.plugins.Event.pods: {}
  berth.plugins.Ints: {}
  berth.plugins.Mask: {}
  berth.plugins.Node: {}
  berth.plugins.Node.allocatable: {}
  berth.plugins.Node.annotations: {}
  berth.plugins.Node.cordoned: {}
  berth.plugins.Node.features: {}
  berth.plugins.Node.images: {}
  berth.plugins.Node.labels: {}
  berth.plugins.Node.name: {}
  berth.plugins.Node.namespace: {}
  berth.plugins.Node.tainted_at: {}
  berth.plugins.Node.taints: {}
  berth.plugins.Node.uid: {}
  berth.plugins.Patch: {call: '(target, body, subresource='''')'}
  berth.plugins.Patch.body: {}
  berth.plugins.Patch.subresource: {}
  berth.plugins.Patch.target: {}
  berth.plugins.Plugin: {call: (args=None)}
  berth.plugins.Plugin.admit: {call: '(self, pod, cluster)'}
  berth.plugins.Plugin.args: {}
  berth.plugins.Plugin.filter: {call: '(self, pod, cluster)'}
  berth.plugins.Plugin.helped_by: {call: '(self, event, pod, cluster)'}
  berth.plugins.Plugin.may_bind: {call: '(self, pod, node, reserved, cluster)'}
  berth.plugins.Plugin.name: {}
  berth.plugins.Plugin.pre_bind: {call: '(self, pod, node, reserved, cluster)'}
  berth.plugins.Plugin.precheck: {call: '(self, pod, cluster)'}
  berth.plugins.Plugin.reads: {}
  berth.plugins.Plugin.remedy: {call: '(self, pod, node, rejection, cluster)'}
  berth.plugins.Plugin.reserve: {call: '(self, pod, node, cluster)'}
  berth.plugins.Plugin.score: {call: '(self, pod, cluster, feasible)'}
  berth.plugins.Plugin.signature: {call: '(self, pod, cluster)'}
  berth.plugins.Plugin.wakes_on: {}
  berth.plugins.Plugin.weight: {value: 1}
  berth.plugins.Pod: {}
  berth.plugins.Pod.annotations: {}
  berth.plugins.Pod.claims_nothing: {}
  berth.plugins.Pod.condition: {call: '(self, kind)'}
  berth.plugins.Pod.conditions: {}
  berth.plugins.Pod.created: {}
  berth.plugins.Pod.device_claims: {}
  berth.plugins.Pod.finished: {}
  berth.plugins.Pod.gang: {}
  berth.plugins.Pod.gated: {}
  berth.plugins.Pod.generation: {}
  berth.plugins.Pod.held: {}
  berth.plugins.Pod.labels: {}
  berth.plugins.Pod.load: {}
  berth.plugins.Pod.name: {}
  berth.plugins.Pod.namespace: {}
  berth.plugins.Pod.node_name: {}
  berth.plugins.Pod.nominated_node: {}
  berth.plugins.Pod.on: {call: '(self, node_name)'}
  berth.plugins.Pod.owner: {}
  berth.plugins.Pod.phase: {}
  berth.plugins.Pod.priority: {}
  berth.plugins.Pod.ready: {}
  berth.plugins.Pod.requests: {}
  berth.plugins.Pod.scheduled: {}
  berth.plugins.Pod.spec: {}
  berth.plugins.Pod.started: {}
  berth.plugins.Pod.takes: {call: '(self, resource)'}
  berth.plugins.Pod.terminating: {}
  berth.plugins.Pod.tolerates: {call: '(self, taint)'}
  berth.plugins.Pod.uid: {}
  berth.plugins.Pod.volumes: {}
  berth.plugins.PodMatcher: {call: '(selector, namespaces, namespace_selector=None)'}
  berth.plugins.PodMatcher.matches: {call: '(self, namespace, namespace_labels, labels)'}
  berth.plugins.PodMatcher.namespace_selector: {}
  berth.plugins.PodMatcher.namespaces: {}
  berth.plugins.PodMatcher.selector: {}
  berth.plugins.PodTemplate: {call: '(namespace, labels, annotations, owner, requests, priority, images)'}
  berth.plugins.PodTemplate.annotations: {}
  berth.plugins.PodTemplate.images: {}
  berth.plugins.PodTemplate.labels: {}
  berth.plugins.PodTemplate.namespace: {}
  berth.plugins.PodTemplate.owner: {}
  berth.plugins.PodTemplate.priority: {}
  berth.plugins.PodTemplate.requests: {}
  berth.plugins.Rejection: {call: '(nodes, reason, preemption_helps=False, is_error=False)'}
  berth.plugins.Rejection.is_error: {}
  berth.plugins.Rejection.nodes: {}
  berth.plugins.Rejection.preemption_helps: {}
  berth.plugins.Rejection.reason: {}
  berth.plugins.Rows: {}
  berth.plugins.Selector: {call: (requirements=())}
  berth.plugins.Selector.__and__: {call: '(self, other)'}
  berth.plugins.Selector.having: {call: (keys)}
  berth.plugins.Selector.matches: {call: '(self, labels)'}
  berth.plugins.Selector.of: {call: (labels)}
  berth.plugins.Selector.requirements: {}
  berth.plugins.custom_kind: {call: '(api_version, name, plural, *, namespaced)'}
  berth.plugins.node_filter: {call: (function)}
  berth.plugins.node_score: {call: (function)}
  berth.plugins.scaled: {call: '(raw, feasible)'}
  berth.testing.MemoryCluster: {}
  berth.testing.MemoryCluster.assess: {call: '(self, manifest)'}
  berth.testing.MemoryCluster.binds: {call: '(self, after=0.0)'}
  berth.testing.MemoryCluster.delete: {call: '(self, *manifests)'}
  berth.testing.MemoryCluster.now: {}
  berth.testing.MemoryCluster.objects: {}
  berth.testing.MemoryCluster.put: {call: '(self, *manifests)'}
  berth.testing.MemoryCluster.run: {call: '(self, after=0.0)'}
  berth.testing.MemoryCluster.schedule: {call: '(self, manifest)'}
  berth.testing.MemoryCluster.set_version: {call: '(self, version)'}
  berth.testing.Outcome: {call: '(node=None, message=None, reasons=..., scores=...)'}
  berth.testing.Outcome.message: {}
  berth.testing.Outcome.node: {}
  berth.testing.Outcome.reasons: {}
  berth.testing.Outcome.scores: {}
  berth.testing.make_cluster: {call: '(*manifests, plugins=(), settings=...)'}
  berth.testing.node: {call: '(name, *, cpu=4, memory=''16Gi'', pods=110, resources=None, labels=None, taints=(), cordoned=False, images=None)'}
  berth.testing.pod: {call: '(name, *, cpu=None, memory=None, resources=None, on=None, namespace=None, labels=None, annotations=None, priority=None, scheduler=''berth'', spec=None, status=None)'}
  berth.testing.policy: {call: '(name, **spec)'}
  berth.sandbox.BINDING_CONDITIONS: {value: sandbox.berth.dev/binding-conditions}
  berth.sandbox.CPU_USE: {value: sandbox.berth.dev/cpu-use}
  berth.sandbox.HOLD_TERMINATION: {value: sandbox.berth.dev/hold-termination}
  berth.sandbox.MEMORY_USE: {value: sandbox.berth.dev/memory-use}
  berth.sandbox.NO_KUBELET: {value: sandbox.berth.dev/no-kubelet}
  berth.sandbox.RUN_SECONDS: {value: sandbox.berth.dev/run-seconds}
  berth.sandbox.SAMPLE_AGE: {value: sandbox.berth.dev/sample-age}
  berth.sandbox.Api: {}
  berth.sandbox.Api.answers: {call: '(self, path)'}
  berth.sandbox.Api.close: {call: (self)}
  berth.sandbox.Api.request: {call: '(self, method, path, body=None, headers=None)'}
  berth.sandbox.Process: {}
  berth.sandbox.Process.__enter__: {call: (self)}
  berth.sandbox.Process.__exit__: {call: '(self, *_)'}
  berth.sandbox.Process.check: {call: (self)}
  berth.sandbox.Process.kill: {call: (self)}
  berth.sandbox.Process.last_words: {call: (self)}
  berth.sandbox.Process.log: {}
  berth.sandbox.Process.name: {}
  berth.sandbox.Process.output: {call: (self)}
  berth.sandbox.Process.pid: {}
  berth.sandbox.Process.records: {call: (self)}
  berth.sandbox.Process.returncode: {}
  berth.sandbox.Process.send_signal: {call: '(self, number)'}
  berth.sandbox.Process.stop: {call: '(self, timeout=10)'}
  berth.sandbox.Process.wait: {call: '(self, timeout=None)'}
  berth.sandbox.Process.wait_until: {call: '(self, ready, timeout=120)'}
  berth.sandbox.Refused: {call: '(request, status, message)', bases: [SandboxError]}
  berth.sandbox.Refused.message: {}
  berth.sandbox.Refused.status: {}
  berth.sandbox.Sandbox: {call: '(*, version=None, controllers=(''*'',), kubelets=True, taint_new_nodes=True, apiserver_args=(), feature_gates=None)'}
  berth.sandbox.Sandbox.__enter__: {call: (self)}
  berth.sandbox.Sandbox.__exit__: {call: '(self, *_)'}
  berth.sandbox.Sandbox.add_gpus: {call: '(self, node, count)'}
  berth.sandbox.Sandbox.api: {}
  berth.sandbox.Sandbox.binaries: {}
  berth.sandbox.Sandbox.check: {call: (self)}
  berth.sandbox.Sandbox.components: {}
  berth.sandbox.Sandbox.folder: {}
  berth.sandbox.Sandbox.install_definitions: {call: (self)}
  berth.sandbox.Sandbox.kubeconfig: {}
  berth.sandbox.Sandbox.kubectl: {call: '(self, *args, input=None, check=True)'}
  berth.sandbox.Sandbox.restart_apiserver: {call: (self)}
  berth.sandbox.Sandbox.server: {}
  berth.sandbox.Sandbox.service_account_kubeconfig: {call: '(self, namespace, name)'}
  berth.sandbox.Sandbox.spawn: {call: '(self, name, command, env=None)'}
  berth.sandbox.Sandbox.start_apiserver: {call: (self)}
  berth.sandbox.Sandbox.start_berth: {call: (self)}
  berth.sandbox.Sandbox.start_metrics: {call: (self)}
  berth.sandbox.Sandbox.start_scheduler: {call: '(self, config=None, verbosity=0)'}
  berth.sandbox.Sandbox.stop_apiserver: {call: (self)}
  berth.sandbox.Sandbox.stop_metrics: {call: (self)}
  berth.sandbox.SandboxError: {}
  berth.sandbox.free_port: {call: ()}
  berth.sandbox.ready_node: {call: (node)}

# The documented members of a plugin's `cluster`, and their answers for python_api.py's nodes.
cluster:
  nodes.row: {call: (name)}
  nodes.allocatable: {call: (resource)}
  nodes.matching: {call: (wanted)}
  nodes.named: {call: (*names)}
  nodes.label: {call: (key)}
  nodes.by_load: {call: '(key, compute, singly=False)'}
  nodes.label('zone').shared: {call: (amounts)}
  pods.requested: {call: (resource)}
  pods.matching: {call: '(*matchers, terminating=True)'}
  pods.on: {call: (node_name)}
  nodes[1].name: b
  len(nodes): 3
  nodes.row('c'): 2
  nodes.allocatable('cpu'): [4000, 8000, 4000]
  pods.requested('cpu'): [3000, 500, 0]
  pods.requested('pods'): [2, 1, 0]
  'nodes.matching(Selector.of({''zone'': ''x''}))': [true, true, false]
  nodes.named('a', 'c'): [true, false, true]
  nodes.cordoned: [false, false, true]
  nodes.label('zone').shared(pods.requested('cpu')): [3500, 3500, 0]
  'pods.matching(PodMatcher(Selector.of({''app'': ''web''}), frozenset({''default''})))': [1, 0, 0]
  sorted(each.name for each in pods.on('a')): [db, web]
  'nodes.by_load(''one'', lambda rows: pods.requested(''cpu'')[rows])': [3000, 500, 0]
  'nodes.by_load(''two'', lambda rows: pods.requested(''cpu'')[rows], singly=True)': [3000, 500, 0]

# Of a running operator.
endpoints:
  /healthz: 200
  /readyz: 200
  /metrics: 200

# Names and labels, and the values of the labels that have a fixed set.
metrics:
  process_virtual_memory_bytes: {type: gauge}
  process_resident_memory_bytes: {type: gauge}
  process_start_time_seconds: {type: gauge}
  process_cpu_seconds_total: {type: counter}
  process_open_fds: {type: gauge}
  process_max_fds: {type: gauge}
  berth_build_info: {type: gauge, labels: [version]}
  scheduler_schedule_attempts_total: {type: counter, labels: [profile, result]}
  scheduler_schedule_attempts_total result: {values: [error, scheduled, unschedulable]}
  scheduler_scheduling_algorithm_duration_seconds: {type: histogram, labels: [le]}
  scheduler_pod_scheduling_sli_duration_seconds: {type: histogram, labels: [le]}
  scheduler_preemption_attempts_total: {type: counter}
  scheduler_preemption_victims: {type: histogram, labels: [le]}
  berth_reclaimed_pods_total: {type: counter}
  berth_evictions_total: {type: counter, labels: [cause, result]}
  berth_evictions_total cause: {values: [no_execute, policy]}
  berth_evictions_total result: {values: [evicted, refused]}
  berth_moves_total: {type: counter, labels: [goal]}
  berth_moves_total goal: {values: [Consolidate, MakeRoom, Relieve, Repair]}
  berth_held_back_total: {type: counter}
  berth_overcommits_total: {type: counter}
  berth_untested_server_version: {type: gauge}
  leader_election_master_status: {type: gauge, labels: [name]}
  scheduler_pending_pods: {type: gauge, labels: [queue]}
  scheduler_pending_pods queue: {values: [active, backoff, gated, unschedulable]}
  berth_pending_gangs: {type: gauge, labels: [reason]}
  berth_gang_longest_wait_seconds: {type: gauge}
  berth_pending_evictions: {type: gauge, labels: [state]}
  berth_pending_evictions state: {values: [blocked, waiting]}
  berth_watch_age_seconds: {type: gauge, labels: [resource]}
  berth_pending_writes: {type: gauge, labels: [rank]}
  berth_pending_writes rank: {values: [binding, condition, event, extender]}
  berth_events_dropped_total: {type: counter}
  berth_policies: {type: gauge, labels: [kind, ready]}
  berth_policies kind: {values: [EvictionPolicy, Queue, RebalancePolicy, SchedulingPolicy]}
  berth_policies ready: {values: ['false', 'true']}
  berth_queue_guaranteed: {type: gauge, labels: [queue, resource]}
  berth_queue_guaranteed queue: {values: [greedy, limited]}
  berth_queue_limit: {type: gauge, labels: [queue, resource]}
  berth_queue_limit queue: {values: [limited]}
  berth_queue_used: {type: gauge, labels: [queue, resource]}
  berth_queue_used queue: {values: [greedy, limited]}
  berth_queue_borrowed: {type: gauge, labels: [queue, resource]}
  berth_queue_borrowed queue: {values: [greedy, limited]}
  berth_queue_capacity: {type: gauge, labels: [resource]}
  berth_queue_waiting_pods: {type: gauge, labels: [queue]}
  berth_queue_waiting_pods queue: {values: [(none), greedy, hidden, invalid, limited]}
  rest_client_requests_total: {type: counter, labels: [code, method]}
  berth_throttled_requests_total: {type: counter}

# By the object's kind and the reason.
events:
  EvictionPolicy EvictionDisabled: {type: Warning, action: Reconciling}
  EvictionPolicy InvalidPolicy: {type: Warning, action: Reconciling}
  EvictionPolicy Shadowed: {type: Warning, action: Reconciling}
  Node Draining: {type: Normal, action: Evicting}
  Node Overcommitted: {type: Warning, action: Scheduling}
  Pod Evicted: {type: Normal, action: Evicting}
  Pod EvictionBlocked: {type: Warning, action: Evicting}
  Pod EvictionCancelled: {type: Normal, action: Evicting}
  Pod EvictionDryRun: {type: Normal, action: Evicting}
  Pod EvictionPlanned: {type: Normal, action: Evicting}
  Pod EvictionSkipped: {type: Warning, action: Evicting}
  Pod FailedScheduling: {type: Warning, action: Scheduling}
  Pod MoveDryRun: {type: Normal, action: Evicting}
  Pod Moved: {type: Normal, action: Evicting}
  Pod Preempted: {type: Normal, action: Preempting}
  Pod Scheduled: {type: Normal, action: Binding}
  Queue InvalidPolicy: {type: Warning, action: Reconciling}
  Queue Overpromised: {type: Warning, action: Reconciling}
  Queue Shadowed: {type: Warning, action: Reconciling}
  RebalancePolicy InvalidPolicy: {type: Warning, action: Reconciling}
  SchedulingPolicy InvalidPolicy: {type: Warning, action: Reconciling}
  SchedulingPolicy MatchesNothing: {type: Warning, action: Reconciling}
  SchedulingPolicy MetricsUnavailable: {type: Warning, action: Reconciling}
  SchedulingPolicy NodeSelectorLifted: {type: Warning, action: Reconciling}
  SchedulingPolicy PluginUnavailable: {type: Warning, action: Reconciling}
  SchedulingPolicy Shadowed: {type: Warning, action: Reconciling}

# By the object's kind and the reason.
conditions:
  EvictionPolicy EvictionDisabled: Ready=False
  EvictionPolicy InForce: Ready=True
  EvictionPolicy InvalidPolicy: Ready=False
  EvictionPolicy NotShadowed: Shadowed=False
  EvictionPolicy PartlyShadowed: Shadowed=True
  EvictionPolicy Shadowed: Shadowed=True
  Pod CountingDown: berth.dev/Tainted=True
  Pod DeletionByEvictionPolicy: DisruptionTarget=True
  Pod DeletionByTaintManager: DisruptionTarget=True
  Pod InvalidPolicy: PodScheduled=False
  Pod NotAdmitted: PodScheduled=False
  Pod OverQuota: PodScheduled=False
  Pod PreemptionByScheduler: DisruptionTarget=True
  Pod SchedulerError: PodScheduled=False
  Pod SchedulerNameNotServed: PodScheduled=False
  Pod Unschedulable: PodScheduled=False
  Pod UnsupportedConstraint: PodScheduled=False
  Pod WaitingForGang: PodScheduled=False
  Queue InForce: Ready=True
  Queue InvalidPolicy: Ready=False
  Queue NotShadowed: Shadowed=False
  Queue Overpromised: Overpromised=True
  Queue Shadowed: Shadowed=True
  Queue WithinCapacity: Overpromised=False
  RebalancePolicy InForce: Ready=True
  RebalancePolicy InvalidPolicy: Ready=False
  RebalancePolicy MetricsUnavailable: Measured=False
  SchedulingPolicy InForce: Ready=True
  SchedulingPolicy InvalidPolicy: Ready=False
  SchedulingPolicy Matched: Unmatched=False
  SchedulingPolicy MatchesNothing: Unmatched=True
  SchedulingPolicy MetricsUnavailable: Measured=False
  SchedulingPolicy NodeSelectorLifted: Shadowed=True
  SchedulingPolicy NotShadowed: Shadowed=False
  SchedulingPolicy PartlyShadowed: Shadowed=True
  SchedulingPolicy PluginUnavailable: Ready=False
  SchedulingPolicy Shadowed: Shadowed=True

# The custom resources, field by field.
schemas:
  EvictionPolicy/v1alpha1 resource: {kind: EvictionPolicy, listKind: EvictionPolicyList, plural: evictionpolicies, singular: evictionpolicy, shortNames: [epol], categories: [berth], group: berth.dev, scope: Cluster, subresources: [status], columns: [Taint, Dry-Run, Priority, Ready, Waiting, Blocked, Evicted, Message, Age]}
  EvictionPolicy/v1alpha1: {type: object, required: [spec]}
  EvictionPolicy/v1alpha1.apiVersion: {type: string}
  EvictionPolicy/v1alpha1.kind: {type: string}
  EvictionPolicy/v1alpha1.metadata: {type: object}
  EvictionPolicy/v1alpha1.spec: {type: object, required: [taints]}
  EvictionPolicy/v1alpha1.spec.taints: {type: array, minItems: 1, maxItems: 64, x-kubernetes-list-type: atomic}
  EvictionPolicy/v1alpha1.spec.taints[]: {type: object, required: [key, effect]}
  EvictionPolicy/v1alpha1.spec.taints[].key: {type: string, maxLength: 317, pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$'}
  EvictionPolicy/v1alpha1.spec.taints[].value: {type: string, maxLength: 63}
  EvictionPolicy/v1alpha1.spec.taints[].effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
  EvictionPolicy/v1alpha1.spec.taints[].afterSeconds: {type: integer, format: int64, minimum: 0, default: 0}
  EvictionPolicy/v1alpha1.spec.namespaceSelector: {type: object, x-kubernetes-map-type: atomic}
  EvictionPolicy/v1alpha1.spec.namespaceSelector.matchLabels: {type: object, maxProperties: 64}
  EvictionPolicy/v1alpha1.spec.namespaceSelector.matchLabels.*: {type: string, maxLength: 63}
  EvictionPolicy/v1alpha1.spec.namespaceSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  EvictionPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  EvictionPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  EvictionPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  EvictionPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  EvictionPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  EvictionPolicy/v1alpha1.spec.podSelector: {type: object, x-kubernetes-map-type: atomic}
  EvictionPolicy/v1alpha1.spec.podSelector.matchLabels: {type: object, maxProperties: 64}
  EvictionPolicy/v1alpha1.spec.podSelector.matchLabels.*: {type: string, maxLength: 63}
  EvictionPolicy/v1alpha1.spec.podSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  EvictionPolicy/v1alpha1.spec.podSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  EvictionPolicy/v1alpha1.spec.podSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  EvictionPolicy/v1alpha1.spec.podSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  EvictionPolicy/v1alpha1.spec.podSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  EvictionPolicy/v1alpha1.spec.podSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  EvictionPolicy/v1alpha1.spec.priority: {type: integer, format: int32, default: 0}
  EvictionPolicy/v1alpha1.spec.respectDisruptionBudgets: {type: boolean, default: true}
  EvictionPolicy/v1alpha1.spec.requireReplacement: {type: boolean, default: false}
  EvictionPolicy/v1alpha1.spec.replacementWaitSeconds: {type: integer, format: int64, minimum: 0}
  EvictionPolicy/v1alpha1.spec.forceAfterSeconds: {type: integer, format: int64, minimum: 0}
  EvictionPolicy/v1alpha1.spec.alsoEvict: {type: array, default: [], x-kubernetes-list-type: set}
  EvictionPolicy/v1alpha1.spec.alsoEvict[]: {type: string, enum: [Unmanaged, LocalStorage, GangMembers, DoNotDisrupt]}
  EvictionPolicy/v1alpha1.spec.maxPerMinute: {type: integer, format: int32, minimum: 1, default: 60}
  EvictionPolicy/v1alpha1.spec.dryRun: {type: boolean, default: false}
  EvictionPolicy/v1alpha1.status: {type: object}
  EvictionPolicy/v1alpha1.status.inForceSince: {type: string, format: date-time}
  EvictionPolicy/v1alpha1.status.waiting: {type: integer}
  EvictionPolicy/v1alpha1.status.blocked: {type: integer}
  EvictionPolicy/v1alpha1.status.evicted: {type: integer}
  EvictionPolicy/v1alpha1.status.conditions: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type]}
  EvictionPolicy/v1alpha1.status.conditions[]: {type: object, required: [type, status, reason, lastTransitionTime]}
  EvictionPolicy/v1alpha1.status.conditions[].type: {type: string, maxLength: 316}
  EvictionPolicy/v1alpha1.status.conditions[].status: {type: string, enum: ['True', 'False', Unknown]}
  EvictionPolicy/v1alpha1.status.conditions[].reason: {type: string, minLength: 1, maxLength: 1024}
  EvictionPolicy/v1alpha1.status.conditions[].message: {type: string, maxLength: 32768}
  EvictionPolicy/v1alpha1.status.conditions[].observedGeneration: {type: integer, format: int64, minimum: 0}
  EvictionPolicy/v1alpha1.status.conditions[].lastTransitionTime: {type: string, format: date-time}
  Queue/v1alpha1 resource: {kind: Queue, listKind: QueueList, plural: queues, singular: queue, categories: [berth], group: berth.dev, scope: Cluster, subresources: [status], columns: [Guaranteed, Limit, Weight, Used, Borrowed, Waiting, Ready, Message, Age]}
  Queue/v1alpha1: {type: object, required: [spec]}
  Queue/v1alpha1.apiVersion: {type: string}
  Queue/v1alpha1.kind: {type: string}
  Queue/v1alpha1.metadata: {type: object}
  Queue/v1alpha1.spec: {type: object, required: [namespaceSelector]}
  Queue/v1alpha1.spec.namespaceSelector: {type: object, x-kubernetes-map-type: atomic}
  Queue/v1alpha1.spec.namespaceSelector.matchLabels: {type: object, maxProperties: 64}
  Queue/v1alpha1.spec.namespaceSelector.matchLabels.*: {type: string, maxLength: 63}
  Queue/v1alpha1.spec.namespaceSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  Queue/v1alpha1.spec.namespaceSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  Queue/v1alpha1.spec.namespaceSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  Queue/v1alpha1.spec.namespaceSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  Queue/v1alpha1.spec.namespaceSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  Queue/v1alpha1.spec.namespaceSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  Queue/v1alpha1.spec.podSelector: {type: object, x-kubernetes-map-type: atomic}
  Queue/v1alpha1.spec.podSelector.matchLabels: {type: object, maxProperties: 64}
  Queue/v1alpha1.spec.podSelector.matchLabels.*: {type: string, maxLength: 63}
  Queue/v1alpha1.spec.podSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  Queue/v1alpha1.spec.podSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  Queue/v1alpha1.spec.podSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  Queue/v1alpha1.spec.podSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  Queue/v1alpha1.spec.podSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  Queue/v1alpha1.spec.podSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  Queue/v1alpha1.spec.priority: {type: integer, format: int32, default: 0}
  Queue/v1alpha1.spec.guaranteed: {type: object, maxProperties: 64}
  Queue/v1alpha1.spec.guaranteed.*: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], minimum: 0, maxLength: 64, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'}
  Queue/v1alpha1.spec.limit: {type: object, maxProperties: 64}
  Queue/v1alpha1.spec.limit.*: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], minimum: 0, maxLength: 64, pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'}
  Queue/v1alpha1.spec.weight: {type: integer, format: int32, minimum: 1, default: 1}
  Queue/v1alpha1.spec.minRuntimeSeconds: {type: integer, format: int64, minimum: 0, default: 0}
  Queue/v1alpha1.status: {type: object}
  Queue/v1alpha1.status.used: {type: object}
  Queue/v1alpha1.status.used.*: {type: string}
  Queue/v1alpha1.status.borrowed: {type: object}
  Queue/v1alpha1.status.borrowed.*: {type: string}
  Queue/v1alpha1.status.waiting: {type: integer}
  Queue/v1alpha1.status.conditions: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type]}
  Queue/v1alpha1.status.conditions[]: {type: object, required: [type, status, reason, lastTransitionTime]}
  Queue/v1alpha1.status.conditions[].type: {type: string, maxLength: 316}
  Queue/v1alpha1.status.conditions[].status: {type: string, enum: ['True', 'False', Unknown]}
  Queue/v1alpha1.status.conditions[].reason: {type: string, minLength: 1, maxLength: 1024}
  Queue/v1alpha1.status.conditions[].message: {type: string, maxLength: 32768}
  Queue/v1alpha1.status.conditions[].observedGeneration: {type: integer, format: int64, minimum: 0}
  Queue/v1alpha1.status.conditions[].lastTransitionTime: {type: string, format: date-time}
  RebalancePolicy/v1alpha1 resource: {kind: RebalancePolicy, listKind: RebalancePolicyList, plural: rebalancepolicies, singular: rebalancepolicy, shortNames: [rpol], categories: [berth], group: berth.dev, scope: Cluster, subresources: [status], columns: [Goals, Dry-Run, Priority, Ready, Planned, Moved, Message, Age]}
  RebalancePolicy/v1alpha1: {type: object, required: [spec]}
  RebalancePolicy/v1alpha1.apiVersion: {type: string}
  RebalancePolicy/v1alpha1.kind: {type: string}
  RebalancePolicy/v1alpha1.metadata: {type: object}
  RebalancePolicy/v1alpha1.spec: {type: object, required: [goals]}
  RebalancePolicy/v1alpha1.spec.goals: {type: array, minItems: 1, x-kubernetes-list-type: set}
  RebalancePolicy/v1alpha1.spec.goals[]: {type: string, enum: [MakeRoom, Repair, Relieve, Consolidate]}
  RebalancePolicy/v1alpha1.spec.namespaceSelector: {type: object, x-kubernetes-map-type: atomic}
  RebalancePolicy/v1alpha1.spec.namespaceSelector.matchLabels: {type: object, maxProperties: 64}
  RebalancePolicy/v1alpha1.spec.namespaceSelector.matchLabels.*: {type: string, maxLength: 63}
  RebalancePolicy/v1alpha1.spec.namespaceSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  RebalancePolicy/v1alpha1.spec.namespaceSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  RebalancePolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  RebalancePolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  RebalancePolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  RebalancePolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  RebalancePolicy/v1alpha1.spec.podSelector: {type: object, x-kubernetes-map-type: atomic}
  RebalancePolicy/v1alpha1.spec.podSelector.matchLabels: {type: object, maxProperties: 64}
  RebalancePolicy/v1alpha1.spec.podSelector.matchLabels.*: {type: string, maxLength: 63}
  RebalancePolicy/v1alpha1.spec.podSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  RebalancePolicy/v1alpha1.spec.podSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  RebalancePolicy/v1alpha1.spec.podSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  RebalancePolicy/v1alpha1.spec.podSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  RebalancePolicy/v1alpha1.spec.podSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  RebalancePolicy/v1alpha1.spec.podSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  RebalancePolicy/v1alpha1.spec.priority: {type: integer, format: int32, default: 0}
  RebalancePolicy/v1alpha1.spec.nodeSelector: {type: object, x-kubernetes-map-type: atomic}
  RebalancePolicy/v1alpha1.spec.nodeSelector.matchLabels: {type: object, maxProperties: 64}
  RebalancePolicy/v1alpha1.spec.nodeSelector.matchLabels.*: {type: string, maxLength: 63}
  RebalancePolicy/v1alpha1.spec.nodeSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  RebalancePolicy/v1alpha1.spec.nodeSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  RebalancePolicy/v1alpha1.spec.nodeSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  RebalancePolicy/v1alpha1.spec.nodeSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  RebalancePolicy/v1alpha1.spec.nodeSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  RebalancePolicy/v1alpha1.spec.nodeSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  RebalancePolicy/v1alpha1.spec.minAgeSeconds: {type: integer, format: int64, minimum: 0, default: 300}
  RebalancePolicy/v1alpha1.spec.alsoEvict: {type: array, default: [], x-kubernetes-list-type: set}
  RebalancePolicy/v1alpha1.spec.alsoEvict[]: {type: string, enum: [Unmanaged, LocalStorage, GangMembers, DoNotDisrupt]}
  RebalancePolicy/v1alpha1.spec.maxPerMinute: {type: integer, format: int32, minimum: 1, default: 10}
  RebalancePolicy/v1alpha1.spec.dryRun: {type: boolean, default: false}
  RebalancePolicy/v1alpha1.spec.hotAbovePercent: {type: integer, minimum: 1, maximum: 100, default: 80}
  RebalancePolicy/v1alpha1.spec.hotForSeconds: {type: integer, format: int64, minimum: 0, default: 300}
  RebalancePolicy/v1alpha1.status: {type: object}
  RebalancePolicy/v1alpha1.status.planned: {type: integer}
  RebalancePolicy/v1alpha1.status.moved: {type: integer}
  RebalancePolicy/v1alpha1.status.moves: {type: array, x-kubernetes-list-type: atomic}
  RebalancePolicy/v1alpha1.status.moves[]: {type: object, required: [namespace, name, uid, lineage, from, to]}
  RebalancePolicy/v1alpha1.status.moves[].namespace: {type: string}
  RebalancePolicy/v1alpha1.status.moves[].name: {type: string}
  RebalancePolicy/v1alpha1.status.moves[].uid: {type: string}
  RebalancePolicy/v1alpha1.status.moves[].lineage: {type: string}
  RebalancePolicy/v1alpha1.status.moves[].from: {type: string}
  RebalancePolicy/v1alpha1.status.moves[].to: {type: string}
  RebalancePolicy/v1alpha1.status.moves[].controller: {type: string}
  RebalancePolicy/v1alpha1.status.moves[].since: {type: integer, format: int64}
  RebalancePolicy/v1alpha1.status.moves[].requests: {type: object}
  RebalancePolicy/v1alpha1.status.moves[].requests.*: {type: string}
  RebalancePolicy/v1alpha1.status.conditions: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type]}
  RebalancePolicy/v1alpha1.status.conditions[]: {type: object, required: [type, status, reason, lastTransitionTime]}
  RebalancePolicy/v1alpha1.status.conditions[].type: {type: string, maxLength: 316}
  RebalancePolicy/v1alpha1.status.conditions[].status: {type: string, enum: ['True', 'False', Unknown]}
  RebalancePolicy/v1alpha1.status.conditions[].reason: {type: string, minLength: 1, maxLength: 1024}
  RebalancePolicy/v1alpha1.status.conditions[].message: {type: string, maxLength: 32768}
  RebalancePolicy/v1alpha1.status.conditions[].observedGeneration: {type: integer, format: int64, minimum: 0}
  RebalancePolicy/v1alpha1.status.conditions[].lastTransitionTime: {type: string, format: date-time}
  SchedulingPolicy/v1alpha1 resource: {kind: SchedulingPolicy, listKind: SchedulingPolicyList, plural: schedulingpolicies, singular: schedulingpolicy, shortNames: [spol], categories: [berth], group: berth.dev, scope: Cluster, subresources: [status], columns: [Schedulers, Priority, Ready, Shadowed, Unmatched, Message, Age]}
  SchedulingPolicy/v1alpha1: {type: object}
  SchedulingPolicy/v1alpha1.apiVersion: {type: string}
  SchedulingPolicy/v1alpha1.kind: {type: string}
  SchedulingPolicy/v1alpha1.metadata: {type: object}
  SchedulingPolicy/v1alpha1.spec: {type: object, default: {}}
  SchedulingPolicy/v1alpha1.spec.schedulerNames: {type: array, minItems: 1, maxItems: 64, x-kubernetes-list-type: set}
  SchedulingPolicy/v1alpha1.spec.schedulerNames[]: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', rules: [self != 'default-scheduler']}
  SchedulingPolicy/v1alpha1.spec.namespaceSelector: {type: object, x-kubernetes-map-type: atomic}
  SchedulingPolicy/v1alpha1.spec.namespaceSelector.matchLabels: {type: object, maxProperties: 64}
  SchedulingPolicy/v1alpha1.spec.namespaceSelector.matchLabels.*: {type: string, maxLength: 63}
  SchedulingPolicy/v1alpha1.spec.namespaceSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  SchedulingPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  SchedulingPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  SchedulingPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  SchedulingPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  SchedulingPolicy/v1alpha1.spec.namespaceSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  SchedulingPolicy/v1alpha1.spec.podSelector: {type: object, x-kubernetes-map-type: atomic}
  SchedulingPolicy/v1alpha1.spec.podSelector.matchLabels: {type: object, maxProperties: 64}
  SchedulingPolicy/v1alpha1.spec.podSelector.matchLabels.*: {type: string, maxLength: 63}
  SchedulingPolicy/v1alpha1.spec.podSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  SchedulingPolicy/v1alpha1.spec.podSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  SchedulingPolicy/v1alpha1.spec.podSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  SchedulingPolicy/v1alpha1.spec.podSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  SchedulingPolicy/v1alpha1.spec.podSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  SchedulingPolicy/v1alpha1.spec.podSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  SchedulingPolicy/v1alpha1.spec.priority: {type: integer, format: int32, default: 0}
  SchedulingPolicy/v1alpha1.spec.nodeSelector: {type: object, x-kubernetes-map-type: atomic}
  SchedulingPolicy/v1alpha1.spec.nodeSelector.matchLabels: {type: object, maxProperties: 64}
  SchedulingPolicy/v1alpha1.spec.nodeSelector.matchLabels.*: {type: string, maxLength: 63}
  SchedulingPolicy/v1alpha1.spec.nodeSelector.matchExpressions: {type: array, maxItems: 64, x-kubernetes-list-type: atomic}
  SchedulingPolicy/v1alpha1.spec.nodeSelector.matchExpressions[]: {type: object, required: [key, operator], rules: ['(self.operator in [''In'', ''NotIn'']) == (has(self.values) && size(self.values) > 0)']}
  SchedulingPolicy/v1alpha1.spec.nodeSelector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
  SchedulingPolicy/v1alpha1.spec.nodeSelector.matchExpressions[].operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
  SchedulingPolicy/v1alpha1.spec.nodeSelector.matchExpressions[].values: {type: array, x-kubernetes-list-type: atomic}
  SchedulingPolicy/v1alpha1.spec.nodeSelector.matchExpressions[].values[]: {type: string, maxLength: 63}
  SchedulingPolicy/v1alpha1.spec.plugins: {type: array, maxItems: 64, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]}
  SchedulingPolicy/v1alpha1.spec.plugins[]: {type: object, required: [name]}
  SchedulingPolicy/v1alpha1.spec.plugins[].name: {type: string, minLength: 1, maxLength: 253}
  SchedulingPolicy/v1alpha1.spec.plugins[].enabled: {type: boolean, default: true}
  SchedulingPolicy/v1alpha1.spec.plugins[].weight: {type: integer, format: int32, minimum: 0}
  SchedulingPolicy/v1alpha1.spec.plugins[].args: {type: object, x-kubernetes-preserve-unknown-fields: true}
  SchedulingPolicy/v1alpha1.spec.rules: {type: array, maxItems: 16, x-kubernetes-list-type: atomic}
  SchedulingPolicy/v1alpha1.spec.rules[]: {type: object, rules: [(has(self.filter) && self.filter != '') != (has(self.score) && self.score != ''), '!has(self.weight) || !has(self.filter) || self.filter == ''''', '!has(self.message) || self.message == '''' || !has(self.score) || self.score == ''''']}
  SchedulingPolicy/v1alpha1.spec.rules[].filter: {type: string, maxLength: 4096}
  SchedulingPolicy/v1alpha1.spec.rules[].message: {type: string, maxLength: 200}
  SchedulingPolicy/v1alpha1.spec.rules[].score: {type: string, maxLength: 4096}
  SchedulingPolicy/v1alpha1.spec.rules[].weight: {type: integer, format: int32, minimum: 0}
  SchedulingPolicy/v1alpha1.spec.preemption: {type: object, default: {}}
  SchedulingPolicy/v1alpha1.spec.preemption.enabled: {type: boolean, default: true}
  SchedulingPolicy/v1alpha1.spec.extenders: {type: array, maxItems: 16, x-kubernetes-list-type: atomic, rules: ['self.filter(e, has(e.bindVerb) && e.bindVerb != '''').size() <= 1']}
  SchedulingPolicy/v1alpha1.spec.extenders[]: {type: object, required: [urlPrefix], rules: ['!has(self.prioritizeVerb) || self.prioritizeVerb == '''' || (has(self.weight) && self.weight > 0)', 'self.urlPrefix.startsWith(''https://'') || !(has(self.caBundle) || has(self.clientCertSecretName) || (has(self.enableHTTPS) && self.enableHTTPS))']}
  SchedulingPolicy/v1alpha1.spec.extenders[].urlPrefix: {type: string, maxLength: 2048, pattern: '^https?://[^\s/]\S*$'}
  SchedulingPolicy/v1alpha1.spec.extenders[].filterVerb: {type: string, maxLength: 253}
  SchedulingPolicy/v1alpha1.spec.extenders[].prioritizeVerb: {type: string, maxLength: 253}
  SchedulingPolicy/v1alpha1.spec.extenders[].preemptVerb: {type: string, maxLength: 253}
  SchedulingPolicy/v1alpha1.spec.extenders[].bindVerb: {type: string, maxLength: 253}
  SchedulingPolicy/v1alpha1.spec.extenders[].weight: {type: integer, format: int32, minimum: 0}
  SchedulingPolicy/v1alpha1.spec.extenders[].httpTimeout: {type: string, maxLength: 32, default: 5s, pattern: '^([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+$', rules: [duration(self) > duration('0s')]}
  SchedulingPolicy/v1alpha1.spec.extenders[].nodeCacheCapable: {type: boolean, default: false}
  SchedulingPolicy/v1alpha1.spec.extenders[].ignorable: {type: boolean, default: false}
  SchedulingPolicy/v1alpha1.spec.extenders[].managedResources: {type: array, maxItems: 64, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]}
  SchedulingPolicy/v1alpha1.spec.extenders[].managedResources[]: {type: object, required: [name]}
  SchedulingPolicy/v1alpha1.spec.extenders[].managedResources[].name: {type: string, maxLength: 317, pattern: '^[^/]+/[^/]+$'}
  SchedulingPolicy/v1alpha1.spec.extenders[].managedResources[].ignoredByScheduler: {type: boolean, default: false}
  SchedulingPolicy/v1alpha1.spec.extenders[].enableHTTPS: {type: boolean}
  SchedulingPolicy/v1alpha1.spec.extenders[].caBundle: {type: string, format: byte}
  SchedulingPolicy/v1alpha1.spec.extenders[].clientCertSecretName: {type: string, minLength: 1, maxLength: 253}
  SchedulingPolicy/v1alpha1.status: {type: object}
  SchedulingPolicy/v1alpha1.status.lastGood: {type: object}
  SchedulingPolicy/v1alpha1.status.lastGood.generation: {type: integer, format: int64}
  SchedulingPolicy/v1alpha1.status.lastGood.spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
  SchedulingPolicy/v1alpha1.status.conditions: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type]}
  SchedulingPolicy/v1alpha1.status.conditions[]: {type: object, required: [type, status, reason, lastTransitionTime]}
  SchedulingPolicy/v1alpha1.status.conditions[].type: {type: string, maxLength: 316}
  SchedulingPolicy/v1alpha1.status.conditions[].status: {type: string, enum: ['True', 'False', Unknown]}
  SchedulingPolicy/v1alpha1.status.conditions[].reason: {type: string, minLength: 1, maxLength: 1024}
  SchedulingPolicy/v1alpha1.status.conditions[].message: {type: string, maxLength: 32768}
  SchedulingPolicy/v1alpha1.status.conditions[].observedGeneration: {type: integer, format: int64, minimum: 0}
  SchedulingPolicy/v1alpha1.status.conditions[].lastTransitionTime: {type: string, format: date-time}
