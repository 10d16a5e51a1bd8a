AWSTemplateFormatVersion: "2010-09-09"
Description: The queue that tells Tenon of EC2 interruptions. One for each cluster.

Parameters:
  ClusterName:
    Type: String
    Description: The queue is named tenon-CLUSTERNAME.
    AllowedPattern: "[0-9A-Za-z][0-9A-Za-z_-]{0,73}"
    ConstraintDescription: must be up to 74 letters, digits, dashes and underscores

Resources:
  # Tenon deletes the messages that are not about its own instances, so nothing else may read this queue.
  # It has no redrive policy, since a message is received again and again until it is acknowledged.
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub tenon-${ClusterName}
      MessageRetentionPeriod: 1209600 # 14 days, the most that SQS allows.
      SqsManagedSseEnabled: true

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A message can end a node, so only these rules may send one.
          - Sid: AllowTheRules
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt SpotInterruptionRule.Arn
                  - !GetAtt RebalanceRule.Arn
                  - !GetAtt StateChangeRule.Arn
                  - !GetAtt ScheduledChangeRule.Arn
          - Sid: DenyPlaintext
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Queue.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

  SpotInterruptionRule:
    Type: AWS::Events::Rule
    Properties:
      State: ENABLED
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Spot Instance Interruption Warning
          - EC2 Capacity Reservation Instance Interruption Warning
      Targets: [{Id: tenon, Arn: !GetAtt Queue.Arn}]

  RebalanceRule:
    Type: AWS::Events::Rule
    Properties:
      State: ENABLED
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance Rebalance Recommendation]
      Targets: [{Id: tenon, Arn: !GetAtt Queue.Arn}]

  StateChangeRule:
    Type: AWS::Events::Rule
    Properties:
      State: ENABLED
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [stopping, stopped, shutting-down, terminated]
      Targets: [{Id: tenon, Arn: !GetAtt Queue.Arn}]

  ScheduledChangeRule:
    Type: AWS::Events::Rule
    Properties:
      State: ENABLED
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets: [{Id: tenon, Arn: !GetAtt Queue.Arn}]

Outputs:
  QueueName:
    Description: For --interruption-queue.
    Value: !GetAtt Queue.QueueName
  QueueUrl:
    Value: !Ref Queue
  QueueArn:
    Value: !GetAtt Queue.Arn
