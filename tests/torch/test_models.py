"""Whole models under torch.compile, against eager mode."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from watching import watching

STEPS = 15
# Dynamo cannot trace the one operation that the encoder layer would otherwise be in inference.
torch.backends.mha.set_fastpath_enabled(False)


def mlp():
    layers = [nn.Linear(2, 10), nn.ReLU()]
    for _ in range(3):
        layers += [nn.Linear(10, 10), nn.ReLU()]
    for layer in layers[::2]:
        nn.init.kaiming_normal_(layer.weight)
    x = torch.randn(500, 2)
    return nn.Sequential(*layers, nn.Linear(10, 1)), F.mse_loss, x, x.prod(1, True).sin()


def cnn():
    model = nn.Sequential(
        *(nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 8, 3), nn.SiLU(), nn.Flatten(), nn.Dropout(0.2), nn.Linear(72, 5)),
    )
    return model, F.cross_entropy, torch.randn(32, 1, 12, 12), torch.randint(5, (32,))


def transformer_block():
    block = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, activation="gelu", batch_first=True)
    tokens = torch.randint(11, (6, 20))

    def loss(logits, labels):
        return F.cross_entropy(logits.transpose(1, 2), labels, ignore_index=0)

    model = nn.Sequential(nn.Embedding(11, 32, padding_idx=0), block, nn.Linear(32, 11))
    return model, loss, tokens, (tokens + 1) % 11


def train(model, loss_of, x, y, wrap):
    torch.manual_seed(1)
    step = wrap(lambda x, y: loss_of(model(x), y))
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.05, momentum=0.8), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = step(x, y)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    with torch.no_grad():
        return torch.stack(losses), model.state_dict(), wrap(model.eval())(x)


CONVOLUTIONS = {"aten.convolution", "aten.convolution_backward"}
POOLS = {"aten.max_pool2d_with_indices", "aten.max_pool2d_with_indices_backward"}


@pytest.mark.parametrize(
    ("make", "in_torch"),
    [
        (mlp, set()),
        (cnn, {*CONVOLUTIONS, *POOLS, "aten.native_dropout"}),
        (transformer_block, set()),
    ],
)
def test_a_model_trains_and_infers_as_in_eager_mode(make, in_torch):
    torch.manual_seed(0)
    model, *job = make()
    expected = train(copy.deepcopy(model), *job, lambda function: function)
    with watching() as watch:
        found = train(model, *job, lambda f: torch.compile(f, backend="hotfuse", fullgraph=True))
    assert expected[0][-1] < 0.99 * expected[0][0]
    assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert set(watch.in_torch) == in_torch
    assert watch.graphs == 3 and watch.counts["traces"] == watch.regions
    assert in_torch or watch.regions == 3


def test_minilm_gives_the_embeddings_of_eager_mode():
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()

    def embed(tokens):
        mask = tokens["attention_mask"][..., None]
        return F.normalize((model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1))

    sentences = ["A cat sits on the mat.", "The kitten is resting on a rug.", "Taxes rose."]
    tokens = dict(tokenizer(sentences, padding=True, return_tensors="pt"))
    with torch.inference_mode(), watching() as watch:
        found = torch.compile(embed, backend="hotfuse", fullgraph=True)(tokens)
        assert_close(found, embed(tokens), rtol=0, atol=2e-6)
    assert found[0] @ found[1] > found[0] @ found[2] + 0.3
    assert (watch.regions, watch.in_torch) == (1, {})
