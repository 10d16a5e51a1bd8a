"""Tests make thousands of AWS clients, and botocore works out the same things again for each."""

from botocore.client import ClientCreator
from botocore.hooks import EventAliaser


def _shared(method, key):
    known = {}

    def once(self, argument):
        if (own := key(argument)) not in known:
            known[own] = method(self, argument)
        return known[own]

    return once


def share_client_parts():
    methods = _shared(ClientCreator._create_methods, lambda model: model.service_name)
    ClientCreator._create_methods = lambda self, model: dict(methods(self, model))
    EventAliaser._alias_event_name = _shared(EventAliaser._alias_event_name, str)
