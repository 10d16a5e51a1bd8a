AWSTemplateFormatVersion: "2010-09-09"
Description: Tenon's IAM role and policies, and the role with which its nodes join an EKS cluster

Parameters:
  ClusterName:
    Type: String
    Description: The EKS cluster, as given to --cluster-name.
    AllowedPattern: "[0-9A-Za-z][A-Za-z0-9_-]{0,89}"
  Namespace:
    Type: String
    Description: The namespace of Tenon's ServiceAccount.
    Default: tenon
    AllowedPattern: "[a-z0-9-]+"
  ServiceAccount:
    Type: String
    Description: The ServiceAccount that Tenon runs as.
    Default: tenon
    AllowedPattern: "[a-z0-9.-]+"
  OidcProvider:
    Type: String
    Description: For IRSA, the cluster's OIDC issuer without https://. Leave it empty for Pod Identity.
    Default: ""
    AllowedPattern: "([a-z0-9.-]+(/[A-Za-z0-9._-]+)*)?"
  InterruptionQueueName:
    Type: String
    Description: The SQS queue. Leave it empty for tenon-CLUSTER, which interruption-queue.yaml makes.
    Default: ""
    AllowedPattern: "[A-Za-z0-9_-]{0,80}"
  NodeRoleName:
    Type: String
    Description: The node role to make, for spec.role of an EC2NodeClass. Leave it empty for tenon-node-CLUSTER.
    Default: ""
    AllowedPattern: "[\\w+=,.@-]{0,64}"
  NodeAccess:
    Type: String
    Description: The type of the node role's access entry, or none for a cluster that uses aws-auth alone.
    Default: EC2_LINUX
    AllowedValues: [EC2_LINUX, EC2_WINDOWS, none]
  OtherNodeRoleArns:
    Type: CommaDelimitedList
    Description: Existing node roles that classes may also use, such as Karpenter's.
    Default: ""
  AllowAdoption:
    Type: String
    Description: Whether Tenon's role may run tenon adopt, which takes over Karpenter's instances and hands them back.
    Default: "false"
    AllowedValues: ["false", "true"]

Conditions:
  AllowsAdoption: !Equals [!Ref AllowAdoption, "true"]
  UsesPodIdentity: !Equals [!Ref OidcProvider, ""]
  UsesDefaultQueue: !Equals [!Ref InterruptionQueueName, ""]
  UsesDefaultNodeRoleName: !Equals [!Ref NodeRoleName, ""]
  HasAccessEntry: !Not [!Equals [!Ref NodeAccess, none]]
  HasOtherNodeRoles: !Not [!Equals [!Join ["", !Ref OtherNodeRoleArns], ""]]

