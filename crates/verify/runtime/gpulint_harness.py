"""What every Python harness of `gpulint verify` shares. A harness also runs by itself, with nothing counted."""

import contextlib
import ctypes
import dis
import enum
import gc
import importlib
import importlib.machinery
import inspect
import itertools
import re
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gpulint_values as values
from gpulint_trial import CHOICES, VARIANT, give_up, is_chosen, say
from gpulint_values import start_cuda

__all__ = ["VARIANT", "is_chosen", "say", "start_cuda"]

_process = ctypes.CDLL(None)
_traced = hasattr(_process, "gpulint_census")
_kept: list[object] = []
#: This round's latest arguments by name, and the latest result, for a clean-up to be given.
_given: dict[str, object] = {}
_RESULT = "the result"
_threads_before = {threading.current_thread()}
_importing = False
_line = 0
#: Called when a line of the function under test has run.
_after_line: Callable[[], None] | None = None


def arm(on: bool) -> None:
    """Forced failures strike only while this is on."""
    if _traced:
        _process.gpulint_arm(int(on))


def project(root: str) -> Path:
    """The copy of the sources beside an emitted harness, or else the project itself."""
    copy = Path(__file__).resolve().parent / "source"
    return copy if copy.is_dir() else Path(root)


class _Absent(types.ModuleType):
    """A module that is not installed, or a name in one. It lets an import finish, and ends any run that uses it."""

    __path__: Sequence[str] = ()  # type: ignore[assignment]

    def __getattr__(self, name: str) -> "_Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return self(name=name)

    def __call__(self, *_: object, name: object = "", **__: object) -> "_Absent":
        if not _importing:
            give_up("stuck", f"it uses `{self.__name__}`, which is not installed; install it, or pass --python")
        return _Absent(f"{self.__name__}.{name}" if name else self.__name__)

    __getitem__ = __or__ = __ror__ = __call__

    def __mro_entries__(self, _: object) -> tuple[type, ...]:
        return (type("Absent", (), {"__new__": lambda *_, **__: self()}),)


def load(file: Path) -> types.ModuleType:
    global _importing
    arm(False)
    folder, names = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (folder / "__init__.py").exists():
        folder, names = folder.parent, [folder.name, *names]
    sys.path.insert(0, str(folder))
    _importing, first_error = True, None
    for _ in range(40):
        try:
            module = _import(file, names)
        except Exception as error:
            first_error = first_error or error
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            if not missing or missing in sys.modules:
                break
            sys.modules[missing] = _Absent(missing)
            sys.modules[missing].__spec__ = importlib.machinery.ModuleSpec(missing, None)
            say("assumed", f"`{missing.partition('.')[0]}`, which is not all installed, ends any run that uses it")
        else:
            _importing = False
            return module
    give_up("unavailable", f"{file.name} cannot be imported ({first_error!r}); install what it needs, or pass --python")


def _import(file: Path, names: list[str]) -> types.ModuleType:
    if all(name.isidentifier() for name in names):
        return importlib.import_module(".".join(names))
    module = sys.modules["under_test"] = types.ModuleType("under_test")
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def watch(file: Path, first: int, last: int) -> None:
    """Says when one of these lines runs."""

    def on_line(frame: types.FrameType, _event: str, _value: object) -> Any:
        if first <= frame.f_lineno <= last:
            say("reached", frame.f_lineno)
            sys.settrace(None)
            return None
        return on_line

    say("watching", file.name)
    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename == str(file) else None)


def follow(file: Path, first: int, last: int) -> None:
    """Reports the lines that each call of the function on these lines runs."""

    def on_call(frame: types.FrameType, _event: str, _value: object) -> Any:
        code = frame.f_code
        if code.co_filename != str(file) or not first <= code.co_firstlineno <= last or code.co_name.startswith("<"):
            return None
        lines: dict[int, None] = {}
        raised = 0

        def on_event(frame: types.FrameType, event: str, _value: object) -> Any:
            global _line
            nonlocal raised
            if _after_line and event in ("line", "return"):
                _after_line()
            if event == "line":
                _line = frame.f_lineno
                say("at", _line)
                lines[_line] = lines.pop(_line, None)
            elif event == "exception":
                raised = frame.f_lineno
            elif event == "return":
                returns = dis.opname[code.co_code[frame.f_lasti]].startswith(("RETURN", "YIELD"))
                # 0 stands for the function's end.
                ending = 0 if returns else raised
                say("path", " ".join(map(str, ["returned" if returns else "threw", *lines, ending])))
            return on_event

        return on_event

    sys.settrace(on_call)


