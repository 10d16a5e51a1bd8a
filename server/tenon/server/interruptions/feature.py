"""Reporting and handling interruptions."""

from tenon.model.errors import InvalidInput
from tenon.provider.interruptions.ledger import Ledger
from tenon.provider.interruptions.poller import Poller
from tenon.provider.interruptions.queue import Queue
from tenon.sandbox import seed
from tenon.server.app import App
from tenon.server.services.cloud_provider import SERVICE
from tenon.server.services.interruptions import InterruptionService

# A spot warning gives two minutes, so its instance cannot stay in doubt for long.
_LONGEST_SETTLE_SECONDS = 30


def install(app: App) -> None:
    options = app.options.interruptions
    queue = options.interruption_queue or (seed.QUEUE if app.aws.sandbox else "")
    ledger = _poll(app, queue) if queue else None
    app.rpc.add(SERVICE, InterruptionService(ledger, app.stopping, handled=options.handle_interruptions))
    if options.handle_interruptions:
        _handle(app, ledger)
    elif options.replace_interrupted:
        raise InvalidInput("needs --handle-interruptions", field="--replace-interrupted")


def _handle(app: App, ledger: Ledger | None) -> None:
    from tenon.controllers.disruption.handler import Handler

    if ledger is None:
        raise InvalidInput("needs --interruption-queue", field="--handle-interruptions")
    if not (app.kube and app.nodes):
        raise InvalidInput("needs --kubeconfig or --in-cluster", field="--handle-interruptions")
    Handler(app, app.kube, app.nodes, ledger).install()


def _poll(app: App, queue: str) -> Ledger:
    cloud = app.cloud
    settle_seconds = min(cloud.settings.settle_seconds, _LONGEST_SETTLE_SECONDS)
    ledger = Ledger(app.clock, cloud.inventory, cloud.catalog.unavailable, settle_seconds)
    for name, loop in Poller(cloud, app.clock, Queue(cloud.clients, queue), ledger, app.stopping).loops():
        app.leader_jobs.thread(f"interruptions-{name}", loop)
    return ledger
