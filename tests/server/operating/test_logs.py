import logging
import threading

import pytest
import structlog

from tenon.model.errors import Unavailable
from tenon.server.logs import log_for_server
from tenon.server.options.operating import OperatingOptions
from tests.support.metrics import logged

SECRET = "swordfish"


@pytest.fixture
def log(monkeypatch):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    monkeypatch.setattr(logging.root, "handlers", [])
    before = structlog.get_config()

    def configured(**options):
        log_for_server(OperatingOptions(**options))
        return structlog.get_logger()

    yield configured
    logging.captureWarnings(False)
    structlog.configure(**before)


@pytest.mark.parametrize(
    ("level", "shown"),
    [
        pytest.param("debug", ["debug", "info", "error"], id="debug"),
        pytest.param("info", ["info", "error"], id="info"),
        pytest.param("error", ["error"], id="error"),
    ],
)
def test_the_level_is_the_least_that_is_logged(level, shown, log, capsys):
    logger = log(log_level=level)
    for write in (logger.debug, logger.info, logger.error):
        write("something")
    assert [entry["level"] for entry in logged(capsys.readouterr().err)] == shown


def test_a_callers_text_cannot_forge_a_line_of_the_text_log(log, capsys):
    log(log_format="text").info("launched", name="a\n\x1b[2Jb")
    assert capsys.readouterr().err.partition(" ")[2] == 'info    launched name="a\\n\\u001b[2Jb"\n'


def test_libraries_log_as_json_and_never_their_debug_lines(log, capsys):
    log(log_level="debug")
    logging.getLogger("botocore.endpoint").debug("Sending %s", SECRET)
    logging.getLogger("urllib3").warning("pool is %s", "full")
    entries = logged(capsys.readouterr().err)
    assert [(entry["library"], entry["event"]) for entry in entries] == [("urllib3", "pool is full")]


def test_a_fault_is_logged_with_its_frames_and_without_the_value_that_caused_it(log, capsys):
    def parse_user_data():
        try:
            int(SECRET)
        except ValueError as error:
            raise Unavailable("AWS is away") from error

    log()
    thread = threading.Thread(target=parse_user_data)
    thread.start()
    thread.join()
    [entry] = logged(capsys.readouterr().err)
    assert all(each in entry["exception"] for each in ("parse_user_data", "ValueError", "AWS is away"))
    assert SECRET not in str(entry)
