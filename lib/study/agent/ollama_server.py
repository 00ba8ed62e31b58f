"""Run a private Ollama server on a loopback port, with a model imported from Hugging Face."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import tenacity

from recbook.errors import InputError, import_extra
from study.ai316.local_server import find_free_port

STARTUP_TIMEOUT = 60
# SmolLM2's chat format, ChatML, in Ollama's template language.
TEMPLATE = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"


def install_ollama(directory: Path) -> str:
    """Return the path of `ollama` on PATH, or else of conda-forge's CPU build, which is installed in `directory`."""
    prefix = directory / "environment"
    if executable := shutil.which("ollama") or shutil.which("ollama", path=prefix / "bin"):
        return executable
    if not shutil.which("micromamba"):
        raise InputError("Neither ollama nor micromamba is on PATH. Install Ollama, or micromamba to install it with.")
    options = ["--yes", "--quiet", "--prefix", str(prefix), "--channel", "conda-forge"]
    subprocess.run(["micromamba", "create", *options, "ollama=*=cpu*"], check=True)
    return str(prefix / "bin" / "ollama")


@contextmanager
def serve_model(repository: str, directory: Path, quantization: str | None = None) -> Iterator[tuple[str, str]]:
    """Serve the SmolLM2 model in `repository`, and yield the server's URL and the model's name.

    `directory` caches the imported model and receives the server's log. The server is stopped on exit.
    """
    directory = directory.resolve()
    directory.mkdir(parents=True, exist_ok=True)
    executable, name = install_ollama(directory), f"{repository.partition('/')[2].lower()}:{quantization or 'latest'}"
    host = f"127.0.0.1:{find_free_port()}"
    settings = {"OLLAMA_HOST": host, "OLLAMA_MODELS": str(directory / "models"), "OLLAMA_NO_CLOUD": "1"}
    environment = os.environ | settings | {"HOME": str(directory)}  # Ollama writes a key pair to HOME.
    with (directory / "server.log").open("w") as log:
        server = subprocess.Popen([executable, "serve"], env=environment, stdout=log, stderr=log)
        try:
            retrying = tenacity.Retrying(stop=tenacity.stop_after_delay(STARTUP_TIMEOUT), wait=tenacity.wait_fixed(0.2))
            listing = retrying(httpx.get, f"http://{host}/api/tags", trust_env=False).json()
            if name not in [model["name"] for model in listing["models"]]:
                options = ["--file", str(_write_modelfile(repository, directory))]
                options += ["--quantize", quantization] if quantization else []
                subprocess.run([executable, "create", name, *options], env=environment, stderr=log, check=True)
            yield f"http://{host}/v1", name
        finally:
            runners = psutil.Process(server.pid).children(recursive=True)
            server.terminate()
            server.wait()
            for runner in psutil.wait_procs(runners, timeout=5)[1]:
                runner.kill()


def _write_modelfile(repository: str, directory: Path) -> Path:
    import_extra("huggingface_hub", "local").snapshot_download(
        repository, local_dir=directory / repository, allow_patterns=["*.json", "model.safetensors", "merges.txt"]
    )
    # Ollama's threads spin while they wait for each other, so on a busy machine one thread is the fastest.
    path = directory / "Modelfile"
    path.write_text(f'FROM ./{repository}\nTEMPLATE """{TEMPLATE}"""\nPARAMETER num_thread 1\n')
    return path
