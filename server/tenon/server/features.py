"""Every feature of the server. Each looks at the options and installs what they ask of it."""

from tenon.controllers.nodes import feature as nodes
from tenon.nodegroups import feature as autoscaler
from tenon.server.app import App
from tenon.server.interruptions import feature as interruptions
from tenon.server.operating import feature as operating
from tenon.server.services import cloud_provider, sandbox, scheduler


def install_features(app: App) -> None:
    for feature in (operating, cloud_provider, scheduler, sandbox, nodes, interruptions, autoscaler):
        feature.install(app)
