"""Offloading, running out of memory, gated models, and plans."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
from transformers import LlamaConfig

import chasm
from chasm.calls.jobs import prepare
from chasm.commands.cli import main
from chasm.commands.estimates import plan_table
from chasm.encoders import architectures, transformer
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.transformer import Options, Transformer
from chasm.runs.settings import make_study
from chasm.support.disk import cache_folder
from fixtures.tiny import BERT_TINY, save_tiny
from fixtures.toy import toy_table

pytestmark = pytest.mark.slow  # these run whole studies

TEXTS = toy_table()["text"][:40].tolist()
SPANS = np.array([[i, 0, 4] for i in range(40)] + [[i, -1, -1] for i in range(40)])
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def vectors(encoder, layers=(1, 3)):
    batches = list(encoder.encode(TEXTS, SPANS, list(layers)))
    order = np.argsort(np.concatenate([batch.positions for batch in batches]))
    return np.concatenate([np.stack(batch.vectors, axis=1) for batch in batches])[order]


def distance(found, plain):
    return (np.linalg.norm(found - plain, axis=-1) / np.linalg.norm(plain, axis=-1)).max()


@pytest.fixture
def placed(monkeypatch):
    """The device map of each model that is prepared."""
    maps, real = [], transformer.prepare

    def noting(*arguments, **spread):
        maps.append(getattr(model := real(*arguments, **spread), "hf_device_map", {}))
        return model

    monkeypatch.setattr(transformer, "prepare", noting)
    return maps


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("architecture", ["llama", "gpt_neox"])
def test_bfloat16_with_layers_on_disk_is_close_to_float32(tmp_path, placed, architecture, device):
    folder = save_tiny(architecture, tmp_path)
    config = open_checkpoint(folder).config
    config.num_hidden_layers, config.vocab_size = 6, 450  # so that the layers are most of it
    architectures.AutoModel.from_config(config).save_pretrained(folder)
    open_checkpoint(save_tiny("llama", tmp_path / "other")).tokenizer.save_pretrained(folder)
    plain = Transformer(open_checkpoint(folder))
    room = f"{'0' if device == 'cuda' else 'cpu'}={1.6 * plain.card['parameters'] / 1000}KB"
    spread = Transformer(plain.checkpoint, Options(precision="bfloat16"), device, room)
    for ours, theirs, layers in [
        (spread, plain, (1, 6)),
        (spread, plain, (4,)),
        (spread.twin(), plain.twin(), (6,)),
    ]:
        assert 0 < distance(vectors(ours, layers), vectors(theirs, layers)) < 0.03
        assert "disk" in placed[-2].values() and len(set(placed[-2].values())) == 2
    assert not list(cache_folder().glob("offload/*"))


def test_out_of_memory_halves_the_batch_and_goes_on(tmp_path, monkeypatch, capsys):
    encoder = Transformer(open_checkpoint(save_tiny("bert", tmp_path)))
    plain, real = vectors(encoder), architectures.run_stack

    def small_card(model, inputs, *arguments, **options):
        if inputs["input_ids"].numel() > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return real(model, inputs, *arguments, **options)

    monkeypatch.setattr(architectures, "run_stack", small_card)
    room = 70
    assert distance(vectors(encoder), plain) < 1e-5 and "half as large" in capsys.readouterr().err
    room = 8
    with pytest.raises(chasm.RunError, match="even for one text"):
        vectors(encoder)


@needs_cuda
def test_a_real_lack_of_gpu_memory_halves_the_batch(monkeypatch, capsys):
    encoder = Transformer(open_checkpoint(BERT_TINY), device="cuda")
    monkeypatch.setitem(transformer.BUDGETS, "cuda", 10**7)
    torch.cuda.set_per_process_memory_fraction(3e8 / torch.cuda.mem_get_info()[1])
    try:
        batches = list(
            encoder.encode(TEXTS * 500, np.array([[i, 0, 4] for i in range(20_000)]), [2])
        )
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (
        sum(len(b.positions) for b in batches) == 20_000
        and "half as large" in capsys.readouterr().err
    )


def test_a_gated_model_is_asked_for_with_the_login_and_says_how_to_get_access(monkeypatch):
    token, sent = "hf_" + "madeup" * 5, []

    class Gate(BaseHTTPRequestHandler):
        def do_HEAD(self):
            sent.append(self.headers["Authorization"])
            self.send_response(403)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    monkeypatch.setenv("HF_TOKEN", token)
    with HTTPServer(("127.0.0.1", 0), Gate) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.05], daemon=True).start()
        address = (
            f"http://127.0.0.1:{hub.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        )
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(
            "huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{hub.server_port}"
        )
        with pytest.raises(
            chasm.InputError, match="Ask for access at .*made-up/gated.*hf auth login"
        ) as caught:
            open_checkpoint("made-up/gated")
        hub.shutdown()
    assert set(sent) == {f"Bearer {token}"} and token not in str(caught.value)


def test_a_13b_model_is_planned_from_its_config_alone(toy_csv, tmp_path, capsys):
    sizes = {
        "hidden_size": 5120,
        "intermediate_size": 13824,
        "num_hidden_layers": 40,
        "num_attention_heads": 40,
    }
    LlamaConfig(**sizes).save_pretrained(tmp_path / "13b")
    flags = [
        "run",
        f"--corpus={toy_csv}",
        f"--model={tmp_path / '13b'}",
        f"--out={tmp_path / 'out'}",
        "--precision=bfloat16",
    ]
    assert (
        main([*flags, "--dry-run", "--device=cuda", "--experiment=probing", "--experiment=holdout"])
        == 0
    )
    out = capsys.readouterr().out
    assert "257.0 GB is for the model" in " ".join(out.split()) and "To do: 68 units" in out
    assert main([*flags, "--dry-run", "--device=cuda", "--json"]) == 0
    (job,) = json.loads(capsys.readouterr().out)["plan"]
    assert round(job["model GB"], 1) == 25.7 and not (tmp_path / "out").exists()
    assert main(flags) == 2 and "holds no weights" in capsys.readouterr().err


def test_the_plans_disk_is_what_a_run_then_takes(toy_csv, tmp_path, monkeypatch):
    settings = {
        "model": BERT_TINY,
        "task": ["dep", "stance"],
        "experiment": ["probing", "controls"],
        "seed": 0,
    }
    settings |= {"out": tmp_path / "out", "pipeline": str(next(cache_folder().glob("pipelines/*")))}
    monkeypatch.setenv("CHASM_CACHE", str(tmp_path / "cache"))
    architectures.load(open_checkpoint(BERT_TINY), torch.float32)

    def plan():
        return plan_table(prepare([make_study({"corpus": toy_csv, **settings})], where="nowhere"))

    before = plan()
    chasm.run(toy_csv, **settings)
    taken = sum(path.stat().st_size for path in tmp_path.glob("**/*") if path.is_file())
    assert before["disk GB"].sum() == pytest.approx(taken / 1e9, rel=0.1)
    assert before["to do"].sum() == len(list(tmp_path.glob("out/store/units/*")))
    assert plan()[["done", "to do", "disk GB"]].values.tolist() == [[12, 0, 0], [54, 0, 0]]
