"""Uses the installed package as its users do. CTest runs one function at a time, by name."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
CONSUMER = SOURCE / "tests/install/consumer"
BUILD = Path(os.environ["BUILD_DIR"])
WORK = BUILD / "tests/install/work"
PREFIX = WORK / "prefix"
INCLUDE = PREFIX / "include/regloo"
LIBDIR = os.environ["LIBDIR"]
CMAKE = os.environ["CMAKE"]
CXX = [os.environ["CXX"], *shlex.split(os.environ["CXXFLAGS"])]
CHECK_SYNTAX = [*CXX, "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{INCLUDE}"]
CUDA_INCLUDE = [folder for folder in os.environ["CUDA_INCLUDE"].split(":") if folder]
SKIPPED = 77


def run(*command: str | Path, **environment: str) -> str:
    """Returns the command's output. If it fails, so does the check."""
    words = [str(word) for word in command]
    result = subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{shlex.join(words)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def install_to(prefix: Path, *components: str) -> None:
    """Installs elsewhere and moves the result, so that every check also tests relocation."""
    staging = WORK / f"{prefix.name}-staging"
    command = [CMAKE, "--install", str(BUILD), "--prefix", "/moved", "--component"]
    for component in components:
        run(*command, component, DESTDIR=str(staging))
    (staging / "moved").rename(prefix)


def build(source: Path, name: str, *options: str) -> Path:
    folder = WORK / name
    run(CMAKE, "-S", source, "-B", folder, *options)
    run(CMAKE, "--build", folder)
    return folder


def run_consumer(program: Path) -> None:
    output = run(program)
    assert "Timed out" in output, output


def pkg_config_flags() -> list[str]:
    path = PREFIX / LIBDIR / "pkgconfig"
    return shlex.split(run("pkg-config", "--cflags", "--libs", "regloo", PKG_CONFIG_PATH=str(path)))


def public_headers() -> list[str]:
    return sorted(str(path.relative_to(SOURCE)) for path in (SOURCE / "gloo").rglob("*.h"))


def included_by(header: str) -> set[str]:
    names = re.findall(r'^#include "(.*)"', (SOURCE / header).read_text(), re.MULTILINE)
    return set(names).union(*map(included_by, names))


def check_install() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    install_to(PREFIX, "Unspecified")
    clashes = [*PREFIX.glob("include/gloo"), *PREFIX.rglob("libgloo*"), *PREFIX.rglob("Gloo*")]
    assert not clashes, f"these would collide with a real Gloo: {clashes}"


def check_includes() -> None:
    """A compiler would not notice a missing header where the system has a real Gloo."""
    headers = public_headers()
    for header in headers:
        text = (INCLUDE / header).read_text()
        for opener, name in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', text, re.MULTILINE):
            if opener == '"' or name.startswith(("gloo/", "boost/")):
                assert name in headers, f"{header} includes {name}, which is not a public header"


def check_headers() -> None:
    """Each header stands alone, and all of them compile in every mode that clients use."""
    source = WORK / "headers.cc"
    # MPI's needs an MPI, and tests/tools builds it as C++14 with one.
    headers = [header for header in public_headers() if "/mpi/" not in header]
    check = [*CHECK_SYNTAX, *(f"-isystem{folder}" for folder in CUDA_INCLUDE)]
    if not CUDA_INCLUDE:
        headers = [header for header in headers if not header.startswith("gloo/cuda")]
    lines = [f'#include "{header}"\n' for header in headers]
    # Most of the time goes to gloo/context.h, so those that include it anyway get it precompiled.
    common = WORK / "context.h"
    common.write_text('#include "gloo/context.h"\n')
    compile_header = [word for word in check if word != "-fsyntax-only"]
    run(*compile_header, "-std=c++14", "-xc++-header", common, "-o", f"{common}.gch")
    for header, line in zip(headers, lines, strict=True):
        source.write_text(line + "int main() {}\n")
        shortcut = ["-include", str(common)] if "gloo/context.h" in included_by(header) else []
        run(*check, "-std=c++14", *shortcut, source)
    source.write_text("".join(lines))
    for standard in (14, 20):
        for abi in (0, 1):
            run(*check, f"-std=c++{standard}", f"-D_GLIBCXX_USE_CXX11_ABI={abi}", source)


def check_idioms() -> None:
    for standard in (14, 20):
        run(*CHECK_SYNTAX, f"-std=c++{standard}", CONSUMER / "idioms.cc")


def check_own_names() -> None:
    """A program for Gloo may have its own Op or Work, and may forward-declare Gloo's classes."""
    source = WORK / "own_names.cc"
    headers = [name for name in public_headers() if not re.search("mpi|cuda|redis", name)]
    headers = [name for name in headers if "gloo/short_names.h" not in {name, *included_by(name)}]
    names = "Op Work Call DataType bfloat16 Reduction Received ErrorCode Compression queued"
    names += " defaultTimeout"
    source.write_text(
        "namespace gloo { class Context; namespace transport { class Device; } }\n"
        + "".join(f'#include "{header}"\n' for header in headers)
        + "using namespace gloo;\n"
        + "".join(f"struct {name} {{}}; {name} own{name};\n" for name in names.split())
        + "int sizeOfGroup(const gloo::Context& group) { return group.size; }\n"
    )
    run(*CHECK_SYNTAX, "-std=c++14", "-DGLOO_PLAIN_NAMESPACE=1", source)


def check_c() -> None:
    program = WORK / "first-c"
    flags = ["-xc", "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run(*CXX, *flags, SOURCE / "examples/first.c", "-xnone", *pkg_config_flags(), "-o", program)
    assert run(program, RANK="0", WORLD_SIZE="1") == "The average is 0.\n"


def check_exports() -> None:
    listing = run(
        "nm", "--dynamic", "--defined-only", "--just-symbols", PREFIX / LIBDIR / "libregloo.so"
    )
    symbols = listing.split()
    # The mangled prefix says what kind of symbol it is, and the outermost scope follows it.
    ours = re.compile(r"_Z([A-Z]*|T[hv][n\d_]+)N[KRO]*4gloo9regloo_v1|regloo_|REGLOO_")
    strays = [symbol for symbol in symbols if not ours.match(symbol)]
    assert symbols and not strays, f"exported outside gloo::regloo_v1: {strays}"


def check_pkg_config() -> None:
    program = WORK / "by-pkg-config"
    run(*CXX, "-std=c++14", CONSUMER / "consumer.cc", *pkg_config_flags(), "-o", program)
    run_consumer(program)


def check_beside_gloo() -> None:
    """One process holds the system's Gloo and regloo, whichever it loads first."""
    probe = [*CXX, "-xc++", "-E", "-include", "gloo/allreduce.h", os.devnull]
    found = subprocess.run(probe, capture_output=True, text=True)
    if found.returncode != 0 or "regloo_v1" in found.stdout:
        print("The system has no Gloo. On Debian it is in libgloo-dev.")
        sys.exit(SKIPPED)

    folder = SOURCE / "tests/install/coexist"
    host, theirs, ours = WORK / "host", WORK / "on-gloo.so", WORK / "on-regloo.so"
    plugin = [*CXX, "-std=c++17", "-shared", "-fPIC", "-pthread", str(folder / "plugin.cc"), "-o"]
    run(*plugin, theirs, "-lgloo")
    run(*plugin, ours, *pkg_config_flags())
    run(*CXX, folder / "host.cc", "-ldl", "-o", host)

    expected = {theirs: "6 6 N4gloo7ContextE", ours: "6 6 N4gloo9regloo_v17ContextE"}
    for order in ((theirs, ours), (ours, theirs)):
        lines = run(host, *order).splitlines()
        assert lines == [expected[name] for name in order], lines


def check_find_package() -> None:
    folder = build(CONSUMER, "by-regloo", "-DROUTE=regloo", f"-DCMAKE_PREFIX_PATH={PREFIX}")
    run_consumer(folder / "consumer")


def check_gloo_names() -> None:
    prefix = WORK / "gloo-prefix"
    install_to(prefix, "Unspecified", "gloo")
    folder = build(CONSUMER, "by-gloo", "-DROUTE=Gloo", f"-DCMAKE_PREFIX_PATH={prefix}")
    run_consumer(folder / "consumer")
    if CUDA_INCLUDE:
        assert next((prefix / LIBDIR).glob("libgloo_cuda.*")).exists()
        assert "2 streams for 1 buffers" in run(folder / "cuda_consumer")

    # PyTorch's finder uses no package: it looks for a header and a library.
    program, lib = WORK / "by-file-names", prefix / LIBDIR
    flags = [f"-I{prefix}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lgloo", "-pthread"]
    run(*CXX, CONSUMER / "consumer.cc", *flags, "-o", program)
    run_consumer(program)


def check_subdirectory() -> None:
    """Only configures, since building would compile the whole library again."""
    folder = WORK / "by-subdirectory"
    run(
        CMAKE,
        "-S",
        CONSUMER,
        "-B",
        folder,
        "-DBUILD_TESTING=ON",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    )
    entries = json.loads((folder / "compile_commands.json").read_text())
    if CUDA_INCLUDE:
        assert any(entry["file"].endswith("cuda_consumer.cc") for entry in entries)
    ours = [entry["command"] for entry in entries if not entry["file"].endswith("consumer.cc")]
    assert ours
    for command in ours:
        assert "regloo_objects" in command, f"the parent builds more than the library: {command}"
        assert "-D_GLIBCXX_USE_CXX11_ABI=0" in command, f"the parent's ABI is lost: {command}"

    for switch in ("ON", "OFF"):
        folder = WORK / f"gloo-install-{switch}"
        run(CMAKE, "-S", CONSUMER, "-B", folder, f"-DGLOO_INSTALL={switch}")
        rules = (folder / "regloo/cmake_install.cmake").read_text()
        for name in ("libregloo", "GlooConfig.cmake"):
            assert (name in rules) == (switch == "ON"), f"GLOO_INSTALL={switch} ignored for {name}"


def check_deb() -> None:
    """Only inspects the package. scripts/test-bare installs it."""
    if not (shutil.which("dpkg-shlibdeps") and shutil.which("file")):
        print("Making a Debian package needs dpkg-dev and file.")
        sys.exit(SKIPPED)

    folder = WORK / "deb"
    run(os.environ["CPACK"], "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    architecture = run("dpkg", "--print-architecture").strip()
    package = folder / f"regloo_{os.environ['VERSION']}_{architecture}.deb"
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert "libssl" in depends and not re.search("verbs|fabric|cuda", depends), depends

    def names_under(root: Path) -> set[Path]:
        return {path.relative_to(root) for path in root.rglob("*")}

    run("dpkg-deb", "--extract", package, folder / "root")
    differences = names_under(folder / "root/usr") ^ names_under(PREFIX)
    assert not differences, f"the package and the installed tree differ in {differences}"


def check_command() -> None:
    output = run(PREFIX / "bin/regloo", "run", "-n", "2", "--", "echo", "hello")
    assert output.count("hello") == 2, output


def check_examples() -> None:
    folder = build(SOURCE / "examples", "examples", f"-DCMAKE_PREFIX_PATH={PREFIX}")
    ctest = [os.environ["CTEST"], "--output-on-failure", "--no-tests=error", "--test-dir"]
    print(run(*ctest, folder, PATH=f"{PREFIX}/bin:{os.environ['PATH']}"))


if __name__ == "__main__":
    globals()[f"check_{sys.argv[1]}"]()