Resources:
  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !If [UsesDefaultNodeRoleName, !Sub "tenon-node-${ClusterName}", !Ref NodeRoleName]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: !Sub "ec2.${AWS::URLSuffix}"
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy"
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy"
        - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly"

  NodeAccessEntry:
    Type: AWS::EKS::AccessEntry
    Condition: HasAccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt NodeRole.Arn
      Type: !Ref NodeAccess

  TenonRole:
    Type: AWS::IAM::Role
    Properties:
      Description: !Sub "Tenon in the cluster ${ClusterName}"
      ManagedPolicyArns: !If
        - AllowsAdoption
        - [!Ref ReadPolicy, !Ref LaunchPolicy, !Ref AdoptionPolicy]
        - [!Ref ReadPolicy, !Ref LaunchPolicy]
      AssumeRolePolicyDocument: !If
        - UsesPodIdentity
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Principal:
                Service: pods.eks.amazonaws.com
              Action: [sts:AssumeRole, sts:TagSession]
              Condition:
                StringEquals:
                  aws:RequestTag/eks-cluster-arn: !Sub "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}"
                  aws:RequestTag/kubernetes-namespace: !Ref Namespace
                  aws:RequestTag/kubernetes-service-account: !Ref ServiceAccount
        # As text, since only there can a parameter stand in a key.
        - !Sub |
          {
            "Version": "2012-10-17",
            "Statement": [{
              "Effect": "Allow",
              "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcProvider}"},
              "Action": "sts:AssumeRoleWithWebIdentity",
              "Condition": {"StringEquals": {
                "${OidcProvider}:aud": "sts.amazonaws.com",
                "${OidcProvider}:sub": "system:serviceaccount:${Namespace}:${ServiceAccount}"
              }}
            }]
          }

  PodIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsesPodIdentity
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: !Ref Namespace
      ServiceAccount: !Ref ServiceAccount
      RoleArn: !GetAtt TenonRole.Arn

  ReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: All that Tenon's simulations, catalog and read-only server need
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # These and pricing:GetProducts cannot be scoped to resources.
          - Sid: DescribeThisRegion
            Effect: Allow
            Action:
              - ec2:DescribeCapacityReservations
              - ec2:DescribeImages
              - ec2:DescribeInstances
              - ec2:DescribeInstanceStatus
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeLaunchTemplates
              - ec2:DescribePlacementGroups
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSpotPriceHistory
              - ec2:DescribeSubnets
              - ec2:GetSpotPlacementScores
            Resource: "*"
            Condition:
              StringEquals:
                aws:RequestedRegion: !Ref AWS::Region
          - Sid: ReadPrices
            Effect: Allow
            Action: pricing:GetProducts
            Resource: "*"
          - Sid: ReadPublicImageIds
            Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*"
          - Sid: ReadTheCluster
            Effect: Allow
            Action: [eks:DescribeCluster, eks:ListAccessEntries]
            Resource: !Sub "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}"
          # ARC names a cluster only in this condition.
          - Sid: ReadZonalShifts
            Effect: Allow
            Action: arc-zonal-shift:GetManagedResource
            Resource: "*"
            Condition:
              StringEquals:
                arc-zonal-shift:ResourceIdentifier: !Sub "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}"
          - Sid: ReadAccessEntries
            Effect: Allow
            Action: eks:DescribeAccessEntry
            Resource: !Sub "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:access-entry/${ClusterName}/*"
          # Any name, so that a mistyped one reads as missing and not as denied.
          - Sid: FindRoles
            Effect: Allow
            Action: iam:GetRole
            Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*"
          - Sid: FindProfiles
            Effect: Allow
            Action: iam:GetInstanceProfile
            Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*"

  LaunchPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets Tenon launch and terminate the nodes of one cluster, and hear of their interruptions
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A fleet is authorized as RunInstances too. Spot requests cannot be tagged through a fleet.
          - Sid: LaunchWithExistingResources
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances]
            Resource:
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}::image/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:*:snapshot/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:*:placement-group/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*"
          - Sid: UseOwnTemplates
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances, ec2:DeleteLaunchTemplate]
            Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*"
            Condition:
              StringEquals:
                aws:ResourceTag/tenon:cluster: !Ref ClusterName
          - Sid: LaunchOnlyWithOwnTag
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances]
            Resource:
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:fleet/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*"
            Condition:
              StringEquals:
                aws:RequestTag/tenon:cluster: !Ref ClusterName
          - Sid: MakeTemplatesOnlyWithOwnTag
            Effect: Allow
            Action: ec2:CreateLaunchTemplate
            Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*"
            Condition:
              StringEquals:
                aws:RequestTag/tenon:cluster: !Ref ClusterName
          # Only at creation, or Tenon could claim any instance by tagging it.
          - Sid: TagAtCreation
            Effect: Allow
            Action: ec2:CreateTags
            Resource:
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:fleet/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*"
            Condition:
              StringEquals:
                aws:RequestTag/tenon:cluster: !Ref ClusterName
                ec2:CreateAction: [CreateFleet, RunInstances, CreateLaunchTemplate]
          - Sid: MarkOwnResources
            Effect: Allow
            Action: ec2:CreateTags
            Resource:
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
              - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*"
            Condition:
              StringEquals:
                aws:ResourceTag/tenon:cluster: !Ref ClusterName
              ForAllValues:StringLike:
                aws:TagKeys: tenon:mark/*
          - Sid: TerminateOwnInstances
            Effect: Allow
            Action: ec2:TerminateInstances
            Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
            Condition:
              StringEquals:
                aws:ResourceTag/tenon:cluster: !Ref ClusterName
          - Sid: PassNodeRoles
            Effect: Allow
            Action: iam:PassRole
            Resource: !If
              - HasOtherNodeRoles
              - !Split [",", !Sub ["${NodeRole.Arn},${Others}", {Others: !Join [",", !Ref OtherNodeRoleArns]}]]
              - !GetAtt NodeRole.Arn
            Condition:
              StringEquals:
                iam:PassedToService: [ec2.amazonaws.com, ec2.amazonaws.com.cn]
          - Sid: MakeProfilesOnlyWithOwnTag
            Effect: Allow
            Action: [iam:CreateInstanceProfile, iam:TagInstanceProfile]
            Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/tenon-${ClusterName}-????????????????"
            Condition:
              StringEquals:
                aws:RequestTag/tenon:cluster: !Ref ClusterName
          # It cannot be scoped to resources, and shows no tags.
          - Sid: ListProfiles
            Effect: Allow
            Action: iam:ListInstanceProfiles
            Resource: "*"
          - Sid: FillAndDeleteOwnProfiles
            Effect: Allow
            Action: [iam:AddRoleToInstanceProfile, iam:RemoveRoleFromInstanceProfile, iam:DeleteInstanceProfile]
            Resource: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/tenon-${ClusterName}-????????????????"
            Condition:
              StringEquals:
                aws:ResourceTag/tenon:cluster: !Ref ClusterName
          - Sid: ConsumeInterruptions
            Effect: Allow
            Action:
              - sqs:ChangeMessageVisibility
              - sqs:DeleteMessage
              - sqs:GetQueueAttributes
              - sqs:GetQueueUrl
              - sqs:ReceiveMessage
            Resource: !If
              - UsesDefaultQueue
              - !Sub "arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:tenon-${ClusterName}"
              - !Sub "arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${InterruptionQueueName}"

  AdoptionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: AllowsAdoption
    Properties:
      Description: Lets tenon adopt move the nodes of one cluster between Karpenter's AWS provider and Tenon
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: AdoptKarpentersInstances
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
            Condition:
              StringEquals:
                aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
                aws:RequestTag/tenon:cluster: !Ref ClusterName
              "Null":
                aws:ResourceTag/karpenter.k8s.aws/ec2nodeclass: "false"
                aws:ResourceTag/tenon:cluster: "true"
              ForAllValues:StringLike:
                aws:TagKeys: tenon:*
          # A DeleteTags that names no key deletes every tag, and would pass ForAllValues.
          - Sid: LeaveNodeGroups
            Effect: Allow
            Action: ec2:DeleteTags
            Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
            Condition:
              StringEquals:
                aws:ResourceTag/tenon:cluster: !Ref ClusterName
              "Null":
                aws:TagKeys: "false"
              ForAllValues:StringLike:
                aws:TagKeys: [tenon:mark/node-group, tenon:pool-hash]
          - Sid: TagForKarpenter
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
            Condition:
              StringEquals:
                aws:ResourceTag/tenon:cluster: !Ref ClusterName
                aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
              "Null":
                aws:ResourceTag/tenon:mark/node-claim: "false"
              ForAllValues:StringLike:
                aws:TagKeys: [eks:eks-cluster-name, karpenter.sh/nodepool, karpenter.k8s.aws/ec2nodeclass]
          - Sid: ReleaseToKarpenter
            Effect: Allow
            Action: ec2:DeleteTags
            Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
            Condition:
              StringEquals:
                aws:ResourceTag/tenon:cluster: !Ref ClusterName
                aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
              "Null":
                aws:TagKeys: "false"
              ForAllValues:StringLike:
                aws:TagKeys: tenon:*

Outputs:
  TenonRoleArn:
    Description: For the ServiceAccount's eks.amazonaws.com/role-arn annotation, under IRSA.
    Value: !GetAtt TenonRole.Arn
  NodeRoleName:
    Description: For spec.role of an EC2NodeClass.
    Value: !Ref NodeRole
  ReadPolicyArn:
    Description: For people and jobs that only run tenon simulate or tenon instance-types.
    Value: !Ref ReadPolicy
