# For --commitments. The figures are made up; docs/discounts.md explains each field.
savingsPlans:
  - type: Compute
    hourlyCommitment: 0.25
    discount: 27%
  - type: EC2Instance
    family: c6i
    hourlyCommitment: 0.11
    discount: 37%
    rates:
      c6i.xlarge: 0.107
    end: 2035-03-31
reservedInstances:
  - instanceType: m5.xlarge
    count: 4
    hourlyPrice: 0.121
  - name: database
    instanceType: r6i.large
    zone: us-east-1a
    count: 1
    hourlyPrice: 0.083
