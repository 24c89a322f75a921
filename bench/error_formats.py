#!/usr/bin/env python3
"""Scores why on the errors that libraries can print: error_formats.py [-v] SOURCE_FOLDER...

Each folder is the source of NCCL, UCX, Open MPI or libfabric. Each distinct format in it is filled with plausible
values, gets the library's prefix, and is given to why as a log of its own. The shares say whether why found an error
and gave it a class, not whether the class is right. -v lists every line with its result.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from timing import BINARY

STRING = r'"(?:\\.|[^"\\\n])*"'
QUOTED = rf"{STRING}|'(?:\\.|[^'\\\n])+'"
COMMENT = re.compile(rf"({QUOTED})|/\*.*?\*/|//[^\n]*", re.DOTALL)
PUNCTUATION = re.compile(rf"{QUOTED}|[(),]")
TEXT_MACRO = re.compile(rf"^#\s*define\s+(\w+)[ \t]+((?:{STRING}[ \t]*)+)$", re.MULTILINE)
FUNCTION = re.compile(r"^(?=\w)[^\n(;=]*?(\w+) *\([^;{}]*\)\s*\{", re.MULTILINE)
CONVERSION = re.compile(r"%([-+ #0']*)(\*|\d*)(\.\*|\.\d*)?(?:hh|ll|[hlLjzt])?([diouxXeEfgGcspm%])")
LEFT_OUT = re.compile(r"(^|/)(\w*tests?|examples?|tools|contrib|docs?|bindings)/|^(util|plugins)/")
SOURCE_SUFFIXES = {".c", ".cc", ".cpp", ".cu", ".h", ".inl"}
RULE = "-" * 74

# Each error text is one that the call in the message can end with. The first match counts.
ERRORS = [
    (r"alloc|memory|reg_mr|regist|mmap|create", "Cannot allocate memory", "Out of memory"),
    (r"connect\b", "Connection refused", "Destination is unreachable"),
    (r"\b(send|recv|readv?|writev?)\b", "Connection reset by peer", "Connection reset by remote peer"),
    (r"open", "No such file or directory", "No such device"),
    (r"", "Invalid argument", "Input/output error"),
]
# What a %s stands for, by its argument. The first match counts.
WORDS = [
    (r"wc_?status_?str", "transport retry counter exceeded"),
    (r"rdma_event_str", "RDMA_CM_EVENT_UNREACHABLE"),
    (r"(dev|device|hca|ca|ibv|nic|domain)\w*(\[\w+\])?(\.|->)?name|^(hca|device|dev)$", "mlx5_0"),
    (r"(peer|remote|proc).*host", "node02"),
    (r"host|nodename", "node01"),
    (r"name_print", "[[4242,1],0]"),
    (r"gid", "fe80::1"),
    (r"socketToString|sockStr", "192.0.2.2<40000>"),
    (r"addr|inet_nto|ip_?(port_)?str", "192.0.2.2"),
    (r"if_?name|interface", "ib0"),
    (r"path|file", "/var/data"),
]


@dataclass
class Call:
    macro: str
    path: str
    line: int
    function: str
    before: list[str]
    format: str
    arguments: list[str]

    @property
    def file(self) -> str:
        return Path(self.path).name

    def message(self) -> str:
        return fill(self.format, self.arguments)


@dataclass
class Case:
    path: str
    format: str
    log: str


@dataclass
class Result:
    is_found: bool
    kind: str | None


def word_for(argument: str, template: str) -> str:
    _, system, ucx = next(row for row in ERRORS if re.search(row[0], template, re.IGNORECASE))
    if "ucs_status_string" in argument:
        return ucx
    if re.search(r"strerror|errno|^\s*error:", argument, re.IGNORECASE):
        return system
    # A literal, or the first branch of a choice between literals.
    if literal := re.search(rf"(?:^|\?)\s*({STRING})", argument):
        return unescape(literal[1][1:-1])
    return next((word for pattern, word in WORDS if re.search(pattern, argument, re.IGNORECASE)), "item")


def fill(template: str, arguments: list[str] | None) -> str:
    """As printf would. Without arguments, the text before each %s on its line stands for one."""
    remaining = iter(arguments or [])

    def value(match: re.Match[str]) -> str:
        flags, width, precision, letter = match.groups()
        if letter in "%m":
            return "%" if letter == "%" else word_for("errno", template)
        for _ in range((width == "*") + (precision == ".*")):
            next(remaining, "")
        argument = next(remaining, "")
        if arguments is None:
            argument = " ".join(template[: match.start()].rpartition("\n")[2].split()[-2:])
            argument = re.sub(r"(?i).*\b(device|hca):?$", "device", argument)
        if letter == "s":
            return word_for(argument, template)
        if letter in "xX":
            return "0x1a" if "#" in flags else "1a"
        return {"p": "0x7f3a5c001000", "c": "a"}.get(letter, "3" if letter in "diou" else "1.50")

    return CONVERSION.sub(value, template).strip()


def unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: {"n": "\n", "t": "\t", "r": ""}.get(match[1], match[1]), text)


def split_arguments(text: str, start: int) -> list[str]:
    """The arguments of the call whose parenthesis opens just before start."""
    arguments = []
    depth = 0
    for token in PUNCTUATION.finditer(text, start):
        if depth == 0 and token[0] in (",", ")"):
            arguments.append(text[start : token.start()].strip())
            start = token.end()
            if token[0] == ")":
                break
        depth += {"(": 1, ")": -1}.get(token[0], 0)
    return arguments


def join_literals(argument: str, macros: dict[str, str]) -> str | None:
    """The text of adjacent literals and macros, or None if the argument is anything else."""
    parts = []
    tokens = re.findall(rf"{STRING}|\w+|\S", argument)
    for token in tokens:
        if re.fullmatch(STRING, token):
            parts.append(unescape(token[1:-1]))
        elif integer := re.fullmatch(r"PRI([diouxX])\w+", token):
            parts.append(integer[1])
        elif token in macros:
            parts.append(join_literals(macros[token], {}) or "")
        elif re.fullmatch(r"#|\w+", token) and '"' in argument:
            parts.append("" if token == "#" else "item")  # A parameter of the macro that holds the call.
        else:
            return None
    return "".join(parts) or None


def files(folder: Path, pattern: str) -> Iterator[tuple[str, Path]]:
    for file in sorted(folder.rglob(pattern)):
        path = file.relative_to(folder).as_posix()
        if file.is_file() and not LEFT_OUT.search(path):
            yield path, file


def read_code(file: Path) -> str:
    """Without comments and continuations. A line keeps its number unless a macro is continued above it."""
    text = file.read_text(errors="replace").replace("\\\n", "")
    return COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)


def calls(folder: Path, names: str) -> Iterator[Call]:
    """The calls of these macros with a literal format, but for those that only pass on another macro's format."""
    sources = {path: read_code(file) for path, file in files(folder, "*") if file.suffix in SOURCE_SUFFIXES}
    macros = {name: body for text in sources.values() for name, body in TEXT_MACRO.findall(text)}
    for path, text in sources.items():
        matches = list(re.finditer(rf"\b({names})\s*\((?:\s*\((?=\s*\"))?", text))
        functions = list(FUNCTION.finditer(text)) if matches else []
        for match in matches:
            head = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
            if re.match(rf"#\s*define\s+({names})\(", head):
                continue
            arguments = split_arguments(text, match.end())
            if match[1] == "BTL_PEER_ERROR" and len(arguments) == 2:
                arguments = split_arguments(arguments[1], 1)
            function = next((found[1] for found in reversed(functions) if found.start() < match.start()), "progress")
            line = text.count("\n", 0, match.start()) + 1
            for index, argument in enumerate(arguments):
                if template := join_literals(argument, macros):
                    rest = [part for each in arguments[index + 1 :] for part in expand(each)]
                    yield Call(match[1], path, line, function, arguments[:index], template, rest)
                    break


