"""Server reflection that tells clients the fields' JSON names."""

from collections.abc import Iterable, Sequence

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.rpc import error_details_pb2
from grpc_reflection.v1alpha import reflection


def add_reflection(server: grpc.Server, services: Sequence[str]) -> None:
    """Python's stubs leave the JSON names out, so grpcurl would print `provider_id` for `providerId`."""
    names = [*services, reflection.SERVICE_NAME]
    files = [descriptor_pool.Default().FindServiceByName(name).file for name in names]
    pool, added = descriptor_pool.DescriptorPool(), set[str]()

    def add(file: FileDescriptor) -> None:
        if file.name not in added:
            added.add(file.name)
            for dependency in file.dependencies:
                add(dependency)
            proto = FileDescriptorProto.FromString(file.serialized_pb)
            _name_fields(proto.message_type, file.message_types_by_name.values())
            pool.Add(proto)

    # With the error details known, grpcurl can print them too.
    for file in (*files, error_details_pb2.DESCRIPTOR):
        add(file)
    reflection.enable_server_reflection(names, server, pool)


def _name_fields(protos: Iterable[DescriptorProto], messages: Iterable[Descriptor]) -> None:
    by_name = {message.name: message for message in messages}
    for proto in protos:
        for field in proto.field:
            field.json_name = by_name[proto.name].fields_by_name[field.name].json_name
        _name_fields(proto.nested_type, by_name[proto.name].nested_types)
