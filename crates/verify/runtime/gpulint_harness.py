"""What every Python harness of `gpulint verify` shares. A harness also runs by itself, with nothing counted."""

import ctypes
import gc
import importlib
import inspect
import os
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

VARIANT = int(sys.argv[1]) if len(sys.argv) > 1 else 0
_process = ctypes.CDLL(None)
_traced = hasattr(_process, "gpulint_census")
_kept: list[object] = []
_made: dict[str, int] = {}
_round = 0
#: Set to give each round new streams, queues and sizes, and to keep no argument or result.
fresh_keys = False


def say(key: str, text: object) -> None:
    """Prints a fact for the verdict."""
    print(f"\ngpulint {key}: {' '.join(str(text).split())}", file=sys.stderr, flush=True)


def give_up(key: str, reason: object) -> NoReturn:
    say(key, reason)
    os._exit(3)


def arm(on: bool) -> None:
    """Forced failures strike only while this is on."""
    if _traced:
        _process.gpulint_arm(int(on))


def project(root: str) -> Path:
    """The copy of the sources beside an emitted harness, or else the project itself."""
    copy = Path(__file__).resolve().parent / "source"
    return copy if copy.is_dir() else Path(root)


def load(file: Path) -> types.ModuleType:
    arm(False)
    folder, names = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (folder / "__init__.py").exists():
        folder, names = folder.parent, [folder.name, *names]
    sys.path.insert(0, str(folder))
    try:
        if all(name.isidentifier() for name in names):
            return importlib.import_module(".".join(names))
        module = sys.modules["under_test"] = types.ModuleType("under_test")
        module.__file__ = str(file)
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        give_up("unavailable", f"{file.name} cannot be imported ({error!r}); install what it needs, or pass --python")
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


def start_cuda() -> ctypes.CDLL:
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        give_up("unavailable", "CUDA did not start")
    driver.cuCtxSetCurrent(context)
    return driver


def raw_handle(function: str, *arguments: object) -> int:
    if function not in _made or (fresh_keys and "Stream" in function):
        handle = ctypes.c_uint64()
        getattr(start_cuda(), function)(ctypes.byref(handle), *arguments)
        _made[function] = handle.value
    return _made[function]


def _queue() -> object:
    if "dpctl" in sys.modules:
        return sys.modules["dpctl"].SyclQueue()
    opencl = importlib.import_module("pyopencl")
    return opencl.CommandQueue(opencl.create_some_context(interactive=False))


def _callback(*arguments: Any, **_: object) -> object:
    """Does the least work that gives an event, if it is handed a queue."""
    queues = [argument for argument in arguments if hasattr(argument, "submit_barrier")]
    return queues[0].submit_barrier() if queues else None


def _argument(name: str, annotation: Any, called: Sequence[str]) -> object:
    def mentions(*parts: str) -> bool:
        return any(part in name.lower() for part in parts)

    if name in called:
        return _callback
    if annotation is bool:
        return bool(VARIANT % 2)
    if annotation is not inspect.Parameter.empty and inspect.isclass(annotation) and annotation is not int:
        return build(annotation)
    if name == "q" or mentions("queue"):
        return _queue()
    if mentions("stream"):
        cupy = sys.modules.get("cupy")
        return cupy.cuda.Stream() if cupy and annotation is not int else raw_handle("cuStreamCreate", 0)
    if mentions("event"):
        return raw_handle("cuEventCreate", 0)
    if mentions("ptr", "addr", "dst", "src", "buf") and not mentions("size", "len", "bytes"):
        return raw_handle("cuMemAllocManaged", ctypes.c_size_t(4 << 20), 1)
    if mentions("dev", "_id", "index", "rank", "offset", "flag"):
        return 0
    return (256 if VARIANT % 2 else 64) + (_round if fresh_keys else 0)


def call(function: Callable[..., Any], called: Sequence[str] = ()) -> Any:
    """Calls it with made-up arguments. `called` names the parameters that it calls."""
    arm(False)
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    needed = [p for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    values = [(p, _argument(p.name, p.annotation, called)) for p in needed]
    arm(True)
    result = function(
        *(value for p, value in values if p.kind is not p.KEYWORD_ONLY),
        **{p.name: value for p, value in values if p.kind is p.KEYWORD_ONLY},
    )
    if inspect.iscoroutine(result):
        result = importlib.import_module("asyncio").run(result)
    if not fresh_keys:
        _kept.append((values, result))
    return result


def build(kind: type) -> Any:
    return call(kind)


def drop_kept() -> None:
    _kept.clear()


def _reachable(module: types.ModuleType) -> Iterator[int]:
    """The numbers and pointers that the module, the arguments and the results lead to."""
    package = module.__name__.partition(".")[0]
    modules = [vars(other) for name, other in list(sys.modules.items()) if name.partition(".")[0] == package]
    pending: list[Any] = [_kept, *modules]
    seen: dict[int, object] = {}
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, (str, bytes, float, types.ModuleType, types.CodeType)):
            continue
        seen[id(item)] = item
        if isinstance(item, (type, types.FunctionType)) and str(item.__module__).partition(".")[0] != package:
            continue
        if isinstance(item, int):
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


def _after_round(module: types.ModuleType | None, number: int, count: int) -> None:
    if _traced and number % count == 0:
        _process.gpulint_census([b"start", b"half", b"end"][number // count], *_words(module))


def _finish() -> None:
    if "dpctl" in sys.modules:
        device = sys.modules["dpctl"].select_default_device()
        say("device", f"{device.name} (dpctl, {device.backend.name})")
    say("finished", "yes")


def repeat(module: types.ModuleType, one_round: Callable[[], object], count: int, *, owned_once: bool) -> None:
    """Runs one round, `count` more and `count` more, and counts the handles after each part."""
    global _round
    for _round in range(2 * count + 1):
        try:
            one_round()
        except Exception as error:
            if _round == 0:
                traceback.print_exc()
            say("threw", repr(error))
        arm(False)
        if owned_once and _traced:
            _process.gpulint_keep(*_words(module))
        _after_round(module, _round, count)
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