def expand(argument: str) -> list[str]:
    """UCX names an interface with a macro that stands for several arguments."""
    several = {"UCT_IB_IFACE_ARG": ["device", "port", '"IB"'], "UCT_TL_RESOURCE_DESC_ARG": ['"rc_mlx5"', "device"]}
    return several.get(argument.partition("(")[0], [argument])


def nccl(folder: Path) -> Iterator[Case]:
    names_function = "(%s) NCCL WARN" in (folder / "src/debug.cc").read_text()
    for call in calls(folder, "WARN"):
        place = f"{call.path.removeprefix('src/')}:{call.line}" + (f" ({call.function})" if names_function else "")
        prefix = f"[2025-03-04 10:00:00] node01:4242:4250 [0] {place} NCCL WARN"
        yield Case(call.path, call.format, f"{prefix} {one_line(call.message())}")


def ucx(folder: Path) -> Iterator[Case]:
    for call in calls(folder, "ucs_error|ucs_fatal"):
        if call.macro == "ucs_fatal":
            prefix = f"[node01:4242 :0:4242] {call.file:>13}:{call.line:<4} Fatal:"
        else:
            prefix = f"[1741082400.123456] [node01:4242 :0] {call.file:>17}:{call.line:<4} UCX  ERROR"
        yield Case(call.path, call.format, f"{prefix} {one_line(call.message())}")


