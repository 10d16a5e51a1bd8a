---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ec2nodeclasses.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  scope: Cluster
  names:
    kind: EC2NodeClass
    plural: ec2nodeclasses
    singular: ec2nodeclass
    categories:
    - karpenter
    shortNames:
    - ec2nc
    - ec2ncs
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Why
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              amiSelectorTerms:
                type: array
                items:
                  type: object
                  properties:
                    alias:
                      type: string
                    id:
                      type: string
                    name:
                      type: string
                    owner:
                      type: string
                    tags:
                      type: object
                      additionalProperties:
                        type: string
                    ssmParameter:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
              amiFamily:
                type: string
              subnetSelectorTerms:
                type: array
                items:
                  type: object
                  properties:
                    id:
                      type: string
                    tags:
                      type: object
                      additionalProperties:
                        type: string
                  x-kubernetes-preserve-unknown-fields: true
              securityGroupSelectorTerms:
                type: array
                items:
                  type: object
                  properties:
                    id:
                      type: string
                    name:
                      type: string
                    tags:
                      type: object
                      additionalProperties:
                        type: string
                  x-kubernetes-preserve-unknown-fields: true
              capacityReservationSelectorTerms:
                type: array
                items:
                  type: object
                  properties:
                    id:
                      type: string
                    tags:
                      type: object
                      additionalProperties:
                        type: string
                    ownerID:
                      type: string
                    instanceMatchCriteria:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
              placementGroupSelector:
                type: object
                properties:
                  name:
                    type: string
                  id:
                    type: string
                x-kubernetes-preserve-unknown-fields: true
              networkInterfaces:
                type: array
                items:
                  type: object
                  properties:
                    networkCardIndex:
                      type: integer
                    deviceIndex:
                      type: integer
                    interfaceType:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
              role:
                type: string
              instanceProfile:
                type: string
              userData:
                type: string
              tags:
                type: object
                additionalProperties:
                  type: string
              blockDeviceMappings:
                type: array
                items:
                  type: object
                  properties:
                    deviceName:
                      type: string
                    ebs:
                      type: object
                      properties:
                        volumeSize:
                          x-kubernetes-preserve-unknown-fields: true
                        volumeType:
                          type: string
                        iops:
                          type: integer
                        throughput:
                          type: integer
                        encrypted:
                          type: boolean
                        kmsKeyID:
                          type: string
                        snapshotID:
                          type: string
                        deleteOnTermination:
                          type: boolean
                        volumeInitializationRate:
                          type: integer
                      x-kubernetes-preserve-unknown-fields: true
                    rootVolume:
                      type: boolean
                  x-kubernetes-preserve-unknown-fields: true
              instanceStorePolicy:
                type: string
              metadataOptions:
                type: object
                properties:
                  httpEndpoint:
                    type: string
                  httpProtocolIPv6:
                    type: string
                  httpPutResponseHopLimit:
                    type: integer
                  httpTokens:
                    type: string
                x-kubernetes-preserve-unknown-fields: true
              cpuOptions:
                type: object
                properties:
                  nestedVirtualization:
                    type: string
                x-kubernetes-preserve-unknown-fields: true
              enclaveOptions:
                type: object
                properties:
                  enabled:
                    type: boolean
                  allocator:
                    type: object
                    properties:
                      cpus:
                        type: integer
                      memory:
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              detailedMonitoring:
                type: boolean
              associatePublicIPAddress:
                type: boolean
              ipPrefixCount:
                type: integer
              context:
                type: string
              connectionTracking:
                type: object
                properties:
                  tcpEstablishedTimeout:
                    type: integer
                  udpStreamTimeout:
                    type: integer
                  udpTimeout:
                    type: integer
                x-kubernetes-preserve-unknown-fields: true
              kubelet:
                type: object
                properties:
                  clusterDNS:
                    type: array
                    items:
                      type: string
                  maxPods:
                    x-kubernetes-preserve-unknown-fields: true
                  podsPerCore:
                    type: integer
                  systemReserved:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  kubeReserved:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  evictionHard:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  evictionSoft:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  evictionSoftGracePeriod:
                    type: object
                    additionalProperties:
                      type: string
                  evictionMaxPodGracePeriod:
                    type: integer
                  imageGCHighThresholdPercent:
                    type: integer
                  imageGCLowThresholdPercent:
                    type: integer
                  cpuCFSQuota:
                    type: boolean
                x-kubernetes-preserve-unknown-fields: true
              extendedResources:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              hugepages:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
