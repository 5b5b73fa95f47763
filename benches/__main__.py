"""`python -m benches [SECTION...]` prints each section as a Markdown table."""

import sys
import tempfile
from pathlib import Path

from . import convert, encode, history, node
from .measure import print_rows

SECTIONS = {
    "convert": convert.by_syntax,
    "scaling": convert.by_size,
    "encode": encode.by_lesions,
    "providers": node.by_provider,
    "bodies": node.by_body,
    "receive": node.receiving,
    "echo": node.echo_under_load,
    "history": history.with_a_million_jobs,
}

for name in sys.argv[1:] or SECTIONS:
    with tempfile.TemporaryDirectory() as scratch:
        print_rows(name, SECTIONS[name](Path(scratch)))
