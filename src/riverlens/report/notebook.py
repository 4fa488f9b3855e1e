"""Pages in a notebook's cells."""

from markupsafe import Markup

# Links within a page lead nowhere from a cell. The frame grows with what it holds.
_FITTING = """
<style>
html { overflow-y: hidden; } body { padding: 0 12px 8px; margin: 0; } h1, h2 { margin-top: 12px; }
nav a { display: none; } nav { border: 0; padding: 0; }
td a { pointer-events: none; color: inherit; }
</style>
<script>
new ResizeObserver(() => {
  frameElement.style.height = `${document.documentElement.offsetHeight + 1}px`;
}).observe(document.documentElement);
</script>
"""
_FRAME = Markup('<iframe srcdoc="{}" style="width: 100%; height: 400px; border: 0"></iframe>')


def framed(page: str) -> str:
    """HTML that shows a whole page, whose styles and scripts leave the notebook's alone."""
    return str(_FRAME.format(page + _FITTING))
