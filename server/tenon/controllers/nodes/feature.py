"""Keeping instances and their Nodes in step."""

from tenon.controllers.nodes.labelling import Labeller
from tenon.controllers.nodes.memory import MemoryLearner
from tenon.controllers.nodes.pairs import pairs
from tenon.controllers.nodes.registration import Registrations
from tenon.model.errors import InvalidInput
from tenon.server.app import App


def install(app: App) -> None:
    options, kube, nodes, cloud = app.options.nodes, app.kube, app.nodes, app.cloud
    if not (kube and nodes):
        if options.terminate_unregistered:
            raise InvalidInput("needs --kubeconfig or --in-cluster", field="--terminate-unregistered")
        return
    labeller, learner = Labeller(kube, app.manifests, app.clock), MemoryLearner(cloud.catalog)
    registrations = Registrations(cloud, kube, nodes, app.clock, options)
    nodes.listeners.append(registrations.saw)

    def welcome() -> None:
        # Not driven by the watch, since a Node can show before its instance does.
        joined = list(pairs(nodes, cloud.inventory))
        learner.learn(joined)
        labeller.label([(node, record.instance) for node, record in joined])

    app.leader_jobs.every("new-nodes", 0.5, welcome)
    app.leader_jobs.every("registrations", 2, registrations.check)