def open_mpi(folder: Path) -> Iterator[Case]:
    names = "BTL|BTL_PEER|S?PML_UCX|OSC_UCX|MCA_COMMON_UCX|PML_YALLA|UCC|HCOL|FCA|MPI_COLL|SHMEM_API"
    shmem = "SPML|SCOLL|ATOMIC|SSHMEM|MEMHEAP"
    for call in calls(folder, f"(?:{names}|{shmem})_ERROR"):
        place = f"{call.file}:{call.line}"
        if call.macro == "BTL_ERROR":
            prefix = f"[node01][[4242,1],0][{place}:{call.function}]"
        elif call.macro == "BTL_PEER_ERROR":
            prefix = f"[[4242,1],0][{place}:{call.function}] from node01 to: node02"
        elif "UCX" in call.macro:
            prefix = f"[node01:04242] {place}  Error:"
        else:
            colon = "" if re.fullmatch(f"({shmem})_ERROR", call.macro) else ":"
            prefix = f"[node01:04242] Error{colon} {place} - {call.function}()"
        yield Case(call.path, call.format, f"{prefix} {one_line(call.message())}")
    for path, file in files(folder, "help-*.txt"):
        text = re.sub(r"(?m)^#.*\n?", "", file.read_text(errors="replace"))
        parts = re.split(r"(?m)^\[([^\]\n]+)\][ \t]*$", text)
        for topic, body in zip(parts[1::2], parts[2::2], strict=True):
            if body.strip() and not re.search(r"usage|(^|:)(version|help)$", topic):
                yield Case(path, body, f"{RULE}\n{fill(body, None)}\n{RULE}")


def libfabric(folder: Path) -> Iterator[Case]:
    for call in calls(folder, r"(?!AC_)\w+_WARN(?:_ONCE|_SPARSE|_SYS|_RET|_ERR|_ERRNO|_FI_ERRNO)?"):
        family = call.macro.lstrip("_").partition("_")[0]
        error = word_for("errno", call.format)
        head = {
            "CXIP": "node01: ",
            "TXC": "node01: TXC (0x1a:3): " + (f"-3:{error}: " if call.macro.endswith("_RET") else ""),
            "RXC": "node01: RXC (0x1a:3) PtlTE 3: ",
            "DOM": "node01: DOM (cxi0:3:3:3:0x1a): ",
            "PSMX3": "node01:rank0: ",
        }.get(family, "")
        tail = ""
        if call.macro.endswith(("_ERR", "_ERRNO")):
            tail = {"EFA": f": {error}(3)", "VRB": f": {error} (3)"}.get(family, f" {error} (3)")
        provider = call.path.split("/")[1] if call.path.startswith("prov/") else "core"
        provider = {"util": "core", "rxm": "ofi_rxm", "rxd": "ofi_rxd"}.get(provider, provider)
        subsystem = re.search(r"FI_LOG_(\w+)", " ".join(call.before))
        prefix = f"libfabric:4242:1741082400::{provider}:{subsystem[1].lower() if subsystem else 'ep_ctrl'}"
        log = f"{prefix}:{call.function}():{call.line}<warn> {head}{one_line(call.message())}{tail}"
        yield Case(call.path, call.format, log)


