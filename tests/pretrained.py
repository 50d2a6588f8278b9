"""Tiny, randomly started versions of Hugging Face networks, and inputs for them."""

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    BatchEncoding,
    DistilBertConfig,
    DistilBertForSequenceClassification,
    DistilBertForTokenClassification,
    ResNetConfig,
    ResNetForImageClassification,
)


def bert(*, tokens=False, frozen=False, **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 20, "dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 2}
    config = DistilBertConfig(**sizes, initializer_range=0.3, **options)
    kind = DistilBertForTokenClassification if tokens else DistilBertForSequenceClassification
    model = kind(config).eval()
    model.distilbert.requires_grad_(not frozen)
    return model


def resnet(classes):
    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 64], depths=[1, 1], num_labels=classes)
    return ResNetForImageClassification(config).eval()


def sentences(count, seed=0):
    """Rows of uneven length. Their class says whether their words are from the upper half."""
    generator = torch.Generator().manual_seed(seed)
    return [
        {
            "input_ids": torch.randint(1, 10, (3 + k % 5,), generator=generator) + 10 * (k % 2),
            "labels": k % 2,
        }
        for k in range(count)
    ]


def collate(rows):
    ids = pad_sequence([row["input_ids"] for row in rows], batch_first=True)
    labels = torch.tensor([row["labels"] for row in rows])
    return BatchEncoding({"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": labels})


def encoded(count, seed=0):
    x = collate(sentences(count, seed))
    return x, x.pop("labels")
