"""A hunt's result as one page that needs no script and no network."""

from rulegen.hunt.results import HuntResult
from rulegen.report import hunt_picture, hunt_text
from rulegen.report.learn_html import templates


def hunt_html(result: HuntResult, limit: int) -> str:
    shown = (result.matches or result.near_misses)[:limit]
    template = templates().get_template("hunt.html.j2")
    return template.render(result=result, shown=shown, text=hunt_text, drawing=hunt_picture)
