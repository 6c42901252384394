# The fields that Berth does not read, by the reason and then by the `kubernetes` client's model.

Refused along with the field that holds them:
  V1EvictionResponder: priority
  V1alpha3PodGroupResourceClaim: resourceClaimName resourceClaimTemplateName
  V1alpha3PodGroupStatus: resourceClaimStatuses
  V1beta1PodGroupResourceClaim: resourceClaimName resourceClaimTemplateName
  V1beta1PodGroupStatus: resourceClaimStatuses

Limits preemption for a resize, which Berth never does:
  V1NodeSpec: podPreemptionPolicy

Counted only through the totals in the pod's status, from 1.37:
  V1PodStatus: nodeAllocatableResourceClaimStatuses

No bearing on where kube-scheduler places a pod:
  V1AWSElasticBlockStoreVolumeSource: fsType partition
  V1AzureDiskVolumeSource: cachingMode diskName fsType
  V1CSIDriverSpec: attachRequired fsGroupPolicy nodeAllocatableUpdatePeriodSeconds podInfoOnMount
    requiresRepublish seLinuxMount serviceAccountTokenInSecrets tokenRequests volumeLifecycleModes
  V1CSINode: status
  V1CSINodeDriver: nodeID topologyKeys
  V1CSIPersistentVolumeSource: controllerExpandSecretRef controllerPublishSecretRef fsType nodeExpandSecretRef
    nodePublishSecretRef nodeStageSecretRef readOnly volumeAttributes
  V1CinderPersistentVolumeSource: fsType readOnly secretRef
  V1CinderVolumeSource: fsType secretRef
  V1Container: args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy
    securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty
    volumeDevices workingDir
  V1ContainerPort: name
  V1ContainerRestartRule: exitCodes
  V1ContainerStatus: allocatedResourcesStatus containerID image imageID lastState ready restartCount started
    state stopSignal user volumeMounts
  V1EmptyDirVolumeSource: medium mode sizeLimit
  V1GCEPersistentDiskVolumeSource: fsType partition
  V1HostPathVolumeSource: path type
  V1ISCSIVolumeSource: chapAuthDiscovery chapAuthSession fsType initiatorName iscsiInterface lun portals
    secretRef targetPortal
  V1ImageVolumeSource: pullPolicy
  V1NodeSpec: configSource externalID podCIDR podCIDRs providerID
  V1NodeStatus: addresses capacity conditions config daemonEndpoints features nodeInfo phase runtimeHandlers
    volumesAttached volumesInUse
  V1ObjectMeta: finalizers managedFields selfLink
  V1ObjectReference: fieldPath resourceVersion
  V1OwnerReference: blockOwnerDeletion
  V1PersistentVolumeClaimSpec: dataSource dataSourceRef
  V1PersistentVolumeClaimStatus: accessModes allocatedResourceStatuses allocatedResources capacity conditions
    currentVolumeAttributesClassName healthStatus modifyVolumeStatus
  V1PersistentVolumeClaimVolumeSource: readOnly
  V1PersistentVolumeSpec: azureFile cephfs fc flexVolume flocker glusterfs hostPath iscsi local mountOptions
    nfs persistentVolumeReclaimPolicy photonPersistentDisk quobyte rbd scaleIO storageos vsphereVolume
  V1PersistentVolumeStatus: lastPhaseTransitionTime message reason
  V1PodCondition: lastProbeTime observedGeneration
  V1PodExtendedResourceClaimStatus: requestMappings
  V1PodSpec: automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks
    ephemeralContainers hostAliases hostIPC hostPID hostname hostnameOverride imagePullSecrets os
    readinessGates restartPolicy securityContext serviceAccount serviceAccountName setHostnameAsFQDN
    shareProcessNamespace subdomain
  V1PodStatus: ephemeralContainerStatuses hostIP hostIPs message observedGeneration podIP podIPs qosClass
    reason resize volumeHealth
  V1PortworxVolumeSource: fsType
  V1RBDVolumeSource: fsType keyring secretRef user
  V1ResourceRequirements: claims
  V1StorageClass: allowVolumeExpansion mountOptions parameters reclaimPolicy
  V1Volume: azureFile cephfs configMap csi downwardAPI fc flexVolume flocker gitRepo glusterfs nfs
    photonPersistentDisk projected quobyte scaleIO secret storageos vsphereVolume
  V1VolumeAttachment: status
  V1VolumeAttachmentSource: inlineVolumeSpec
  V1VolumeMount: mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr
  V1alpha3PodGroupSpec: priorityClassName workloadRef
  V1beta1PodGroupSpec: priorityClassName workloadRef