def one_line(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ", text)


@dataclass
class Library:
    name: str
    mark: str
    cases: Callable[[Path], Iterator[Case]]
    network_code: str


LIBRARIES = [
    Library("NCCL", "src/nccl.h.in", nccl, r"transport/net|misc/(ibv|socket|mlx5)"),
    Library("UCX", "src/ucp/api/ucp.h", ucx, r"uct/ib/"),
    Library("Open MPI", "ompi/include/mpi.h.in", open_mpi, r"/(openib|ucx|ofi|tcp)/"),
    Library("libfabric", "include/rdma/fabric.h", libfabric, r"prov/(verbs|efa|cxi|psm2|rxm)/"),
]


def recognise(folder: Path) -> Library:
    for library in LIBRARIES:
        if (folder / library.mark).is_file():
            return library
    sys.exit(f"{folder} is not the source of NCCL, UCX, Open MPI or libfabric")


def judge(log: str) -> Result:
    with tempfile.NamedTemporaryFile("w", suffix=".log") as file:
        print(log, file=file, flush=True)
        done = subprocess.run([BINARY, "why", "--json", file.name], capture_output=True, check=False)
    if not done.stdout:
        raise RuntimeError(f"why exited with {done.returncode} and no answer for {log!r}: {done.stderr!r}")
    answer = json.loads(done.stdout)
    first = answer["first_failure"]
    return Result(bool(answer["errors"]) or first is not None, (first or {}).get("class"))


def row(name: str, results: list[Result]) -> str:
    counts = [
        sum(result.is_found for result in results),
        sum(result.kind is not None for result in results),
    ]
    return f"{name:<20}{len(results):>8}" + "".join(f"{count / max(len(results), 1):>10.1%}" for count in counts)


def score(library: Library, folder: Path, pool: ProcessPoolExecutor, lists_lines: bool) -> list[str]:
    def is_network(case: Case) -> bool:
        return re.search(library.network_code, case.path) is not None

    # A format that is printed in several places counts once, and as the network code's if it is printed there.
    distinct: dict[str, Case] = {}
    for case in sorted(library.cases(folder), key=is_network, reverse=True):
        if re.search(r"[A-Za-z]", CONVERSION.sub("", case.format)):
            distinct.setdefault(" ".join(case.format.split()), case)
    cases = list(distinct.values())
    results = list(pool.map(judge, [case.log for case in cases], chunksize=16))
    network = []
    for case, result in zip(cases, results, strict=True):
        network += [result] if is_network(case) else []
        if lists_lines:
            outcome = result.kind or ("no class" if result.is_found else "not found")
            part = "network" if is_network(case) else "other"
            print(library.name, part, outcome, one_line(case.log.replace(RULE, "--")), sep="\t")
    return [row(library.name, results), row("  network code", network)]


def main() -> None:
    folders = [Path(argument) for argument in sys.argv[1:] if argument != "-v"]
    if not folders:
        sys.exit(__doc__)
    libraries = [recognise(folder) for folder in folders]
    rows = [f"{'library':<20}{'formats':>8}{'found':>10}{'classed':>10}"]
    with ProcessPoolExecutor(2) as pool:
        for library, folder in zip(libraries, folders, strict=True):
            rows += score(library, folder, pool, "-v" in sys.argv)
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