def _replace(name: str, wrap: Callable[[Any], object], *packages: str) -> None:
    """Replaces a function in these packages, and wherever it has been imported by name."""
    modules = [(key, vars(it)) for key, it in list(sys.modules.items()) if isinstance(it, types.ModuleType)]
    real = [names[name] for key, names in modules if key.startswith(packages) and callable(names.get(name))]
    for _, names in modules:
        if any(names.get(name) is it for it in real):
            names[name] = wrap(names[name])


def choose_code(api: str) -> None:
    """Lets a forced failure of a call of cuda.bindings give the error that the code looks for."""

    def wrap(real: Any) -> object:
        def stand_in(*arguments: object, **keywords: object) -> object:
            status, *rest = real(*arguments, **keywords)
            if not status:
                return (status, *rest)
            caller = sys._getframe(1)
            helpers = [it.__code__ for it in caller.f_globals.values() if isinstance(it, types.FunctionType)]
            names = {name for code in [caller.f_code, *helpers] for name in code.co_names}
            for code in type(status):
                if code and code.name in names:
                    say("try", f"{_line} #code={int(code)}")
            status = type(status)(int(CHOICES.get("#code", status)))
            say("code", int(status))
            return (status, *rest)

        return stand_in

    _replace(api, wrap, "cuda.")


def scale_device() -> None:
    """Makes the device seem `VARIANT` times its size."""

    class Properties:
        def __init__(self, real: object) -> None:
            self.real = real

        def __getattr__(self, name: str) -> object:
            value = getattr(self.real, name)
            return value * VARIANT if name in ("total_memory", "totalGlobalMem") else value

    def scaled(value: Any) -> object:
        if isinstance(value, tuple):
            return tuple(map(scaled, value))
        if isinstance(value, dict):
            return {**value, "totalGlobalMem": value["totalGlobalMem"] * VARIANT}
        if isinstance(value, int):
            return value if isinstance(value, enum.Enum) else value * VARIANT
        return Properties(value)

    def wrap(real: Any) -> object:
        def stand_in(*arguments: object, **keywords: object) -> object:
            say("scaled", "yes")
            return scaled(real(*arguments, **keywords))

        return stand_in

    for name in ("cudaMemGetInfo", "cuMemGetInfo", "cuDeviceTotalMem", "cudaGetDeviceProperties"):
        _replace(name, wrap, "cuda.")
    for name in ("memGetInfo", "getDeviceProperties"):
        _replace(name, wrap, "cupy.")
    for name in ("mem_get_info", "get_device_properties"):
        _replace(name, wrap, "torch.cuda")


def use_fresh_keys() -> None:
    """Gives each round new streams, queues and sizes, and keeps no argument or result."""
    values.fresh_keys = True


