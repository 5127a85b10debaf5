"""What `learn` found, as one page that needs no script and no network."""

from pathlib import Path

import jinja2

from rulegen.report.document import LearnReport
from rulegen.report.learn_text import summary


def render(report: LearnReport) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True
    )
    return environment.get_template("learn.html.j2").render(summary=summary(report, None))
