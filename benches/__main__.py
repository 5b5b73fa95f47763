"""`python -m benches [SECTION...]` prints each section as a Markdown table."""

import sys
import tempfile
from pathlib import Path

from . import convert, encode, node

SECTIONS = {
    "convert": convert.by_syntax,
    "scaling": convert.by_size,
    "encode": encode.by_lesions,
    "providers": node.by_provider,
    "bodies": node.by_body,
    "receive": node.receiving,
    "echo": node.echo_under_load,
}

for name in sys.argv[1:] or SECTIONS:
    print(f"\n## {name}\n")
    with tempfile.TemporaryDirectory() as scratch:
        for index, row in enumerate(SECTIONS[name](Path(scratch))):
            if index == 0:
                print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
            cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row.values())
            print(f"| {' | '.join(cells)} |", flush=True)
