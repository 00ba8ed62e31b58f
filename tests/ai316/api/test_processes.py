import asyncio
import os
from types import ModuleType

from recbook.ai316.api.processes import run_module


def test_descendant_of_exited_process_is_killed(tmp_path, monkeypatch):
    (tmp_path / "forking.py").write_text("import os, time\nif not os.fork():\n    time.sleep(20)\n    print('alive')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    read_descriptor, write_descriptor = os.pipe()

    async def run_until_exit():
        async with run_module(ModuleType("forking"), tmp_path, reserves_core=False, stdout=write_descriptor) as process:
            assert await process.wait() == 0

    asyncio.run(run_until_exit())
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as output:
        assert output.read() == ""