def call(function: Callable[..., Any], called: Sequence[str] = (), *, cleans_up: bool = False) -> Any:
    """Calls it with made-up arguments. `called` names the parameters that it calls."""
    arm(False)
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    given: dict[str, object] = {}
    others: list[str] = []
    results = _given.get(_RESULT)
    unused = list(results) if isinstance(results, tuple) and len(parameters) > 1 else [results] * (results is not None)
    for it in parameters:
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            continue
        for bound in values.use_of(function, it.name).bounds if values.round_number == 0 else ():
            for value in (bound + 1, bound, bound - 1):
                say("try", f"0 {it.name}={value}")
        if cleans_up and it.default is it.empty and (it.name in _given or unused):
            given[it.name] = _given[it.name] if it.name in _given else unused.pop(0)
        elif it.default is it.empty or it.name in CHOICES:
            given[it.name], kinds = values.argument(function, it, called, build)
            others += [f"{it.name}={kind}" for kind in kinds]
    positional = [given[it.name] for it in parameters if it.kind is it.POSITIONAL_ONLY and it.name in given]
    keywords = {it.name: given[it.name] for it in parameters if it.kind is not it.POSITIONAL_ONLY and it.name in given}
    if not values.fresh_keys:
        _given.update(given)
        _kept.append(given)
    arm(True)
    try:
        result = function(*positional, **keywords)
        if inspect.iscoroutine(result):
            result = importlib.import_module("asyncio").run(result)
        elif inspect.isgenerator(result):
            result = list(itertools.islice(result, 1000))
        elif isinstance(result, contextlib._GeneratorContextManager):
            with result:
                pass
    except Exception as error:
        # A complaint about shapes names the one that it wanted.
        sizes = re.findall(r"\((\d+),?\)", str(error)) if "#shape" not in CHOICES else []
        shapes = [f"#shape={size}" for size in sizes[:1] if 0 < int(size) <= 1 << 26]
        general = [f"#all={kind}" for kind in values.data_kinds()] + [f"#dimensions={it}" for it in (1, 4)]
        for choice in shapes + others + general:
            say("try", f"{_line} {choice}")
        raise
    if not values.fresh_keys:
        _given[_RESULT] = result
        _kept.append(result)
    if values.round_number == 0 and not cleans_up:
        say("result", int(result) if isinstance(result, int) and -2 < result < 1000 else type(result).__name__)
    return result


def clean_up(function: Callable[..., Any], called: Sequence[str] = ()) -> Any:
    """Calls it with what its set-up was given, and gave."""
    return call(function, called, cleans_up=True)


def build(kind: type) -> Any:
    return call(kind)


def drop_kept() -> None:
    _kept.clear()
    _given.clear()


