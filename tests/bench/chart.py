"""The ratios against other tools, as bars on a logarithmic scale."""

import math
from html import escape

from measure import Row

LEFT = 390
DECADE = 150
LINE = 28


def svg(rows: list[Row]) -> str:
    bars = [(row.work, row.peer, row.ratio) for row in rows if row.peer and row.ratio]
    bottom = 40 + LINE * len(bars)
    parts = [
        f'<rect width="100%" height="100%" fill="white"/><text x="{LEFT}" y="20" font-weight="bold">The peer\'s cost, divided by imprint\'s</text>'
    ]
    for power in range(3):
        x = LEFT + DECADE * power
        parts.append(
            f'<path d="M{x} 32V{bottom}" stroke="#ccc"/><text x="{x}" y="{bottom + 16}" text-anchor="middle">{10**power}x</text>'
        )
    for number, (work, peer, ratio) in enumerate(bars):
        y = 40 + LINE * number
        width = DECADE * math.log10(ratio)
        parts.append(f'<text x="{LEFT - 10}" y="{y + 14}" text-anchor="end">{escape(work)}</text>')
        parts.append(
            f'<rect x="{LEFT + min(width, 0):.0f}" y="{y}" width="{abs(width):.0f}" height="19" fill="#2a6f97"/>'
        )
        parts.append(
            f'<text x="{LEFT + max(width, 0) + 6:.0f}" y="{y + 14}">{ratio:.1f}x {escape(peer)}</text>'
        )
    start = f'<svg xmlns="http://www.w3.org/2000/svg" width="880" height="{bottom + 28}" font-family="sans-serif" font-size="13">'
    return "\n".join([start, *parts, "</svg>\n"])
