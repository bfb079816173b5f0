"""Makes the files that the manual's examples name. The models have seeded weights and are tiny."""

import shutil

import numpy as np
from manual import BUILD, ROOT
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from nets import Net


def save(net, path, **outputs):
    for name, value in outputs.items():
        net.Identity(value)
        net.nodes[-1].output[0] = name
    net.save(path, *outputs)


def resnet50(folder):
    net = Net()
    x = net.input(net.random(1, 3, 224, 224), ["batch", 3, 224, 224], "input")
    x = net.Conv(x, net.random(8, 3, 4, 4), strides=[4, 4], name="/conv1/Conv")
    x = net.Relu(net.Add(x, net.Conv(x, net.random(8, 8, 1, 1), name="/layer4/layer4.0/Conv")))
    x = net.Flatten(net.GlobalAveragePool(x))
    logits = net.Gemm(x, net.random(8, 1000), name="/fc/Gemm")
    save(net, folder / "resnet50.onnx", output=logits)
    np.save(folder / "input.npy", net.feeds["input"])
    (folder / "labels.txt").write_text("".join(f"class {i}\n" for i in range(1000)))

    (folder / "photos").mkdir()
    for i, name in enumerate(["cat.jpg", "dog.JPG", "ship.png"]):
        pixels = net.rng.integers(0, 256, (240 + 50 * i, 320, 3), np.uint8)
        Image.fromarray(pixels).save(folder / "photos" / name)


def minilm(folder):
    sentences = ["a cat sat on the mat", "the dog sat", "a dog", "the cat sat on a dog"] * 20
    (folder / "sentences.txt").write_text("".join(f"{sentence}\n" for sentence in sentences))
    words = ["[PAD]", "[UNK]", *sorted(set(" ".join(sentences).split()))]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))

    net = Net()
    ids, mask, types = (
        net.input(np.ones((1, 3), np.int64), ["batch_size", "sequence_length"], name)
        for name in ["input_ids", "attention_mask", "token_type_ids"]
    )
    x = net.Add(net.Gather(net.random(len(words), 32), ids), net.Gather(net.random(2, 32), types))
    x = net.Mul(x, net.Unsqueeze(net.Cast(mask, to=1), [2]))
    save(net, folder / "minilm.onnx", last_hidden_state=net.MatMul(x, net.random(32, 384)))


def decoder(folder):
    net = Net()
    token = net.input(net.random(1, 64), name="token")
    present = net.Concat(net.input(net.random(0, 64), ["length", 64], "past"), token, axis=0)
    save(net, folder / "decoder.onnx", logits=net.ReduceSum(present, [0]), present=present)


def any_model(folder):
    """`model.onnx` is the digits' network, and `samples/` has a file for each digit."""
    shutil.copy(ROOT / "examples/digits/digits.onnx", folder / "model.onnx")
    (folder / "deploy.yaml").write_text("model: model.onnx\n")
    (folder / "samples").mkdir()
    for i, image in enumerate(np.load(ROOT / "examples/digits/samples.npz")["image"]):
        np.save(folder / f"samples/{i}.npy", image[None])


def checkout(folder):
    """Examples write beside the files that they read, so only the rest is linked."""
    for name in ["examples", "configs"]:
        shutil.copytree(ROOT / name, folder / name)
    links = {"framework": ROOT / "framework", "path/to/yoke": ROOT, "build/release": BUILD}
    for name, target in links.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)


def make_stand_ins(folder):
    for make in checkout, resnet50, minilm, decoder, any_model:
        make(folder)
