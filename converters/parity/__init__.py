"""Runs a source and a target on the same inputs, and judges whether they agree.

It knows no format: a model is a `Runner`, and an op is its `Trait`s. Start at `judge`. Imports run down this list.

    judge, records/     judge a file against its source, or against a record of the source's results
    verdict/            run case after case, and decide; one loop serves a live source and a record
    diagnosis/          find the wrong layer and its likely cause, or show that rounding or low precision explains it
    target_errors       run the target on one case, and measure each tensor
    inputs/, matching/  make the cases; find which tensors of the two models correspond
    metric/             the error of a tensor and of its parts, and how far rounding can move it
    models/             open and run a model, and know its graph
    case, tensor_ids    inputs with their expected results; the names that both models share
"""
