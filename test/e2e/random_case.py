"""A graph with all that it takes to check it: several calls, and its flags."""

import copy
import re
from collections import Counter

import numpy as np
from ir_model import Value, numpy_type, size_of
from ir_ops import Ops

# Values, variables, weights, open sizes, and sizes that depend on data.
NAMES = re.compile(r"%\w+|@\w+|\b[wns]\d+\b")
EFFECTS = ("kiln.write", "kiln.check", "kiln.require")
SIZE_FUNCTIONS = {"floordiv": int.__floordiv__, "min": min, "max": max}


def depends_on_data(shape):
    return any(re.search(r"\bs\d", size.text) for size in shape)


def find_start(lines, end):
    """The first line of the op whose last line is `end`."""
    start, depth = end, int(lines[end].startswith("}"))
    while depth:
        start -= 1
        depth += lines[start].startswith("}") - lines[start].endswith("{")
    return start


def find_defined(line):
    """The values and sizes that the op which starts with `line` defines."""
    results = line.partition(" = ")[0] if line.startswith("%") else ""
    return {*NAMES.findall(results), *re.findall(r'"(s\d+)"', line)}


class Case(Ops):
    """Each op is one of `lines`, and a region's ops lie between one that ends
    with a brace and one that starts with a brace.

    Each of `inputs` has an axis of calls first, and then the largest sizes.
    """

    def __init__(self, seed, call_count):
        super().__init__(seed)
        self.calls = [{} for _ in range(call_count)]
        self.values = {}
        # For kiln-check-graph.
        self.words = []
        # A pattern and its replacement, in the text that is compiled.
        self.planted = None

    def add_argument(self, value, draw=None):
        """`draw` makes an array of a shape."""
        shape = [len(self.calls), *(size.value for size in value.shape)]
        array = draw(shape) if draw else self.sample(value.dtype, shape)
        self.inputs[value.name] = np.asarray(array, numpy_type(value.dtype))
        self.arguments.append(value)
        self.values[value.name] = value
        return value

    def input(self, dtype, shape, draw=None):
        shape = declared = tuple(map(size_of, shape))
        # Sometimes a formula too, for a view whose rows are not adjacent.
        is_plain = all(size.text.isalnum() for size in shape)
        if depends_on_data(shape) or (not is_plain and self.random.random() < 0.3):
            declared = tuple(size_of(size.value) for size in shape)
        value = Value(f"x{len(self.arguments)}", dtype, declared, bound=1.0)
        self.add_argument(value, draw)
        return value if declared == shape else self.cut(value, shape)

    def weight(self, dtype, shape, draw=None):
        array = draw and draw([size_of(size).value for size in shape])
        return super().weight(dtype, shape, array)

    def copy(self):
        twin = copy.copy(self)
        for name, field in vars(self).items():
            if isinstance(field, list | dict | set):
                setattr(twin, name, field.copy())
        return twin

    def pruned(self):
        """A copy without what neither an output nor an effect needs."""
        needed, kept, end = set(), [], len(self.lines) - 1
        for y in self.outputs:
            needed.update(NAMES.findall(f"{y} {y.type}"))
        while end >= 0:
            line = self.lines[end]
            is_op = line.startswith(("%", "kiln.bind", "} loc")) and line[-1] != "{"
            start = find_start(self.lines, end) if is_op else end
            if (
                is_op
                and not find_defined(self.lines[start]) & needed
                and not any(x.startswith(EFFECTS) for x in self.lines[start:end])
            ):
                end = start - 1
                continue
            needed.update(NAMES.findall(line))
            kept.append(line)
            end -= 1

        twin = self.copy()
        twin.lines = kept[::-1]
        # The input xN is there to give the open size nN.
        twin.arguments = [
            x for x in self.arguments if {str(x), "n" + x.name[1:]} & needed
        ]
        twin.variables = {k: x for k, x in self.variables.items() if "@" + k in needed}
        twin.weights = {
            k: x for k, x in self.weights.items() if k in needed or k in twin.variables
        }
        text = twin.text()
        twin.words = [word for word in self.words if has_subject(word, text)]
        return twin

    def count_ops(self):
        """How often each op and each element type is in the part that matters."""
        case = self.pruned()
        text = "\n".join([*case.variables.values(), *case.lines])
        counts = Counter(re.findall(r"(?<!!)kiln\.(\w+)", text))
        return counts, Counter(set(re.findall(r"\], (\w+)>", text)))

    def feeds(self, call):
        sizes = SIZE_FUNCTIONS | self.calls[call]
        return {
            x.name: self.inputs[x.name][
                call, *(slice(eval(size.text, sizes)) for size in x.shape)
            ]
            for x in self.arguments
        }

    def save(self, folder):
        """Writes the files, and gives the arguments of kiln-check-graph."""
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.glob("call*.npz"):
            path.unlink()
        for call in range(len(self.calls)):
            np.savez(folder / f"call{call}.npz", **self.feeds(call))
        texts = {"model": self.text()}
        if self.planted:
            texts["planted"] = re.sub(*self.planted, texts["model"])
        for name, text in texts.items():
            (folder / f"{name}.mlir").write_text(text)
            self.save_weights(folder / f"{name}.safetensors")
        return [
            str(folder),
            *self.words,
            *["--compile=planted.mlir"] * bool(self.planted),
        ]


def has_subject(word, text):
    """Whether the model has the node or size that a flag names, if it names one."""
    flag, _, value = word.partition("=")
    name = value.partition("=")[0]
    if flag == "--place":
        if name == "*":
            return "loc(" in text
        return bool(re.search(rf'loc\("{name}"\)|kiln.(read|write) @{name}\b', text))
    return flag not in ("--dim", "--max-dim") or bool(re.search(rf"\b{name}\b", text))
