"""llama.cpp's own server on a loopback port, serving SmolLM2-135M-Instruct or its first layers."""

import contextlib
import json
import os
import shutil
import subprocess

from tests.support.ollama import model_folder, wait_for
from tests.support.ports import free_port


def _tensors(path):
    """A safetensors file is a JSON index and then the numbers, which here are bfloat16."""
    import numpy as np

    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if "shape" in entry:
            first, last = entry["data_offsets"]
            halves = data[start + first : start + last].view(np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def _write_model(path, layers):
    import gguf

    source = model_folder()
    config = json.loads((source / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = json.loads((source / "tokenizer.json").read_text())["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t.startswith("<|") else kinds.NORMAL for t in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, values in _tensors(source / "model.safetensors"):
        if (theirs := names.get_name(name, try_suffixes=(".weight",))) is None:
            continue
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring values of a head, where the original has two halves.
            values = (
                values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        writer.add_tensor(theirs, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def serving(folder, layers, slots):
    """Gives the server's URL. Each slot caches the last prompt that it was given, and no other."""
    program = shutil.which("llama-server")
    assert program, "llama-server is not on PATH; .ci/run shows how to install it"
    _write_model(folder / "model.gguf", layers)
    port = free_port()
    command = [program, "--model", str(folder / "model.gguf"), "--threads", "1", "--cache-ram", "0"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    command += ["--parallel", str(slots), "--ctx-size", str(4096 * slots)]
    # conda-forge's build has no instructions for 16-bit numbers. With those, it takes as long over
    # twenty tokens as over a thousand, for which it calls a library.
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with (folder / "llama.log").open("w") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        wait_for(f"http://127.0.0.1:{port}/health")
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait(30)
