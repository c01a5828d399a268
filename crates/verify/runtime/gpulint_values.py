"""Made-up arguments for Python, chosen by annotation, by what the function does with each, and then by name.

Arrays, tensors, streams and queues are real, and come from the libraries that the code under test has imported.
"""

import ast
import ctypes
import dataclasses
import enum
import inspect
import re
import sys
import textwrap
import types
from collections.abc import Callable, Sequence
from typing import Any

from gpulint_trial import CHOICES, VARIANT, give_up

#: Set to give each round new streams, queues and sizes.
fresh_keys = False
round_number = 0
#: What callbacks were given, which they may have taken over.
handed_over: list[object] = []
_lasting: dict[str, Any] = {}
_COLUMNS = 64


def start_cuda() -> ctypes.CDLL:
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        give_up("unavailable", "CUDA did not start")
    driver.cuCtxSetCurrent(context)
    _lasting["driver"] = driver
    return driver


def _raw(function: str, *arguments: object) -> int:
    handle = ctypes.c_uint64()
    getattr(start_cuda(), function)(ctypes.byref(handle), *arguments)
    return handle.value


def _size() -> int:
    return int(CHOICES.get("#size", 32 if VARIANT % 2 else 64)) + (round_number if fresh_keys else 0)


def _shape() -> tuple[int, ...]:
    if "#shape" in CHOICES:
        return (int(CHOICES["#shape"]),)
    columns = min(_size(), _COLUMNS)
    return (_size(), columns, 4, 4)[: int(CHOICES.get("#dimensions", 2))]


def _context() -> Any:
    if "context" not in _lasting:
        _lasting["context"] = sys.modules["pyopencl"].create_some_context(interactive=False)
    return _lasting["context"]


def _callback(*arguments: Any, **keywords: object) -> object:
    """Does the least work that gives an event, if it is handed a queue."""
    queues = [argument for argument in arguments if hasattr(argument, "submit_barrier")]
    if not fresh_keys:
        handed_over.append((arguments, keywords))
    return queues[0].submit_barrier() if queues else None


def _core_stream(core: Any) -> object:
    device = core.Device()
    device.set_current()
    return device.create_stream()


@dataclasses.dataclass(frozen=True)
class Kind:
    name: str
    #: The module that the code must have imported, which `make` is given.
    module: str
    #: Patterns for an annotation, and for the parameter's name.
    annotation: str
    names: str
    make: Callable[[Any], object]


