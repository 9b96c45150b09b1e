"""Runs a source and a target on the same inputs, and judges whether they agree.

Terms
    side       One of the two models, ready to run: the source, which is right by definition, or the target.
    key        A tensor's name on both sides: `in/<name>`, `out/<name>` or `inner/<the source's tensor>`.
    place      Where a side keeps a key: under which name, and in which layout. It is unsettled until values tell.
    step       One node or layer of a side.
    span       The steps that compute a key from the nearest keys before it.
    case       One set of inputs (`given`), with the source's results (`wanted`). The target's results are `actual`.
    error      The largest difference between two tensors, as a share of the largest wanted value.
    guard      An inner tensor that is compared along with an output that could hide its errors, as a softmax does.
    nudge      To move inputs by as little as rounding does, to see how far the source's own results then move.

Start at `judge`, or at `records` where a `record_file` stands in for the source. Then, in the order of the work:

    Setting up   runners/     run a model in its framework, within the `deadline`
                 sides        give a runner's tensors their keys; `flow` and `ops` know its graph
                 ports        match the inputs and outputs of another tool's file
                 pairing      match inner tensors by origin or name; `guessing`, by value; `layouts`, in any layout
    Judging      trial        try case after case, and give the verdict
                 inputs       make the cases, from `shapes` and `values`
                 guards       choose the inner tensors to compare
                 comparison   run the target on a case; `compare` measures one tensor's error
                 evidence     keep the worst errors, and note what was seen to depend on the inputs
                 shipping     run the target once more, as its users will
    Explaining   trace        tap both sides at every key
                 locate       tell a wrong layer from drift and from `rounding`
                 faults       name the layer; `causes` reads the pattern of its error
"""
