version: v2
inputs:
  - directory: ../protos
    paths: [../protos/tenon/v1/cloud_provider.proto, ../protos/tenon/v1/common.proto]
plugins:
  - {local: [go, tool, protoc-gen-go], out: ., opt: module=tenon.sh/tenon-karpenter}
  - {local: [go, tool, protoc-gen-go-grpc], out: ., opt: module=tenon.sh/tenon-karpenter}