_DATA = (
    r"tensor|arr|batch|data|input|output|weight|bias|image|frame|host|grad|chunk|sample|matrix|vec|logit|token|"
    r"src|dst|buf|^[abkqtvwxyz]\d?$|^out$"
)
_STREAM, _EVENT, _QUEUE, _POINTER = r"stream|^s$", "event", r"queue|^q$", r"ptr|pointer|addr|dst|src|buf"
_KINDS = [
    Kind("a queue", "dpctl", "SyclQueue", _QUEUE, lambda it: it.SyclQueue()),
    Kind("an OpenCL queue", "pyopencl", "CommandQueue", _QUEUE, lambda it: it.CommandQueue(_context())),
    Kind("an OpenCL context", "pyopencl", "Context", "ctx|context", lambda _: _context()),
    Kind("a PyTorch stream", "torch", r"torch.*Stream|^Stream", _STREAM, lambda it: it.cuda.Stream()),
    Kind("a CuPy stream", "cupy", r"(cupy|cp).*Stream|^Stream", _STREAM, lambda it: it.cuda.Stream()),
    Kind("a Numba stream", "numba.cuda", "numba.*Stream", _STREAM, lambda it: it.stream()),
    Kind("a cuda.core stream", "cuda.core", "Stream", _STREAM, _core_stream),
    Kind("a raw stream", "sys", "cudaStream_t|CUstream", _STREAM, lambda _: _raw("cuStreamCreate", 0)),
    Kind("a PyTorch event", "torch", r"torch.*Event|^Event", _EVENT, lambda it: it.cuda.Event()),
    Kind("a CuPy event", "cupy", r"(cupy|cp).*Event|^Event", _EVENT, lambda it: it.cuda.Event()),
    Kind("a raw event", "sys", "cudaEvent_t|CUevent", _EVENT, lambda _: _raw("cuEventCreate", 0)),
    Kind("a tensor", "torch", "Tensor", _DATA, lambda it: it.ones(_shape(), device="cuda")),
    Kind("a host tensor", "torch", "Tensor", _DATA, lambda it: it.ones(_shape())),
    Kind("a CuPy array", "cupy", r"(cupy|cp)\.ndarray", _DATA, lambda it: it.ones(_shape(), "float32")),
    Kind("a dpnp array", "dpnp", "dpnp", _DATA, lambda it: it.ones(_shape())),
    Kind("an array", "numpy", "(?i)ndarray|ArrayLike", _DATA, lambda it: it.ones(_shape(), "float32")),
    Kind("a pointer", "sys", "CUdeviceptr", _POINTER, lambda _: _raw("cuMemAllocManaged", ctypes.c_size_t(4 << 20), 1)),
    Kind(
        "a layer",
        "torch",
        r"nn\..*Module",
        "model|module|layer|net",
        lambda it: it.nn.Linear(_COLUMNS, _COLUMNS).cuda(),
    ),
    Kind("a PyTorch type", "torch", "torch.dtype", "dtype", lambda it: it.float32),
    Kind("a NumPy type", "numpy", "(?i)dtype", "dtype", lambda it: it.dtype("float32")),
    Kind("a device", "torch", "torch.device", "^dev(ice)?$", lambda it: it.device("cuda", 0)),
    Kind("a shape", "sys", r"(?i)tuple\[int|Size\b", "shape|dims", lambda _: _shape()),
    Kind("a number", "sys", "^int$", "$^", lambda _: _size()),
    Kind("a fraction", "sys", "^float$", "$^", lambda _: 1.0),
    Kind("a string", "sys", "^str$", "name|path|mode|source|code|label", lambda _: f"harness{_size()}"),
    Kind("bytes", "sys", "^bytes|memoryview", "payload|blob|image", lambda _: bytes(_size())),
    Kind("a dictionary", "sys", "(?i)^(dict|mapping)", "$^", lambda _: {}),
    Kind("a function", "sys", "Callable", "$^", lambda _: _callback),
]
_LIST = "a list of: "
_COUNT = r"size|len|bytes|count|num|^n_|^n$"


def _make(name: str, parameter: str = "") -> object:
    if name.startswith(_LIST):
        return [_make(name.removeprefix(_LIST)) for _ in range(2)]
    kind = next(kind for kind in _KINDS if kind.name == name)
    # A cache for each stream is rightly filled once for one stream.
    lasts = kind.names in (_STREAM, _POINTER) and not (fresh_keys and kind.names == _STREAM)
    # In an experiment on queued work, each name stands for another stream.
    key = f"{name} {parameter}" if CHOICES.get("#in-flight") == "1" else name
    if not lasts or key not in _lasting:
        _lasting[key] = kind.make(sys.modules[kind.module])
    return _lasting[key] if lasts else _lasting.pop(key)


@dataclasses.dataclass
class Use:
    """What a function does with one parameter."""

    attributes: set[str] = dataclasses.field(default_factory=set)
    #: Its uses of each item, if it loops over the parameter.
    items: "Use | None" = None
    #: The numbers that it is compared with.
    bounds: set[int] = dataclasses.field(default_factory=set)


def use_of(function: Callable[..., Any], name: str) -> Use:
    function = inspect.unwrap(function.__init__ if inspect.isclass(function) else function)
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):
        return Use()
    return _use_in(tree, name, getattr(function, "__globals__", {}))


