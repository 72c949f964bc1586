"""A real model on a real server: Ollama on a loopback port, serving SmolLM2-135M-Instruct."""

import contextlib
import os
import shutil
import subprocess
import time
import urllib.request
from pathlib import Path

from tests.support.ports import free_port

MODEL = "smollm2"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TEMPLATE = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
_TEMPLATE += "<|im_start|>assistant\n"


def model_folder():
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


@contextlib.contextmanager
def serving(folder):
    """Gives the server's URL. Its models and its log are kept in `folder`."""
    ollama = shutil.which("ollama")
    assert ollama, "ollama is not on PATH; .ci/run shows how to install it"
    host = f"127.0.0.1:{free_port()}"
    environment = {**os.environ, "HOME": str(folder), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_MODELS"] = str(folder / "models")
    # Ollama does not follow the links that the download cache is made of.
    shutil.copytree(model_folder(), folder / "source")
    (folder / "Modelfile").write_text(
        f'FROM ./source\nTEMPLATE """{_TEMPLATE}"""\n'
        "PARAMETER stop <|im_end|>\nPARAMETER num_thread 1\n"
    )
    with (folder / "ollama.log").open("w") as log:
        server = subprocess.Popen([ollama, "serve"], env=environment, stdout=log, stderr=log)
    try:
        wait_for(f"http://{host}/api/version")
        subprocess.run(
            [ollama, "create", MODEL], cwd=folder, env=environment, check=True, capture_output=True
        )
        yield f"http://{host}"
    finally:
        server.terminate()
        server.wait(30)


def wait_for(url):
    for _ in range(600):
        with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=5):
            return
        time.sleep(0.1)
    raise AssertionError(f"{url} never answered")
