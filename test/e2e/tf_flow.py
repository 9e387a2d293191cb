"""Writes TensorFlow's branches and loops, in both generations."""


def function_of(g, types, build, result_types=None):
    f = g.function(*types)
    return f.returns(*build(f, *f.arguments), types=result_types or list(types))


def while_loop(g, inits, types, condition, body):
    """A While op, where `condition` and `body` take a function and its arguments."""
    test = function_of(g, types, lambda *a: [condition(*a)], [bool])
    step = function_of(g, types, body)
    return g.While(*inits, cond=test, body=step, T=types, results=len(types))


def frame(g, name, inits, condition, body):
    """TF1's loop. `body` takes a function that brings in a tensor, and the state."""

    def bring(x):
        return g.Enter(x, frame_name=name, is_constant=True)

    merges = [
        g.Merge(g.Enter(x, frame_name=name), f"{name}/next{i}", N=2)
        for i, x in enumerate(inits)
    ]
    goes_on = g.LoopCond(condition(bring, *merges))
    exits, state = zip(*(g.Switch(x, goes_on, results=2) for x in merges), strict=True)
    for i, x in enumerate(body(bring, *map(g.Identity, state))):
        g.NextIteration(x, name=f"{name}/next{i}")
    return [g.Exit(x) for x in exits]


def cond(g, predicate, x, on_true, on_false):
    """TF1's branch."""
    false, true = g.Switch(x, g.Identity(predicate), results=2)
    return g.Merge(on_false(false), on_true(true), N=2)