def _use_in(tree: ast.AST, name: str, constants: dict[str, Any], *, is_item: bool = False) -> Use:
    def is_it(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == name

    use = Use()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_it(node.value) and isinstance(node.ctx, ast.Load):
            use.attributes.add(node.attr)
        elif isinstance(node, ast.withitem) and is_it(node.context_expr):
            use.attributes.add("__enter__")
        elif (
            isinstance(node, ast.Call) and any(map(is_it, node.args)) and ast.unparse(node.func).endswith("from_numpy")
        ):
            use.attributes.add("__array_interface__")
        elif isinstance(node, ast.Subscript) and is_it(node.value):
            use.attributes.add("__getitem__")
        elif isinstance(node, (ast.For, ast.comprehension)) and is_it(node.iter):
            item = node.target.id if isinstance(node.target, ast.Name) and not is_item else ""
            use.items = _use_in(tree, item, {}, is_item=True)
        elif isinstance(node, ast.Compare) and any(map(is_it, ast.walk(node))):
            for side in [node.left, *node.comparators]:
                use.bounds.update(_constant(side, constants))
    return use


def _constant(node: ast.expr, constants: dict[str, Any]) -> list[int]:
    if not all(isinstance(it, (ast.Constant, ast.Name, ast.BinOp, ast.operator, ast.Load)) for it in ast.walk(node)):
        return []
    try:
        value = eval(compile(ast.Expression(node), "<bound>", "eval"), dict(constants))
    except Exception:
        return []
    return [value] if type(value) is int else []


def kinds_for(name: str, annotation: str, use: Use) -> list[str]:
    """Those that could do, likeliest first."""
    inner = re.match(r"(?i)(?:list|sequence|iterable|tuple)\[(?!int, )([^,\]]*)", annotation)
    if use.items is not None or inner:
        items = kinds_for(name.removesuffix("s"), inner[1] if inner else "", use.items or Use())
        return [_LIST + kind for kind in items]

    def fits(kind: Kind) -> bool:
        if kind.module not in sys.modules:
            return False
        try:
            example = _make(kind.name) if use.attributes else None
        except Exception:
            return False
        return all(hasattr(example, attribute) for attribute in use.attributes)

    def rank(kind: Kind) -> tuple[bool, bool, bool, bool]:
        is_named = bool(re.search(kind.names, name.lower())) and not re.search(_COUNT, name.lower())
        # An integer that is called a stream or a pointer must be a real one.
        is_raw = annotation == "int" and is_named and (kind.name.startswith("a raw") or kind.name == "a pointer")
        is_annotated = bool(annotation and re.search(kind.annotation, annotation))
        return is_raw, is_annotated, is_named, kind.name == CHOICES.get("#all", "a number")

    ranked = sorted(_KINDS, key=rank, reverse=True)
    return [kind.name for kind in ranked if fits(kind)]


def annotation_of(parameter: inspect.Parameter) -> str:
    written = parameter.annotation
    if written is parameter.empty:
        return ""
    text = written if isinstance(written, str) else inspect.formatannotation(written)
    return re.sub(r"^Optional\[(.*)\]$", r"\1", text.replace("typing.", "").replace("collections.abc.", "")).split(
        " | "
    )[0]


def argument(
    function: Callable[..., Any], parameter: inspect.Parameter, called: Sequence[str], build: Callable[[type], object]
) -> tuple[object, list[str]]:
    """A value for the parameter, and the other kinds to try if the function cannot use it."""
    name, annotation, chosen = parameter.name, annotation_of(parameter), CHOICES.get(parameter.name)
    if name in called:
        return _callback, []
    if chosen is not None and re.fullmatch(r"-?\d+", chosen):
        return bool(int(chosen)) if annotation == "bool" else int(chosen), []
    if chosen is not None and not any(chosen.removeprefix(_LIST) == kind.name for kind in _KINDS):
        return chosen, []
    if annotation == "bool":
        return bool(VARIANT % 2), []
    constants = getattr(inspect.unwrap(function.__init__ if inspect.isclass(function) else function), "__globals__", {})
    kind = parameter.annotation if inspect.isclass(parameter.annotation) else constants.get(annotation)
    is_known = any(re.search(it.annotation, annotation) for it in _KINDS if it.module in sys.modules)
    if annotation and inspect.isclass(kind) and not is_known:
        return next(iter(kind)) if issubclass(kind, enum.Enum) else build(kind), []

    use = use_of(function, name)
    kinds = kinds_for(name, annotation, use)
    if not kinds:
        # An object of no known type, such as a bag of settings.
        fields = {it: _first(it, kinds_for(it, "", Use())[0]) for it in use.attributes}
        return types.SimpleNamespace(**fields), []
    return _first(name, chosen or kinds[0]), [kind for kind in kinds[:4] if kind != (chosen or kinds[0])]


def _first(name: str, kind: str) -> object:
    is_zero = kind == "a number" and re.search("dev|_id|index|rank|offset|flag", name.lower())
    return 0 if is_zero else _make(kind, name)


def data_kinds() -> list[str]:
    """What any argument of no known type might be."""
    return [kind.name for kind in _KINDS if kind.names == _DATA and kind.module in sys.modules]


def synchronize() -> None:
    """Waits for the device's work."""
    if "driver" in _lasting:
        _lasting["driver"].cuCtxSynchronize()