def _reachable(module: types.ModuleType) -> Iterator[int]:
    """The numbers and pointers that the module, the arguments and the results lead to."""
    package = module.__name__.partition(".")[0]
    modules = [vars(other) for name, other in list(sys.modules.items()) if name.partition(".")[0] == package]
    pending: list[Any] = [_kept, values.handed_over, *modules]
    seen: dict[int, object] = {}
    # The address is inside C++, and keeps the allocator's segment.
    tensor: Any = vars(sys.modules["torch"]).get("Tensor", ()) if "torch" in sys.modules else ()
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, (str, bytes, float, types.ModuleType, types.CodeType)):
            continue
        seen[id(item)] = item
        if isinstance(item, (type, types.FunctionType)) and str(item.__module__).partition(".")[0] != package:
            continue
        if type(item).__module__ == "numpy" and getattr(item, "itemsize", 0) == 8 and item.dtype.kind in "iu":
            yield from (int(word) % 2**64 for word in item.flat[:4096])
        elif isinstance(item, tensor) and item.layout is sys.modules["torch"].strided:
            yield item.data_ptr()
        elif isinstance(item, int):
            yield item % 2**64
        elif isinstance(item, (ctypes._SimpleCData, ctypes._Pointer, ctypes.Array, ctypes.Structure)):
            yield from (ctypes.c_uint64 * (ctypes.sizeof(item) // 8)).from_address(ctypes.addressof(item))
        elif type(item).__module__ != "builtins" and not isinstance(item, type):
            # An extension type keeps its handle in the object itself.
            yield from (ctypes.c_uint64 * (type(item).__basicsize__ // 8)).from_address(id(item))
        pending.extend(gc.get_referents(item))


def _words(module: types.ModuleType | None) -> tuple[Any, ctypes.c_size_t]:
    gc.collect()
    words = list(_reachable(module)) if module else []
    return (ctypes.c_uint64 * len(words))(*words), ctypes.c_size_t(len(words))


def _settle() -> int:
    """Lets queued work and threads release what they were given. Says how many threads have still not ended."""
    values.synchronize()
    deadline = time.monotonic() + 2
    for thread in set(threading.enumerate()) - _threads_before:
        if not isinstance(thread, threading._DummyThread):  # type: ignore[attr-defined]
            thread.join(max(deadline - time.monotonic(), 0))
    return len(set(threading.enumerate()) - _threads_before)


def _after_round(module: types.ModuleType | None, number: int, count: int) -> None:
    if _traced and number % count == 0:
        label = ["start", "half", "end"][number // count]
        say("pending", f"{label} {_settle()}")
        _process.gpulint_census(label.encode(), *_words(module))


def _finish() -> None:
    if "dpctl" in sys.modules:
        device = sys.modules["dpctl"].select_default_device()
        say("device", f"{device.name} (dpctl, {device.backend.name})")
    say("finished", "yes")


def _attempt(one_round: Callable[[], object]) -> None:
    try:
        one_round()
    except Exception as error:
        if values.round_number == 0:
            traceback.print_exc()
            say("threw", repr(error)[:300])
            say("raised", f"{_line} {type(error).__name__}")
    arm(False)


def run_once(one_round: Callable[[], object]) -> None:
    _attempt(one_round)
    _finish()


def race(one_round: Callable[[], object], *, back_to_back: bool) -> None:
    """The first round may spend so long on loading that the tracer lets its work go."""
    for number in range(3):
        values.round_number = number
        _attempt(one_round)
        if not back_to_back or number == 2:
            values.synchronize()
    _finish()


def _context_state() -> dict[str, object]:
    """Each part of the thread's state, under the words for its having changed."""
    driver, top, contexts = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), []
    # The driver shows only the top of the stack.
    while not driver.cuCtxGetCurrent(ctypes.byref(top)) and top and not driver.cuCtxPopCurrent_v2(ctypes.byref(top)):
        contexts.append(top.value)
    for context in reversed(contexts):
        driver.cuCtxPushCurrent_v2(ctypes.c_void_p(context))
    state: dict[str, object] = {"the thread's contexts were not as before": contexts}
    if cuda := getattr(sys.modules.get("torch"), "cuda", None):
        state["the stream was still being captured"] = cuda.is_current_stream_capturing()
        state["another stream was current"] = cuda.current_stream().cuda_stream
    return state


def check_restored(one_round: Callable[[], object], first: int, last: int) -> None:
    """Says what these lines change of the thread's state, and what of that is left changed."""
    global _after_line
    # The tracer knows that CUDA has started only once a handle is made.
    start_cuda().cuEventCreate(ctypes.byref(ctypes.c_void_p()), 0)
    before, changed = _context_state(), set[str]()

    def look() -> None:
        if first <= _line <= last:
            changed.update(part for part, value in _context_state().items() if value != before.get(part, value))

    _after_line = look
    _attempt(one_round)
    after = _context_state()
    for part in sorted(changed):
        say("changed", part)
        if after[part] != before[part]:
            say("unrestored", part)
    _finish()


def repeat(module: types.ModuleType, one_round: Callable[[], object], count: int, *, owned_once: bool) -> None:
    """Runs one round, `count` more and `count` more, and counts the handles after each part."""
    count = int(CHOICES.get("#rounds", count))
    _threads_before.update(threading.enumerate())
    for number in range(2 * count + 1):
        values.round_number = number
        _given.clear()
        _attempt(one_round)
        if owned_once and _traced:
            _process.gpulint_keep(*_words(module))
        _after_round(module, number, count)
    _finish()


def on_threads(count: int, work: Callable[[], object]) -> None:
    barrier = threading.Barrier(count)

    def run() -> None:
        barrier.wait()
        work()

    threads = [threading.Thread(target=run) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def repeat_test(root: Path, test: str, count: int) -> None:
    """Runs a test under pytest, with the project's fixtures and hooks, as `repeat` runs a function."""
    count = int(CHOICES.get("#rounds", count))
    try:
        pytest = importlib.import_module("pytest")
    except ImportError:
        give_up("unavailable", "pytest is not installed; install it, or pass --python")

    class Rounds:
        def pytest_runtestloop(self, session: Any) -> bool:
            if not session.items:
                give_up("unavailable", "pytest collected no test; install what it imports, or pass --python")
            for number in range(2 * count + 1):
                item, following = (session.items[(number + i) % len(session.items)] for i in (0, 1))
                item.ihook.pytest_runtest_protocol(item=item, nextitem=None if following is item else following)
                _after_round(None, number, count)
            _finish()
            return True

    options = ["-q", "-s", "-p", "no:cacheprovider", "-o", "addopts=", "--rootdir", str(root)]
    pytest.main([*options, str(root / test)], plugins=[Rounds()])
