"""Measure uncertainty for two pretrained networks, beside laplace-torch where it is installed.

Needs transformers, pillow and scikit-learn, and downloads DistilBERT (fine-tuned on SST-2) and
ResNet-50. Texts are made from templates, images are crops of three sample photographs, and labels
are the networks' own. Times are the best of three warm calls on one thread.
"""

import argparse
import importlib.util
import itertools
import multiprocessing
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
import transformers
from matplotlib import cbook, pyplot
from sklearn.datasets import load_sample_images
from timing import best_time, extra_memory
from torch.utils.data import DataLoader

from bsfnum import Ensemble
from bsfnum.methods import LaplaceApproximation

SUBJECTS = "The film", "Her acting", "This long script", "The last half hour", "Its music", "Dinner"
VERBS = "was", "is not", "seemed to all of us", "could have been", "is, in the end,"
VERDICTS = "dull", "superb", "fine", "a mess", "moving", "odd", "better than I feared", "slow"


def texts(count, seed):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    sentences = [" ".join(words) for words in itertools.product(SUBJECTS, VERBS, VERDICTS)]
    pairs = np.random.default_rng(seed).choice(sentences, (count, 2))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    x = tokenizer([". ".join(pair) for pair in pairs], padding=True, return_tensors="pt")
    return transformers.AutoModelForSequenceClassification.from_pretrained(name), dict(x)


def images(count, seed):
    photos = [
        *load_sample_images().images,
        pyplot.imread(cbook.get_sample_data("grace_hopper.jpg")),
    ]
    rng, crops = np.random.default_rng(seed), []
    for photo in itertools.islice(itertools.cycle(photos), count):
        side = rng.integers(250, 420)
        top, left = (rng.integers(size - side) for size in photo.shape[:2])
        crop = torch.tensor(photo[top : top + side, left : left + side]).permute(2, 0, 1) / 255
        crops.append(torch.nn.functional.interpolate(crop[None], 224, mode="area"))
    mean, scale = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return model, {"pixel_values": (torch.cat(crops) - mean) / scale}


class Logits(torch.nn.Module):
    """What laplace-torch needs around a transformers model."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(**{key: x[key] for key in x if key != "labels"}).logits


def loader(x, rows):
    items = [{key: part[row] for key, part in x.items()} for row in range(rows)]
    return DataLoader(items, batch_size=32)


def peer(model, train, test):
    """Give the times of a fit, with its prior tuned, and of a prediction."""
    from laplace import Laplace

    def fit():
        key = next(iter(test))
        method = Laplace(Logits(model), "classification", "last_layer", "kron", dict_key_x=key)
        method.fit(train)
        method.optimize_prior_precision(pred_type="glm")
        return method

    method, fitting = best_time(fit, 0)
    return fitting, best_time(lambda: method(test), 0)[1]


def peak_memory(make, rows):
    model, x = make(rows, 0)
    sum(weight.sum() for weight in model.parameters())  # the weights are mapped from a file
    method = LaplaceApproximation(model, "classification", seed=0)
    labels = torch.zeros(rows, dtype=torch.int64)  # the curvature does not depend on them
    return extra_memory(lambda: (method.fit(x, labels, epochs=0), method.predict(x)))[1]


def compare(name, make, fitted, asked):
    def report(what, value):
        print(f"| {name} | {what} | {value} |", flush=True)

    (model, x), test = make(fitted, 0), make(asked, 1)[1]
    with torch.no_grad():
        train = loader(x | {"labels": model(**x).logits.argmax(dim=1)}, fitted)
        logits, plain = best_time(lambda: model(**test).logits, 0)
    method = LaplaceApproximation(model, "classification", seed=0)
    fitting = best_time(lambda: method.fit(train, epochs=0), 0)[1]
    (mean, _), predicting = best_time(lambda: method.predict(test), 0)
    report(f"Plain pass over {asked} rows", f"{plain:.2f} s")
    report(f"Laplace fit on {fitted} rows", f"{fitting:.2f} s")
    report("Laplace prediction", f"{predicting:.2f} s")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        memory = fresh.submit(peak_memory, make, fitted).result()
    report("Peak memory of both, beyond the network", f"{memory:.0f} MB")
    committee = Ensemble.from_posterior(method, 5, seed=0)
    held = {p.untyped_storage().data_ptr(): p.nbytes for p in committee.parameters()}
    added = sum(held.values()) - sum(p.nbytes for p in model.parameters())
    with torch.no_grad():
        members, together = best_time(lambda: committee.members(test), 0)
    report("Five members", f"{together:.2f} s, {added / 1e6:.1f} MB of weights beyond one network")
    sure, label = logits.softmax(dim=1).amax(dim=1) > 0.8, logits.argmax(dim=1)
    shares = ((each.argmax(dim=-1) == label)[..., sure].double().mean() for each in (mean, members))
    report(f"Agreement on the {sure.sum()} rows over 0.8", "{:.0%}; members {:.0%}".format(*shares))
    with tempfile.TemporaryDirectory() as folder:
        method.save(path := Path(folder, "method.pt"))
        size = sum(each.nbytes for each in model.state_dict().values())
        report("Checkpoint", f"{path.stat().st_size / 1e6:.0f} MB, for weights of {size / 1e6:.0f}")
    if importlib.util.find_spec("laplace") and model.num_labels == 2:  # 1,000 take it too long
        report(
            "laplace-torch", "fit {:.2f} s, prediction {:.2f} s".format(*peer(model, train, test))
        )


@torch.no_grad()
def dropout_share(samples=100):
    model, x = texts(16, 2)
    ours = Ensemble.from_stochastic(model, samples, seed=0).members(x)
    theirs = torch.stack([model.train()(**x).logits for _ in range(samples)])
    return ours.var(dim=0).mean() / theirs.var(dim=0).mean()


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    print("| Network | Measure | Result |\n|---|---|---|")
    compare("DistilBERT", texts, 256, 96)
    print(f"| DistilBERT | Dropout members' variance, of train mode's | {dropout_share():.0%} |")
    compare("ResNet-50", images, 24, 24)
