import subprocess
import sys

from tenon import provider


def test_every_exported_name_can_be_imported():
    assert [name for name in provider.__all__ if not hasattr(provider, name)] == []


def test_commands_that_only_call_a_server_do_not_load_boto3():
    modules = "tenon.cli.main, tenon.server.inputs.manifests, tenon.server.services.sandbox"
    script = f"import sys, {modules}; print('boto3' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
