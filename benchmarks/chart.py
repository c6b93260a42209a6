"""Draws Corral's lead over the fastest peer as an SVG, which follows a light or dark theme."""

import math
from html import escape
from statistics import median

from benchmarks.results import Finding

TITLE = "Corral's rate over the fastest peer's: the median and the range of the rounds"
WIDTH, LEFT, BARS, TOP, ROW = 840, 360, 330, 44, 26
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #d1d9e0; --ahead: #54aeff; --behind: #e8a04c }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #3d444d; --ahead: #1f6feb; --behind: #b0621a }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.paper { fill: var(--paper) } .ahead { fill: var(--ahead) } .behind { fill: var(--behind) }
.grid { stroke: var(--faint) } .ink { stroke: var(--ink); fill: none }
"""


def draw(races: list[Finding]) -> str:
    most = max(2, math.ceil(max(max(race.values) for race in races)))
    bottom = TOP + ROW * len(races)

    def x(ratio: float) -> float:
        return round(LEFT + BARS * ratio / most, 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" '
        f'viewBox="0 0 {WIDTH} {bottom + 30}" role="img">',
        f"<title>{TITLE}</title><style>{STYLE}</style>",
        '<rect class="paper" width="100%" height="100%" rx="6"/>',
        f'<text x="16" y="26" style="font-weight: 600">{TITLE}</text>',
    ]
    for tick in range(0, most + 1, math.ceil(most / 8)):
        parts += [
            f'<path class="grid" d="M{x(tick)} {TOP}V{bottom}"/>',
            f'<text x="{x(tick)}" y="{bottom + 18}" text-anchor="middle">{tick}</text>',
        ]
    for number, race in enumerate(races):
        y = TOP + ROW * number + ROW // 2
        ratio, low, high = median(race.values), x(min(race.values)), x(max(race.values))
        label = escape(race.title.replace("`", ""))
        lead = f"{ratio:.2f}&#215; {race.theirs.label}"
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{label}</text>',
            f'<rect class="{"ahead" if ratio >= 1 else "behind"}" x="{LEFT}" y="{y - 8}" '
            f'width="{x(ratio) - LEFT:.1f}" height="16"/>',
            f'<path class="ink" d="M{low} {y - 4}v8m0 -4H{high}m0 -4v8"/>',
            f'<text x="{LEFT + BARS + 10}" y="{y + 4}">{lead}</text>',
        ]
    parts.append(f'<path class="ink" stroke-dasharray="3 3" d="M{x(1)} {TOP}V{bottom}"/>')
    return "\n".join([*parts, "</svg>\n"])
