"""Puts the results of `nnapi-shim bench --json` into docs/performance.md, as tables and a chart.

python -m benchmarks.report NAME RESULTS.json

The page's text from `<!-- NAME -->` to `<!-- /NAME -->` is replaced, or else added at its end.
The chart is written to docs/performance/NAME.svg.
"""

import argparse
import json
import math
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
JSON_VERSION = 1

# The chart's geometry, in pixels.
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 820, 270, 120, 56, 12, 8
WIN, LOSS, INK, GRID = "#2b6cb0", "#c53030", "#1a202c", "#d9dee5"

Result = dict[str, Any]


def by_model(results: list[Result]) -> dict[str, dict[int, Result]]:
    """For each model, its result at each thread count."""
    models: dict[str, dict[int, Result]] = {}
    for result in results:
        name = Path(result["model"]).stem
        if len({each.get("signature") for each in results if each["model"] == result["model"]}) > 1:
            name += f":{result['signature']}"
        models.setdefault(name, {})[result["threads"]] = result
    return models


def threads_text(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def ratio_text(speedup: float) -> str:
    """A ratio below 1 is never rounded up to 1."""
    return f"{min(speedup, 0.99):.2f}x, slower" if speedup < 1 else f"{speedup:.2f}x"


def markdown_table(header: list[str], rows: Iterable[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, rule, *rows))
    return "\n".join(f"| {line} |" for line in lines)


def pair(result: Result, field: str, unit: float, spec: str) -> str:
    return " / ".join(format(result[side][field] * unit, spec) for side in ("ours", "theirs"))


def speed_table(results: list[Result], without: Sequence[str]) -> str:
    counts = sorted({result["threads"] for result in results})

    def ratio(speedup: float) -> str:
        return f"**{ratio_text(speedup)}**" if speedup < 1 else ratio_text(speedup)

    models = by_model(results)
    groups = {"Geometric mean": list(models)}
    if without:
        others = [name for name in models if not any(part in name for part in without)]
        groups[f"Of the {len(others)} without {' or '.join(without)}"] = others
    header, rows = ["Model"], {name: [f"`{name}`"] for name in models} | {g: [g] for g in groups}
    for count in counts:
        header += [f"{threads_text(count)}, ms", "Speed-up"]
        for group, names in groups.items():
            speedups = (models[name][count]["speedup"] for name in names)
            rows[group] += ["", ratio(statistics.geometric_mean(speedups))]
        for name, runs in models.items():
            rows[name] += [pair(runs[count], "seconds", 1e3, ".3g"), ratio(runs[count]["speedup"])]
    return markdown_table(header, rows.values())


def start_table(results: list[Result]) -> str:
    """Start-up time and peak memory, at the lowest thread count."""
    firsts = {name: runs[min(runs)] for name, runs in by_model(results).items()}
    rows = (
        [f"`{name}`", pair(r, "first_result_seconds", 1, ".2f"), pair(r, "peak_bytes", 1e-6, ".0f")]
        for name, r in firsts.items()
    )
    return markdown_table(["Model", "First result, s", "Peak memory, MB"], rows)


def chart(results: list[Result], title: str) -> str:
    """Bars from 1x on a logarithmic axis, so that half the speed is as long as twice the speed."""
    models = by_model(results)
    ends = [math.log2(end) for result in results for end in result["quartiles"]]
    low, high = min(math.floor(min(ends)), -1), max(math.ceil(max(ends)), 1)
    bottom = TOP + BAR * len(results) + GAP * (len(models) + 1)

    def x(speedup: float) -> float:
        return round(LEFT + (math.log2(speedup) - low) / (high - low) * (WIDTH - LEFT - RIGHT), 1)

    def text(left: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{left}" y="{y}" {style}>{escape(words)}</text>'

    def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
        return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}"/>'

    def bar(result: Result, y: int) -> Iterator[str]:
        speedup, (lower, upper) = result["speedup"], map(x, result["quartiles"])
        left, right = sorted((x(1), x(speedup)))
        colour = LOSS if speedup < 1 else WIN
        size = f'width="{right - left:.1f}" height="{BAR - 2}"'
        yield f'<rect x="{left}" y="{y + 1}" {size} fill="{colour}" opacity="0.75"/>'
        yield line(lower, y + BAR / 2, upper, y + BAR / 2, INK)
        label = f"{threads_text(result['threads'])}: {ratio_text(speedup)}"
        yield text(max(right, upper) + 5, y + BAR - 2, label, f'fill="{colour}" font-size="10"')

    parts = [f'<rect width="{WIDTH}" height="{bottom + 10}" fill="white"/>']
    parts.append(text(10, 22, title, 'font-size="14" font-weight="bold"'))
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(line(x(tick), TOP, x(tick), bottom, INK if tick == 1 else GRID))
        parts.append(text(x(tick), TOP - 6, f"{tick:g}x", 'text-anchor="middle"'))
    y = TOP + GAP
    for name, runs in models.items():
        parts.append(text(LEFT - 10, y + BAR * len(runs) / 2 + 4, name, 'text-anchor="end"'))
        for result in runs.values():
            parts += bar(result, y)
            y += BAR
        y += GAP
    size = f'width="{WIDTH}" height="{bottom + 10}" viewBox="0 0 {WIDTH} {bottom + 10}"'
    style = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"]
    )


def publish(name: str, document: dict[str, Any], page: Path, without: Sequence[str] = ()) -> None:
    results, peer = document["results"], f"{document['peer']} with XNNPACK"
    title, picture = f"Speed-up over {peer}, on {document['cpu']}", f"{page.stem}/{name}.svg"
    parts = [
        f"![{title}]({picture})",
        f"Each pair is ours / that of {peer}.",
        speed_table(results, without),
    ]
    if results[0]["ours"]["peak_bytes"] is not None:
        parts.append(start_table(results))
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    block = "\n\n".join([start, *parts, end])
    old = page.read_text("utf-8") if page.exists() else "# Performance\n"
    new, found = re.subn(f"{start}.*?{end}", lambda _: block, old, flags=re.DOTALL)
    (page.parent / page.stem).mkdir(exist_ok=True)
    (page.parent / picture).write_text(chart(results, title), "utf-8")
    page.write_text(new if found else f"{old}\n{block}\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", help="letters, digits and hyphens")
    parser.add_argument("results", type=Path)
    parser.add_argument("--page", type=Path, default=PAGE)
    parser.add_argument(
        "--without", nargs="+", default=(), metavar="PART", help="add a mean without these names"
    )
    arguments = parser.parse_args()
    if not re.fullmatch(r"[\w-]+", arguments.name):
        parser.error("the name may hold only letters, digits and hyphens")
    try:
        document = json.loads(arguments.results.read_bytes())
        if document["version"] != JSON_VERSION:
            raise ValueError(f"it has version {document['version']}")
        publish(arguments.name, document, arguments.page, arguments.without)
    except OSError as error:
        parser.error(str(error))
    except (KeyError, TypeError, ValueError) as error:
        parser.error(f"{arguments.results} is not from `nnapi-shim bench --json`: {error!r}")


if __name__ == "__main__":
    main()
