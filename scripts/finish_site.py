"""Three changes to what Quarto renders, for which it has no option."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Quarto adds these to any page with a table from pandas, for Jupyter's widgets. We have none.
WIDGET_SCRIPTS = r'<script src="https://[^"]*/(require|jquery)\.min\.js"[^>]*></script>'
WIDGET_SCRIPTS += r"|<script[^>]*>define\('jquery'.*?</script>"

for page in (ROOT / "_docs").rglob("*.html"):
    page.write_text(re.sub(WIDGET_SCRIPTS, "", page.read_text("utf-8")), "utf-8")

# The search puts the internals last. The pages that the front page names are not among them.
front = (ROOT / "nbs/index.ipynb").read_text("utf-8")
named = ["".join(parts) for parts in re.findall(r"\]\((stages/\w+/)\d+_(\w+)\.ipynb", front)]
RANKED = f"""const rank = ({{ item }}) =>
    2 * (item.href.startsWith("stages/") && !{json.dumps(named)}.includes(item.href.split(".")[0]))
    + !item.title.toLowerCase().includes(query.toLowerCase());
  const resultsRaw = index.search(query).sort((a, b) => rank(a) - rank(b))
    .slice(0, fuseOptions.limit);"""
script = ROOT / "_docs/site_libs/quarto-search/quarto-search.js"
plain = "const resultsRaw = await index.search(query, fuseOptions);"
script.write_text(script.read_text("utf-8").replace(plain, RANKED), "utf-8")

# The front page's links start in nbs/, and the README lies one folder above it.
readme = ROOT / "README.md"
text = re.sub(r"\]\((guides|results|stages)/", r"](nbs/\1/", readme.read_text("utf-8"))
readme.write_text(re.sub(r"data-fig-alt=", "alt=", text), "utf-8")
