"""The rules for branches, loops, sizes from data, variables and derivatives."""

import contextlib
from dataclasses import replace

import numpy as np
from ir_model import FLOATS, Size, Value, signature, size_of, spell
from ir_ops import rounding
from random_case import depends_on_data
from random_layers import LayerRules

MAX_DEPTH = 2
MAX_TRIPS = 3
# kiln-check-graph takes any other refusal for a fault of the graph.
PURPOSE = "{0} fails on purpose"


def names(values):
    return ", ".join(map(str, values))


def types(values):
    return ", ".join(value.type for value in values)


def with_size(shape, axis, size):
    return (*shape[:axis], size_of(size), *shape[axis + 1 :])


class FlowRules(LayerRules):
    def __init__(self, seed, call_count):
        super().__init__(seed, call_count)
        # What a region's body grows by, until the cost is `budget` and after that.
        self.inner_rules, self.fusing_rules, self.budget = [], [], 0
        self.has_gradients = False
        self.states = {}
        # The values of regions that have ended.
        self.hidden = set()
        self.serial = 0

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    # Sizes from data

    def count_true(self, x, axes):
        mask = x if x.dtype == "i1" else self.compare("gt", x, self.partner(x))
        ones = self.convert(mask, "i64")
        return ones, self.reduce("add", ones, axes) if axes else ones

    def small_number(self, x):
        """An i64 from 0 to MAX_TRIPS, which mostly differs from call to call."""
        if self.chance(0.6) or not self.is_decisive(x):
            return self.integers(0, MAX_TRIPS, [])
        _, total = self.count_true(x, list(range(x.rank)))
        return self.elementwise("and", [total, self.splat("i64", [], MAX_TRIPS)])

    def condition(self, x):
        if self.symbols and self.chance(0.2):
            number = self.emit(f"size {self.choose(self.symbols)} : ", "i64", [])
            return self.compare("lt", number, self.splat("i64", [], 4))
        if self.chance(0.5):
            return self.source("i1", [])
        return self.compare("lt", self.small_number(x), self.splat("i64", [], 2))

    def bind(self, number, largest):
        size = Size(self.fresh("s"), largest, 0)
        self.lines.append(f'kiln.bind "{size}" = {number} : {number.type}')
        self.symbols.append(size)
        return size

    def grow_bind(self, x):
        axis = self.between(0, x.rank)
        if axis == x.rank:
            size = self.bind(self.small_number(x), MAX_TRIPS)
            return self.broadcast(x, [size, *x.shape], [0])
        size = self.bind(self.integers(-1, 19, []), 19).at_most(x.shape[axis])
        return self.cut(x, with_size(x.shape, axis, size))

    def grow_compress(self, x):
        """Keeps the slices that a mask selects, as importers spell it."""
        if x.rank == 0:
            return None
        axis = self.between(0, x.rank - 1)
        ones, total = self.count_true(self.source("i1", [x.shape[axis]]), [0])
        size = self.bind(total, x.shape[axis].value)
        text = f"argsort {ones} descending : {ones.type} -> "
        order = self.emit(text, "i64", ones.shape)
        return self.gather(x, self.cut(order, [size]), axis, 0)

    # Regions

    @contextlib.contextmanager
    def region(self, arguments=()):
        """Gives a list for the values to yield."""
        if arguments:
            declared = ", ".join(f"{x}: {x.type}" for x in arguments)
            self.lines.append(f"^body({declared}):")
        outer = self.live, self.unread, self.symbols, set(self.values)
        self.live, self.unread = [*self.live, *arguments], {}
        self.symbols = list(self.symbols)
        for x in arguments:
            self.record(x, "", 0)
        self.depth += 1
        yielded = []
        yield yielded
        self.lines.append(f"kiln.yield {names(yielded)} : {types(yielded)}")
        self.depth -= 1
        self.live, self.unread, self.symbols, known = outer
        self.hidden |= set(self.values) - known

    def begin_op(self):
        """Holds a line for an op whose results follow from its regions."""
        self.lines.append("")
        return len(self.lines) - 1

    def end_op(self, start, text, operands, kinds, binds=(), cost=1):
        """Gives results like `kinds`. An op with no regions passes no `start`."""
        at = len(self.lines) if start is None else start
        results = [replace(y, name=f"v{at}_{i}") for i, y in enumerate(kinds)]
        if binds:
            text += " binds " + spell(f'"{size}"' for size in binds)
        head = (
            f"{names(results)} = kiln.{text} : {signature(*operands)}({types(results)})"
        )
        if start is None:
            self.lines.append(f'{head} loc("v{at}")')
        else:
            self.lines[start] = head + " {"
            self.lines.append(f'}} loc("v{at}")')
        for y in results:
            self.record(y, " ".join([text, *self.lines[at + 1 :]]), cost / len(results))
        return results

    def give_one(self, results):
        """Makes all of `results` live, and gives the first."""
        for y in results[1:]:
            self.keep(y)
        return results[0]

    def wander(self, x):
        """Grows a few steps from `x`, and gives where that ends."""
        for _ in range(self.choose([0, 1, 1, 2, 2, 3])):
            rules = self.inner_rules if self.cost < self.budget else self.fusing_rules
            x = self.step(rules, x) or x
        return x

    def fit(self, y, like):
        """A value of the type and bound of `like`, which depends on `y`."""
        y = y if y.dtype == like.dtype else self.cast(y, like.dtype)
        if y.shape != like.shape:
            combiner = "max" if y.dtype == "i1" else "add"
            y = self.reduce(combiner, y, list(range(y.rank))) if y.rank else y
            y = self.broadcast(self.shrink(y), like.shape, range(like.rank))
            y = self.arithmetic(combiner, like, y)
        return self.shrink(y, max(like.bound, 1))

    def companions(self, x):
        """`x`, and others to pass through a region with it."""
        others = self.alike(x) * 3 + self.live[-4:]
        return [x, *(self.choose(others) for _ in range(self.choose([0, 0, 1, 2])))]

    def follow(self, starts):
        """The next value of each: a new one, or any that is at hand."""
        return [
            self.choose([x, *self.alike(x)])
            if i and self.chance(0.6)
            else self.fit(self.wander(x), x)
            for i, x in enumerate(starts)
        ]

    def unknown(self, x, name=""):
        """A value like `x`, of which nothing else is known."""
        bound = max(x.bound, 1) * (x.dtype in FLOATS)
        return Value(name, x.dtype, x.shape, bound, x.error)

    def resize(self, x, axis):
        """Adds a slice along `axis`, or takes one away."""
        if self.chance(0.7):
            part = self.source(x.dtype, with_size(x.shape, axis, 1))
            return self.concat([x, part][:: self.choose([1, -1])], axis)
        return self.cut(x, with_size(x.shape, axis, (x.shape[axis] - 1).at_least(0)))

    def grow_if(self, x):
        if self.depth == MAX_DEPTH:
            return None
        condition, starts = self.condition(x), self.companions(x)
        axis = self.between(0, x.rank - 1) if x.rank and self.chance(0.3) else None
        start = self.begin_op()
        for is_last in False, True:
            with self.region() as yielded:
                yielded += self.follow(starts)
                if axis is not None and self.chance(0.6):
                    yielded[0] = self.resize(yielded[0], axis)
            self.lines += ["} else {"] * (not is_last)
        kinds, binds = list(map(self.unknown, starts)), []
        if axis is not None:
            binds = [Size(self.fresh("s"), x.shape[axis].value + 1, 0)]
            kinds[0] = replace(kinds[0], shape=with_size(x.shape, axis, binds[0]))
        return self.give_one(
            self.end_op(start, f"if {condition}", [condition], kinds, binds)
        )

    def carry(self, inits, trips):
        """The arguments and results of a loop, the symbols that they bind, and
        the axis of the first whose size changes, if one does."""
        arguments = [self.unknown(x, self.fresh("a")) for x in inits]
        kinds, x = list(arguments), inits[0]
        # A gradient through such a loop is refused.
        if x.rank == 0 or self.has_gradients or self.chance(0.7):
            return arguments, kinds, [], None
        axis = self.between(0, x.rank - 1)
        binds = [Size(self.fresh("s"), x.shape[axis].value + trips, 0) for _ in "ab"]
        for values, size in zip([arguments, kinds], binds, strict=True):
            values[0] = replace(values[0], shape=with_size(x.shape, axis, size))
        return arguments, kinds, binds, axis

    def follow_carried(self, arguments, axis):
        values = self.follow(arguments)
        if axis is not None:
            values[0] = self.resize(values[0], axis)
        return values

    def grow_while(self, x):
        if self.depth == MAX_DEPTH:
            return None
        inits, trips = self.companions(x), self.small_number(x)
        zero = self.splat("i64", [], 0)
        operands = [self.compare("lt", zero, trips), *inits, zero]
        arguments, kinds, binds, axis = self.carry(inits, MAX_TRIPS)
        counter, start = self.unknown(zero, self.fresh("a")), self.begin_op()
        with self.region([*arguments, counter]) as yielded:
            values = self.follow_carried(arguments, axis)
            done = self.with_number("add", counter, 1)
            yielded += [self.compare("lt", done, trips), *values, done]
        text = f"while {operands[0]} carry({names(operands[1:])})"
        results = self.end_op(start, text, operands, [*kinds, counter], binds, cost=2)
        return self.give_one(results if self.chance(0.2) else results[:-1])

    def grow_scan(self, x):
        if self.depth == MAX_DEPTH:
            return None
        if x.rank and x.shape[0].value <= (4 if self.depth else 12):
            length, tables = x.shape[0], [x]
            inits = self.companions(self.source(x.dtype, x.shape[1:]))
        else:
            sizes = [size for size in self.symbols if size.value <= 5]
            length = self.choose([*sizes, *map(size_of, range(MAX_TRIPS + 1))])
            tables, inits = [], self.companions(x)
        arguments, kinds, binds, axis = self.carry(inits, length.value)
        rows = [replace(t, name=self.fresh("a"), shape=t.shape[1:]) for t in tables]
        start = self.begin_op()
        with self.region([*arguments, *rows]) as yielded:
            first = arguments[0]
            for row in rows:
                first = self.arithmetic(
                    "max" if x.dtype == "i1" else "add", first, self.fit(row, first)
                )
            first = self.shrink(first, arguments[0].bound)
            yielded += self.follow_carried([first, *arguments[1:]], axis)
            stacked = [
                y
                for y in [*yielded, *self.live[-3:]]
                if not depends_on_data(y.shape) and self.fits([length, *y.shape])
            ]
            if stacked and self.chance(0.7):
                yielded.append(y := self.choose(stacked))
                kinds.append(replace(y, shape=(length, *y.shape)))
        text = f"scan {length}{' reverse' * self.chance(0.3)}"
        text += f" carry({names(inits)}) over({names(tables)})"
        results = self.end_op(start, text, [*inits, *tables], kinds, binds)
        return self.give_one(results[:: self.choose([1, -1])])

    # Variables

    def variable(self, like):
        """The name of a variable of that type. Its floats stay within 1."""
        alike = [name for name, x in self.states.items() if x.type == like.type]
        if alike and self.chance(0.3 * len(alike)):
            return self.choose(alike)
        name = self.fresh("state")
        self.states[name] = like
        text = f"kiln.variable {'internal ' * self.chance(0.2)}@{name} : {like.type}"
        if self.chance(0.5):
            fill = 0.5 if like.dtype in FLOATS else self.between(0, 1)
            text += f" = dense<{fill}> : tensor<{like.dtype}>"
        else:
            self.weights[name] = (
                like.dtype,
                np.asarray(self.sample(like.dtype, like.shape)),
            )
        self.variables[name] = text
        return name

    def read(self, name):
        like = self.states[name]
        y = self.emit(f"read @{name} : ", like.dtype, like.shape, 1.0, like.error)
        self.parents[y.name] = [like.name]
        return y

    def write(self, name, x):
        x = self.states[name] = self.shrink(x)
        self.lines.append(f"kiln.write @{name}, {x} : {x.type}")
        self.cost += 0.5

    def fix_sizes(self, x):
        """A variable has constant sizes, so this sums along the others."""
        axes = [axis for axis, size in enumerate(x.shape) if not size.is_constant]
        return self.reduce("max" if x.dtype == "i1" else "add", x, axes) if axes else x

    def grow_read(self, x):
        if self.states:
            return self.read(self.choose(list(self.states)))

    def grow_write(self, x):
        """Gives what the variable held before."""
        x = self.fix_sizes(x)
        name = self.variable(x)
        before = self.read(name)
        self.write(name, x)
        return before

    def grow_update(self, x):
        x = self.shrink(self.fix_sizes(x))
        name = self.variable(x)
        op = "max" if x.dtype == "i1" else self.choose(["add", "sub", "mul"])
        y = self.arithmetic(op, self.read(name), x)
        self.write(name, y)
        return self.read(name) if self.chance(0.5) else y

    # Checks and C functions

    def grow_check(self, x):
        number = self.small_number(x)
        if self.is_made_by(number, "weight"):
            return None
        holds = self.compare("ne", number, self.splat("i64", [], self.choose([3, 4])))
        text = f'kiln.check {holds} else "{PURPOSE}" [{number}]'
        self.lines.append(f"{text} : {types([holds, number])}")
        return x

    def grow_require(self, x):
        sizes = [size for size in self.symbols if size.least < size.value]
        if not sizes:
            return None
        size = self.choose(sizes)
        test = self.choose([f"le {size}, {size.value}", f"gt {size}, {size.least}"])
        self.lines.append(f'kiln.require {test} else "{PURPOSE}" [{size}]')
        return x

    def grow_extern(self, x):
        operands = self.companions(x)[:2]
        if self.has_gradients:
            operands = [
                self.elementwise("stop_gradient", [y], y.bound, y.error)
                if y.dtype in FLOATS
                else y
                for y in operands
            ]
        text = f'extern "kiln_test_reverse"({names(operands)})'
        results = self.end_op(None, text, operands, operands)
        # It has no derivative, so nothing may ask for one by its operands.
        self.parents.update((y.name, []) for y in results)
        return self.give_one(results)

    # Derivatives

    def ancestors(self, y):
        """The floats in scope that `y` follows from, and the cost of all between."""
        seen, pending = {}, list(self.parents.get(y.name, []))
        while pending:
            name = pending.pop()
            if name not in seen and name in self.values:
                seen[name] = self.values[name]
                pending += self.parents.get(name, [])
        cost = sum(self.costs.get(name, 0) for name in [y.name, *seen])
        floats = [x for x in seen.values() if x.dtype in FLOATS]
        return [x for x in floats if x.name not in self.hidden], cost

    def derivative(self, y, is_forward):
        ancestors, cost = self.ancestors(y) if y.dtype in FLOATS else ([], 0)
        # Mostly by inputs and weights, which are the furthest back.
        leaves = [
            x for x in ancestors if x.name[0] == "x" or self.is_made_by(x, "weight")
        ]
        choices = leaves * 4 + ancestors + [x for x in ancestors if x in self.live] * 2
        if not leaves:
            return None
        wrt = [self.choose(choices) for _ in range(self.choose([1, 1, 2, 3]))]
        wrt = list(dict.fromkeys(wrt))
        if is_forward:
            along = [self.partner(x) for x in wrt]
            text = f"tangent of({y}) wrt({names(wrt)}) along({names(along)})"
            operands, kinds = [y, *wrt, *along], [y]
        else:
            seed = self.partner(y)
            text = f"gradient of({y}) seeds({seed}) wrt({names(wrt)})"
            operands, kinds = [y, seed, *wrt], wrt
        # This bound is a guess. If it is wrong, later ops may give NaN.
        kinds = [replace(x, bound=8, error=rounding(x.dtype, 8)) for x in kinds]
        return self.give_one(self.end_op(None, text, operands, kinds, cost=1.5 * cost))

    def grow_gradient(self, y):
        return self.derivative(y, is_forward=False)

    def grow_tangent(self, y):
        return self.derivative(y, is_forward=True)

    def grow_custom_gradient(self, x):
        if x.dtype not in FLOATS or self.depth == MAX_DEPTH:
            return None
        y = self.grow_math(x)
        seed, start = self.unknown(y, self.fresh("a")), self.begin_op()
        with self.region([seed]) as yielded:
            yielded.append(self.arithmetic("mul", seed, self.partner(y)))
        text = f"custom_gradient({y}) wrt({x})"
        return self.end_op(start, text, [y, x], [y], cost=0.3)[0]
