"""The frame of an HTML page that holds all that it needs, and may load nothing."""

from importlib import resources

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)


def document(title: str, about: str, body: str, script: str = "") -> str:
    """Every argument is ready to show."""
    style = resources.files("firsttoken.report").joinpath("page.css").read_text("utf-8")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<script>{script}</script>
</head>
<body>
<header>
<h1>{title}</h1>
<p>{about}</p>
</header>
{body}
</body>
</html>
"""
